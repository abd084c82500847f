"""Finds invalid values, so that an error that comes later can quote them."""

from __future__ import annotations

import math
from typing import cast

from cmcore._inputs.locate import Located
from cmcore._inputs.ops import BatchOps
from cmcore._model.arrays import Array
from cmcore._model.spec import BAD_TARGET, INVALID_BINS, Spec
from cmcore._model.state import WITNESS_LIMIT, WITNESS_NAN


def quotable(ops: BatchOps, raw: Array) -> Array:
    """Floats as a witness holds them. Integers need only be converted."""
    if "float" not in ops.dtype_name(raw):
        return raw
    limited = ops.clip(ops.as_float(raw), -WITNESS_LIMIT, WITNESS_LIMIT)
    return ops.xp.where(ops.xp.isnan(raw), WITNESS_NAN, limited)


def witness_of(ops: BatchOps, spec: Spec, located: Located) -> Array:
    xp, fate = ops.xp, cast(Array, located.fate)
    dtype, scalar = ops.float_dtype(fate), xp.sum(ops.positions(1, fate))
    found = [xp.full_like(scalar, -math.inf, dtype=dtype)] * len(INVALID_BINS)
    for side, where, raw in located.suspects:
        if raw is None:  # it is quoted only if the side bin is not empty
            value = xp.full_like(scalar, WITNESS_NAN, dtype=dtype)
        else:
            where = fate == spec.cells + side if where is None else where
            value = xp.max(xp.where(where, ops.as_float(quotable(ops, raw)), -math.inf))
        found[side - BAD_TARGET] = value
    return xp.stack(found)

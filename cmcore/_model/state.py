"""Counters of a fixed size, in a framework and on a device."""

from __future__ import annotations

import pkgutil
from typing import Any, ClassVar

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.options import Framework
from cmcore._model.public_paths import exported_from
from cmcore._model.spec import INVALID_BINS, Spec

# A witness holds one invalid value for each invalid bin, so that a late error can quote it.
# Witnesses merge by maximum: -inf means none, and NaN, which a maximum may drop, has a stand-in.
WITNESS_LIMIT = 2.0**126
WITNESS_NAN = -(2.0**127)


@exported_from("cmcore.functional")
class State:
    """Counts on a device, with static options. Opaque: use `cmcore.functional` on it."""

    framework: ClassVar[Framework] = "numpy"

    def __init__(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> None:
        self.spec = spec
        self.words = words  # flat counters; where one array is too narrow, a low and a high word
        self.witness = witness

    def __repr__(self) -> str:
        return f"<cmcore state of {self.spec.reported.size} classes, in {self.framework}>"

    def __reduce__(self) -> tuple[Any, ...]:
        restore = pkgutil.resolve_name("cmcore.functional:restore")  # by path, as pickle will
        return restore, (self.framework, self.spec.text, self.words, self.witness)


def no_witness() -> Array:
    return np.full(len(INVALID_BINS), -np.inf)

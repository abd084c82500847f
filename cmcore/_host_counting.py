"""The portable path for NumPy data, a piece at a time so that temporaries stay small."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cmcore._arrays import Array
from cmcore._invalid import UNRECORDED, batch_error
from cmcore._locate import CULPRITS, Located
from cmcore._shapes import PREDS, TARGETS, Arrangement, Placement, sample_shape
from cmcore._spec import SIDE_BINS, Spec
from cmcore._state import State
from cmcore_backends import adapter_named

_PIECE_ENTRIES = 2**17
_SCRATCH_BINS = 2**21


def count_on_host(
    state: State, arrangement: Arrangement, operands: Sequence[Array | None], consume: bool
) -> State:
    """Adds NumPy operands to a state of any framework: all of them, or on an error none."""
    spec, adapter, host = state.spec, state.adapter, adapter_named("numpy")

    def checked(piece: Sequence[Array | None]) -> Located:
        located = host.locate(spec, arrangement, False, piece)
        if spec.on_invalid == "raise" and host.has_invalid(spec, located.index):
            raise diagnose(spec, arrangement, operands)
        return located

    pieces = list(_pieces(spec, arrangement, operands))
    if len(pieces) > 1 and spec.bins <= _SCRATCH_BINS:
        scratch = host.empty(spec, "cpu")
        for piece in pieces:
            scratch = host.add(scratch, checked(piece), consume=True)
        totals = adapter.upload(host.download(scratch), adapter.device_of(state.witness))
        return adapter.merge(state, totals, consume)
    if len(pieces) > 1:
        for piece in pieces:
            checked(piece)
    for piece in pieces:
        state = adapter.add(state, checked(piece), consume)
    return state


def diagnose(spec: Spec, arrangement: Arrangement, operands: Sequence[Array | None]) -> Exception:
    """The error for a batch of NumPy operands that holds invalid samples."""
    host = adapter_named("numpy")
    sides = np.zeros(SIDE_BINS, np.int64)
    examples: dict[int, Any] = {}
    for piece in _pieces(spec, arrangement, operands):
        index = np.asarray(host.locate(spec, arrangement, False, piece).index)
        side = (index if spec.store == "dense" else index[..., 0]) - spec.cells
        found = np.bincount(side[side > 0], minlength=SIDE_BINS)
        sides += found
        for culprit, operand in CULPRITS.items():
            placement = arrangement.placements[operand]
            if found[culprit] and culprit not in examples and placement is not None:
                sample = np.unravel_index(np.argmax(side == culprit), side.shape)
                examples[culprit] = _example(piece[operand], placement, sample, operand)
    return batch_error(spec, sides.tolist(), examples)


def _example(x: Array, placement: Placement, sample: Sequence[Any], operand: int) -> Any:
    if placement.class_axis is not None:
        return math.nan if operand == PREDS else UNRECORDED
    where = [0] * x.ndim
    for axis, position in zip(placement.axes, sample, strict=True):
        if axis is not None and x.shape[axis] > 1:
            where[axis] = position
    value = np.asarray(x)[tuple(where)]
    if isinstance(value, np.floating):
        return float(str(value))  # as its own dtype prints it: 0.1, not 0.10000000149
    return value.item() if isinstance(value, np.generic) else value


def _pieces(
    spec: Spec, arrangement: Arrangement, operands: Sequence[Any]
) -> Iterator[list[Array | None]]:
    placements = arrangement.placements
    shape: Any = sample_shape(operands[TARGETS].shape, arrangement.target)
    has_class_axis = any(p is not None and p.class_axis is not None for p in placements)
    room = _PIECE_ENTRIES // (spec.classes.size if has_class_axis else 1)
    if arrangement.label_axis is not None:
        room //= spec.reported.size

    cuts: list[list[slice]] = []
    for axis in reversed(range(len(shape))):
        size = max(shape[axis], 1)
        step = size if axis == arrangement.label_axis else min(size, max(room, 1))
        room //= 1 if axis == arrangement.label_axis else step
        cuts.insert(0, [slice(start, start + step) for start in range(0, size, step)])
    for region in itertools.product(*cuts):
        yield [
            None if placement is None else _cut(x, placement, region)
            for x, placement in zip(operands, placements, strict=True)
        ]


def _cut(x: Array, placement: Placement, region: Sequence[slice]) -> Array:
    where = [slice(None)] * x.ndim
    for axis, part in zip(placement.axes, region, strict=True):
        if axis is not None and x.shape[axis] > 1:
            where[axis] = part
    return x[(*where, ...)]

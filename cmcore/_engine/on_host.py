"""The portable path for NumPy data, a piece at a time so that temporaries stay small."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import Array, HostArray
from cmcore._core.errors import InvalidLabelError
from cmcore._core.spec import SIDE_COUNTERS, Spec
from cmcore._core.tally import State, Tally
from cmcore._engine.advice import UNRECORDED, Clues, batch_error
from cmcore._engine.backend import Counted
from cmcore._engine.host_values import read_on_host
from cmcore._engine.locate import CULPRITS, Located, Locator, has_invalid
from cmcore._engine.registry import (
    backend_named,
    backend_of,
    holds_numbers,
    is_on_host,
    on_host,
    place_of,
)
from cmcore._engine.shapes import (
    OPERAND_NAMES,
    PREDS,
    TARGETS,
    Arrangement,
    Placement,
    sample_shape,
)

_LOOKED_AT = 2**14
_FEWEST_ONE_HOT = 6  # entries; fewer integers look like one-hot rows by chance
_MOST_CLUES = 1000


class HostCount:
    """Adds host operands to a state of any framework: all of them, or on an error none."""

    def __init__(self, spec: Spec, arrangement: Arrangement, consume: bool, records: bool) -> None:
        self._spec, self._arrangement, self._consume = spec, arrangement, consume
        self._host, self._records = backend_named("numpy"), records
        self._locator = _locator(spec, arrangement)

    def __call__(self, state: State, operands: Sequence[Array | None]) -> Counted:
        spec, counters, host = self._spec, backend_of(state).counters, self._host

        def checked(piece: Sequence[Array | None]) -> Located:
            located = self._locator.locate(_readings(spec, self._arrangement, piece))
            if spec.on_invalid == "raise" and has_invalid(host.ops, spec, located):
                raise diagnose(spec, self._arrangement, operands)
            return Located(located.index, located.amounts, scores=located.scores)

        if self._records:  # whose codes take as much memory as the temporaries
            with np.errstate(over="ignore"):
                return self._locator.record(checked(list(map(on_host, operands))))
        pieces = list(_pieces(spec, self._arrangement, operands))

        # The state changes in one step, from indices or from totals, whichever are fewer.
        if len(pieces) == 1:
            return counters.add(state, checked(pieces[0]), self._consume)
        if spec.counters > len(pieces) * limits.ENTRIES_AT_ONCE:
            parts: list[Any] = [checked(piece) for piece in pieces]
            index = np.concatenate([np.ravel(part.index) for part in parts])
            amounts = (
                np.concatenate([np.ravel(x.amounts) for x in parts]) if spec.weighted else None
            )
            return counters.add(state, Located(index, amounts), self._consume)
        scratch = host.counters.empty(spec, "cpu")
        for piece in pieces:
            scratch = host.counters.add(scratch, checked(piece), consume=True)
        totals = counters.upload(
            Tally(spec, scratch.words[0], scratch.witness), place_of(state).device
        )
        return counters.merge(state, totals, self._consume)


def _locator(spec: Spec, arrangement: Arrangement) -> Locator:
    return Locator(backend_named("numpy").ops, spec, arrangement, [None] * len(OPERAND_NAMES))


def _readings(spec: Spec, arrangement: Arrangement, piece: Sequence[Array | None]) -> list[Any]:
    ops = backend_named("numpy").ops
    return [
        None if placement is None else read_on_host(ops, spec, operand, x, placement.class_axis)
        for operand, (x, placement) in enumerate(zip(piece, arrangement.placements, strict=True))
    ]


def diagnose(
    spec: Spec,
    arrangement: Arrangement,
    operands: Sequence[Array | None],
    side_counts: list[int] | None = None,
) -> InvalidLabelError:
    """The error for a batch on the host that holds invalid samples."""
    sides = np.zeros(SIDE_COUNTERS, np.int64)
    seen: list[set[float]] = [set(), set()]
    examples: dict[int, Any] = {}
    locator = _locator(spec, arrangement)
    for piece in _pieces(spec, arrangement, operands):
        index = locator.locate(_readings(spec, arrangement, piece)).fate
        side = np.asarray(-1 if index is None else index) - spec.cells
        found = np.bincount(side[side > 0], minlength=SIDE_COUNTERS)
        sides += found
        for x, placement, values in zip(piece, arrangement.placements, seen, strict=False):
            is_number = x is not None and x.dtype.kind in "biuf" and type(x) is np.ndarray
            are_labels = placement and placement.class_axis is None
            if is_number and are_labels and len(values) < _MOST_CLUES:
                values.update(np.unique(np.asarray(x))[:_MOST_CLUES].tolist())
        for culprit, operand in CULPRITS.items():
            placement = arrangement.placements[operand]
            if found[culprit] and culprit not in examples and placement is not None:
                sample = np.unravel_index(np.argmax(side == culprit), side.shape)
                examples[culprit] = _example(spec, piece[operand], placement, sample, operand)
    preds = seen[PREDS] if spec.thresholds is None else set()
    clues = Clues(preds, seen[TARGETS], looks_one_hot(spec, operands[TARGETS]))
    return batch_error(spec, side_counts or sides.tolist(), examples, clues)


def _example(
    spec: Spec, x: Array, placement: Placement, sample: Sequence[Any], operand: int
) -> Any:
    if placement.class_axis is not None and not (operand == PREDS and spec.checks_range):
        return math.nan if operand == PREDS else UNRECORDED
    where: list[Any] = [0] * x.ndim
    for axis, position in zip(placement.axes, sample, strict=True):
        if axis is not None and x.shape[axis] > 1:
            where[axis] = position
    if placement.class_axis is not None:
        where[placement.class_axis] = slice(None)
        row = np.asarray(x)[tuple(where)]
        where[placement.class_axis] = np.argmin((row >= 0) & (row <= 1))
    value = np.asarray(x)[tuple(where)]
    if isinstance(value, np.floating):
        return float(str(value))  # as its own dtype prints it: 0.1, not 0.10000000149
    return value.item() if isinstance(value, np.generic) else value


def _pieces(
    spec: Spec, arrangement: Arrangement, operands: Sequence[Any]
) -> Iterator[list[Array | None]]:
    placements = arrangement.placements
    operands = [None if x is None else on_host(x) for x in operands]
    shape: Any = sample_shape(operands[TARGETS].shape, arrangement.target)
    has_class_axis = any(p is not None and p.class_axis is not None for p in placements)
    room = limits.ENTRIES_AT_ONCE // (spec.classes.size if has_class_axis else 1)
    if arrangement.label_axis is not None:
        room //= spec.reported.size

    spans: list[list[slice]] = []
    for axis in reversed(range(len(shape))):
        size = max(shape[axis], 1)
        step = size if axis == arrangement.label_axis else min(size, max(room, 1))
        room //= 1 if axis == arrangement.label_axis else step
        spans.insert(0, [slice(start, start + step) for start in range(0, size, step)])
    for region in itertools.product(*spans):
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


def looks_one_hot(spec: Spec, x: Any) -> bool:
    shape = tuple(x.shape)
    axes = [axis for axis in (1, -1) if len(shape) > 1 and shape[axis] == spec.classes.size > 1]
    return is_one_hot(start_of(x), axes, fewest=0)


def is_one_hot(start: HostArray | None, axes: Sequence[int], fewest: int = _FEWEST_ONE_HOT) -> bool:
    if start is None or not ((start == 0) | (start == 1)).all():
        return False
    if start.size < fewest:
        axes = [axis for axis in axes if start.dtype.kind == "f" and start.shape[axis] > 2]
    return start.size > 0 and any((start.sum(axis) == 1).all() for axis in axes)


def start_of(x: Any) -> HostArray | None:
    """Its first few entries along the first axis, if they are numbers on the host."""
    if not (is_on_host(x) and holds_numbers(x)):
        return None
    array = np.atleast_1d(on_host(x))
    start: HostArray = array[: _LOOKED_AT // max(math.prod(array.shape[1:]), 1) + 1]
    return start.astype(np.float32) if start.dtype.kind == "V" else start

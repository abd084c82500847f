"""What every kernel needs of a batch: the loops over its memory, and tables for its values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes
from cmcore._core.spec import Spec
from cmcore._engine.backend import Layout
from cmcore._engine.shapes import PREDS, TARGETS, Arrangement, Placement


def nested_loops(
    shape: Sequence[int],
    layouts: Sequence[Layout | None],
    placements: Sequence[Placement | None],
    in_order: bool = False,
) -> list[tuple[int, list[int]]]:
    """(size, each operand's stride) for as few nested loops as will do, the innermost last.

    They follow the memory, or if they must be `in_order`, the samples' own axes.
    """
    strides = [_strides(*pair, len(shape)) for pair in zip(layouts, placements, strict=True)]
    axes = [(size, [own[axis] for own in strides]) for axis, size in enumerate(shape) if size != 1]
    if not in_order:
        axes.sort(key=lambda axis: -abs(axis[1][PREDS]) - abs(axis[1][TARGETS]))
    loops: list[tuple[int, list[int]]] = []
    for size, steps in axes:
        if loops and loops[-1][1] == [step * size for step in steps]:
            size *= loops.pop()[0]
        loops.append((size, steps))
    return loops or [(1, [0] * len(strides))]


def _strides(layout: Layout | None, placement: Placement | None, rank: int) -> list[int]:
    if layout is None or layout.strides is None or placement is None:
        return [0] * rank
    return [
        0 if axis is None or layout.shape[axis] == 1 else layout.strides[axis] * layout.stride_unit
        for axis in placement.axes
    ]


def label_positions(spec: Spec, arrangement: Arrangement) -> tuple[Layout, Placement]:
    """A kernel reads multilabel data's labels as one more operand, an int32 array of 0..L-1."""
    rank = len(arrangement.target.axes)
    axes = tuple(0 if axis == arrangement.label_axis else None for axis in range(rank))
    return Layout(np.dtype(np.int32), (spec.tables,), (4,), 1, None), Placement(axes)


def dense_table(classes: Classes) -> tuple[int, HostArray] | None:
    """The lowest value, and from there on each value's position or -1. None if it would be vast."""
    values = classes.values or range(classes.size)
    lowest = min(values)
    span = max(values) - lowest + 1
    if span > max(2**16, 4 * classes.size):
        return None
    table = np.full(span, -1, np.int32)
    table[np.array(values) - lowest] = np.arange(classes.size)
    return lowest, table


def rounded_cuts(cuts: Sequence[float], fits_float: bool) -> HostArray:
    """A float32 score reaches a cut exactly when it reaches it rounded up."""
    exact = np.array(cuts, np.float64)
    if not fits_float:
        return exact
    with np.errstate(all="ignore"):
        nearest = exact.astype(np.float32)
        return np.where(nearest < exact, np.nextafter(nearest, np.float32(np.inf)), nearest)


def even_density(cuts: HostArray) -> HostArray | None:
    """How many cuts there are to a unit, if that is enough to guess a score's nearest."""
    with np.errstate(all="ignore"):
        density: HostArray = (cuts.size - 1) / (cuts[-1:] - cuts[0])
        # If the guess is right at every cut, then between two it can only be one of them.
        is_even = (abs((cuts - cuts[0]) * density - np.arange(cuts.size)) < 0.25).all()
    return density if is_even else None

"""Turns the memory layouts of a batch's operands into the loops that a kernel runs."""

from __future__ import annotations

from collections.abc import Sequence

from cmcore._backend.arrays import Layout
from cmcore._inputs.shapes import PREDS, TARGETS, Placement

_SHORT_ROW = 32


def nested_loops(
    shape: Sequence[int], layouts: Sequence[Layout | None], placements: Sequence[Placement | None]
) -> list[tuple[int, list[int]]]:
    """(size, each operand's stride) for as few nested loops as will do, the innermost last."""
    strides = [_strides(*pair, len(shape)) for pair in zip(layouts, placements, strict=True)]
    axes = [(size, [own[axis] for own in strides]) for axis, size in enumerate(shape) if size != 1]
    axes.sort(key=lambda axis: -abs(axis[1][PREDS]) - abs(axis[1][TARGETS]))
    loops: list[tuple[int, list[int]]] = []
    for size, steps in axes:
        if loops and loops[-1][1] == [step * size for step in steps]:
            size *= loops.pop()[0]
        loops.append((size, steps))
    if loops and loops[-1][0] < _SHORT_ROW:
        loops.sort(key=lambda loop: loop[0])
    return loops or [(1, [0] * len(strides))]


def _strides(layout: Layout | None, placement: Placement | None, rank: int) -> list[int]:
    if layout is None or layout.strides is None or placement is None:
        return [0] * rank
    return [
        0 if axis is None or layout.shape[axis] == 1 else layout.strides[axis] * layout.stride_unit
        for axis in placement.axes
    ]

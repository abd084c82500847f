"""A state's cells, and the samples that were counted aside on an accelerator or in traced code."""

from __future__ import annotations

import math
from collections.abc import Callable

from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import Cells, DenseCells
from cmcore._core.spec import BAD_TARGET, BAD_WEIGHT, Spec
from cmcore._core.tally import State, Tally, left_out
from cmcore._engine.advice import late_error
from cmcore._engine.registry import backend_of, on_host


def sides_of(state: State) -> HostArray:
    return backend_of(state).readout.to_numpy(state, state.spec.cells)


def check(state: State) -> None:
    if state.spec.on_invalid == "raise":
        _check_sides(state.spec, sides_of(state), state.witness)


def check_tally(tally: Tally) -> None:
    if tally.spec.on_invalid == "raise":
        _check_sides(tally.spec, tally.sides, tally.witness)


def _check_sides(spec: Spec, sides: HostArray, witness: Array) -> None:
    if left_out(sides)[1]:
        raise late_error(spec, [round(count) for count in sides], on_host(witness).tolist())


def rough_total(state: State) -> float:
    """Of all counters. It is near the limit too if their sum has just passed that."""
    backend = backend_of(state)
    return abs(float(backend.ops.xp.sum(backend.readout.rounded(state))))


def is_readable(state: State) -> bool:
    """Whether it is one state, not a stack, whose values Python can look at now."""
    return backend_of(state).arrays.is_readable(state.witness) and len(state.witness.shape) == 1


def exact_cells(state: State, checked: bool = True) -> Cells | None:
    """None if the framework's integers are too narrow for their sums."""
    if checked and is_readable(state):
        check(state)
    counts = backend_of(state).readout.exact(state)
    return None if counts is None else _cells(state, counts)


def cells_for_algebra(state: State) -> Cells:
    """Invalid samples raise, or where nothing can, make all NaN."""
    if not is_readable(state):
        return spoilt_cells(state)
    return exact_cells(state) or _cells(state, backend_of(state).readout.rounded(state))


def figure_of(state: State, read: Callable[[Cells], Array]) -> Array:
    return read(cells_for_algebra(state)) if is_readable(state) else unchecked_figure(state, read)


def unchecked_figure(state: State, read: Callable[[Cells], Array]) -> Array:
    """NaN after an invalid sample, which costs less than to spoil all cells. It does not wait."""
    backend, spec = backend_of(state), state.spec
    if (counts := backend.readout.exact(state)) is None:
        return read(spoilt_cells(state))
    figure = read(_cells(state, counts))
    if spec.on_invalid == "raise":
        invalid = counts[spec.cells + BAD_TARGET : spec.cells + BAD_WEIGHT + 1]
        is_spoilt = backend.ops.xp.any(invalid)
        figure = backend.ops.filled(figure, is_spoilt, math.nan)
    return figure


def spoilt_cells(state: State) -> Cells:
    """All NaN after an invalid sample. It neither raises nor waits for a device."""
    backend, spec = backend_of(state), state.spec
    ops, counts = backend.ops, backend.readout.rounded(state)
    if spec.on_invalid == "raise":
        invalid = counts[..., spec.cells + BAD_TARGET : spec.cells + BAD_WEIGHT + 1]
        is_spoilt = ops.xp.any(invalid > 0, axis=-1, keepdims=True)
        counts = ops.xp.where(is_spoilt, math.nan, ops.as_float(counts))
    return _cells(state, counts)


def _cells(state: State, counts: Array) -> Cells:
    ops, spec = backend_of(state).ops, state.spec
    return DenseCells(
        ops.xp.reshape(counts[..., : spec.cells], (*counts.shape[:-1], *spec.shape)), ops
    )

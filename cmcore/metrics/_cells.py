"""From a state's counters to its cells, and from cells to outcomes."""

from __future__ import annotations

import math

from cmcore._backend.registry import backend_of
from cmcore._counting.checks import check, is_readable
from cmcore._model.arrays import HOST_OPS, Array, ArrayOps
from cmcore._model.axes import LabelAxis, RankAxis, ThresholdAxis
from cmcore._model.options import Rows
from cmcore._model.spec import BAD_TARGET, BAD_WEIGHT, Spec
from cmcore._model.state import State, Tally
from cmcore._model.storage import Classwise
from cmcore.metrics._outcomes import (
    Outcomes,
    outcomes_of_matrix,
    sums_to_end,
    true_negatives,
    with_fields,
    without,
)


def cells_of(ops: ArrayOps, spec: Spec, counts: Array) -> Array:
    return ops.xp.reshape(counts[..., : spec.cells], (*counts.shape[:-1], *spec.shape))


def pooled(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
    return cells[..., 0, :, :] if spec.shape[0] == 1 else ops.xp.sum(cells, axis=-3)


def in_layout(ops: ArrayOps, matrix: Array, rows: Rows) -> Array:
    """Turns cells, whose rows are predictions, to the layout `rows`, or back."""
    return matrix if rows == "pred" else ops.xp.matrix_transpose(matrix)


def outcomes_of_cells(ops: ArrayOps, spec: Spec, cells: Array, by_group: bool = False) -> Outcomes:
    _check_groups(spec, by_group)
    if spec.has(ThresholdAxis):
        outcomes = _at_each_threshold(ops, spec, cells)
    elif spec.has(RankAxis):
        outcomes = _at_each_rank(ops, cells if by_group else pooled(ops, spec, cells))
    elif spec.has(LabelAxis):
        tp, fp, fn, tn = cells[..., 1, 1], cells[..., 1, 0], cells[..., 0, 1], cells[..., 0, 0]
        outcomes = Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)
    else:
        outcomes = _of_table(ops, spec, cells if by_group else pooled(ops, spec, cells))
    return _described(ops, spec, outcomes)


def _check_groups(spec: Spec, by_group: bool) -> None:
    if by_group and spec.groups is None:
        raise ValueError("by_group=True needs groups=... in the constructor")


def _described(ops: ArrayOps, spec: Spec, outcomes: Outcomes) -> Outcomes:
    included = without(ops, spec.reported.size, spec.unaveraged, outcomes.tp)
    if spec.has_background or spec.has(RankAxis):
        origin = "matches" if spec.has_background else "ranks"
        outcomes = with_fields(outcomes, tn=ops.as_float(outcomes.tn) * math.nan, origin=origin)
    return with_fields(outcomes, included=included, classes=spec.reported, positive=spec.positive)


def _of_table(ops: ArrayOps, spec: Spec, table: Array) -> Outcomes:
    if isinstance(spec.storage, Classwise):
        return outcomes_of_margins(ops, table, spec.rows)
    return outcomes_of_matrix(ops, in_layout(ops, table, spec.rows), spec.rows)


def outcomes_of_margins(ops: ArrayOps, margins: Array, rows: Rows) -> Outcomes:
    tp, fp, fn = margins[..., 0, :], margins[..., 1, :], margins[..., 2, :]
    return Outcomes(tp, fp, fn, true_negatives(ops, tp, fp, fn), rows=rows)


def _at_each_threshold(ops: ArrayOps, spec: Spec, cells: Array) -> Outcomes:
    """Row r of a sweep's cells holds the scores that reach exactly r thresholds."""
    xp = ops.xp
    negatives, positives = cells[..., 0], cells[..., 1]
    tp, fp = (sums_to_end(ops, x)[..., 1:] for x in (positives, negatives))
    fn, tn = (ops.running_sums(x)[..., :-1] for x in (positives, negatives))
    if spec.axes.lead is not None:
        tp, fp, fn, tn = (xp.matrix_transpose(x) for x in (tp, fp, fn, tn))
        return Outcomes(tp, fp, fn, tn, exclusive=False)
    return Outcomes(*(x[..., 0, :] for x in (tp, fp, fn, tn))).each_against_rest()


def _at_each_rank(ops: ArrayOps, table: Array) -> Outcomes:
    """With an axis over k = 1, 2, ... before that of the classes."""
    turn = ops.xp.matrix_transpose
    by_class = turn(table)
    hits, misses = ops.running_sums(by_class)[..., :-1], sums_to_end(ops, by_class)[..., 1:]
    unknown = ops.xp.zeros_like(turn(hits))
    return Outcomes(turn(hits), unknown, turn(misses), unknown)


def checked_cells(state: State) -> Array:
    """The cells for the algebra. Invalid samples raise, or where nothing can, make all NaN."""
    if not is_readable(state):
        return spoilt_cells(state)
    check(state)
    backend = backend_of(state)
    counts = backend.readout.exact(state)
    counts = backend.readout.rounded(state) if counts is None else counts
    return cells_of(backend.ops, state.spec, counts)


def spoilt_cells(state: State) -> Array:
    """The cells, all NaN after an invalid sample. It neither raises nor waits for a device."""
    backend, spec = backend_of(state), state.spec
    ops, counts = backend.ops, backend.readout.rounded(state)
    if spec.on_invalid == "raise":
        invalid = counts[..., spec.cells + BAD_TARGET : spec.cells + BAD_WEIGHT + 1]
        is_spoilt = ops.xp.any(invalid > 0, axis=-1, keepdims=True)
        counts = ops.xp.where(is_spoilt, math.nan, ops.as_float(counts))
    return cells_of(ops, spec, counts)


def outcomes_of_state(state: State, by_group: bool = False) -> Outcomes:
    return outcomes_of_cells(backend_of(state).ops, state.spec, checked_cells(state), by_group)


def outcomes_of_tally(tally: Tally, by_group: bool = False) -> Outcomes:
    spec = tally.spec
    if tally.sparse is None:
        return outcomes_of_cells(HOST_OPS, spec, tally.cells, by_group)
    _check_groups(spec, by_group)
    cells = tally.sparse if by_group else tally.sparse.pooled()
    margins = cells.margins()
    outcomes = outcomes_of_margins(HOST_OPS, margins if by_group else margins[0], spec.rows)
    return _described(HOST_OPS, spec, with_fields(outcomes, matrix=cells))

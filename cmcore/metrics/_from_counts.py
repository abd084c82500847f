"""From the cells of any kind of count to its outcomes."""

from __future__ import annotations

import math

from cmcore._meaning.positive import said_positive
from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.cells import Cells, DenseCells
from cmcore._model.options import Rows
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore.metrics._outcomes import (
    Outcomes,
    outcomes_of_matrix,
    settled,
    sums_to_end,
    with_fields,
    with_true_negatives,
    without,
)


def outcomes_of_tally(tally: Tally, by_group: bool = False) -> Outcomes:
    return outcomes_of(tally.spec, tally.cells, by_group)


def outcomes_of(spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
    return settled(lazy_outcomes_of(spec, cells, by_group))


def lazy_outcomes_of(spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
    """Only for cmcore's own metrics, while the cells do not change."""
    ops = cells.ops
    if spec.is_square and not isinstance(cells, DenseCells):
        cells = _pooled_unless(by_group, spec, cells)
        margins = cells.margins() if by_group else cells.margins()[0]
        outcomes = with_fields(_of_margins(ops, margins, spec.rows), matrix=cells)
    else:
        outcomes = _of_tables(ops, spec, tables_of(spec, cells, by_group))
    if (origin := spec.kind.origin) is not None:
        outcomes = with_fields(outcomes, tn=ops.as_float(outcomes.tn) * math.nan, origin=origin)
    if spec.has_background:  # whose entries would hold the classes' errors once more
        is_class = without(ops, spec.reported.size, [spec.reported.proper], outcomes.tp)
        fp, fn = (ops.xp.where(is_class, x, 0) for x in (outcomes.fp, outcomes.fn))
        outcomes = with_fields(outcomes, fp=fp, fn=fn)
    included = without(ops, spec.reported.size, spec.unaveraged, outcomes.tp)
    positive = said_positive(spec)
    return with_fields(outcomes, included=included, classes=spec.reported, positive=positive)


def tables_of(spec: Spec, cells: Cells, by_group: bool = False) -> Array:
    """Of shape (..., groups if they are wanted, tables of a group, rows, columns)."""
    array = _pooled_unless(by_group, spec, cells).dense()
    if not by_group:
        return array
    groups = spec.shape[0] // spec.tables
    return cells.ops.xp.reshape(array, (*array.shape[:-3], groups, spec.tables, *spec.shape[1:]))


def total_of(spec: Spec, cells: Cells) -> Array:
    """How many samples, or entries of multilabel data, are in the cells."""
    if spec.asks == "classes":  # each of whose tables holds every sample
        return cells.ops.xp.sum(tables_of(spec, cells)[0])
    return cells.ops.xp.sum(cells.amounts[:, ::2, :] if spec.is_classwise else cells.amounts)


def in_layout(ops: ArrayOps, matrix: Array, rows: Rows) -> Array:
    """Turns cells, whose rows are predictions, to the layout `rows`, or back."""
    return matrix if rows == "pred" else ops.xp.matrix_transpose(matrix)


def _pooled_unless(by_group: bool, spec: Spec, cells: Cells) -> Cells:
    if by_group and spec.groups is None:
        raise ValueError("by_group=True needs groups=... in the constructor")
    return cells if by_group else cells.pooled(spec.tables)


def _of_tables(ops: ArrayOps, spec: Spec, tables: Array) -> Outcomes:
    if spec.is_sweep:
        return _at_each_threshold(ops, spec, tables)
    if spec.is_multilabel:
        tp, fp, fn, tn = tables[..., 1, 1], tables[..., 1, 0], tables[..., 0, 1], tables[..., 0, 0]
        return Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)
    table = tables[..., 0, :, :]
    if spec.most_rank is not None:
        return _at_each_rank(ops, table)
    if spec.is_classwise:
        return _of_margins(ops, table, spec.rows)
    return outcomes_of_matrix(ops, in_layout(ops, table, spec.rows), spec.rows)


def _of_margins(ops: ArrayOps, margins: Array, rows: Rows) -> Outcomes:
    tp, fp, fn = margins[..., 0, :], margins[..., 1, :], margins[..., 2, :]
    return with_true_negatives(ops, Outcomes(tp, fp, fn, None, rows=rows))


def _at_each_threshold(ops: ArrayOps, spec: Spec, tables: Array) -> Outcomes:
    """Row r of a sweep's tables holds the scores that reach exactly r thresholds."""
    negatives, positives = tables[..., 0], tables[..., 1]
    tp, fp = (sums_to_end(ops, x)[..., 1:] for x in (positives, negatives))
    fn, tn = (ops.running_sums(x)[..., :-1] for x in (positives, negatives))
    if spec.asks is not None:
        tp, fp, fn, tn = (ops.xp.matrix_transpose(x) for x in (tp, fp, fn, tn))
        return Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)
    tp, fp, fn, tn = (x[..., 0, :] for x in (tp, fp, fn, tn))
    return Outcomes(tp, fp, fn, tn, rows=spec.rows).each_against_rest()


def at_rank(outcomes: Outcomes, k: int) -> Outcomes:
    """Of top-k's, those at one k."""
    own = {name: getattr(outcomes, name)[..., k - 1, :] for name in ("tp", "fp", "fn", "tn")}
    return with_fields(outcomes, **own)


def _at_each_rank(ops: ArrayOps, table: Array) -> Outcomes:
    """With an axis over k = 1, 2, ... before that of the classes."""
    turn = ops.xp.matrix_transpose
    by_class = turn(table)
    hits, misses = ops.running_sums(by_class)[..., :-1], sums_to_end(ops, by_class)[..., 1:]
    unknown = ops.xp.zeros_like(turn(hits))
    return Outcomes(turn(hits), unknown, turn(misses), unknown)

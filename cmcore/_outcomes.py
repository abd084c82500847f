"""From counts to outcomes: the four numbers for each class that every metric is made of."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from cmcore._arrays import Array, ArrayOps
from cmcore._classes import Classes
from cmcore._invalid import check
from cmcore._spec import BAD_TARGET, BAD_WEIGHT, Rows, Spec, check_choice
from cmcore._state import State
from cmcore_backends import ops_for


@dataclass(frozen=True, eq=False)
class Outcomes:
    """True and false positives and negatives, as arrays whose last axis runs over classes.

    Leading axes (groups, thresholds, bootstrap draws) pass through every metric.

    Attributes:
        included: which classes averages may include; None for all of them.
        matrix: the confusion matrix, if it is known, with `rows` along its rows.
        classes: what `exclude=` looks values and names up in; None for positions.
        exclusive: whether each sample is in exactly one class. False for multilabel data.
    """

    tp: Array
    fp: Array
    fn: Array
    tn: Array
    included: Array | None = None
    matrix: Array | None = None
    classes: Classes | None = None
    exclusive: bool = True
    rows: Rows = "pred"

    @classmethod
    def from_matrix(cls, matrix: Array, *, rows: Rows) -> Outcomes:
        """The outcomes of an array of shape (..., K, K), from any array API library."""
        check_choice("rows", rows, ("pred", "true"))
        ops = ops_for(matrix)
        if len(matrix.shape) < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"a confusion matrix is square, not of shape {tuple(matrix.shape)}")
        is_wide = matrix.dtype == ops.xp.int64  # sums of narrower integers could overflow
        return _of_matrix(ops, matrix if is_wide else ops.as_float(matrix), rows)

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self.tp + self.fn

    def each_against_rest(self) -> Outcomes:
        """Each class as a 2x2 problem of its own: the class axis becomes a leading axis."""
        xp = ops_for(self.tp).xp

        def pair(negative: Array, positive: Array) -> Array:
            return xp.stack([negative, positive], axis=-1)

        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        lines = (
            [pair(tn, fn), pair(fp, tp)] if self.rows == "pred" else [pair(tn, fp), pair(fn, tp)]
        )
        matrix = xp.stack(lines, axis=-2)
        return Outcomes(
            pair(tn, tp), pair(fn, fp), pair(fp, fn), pair(tp, tn), matrix=matrix, rows=self.rows
        )


def _of_matrix(ops: ArrayOps, matrix: Array, rows: Rows) -> Outcomes:
    xp, tp = ops.xp, ops.diagonal(matrix)
    if xp.isdtype(matrix.dtype, "integral"):
        by_row, by_column = xp.sum(matrix, axis=-1) - tp, xp.sum(matrix, axis=-2) - tp
    else:  # subtracting floats would lose small errors beside a large diagonal
        position = ops.positions(matrix.shape[-1], matrix)
        errors = xp.where(position[:, None] == position[None, :], 0.0, matrix)
        by_row, by_column = xp.sum(errors, axis=-1), xp.sum(errors, axis=-2)
    fp, fn = (by_row, by_column) if rows == "pred" else (by_column, by_row)
    return Outcomes(tp, fp, fn, true_negatives(ops, tp, fp, fn), matrix=matrix, rows=rows)


def true_negatives(ops: ArrayOps, tp: Array, fp: Array, fn: Array) -> Array:
    xp = ops.xp
    if xp.isdtype(tp.dtype, "integral"):
        return xp.sum(tp + fn, axis=-1, keepdims=True) - tp - fn - fp
    # In floats, a total of 10^12 would swallow a tn of 10. So add the other classes up
    # directly, and subtract only the smaller of the two errors.
    tn = xp.where(fp <= fn, sum_of_others(ops, tp + fn) - fp, sum_of_others(ops, tp + fp) - fn)
    return xp.where(tn < 0, 0.0, tn)


def sum_of_others(ops: ArrayOps, x: Array) -> Array:
    """For each entry along the last axis, the sum of the rest, without subtracting."""
    xp = ops.xp
    zero = xp.zeros_like(x[..., :1])
    before = xp.concat([zero, ops.running_sums(x)[..., :-1]], axis=-1)
    return before + xp.concat([sums_to_end(ops, x)[..., 1:], zero], axis=-1)


def sums_to_end(ops: ArrayOps, x: Array) -> Array:
    xp = ops.xp
    return xp.flip(ops.running_sums(xp.flip(x, axis=-1)), axis=-1)


def cells_of(ops: ArrayOps, spec: Spec, counts: Array) -> Array:
    return ops.xp.reshape(counts[..., : spec.cells], (*counts.shape[:-1], *spec.shape))


def pooled(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
    return cells[..., 0, :, :] if spec.shape[0] == 1 else ops.xp.sum(cells, axis=-3)


def in_layout(ops: ArrayOps, matrix: Array, rows: Rows) -> Array:
    """Turns cells, whose rows are predictions, to the layout `rows`, or back."""
    return matrix if rows == "pred" else ops.xp.matrix_transpose(matrix)


def outcomes_of_cells(ops: ArrayOps, spec: Spec, cells: Array, by_group: bool = False) -> Outcomes:
    if by_group and (spec.kind != "matrix" or spec.groups is None):
        raise ValueError("by_group=True needs groups=... in the constructor")
    if spec.kind == "multilabel":
        tp, fp, fn, tn = cells[..., 1, 1], cells[..., 1, 0], cells[..., 0, 1], cells[..., 0, 0]
        outcomes = Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)
    elif spec.kind == "sweep":
        outcomes = _at_each_threshold(ops, spec, cells)
    else:
        table = cells if by_group else pooled(ops, spec, cells)
        if spec.store == "dense":
            outcomes = _of_matrix(ops, in_layout(ops, table, spec.rows), spec.rows)
        else:
            tp, fp, fn = table[..., 0, :], table[..., 1, :], table[..., 2, :]
            outcomes = Outcomes(tp, fp, fn, true_negatives(ops, tp, fp, fn), rows=spec.rows)
    included = without(ops, spec.reported.size, list(spec.ignored_positions), cells)
    return replace(outcomes, included=included, classes=spec.reported)


def without(ops: ArrayOps, size: int, positions: list[int], like: Array) -> Array | None:
    """A mask over classes that leaves out `positions`; None if there are none."""
    if not positions:
        return None
    left_out = set(positions)
    return ops.constant([position not in left_out for position in range(size)], ops.xp.bool, like)


def _at_each_threshold(ops: ArrayOps, spec: Spec, cells: Array) -> Outcomes:
    """Row r of a sweep's cells holds the scores that reach exactly r thresholds."""
    xp = ops.xp
    negatives, positives = cells[..., 0], cells[..., 1]
    tp, fp = (sums_to_end(ops, x)[..., 1:] for x in (positives, negatives))
    fn, tn = (ops.running_sums(x)[..., :-1] for x in (positives, negatives))
    if spec.store == "one_vs_rest":
        tp, fp, fn, tn = (xp.matrix_transpose(x) for x in (tp, fp, fn, tn))
        return Outcomes(tp, fp, fn, tn, exclusive=False)
    return Outcomes(*(x[..., 0, :] for x in (tp, fp, fn, tn))).each_against_rest()


def checked_cells(state: State) -> Array:
    """The cells for the algebra. Invalid samples raise, or where nothing can, make all NaN."""
    adapter, spec = state.adapter, state.spec
    if adapter.is_readable(state.witness) and len(state.witness.shape) == 1:
        check(state)
        counts = adapter.exact_counts(state)
        return cells_of(adapter, spec, adapter.rounded_counts(state) if counts is None else counts)
    return spoilt_cells(state)


def spoilt_cells(state: State) -> Array:
    """The cells, all NaN after an invalid sample. It neither raises nor waits for a device."""
    adapter, spec = state.adapter, state.spec
    counts = adapter.rounded_counts(state)
    if spec.on_invalid == "raise":
        invalid = counts[..., spec.cells + BAD_TARGET : spec.cells + BAD_WEIGHT + 1]
        is_spoilt = adapter.xp.any(invalid > 0, axis=-1, keepdims=True)
        counts = adapter.xp.where(is_spoilt, math.nan, adapter.as_float(counts))
    return cells_of(adapter, spec, counts)

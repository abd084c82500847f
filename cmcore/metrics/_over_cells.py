"""Sums of a term over a matrix's cells. A metric states its term once, whatever holds the cells.

A small matrix, of any framework, gives the term all its cells at once. A large or sparse one gives
it those that occur, a chunk at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import Array
from cmcore._core.cells import Cells, Chunk, as_cells, of_chunks
from cmcore._core.classes import Classes, Label
from cmcore._core.options import as_count
from cmcore._core.pickling import exported_from
from cmcore._core.spec import needs_every_cell
from cmcore._engine.registry import on_host, ops_for
from cmcore.metrics._outcomes import Outcomes, sum_of_others


class SomeCells(Protocol):
    """Arrays that broadcast together. All but the first four are shares of the total."""

    pred: Array  # positions
    true: Array
    amount: Array
    total: Array
    share: Array
    row: Array  # of its predicted class
    column: Array  # of its true class

    @property
    def rest_of_row(self) -> Array: ...

    @property
    def rest_of_column(self) -> Array: ...

    @property
    def rest(self) -> Array:
        """Of the cells in neither its row nor its column."""

    def entry_of(self, by_pred: Array) -> Array:
        """Its own among a value for each cell."""

    def of_classes(self, by_pred: Array, by_true: Array) -> tuple[Array, Array]:
        """Its own among values for each class, with the outcomes' leading axes."""


Term = Callable[[SomeCells], Array]


def is_chunked(matrix: Any) -> bool:
    is_large = isinstance(matrix, np.ndarray) and matrix.shape[-1] ** 2 > limits.LARGE_MATRIX
    return is_large or isinstance(matrix, Cells)


def table_of(o: Outcomes, purpose: str) -> _AllCells | _Chunks:
    if o.matrix is None:
        raise needs_every_cell(purpose)
    return _Chunks(o) if is_chunked(o.matrix) else _AllCells(o)


class _AllCells:
    def __init__(self, o: Outcomes) -> None:
        ops = self._ops = ops_for(o.tp)
        xp, matrix = ops.xp, ops.as_float(o.matrix)
        self.amount = matrix if o.rows == "pred" else xp.matrix_transpose(matrix)
        self.total = xp.sum(self.amount, axis=(-2, -1), keepdims=True)
        self.share = share(self.amount, self.total)
        self.row, self.column = (xp.sum(self.share, axis=axis, keepdims=True) for axis in (-1, -2))
        positions = ops.as_float(ops.positions(matrix.shape[-1], matrix))
        self.pred, self.true = positions[:, None], positions[None, :]

    @property
    def rest_of_row(self) -> Array:
        return sum_of_others(self._ops, self.share)

    @property
    def rest_of_column(self) -> Array:
        return self._down_columns(self.share)

    @property
    def rest(self) -> Array:
        return self._down_columns(self.rest_of_row)

    def _down_columns(self, x: Array) -> Array:
        turn = self._ops.xp.matrix_transpose
        return turn(sum_of_others(self._ops, turn(x)))

    def entry_of(self, by_pred: Array) -> Array:
        return by_pred

    def of_classes(self, by_pred: Array, by_true: Array) -> tuple[Array, Array]:
        return by_pred[..., :, None], by_true[..., None, :]

    def sum(self, term: Term) -> Array:
        return self._ops.xp.sum(term(self), axis=(-2, -1))

    def chance_of_the_rest(self) -> Array:
        """The sum of row x column over the cells that `sum` passes over."""
        return 0.0


class _Chunks:
    def __init__(self, o: Outcomes) -> None:
        self._like, self._cells = o.tp, as_cells(o.matrix, o.rows)  # type: ignore[arg-type]
        margins = [o.tp, o.fp, o.fn]
        if not isinstance(o.tp, np.ndarray):  # which may have been rounded
            margins = list(self._cells.margins().swapaxes(0, 1))
        tp, fp, fn = (np.asarray(x, np.float64).reshape(-1, o.tp.shape[-1]) for x in margins)
        self._preds, self._trues, self._totals = tp + fp, tp + fn, (tp + fn).sum(-1)

    def sum(self, term: Term) -> Array:
        return self._native(self._on_host(term))

    def chance_of_the_rest(self) -> Array:
        possible = np.count_nonzero(self._preds, axis=-1) * np.count_nonzero(self._trues, axis=-1)
        is_full = self._on_host(lambda c: np.ones_like(c.share)) == possible
        rest = np.maximum(1 - self._on_host(lambda c: c.row * c.column), 0)
        return self._native(np.where(is_full, 0, rest))

    def _on_host(self, term: Term) -> Array:
        sums = np.zeros(len(self._totals))
        for chunk in self._cells.chunks():
            cells = _Occurring(chunk, self._preds, self._trues, self._totals)
            sums += np.bincount(chunk.table, term(cells), len(sums))
        return sums

    def _native(self, sums: Array) -> Array:
        ops, like = ops_for(self._like), self._like
        constant = ops.constant(sums.tolist(), ops.float_dtype(like), like)
        return ops.xp.reshape(constant, tuple(like.shape[:-1]))


class _Occurring:
    def __init__(self, chunk: Chunk, preds: Array, trues: Array, totals: Array) -> None:
        self._table, self.pred, self.true = chunk[:3]
        self.amount, self.total = chunk.amount.astype(np.float64), totals[chunk.table]
        self._in_row, self._in_column = self.of_classes(preds, trues)
        self.share = self.amount / self.total
        self.row, self.column = self._in_row / self.total, self._in_column / self.total

    @property
    def rest_of_row(self) -> Array:
        return np.maximum(self._in_row - self.amount, 0) / self.total

    @property
    def rest_of_column(self) -> Array:
        return np.maximum(self._in_column - self.amount, 0) / self.total

    @property
    def rest(self) -> Array:
        return (self.total - self._in_row - self._in_column + self.amount) / self.total

    def entry_of(self, by_pred: Array) -> Array:
        return on_host(by_pred)[self.pred, self.true]

    def of_classes(self, by_pred: Array, by_true: Array) -> tuple[Array, Array]:
        by_pred, by_true = (x.reshape(-1, x.shape[-1]) for x in (by_pred, by_true))
        return by_pred[self._table, self.pred], by_true[self._table, self.true]


def share(part: Array, whole: Array) -> Array:
    """The part of an empty whole is itself 0."""
    return part / ops_for(whole).xp.where(whole == 0, 1.0, whole)


def distance(cells: SomeCells, weights: str | None, grades: int) -> Array:
    """Between the predicted and the true class, as kappa weighs it. A catch-all has no grade."""
    ops = ops_for(cells.share)
    apart = ops.as_float(abs(cells.pred - cells.true))
    if weights is None:
        return share(apart, apart)
    apart = ops.xp.where(cells.pred >= grades, float(grades - 1), apart)
    return apart if weights == "linear" else apart**2


def mean_distances(shares: Array, weights: str | None, grades: int) -> Array:
    """From each class to one that is drawn by these shares. It only adds, which keeps digits."""
    ops = ops_for(shares)
    xp = ops.xp
    if weights is None:
        return sum_of_others(ops, shares)
    if grades < shares.shape[-1]:
        furthest = float(grades - 1) ** (1 if weights == "linear" else 2)
        graded = shares[..., :grades]
        among = mean_distances(graded, weights, grades) + furthest * shares[..., grades:]
        return xp.concat([among, furthest * xp.sum(graded, axis=-1, keepdims=True)], axis=-1)

    def shifted(x: Array) -> Array:
        return xp.concat([xp.zeros_like(x[..., :1]), x[..., :-1]], axis=-1)

    def from_below(x: Array) -> Array:
        linear = shifted(ops.running_sums(ops.running_sums(x)))
        return linear if weights == "linear" else ops.running_sums(linear + shifted(linear))

    return from_below(shares) + xp.flip(from_below(xp.flip(shares, axis=-1)), axis=-1)


@exported_from("cmcore")
class Confusion(NamedTuple):
    """How often samples of the class `true` were taken for `predicted`."""

    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]  # an int unless weighted


def largest_errors(cells: Cells, n: int, chunks: Iterable[Chunk] | None = None) -> Chunk:
    """Of one table, or of `chunks` made from it: by falling count, and then by class."""
    n, best = as_count(n, "n", least=0), of_chunks(cells.shape, cells.dtype, ()).gathered()
    for chunk in cells.chunks() if chunks is None else chunks:
        is_wanted = chunk.pred != chunk.true
        if 0 < n == best.amount.size:
            is_wanted &= chunk.amount >= best.amount[-1]
        if 0 < n < np.count_nonzero(is_wanted):  # which saves sorting them all
            is_wanted &= chunk.amount >= np.partition(chunk.amount[is_wanted], -n)[-n]
        both = Chunk(*(np.concatenate([a, b[is_wanted]]) for a, b in zip(best, chunk, strict=True)))
        order = np.lexsort((both.pred, both.true, -both.amount))[:n]
        best = Chunk(*(part[order] for part in both))
    return best


def most_confused(classes: Classes, cells: Cells, n: int) -> list[Confusion]:
    _, preds, trues, counts = (part.tolist() for part in largest_errors(cells.pooled(), n))
    return list(map(Confusion, classes.distinct_at(trues), classes.distinct_at(preds), counts))

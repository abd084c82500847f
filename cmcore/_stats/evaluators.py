"""Turns redrawn amounts back into outcomes, at a cost that follows the cells that occur."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.cells import Cells, DenseCells, SparseCells
from cmcore._core.spec import Spec
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes, true_negatives, with_fields
from cmcore.metrics._over_cells import is_chunked


class Evaluator(ABC):
    """What each entry of a vector of amounts counts. `like` are the outcomes of one table."""

    entries: int  # that one draw takes

    def __init__(self, like: Outcomes) -> None:
        self.like, self.size = like, like.tp.shape[-1]
        # Samples that were not seen are supposed to be of the classes that were, in equal parts.
        is_seen = like.support.reshape(-1, self.size).any(axis=0)
        self.trues = np.flatnonzero(is_seen) if is_seen.any() else np.arange(1)
        others = np.roll(self.trues, 1)
        self.mistaken = others if others.size > 1 else (others + 1) % self.size

    @abstractmethod
    def _outcomes(self, amounts: HostArray, errors: HostArray, hits: HostArray) -> Outcomes: ...

    def values(
        self, metric: MetricCall, amounts: HostArray, errors: Array = 0, hits: Array = 0
    ) -> HostArray:
        """For each row of amounts, with so many more errors and hits."""
        more = [np.broadcast_to(np.reshape(x, (-1, 1)), (len(amounts), 1)) for x in (errors, hits)]
        batch = self._outcomes(amounts, *(x / self.trues.size if x.any() else x for x in more))
        if batch.tn is None and "tn" in metric.needed:
            batch = with_fields(batch, tn=true_negatives(HOST_OPS, batch.tp, batch.fp, batch.fn))
        if metric.definition is not None:
            return np.asarray(metric.of(batch))
        # A user's function need not handle a leading axis.
        return np.array(
            [metric.of(one_table(batch, (draw,))) for draw in range(len(amounts))], np.float64
        )

    def _with(self, tp: HostArray, fp: HostArray, fn: HostArray, matrix: Array = None) -> Outcomes:
        return with_fields(self.like, tp=tp, fp=fp, fn=fn, tn=None, matrix=matrix)


class OfMargins(Evaluator):
    """True positives, then false positives, then false negatives."""

    def __init__(self, like: Outcomes) -> None:
        super().__init__(like)
        self.entries = 3 * self.size

    def _outcomes(self, amounts: HostArray, errors: HostArray, hits: HostArray) -> Outcomes:
        tp, fp, fn = amounts.astype(np.float64).reshape(-1, 3, self.size).swapaxes(0, 1)
        if hits.any() or errors.any():
            tp[:, self.trues] += hits
            fp[:, self.mistaken] += errors
            fn[:, self.trues] += errors
        return self._with(tp, fp, fn)


def margins_of_cells(
    pred: HostArray, true: HostArray, size: int
) -> Callable[[HostArray], HostArray]:
    """From rows of amounts in these cells, which may repeat, to the rows that `OfMargins` takes."""
    is_hit = pred == true
    by_true, by_pred = true + 2 * size * ~is_hit, np.where(is_hit, size, pred)

    def margins(amounts: HostArray) -> HostArray:
        found = np.empty((len(amounts), 3 * size))
        for row, cells in zip(found, amounts.astype(np.float64, copy=False), strict=True):
            row[:] = np.bincount(by_true, cells, 3 * size)
            row[size : 2 * size] = np.bincount(by_pred, cells, size)[:size]
        return found

    return margins


class OfCells(Evaluator):
    """Cells, which may repeat."""

    def __init__(
        self, like: Outcomes, pred: HostArray, true: HostArray, metrics: list[MetricCall]
    ) -> None:
        super().__init__(like)
        if any(metric.options.get("weights") for metric in metrics):  # far errors weigh the most
            self.mistaken = np.where(2 * self.trues < self.size, self.size - 1, 0)
        pred = np.concatenate([pred, self.mistaken, self.trues])
        self._into_cells = _Summer(
            pred * self.size + np.concatenate([true, self.trues, self.trues])
        )
        self._pred, self._true = np.divmod(self._into_cells.keys, self.size)
        self._by_pred, self._by_true = _Summer(self._pred), _Summer(self._true)
        self._has_matrix = any(metric.needs_matrix for metric in metrics)
        are_ours = all(metric.definition is not None for metric in metrics)
        self._is_sparse = isinstance(like.matrix, Cells) or (are_ours and is_chunked(like.matrix))
        is_dense = self._has_matrix and not self._is_sparse
        self.entries = pred.size + 4 * self.size + self.size**2 * is_dense

    def _outcomes(self, amounts: HostArray, errors: HostArray, hits: HostArray) -> Outcomes:
        draws, size, is_hit = len(amounts), self.size, self._pred == self._true
        more = [np.broadcast_to(x, (draws, self.trues.size)) for x in (errors, hits)]
        cells = self._into_cells(np.concatenate([amounts, *more], axis=1))
        tp, fp, fn = np.zeros((3, draws, size), cells.dtype)
        wrong = np.where(is_hit, 0, cells)
        tp[:, self._pred[is_hit]] = cells[:, is_hit]
        fp[:, self._by_pred.keys] = self._by_pred(wrong)
        fn[:, self._by_true.keys] = self._by_true(wrong)
        matrix: Array = None
        if self._has_matrix and self._is_sparse:
            draw, cell = np.nonzero(cells)
            codes = draw * size**2 + self._into_cells.keys[cell]
            matrix = SparseCells((draws, size, size), codes, cells[draw, cell])
        elif self._has_matrix:
            matrix = np.zeros((draws, size, size), cells.dtype)
            (matrix if self.like.rows == "pred" else matrix.swapaxes(1, 2))[
                :, self._pred, self._true
            ] = cells
        return self._with(tp, fp, fn, matrix)


class OfTables(Evaluator):
    """All the cells of one group's yes-or-no questions."""

    def __init__(self, like: Outcomes, spec: Spec, units: int) -> None:
        super().__init__(like)
        self._spec, self._shape = spec, (spec.tables, *spec.shape[1:])
        self.entries = spec.tables * spec.shape[1] * 2 + units // 8
        self._asked = self.trues if spec.table_for_each else np.zeros(1, int)

    def _outcomes(self, amounts: HostArray, errors: HostArray, hits: HostArray) -> Outcomes:
        tables, asked = amounts.astype(np.float64).reshape(-1, *self._shape), self._asked
        parts = self.trues.size / asked.size
        tables[:, asked, -1, 1] += hits * parts
        tables[:, asked, 0, 1] += errors * parts  # a miss, and with it a false alarm
        tables[:, asked, -1, 0] += errors * parts
        return self._spec.kind.outcomes(self._spec, DenseCells(tables))


class _Summer:
    """Adds up the columns that have one key."""

    def __init__(self, keys: HostArray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self.keys, self._starts = np.unique(keys[self._order], return_index=True)

    def __call__(self, amounts: HostArray) -> HostArray:
        return np.add.reduceat(amounts.take(self._order, axis=1), self._starts, axis=1)


def one_table(outcomes: Outcomes, index: tuple[int, ...]) -> Outcomes:
    """One entry of the leading axes."""
    fields = {name: getattr(outcomes, name)[index] for name in ("tp", "fp", "fn", "tn")}
    matrix = outcomes.matrix
    if isinstance(matrix, SparseCells) and index:
        tables = matrix.shape[0] // len(outcomes.tp)
        matrix = matrix.tables(index[0] * tables, tables)
    elif isinstance(matrix, np.ndarray):
        matrix = matrix[index]
    return with_fields(outcomes, **fields, matrix=matrix)

"""The fractions that need every cell, for a matrix that is large or sparse: a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cmcore._backend.registry import on_host, ops_for
from cmcore._model.arrays import HostArray
from cmcore._model.cells import LARGE, Cells, Chunk, as_cells
from cmcore.metrics._outcomes import Outcomes

_Fraction = tuple[HostArray, HostArray]


def is_chunked(matrix: Any) -> bool:
    is_large = isinstance(matrix, np.ndarray) and matrix.shape[-1] ** 2 > LARGE
    return is_large or isinstance(matrix, Cells)


class Table:
    """Cells with their margins, each with one leading axis."""

    def __init__(self, o: Outcomes) -> None:
        self.cells, self.rows = as_cells(o.matrix, o.rows), o.rows  # type: ignore[arg-type]
        margins = [o.tp, o.fp, o.fn]
        if not isinstance(o.tp, np.ndarray):  # which may have been rounded
            margins = list(self.cells.margins().swapaxes(0, 1))
        tp, fp, fn = (np.asarray(x, np.float64).reshape(-1, o.tp.shape[-1]) for x in margins)
        self.preds, self.trues, self.total = tp + fp, tp + fn, (tp + fn).sum(-1)

    def sum(self, term: Callable[[Chunk, HostArray, HostArray, HostArray], HostArray]) -> HostArray:
        """Over the cells that occur, of a term of each and its three totals."""
        sums = np.zeros(len(self.total))
        for chunk in self.cells.chunks():
            group, pred, true, amount = chunk
            chunk = chunk._replace(amount=amount.astype(np.float64))
            terms = term(chunk, self.preds[group, pred], self.trues[group, true], self.total[group])
            sums += np.bincount(group, terms, len(sums))
        return sums

    def shares(self) -> _Fraction:
        total = np.where(self.total > 0, self.total, 1)[:, None]
        return self.preds / total, self.trues / total


def fraction_by_cells(name: str, o: Outcomes, **parameters: Any) -> tuple[Any, Any]:
    ops, shape = ops_for(o.tp), tuple(o.tp.shape[:-1])
    numerator, denominator = (
        ops.xp.reshape(ops.constant(x.tolist(), o.tp.dtype, o.tp), shape)
        for x in _FRACTIONS[name](Table(o), **parameters)
    )
    return numerator, denominator


def distances(pred: HostArray, true: HostArray, weights: str | None) -> HostArray:
    apart: HostArray = np.abs(pred - true).astype(np.float64)
    return np.sign(apart) if weights is None else apart if weights == "linear" else apart**2


def mean_distances(shares: HostArray, weights: str | None) -> Any:
    """From each class to one that is drawn by these shares."""
    position, whole = np.arange(shares.shape[-1], dtype=np.float64), shares.sum(-1, keepdims=True)
    mean = (shares * position).sum(-1, keepdims=True)
    if weights is None:
        found = whole - shares
    elif weights == "linear":
        below = position * shares.cumsum(-1) - (shares * position).cumsum(-1)
        found = 2 * below + mean - position * whole
    else:
        found = whole * (position - mean) ** 2 + (shares * (position - mean) ** 2).sum(
            -1, keepdims=True
        )
    return found


def _kappa(table: Table, weights: str) -> _Fraction:
    of_preds, of_trues = table.shares()
    by_chance = (of_preds * mean_distances(of_trues, weights)).sum(-1)
    seen = table.sum(lambda c, row, column, n: c.amount / n * distances(c.pred, c.true, weights))
    return by_chance - seen, by_chance


def _cramers_v(table: Table) -> _Fraction:
    occupied = [(x > 0).sum(-1) for x in (table.preds, table.trues)]
    present = table.sum(lambda c, row, column, n: (c.amount - row / n * column) ** 2 / row / column)
    expected = table.sum(lambda c, row, column, n: row / n * column / n)
    is_full = table.sum(lambda c, *_: np.ones(c.amount.size)) == occupied[0] * occupied[1]
    freedom = np.maximum(np.minimum(*occupied) - 1, 0)
    squared = present + np.where(is_full, 0, np.maximum(1 - expected, 0))
    return np.sqrt(squared) * (freedom > 0), np.sqrt(freedom)


def _mutual_information(table: Table) -> _Fraction:
    information = table.sum(
        lambda c, row, column, n: c.amount / n * np.log(c.amount / row * n / column)
    )
    return information, (table.total > 0) * 1.0


def _normalized_mutual_information(table: Table) -> _Fraction:
    entropies = [-(x * np.log(np.where(x > 0, x, 1))).sum(-1) for x in table.shares()]
    mean = (entropies[0] + entropies[1]) / 2
    return np.where(mean > 0, _mutual_information(table)[0], 0), mean


def _adjusted_rand(table: Table) -> _Fraction:
    both = table.sum(lambda c, row, column, n: c.amount / n * (c.amount - 1) / n)
    row_only = table.sum(lambda c, row, column, n: c.amount / n * (row - c.amount) / n)
    column_only = table.sum(lambda c, row, column, n: c.amount / n * (column - c.amount) / n)
    neither = table.sum(lambda c, row, column, n: c.amount / n * (n - row - column + c.amount) / n)
    spread = (both + row_only) * (row_only + neither) + (both + column_only) * (
        column_only + neither
    )
    return 2 * (both * neither - row_only * column_only), spread


def _expected_cost(table: Table, costs: Any) -> _Fraction:
    costs, size = np.asarray(on_host(costs)), table.preds.shape[-1]
    if costs.shape != (size, size) or costs.dtype.kind not in "biuf":
        raise ValueError(f"costs must be numbers in shape {(size, size)}")
    if not np.isfinite([costs.min(), costs.max()]).all():
        raise ValueError("costs must be finite numbers")
    by_pred = costs if table.rows == "pred" else costs.T
    return table.sum(lambda c, *_: c.amount * by_pred[c.pred, c.true]), table.total


_FRACTIONS: dict[str, Callable[..., _Fraction]] = {
    "kappa": _kappa,
    "cramers_v": _cramers_v,
    "mutual_information": _mutual_information,
    "normalized_mutual_information": _normalized_mutual_information,
    "adjusted_rand": _adjusted_rand,
    "expected_cost": _expected_cost,
}

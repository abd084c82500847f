"""DeLong's standard errors of the area under the ROC curve. Histograms are (..., rows, 2)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cmcore._model.arrays import Array, HostArray
from cmcore._statistics.distributions import normal_p, normal_quantile
from cmcore.metrics._outcomes import Outcomes

_FEWEST_OF_A_CLASS = 30
_NO_SPREAD = 1e-12


def _placements(histogram: HostArray) -> HostArray:
    """For a sample in each cell, the share of its pairs that are in the right order."""
    found = np.empty(histogram.shape)
    for true in (0, 1):
        others = histogram[..., 1 - true]
        below = others.cumsum(-1, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            below = (below - 0.5 * others) / below[..., -1:]
        found[..., true] = below if true else 1 - below
    return found


def _unseen(samples: Array, tail: Array) -> Array:
    """Without any spread: so large a share of pairs could differ and still go unseen."""
    with np.errstate(divide="ignore"):
        return 1 - tail ** (1 / samples)


def delong_interval(histogram: HostArray, tail: float) -> tuple[Array, Array, str | None]:
    """Its ends, and any doubt."""
    sides = list(
        zip(np.moveaxis(histogram, -1, 0), np.moveaxis(_placements(histogram), -1, 0), strict=True)
    )
    totals = [counts.sum(-1, dtype=np.float64) for counts, _ in sides]
    with np.errstate(divide="ignore", invalid="ignore"):
        auc = np.einsum("...i,...i", *sides[1]) / totals[1]
        variance = sum(
            np.einsum("...i,...i", counts, (placement - auc[..., None]) ** 2) / (n * (n - 1))
            for (counts, placement), n in zip(sides, totals, strict=True)
        )
    fewer, reach = np.minimum(*totals), normal_quantile(tail) * np.sqrt(variance)
    has_spread, unseen = reach > _NO_SPREAD, _unseen(fewer, tail)
    low = np.where(has_spread, np.maximum(auc - reach, 0), auc * (1 - unseen))
    high = np.where(has_spread, np.minimum(auc + reach, 1), auc + (1 - auc) * unseen)
    is_doubtful = has_spread & (
        (fewer < _FEWEST_OF_A_CLASS) | (np.minimum(auc, 1 - auc) * fewer < 2)
    )
    doubt = "few positives and negatives overlap, so DeLong's interval may be too narrow"
    return low, high, doubt if is_doubtful.any() else None


def delong_difference(
    outcomes: Sequence[Outcomes], cells: Sequence[HostArray], gap: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """For each table, of the second model's area less the first's: p, and the ends for a tail."""
    histograms: list[Any] = [x.matrix for x in outcomes]
    error, fewer = np.zeros(np.shape(gap)), np.zeros(np.shape(gap))
    for table in range(error.size):
        is_counted = cells[0][:, table] >= 0
        own = [x[:, table][is_counted] for x in cells]
        a, b = (_placements(x[table]).take(cell) for x, cell in zip(histograms, own, strict=True))
        shifts, is_positive = b - a, (own[0] & 1).astype(bool)
        sides = shifts[is_positive], shifts[~is_positive]
        fewer.flat[table] = min(side.size for side in sides)
        if fewer.flat[table] > 1:
            error.flat[table] = math.sqrt(sum(x.var(ddof=1) / x.size for x in sides))
    has_spread = error > _NO_SPREAD
    p = np.where(
        has_spread, normal_p(abs(gap) / np.maximum(error, _NO_SPREAD)), (1 - abs(gap)) ** fewer
    )

    def ends(tail: Array) -> tuple[Array, Array]:
        reach = np.where(has_spread, normal_quantile(tail) * error, _unseen(fewer, tail))
        return gap - reach, gap + reach

    return np.where(fewer > 0, np.minimum(2 * p, 1), np.nan), ends

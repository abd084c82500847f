"""DeLong's standard errors of the area under the ROC curve. Histograms are (..., rows, 2)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._model.arrays import Array, HostArray
from cmcore._statistics.distributions import normal_quantile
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


def _unseen(samples: Array, tail: float) -> Array:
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
    outcomes: Sequence[Outcomes], cells: Sequence[HostArray], change: Array, tail: float
) -> tuple[Array, Array, Array]:
    """The ends and the p-value of the second model's area less the first's, for each table."""
    found = []
    for table, gap in enumerate(np.ravel(change).tolist()):
        is_counted = cells[0][:, table] >= 0
        own = [x[:, table][is_counted] for x in cells]
        histograms: list[Any] = [x.matrix for x in outcomes]
        a, b = (_placements(x[table]).take(cell) for x, cell in zip(histograms, own, strict=True))
        shifts, is_positive = b - a, (own[0] & 1).astype(bool)
        sides = shifts[is_positive], shifts[~is_positive]
        fewer = min(side.size for side in sides)
        error = math.sqrt(sum(x.var(ddof=1) / x.size for x in sides)) if fewer > 1 else 0.0
        if error > _NO_SPREAD:
            reach, p = normal_quantile(tail) * error, math.erfc(abs(gap) / error / math.sqrt(2))
        else:
            reach, p = _unseen(np.float64(fewer), tail), min(2 * (1 - abs(gap)) ** fewer, 1.0)
        found.append((gap - reach, gap + reach, p if fewer else math.nan))
    low, high, p_values = np.transpose(found).reshape(3, *np.shape(change))
    return low, high, np.asarray(p_values)

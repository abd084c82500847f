"""Tests whether some samples pull a metric down more than as many random ones would.

A sample's influence is how much the metric gains from one more like it. A slice's influences add up
to a number whose distribution under chance is known, even where the metric itself is biased in
small slices.
"""

from __future__ import annotations

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.tally import Tally
from cmcore._stats.evaluators import Evaluator, OfCells, OfMargins, margins_of_cells
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import outcomes_of

_ENTRIES_AT_ONCE, _MOST_ENTRIES = 2**20, 2**30
_LEVELS = 64  # that influences are rounded to for the saddlepoint
_HALVINGS = 30


class MetricOfCells:
    """A metric as a function of how many samples lie in each cell that occurs."""

    def __init__(self, tally: Tally, metric: MetricCall) -> None:
        _, self.pred, self.true, self.counts = tally.cells.gathered()
        self.metric, like = metric, outcomes_of(tally)
        self._margins = (
            None if metric.needs_matrix else margins_of_cells(self.pred, self.true, like.tp.size)
        )
        self._evaluator: Evaluator = (
            OfMargins(like) if self._margins else OfCells(like, self.pred, self.true, [metric])
        )
        self.at_once = max(_ENTRIES_AT_ONCE // (self._evaluator.entries + self.counts.size), 1)

    def of(self, rows: HostArray) -> HostArray:
        """NaN where it is undefined."""
        amounts, metric = self._margins(rows) if self._margins else rows * 1.0, self.metric
        values = self._evaluator.values(metric, amounts)
        if values.shape != (len(rows),):
            raise ValueError(f"{metric.name} must give one number for a slice; give it an average")
        if metric.definition is None or "zero_division" in metric.options:
            return values
        is_undefined = np.isnan(self._evaluator.values(metric.given(zero_division=np.nan), amounts))
        return np.where(is_undefined, np.nan, values)

    def influences(self) -> tuple[HostArray, HostArray]:
        """Each cell's, higher for the better; and its part in a slice's variance under chance."""
        counts, metric, size = self.counts, self.metric, self.counts.size
        if metric.definition and metric.definition.counts_hits:
            gains = np.where(self.pred == self.true, 1.0, -1.0)
        elif size * (self._evaluator.entries + size) > _MOST_ENTRIES:
            raise ValueError(
                f"{size:,} cells occur, which is too many to slice by {metric.name}; use accuracy"
            )
        else:
            step, starts = max(counts.sum() * 1e-7, 1e-3), range(0, size, self.at_once)
            parts = [
                self.of(counts + step * np.eye(min(self.at_once, size - x), size, x))
                for x in starts
            ]
            with np.errstate(invalid="ignore"):
                gains = np.nan_to_num(
                    np.concatenate(parts) - self.of(counts[None]), posinf=0, neginf=0
                )
            gains = -gains if metric.lower_is_better else gains
        matters = abs(gains) > max(1e-6 * abs(gains).max(), 1e-14)  # negatives do not, to recall
        if not matters.any():
            return np.zeros(size), np.zeros(size)
        gains = (
            np.where(matters, gains - np.average(gains, weights=counts * matters), 0)
            / abs(gains).max()
        )
        if metric.average != "macro" and not (
            metric.definition and metric.definition.evens_classes
        ):
            return gains, matters * 1.0
        by_class = np.bincount(self.true, counts * gains**2) / np.maximum(
            np.bincount(self.true, counts), 1
        )
        return gains, by_class[self.true]


def evidence(
    sums: HostArray, shares: HostArray, influences: HostArray, counts: HostArray
) -> HostArray:
    """As a normal z, that sums of influences so low would come from so large a share of all.

    It is Barndorff-Nielsen's saddlepoint approximation. A normal one is far off where errors are
    rare, and most of all in the far tail, where a search for the worst slice ends up.
    """
    if not (spread := counts @ influences**2):
        return np.zeros(sums.size)
    level = np.unique(np.round(influences / abs(influences).max() * _LEVELS), return_inverse=True)[
        1
    ]
    sizes = np.bincount(level, counts)
    losses = -np.bincount(level, counts * influences) / sizes
    scale = np.sqrt(spread / (sizes @ losses**2))  # for the variance that rounding has lost
    losses *= scale
    loss = -sums - 0.5 * (counts @ abs(influences) ** 3) / spread  # less half a step between sums
    shares = shares.clip(1e-12, 1 - 1e-12)
    z: HostArray = loss / np.sqrt(shares * (1 - shares) * spread)
    far = np.flatnonzero(z > 1)
    for part in np.array_split(far, far.size // 2**13 + 1):
        odds = np.log(shares[part] / (1 - shares[part]))[:, None]
        low, high = np.full(part.size, -12.0), np.full(part.size, np.log(200 / abs(losses).max()))
        for _ in range(_HALVINGS):
            tilt = np.exp(middle := (low + high) / 2)
            taken = 1 / (1 + np.exp(-odds - tilt[:, None] * losses))
            is_short = taken @ (sizes * losses) < loss[part]
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        cumulant = (np.logaddexp(0, odds + tilt[:, None] * losses) - np.logaddexp(0, odds)) @ sizes
        w = np.sqrt(np.maximum(2 * (tilt * loss[part] - cumulant), 1e-12))
        u = tilt * np.sqrt((taken * (1 - taken)) @ (sizes * losses**2))
        z[part] = w + np.clip(np.log(np.maximum(u, 1e-300) / w) / w, -1, 1)
    return z

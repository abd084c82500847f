"""Tests whether some samples pull a metric down more than as many random ones would.

A sample's influence is how much the metric gains from one more like it. A slice's influences add up
to a number whose distribution under chance is known, even where the metric itself is biased in
small slices.
"""

from __future__ import annotations

import numpy as np

from cmcore._core.arrays import HOST_OPS, HostArray
from cmcore._core.tally import Tally
from cmcore._stats.evaluators import Evaluator, OfCells, OfMargins, margins_of_cells
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._of_scores import chances_of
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

    def _gains(self) -> HostArray:
        """What one more sample in each cell does to the metric, higher for the better."""
        counts, metric, size = self.counts, self.metric, self.counts.size
        if metric.definition and metric.definition.counts_hits:
            return np.where(self.pred == self.true, 1.0, -1.0)
        if size * (self._evaluator.entries + size) > _MOST_ENTRIES:
            raise ValueError(
                f"{size:,} cells occur, which is too many to slice by {metric.name}; use accuracy"
            )
        step, starts = max(counts.sum() * 1e-7, 1e-3), range(0, size, self.at_once)
        parts = [
            self.of(counts + step * np.eye(min(self.at_once, size - x), size, x)) for x in starts
        ]
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(np.concatenate(parts) - self.of(counts[None]), posinf=0, neginf=0)
        return np.asarray(-gains if metric.lower_is_better else gains)

    def _evens_classes(self) -> bool:
        definition = self.metric.definition
        return self.metric.average == "macro" or bool(definition and definition.evens_classes)

    def influences(self) -> tuple[HostArray, HostArray]:
        """Each cell's, higher for the better; and its part in a slice's variance under chance."""
        counts, gains, size = self.counts, self._gains(), self.counts.size
        matters = abs(gains) > max(1e-6 * abs(gains).max(), 1e-14)  # negatives do not, to recall
        if not matters.any():
            return np.zeros(size), np.zeros(size)
        gains = (
            np.where(matters, gains - np.average(gains, weights=counts * matters), 0)
            / abs(gains).max()
        )
        if not self._evens_classes():
            return gains, matters * 1.0
        by_class = np.bincount(self.true, counts * gains**2) / np.maximum(
            np.bincount(self.true, counts), 1
        )
        return gains, by_class[self.true]


class MetricOfScores(MetricOfCells):
    """ROC AUC or a loss, of a binary sweep. A cell is a distinct score with its answer."""

    def __init__(self, tally: Tally, metric: MetricCall) -> None:
        if metric.name not in ("roc_auc", "log_loss", "brier"):
            raise ValueError(f"slices of scores take roc_auc, log_loss or brier, not {metric.name}")
        _, self.pred, self.true, self.counts = tally.cells.gathered()
        self.metric, self._rows = metric, tally.spec.shape[1]
        self.at_once = max(_ENTRIES_AT_ONCE // self._rows, 1)

    def _histograms(self, rows: HostArray) -> HostArray:
        found = np.zeros((2, len(rows), self._rows))
        found[self.true, :, self.pred] = rows.T
        return found

    def of(self, rows: HostArray) -> HostArray:
        assert self.metric.definition is not None
        fraction = self.metric.definition.fraction(
            *self._histograms(rows), **self.metric.parameters
        )
        return np.asarray(HOST_OPS.quotient(*fraction, np.nan))

    def _gains(self) -> HostArray:
        if self.metric.name != "roc_auc":
            chances = chances_of(self.metric.options["scores"])[self.pred, self.true]
            return np.asarray(
                np.log(chances) if self.metric.name == "log_loss" else -((1 - chances) ** 2)
            )
        # DeLong's placement values: the share of the other side that a sample is right about.
        sides = self._histograms(self.counts[None])[:, 0]
        totals = np.maximum(sides.sum(axis=1), 1)
        below = (sides.cumsum(axis=1) - sides / 2) / totals[:, None]
        placements = np.where(self.true, below[0, self.pred], 1 - below[1, self.pred])
        gains: HostArray = (placements - self.of(self.counts[None])) / totals[self.true]
        return np.nan_to_num(gains)

    def _evens_classes(self) -> bool:
        return self.metric.name == "roc_auc"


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

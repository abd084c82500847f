"""Intervals for the ROC AUC of each table, and the paired test of two."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import Histogram
from cmcore._stats.comparison import Change, by_recovery
from cmcore._stats.formulas import last_inside, normal_p, normal_quantile, special
from cmcore._stats.intervals import Request
from cmcore.metrics._of_scores import histograms_of
from cmcore.metrics._outcomes import Outcomes


class Areas:
    """The areas of all tables, with DeLong's (1988) variances. `shape` is that of each result."""

    def __init__(self, outcomes: Outcomes, shape: tuple[int, ...], request: Request) -> None:
        cells = histograms_of(outcomes)
        self.histograms = [cells.histogram([x]) for x in range(cells.shape[0])]
        found = np.array([_moments(x.counts) for x in self.histograms]).T.reshape(5, *shape)
        self.value, self._sizes, self._parts = found[0], found[1:3], found[3:]
        self.variance, self._is_normal = self._parts.sum(0), request.method == "normal"

    def reach(self, tail: Array) -> tuple[Array, Array]:
        """How far the interval goes below and above the area."""
        z = normal_quantile(tail)
        if self._is_normal:
            return (z * np.sqrt(self.variance),) * 2
        # Either of these two alone is too narrow for some scores.
        (low, high), (lowest, highest) = self._on_logit_scale(tail), self._newcombes(z)
        return self.value - np.fmin(low, lowest), np.fmax(high, highest) - self.value

    def _on_logit_scale(self, tail: Array) -> tuple[Array, Array]:
        """With Student's t at Welch's degrees of freedom. It is NaN without any spread."""
        area, functions = self.value, special()
        with np.errstate(all="ignore"):
            freedom = self.variance**2 / (self._parts**2 / (self._sizes - 1)).sum(0)
            reach = -functions.stdtrit(freedom, tail) * np.sqrt(self.variance) / (area * (1 - area))
            centre = functions.logit(area)
            return functions.expit(centre - reach), functions.expit(centre + reach)

    def _newcombes(self, z: Array) -> tuple[Array, Array]:
        """Newcombe's (2006) score interval, whose variance comes from the area that is tried."""
        mean, pairs = self._sizes.mean(0), self._sizes.prod(0)

        def is_inside(x: Array) -> Array:
            variance = x * (1 - x) * (1 + (mean - 1) * ((1 - x) / (2 - x) + x / (1 + x))) / pairs
            return (self.value - x) ** 2 <= z**2 * variance

        return last_inside(is_inside, self.value, 0.0), last_inside(is_inside, self.value, 1.0)


def _placements(counts: HostArray) -> HostArray:
    """For a sample in each cell, the share of its pairs that are in the right order."""
    found = np.empty(counts.shape)
    for true in (0, 1):
        others = counts[:, 1 - true]
        below = others.cumsum(dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            below = (below - 0.5 * others) / below[-1]
        found[:, true] = below if true else 1 - below
    return found


def _moments(counts: HostArray) -> list[float]:
    """The area, the numbers of negatives and positives, and each side's part of the variance."""
    sides = list(zip(counts.T, _placements(counts).T, strict=True))
    sizes = [side.sum(dtype=np.float64) for side, _ in sides]
    with np.errstate(divide="ignore", invalid="ignore"):
        area = np.einsum("i,i", *sides[1]) / sizes[1]
        parts = [
            np.einsum("i,i", side, (placement - area) ** 2) / (n * (n - 1))
            for (side, placement), n in zip(sides, sizes, strict=True)
        ]
    return [area, *sizes, *parts]


def paired_change(models: Sequence[Areas], cells: Sequence[HostArray], request: Request) -> Change:
    """`cells` are those of the same samples under each model."""
    a, b = models
    covariance = np.zeros(a.value.shape)
    for table in range(covariance.size):
        own = [x[:, table][cells[0][:, table] >= 0] for x in cells]
        first, second = (
            _placements_of(model.histograms[table], x) - model.value.flat[table]
            for model, x in zip(models, own, strict=True)
        )
        products, is_positive = first * second, (own[0] & 1).astype(bool)
        for side in (products[is_positive], products[~is_positive]):
            covariance.flat[table] += side.sum() / max(side.size * (side.size - 1), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.nan_to_num(
            covariance / np.sqrt(a.variance * b.variance), posinf=0, neginf=0
        )
    change = by_recovery(
        [a.value, b.value], [a.reach, b.reach], False, request.tail, correlation.clip(-1, 1)
    )
    if request.method != "normal":
        return change
    with np.errstate(divide="ignore", invalid="ignore"):
        z = abs(b.value - a.value) / np.sqrt(a.variance + b.variance - 2 * covariance)
    return Change(np.where(a.value == b.value, 1, 2 * normal_p(z)), change.ends, "DeLong's")


def _placements_of(histogram: Histogram, cells: HostArray) -> HostArray:
    rows, has_every_row = cells >> 1, histogram.rows[-1] + 1 == histogram.rows.size
    places = rows if has_every_row else np.searchsorted(histogram.rows, rows)
    found: HostArray = _placements(histogram.counts)[places, cells & 1]
    return found

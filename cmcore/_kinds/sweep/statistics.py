"""Intervals and tests for the metrics of a sweep's scores. Histograms are (..., rows, 2)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.tally import Tally
from cmcore._kinds.sweep.bootstrap import (
    drawn_from_counts,
    drawn_from_units,
    held_rate_interval,
    units_of_groups,
    units_of_samples,
)
from cmcore._stats.comparison import Change, Paired, PairedCells, change_by_bootstrap
from cmcore._stats.evaluators import one_table
from cmcore._stats.formulas import normal_p, normal_quantile
from cmcore._stats.intervals import ONE_GROUP, Interval, Request, of_draws
from cmcore._stats.resampling import Drawn
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes

_WORST_CASE = "a bootstrap of the worst case (kept samples would narrow it)"

_FEWEST_OF_A_CLASS = 30
_NO_SPREAD = 1e-12


class SweepStatistics(Statistics):
    def has_interval(
        self, tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
    ) -> bool:
        return _lack_of_scores(tally, outcomes, metric, request) is None

    def interval(
        self,
        tally: Tally,
        outcomes: Outcomes,
        metric: MetricCall,
        estimate: Array,
        request: Request,
    ) -> Interval:
        if metric.is_of_scores:
            return _of_scores(tally, outcomes, metric, estimate, request)
        return super().interval(tally, outcomes, metric, estimate, request)  # at each threshold

    def lined_up(self, tallies: list[Tally]) -> list[Tally]:
        """A class without scores has no figure to compare."""
        return tallies

    def has_own_method(self, metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
        return _formula(metric, outcomes, request) is not None

    def drawn(
        self,
        pair: Paired,
        outcomes: Sequence[Outcomes],
        calls: Sequence[Sequence[MetricCall]],
        request: Request,
    ) -> list[list[Drawn]]:
        """There are none for DeLong's test."""
        for metric, _ in calls:
            _check_has_interval(pair.tallies[0], outcomes[0], metric, request)
        rng = np.random.default_rng(request.seed)
        if isinstance(pair.pairing, PairedCells):
            units = units_of_samples(pair.pairing.cells, request.draws, rng)
        else:
            units = units_of_groups(pair.tallies, request.draws, rng)
        return [
            []
            if _formula(own[0], outcomes[0], request) == "DeLong"
            else [drawn_from_units(outcomes[i], own[i], units, request.tail, i) for i in (0, 1)]
            for own in calls
        ]

    def change(
        self,
        pair: Paired,
        outcomes: Sequence[Outcomes],
        metric: MetricCall,
        estimates: list[Array],
        drawn: list[Drawn],
        request: Request,
    ) -> Change:
        if drawn:
            return change_by_bootstrap(drawn, estimates, metric, request)
        assert isinstance(pair.pairing, PairedCells)
        gap = estimates[1] - estimates[0]
        return Change(*delong_difference(outcomes, pair.pairing.cells, gap), "DeLong's")


def _is_of_each_table(metric: MetricCall, outcomes: Outcomes) -> bool:
    return metric.average is None or outcomes.tp.shape[-1] == 1


def _formula(metric: MetricCall, outcomes: Outcomes, request: Request) -> str | None:
    is_usual = request.method is None and request.over == "samples"
    if is_usual and metric.definition and _is_of_each_table(metric, outcomes):
        return metric.definition.formula
    return None


def _lack_of_scores(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
) -> str | None:
    """Why a metric of scores has no interval."""
    if metric.definition and metric.definition.biased:
        return f"chance alone raises {metric.name}, so it has no interval or test; see brier"
    if request.method in ("wilson", "exact"):
        return f'method="{request.method}" is for proportions, and {metric.name} is not one'
    if request.over == "groups":
        return ONE_GROUP if outcomes.tp.ndim > 1 else None
    is_pool = metric.average == "micro" and not _is_of_each_table(metric, outcomes)
    if is_pool and tally.samples is None:
        return (
            "a micro average pools each sample's scores, which these counts do not keep together; "
            "count with keep_samples=True"
        )
    return None


def _check_has_interval(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
) -> None:
    if lack := _lack_of_scores(tally, outcomes, metric, request):
        raise ValueError(lack)


def _of_scores(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    _check_has_interval(tally, outcomes, metric, request)
    rng, tail, kept = np.random.default_rng(request.seed), request.tail, tally.samples
    if formula := _formula(metric, outcomes, request):
        histograms = np.reshape(cast(Any, outcomes.matrix), (*estimate.shape, -1, 2))
        if formula == "DeLong":
            low, high, doubt = delong_interval(histograms, tail)
            return Interval(low, high, "DeLong's", doubt)
        ends = held_rate_interval(histograms, metric, request.draws, tail, rng)
        return Interval(*ends, "one that allows for the choice of threshold")
    found, method = [], "a bootstrap"
    for index in np.ndindex(outcomes.tp.shape[:-1]):  # of a group
        own, units = one_table(outcomes, index), None
        if request.over == "groups":
            units = units_of_groups([tally], request.draws, rng)
        elif kept is not None and not _is_of_each_table(metric, outcomes):
            cells = kept.cells[kept.groups == index[0]] if index else kept.cells
            units = units_of_samples([cells], request.draws, rng)
        if units is None:
            drawn = drawn_from_counts(own, metric, request.draws, tail, rng)
            method = method if _is_of_each_table(metric, outcomes) else _WORST_CASE
        else:
            drawn = drawn_from_units(own, metric, units, tail)
        found.append(of_draws(drawn, metric, estimate[index], request))
    low, high = (np.reshape([x[end] for x in found], estimate.shape) for end in (0, 1))
    by_samples = request._replace(over="samples", method=None)
    if request.over == "groups" and _formula(metric, outcomes, by_samples):
        least = _of_scores(tally, outcomes, metric, estimate, by_samples)  # as in `over_groups`
        low, high = np.fmin(low, least.low), np.fmax(high, least.high)
    return Interval(low, high, method, next((x.doubt for x in found if x.doubt), None))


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

"""Intervals and tests for the metrics of a sweep's scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.tally import Tally
from cmcore._kinds.sweep.auc import Areas, paired_change
from cmcore._kinds.sweep.bootstrap import (
    drawn_from_counts,
    drawn_from_units,
    held_rate_interval,
    units_of_groups,
    units_of_samples,
)
from cmcore._stats.comparison import Change, Paired, PairedCells, change_by_bootstrap
from cmcore._stats.evaluators import one_table
from cmcore._stats.intervals import Interval, NoIntervalError, Request, of_draws
from cmcore._stats.resampling import Drawn
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._of_scores import histograms_of
from cmcore.metrics._outcomes import Outcomes

_WORST_CASE = "a bootstrap of the worst case (kept samples would narrow it)"


class SweepStatistics(Statistics):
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
        models = [Areas(x, np.shape(estimates[0]), request) for x in outcomes]
        return paired_change(models, pair.pairing.cells, request)


def _is_of_each_table(metric: MetricCall, outcomes: Outcomes) -> bool:
    return metric.average is None or outcomes.tp.shape[-1] == 1


def _formula(metric: MetricCall, outcomes: Outcomes, request: Request) -> str | None:
    is_usual = request.method != "bootstrap" and request.over == "samples"
    if is_usual and metric.definition and _is_of_each_table(metric, outcomes):
        return metric.definition.formula
    return None


def _check_has_interval(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
) -> None:
    is_delongs = request.method == "normal" and _formula(metric, outcomes, request) == "DeLong"
    if request.method not in (None, "bootstrap") and not is_delongs:
        raise ValueError(f'method="{request.method}" is not for this {metric.name}; leave it out')
    is_pool = metric.average == "micro" and not _is_of_each_table(metric, outcomes)
    if is_pool and tally.samples is None and request.over == "samples":
        raise NoIntervalError(
            "a micro average pools each sample's scores, which these counts do not keep together; "
            "count with keep_samples=True"
        )


def _of_scores(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    _check_has_interval(tally, outcomes, metric, request)
    rng, tail, kept = np.random.default_rng(request.seed), request.tail, tally.samples
    if formula := _formula(metric, outcomes, request):
        if formula == "DeLong":
            below, above = Areas(outcomes, estimate.shape, request).reach(tail)
            method = "DeLong's" if request.method else "DeLong's on the logit scale, and Newcombe's"
            return Interval(estimate - below, estimate + above, method)
        ends = held_rate_interval(histograms_of(outcomes), metric, request.draws, tail, rng)
        ends = ends.reshape(2, *estimate.shape)
        return Interval(ends[0], ends[1], "one that allows for the choice of threshold")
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
    return Interval(low, high, method)

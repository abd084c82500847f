"""Two models: each metric's difference, with an interval and a p-value that always agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.tally import Tally
from cmcore._statistics import doubts
from cmcore._statistics.binning import for_counts
from cmcore._statistics.closed_forms import wilson
from cmcore._statistics.delong import delong_difference
from cmcore._statistics.distributions import least_chance, mcnemar_p, normal_quantile
from cmcore._statistics.intervals import (
    Interval,
    Request,
    bounded,
    check_has_interval,
    doubt_of_draws,
    has_formula,
    interval,
    of_draws,
    stretch,
)
from cmcore._statistics.pairing import PairedCells, Pairing, Triples, check_same_truth
from cmcore._statistics.resampling import Drawn, Draws, group_units, resampled
from cmcore._statistics.score_draws import drawn_from_units, units_of_groups, units_of_samples
from cmcore.metrics._of_scores import whole_outcomes
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall

_HALVINGS, _LEAST_TAIL = 12, 1e-15

Ends: TypeAlias = Callable[[Array], tuple[Array, Array]]  # from the share in each tail


class Change(NamedTuple):
    """The test of one difference."""

    p: Array
    ends: Ends  # of its interval
    method: str
    doubt: str | None = None


class Difference(NamedTuple):
    metric: MetricCall
    estimates: Sequence[Array]  # the first model's and the second's
    intervals: Sequence[Interval]
    change: Change

    @property
    def estimate(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.estimates[1] - self.estimates[0]

    def interval(self, tail: Array) -> Interval:
        (least, most), (_, ends, method, doubt) = self.metric.limits, self.change
        with np.errstate(invalid="ignore"):
            found = Interval(*ends(tail), method, doubt)
        return bounded(found, (least - most, most - least), self.estimate)


def paired_differences(
    tallies: Sequence[Tally], pairing: Pairing | None, metrics: list[MetricCall], request: Request
) -> list[Difference]:
    """Over the samples of `pairing`, or without one over groups."""
    outcomes, request = list(map(whole_outcomes, tallies)), request._replace(shared={})
    calls = [[for_counts(tally, metric) for tally in tallies] for metric in metrics]
    found = []
    for own, drawn in zip(calls, _drawn(tallies, outcomes, pairing, calls, request), strict=True):
        metric, estimates = own[0], [np.asarray(own[i].of(outcomes[i]), np.float64) for i in (0, 1)]
        intervals = [
            interval(tallies[model], outcomes[model], own[model], request)
            if _has_own_method(metric, outcomes[0], request)
            else bounded(of_draws(drawn[model], metric, x, request), metric.limits, x)
            for model, x in enumerate(estimates)
        ]
        if drawn:
            change = _by_bootstrap(drawn, estimates, metric, request)
        else:
            assert isinstance(pairing, PairedCells)
            gap = estimates[1] - estimates[0]
            change = Change(*delong_difference(outcomes, pairing.cells, gap), "DeLong's")
        if (
            isinstance(pairing, Triples)
            and metric.definition
            and metric.name in ("accuracy", "error_rate")
        ):
            change = _by_mcnemar(change, estimates[1] - estimates[0], pairing)
        if not (metric.is_of_scores or change.doubt):
            change = change._replace(doubt=doubts.of_rarity(outcomes[0], metric))
        found.append(Difference(metric, estimates, intervals, change))
    return found


def unpaired_differences(
    tallies: Sequence[Tally], metrics: list[MetricCall], request: Request
) -> list[Difference]:
    """From each side's own interval, as Newcombe does for two proportions."""
    outcomes, found = list(map(whole_outcomes, tallies)), []
    request = request._replace(shared={})
    for metric in metrics:
        own = [for_counts(tally, metric) for tally in tallies]
        estimates = [np.asarray(own[i].of(outcomes[i]), np.float64) for i in (0, 1)]
        intervals = [interval(tallies[i], outcomes[i], own[i], request) for i in (0, 1)]
        is_undefined = own[0].is_undefined(outcomes[0]) | own[1].is_undefined(outcomes[1])
        sides = [
            _reach(own[i], outcomes[i], estimates[i], intervals[i], request.tail) for i in (0, 1)
        ]
        change = _by_newcombe(estimates, sides, is_undefined, request.tail)
        found.append(Difference(metric, estimates, intervals, change))
    return found


def _reach(
    metric: MetricCall, outcomes: Outcomes, value: Array, found: Interval, own: float
) -> Ends:
    """How far below and above its value an interval goes, for any tail."""
    counts = None
    if metric.definition and found.method == "Wilson's":
        counts = metric.definition.terms(
            outcomes, metric.average, metric.options.get("exclude", ())
        )

    def reach(tail: Array) -> tuple[Array, Array]:
        low, high = found[:2] if counts is None else wilson(*counts, tail)
        scale = normal_quantile(tail) / normal_quantile(own) if counts is None else 1
        return scale * (value - low), scale * (high - value)

    return reach


def _by_newcombe(
    estimates: list[Array], sides: list[Ends], is_undefined: Array, own: float
) -> Change:
    def ends(tail: Array) -> tuple[Array, Array]:
        (a_below, a_above), (b_below, b_above) = (reach(tail) for reach in sides)
        unknown = np.where(is_undefined, np.inf, 0)
        return gap - np.hypot(b_below, a_above) - unknown, gap + np.hypot(
            b_above, a_below
        ) + unknown

    with np.errstate(invalid="ignore"):
        gap = estimates[1] - estimates[0]
        return Change(_least_rate(ends, gap, own, _LEAST_TAIL, 2 * _HALVINGS), ends, "Newcombe's")


def _least_rate(ends: Ends, gap: Array, own: float, least: float, halvings: int) -> Array:
    """The least error rate at which the interval leaves out 0. It is on the right side of `own`."""

    def leaves_out_zero(tail: Array) -> Array:
        low, high = ends(tail)
        return (low < high) & ((np.minimum(low, gap) > 0) | (np.maximum(high, gap) < 0))

    is_clear = leaves_out_zero(own)
    low, high = np.where(is_clear, min(least, own / 2), own), np.where(is_clear, own, 0.5)
    for _ in range(halvings):
        is_out = leaves_out_zero(middle := np.sqrt(low * high))
        low, high = np.where(is_out, low, middle), np.where(is_out, middle, high)
    return np.where(np.isnan(gap), np.nan, 2 * np.where(is_clear, low, high))


def _drawn(
    tallies: Sequence[Tally],
    outcomes: list[Outcomes],
    pairing: Pairing | None,
    calls: list[list[MetricCall]],
    request: Request,
) -> list[list[Drawn]]:
    """For each metric and model, from the same draws. There are none for DeLong's test."""
    rng, metrics = np.random.default_rng(request.seed), [first for first, _ in calls]
    if pairing is None:
        check_same_truth(tallies, "group")
    if not tallies[0].spec.is_sweep:
        units = (
            group_units(tallies, metrics)
            if pairing is None
            else pairing.units(outcomes[0], metrics)
        )
        return resampled(units, metrics, request.draws, request.tail, rng)
    for metric in metrics:
        check_has_interval(tallies[0], outcomes[0], metric, request)
    if isinstance(pairing, PairedCells):
        scored = units_of_samples(pairing.cells, request.draws, rng)
    else:
        scored = units_of_groups(tallies, request.draws, rng)
    return [
        []
        if own[0].name == "roc_auc" and has_formula(own[0], outcomes[0], request)
        else [drawn_from_units(outcomes[i], own[i], scored, request.tail, i) for i in (0, 1)]
        for own in calls
    ]


def _has_own_method(metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
    """One other than a bootstrap of the whole table, whose draws are at hand."""
    definition = metric.definition
    if metric.is_of_scores:
        return has_formula(metric, outcomes, request)
    if definition is None or metric.average in ("macro", "weighted"):
        return False
    if not outcomes.exclusive:
        return metric.average != "micro"
    return definition.by_class or (
        request.over == "samples" and (definition.proportion or metric.name == "kappa")
    )


def _by_bootstrap(
    drawn: list[Drawn], estimates: list[Array], metric: MetricCall, request: Request
) -> Change:
    """Swapping the models at random would test that they are alike in every way, not just this."""
    (first, second), (a, b), own = drawn, estimates, request.tail
    with np.errstate(invalid="ignore"):
        # An error of either model may have gone unseen.
        worse = np.stack([x for i in (0, 2) for x in (second.nudged[i] - a, b - first.nudged[i])])
        both = Drawn(second.values - first.values, worse, first.units, first.doubt or second.doubt)
        gap, draws, wider = b - a, Draws(both.values), stretch(both.units, metric, request)

        def ends(tail: Array) -> tuple[Array, Array]:
            unseen = gap + (worse[2:] - gap) * np.log(tail) / np.log(own)
            unseen = np.where(np.isfinite(unseen), unseen, worse[2:])  # a ratio may be infinite
            return draws.hull(gap, np.concatenate([worse[:2], unseen]), tail, wider)

        p = _least_rate(ends, gap, own, 0.5 / (1 + request.draws), _HALVINGS)
        return Change(p, ends, "a bootstrap", doubt_of_draws(both, metric, gap, request))


def _by_mcnemar(change: Change, gap: Array, pairs: Triples) -> Change:
    """Where a bootstrap would disagree with the exact test, the end nearer 0 is the test's own."""
    fixed, broken = pairs.changes()
    p = mcnemar_p(fixed, broken)

    def ends(tail: Array) -> tuple[Array, Array]:
        low, high = change.ends(tail)
        if (p < 2 * tail) == (low > 0 or high < 0):
            return low, high
        share = least_chance(max(fixed, broken), fixed + broken, float(tail))
        near = np.sign(gap) * (2 * share - 1) * (fixed + broken) / pairs.counts.sum()
        return (near, high) if gap > 0 else (low, near)

    return change._replace(p=np.array(p), ends=ends)

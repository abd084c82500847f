"""Two models on the same data: each metric's difference, with a paired interval and a p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.tally import Tally
from cmcore._statistics import doubts
from cmcore._statistics.binning import for_counts
from cmcore._statistics.delong import delong_difference
from cmcore._statistics.distributions import least_chance, mcnemar_p
from cmcore._statistics.intervals import (
    Interval,
    Request,
    bounded,
    check_has_interval,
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

_HALVINGS = 12


class Difference(NamedTuple):
    estimates: tuple[Array, Array, Array]  # the first model's, the second's, and second less first
    intervals: tuple[Interval, Interval, Interval]
    p: Array


def differences(
    tallies: Sequence[Tally], pairing: Pairing | None, metrics: list[MetricCall], request: Request
) -> list[Difference]:
    """Over the samples of `pairing`, or without one over groups."""
    outcomes = list(map(whole_outcomes, tallies))
    calls = [[for_counts(tally, metric) for tally in tallies] for metric in metrics]
    found = []
    for own_calls, drawn in zip(
        calls, _drawn(tallies, outcomes, pairing, calls, request), strict=True
    ):
        metric = own_calls[0]
        a, b = estimates = [
            np.asarray(x.of(o), np.float64) for x, o in zip(own_calls, outcomes, strict=True)
        ]
        own = [
            interval(tallies[model], outcomes[model], own_calls[model], request)
            if _has_own_method(metric, outcomes[0], request)
            else bounded(of_draws(drawn[model], metric, x, request), metric.limits, x)
            for model, x in enumerate(estimates)
        ]
        with np.errstate(invalid="ignore"):
            change, (least, most) = b - a, metric.limits
        if drawn:
            between, p = _by_bootstrap(drawn, estimates, metric, request)
        else:
            assert isinstance(pairing, PairedCells)
            *ends, p = delong_difference(outcomes, pairing.cells, change, request.tail)
            between = Interval(ends[0], ends[1], "DeLong's")
        is_hit_rate = metric.definition and metric.name in ("accuracy", "error_rate")
        if isinstance(pairing, Triples) and is_hit_rate:
            between, p = _by_mcnemar(between, change, pairing, request)
        if not metric.is_of_scores:
            between = between._replace(doubt=between.doubt or doubts.of_rarity(outcomes[0], metric))
        intervals = own[0], own[1], bounded(between, (least - most, most - least), change)
        found.append(Difference((a, b, change), intervals, p))
    return found


def _drawn(
    tallies: Sequence[Tally],
    outcomes: list[Outcomes],
    pairing: Pairing | None,
    calls: list[list[MetricCall]],
    request: Request,
) -> list[list[Drawn]]:
    """For each metric and model, from the same draws. There are none for DeLong's test."""
    rng, metrics = np.random.default_rng(request.seed), [first for first, _ in calls]
    if not tallies[0].spec.is_sweep:
        units = (
            group_units(tallies, metrics)
            if pairing is None
            else pairing.units(outcomes[0], metrics)
        )
        if pairing is None:
            check_same_truth(tallies, "group")
        return resampled(units, metrics, request.draws, request.tail, rng)
    for metric in metrics:
        check_has_interval(tallies[0], outcomes[0], metric, request)
    if isinstance(pairing, PairedCells):
        scored = units_of_samples(pairing.cells, request.draws, rng)
    else:
        scored = units_of_groups(tallies, request.draws, rng)
        check_same_truth(tallies, "group")
    return [
        []
        if own[0].name == "roc_auc" and has_formula(own[0], outcomes[0], request)
        else [drawn_from_units(outcomes[i], own[i], scored, request.tail, i) for i in (0, 1)]
        for own in calls
    ]


def _by_bootstrap(
    drawn: list[Drawn], estimates: list[Array], metric: MetricCall, request: Request
) -> tuple[Interval, Array]:
    (first, second), (a, b) = drawn, estimates
    with np.errstate(invalid="ignore"):
        # An error of either model may have gone unseen.
        worse = np.stack([x for i in (0, 2) for x in (second.nudged[i] - a, b - first.nudged[i])])
        both = Drawn(second.values - first.values, worse, first.units, first.doubt or second.doubt)
        wider = stretch(both.units, metric, request)
        p = _p_value(Draws(both.values), b - a, worse, wider, request)
        return of_draws(both, metric, b - a, request), p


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


def _p_value(draws: Draws, change: Array, worse: Array, wider: float, request: Request) -> Array:
    """The least error rate at which the interval leaves out 0, so that the two always agree.

    Swapping the models at random would test that they are alike in every way, not in this metric.
    """
    own = request.tail

    def leaves_out_zero(tail: Array) -> Array:
        unseen = change + (worse[2:] - change) * np.log(tail) / np.log(own)
        unseen = np.where(np.isfinite(unseen), unseen, worse[2:])  # a ratio may be infinite
        low, high = draws.hull(change, np.concatenate([worse[:2], unseen]), tail, wider)
        return (low < high) & ((np.minimum(low, change) > 0) | (np.maximum(high, change) < 0))

    is_clear, least = leaves_out_zero(own), min(0.5 / (1 + request.draws), own / 2)
    low, high = np.where(is_clear, least, own), np.where(is_clear, own, 0.5)
    for _ in range(_HALVINGS):
        is_out = leaves_out_zero(middle := np.sqrt(low * high))
        low, high = np.where(is_out, low, middle), np.where(is_out, middle, high)
    return np.where(np.isnan(change), np.nan, 2 * np.where(is_clear, low, high))


def _by_mcnemar(
    found: Interval, change: Array, pairs: Triples, request: Request
) -> tuple[Interval, Array]:
    """Where a bootstrap would disagree with the exact test, the end nearer 0 is the test's own."""
    (fixed, broken), tail = pairs.changes(), request.tail
    p = mcnemar_p(fixed, broken)
    if (p < 2 * tail) != (found.low > 0 or found.high < 0):
        share = least_chance(max(fixed, broken), fixed + broken, tail)
        near = np.sign(change) * (2 * share - 1) * (fixed + broken) / pairs.counts.sum()
        found = found._replace(low=near) if change > 0 else found._replace(high=near)
    return found, np.array(p)

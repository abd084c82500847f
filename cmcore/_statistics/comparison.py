"""Two models on the same data: each metric's difference, with a paired interval and a p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.tally import Tally
from cmcore._statistics import doubts
from cmcore._statistics.distributions import least_chance, mcnemar_p, tail_of
from cmcore._statistics.intervals import Interval, Request, bounded, interval, of_draws, stretch
from cmcore._statistics.pairing import Pairing, Triples, check_same_truth
from cmcore._statistics.resampling import Draws, drawn_values, group_units, nudged_values
from cmcore.metrics._from_counts import outcomes_of_tally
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
    outcomes = [outcomes_of_tally(tally) for tally in tallies]
    if pairing is None:
        units = group_units(tallies, metrics)
        check_same_truth(tallies, "group")
    else:
        units = pairing.units(outcomes[0], metrics)

    found = []
    drawn_by_metric = drawn_values(
        units, metrics, request.draws, np.random.default_rng(request.seed)
    )
    for metric, values in zip(metrics, drawn_by_metric, strict=True):
        a, b = estimates = [np.asarray(metric.of(o), np.float64) for o in outcomes]
        nudged = [nudged_values(units, metric, tail_of(request.level), model) for model in (0, 1)]
        own = [
            interval(tallies[model], outcomes[model], metric, request)
            if _has_own_method(metric, outcomes[0], request)
            else bounded(
                of_draws(units, metric, x, values[model], nudged[model], request), metric.limits, x
            )
            for model, x in enumerate(estimates)
        ]
        with np.errstate(invalid="ignore"):
            # An error of either model may have gone unseen.
            worse = np.stack([x for i in (0, 2) for x in (nudged[1][i] - a, b - nudged[0][i])])
            change, drawn, (least, most) = b - a, values[1] - values[0], metric.limits
            between = of_draws(units, metric, change, drawn, worse, request)
            p = _p_value(Draws(drawn), change, worse, stretch(units, metric, request), request)
        is_hit_rate = metric.definition and metric.name in ("accuracy", "error_rate")
        if isinstance(pairing, Triples) and is_hit_rate:
            between, p = _by_mcnemar(between, change, pairing, request)
        between = between._replace(doubt=between.doubt or doubts.of_rarity(outcomes[0], metric))
        intervals = own[0], own[1], bounded(between, (least - most, most - least), change)
        found.append(Difference((a, b, change), intervals, p))
    return found


def _has_own_method(metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
    """One other than a bootstrap of the whole table, whose draws are at hand."""
    definition = metric.definition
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
    own = tail_of(request.level)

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
    (fixed, broken), tail = pairs.changes(), tail_of(request.level)
    p = mcnemar_p(fixed, broken)
    if (p < 2 * tail) != (found.low > 0 or found.high < 0):
        share = least_chance(max(fixed, broken), fixed + broken, tail)
        near = np.sign(change) * (2 * share - 1) * (fixed + broken) / pairs.counts.sum()
        found = found._replace(low=near) if change > 0 else found._replace(high=near)
    return found, np.array(p)

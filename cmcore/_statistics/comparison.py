"""Two models on the same data: each metric's difference, with a paired interval and a p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.tally import Tally
from cmcore._statistics import doubts
from cmcore._statistics.distributions import mcnemar_p, tail_of
from cmcore._statistics.intervals import Interval, Request, bounded, interval, of_draws
from cmcore._statistics.pairing import Pairing, Triples, check_same_truth
from cmcore._statistics.resampling import Units, group_units, nudged_values
from cmcore.metrics._from_counts import outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall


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
    redrawn, swapped = _draw(units, metrics, request)

    found = []
    for metric, values, by_chance in zip(metrics, redrawn, swapped, strict=True):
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
            worse = np.stack(
                [nudged[1][0] - a, b - nudged[0][0], nudged[1][2] - a, b - nudged[0][2]]
            )
            change, least, most = b - a, *metric.limits
            between = of_draws(units, metric, change, values[1] - values[0], worse, request)
            as_far = ~(abs(by_chance[1] - by_chance[0]) < abs(change) * (1 - 1e-9))
        p = np.where(np.isnan(change), np.nan, (1 + as_far.sum(0)) / (1 + request.draws))
        is_hit_rate = metric.definition and metric.name in ("accuracy", "error_rate")
        if isinstance(pairing, Triples) and is_hit_rate:
            p = np.array(mcnemar_p(*pairing.changes()))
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


def _draw(
    units: Units, metrics: list[MetricCall], request: Request
) -> tuple[list[Array], list[Array]]:
    """Both models' values when units are redrawn, and when they trade places in some units."""
    rng, (reckoner, _, (first, second)) = np.random.default_rng(request.seed), units
    parts: list[list[Array]] = [[] for _ in metrics]
    for size in reckoner.batch_sizes(request.draws):
        drawn, traded = (
            units.redrawn(size, rng),
            rng.binomial(units.counts, 0.5, (size, units.counts.size)),
        )
        kept = units.counts - traded
        tables = (
            first(drawn),
            second(drawn),
            first(kept) + second(traded),
            second(kept) + first(traded),
        )
        for metric, values in zip(metrics, parts, strict=True):
            values.append(np.stack([reckoner.values(metric, table) for table in tables]))
    whole = [np.concatenate(values, axis=1) for values in parts]
    return [values[:2] for values in whole], [values[2:] for values in whole]

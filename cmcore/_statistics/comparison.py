"""Two models on the same data: each metric's difference, with a paired interval and a p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array, HostArray
from cmcore._model.samples import Samples, check_one_kind, id_kind
from cmcore._model.state import Tally
from cmcore._statistics import doubts
from cmcore._statistics.distributions import mcnemar_p, tail_of
from cmcore._statistics.intervals import Interval, Request, bounded, interval, of_draws
from cmcore._statistics.layouts import Pairs
from cmcore._statistics.resampling import Units, group_units, nudged_values
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._resolve import Metric


class Triples(NamedTuple):
    """How many samples had each target and pair of predictions."""

    true: HostArray
    first: HostArray
    second: HostArray
    counts: HostArray

    def changes(self) -> tuple[int, int]:
        """The samples that the second model fixed, and those that it broke."""
        was_right, is_right = self.first == self.true, self.second == self.true
        return int(self.counts[is_right & ~was_right].sum()), int(
            self.counts[was_right & ~is_right].sum()
        )


class Difference(NamedTuple):
    estimates: tuple[Array, Array, Array]  # the first model's, the second's, and second less first
    intervals: tuple[Interval, Interval, Interval]
    p: Array


def paired(a: Tally, b: Tally) -> Triples:
    if a.samples is None or b.samples is None:
        raise ValueError(
            "a comparison pairs the models' samples, so count both with keep_samples=True; or "
            'count with groups, and give over="groups"'
        )
    kept, size = (a.samples, b.samples), a.spec.shape[2]
    check_one_kind({id_kind(x.ids, False) for x in kept})
    orders = [_by_id(name, x) for name, x in zip("ab", kept, strict=True)]
    ids, theirs = (x.ids[order] for x, order in zip(kept, orders, strict=True))
    if not np.array_equal(ids, theirs):
        only = sorted(set(ids.tolist()) ^ set(theirs.tolist()))
        raise ValueError(
            f"a and b must have counted the same samples, and {len(only):,} ids are in only one of "
            f"them, such as {only[0]!r}. If one skipped invalid predictions, give catch_all= "
            f"instead"
        )
    (first, true), (second, other) = (
        np.divmod(x.codes[order] % size**2, size) for x, order in zip(kept, orders, strict=True)
    )
    if (differs := true != other).any():
        raise ValueError(
            f"a and b give different targets to {differs.sum():,} samples, such as the id "
            f"{ids[differs][:1].tolist()[0]!r}; if their orders differ, give ids= to update"
        )
    return distinct_triples(true, first, second, size)


def distinct_triples(true: HostArray, first: HostArray, second: HostArray, size: int) -> Triples:
    if size**3 >= 2**63:
        (true, first, second), counts = np.unique([true, first, second], axis=1, return_counts=True)
        return Triples(true, first, second, counts)
    codes, counts = np.unique((true * size + first) * size + second, return_counts=True)
    return Triples(codes // size**2, codes // size % size, codes % size, counts)


def _by_id(name: str, samples: Samples) -> HostArray | slice:
    if (samples.ids[1:] > samples.ids[:-1]).all():
        return slice(None)
    order = np.argsort(samples.ids)
    ascending = samples.ids[order]
    if repeated := ascending[1:][ascending[1:] == ascending[:-1]][:1].tolist():
        raise ValueError(
            f"{name} has counted the id {repeated[0]!r} more than once, so it cannot be paired"
        )
    return order


def differences(
    tallies: Sequence[Tally], triples: Triples | None, metrics: list[Metric], request: Request
) -> list[Difference]:
    """Over the samples of `triples`, or without them over groups."""
    outcomes = [outcomes_of_tally(tally) for tally in tallies]
    if triples is None:
        units = group_units(tallies, metrics)
        proper = tallies[0].spec.reported.proper
        supports = [outcomes_of_tally(x, by_group=True).support[:, :proper] for x in tallies]
        if (differs := (supports[0] != supports[1]).any(axis=1)).any() and tallies[0].spec.groups:
            label = tallies[0].spec.groups.label(int(differs.argmax()))
            raise ValueError(
                f"a and b must have counted the same samples, and their targets differ in the "
                f"group {label!r}"
            )
    else:
        layout = Pairs(outcomes[0], np.concatenate(triples[1:3]), np.tile(triples.true, 2), metrics)
        sides = [
            lambda x: np.concatenate([x, 0 * x], axis=1),
            lambda x: np.concatenate([0 * x, x], axis=1),
        ]
        units = Units(layout, triples.counts, sides)
    redrawn, swapped = _draw(units, metrics, request)

    found = []
    for metric, values, by_chance in zip(metrics, redrawn, swapped, strict=True):
        a, b = estimates = [np.asarray(metric.of(o), np.float64) for o in outcomes]
        nudged = [nudged_values(units, metric, tail_of(request.level), model) for model in (0, 1)]
        own = [
            interval(tallies[model], outcomes[model], metric, request)
            if _has_own_method(metric, request)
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
        if triples is not None and metric.definition and metric.name in ("accuracy", "error_rate"):
            p = np.array(mcnemar_p(*triples.changes()))
        between = between._replace(doubt=between.doubt or doubts.of_rarity(outcomes[0], metric))
        intervals = own[0], own[1], bounded(between, (least - most, most - least), change)
        found.append(Difference((a, b, change), intervals, p))
    return found


def _has_own_method(metric: Metric, request: Request) -> bool:
    """One other than a bootstrap of the whole table, whose draws are at hand."""
    definition = metric.definition
    if definition is None or metric.average in ("macro", "weighted"):
        return False
    return definition.by_class or (
        request.over == "samples" and (definition.proportion or metric.name == "kappa")
    )


def _draw(units: Units, metrics: list[Metric], request: Request) -> tuple[list[Array], list[Array]]:
    """Both models' values when units are redrawn, and when they trade places in some units."""
    rng, layout, (first, second) = np.random.default_rng(request.seed), units.layout, units.amounts
    parts: list[list[Array]] = [[] for _ in metrics]
    for size in layout.batch_sizes(request.draws):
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
            values.append(np.stack([layout.values(metric, table) for table in tables]))
    whole = [np.concatenate(values, axis=1) for values in parts]
    return [values[:2] for values in whole], [values[2:] for values in whole]

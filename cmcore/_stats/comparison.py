"""Two models: their samples paired, and each metric's difference with an interval and a p-value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.samples import Samples, check_one_kind, id_kind, unpacked_cells
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._stats.formulas import clopper_pearson, mcnemar_p, normal_quantile, wilson
from cmcore._stats.intervals import (
    Interval,
    Request,
    bounded,
    check_some_method_holds,
    interval,
    of_draws,
    stretch,
)
from cmcore._stats.resampling import Drawn, Draws, Units, kept_units, sample_units
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes, outcomes_of, summary_of

_HALVINGS, _LEAST_TAIL = 12, 1e-15

Ends: TypeAlias = Callable[[Array], tuple[Array, Array]]  # from the share in each tail


class Pairing(Protocol):
    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units: ...


class Paired(NamedTuple):
    """Two models' counts of the same samples. Without a pairing, their groups are what pairs."""

    tallies: Sequence[Tally]
    pairing: Pairing | None = None
    units: str | None = None  # what those groups are, if they are not the user's own


class Triples(NamedTuple):
    """How many samples had each target and pair of predictions."""

    true: HostArray
    first: HostArray
    second: HostArray
    counts: HostArray

    def in_order(self) -> Triples:
        """Each once, so that a bootstrap's draws do not depend on how the rows came."""
        distinct, place = np.unique(np.stack(self[:3]), axis=1, return_inverse=True)
        counts = np.zeros(distinct.shape[1], np.int64)
        np.add.at(counts, place.ravel(), self.counts)
        true, first, second = distinct[:, counts > 0]
        return Triples(true, first, second, counts[counts > 0])

    def changes(self) -> tuple[int, int]:
        """The samples that the second model fixed, and those that it broke."""
        was_right, is_right = self.first == self.true, self.second == self.true
        fixed, broken = self.counts[is_right & ~was_right], self.counts[was_right & ~is_right]
        return int(fixed.sum()), int(broken.sum())

    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units:
        return sample_units(like, self.true, self[1:3], self.counts, metrics)


class PairedCells(NamedTuple):
    """Both models' cells for each label of each sample."""

    spec: Spec
    cells: list[HostArray]

    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units:
        return kept_units(like, self.spec, self.cells)


def paired_samples(a: Tally, b: Tally) -> Pairing:
    kept, size = samples_of_both(a, b), a.spec.shape[2]
    orders = [_by_id(name, x) for name, x in zip("ab", kept, strict=True)]
    ids, theirs = (x.ids[order] for x, order in zip(kept, orders, strict=True))
    if not np.array_equal(ids, theirs):
        only = sorted(set(ids.tolist()) ^ set(theirs.tolist()))
        raise ValueError(
            f"a and b must have counted the same samples, and {len(only):,} ids are in only one of "
            f"them, such as {only[0]!r}. If one skipped invalid predictions, give catch_all= "
            f"instead"
        )
    cells = [unpacked_cells(a.spec, x)[order] for x, order in zip(kept, orders, strict=True)]
    true, other = (np.where(x < 0, x, x & 1 if size == 2 else x % size) for x in cells)
    if (differs := (true != other).any(axis=1)).any():
        raise ValueError(
            f"a and b give different targets to {differs.sum():,} samples, such as the id "
            f"{ids[differs][:1].tolist()[0]!r}; if their orders differ, give ids= to update"
        )
    if not a.spec.is_square:
        return PairedCells(a.spec, cells)
    first, second = (x[:, 0].astype(np.int64) // size for x in cells)
    return distinct_triples(true[:, 0].astype(np.int64), first, second, size)


def check_same_truth(tallies: Sequence[Tally], noun: str) -> None:
    spec = tallies[0].spec
    if spec.groups and (group := _first_with_other_truth(tallies)) is not None:
        raise ValueError(
            f"a and b must have counted the same samples, and their targets differ in the "
            f"{noun} {spec.groups.label(group)!r}"
        )


def _first_with_other_truth(tallies: Sequence[Tally]) -> int | None:
    spec = tallies[0].spec
    size = spec.shape[2] - spec.has_background  # of the columns that hold true samples
    if any(x.spec.is_classwise for x in tallies):
        mine, theirs = (outcomes_of(x, True).support for x in tallies)
        differing = np.flatnonzero((mine != theirs).any(axis=1))
    else:  # a table of all groups and classes may be too large
        a, b = (tally.cells.gathered() for tally in tallies)
        group, true = np.append(a.table, b.table), np.append(a.true, b.true)
        keys, place = np.unique(group * spec.shape[2] + true, return_inverse=True)
        gaps = np.bincount(place, np.append(a.amount, -b.amount) * (true < size))
        differing = keys[gaps != 0] // (spec.shape[2] * spec.tables)
    return int(differing[0]) if differing.size else None


def distinct_triples(true: HostArray, first: HostArray, second: HostArray, size: int) -> Triples:
    if size**3 >= 2**63:
        (true, first, second), counts = np.unique([true, first, second], axis=1, return_counts=True)
        return Triples(true, first, second, counts)
    codes, counts = np.unique((true * size + first) * size + second, return_counts=True)
    return Triples(codes // size**2, codes // size % size, codes % size, counts)


def samples_of_both(a: Tally, b: Tally) -> tuple[Samples, Samples]:
    if a.samples is None or b.samples is None:
        raise ValueError(
            "a comparison pairs the models' samples, so count both with keep_samples=True; or "
            'count with groups, and give over="groups"'
        )
    check_one_kind(id_kind(a.samples.ids), id_kind(b.samples.ids))
    return a.samples, b.samples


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


class Change(NamedTuple):
    """The test of one difference."""

    p: Array
    ends: Ends  # of its interval
    method: str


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
        (least, most), (_, ends, method) = self.metric.limits, self.change
        with np.errstate(invalid="ignore"):
            found = Interval(*ends(tail), method)
        return bounded(found, (least - most, most - least), self.estimate)


def paired_differences(
    pair: Paired, metrics: list[MetricCall], request: Request
) -> list[Difference]:
    tallies, kind = pair.tallies, pair.tallies[0].spec.kind
    outcomes, request = list(map(summary_of, tallies)), request._replace(shared={})
    if pair.pairing is None:
        check_same_truth(tallies, "group")
    calls = [[kind.prepared(tally, metric) for tally in tallies] for metric in metrics]
    for metric in metrics:
        check_some_method_holds(outcomes[0], metric)
    found = []
    for own, drawn in zip(
        calls, kind.statistics.drawn(pair, outcomes, calls, request), strict=True
    ):
        metric = own[0]
        estimates = [np.asarray(own[i].of(outcomes[i]), np.float64) for i in (0, 1)]
        if kind.statistics.has_own_method(metric, outcomes[0], request):
            intervals = [interval(tallies[i], outcomes[i], own[i], request) for i in (0, 1)]
        else:
            intervals = [
                bounded(of_draws(values, metric, estimate, request), metric.limits, estimate)
                for values, estimate in zip(drawn, estimates, strict=True)
            ]
        if metric.definition and metric.definition.formula == "odds ratio":
            # Its draws are too often infinite. Taking the models as unrelated is the safe side.
            sides = [scaled_reach(*x, request.tail) for x in zip(estimates, intervals, strict=True)]
            change = by_recovery(estimates, sides, np.isnan(sum(estimates)), request.tail)
        else:
            change = kind.statistics.change(pair, outcomes, metric, estimates, drawn, request)
        found.append(Difference(metric, estimates, intervals, change))
    return found


def unpaired_differences(
    tallies: Sequence[Tally], metrics: list[MetricCall], requests: Sequence[Request]
) -> list[Difference]:
    """From each side's own interval, as Newcombe does for two proportions."""
    outcomes, found = list(map(summary_of, tallies)), []
    requests, tail = [x._replace(shared={}) for x in requests], requests[0].tail
    for metric in metrics:
        own = [tally.spec.kind.prepared(tally, metric) for tally in tallies]
        estimates = [np.asarray(own[i].of(outcomes[i]), np.float64) for i in (0, 1)]
        intervals = [interval(tallies[i], outcomes[i], own[i], requests[i]) for i in (0, 1)]
        is_undefined = own[0].is_undefined(outcomes[0]) | own[1].is_undefined(outcomes[1])
        sides = [_reach(own[i], outcomes[i], estimates[i], intervals[i], tail) for i in (0, 1)]
        change = by_recovery(estimates, sides, is_undefined, tail)
        found.append(Difference(metric, estimates, intervals, change))
    return found


def _reach(
    metric: MetricCall, outcomes: Outcomes, value: Array, found: Interval, own: float
) -> Ends:
    """How far below and above its value an interval goes, for any tail."""
    if not (metric.definition and found.method == "Wilson's"):
        return scaled_reach(value, found, own)
    counts = metric.terms(outcomes)

    def reach(tail: Array) -> tuple[Array, Array]:
        low, high = wilson(*counts, tail)
        return value - low, high - value

    return reach


def scaled_reach(value: Array, found: Interval, own: float) -> Ends:
    """As a normal interval's would be, of one whose tail is `own`."""

    def reach(tail: Array) -> tuple[Array, Array]:
        scale = normal_quantile(tail) / normal_quantile(own)
        return scale * (value - found.low), scale * (found.high - value)

    return reach


def by_recovery(
    estimates: list[Array],
    sides: list[Ends],
    is_undefined: Array,
    own: float,
    correlation: Array = 0,
) -> Change:
    """Zou and Donner's MOVER, from how far each side's interval reaches. Newcombe's is a case."""

    def combined(x: Array, y: Array) -> Array:
        shared = np.where(correlation == 0, 0, 2 * correlation * x * y)
        return np.sqrt(np.maximum(x**2 + y**2 - shared, 0)) + np.where(is_undefined, np.inf, 0)

    def ends(tail: Array) -> tuple[Array, Array]:
        (a_below, a_above), (b_below, b_above) = (reach(tail) for reach in sides)
        low, high = gap - combined(b_below, a_above), gap + combined(b_above, a_below)
        return np.where(np.isinf(gap), -np.inf, low), np.where(np.isinf(gap), np.inf, high)

    with np.errstate(invalid="ignore"):
        gap = estimates[1] - estimates[0]
        return Change(_least_rate(ends, gap, own, _LEAST_TAIL, 2 * _HALVINGS), ends, "MOVER")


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


def change_by_bootstrap(
    drawn: list[Drawn], estimates: list[Array], metric: MetricCall, request: Request
) -> Change:
    """Swapping the models at random would test that they are alike in every way, not just this."""
    (first, second), (a, b), own = drawn, estimates, request.tail
    with np.errstate(invalid="ignore"):
        # An error of either model may have gone unseen.
        worse = np.stack([x for i in (0, 2) for x in (second.nudged[i] - a, b - first.nudged[i])])
        both = Drawn(second.values - first.values, worse, first.units)
        gap, draws, wider = b - a, Draws(both.values), stretch(both.units, metric, request)

        def ends(tail: Array) -> tuple[Array, Array]:
            unseen = gap + (worse[2:] - gap) * np.log(tail) / np.log(own)
            unseen = np.where(np.isfinite(unseen), unseen, worse[2:])  # a ratio may be infinite
            return draws.interval(gap, np.concatenate([worse[:2], unseen]), tail, wider)

        p = _least_rate(ends, gap, own, 0.5 / (1 + request.draws), _HALVINGS)
        return Change(p, ends, "a bootstrap")


def with_mcnemar(change: Change, gap: Array, pairs: Triples) -> Change:
    """Where a bootstrap would disagree with the exact test, the end nearer 0 is the test's own."""
    fixed, broken = pairs.changes()
    p = mcnemar_p(fixed, broken)

    def ends(tail: Array) -> tuple[Array, Array]:
        low, high = change.ends(tail)
        if (p < 2 * tail) == (low > 0 or high < 0):
            return low, high
        share = clopper_pearson(max(fixed, broken), fixed + broken, float(tail))[0]
        near = np.sign(gap) * (2 * share - 1) * (fixed + broken) / pairs.counts.sum()
        return (near, high) if gap > 0 else (low, near)

    return change._replace(p=np.array(p), ends=ends)

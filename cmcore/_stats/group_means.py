"""A metric's mean over groups, such as cases or images, in which each group counts alike."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.errors import Hint, InputError
from cmcore._core.options import Skip, check_choice
from cmcore._core.tally import Tally
from cmcore._stats.comparison import (
    Difference,
    by_recovery,
    change_by_bootstrap,
    check_same_truth,
    scaled_reach,
)
from cmcore._stats.intervals import Interval, Request, bounded, of_draws
from cmcore._stats.resampling import Drawn, dealt
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import (
    averaged_classes,
    excluded_positions,
    positive_position,
    weighted_mean,
)
from cmcore.metrics._outcomes import summary_of


class GroupMean:
    """Each class's mean over the groups that count for it, and then any average over classes.

    With "monai", each group's macro average comes first.
    """

    def __init__(self, tally: Tally, metric: MetricCall, skip: Skip) -> None:
        check_choice("skip", skip, ("undefined", "absent", "monai", None))
        if tally.spec.groups is None:
            raise InputError(
                "a mean over groups needs each sample's group",
                Hint("; give {}", "group=", in_python=False),
                Hint("; give {} in the constructor, and group= in update", 'groups="auto"'),
            )
        kind = tally.spec.kind
        metric.check_origin(kind.origin)
        tally = kind.evaluated(tally)
        self._metric = metric = kind.prepared(tally, metric)
        self._whole, outcomes = summary_of(tally), summary_of(tally, True)
        self._average = metric.average if metric.definition and metric.average != "micro" else None
        if self._average is not None:
            metric.of(self._whole)  # which refuses an average that it cannot have
            metric = metric.given(average=None)
        values = np.asarray(metric.of(outcomes), np.float64)
        if values.shape not in (outcomes.tp.shape, outcomes.tp.shape[:1]):
            raise ValueError(
                f"{metric.name} must give a number for each group, or each group and class"
            )
        counted = outcomes.support + (0 if skip in ("absent", "monai") else outcomes.fp)
        if values.ndim == 1:
            counted = counted[:, self._included(metric) if metric.average else slice(None)].sum(-1)
        self._is_kept = ~np.isnan(values)
        if skip is not None:
            self._is_kept &= counted > 0
        if skip == "undefined":
            self._is_kept &= ~metric.is_undefined(outcomes)
        if skip == "monai" and self._average == "macro":
            weights = self._is_kept * self._included(metric) * 1.0
            values = weighted_mean(HOST_OPS, values, weights, math.nan)
            self._average, self._is_kept = None, ~np.isnan(values)
        self._values = np.where(self._is_kept, values, 0)
        self.is_used = np.asarray(self._is_kept.reshape(len(values), -1).any(axis=1))

    def _included(self, metric: MetricCall) -> HostArray:
        excluded = excluded_positions(self._whole, metric.options.get("exclude"))
        found: HostArray = averaged_classes(self._whole, excluded)
        return found

    def _mean(self, sums: HostArray, groups: HostArray) -> Array:
        means = HOST_OPS.quotient(sums, groups, math.nan)
        if self._average is None:
            return means
        if self._average == "binary":
            return means[..., positive_position(self._whole)]
        weights = self._included(self._metric) * (
            self._whole.support if self._average == "weighted" else 1.0
        )
        return weighted_mean(HOST_OPS, means, weights, math.nan)

    def value(self) -> Array:
        return np.asarray(self._mean(self._values.sum(0), self._is_kept.sum(0)))[()]

    def interval(self, request: Request) -> Interval:
        found = of_draws(self.drawn(request, self.is_used), self._metric, self.value(), request)
        return bounded(found, self._metric.limits, self.value())

    def drawn(self, request: Request, is_used: HostArray) -> Drawn:
        """With one seed, two models' draws take the same groups."""
        values, is_kept = self._values[is_used], self._is_kept[is_used]
        block, times = dealt(len(values), request.draws, np.random.default_rng(request.seed))
        by_block = np.zeros((2, times.shape[1], *values.shape[1:]))
        np.add.at(by_block[0], block, values)
        np.add.at(by_block[1], block, is_kept)
        # A case that fails outright may have gone unseen, and so may a perfect one.
        seen = values.min(initial=0), values.max(initial=0)
        ends = [
            x if math.isfinite(x) else own for x, own in zip(self._metric.limits, seen, strict=True)
        ]
        sums, groups = by_block.sum(1)
        ends = 2 * (ends[::-1] if self._metric.lower_is_better else ends)  # as `nudges` has them
        with np.errstate(invalid="ignore"):
            nudged = np.stack(
                [self._mean(sums + x * (groups > 0), groups + (groups > 0)) for x in ends]
            )
            values = self._mean(*(times @ x for x in by_block))
        # A class that few groups have is as unsure as those few.
        rarest = groups if self._average is None else self._mean(groups * 1.0, (groups > 0) * 1.0)
        fewest = int(np.min(rarest, initial=times.shape[1], where=np.nan_to_num(rarest) > 0))
        return Drawn(values, nudged, fewest)


def mean_differences(
    tallies: Sequence[Tally], metrics: list[MetricCall], request: Request, is_paired: bool
) -> list[Difference]:
    """Of two models' means over groups."""
    found = []
    if is_paired:
        check_same_truth(tallies, "group")
    if request.seed is None:
        request = request._replace(seed=int(np.random.default_rng().integers(2**63)))
    for metric in metrics:
        means = [GroupMean(tally, metric, request.group_mean) for tally in tallies]
        values, intervals = [x.value() for x in means], [x.interval(request) for x in means]
        if is_paired:
            drawn = [x.drawn(request, means[0].is_used | means[1].is_used) for x in means]
            # To allow for a case that only one of them fails would hide all small differences.
            drawn = [
                x._replace(nudged=np.stack([y] * 4)) for x, y in zip(drawn, values, strict=True)
            ]
            change = change_by_bootstrap(drawn, values, metric, request)
        else:
            sides = [scaled_reach(*x, request.tail) for x in zip(values, intervals, strict=True)]
            change = by_recovery(values, sides, np.isnan(values[0] + values[1]), request.tail)
        found.append(Difference(metric, values, intervals, change))
    return found

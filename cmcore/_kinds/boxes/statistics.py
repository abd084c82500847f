"""COCO's average precision as a metric, with a bootstrap of whole images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.options import check_choice
from cmcore._core.progress import showing_steps
from cmcore._core.samples import Samples
from cmcore._core.tally import Tally
from cmcore._kinds.boxes.ranking import RECALLS, detections_of
from cmcore._kinds.matches import MatchStatistics
from cmcore._stats.comparison import Paired
from cmcore._stats.intervals import Interval, NoIntervalError, Request, of_draws
from cmcore._stats.resampling import Drawn, count_of_groups, dealt, nudges
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import OF_OVERLAP, CheckedMetric, Definition, Fraction, weighted_mean
from cmcore.metrics._outcomes import Outcomes

_ENTRIES_AT_ONCE = 2**22


def _fraction(outcomes: Outcomes, areas: HostArray) -> Fraction:
    if np.shape(outcomes.tp) != areas.shape:
        raise ValueError(
            "average_precision is of each class in all groups, with no micro average; for one "
            "group, take group(...) first"
        )
    return np.nan_to_num(areas), ~np.isnan(areas) * 1.0


def average_precision(outcomes: Outcomes, **options: Any) -> Array:
    return _COCOS.evaluate(outcomes, **options)


_COCOS = Definition(
    "average_precision",
    "AP",
    average_precision,
    _fraction,
    frozenset(),
    by_class=True,
    uses=OF_OVERLAP,
    pools=False,
    needs_tally=True,
)


def as_cocos(metric: MetricCall, iou: float | None) -> MetricCall:
    """From a sweep's metric of that name. It still needs each class's `areas`."""
    check_choice("average", metric.average, (None, "macro", "weighted"))
    definition = _COCOS if iou is None else replace(_COCOS, title=f"AP{100 * iou:g}")
    return MetricCall(average_precision, definition, {"zero_division": math.nan, **metric.options})


def is_cocos(metric: MetricCall) -> bool:
    return metric.function is average_precision


class BoxStatistics(MatchStatistics):
    def interval(
        self,
        tally: Tally,
        outcomes: Outcomes,
        metric: MetricCall,
        estimate: Array,
        request: Request,
    ) -> Interval:
        if not is_cocos(metric):
            return super().interval(tally, outcomes, metric, estimate, request)
        if request.over == "samples":
            raise NoIntervalError(
                "average_precision is resampled by image or group; leave out over"
            )
        [drawn] = _drawn([self.in_units(tally, request)], [outcomes], [metric], request)
        return of_draws(drawn, metric, estimate, request)

    def has_own_method(self, metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
        return not is_cocos(metric) and super().has_own_method(metric, outcomes, request)

    def drawn(
        self,
        pair: Paired,
        outcomes: Sequence[Outcomes],
        calls: Sequence[Sequence[MetricCall]],
        request: Request,
    ) -> list[list[Drawn]]:
        others = [own for own in calls if not is_cocos(own[0])]
        of_others = iter(super().drawn(pair, outcomes, others, request) if others else ())
        return [
            _drawn(pair.tallies, outcomes, own, request) if is_cocos(own[0]) else next(of_others)
            for own in calls
        ]


def _drawn(
    tallies: Sequence[Tally],
    outcomes: Sequence[Outcomes],
    metrics: Sequence[MetricCall],
    request: Request,
) -> list[Drawn]:
    """For each model, from the same draws of whole groups."""
    kept = [cast(Samples, x.samples) for x in tallies]
    used = np.unique(np.concatenate([x.groups for own in kept for x in (own, own.ranked) if x]))
    block = np.zeros(count_of_groups(tallies[0]), np.int64)
    block[used], times = dealt(used.size, request.draws, np.random.default_rng(request.seed))
    found = []
    for tally, own, metric in zip(tallies, outcomes, metrics, strict=True):
        areas, truths = _areas_of_draws(tally, block, times)
        included = cast(CheckedMetric, metric.checked(own)).included(own)
        # Truths that are missed, or found first, may have gone unseen.
        share = 1 if metric.average is None else 1 / max(int(np.count_nonzero(own.support)), 1)
        missed, hit = share * np.transpose(nudges(request.tail))[..., None]
        nudged = (metric.options["areas"] * own.support + hit) / (own.support + missed + hit)
        if metric.average is not None:
            is_weighted = metric.average == "weighted"
            areas = weighted_mean(HOST_OPS, areas, included * truths**is_weighted, math.nan)
            nudged = weighted_mean(HOST_OPS, nudged, included * own.support**is_weighted, math.nan)
        found.append(Drawn(areas, nudged, times.shape[1]))
    return found


def _areas_of_draws(
    tally: Tally, block: HostArray, times: HostArray
) -> tuple[HostArray, HostArray]:
    """Each class's area and truths, where each draw takes each block of groups so many `times`."""
    found, kept, size = detections_of(tally), cast(Samples, tally.samples), tally.spec.shape[2]
    truths = np.zeros((times.shape[1], size))
    np.add.at(truths, (block[kept.groups], kept.cells[:, 0] % size), 1)
    truths = times @ truths
    areas = np.full(truths.shape, np.nan)
    order = np.argsort(found.label, kind="stable")
    classes = np.split(order, np.bincount(found.label, minlength=size - 1).cumsum()[:-1])
    with showing_steps("Resampling", len(classes)) as step_done:
        for label, own in enumerate(classes):
            pieces = 1 + len(times) * np.count_nonzero(found.is_hit[own]) // _ENTRIES_AT_ONCE
            for draws in np.array_split(np.arange(len(times)), pieces):
                areas[draws, label] = _areas(
                    found.is_hit[own], block[found.group[own]], times[draws], truths[draws, label]
                )
            step_done()
    return areas, truths


def _areas(is_hit: HostArray, block: HostArray, times: HostArray, truths: HostArray) -> HostArray:
    """Of one class's detections by falling score. Only the precision at each hit matters."""
    from scipy import sparse

    hits, next_hit = np.flatnonzero(is_hit), np.cumsum(is_hit) - is_hit
    shape = hits.size + 1, times.shape[1]
    since_last_hit = sparse.csr_array((np.ones(block.size, np.float32), (next_hit, block)), shape)
    flagged = (since_last_hit @ times.T)[:-1].cumsum(0, np.float64)
    found = times.T[block[hits]].cumsum(0, np.float64)
    best_from_here = np.maximum.accumulate((found / np.maximum(flagged, 1))[::-1])[::-1]
    reached = np.floor(found / np.maximum(truths, 1) * (RECALLS.size - 1) + 1e-9) + 1
    areas = (best_from_here * np.diff(reached, axis=0, prepend=0)).sum(0) / RECALLS.size
    return np.where(truths > 0, areas, np.nan)

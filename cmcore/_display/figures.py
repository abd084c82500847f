"""The figures of a report, with their intervals, and notes on how those were made."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array
from cmcore._core.options import Skip
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._display.report import Column, Figure
from cmcore._display.text import assumptions
from cmcore._stats.group_means import GroupMean
from cmcore._stats.intervals import Interval, NoIntervalError, Request, gap_interval, interval
from cmcore.metrics._calls import MetricCall, MetricLike, Metrics, as_list, resolve
from cmcore.metrics._define import (
    Exclude,
    averaged_classes,
    excluded_positions,
    positive_position,
    weighted_mean,
)
from cmcore.metrics._outcomes import Outcomes

_SKIPPED = {
    "undefined": "without those where a class is on neither side",
    "absent": "without those where a class is not in the truth",
    "monai": "without those where a class is not in the truth; a macro average comes first",
}


class Measure(NamedTuple):
    column: Column
    metric: MetricCall

    def has_class_axis(self, outcomes: Outcomes) -> bool:
        if self.metric.average == "samples":
            return False
        if (definition := self.metric.definition) is not None:
            return (definition.by_class or not outcomes.exclusive) and self.metric.average is None
        shape = np.shape(self.metric.of(outcomes))
        if shape not in ((), outcomes.tp.shape):
            raise ValueError(f"{self.column.key} must give one number, or one for each class")
        return len(shape) > 0

    def averaged(self, average: str, exclude: Exclude) -> Measure:
        metric = self.metric
        if metric.definition is not None:
            own = metric.options.get("exclude", ())
            return self._replace(
                metric=metric.given(average=average, exclude=own if exclude == () else exclude)
            )
        if average in ("micro", "samples"):
            raise ValueError(
                f'average="{average}" pools counts, which only cmcore\'s own metrics can, and not '
                f"{metric.name}"
            )

        def mean(outcomes: Outcomes) -> Array:
            values = np.asarray(metric.of(outcomes), np.float64)
            if average == "binary":
                return values[..., positive_position(outcomes)]
            weight = averaged_classes(outcomes, excluded_positions(outcomes, exclude)) * 1.0
            if average == "weighted":
                weight = weight * outcomes.support
            return weighted_mean(HOST_OPS, values, weight, 0.0)

        mean.__name__ = metric.name
        return self._replace(metric=resolve(mean))


def measure_of(given: MetricLike | MetricCall) -> Measure:
    metric = given if isinstance(given, MetricCall) else resolve(given)
    title = metric.name if metric.definition is None else metric.definition.title
    if metric.is_of_scores and metric.held_rate is not None:
        title += f" {metric.held_rate}"
    elif isinstance(given, str) and "(" in given:
        title += f" {given[given.index('(') :]}"
    return Measure(Column(metric.name, title), metric)


def parse_metrics(metrics: Metrics) -> list[Measure]:
    if isinstance(metrics, Mapping):
        measures = [measure_of(m)._replace(column=Column(key, key)) for key, m in metrics.items()]
    else:
        measures = [measure_of(metric) for metric in as_list(metrics) if metric != "support"]
    keys = [measure.column.key for measure in measures]
    if len({*keys, "support", "total", "ignored", "invalid"}) < len(keys) + 4:
        raise ValueError(f"the metrics' names clash ({keys}); name them with a mapping")
    return measures


def measures_for(spec: Spec, metrics: Metrics) -> list[Measure]:
    """It refuses those that a report of this kind cannot have."""
    measures = []
    for column, given in parse_metrics(metrics):
        metric = spec.kind.adapted(spec, given)
        metric.check_origin(spec.kind.origin)
        if metric.definition is not given.definition and column.title != column.key:
            column = measure_of(metric).column
        measures.append(Measure(column, metric))
    return measures


class Figures:
    """Of a kind's `evaluated` counts, `tally`. Without a request there are no intervals."""

    def __init__(self, counts: Tally, request: Request | None, group_mean: Skip = None) -> None:
        self._counts, self._group_mean = counts, group_mean
        request = request and request._replace(group_mean=group_mean)
        self.tally = counts.spec.kind.evaluated(counts)
        self.request = request and request.settled(counts)._replace(shared={})
        self._methods: dict[str, dict[str, None]] = {}
        self._lacks: dict[str, None] = {}
        self._took_samples_within = False

    def of(self, measure: Measure, outcomes: Outcomes) -> Array:
        """The values, with a last axis that holds each one's interval too, which may be NaN."""
        metric, request = measure.metric, self.request
        values = self.tally.spec.kind.statistics.estimate(self.tally, outcomes, metric)
        if request is None:
            return values[..., None]
        try:
            if outcomes.tp.ndim > 1:
                self._took_samples_within = request.is_plain_within
                request = request.of_one_group()
            found = interval(self.tally, outcomes, metric, request)
        except NoIntervalError as lack:
            self._lacks[str(lack)] = None
            return np.stack(np.broadcast_arrays(values, np.nan, np.nan), axis=-1)
        is_average = metric.average in ("macro", "weighted")
        self.note(found, "averages" if is_average else measure.column.title)
        return np.stack([values, found.low, found.high], axis=-1)

    def of_whole(self, measure: Measure, pooled: Outcomes) -> Array:
        """As `of`, but the mean over groups if that was asked for."""
        if self._group_mean is None:
            return self.of(measure, pooled)
        mean = GroupMean(self._counts, measure.metric, self._group_mean)
        if self.request is None:
            return mean.value()[..., None]
        found = mean.interval(self.request)
        self.note(found, "means over groups")
        return np.stack([mean.value(), found.low, found.high], axis=-1)

    def gap(self, measure: Measure, outcomes: Outcomes, figures: Array) -> Figure:
        """From what `of` gave for each group."""
        lowest, highest = _extremes(figures)
        gap = highest - lowest
        if self.request is None or not math.isfinite(gap):
            return (gap,)
        if np.isnan(figures[:, 1]).all():
            return gap, math.nan, math.nan
        within = self.request.of_one_group()
        low, high = gap_interval(self.tally, outcomes, measure.metric, figures, within)
        least, most = measure.metric.limits
        return gap, low, min(high, most - least)

    def note(self, found: Interval, title: str) -> None:
        self._methods.setdefault(found.method, {})[title] = None

    def counts(self, total: float) -> dict[str, Any]:
        ignored, invalid = self.tally.left_out
        return {"total": total, "ignored": ignored, "invalid": invalid}

    def notes(self) -> list[str]:
        notes, counts = assumptions(self.tally.spec), self.counts(0)
        notes += self._counts.spec.kind.notes(self._counts)
        if self._group_mean is not None:
            notes.append(f"Means are over groups, {_SKIPPED[self._group_mean]}.")
        if (request := self.request) is not None:
            units = request.in_words()
            if self._took_samples_within:
                units += ", and for one group its samples"
            notes.append(f"In parentheses: {100 * request.level:g}% confidence intervals, {units}.")
            methods = [
                f"{method} for {', '.join(titles)}" for method, titles in self._methods.items()
            ]
            notes += [f"Method: {'; '.join(methods)}."] if methods else []
        notes += [f"(-): {lack}." for lack in self._lacks]
        left_out = [
            f"{counts[key]:,} {words}"
            for key, words in (("ignored", "ignored"), ("invalid", "skipped as invalid"))
            if counts[key]
        ]
        if left_out:
            noun = "Entries" if self.tally.spec.is_multilabel else "Samples"
            notes.append(f"{noun} not counted: {', '.join(left_out)}.")
        return notes


def as_figure(figures: Array) -> Figure:
    return tuple(figures.tolist())


def ratio_of(figures: Array) -> Figure:
    """The lowest group's value over the highest's, from what `Figures.of` gave for each."""
    lowest, highest = _extremes(figures)
    return (lowest / highest if lowest >= 0 and highest > 0 else math.nan,)


def _extremes(figures: Array) -> tuple[float, float]:
    """Of the groups where the metric is defined, if those are two or more. It may be infinite."""
    values = figures[~np.isnan(figures[:, 0]), 0]
    return (float(values.min()), float(values.max())) if values.size > 1 else (math.nan, math.nan)

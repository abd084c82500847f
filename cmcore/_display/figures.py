"""The figures of a report, with their intervals, and notes on how those were made."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array
from cmcore._core.errors import warn
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._display.report import Column, Figure
from cmcore._display.text import assumptions
from cmcore._stats.intervals import Interval, Request, gap_interval, interval
from cmcore.metrics._calls import MetricCall, MetricLike, Metrics, as_list, resolve
from cmcore.metrics._define import (
    Exclude,
    averaged_classes,
    excluded_positions,
    positive_position,
    weighted_mean,
)
from cmcore.metrics._outcomes import Outcomes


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


def measure_of(given: MetricLike) -> Measure:
    metric = resolve(given)
    title = metric.name if metric.definition is None else metric.definition.title
    if metric.is_of_scores and metric.held_rate is not None:
        title += f" {metric.held_rate}"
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
    measures = parse_metrics(metrics)
    for measure in measures:
        measure.metric.check_origin(spec.kind.origin)
    return [Measure(column, spec.kind.adapted(spec, metric)) for column, metric in measures]


class Figures:
    """Of a kind's `evaluated` counts, `tally`. Without a request there are no intervals."""

    def __init__(self, counts: Tally, request: Request | None, warns: bool = True) -> None:
        self._warns, self._counts = warns, counts
        self.tally = tally = counts.spec.kind.evaluated(counts)
        self._request = request and request._replace(shared={})
        self._methods: dict[str, dict[str, None]] = {}
        self._doubts: dict[str, None] = {}
        if request is not None:
            request.check(tally.spec)

    def of(self, measure: Measure, outcomes: Outcomes) -> Array:
        """The values, with a last axis that holds each one's interval too, if it has one."""
        metric, request = measure.metric, self._request
        statistics = self.tally.spec.kind.statistics
        values = statistics.estimate(self.tally, outcomes, metric)
        if request is None or not statistics.has_interval(self.tally, outcomes, metric, request):
            return values[..., None]
        found = interval(self.tally, outcomes, metric, request)
        is_average = metric.average in ("macro", "weighted")
        self.note(found, "averages" if is_average else measure.column.title)
        return np.stack([values, found.low, found.high], axis=-1)

    def gap(self, measure: Measure, outcomes: Outcomes, figures: Array) -> Figure:
        """From what `of` gave for each group."""
        values = figures[np.isfinite(figures[:, 0]), 0]
        gap = float(np.ptp(values)) if values.size > 1 else math.nan
        if self._request is None or figures.shape[1] == 1 or math.isnan(gap):
            return (gap,)
        low, high = gap_interval(self.tally, outcomes, measure.metric, figures, self._request)
        least, most = measure.metric.limits
        return gap, low, min(high, most - least)

    def note(self, found: Interval, title: str) -> None:
        self._methods.setdefault(found.method, {})[title] = None
        if found.doubt is not None:
            self._doubts[found.doubt] = None

    def counts(self, total: float) -> dict[str, Any]:
        ignored, invalid = self.tally.left_out
        return {"total": total, "ignored": ignored, "invalid": invalid}

    def notes(self) -> list[str]:
        """Unless it was told not to, it also warns of each doubt."""
        notes, counts = assumptions(self.tally.spec), self.counts(0)
        notes += self._counts.spec.kind.notes(self._counts)
        if (request := self._request) is not None:
            units = (
                f"resampling whole {request.units or request.over}"
                if request.over == "groups"
                else "taking samples as independent"
            )
            notes.append(f"In parentheses: {100 * request.level:g}% confidence intervals, {units}.")
            methods = [
                f"{method} for {', '.join(titles)}" for method, titles in self._methods.items()
            ]
            notes += [f"Method: {'; '.join(methods)}."] if methods else []
        for doubt in self._doubts:
            if self._warns:
                warn(doubt)
            notes.append(f"Caution: {doubt}.")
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

"""The figures of a report, with their intervals, and notes on how those were made."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._display.assumptions import assumptions
from cmcore._display.reports.report import Column, Figure
from cmcore._model.arrays import HOST_OPS, Array
from cmcore._model.errors import warn
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore._statistics.binning import note_on_thresholds
from cmcore._statistics.gaps import gap_interval
from cmcore._statistics.intervals import Interval, Request, estimate_of, has_interval, interval
from cmcore.metrics._define import (
    DEFINITIONS,
    Exclude,
    check_defined,
    positive_position,
    weighted_mean,
)
from cmcore.metrics._of_scores import HELD_RATES
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall, MetricLike, resolve, resolve_for

Metrics: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]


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
            weight = DEFINITIONS["f1"].included(outcomes, exclude) * 1.0
            return weighted_mean(
                HOST_OPS,
                values,
                weight * outcomes.support if average == "weighted" else weight,
                0.0,
            )

        mean.__name__ = metric.name
        return self._replace(metric=resolve(mean))


def measure_of(given: MetricLike) -> Measure:
    metric = resolve(given)
    title = metric.name if metric.definition is None else metric.definition.title
    if metric.is_of_scores and metric.name in HELD_RATES:
        title += f" {metric.options.get(HELD_RATES[metric.name])}"
    return Measure(Column(metric.name, title), metric)


def parse_metrics(metrics: Metrics) -> list[Measure]:
    if isinstance(metrics, Mapping):
        measures = [measure_of(m)._replace(column=Column(key, key)) for key, m in metrics.items()]
    else:
        several = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        measures = [measure_of(metric) for metric in several if metric != "support"]
    keys = [measure.column.key for measure in measures]
    if len({*keys, "support", "total", "ignored", "invalid"}) < len(keys) + 4:
        raise ValueError(f"the metrics' names clash ({keys}); name them with a mapping")
    return measures


def measures_for(spec: Spec, metrics: Metrics) -> list[Measure]:
    """Of a sweep, only metrics of its scores as a whole."""
    measures = parse_metrics(metrics)
    for place, (column, metric) in enumerate(measures if spec.is_sweep else ()):
        if not metric.is_of_scores:
            check_defined(metric.name, "scores")
        measures[place] = Measure(column, resolve_for(spec, metric.function, **metric.options))
    return measures


class Figures:
    """Without a request there are no intervals."""

    def __init__(self, tally: Tally, request: Request | None, warns: bool = True) -> None:
        self._warns = warns
        self._tally, self._request = tally, request and request._replace(shared={})
        self._methods: dict[str, dict[str, None]] = {}
        self._doubts: dict[str, None] = {}
        if request is not None:
            request.check(tally.spec)

    def of(self, measure: Measure, outcomes: Outcomes) -> Array:
        """The values, with a last axis that holds each one's interval too, if it has one."""
        metric, request = measure.metric, self._request
        values = estimate_of(self._tally, outcomes, metric)
        if request is None or not has_interval(self._tally, outcomes, metric, request):
            return values[..., None]
        found = interval(self._tally, outcomes, metric, request)
        is_average = metric.average in ("macro", "weighted")
        self.note(found, "averages" if is_average else measure.column.title)
        return np.stack([values, found.low, found.high], axis=-1)

    def gap(self, measure: Measure, outcomes: Outcomes, figures: Array) -> Figure:
        """From what `of` gave for each group."""
        values = figures[np.isfinite(figures[:, 0]), 0]
        gap = float(np.ptp(values)) if values.size > 1 else math.nan
        if self._request is None or figures.shape[1] == 1 or math.isnan(gap):
            return (gap,)
        low, high = gap_interval(self._tally, outcomes, measure.metric, figures, self._request)
        least, most = measure.metric.limits
        return gap, low, min(high, most - least)

    def note(self, found: Interval, title: str) -> None:
        self._methods.setdefault(found.method, {})[title] = None
        if found.doubt is not None:
            self._doubts[found.doubt] = None

    def counts(self, total: float) -> dict[str, Any]:
        ignored, invalid = self._tally.left_out
        return {"total": total, "ignored": ignored, "invalid": invalid}

    def notes(self) -> list[str]:
        """Unless it was told not to, it also warns of each doubt."""
        notes, counts = assumptions(self._tally.spec), self.counts(0)
        notes += note_on_thresholds(self._tally)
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
            noun = "Entries" if self._tally.spec.is_multilabel else "Samples"
            notes.append(f"{noun} not counted: {', '.join(left_out)}.")
        return notes


def as_figure(figures: Array) -> Figure:
    return tuple(figures.tolist())

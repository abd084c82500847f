"""Computes the figures of a report from counts on the host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._display.report import Column, Figure, Report, Row
from cmcore._model.arrays import HOST_OPS, Array
from cmcore._model.axes import LabelAxis
from cmcore._model.options import as_count
from cmcore._model.spec import IGNORED, INVALID_BINS, Spec
from cmcore._model.state import Tally
from cmcore._statistics.intervals import check_unweighted, has_interval, interval
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._define import DEFINITIONS, coverage, weighted_mean
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import Metric, MetricLike, resolve

Metrics: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]

DEFAULT_METRICS = ("precision", "recall", "specificity")
_AVERAGES = ("macro", "weighted")
_LEVEL, _DRAWS = 0.95, 1000


class _Measure(NamedTuple):
    column: Column
    metric: Metric

    def values(self, outcomes: Outcomes, **options: Any) -> Array:
        return np.asarray(self.metric.given(**options).of(outcomes), np.float64)

    def figures(self, outcomes: Outcomes, intervals: bool, **options: Any) -> Array:
        """The values, with a last axis that holds each one's interval too, if it has one."""
        metric, parts = self.metric.given(**options), [self.values(outcomes, **options)]
        if intervals and has_interval(outcomes, metric):
            parts += interval(outcomes, metric, _LEVEL, None, 0, _DRAWS)
        return np.stack(parts, axis=-1)

    def averaged(self, outcomes: Outcomes, intervals: bool, average: str) -> Array:
        if self.metric.definition is not None:
            return self.figures(outcomes, intervals, average=average)

        def mean(outcomes: Outcomes) -> Array:
            weight = DEFINITIONS["f1"].included(outcomes, ()) * 1.0
            weight = weight * outcomes.support if average == "weighted" else weight
            return weighted_mean(HOST_OPS, self.values(outcomes), weight, 0.0)

        return _Measure(self.column, resolve(mean)).figures(outcomes, intervals)

    def badness(self, values: Array) -> Array:
        return values if self.metric.lower_is_better else -values


def build_report(
    tally: Tally,
    metrics: Metrics,
    digits: int,
    sort_by: str | None,
    intervals: bool,
    by_group: bool,
) -> Report:
    spec = tally.spec
    digits = as_count(digits, "digits", least=0)
    if intervals:
        check_unweighted(spec)
    pooled = outcomes_of_tally(tally)
    measures = _parse_metrics(metrics)
    by_class = [measure for measure in measures if _has_class_axis(measure, pooled)]
    accuracy = _measure("accuracy")
    if not pooled.exclusive:
        accuracy = _Measure(
            Column("accuracy", "Accuracy over all entries"), resolve("accuracy", average="micro")
        )
    overall = [accuracy, *(m for m in measures if m not in by_class and m.column.key != "accuracy")]
    if spec.catch_all is not None:
        overall.insert(1, _Measure(Column("coverage", "Coverage"), resolve(coverage)))
    total = pooled.support.sum().item()

    if by_group:
        outcomes = outcomes_of_tally(tally, by_group=True)
        assert spec.groups is not None
        names, support = spec.groups.distinct_names(["pooled"]), outcomes.support.sum(axis=-1)
        shown = [*overall, *by_class]

        def by_column(outcomes: Outcomes) -> list[Array]:
            whole = [measure.figures(outcomes, intervals) for measure in overall]
            return whole + [measure.averaged(outcomes, intervals, "macro") for measure in by_class]

        figures = by_column(outcomes)
        averages = [Row("pooled", list(map(_figure, by_column(pooled))), total)]
        badness = -accuracy.values(outcomes, zero_division=np.nan)
    else:
        outcomes, shown, support = pooled, by_class, pooled.support
        names = spec.reported.distinct_names(_AVERAGES)
        figures = [measure.figures(outcomes, intervals) for measure in shown]
        averages = [
            Row(average, [_figure(m.averaged(outcomes, intervals, average)) for m in shown], total)
            for average in _AVERAGES
        ]
        is_included = DEFINITIONS["f1"].included(outcomes, ())
        badness = np.where(is_included, -DEFINITIONS["f1"].evaluate(outcomes), np.nan)

    order = np.arange(len(names))
    if sort_by is not None:
        keys = {m.column.key: m.badness(f[:, 0]) for m, f in zip(shown, figures, strict=True)}
        keys["support"] = support
        if sort_by not in keys:
            raise ValueError(f"sort_by must be one of {', '.join(keys)}, not {sort_by!r}")
        badness = np.where(np.isnan(badness), np.nan, keys[sort_by])
        order = np.argsort(-badness, kind="stable")
    if not by_group:
        order = order[order < spec.reported.proper]
    columns = [list(map(tuple, column[order].tolist())) for column in figures]
    rows = [
        Row(names[position], line, count)
        for position, count, *line in zip(
            order.tolist(), support[order].tolist(), *columns, strict=True
        )
    ]

    sides = [round(count) for count in tally.counts[spec.cells :]]
    counts = {
        "total": total if pooled.exclusive else tally.cells.sum().item(),
        "ignored": sides[IGNORED],
        "invalid": sum(sides[side] for side in INVALID_BINS),
    }
    return Report(
        "Group" if by_group else "Class" if pooled.exclusive else "Label",
        [measure.column for measure in shown],
        rows,
        averages,
        {measure.column: _figure(measure.figures(pooled, intervals)) for measure in overall},
        counts,
        np.argsort(-badness[order], kind="stable").tolist(),
        digits,
        _notes(spec, counts, intervals, by_group and bool(by_class)),
    )


def _notes(spec: Spec, counts: dict[str, Any], intervals: bool, is_averaged: bool) -> list[str]:
    notes = []
    if is_averaged:
        notes.append("Metrics by class are macro averages within each group.")
    if intervals:
        notes.append(f"In parentheses: {_LEVEL:.0%} confidence intervals.")
    left_out = [
        f"{counts[key]:,} {words}"
        for key, words in (("ignored", "ignored"), ("invalid", "skipped as invalid"))
        if counts[key]
    ]
    if left_out:
        noun = "Entries" if spec.has(LabelAxis) else "Samples"
        notes.append(f"{noun} not counted: {', '.join(left_out)}.")
    return notes


def _figure(figures: Array) -> Figure:
    return tuple(figures.tolist())


def _has_class_axis(measure: _Measure, outcomes: Outcomes) -> bool:
    shape = measure.values(outcomes).shape
    if shape not in ((), outcomes.tp.shape):
        raise ValueError(f"{measure.column.key} must give one number, or one for each class")
    return len(shape) > 0


def _parse_metrics(metrics: Metrics) -> list[_Measure]:
    if isinstance(metrics, Mapping):
        measures = [_measure(m)._replace(column=Column(key, key)) for key, m in metrics.items()]
    else:
        several = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        measures = [_measure(metric) for metric in several if metric != "support"]
    keys = [measure.column.key for measure in measures]
    if len({*keys, "support", "total", "ignored", "invalid"}) < len(keys) + 4:
        raise ValueError(f"the metrics' names clash ({keys}); name them with a mapping")
    return measures


def _measure(given: MetricLike) -> _Measure:
    metric = resolve(given)
    title = metric.name if metric.definition is None else metric.definition.title
    return _Measure(Column(metric.name, title), metric)

"""Computes the figures of a report from counts on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore import _intervals
from cmcore._arrays import Array
from cmcore._classes import as_count
from cmcore._outcomes import Outcomes, outcomes_of_cells
from cmcore._report import Column, Figure, Report, Row
from cmcore._spec import IGNORED, INVALID_BINS, Spec
from cmcore._state import Tally
from cmcore.metrics._define import DEFINITIONS, Definition, definition_of, evaluate, weighted_mean
from cmcore_backends import adapter_named

_Metric: TypeAlias = str | Callable[..., Any]
Metrics: TypeAlias = _Metric | Iterable[_Metric] | Mapping[str, _Metric]

DEFAULT_METRICS = ("precision", "recall", "specificity")
_AVERAGES = ("macro", "weighted")
_LEVEL, _DRAWS = 0.95, 1000


class _Measure(NamedTuple):
    column: Column
    metric: _Metric
    options: dict[str, Any]

    @property
    def definition(self) -> Definition | None:
        return definition_of(self.metric)

    def values(self, outcomes: Outcomes, **options: Any) -> Array:
        return np.asarray(evaluate(self.metric, outcomes, **self.options, **options), np.float64)

    def figures(self, outcomes: Outcomes, intervals: bool, **options: Any) -> Array:
        """The values, with a last axis that holds each one's interval too, if it has one."""
        parts = [self.values(outcomes, **options)]
        options = self.options | options
        if intervals and _intervals.is_possible(outcomes, self.metric, options):
            parts += _intervals.interval(outcomes, self.metric, _LEVEL, None, 0, _DRAWS, options)
        return np.stack(parts, axis=-1)

    def averaged(self, outcomes: Outcomes, intervals: bool, average: str) -> Array:
        if self.definition is not None:
            return self.figures(outcomes, intervals, average=average)

        def mean(outcomes: Outcomes) -> Array:
            weight = DEFINITIONS["f1"].included(outcomes, ()) * 1.0
            weight = weight * outcomes.support if average == "weighted" else weight
            return weighted_mean(adapter_named("numpy"), self.values(outcomes), weight, 0.0)

        return _Measure(self.column, mean, {}).figures(outcomes, intervals)

    def badness(self, values: Array) -> Array:
        return values if self.definition and self.definition.lower_is_better else -values


def build_report(
    tally: Tally,
    metrics: Metrics,
    digits: int,
    sort_by: str | None,
    intervals: bool,
    by_group: bool,
) -> Report:
    spec, host = tally.spec, adapter_named("numpy")
    digits = as_count(digits, "digits", least=0)
    if intervals:
        _intervals.check_unweighted(spec)
    pooled = outcomes_of_cells(host, spec, tally.cells)
    measures = _parse_metrics(metrics)
    by_class = [measure for measure in measures if _has_class_axis(measure, pooled)]
    accuracy = _measure("accuracy")
    if not pooled.exclusive:
        accuracy = _Measure(
            Column("accuracy", "Accuracy over all entries"), "accuracy", {"average": "micro"}
        )
    overall = [accuracy, *(m for m in measures if m not in by_class and m.column.key != "accuracy")]
    total = pooled.support.sum().item()

    if by_group:
        outcomes = outcomes_of_cells(host, spec, tally.cells, by_group=True)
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
    notes = ["Metrics by class are macro averages within each group."] * is_averaged
    notes += [f"In parentheses: {_LEVEL:.0%} confidence intervals."] * intervals
    left_out = [
        f"{counts[key]:,} {words}"
        for key, words in (("ignored", "ignored"), ("invalid", "skipped as invalid"))
        if counts[key]
    ]
    noun = "Entries" if spec.kind == "multilabel" else "Samples"
    return notes + [f"{noun} not counted: {', '.join(left_out)}."] * bool(left_out)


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


def _measure(metric: _Metric) -> _Measure:
    options: dict[str, Any] = {}
    if isinstance(metric, functools.partial) and not metric.args:
        options, metric = metric.keywords, metric.func
    if (definition := definition_of(metric)) is not None:
        return _Measure(Column(definition.name, definition.title), definition.name, options)
    name = getattr(metric, "__name__", type(metric).__name__)
    return _Measure(Column(name, name), metric, options)

"""The report of metrics by class or by group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cmcore._display.figures import Figures, Measure, Metrics, as_figure, measure_of, parse_metrics
from cmcore._display.report import MOST_ROWS, WORST_ROWS, Column, Report, Row, note_on_worst
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes
from cmcore._model.options import as_count, check_choice, one_or_several
from cmcore._model.state import Tally
from cmcore._statistics.intervals import Request
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._define import DEFINITIONS, Average, Exclude, coverage, positive_position
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import resolve

DEFAULT_METRICS = ("precision", "recall", "specificity")
_AVERAGES = ("macro", "weighted")
METRICS_OF_MATCHES, _AVERAGES_OF_MATCHES = ("precision", "recall", "f1"), ("micro", "macro")


class Wishes(NamedTuple):
    metrics: Metrics
    digits: int
    sort_by: str | None
    request: Request | None
    by_group: bool
    average: Average
    exclude: Exclude


def build_report(tally: Tally, wishes: Wishes, only_worst: bool = False) -> Report:
    """`only_worst` saves making the rows that a summary would not show."""
    spec, by_group = tally.spec, wishes.by_group
    digits, figures = as_count(wishes.digits, "digits", least=0), Figures(tally, wishes.request)
    check_choice("average", wishes.average, (None, "micro", "macro", "weighted", "binary"))
    exclude = () if wishes.exclude is None else tuple(one_or_several(wishes.exclude))
    pooled = outcomes_of_tally(tally)
    overall, by_class = _measures(tally, pooled, wishes.metrics)
    can_pool = all(measure.metric.definition for measure in by_class)
    usual = _AVERAGES_OF_MATCHES if spec.has_background and can_pool else _AVERAGES
    averages = usual if wishes.average is None else (wishes.average,)
    proper = spec.reported.proper
    total = pooled.support[:proper].sum().item()

    if by_group:
        outcomes, classes = outcomes_of_tally(tally, by_group=True), spec.groups
        by_class = [
            m._replace(column=Column(m.column.key, f"{m.column.title} ({averages[0]})"))
            for m in by_class
        ]
        shown = [*overall, *(m.averaged(averages[0], exclude) for m in by_class)]
        footer = [Row("pooled", [as_figure(figures.of(m, pooled)) for m in shown], total)]
        headline = resolve("f1", average="micro") if spec.has_background else overall[0].metric
        badness = -headline.given(zero_division=np.nan).of(outcomes)
    else:
        outcomes, classes, shown = pooled, spec.reported, by_class
        footer = [
            Row(
                average,
                [as_figure(figures.of(m.averaged(average, exclude), pooled)) for m in shown],
                total,
            )
            for average in averages
        ]
        f1 = DEFINITIONS["f1"]
        badness = np.where(f1.included(outcomes, ()), -f1.evaluate(outcomes), np.nan)
    assert classes is not None

    support = outcomes.support[:, :proper].sum(axis=-1) if by_group else outcomes.support
    if wishes.sort_by is not None:
        badness = np.where(
            np.isnan(badness), np.nan, _badness(wishes.sort_by, shown, outcomes, support)
        )
    badness = badness[: classes.proper]
    is_shortened = only_worst and classes.proper > MOST_ROWS
    order = (
        np.arange(classes.proper)
        if wishes.sort_by is None and not is_shortened
        else _worst(badness, is_shortened)
    )

    columns = [figures.of(measure, outcomes)[order] for measure in shown]
    for column in columns if by_group else ():
        column[~outcomes.support[order].any(axis=-1)] = (
            np.nan
        )  # a group without samples has no figures
    names = _names(classes, order, ["pooled"] if by_group else [*usual, *averages])
    cells = [list(map(tuple, column.tolist())) for column in columns]
    rows = [
        Row(name, line, count)
        for name, count, *line in zip(names, support[order].tolist(), *cells, strict=True)
    ]
    above = {measure.column: as_figure(figures.of(measure, pooled)) for measure in overall}

    notes = [note_on_worst(classes.proper, by_group)] if is_shortened else []
    notes += _notes_on_averages(
        spec.reported,
        pooled,
        averages[0] if by_group and by_class else wishes.average,
        exclude,
        by_group,
    )
    return Report(
        "Group" if by_group else "Class" if pooled.exclusive else "Label",
        [measure.column for measure in shown],
        rows,
        footer,
        above,
        figures.counts((pooled.support if pooled.exclusive else tally.cells).sum().item()),
        np.argsort(-badness[order], kind="stable").tolist(),
        digits,
        notes + figures.notes(),
    )


def _measures(
    tally: Tally, pooled: Outcomes, metrics: Metrics
) -> tuple[list[Measure], list[Measure]]:
    """Those with one value, accuracy first, and those with one for each class."""
    is_matched = tally.spec.has_background
    measures = parse_metrics(
        METRICS_OF_MATCHES if is_matched and metrics is DEFAULT_METRICS else metrics
    )
    by_class = [measure for measure in measures if measure.has_class_axis(pooled)]
    if is_matched:
        return [measure for measure in measures if measure not in by_class], by_class
    overall = [measure_of("accuracy")]
    if not pooled.exclusive:
        micro = resolve("accuracy", average="micro")
        overall = [Measure(Column("accuracy", "Accuracy over all entries"), micro)]
    if tally.spec.catch_all is not None:
        overall.append(Measure(Column("coverage", "Coverage"), resolve(coverage)))
    overall += [m for m in measures if m not in by_class and m.column.key != "accuracy"]
    return overall, by_class


def _badness(sort_by: str, shown: list[Measure], outcomes: Outcomes, support: Array) -> Array:
    metrics = {measure.column.key: measure.metric for measure in shown}
    if sort_by == "support":
        return support
    if sort_by not in metrics:
        raise ValueError(
            f"sort_by must be one of {', '.join([*metrics, 'support'])}, not {sort_by!r}"
        )
    values = np.asarray(metrics[sort_by].of(outcomes), np.float64)
    return values if metrics[sort_by].lower_is_better else -values


def _worst(badness: Array, only_a_few: bool) -> Array:
    """Positions by falling badness, with NaN last."""
    if only_a_few and not np.isnan(least := np.partition(-badness, WORST_ROWS)[WORST_ROWS]):
        candidates = np.flatnonzero(-badness <= least)
        return candidates[np.argsort(-badness[candidates], kind="stable")[:WORST_ROWS]]
    return np.argsort(-badness, kind="stable")[: WORST_ROWS if only_a_few else None]


def _names(classes: Classes, positions: Array, reserved: list[str]) -> list[str]:
    if classes.names is None:
        return [str(classes.label(position)) for position in positions.tolist()]
    names = classes.distinct_names(set(reserved))
    return [names[position] for position in positions.tolist()]


def _notes_on_averages(
    classes: Classes, outcomes: Outcomes, average: str | None, exclude: Exclude, by_group: bool
) -> list[str]:
    notes = []
    if average == "binary":
        notes.append(
            "The binary figures are those of the class "
            f"{classes.label(positive_position(outcomes))}."
        )
    elif average is not None and by_group:
        notes.append(f"Metrics by class are {average} averages within each group.")
    if left_out := classes.positions(exclude):
        notes.append(f"Averages leave out: {', '.join(str(classes.label(x)) for x in left_out)}.")
    return notes

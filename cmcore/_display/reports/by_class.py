"""The report of metrics by class or by group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cmcore._display.reports.extra_columns import extra_column, split_off
from cmcore._display.reports.figures import (
    Figures,
    Measure,
    Metrics,
    as_figure,
    measure_of,
    measures_for,
)
from cmcore._display.reports.report import (
    GAP,
    MOST_ROWS,
    WORST_ROWS,
    Column,
    Report,
    Row,
    note_on_worst,
)
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import MATRIX
from cmcore._model.messages import advice, message_of
from cmcore._model.options import check_choice, one_or_several
from cmcore._model.rearranging import hits_at
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore._statistics.binning import for_counts
from cmcore._statistics.by_sample import EXACT_MATCH
from cmcore._statistics.intervals import Request
from cmcore.metrics._define import (
    DEFINITIONS,
    Average,
    Exclude,
    coverage,
    positive_position,
)
from cmcore.metrics._from_counts import outcomes_of_tally, total_of
from cmcore.metrics._logged import usual_average
from cmcore.metrics._of_scores import whole_outcomes
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall, resolve

DEFAULT_METRICS = MATRIX.reported  # which stands for each kind's own


class ReportWishes(NamedTuple):
    metrics: Metrics
    digits: int
    sort_by: str | None
    request: Request | None
    by_group: bool
    average: Average
    exclude: Exclude
    gap: bool = False


def build_report(tally: Tally, wishes: ReportWishes, only_worst: bool = False) -> Report:
    """`only_worst` saves making the rows that a summary would not show."""
    check_choice(
        "average", wishes.average, (None, "micro", "macro", "weighted", "binary", "samples")
    )
    if wishes.gap and not wishes.by_group:
        raise InputError("a gap lies between groups" + advice("; give {}", "by_group=True"))
    ranks, k = tally, tally.spec.most_rank
    tally = tally if k is None else hits_at(tally, k)
    spec, by_group, figures = tally.spec, wishes.by_group, Figures(tally, wishes.request)
    exclude = () if wishes.exclude is None else tuple(one_or_several(wishes.exclude))
    pooled = whole_outcomes(tally)
    metrics, extra_names = split_off(spec, wishes.metrics)
    overall, by_class = _measures(ranks, pooled, metrics)
    can_pool = all(measure.metric.definition for measure in by_class)
    usual = spec.kind.averages if can_pool else MATRIX.averages
    if by_group and not exclude and usual_average(spec) == "binary":
        usual = ("binary",)
    averages = usual if wishes.average is None else (wishes.average,)
    outcomes = whole_outcomes(tally, True) if by_group else pooled
    classes = spec.groups if by_group else pooled.classes
    assert classes is not None
    support, total = _support(spec, outcomes, by_group), _support(spec, pooled, True).item()
    within_groups = averages[0] if by_group and by_class else None
    if within_groups and wishes.average is None:
        check_has_positive(within_groups, pooled)

    def row_of(name: str, measures: list[Measure]) -> Row:
        return Row(name, [as_figure(figures.of(m, pooled)) for m in measures], total)

    if by_group:
        shown = [*overall, *(_within_groups(m, averages[0], exclude) for m in by_class)]
        footer = [row_of("pooled", shown)]
        headline = resolve("f1", average="micro") if spec.has_background else shown[0].metric
    else:
        shown = by_class
        footer = [row_of(x, [m.averaged(x, exclude) for m in shown]) for x in averages]
        headline = resolve(next(x for x in ("f1", "recall", "roc_auc") if _has(spec, x)))
    is_one_class = spec.is_sweep and spec.asks is None and not by_group  # which is in `overall`
    badness = np.zeros(1)
    if not is_one_class or wishes.sort_by is not None:
        badness = _badness(wishes.sort_by, shown, headline, outcomes, support)[: classes.proper]
    is_shortened = only_worst and classes.proper > MOST_ROWS
    is_sorted = wishes.sort_by is not None or is_shortened
    order = _worst(badness, is_shortened) if is_sorted else np.arange(classes.proper)
    if is_one_class:
        order, footer = order[:0], []
    columns = [figures.of(measure, outcomes) for measure in shown]
    for measure, column in zip(shown, columns, strict=True) if by_group else ():
        is_empty = ~(outcomes.support + np.nan_to_num(outcomes.tn + outcomes.fp)).any(axis=-1)
        column[is_empty | measure.metric.is_undefined(outcomes)] = np.nan
    names = _names(
        classes, order, ["pooled", *[GAP] * wishes.gap] if by_group else [*usual, *averages]
    )
    extras = [extra_column(x, tally, pooled, outcomes, averages[0], exclude) for x in extra_names]
    every = [*columns, *(x.values[:, None] for x in extras)]
    cells = [list(map(tuple, column[order].tolist())) for column in every]
    lines = zip(names, support[order].tolist(), *cells, strict=True)
    rows = [Row(name, line, count) for name, count, *line in lines]
    above = {measure.column: as_figure(figures.of(measure, pooled)) for measure in overall}
    if k is not None and k > 1:
        first = hits_at(ranks, 1)
        top_1 = Figures(first, wishes.request).of(overall[0], outcomes_of_tally(first))
        above[Column("top_1_accuracy", "Top-1 accuracy")] = as_figure(top_1)
    notes = [note_on_worst(classes.proper, by_group)] if is_shortened else []
    notes += [f"A sample is a hit if its class is among the {k} best."] if k else []
    notes += notes_on_averages(
        spec.reported, pooled, within_groups or wishes.average, exclude, by_group
    )
    if wishes.gap:
        gaps = [figures.gap(m, outcomes, x) for m, x in zip(shown, columns, strict=True)]
        footer.append(Row(GAP, gaps))
        notes.append(
            "gap: the highest group less the lowest."
            + " Its interval allows for the number of groups." * (wishes.request is not None)
        )
    footer = [
        row._replace(figures=[*row.figures, *(x.footer.get(row.name, ()) for x in extras)])
        for row in footer
    ]
    noun = "Label" if spec.is_multilabel else "Class" if shown or rows else "Figure"
    return Report(
        "Group" if by_group else noun,
        [x.column for x in shown] + [x.column for x in extras],
        rows,
        footer,
        above,
        figures.counts(total_of(spec, tally.cells).item()),
        np.argsort(-badness[order], kind="stable").tolist(),
        wishes.digits,
        notes + figures.notes(),
        within_groups,
    )


def _has(spec: Spec, metric: str) -> bool:
    return metric == "roc_auc" if spec.is_sweep else metric in (spec.kind.metrics or DEFINITIONS)


def _support(spec: Spec, outcomes: Outcomes, is_of_all: bool) -> Array:
    """Of each class, or of them all. Binary scores have both their classes in one."""
    if not is_of_all:
        return outcomes.support
    is_binary = spec.is_sweep and spec.asks is None
    every = outcomes.support + outcomes.tn if is_binary else outcomes.support
    return every[..., : spec.reported.proper].sum(-1)


def _within_groups(measure: Measure, average: str, exclude: Exclude) -> Measure:
    key, title = measure.column
    return measure.averaged(average, exclude)._replace(column=Column(key, f"{title} ({average})"))


def _measures(
    tally: Tally, pooled: Outcomes, given: Metrics
) -> tuple[list[Measure], list[Measure]]:
    """Those with one value, any accuracy first, and those with one for each class."""
    spec = tally.spec
    measures = [
        measure._replace(metric=for_counts(tally, measure.metric))
        for measure in measures_for(spec, spec.kind.reported if given is DEFAULT_METRICS else given)
    ]
    by_class = [measure for measure in measures if measure.has_class_axis(pooled)]
    others = [measure for measure in measures if measure not in by_class]
    if not _has(spec, "accuracy"):
        return others, by_class
    accuracy = measure_of("accuracy")
    if spec.is_multilabel:
        micro = resolve("accuracy", average="micro")
        accuracy = Measure(Column("accuracy", "Accuracy over all entries"), micro)
    elif spec.most_rank is not None:
        accuracy = accuracy._replace(column=Column("accuracy", f"Top-{spec.most_rank} accuracy"))
    covered = [Measure(Column("coverage", "Coverage"), resolve(coverage))] * (
        spec.catch_all is not None
    )
    if spec.is_multilabel and tally.samples is not None:
        covered = [Measure(Column("exact_match", "Exact match"), EXACT_MATCH)]
    return [accuracy, *covered, *(m for m in others if m.column.key != "accuracy")], by_class


def _badness(
    sort_by: str | None, shown: list[Measure], usual: MetricCall, outcomes: Outcomes, support: Array
) -> Array:
    """NaN, which comes last, where the metric is undefined."""
    metrics = {measure.column.key: measure.metric for measure in shown}
    if sort_by == "support":
        return np.where(support > 0, support, np.nan)
    if sort_by is not None and sort_by not in metrics:
        raise ValueError(
            f"sort_by must be one of {', '.join([*metrics, 'support'])}, not {sort_by!r}"
        )
    metric = usual if sort_by is None else metrics[sort_by]
    values = np.where(metric.is_undefined(outcomes), np.nan, metric.of(outcomes))
    if outcomes.included is not None and outcomes.tp.ndim == 1:
        values[~outcomes.included] = np.nan
    return values if metric.lower_is_better else -values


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


def check_has_positive(average: str | None, outcomes: Outcomes) -> None:
    """For an average that nobody asked for, where another one settles the question too."""
    try:
        if average == "binary":
            positive_position(outcomes)
    except InputError as error:
        other = advice(", or for the mean of both {}", 'average="macro"', "macro")
        raise InputError(message_of(error) + other) from None


def notes_on_averages(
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

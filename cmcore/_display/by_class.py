"""The report of metrics by class or by group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import Classes
from cmcore._core.errors import Hint, InputError, parts_of
from cmcore._core.kind import COUNTS, Kind
from cmcore._core.options import Skip, check_choice, one_or_several
from cmcore._core.tally import Tally, total_of
from cmcore._display.figures import Figures, Measure, as_figure, measures_for, ratio_of
from cmcore._display.report import (
    MOST_ROWS,
    WORST_ROWS,
    Column,
    Figure,
    Report,
    Row,
    note_on_worst,
)
from cmcore._stats.intervals import Request
from cmcore.metrics._calls import MetricCall, Metrics, as_list, resolve
from cmcore.metrics._define import (
    COUNTS_BY_ORIGIN,
    Average,
    Exclude,
    averaged_classes,
    excluded_positions,
    positive_position,
    undefined_for,
)
from cmcore.metrics._outcomes import Outcomes, summary_of


class ReportOptions(NamedTuple):
    """The arguments of `Accumulator.report`."""

    metrics: Metrics | None
    digits: int
    sort_by: str | None
    request: Request | None
    by_group: bool
    average: Average
    exclude: Exclude
    gap: bool
    group_mean: Skip = None


class ExtraColumn(NamedTuple):
    """One of counts, which are summed and not averaged."""

    column: Column
    values: HostArray  # for each class or group
    footer: Mapping[str, Figure]  # by its rows' names; the others stay blank


class ReportMaker:
    """Makes the table of metrics, with a row for each class or for each group."""

    def __init__(self, counts: Tally, options: ReportOptions) -> None:
        check_choice(
            "average", options.average, (None, "micro", "macro", "weighted", "binary", "samples")
        )
        if options.gap and not options.by_group:
            raise InputError("a gap lies between groups", Hint("; give {}", "by_group=True"))
        self._counts, self._kind, self._options = counts, counts.spec.kind, options
        # By group, only one row is the mean, and the groups' own intervals are the usual ones.
        self._figures = Figures(
            counts, options.request, None if options.by_group else options.group_mean
        )
        self._tally = self._figures.tally
        self._exclude = () if options.exclude is None else tuple(one_or_several(options.exclude))
        self._pooled = summary_of(self._tally)
        self._of_rows = summary_of(self._tally, True) if options.by_group else self._pooled
        # Binary scores are about one of their two classes.
        self._is_of_one_class = self._pooled.tp.size < self._tally.spec.reported.size
        self._overall, self._by_class, self._extra_names = self._measures()
        self._averages = self._shown_averages()

    def _measures(self) -> tuple[list[Measure], list[Measure], list[str]]:
        """Those with one value, those with one for each class, and the extra columns' names."""
        given, kind = self._options.metrics, self._kind
        extra: list[Any] = []
        if given is None:
            given = kind.reported
        elif not isinstance(given, Mapping):
            listed = as_list(given)
            extra = list(dict.fromkeys(x for x in listed if x in COUNTS))
            given = [x for x in listed if x not in extra]
        measures = [
            measure._replace(metric=kind.prepared(self._counts, measure.metric))
            for measure in measures_for(self._counts.spec, given)
        ]
        by_class = [x for x in measures if x.has_class_axis(self._pooled)]
        headline = kind.headline(self._counts)
        taken = [x.column.key for x in headline]
        overall = [x for x in measures if x not in by_class and x.column.key not in taken]
        return [*headline, *overall], by_class, extra

    def _shown_averages(self) -> tuple[str, ...]:
        options = self._options
        if options.average is not None:
            return (options.average,)
        is_binary = self._kind.usual_average(self._counts.spec) == "binary"
        if (
            options.by_group
            and is_binary
            and not (self._exclude or self._counts.spec.excluded_positions)
        ):
            if self._by_class:
                check_has_positive("binary", self._pooled)
            return ("binary",)
        can_pool = all(measure.metric.definition for measure in self._by_class)
        return self._kind.averages if can_pool else Kind.averages

    def report(self, only_worst: bool = False) -> Report:
        """`only_worst` saves making the rows that a summary would not show."""
        options, figures, tally = self._options, self._figures, self._tally
        shown, footer = self._of_groups() if options.by_group else self._of_classes()
        classes = tally.spec.groups if options.by_group else self._pooled.classes
        assert classes is not None
        support = self._support(self._of_rows) if options.by_group else self._pooled.support
        if self._is_of_one_class and not options.by_group and options.sort_by is None:
            badness, order, footer = np.zeros(0), np.arange(0), []  # it has only overall figures
        else:
            badness = _badness(options.sort_by, shown, self._ranking(shown), self._of_rows, support)
            badness = badness[: classes.proper]
            order = np.arange(classes.proper)
        is_shortened = only_worst and classes.proper > MOST_ROWS
        if options.sort_by is not None or is_shortened:
            order = _worst(badness, is_shortened)

        columns = [self._column(measure) for measure in shown]
        if options.gap:
            gaps = [figures.gap(m, self._of_rows, x) for m, x in zip(shown, columns, strict=True)]
            footer += [Row("gap", gaps), Row("ratio", list(map(ratio_of, columns)))]
        extras = [self._extra_column(name) for name in self._extra_names]
        columns += [x.values[:, None] for x in extras]
        reserved = [row.name for row in footer] + (
            [] if options.by_group else [*self._kind.averages]
        )
        cells = [list(map(tuple, column[order].tolist())) for column in columns]
        lines = zip(_names(classes, order, reserved), support[order].tolist(), *cells, strict=True)
        rows = [Row(name, line, count) for name, count, *line in lines]
        footer = [
            row._replace(figures=[*row.figures, *(x.footer.get(row.name, ()) for x in extras)])
            for row in footer
        ]
        above = {x.column: as_figure(figures.of_whole(x, self._pooled)) for x in self._overall}
        within_groups = self._averages[0] if options.by_group and self._by_class else None
        notes = [note_on_worst(classes.proper, options.by_group)] if is_shortened else []
        return Report(
            self._row_title(bool(shown or rows)),
            [x.column for x in shown] + [x.column for x in extras],
            rows,
            footer,
            _overall=above | self._kind.further_figures(self._counts, figures.request),
            _counts=figures.counts(total_of(tally.spec, tally.cells).item()),
            _worst_first=np.argsort(-badness[order], kind="stable").tolist(),
            _digits=options.digits,
            _notes=notes + self._notes(within_groups),
            _average=within_groups,
        )

    def _of_classes(self) -> tuple[list[Measure], list[Row]]:
        """The columns, and the rows below the table."""
        return self._by_class, [
            self._row_of_all(
                average, [x.averaged(average, self._exclude) for x in self._by_class], self._figures
            )
            for average in self._averages
        ]

    def _of_groups(self) -> tuple[list[Measure], list[Row]]:
        averaged = [_within_groups(x, self._averages[0], self._exclude) for x in self._by_class]
        shown = [*self._overall, *averaged]
        for measure in shown:
            measure.metric.check_can_differ(self._counts.spec)
        footer = [self._row_of_all("pooled", shown, self._figures)]
        if (skip := self._options.group_mean) is not None:
            means = Figures(self._counts, self._options.request, skip)
            footer.append(self._row_of_all("group_mean", shown, means))
        return shown, footer

    def _row_of_all(self, name: str, measures: list[Measure], maker: Figures) -> Row:
        figures = [
            as_figure(maker.of_whole(x, self._pooled)) if x.metric.has_its_average else ()
            for x in measures
        ]
        return Row(name, figures, self._support(self._pooled).item())

    def _support(self, outcomes: Outcomes) -> Array:
        """Of all classes together."""
        every = outcomes.support + outcomes.tn if self._is_of_one_class else outcomes.support
        return every[..., : self._tally.spec.reported.proper].sum(-1)

    def _ranking(self, shown: list[Measure]) -> MetricCall:
        """The metric by which rows are the worst, unless the user has chosen."""
        if not self._options.by_group:
            return resolve(self._kind.ranked_by)
        if self._kind.usual_average(self._counts.spec) == "micro":
            return resolve(self._kind.ranked_by, average="micro")
        return shown[0].metric

    def _column(self, measure: Measure) -> Array:
        outcomes = self._of_rows
        if not self._options.by_group:
            return self._figures.of_whole(measure, outcomes)
        column = self._figures.of(measure, outcomes)
        is_empty = ~(outcomes.support + np.nan_to_num(outcomes.tn + outcomes.fp)).any(axis=-1)
        column[is_empty | measure.metric.is_undefined(outcomes)] = np.nan
        return column

    def _extra_column(self, name: str) -> ExtraColumn:
        """Counts are summed over classes, without the background."""
        pooled, origin = self._pooled, self._kind.origin
        excluded = excluded_positions(pooled, self._exclude)
        included = averaged_classes(pooled, excluded, unseen_too=True)
        if name not in COUNTS_BY_ORIGIN[origin]:
            raise undefined_for(origin, name)

        def summed(outcomes: Outcomes) -> Any:
            counts = getattr(outcomes, name)
            if self._averages[0] == "binary":
                return counts[..., positive_position(pooled)]
            return counts @ included

        values = summed(self._of_rows) if self._options.by_group else getattr(pooled, name)
        footer = dict.fromkeys(("pooled", "micro", "binary"), (summed(pooled).item(),))
        return ExtraColumn(Column(name, name.upper()), values, footer)

    def _row_title(self, has_table: bool) -> str:
        if self._options.by_group:
            return "Group"
        if self._tally.spec.is_multilabel:
            return "Label"
        return "Class" if has_table else "Figure"

    def _notes(self, within_groups: str | None) -> list[str]:
        options, classes = self._options, self._tally.spec.reported
        average = within_groups or options.average
        notes = notes_on_averages(classes, self._pooled, average, self._exclude, options.by_group)
        if options.gap:
            allowance = (
                "" if options.request is None else " Its interval allows for the number of groups."
            )
            notes.append(f"gap: the highest group less the lowest.{allowance}")
            notes.append("ratio: the lowest group over the highest.")
        return notes + self._figures.notes()


def _within_groups(measure: Measure, average: str, exclude: Exclude) -> Measure:
    key, title = measure.column
    return measure.averaged(average, exclude)._replace(column=Column(key, f"{title} ({average})"))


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
        other = Hint(", or for the mean of both {}", 'average="macro"', "macro")
        raise InputError(*parts_of(error), other) from None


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

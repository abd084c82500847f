"""Where a model is worse: the search as users call it, and its report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cmcore._analyses.slices.data import by_group, is_table, of_files, of_frame
from cmcore._analyses.slices.influence import MetricOfCells, MetricOfScores
from cmcore._analyses.slices.search import FoundSlices, SlicedSamples, search
from cmcore._core.options import FilePath, Resampled, as_count, check_options, one_or_several
from cmcore._core.pickling import exported_from
from cmcore._core.spec import changed
from cmcore._core.tally import Tally, empty_tally
from cmcore._display.by_class import notes_on_averages
from cmcore._display.figures import Figures, Measure, as_figure, measures_for
from cmcore._display.report import MOST_ROWS, WORST_ROWS, Column, Report, Row
from cmcore._display.text import assumptions
from cmcore._files.opening import ReadingOptions, open_files
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._stats.evaluators import one_table
from cmcore._stats.intervals import Request
from cmcore.metrics._calls import MetricLike
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._outcomes import summary_of

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


_OF_COUNTING = (
    "num_classes",
    "labels",
    "positive",
    "threshold",
    "score_type",
    "catch_all",
    "ignore_index",
    "on_invalid",
)


@exported_from("cmcore")
def slices(
    data: Any,
    pred: str | None = None,
    true: str | Sequence[str] | None = None,
    by: str | Sequence[str] = (),
    metric: MetricLike | None = None,
    depth: int = 2,
    min_support: int = 30,
    *,
    score: str | None = None,
    average: Average = None,
    exclude: Exclude = (),
    count: str | None = None,
    group: str | None = None,
    over: Resampled = None,
    level: float = 0.95,
    digits: int = 3,
    **options: Any,
) -> SliceReport:
    """Searches some columns, and their pairs, for where the model is worse than elsewhere.

    Rows come by the strength of that evidence, with a p-value corrected for the number of slices.

    Args:
        data: a frame, a dict of columns, or files as in `read`.
        pred: the name of the column of predictions.
        true: that of the targets.
        by: those to slice by. Numbers and dates with over 12 values are cut into up to 4 bins, and
            missing values are a slice of their own.
        metric: a name or a function of `Outcomes`; accuracy by default.
        depth: how many columns a slice may combine.
        min_support: the fewest samples of a slice.
        score: in place of `pred`, the column of the positive class's scores. The metric is then
            "roc_auc" by default, or "log_loss" or "brier".
        exclude: classes to leave out of the average.
        average: for a metric by class. By default it is the positive one's of two classes, and
            otherwise the macro average.
        count: the column of how many samples each row stands for.
        group: the column of patients or the like. With `over`, as in `ConfusionMatrix.interval`,
            it says what the p-values and intervals take as independent.
        options: `labels`, `positive`, `threshold`, `score_type`, `catch_all`, `ignore_index` and
            `on_invalid` as in `ConfusionMatrix`; for files also those of `read`, such as
            `truth` and `where`.

    >>> site, guess = ["north"] * 40 + ["south"] * 40, [0] * 20 + [1] * 60
    >>> found = slices({"site": site, "guess": guess, "y": [1] * 80}, "guess", "y", by="site")
    >>> found.to_dict()["difference/site=north"]
    -0.5
    """
    check_options(
        "slices", options, _OF_COUNTING if is_table(data) else _OF_COUNTING + ReadingOptions._fields
    )
    depth, min_support = as_count(depth, "depth"), as_count(min_support, "min_support")
    if (pred is None) == (score is None) or true is None:
        raise TypeError("slices needs true=, and either pred= or score=")
    request, roles = (
        Request(level, over),
        {"pred": pred, "score": score, "true": true, "count": count},
    )
    names = list(dict.fromkeys(one_or_several(by)))
    if not names:
        raise ValueError("by must name a column at least")
    if is_table(data):
        tally, samples = of_frame(data, roles, names, options, group)
    else:
        reading = ReadingOptions(
            **{x: options.pop(x) for x in ReadingOptions._fields if x in options}
        )
        columns = names if group is None else [*names, group]
        with open_files(data, roles | {"by": columns}, options, reading) as tables:
            tally, samples = of_files(tables, options, has_group=group is not None)
    request = request.settled(tally if samples.group is None else by_group(tally, samples))
    samples = samples if request.over == "groups" else samples._replace(group=None)
    [measure] = measures_for(tally.spec, metric or ("accuracy" if score is None else "roc_auc"))
    measure = measure._replace(metric=tally.spec.kind.prepared(tally, measure.metric))
    if measure.has_class_axis(summary_of(tally)):
        usual = "macro" if one_or_several(exclude) else MATRIX.usual_average(tally.spec)
        measure = measure.averaged(average or usual, exclude)
    measure.metric.check_can_differ(tally.spec)
    of_cells = (MetricOfCells if score is None else MetricOfScores)(tally, measure.metric)
    found = search(samples, of_cells, depth, min_support)
    return slice_report(tally, samples, measure, found, request, digits, min_support)


class SliceReport(Report):
    """What `cmcore.slices` gives: a `Report` with a row for each slice, which can be drawn too."""

    def to_pandas(self) -> pandas.DataFrame:
        """With the columns slice, support, value, low, high, difference and p."""
        frame = super().to_pandas().reset_index()
        return frame.reindex(columns=["slice", *self._record(Row("", [(0, 0, 0), (0,), (0,)]))])

    def plot(
        self,
        n: int = 15,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws the first `n` slices with their intervals, beside the figure of all samples."""
        from cmcore._analyses.slices.plot import draw_slices

        rows = [row for row in self._rows if not math.isnan(row.figures[0][0])][: as_count(n, "n")]
        [(column, overall)] = self._overall.items()
        return draw_slices(rows, column.title, overall[0], self._notes[0], title, (ax, path, show))

    def _record(self, row: Row) -> dict[str, float]:
        keys = "support", "value", "low", "high", "difference", "p"
        figures = [x for figure in row.figures for x in figure]
        return dict(zip(keys, [row.support or 0, *figures], strict=True))

    def _shortened(self) -> Report:
        return (
            self if len(self._rows) <= MOST_ROWS else self._first(WORST_ROWS, "to_pandas() has all")
        )

    def _first(self, rows: int, cure: str) -> Report:
        if len(self._rows) <= rows:
            return self
        note = f"The first {rows:,} of {len(self._rows):,} slices; {cure}."
        return replace(self, _rows=self._rows[:rows], _notes=[*self._notes, note])


def slice_report(
    tally: Tally,
    samples: SlicedSamples,
    measure: Measure,
    found: FoundSlices,
    request: Request,
    digits: int,
    min_support: int,
) -> SliceReport:
    whole, size = summary_of(tally), max(len(found.names), 1)
    by_slice = empty_tally(changed(tally.spec, groups=size)).with_chunks([found.cells])
    outcomes = summary_of(by_slice, True)
    figures = Figures(tally if samples.group is None else by_group(tally, samples), request)
    if samples.group is not None:
        parts = [by_group(tally, samples, samples.is_in(*x)) for x in found.members]
        values = np.array([Figures(x, request).of(measure, summary_of(x)) for x in parts])
    elif measure.metric.definition is None:  # a user's function need not handle a leading axis
        values = np.array([figures.of(measure, one_table(outcomes, (x,))) for x in range(size)])
    else:
        values = figures.of(measure, outcomes)
    if measure.metric.definition is not None:
        values[measure.metric.is_undefined(outcomes)[: len(values)]] = np.nan
    supports = np.bincount(found.cells.table, found.cells.amount, size).astype(np.int64).tolist()
    differences = found.differences.tolist()
    lines = zip(found.names, values, differences, found.p.tolist(), supports, strict=False)
    rows = [Row(name, [as_figure(x), (gap,), (p,)], support) for name, x, gap, p, support in lines]
    average = None if measure.metric.is_of_scores else measure.metric.average
    exclude = measure.metric.options.get("exclude", ())
    title = measure.column.title + ("" if average in (None, "binary") else f" ({average})")
    overall = {measure.column._replace(title=title): as_figure(figures.of(measure, whole))}
    said = [
        *notes_on_averages(tally.spec.reported, whole, average, exclude, False),
        *assumptions(tally.spec),
    ]
    notes = [
        " ".join([f"Slices of at least {min_support:,} samples.", *said]),
        "Difference: from all other samples. A pair is listed only if it says more than its parts.",
        "p: that a slice is so much worse by chance, with Holm's correction for the "
        f"{found.tested:,} tried.",
        "The intervals have no such correction, so the first slices look worse than they are.",
    ]
    columns = [Column("value", title), Column("difference", "Difference"), Column("p", "p")]
    return SliceReport(
        "Slice",
        columns,
        rows,
        _overall=overall,
        _counts=figures.counts(tally.cells.amounts.sum().item()),
        _digits=digits,
        _notes=notes + [x for x in figures.notes() if x not in said],
    )

"""The report of the slices where a model is worse."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cmcore._display.assumptions import assumptions
from cmcore._display.reports.by_class import notes_on_averages
from cmcore._display.reports.figures import Figures, Measure, as_figure
from cmcore._display.reports.report import MOST_ROWS, WORST_ROWS, Column, Report, Row
from cmcore._model.options import FilePath, as_count
from cmcore._model.presets import changed
from cmcore._model.public_paths import exported_from
from cmcore._model.tally import Tally, empty_tally
from cmcore._statistics.intervals import Request
from cmcore._statistics.reckoners import one_table
from cmcore._statistics.slice_search import FoundSlices
from cmcore.metrics._from_counts import outcomes_of_tally

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


@exported_from("cmcore")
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
        from cmcore._display.plots.slices import draw_slices

        rows = [row for row in self._rows if not math.isnan(row.figures[0][0])][: as_count(n, "n")]
        [(column, overall)] = self._overall.items()
        return draw_slices(rows, column.title, overall[0], self._notes[0], title, (ax, path, show))

    def _record(self, row: Row) -> dict[str, float]:
        keys = "support", "value", "low", "high", "difference", "p"
        return dict(
            zip(
                keys,
                (row.support or 0, *(x for figure in row.figures for x in figure)),
                strict=True,
            )
        )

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
    measure: Measure,
    found: FoundSlices,
    request: Request,
    digits: int,
    min_support: int,
) -> SliceReport:
    whole, size = outcomes_of_tally(tally), max(len(found.names), 1)
    by_slice = (
        empty_tally(changed(tally.spec, groups=size))
        .with_chunks([found.cells])
        .with_sides_of(tally)
    )
    figures, outcomes = Figures(by_slice, request, warns=False), outcomes_of_tally(by_slice, True)
    if measure.metric.definition is None:  # a user's function need not handle a leading axis
        values = np.array([figures.of(measure, one_table(outcomes, (x,))) for x in range(size)])
    else:
        values = figures.of(measure, outcomes)
        values[measure.metric.is_undefined(outcomes)] = np.nan
    lines = zip(
        found.names,
        values,
        found.differences.tolist(),
        found.p.tolist(),
        outcomes.support.sum(-1).tolist(),
        strict=False,
    )
    rows = [Row(name, [as_figure(x), (gap,), (p,)], support) for name, x, gap, p, support in lines]
    average = measure.metric.average
    title = measure.column.title + f" ({average})" * (average not in (None, "binary"))
    overall = {measure.column._replace(title=title): as_figure(figures.of(measure, whole))}
    said = [
        *notes_on_averages(tally.spec.reported, whole, average, (), False),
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
        _counts=figures.counts(whole.support.sum().item()),
        _digits=digits,
        _notes=notes + [x for x in figures.notes() if x not in said],
    )

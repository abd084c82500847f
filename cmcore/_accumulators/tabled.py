"""What accumulators with a row for each class or label share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cmcore._accumulators.base import Accumulator, _ByLabel, _Labels
from cmcore._accumulators.showing import as_html, as_text
from cmcore._display.figures import Metrics
from cmcore._display.report import Report
from cmcore._display.reporting import DEFAULT_METRICS, Wishes, build_report
from cmcore._model.arrays import HostArray
from cmcore._model.options import Resampled
from cmcore._statistics.intervals import Request
from cmcore.metrics._define import Average, Exclude


class Tabled(Accumulator[_ByLabel, _Labels]):
    plot: Callable[..., Any]

    def report(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = "samples",
    ) -> Report:
        """A table of metrics, to print or convert.

        Args:
            metrics: names, functions of `Outcomes` (use `functools.partial` for options), or a
                mapping from headings to those. Overall metrics go above the table. For boxes and
                spans, the default has F1 in place of specificity.
            digits: decimals in the text forms.
            sort_by: a column's name, for the worst rows first; "support" for the largest first.
            intervals: adds confidence intervals, at `level` and `over` samples or groups.
            by_group: a row for each group in place of each class.
            average: the one to show. By default macro and weighted, and macro within groups;
                for boxes and spans, micro and macro, and micro within groups.
            exclude: classes to leave out of averages.
        """
        request = Request(level, over) if intervals else None
        with self._holder.reading() as tally:
            return build_report(
                tally, Wishes(metrics, digits, sort_by, request, by_group, average, exclude)
            )

    def summary(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = "samples",
    ) -> None:
        """Prints the accuracy and the table of `report`: of over 100 rows, the 20 worst."""
        request = Request(level, over) if intervals else None
        wishes = Wishes(metrics, digits, sort_by, request, by_group, average, exclude)
        with self._holder.reading() as tally:
            table = build_report(tally, wishes, only_worst=True)
        print(table)

    def to_image(self, **plot_options: Any) -> HostArray:
        """What `plot` draws, as a uint8 array of shape (height, width, 3). No figure stays open."""
        from cmcore._display.plots.canvas import OFF_SCREEN, pixels_of

        if taken := plot_options.keys() & {"ax", "path", "show"}:
            raise TypeError(f"to_image draws on a figure of its own; for {min(taken)}, use plot")
        return pixels_of(self.plot(path=OFF_SCREEN, **plot_options))

    def __repr__(self) -> str:
        return as_text(self._holder, type(self).__name__)

    def _repr_html_(self) -> str:
        return as_html(self._holder, type(self).__name__)

"""The methods that show counts to people. matplotlib is imported only when one of them draws."""

from __future__ import annotations

import contextlib
import html
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from cmcore._arrays import Array
from cmcore._operations import most_confused
from cmcore._outcomes import in_layout, pooled
from cmcore._plots import FilePath
from cmcore._preview import SHOWN, axis_names, preview_columns, preview_matrix
from cmcore._readable import Readable
from cmcore._report import Report
from cmcore._reporting import DEFAULT_METRICS, Metrics, build_report
from cmcore._spec import Rows, check_choice
from cmcore._tables import Table
from cmcore.metrics._define import needs_dense_store
from cmcore_backends import adapter_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

Over: TypeAlias = Literal["true", "pred", "all"]


class Reportable(Readable):
    def report(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
    ) -> Report:
        """A table of metrics, to print or convert.

        Args:
            metrics: names, functions of `Outcomes` (use `functools.partial` for options), or a
                mapping from headings to those. Overall metrics go above the table.
            digits: decimals in the text forms.
            sort_by: a column's name, for the worst rows first; "support" for the largest first.
            intervals: adds 95% confidence intervals.
            by_group: a row for each group in place of each class.
        """
        return build_report(self._checked_tally(), metrics, digits, sort_by, intervals, by_group)

    def summary(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
    ) -> None:
        """Prints the accuracy and the table of `report`: of over 100 rows, the 20 worst."""
        print(repr(self.report(metrics, digits, sort_by, intervals, by_group=by_group)))

    @abstractmethod
    def _preview(self) -> Table: ...

    def _heading(self) -> str:
        spec = self._spec
        facts = [f"{spec.reported.size:,} {'labels' if spec.kind == 'multilabel' else 'classes'}"]
        if spec.kind == "matrix" and spec.groups is not None:
            facts.append(f"{spec.groups.size:,} groups pooled")
        if self._is_placed:
            adapter, device = self._location()
            facts.append(adapter.name + (f" on {device}" if device else ""))
        return f"{type(self).__name__}: {', '.join(facts)}"

    def _shown(self) -> Table | None:
        # Counts may be traced, on the meta device, or on one that has failed.
        with contextlib.suppress(Exception):
            sides = {"ignored": self.ignored, "invalid": self.invalid}
            left_out = ", ".join(f"{count:,} {side}" for side, count in sides.items() if count)
            below = [f"Not counted: {left_out}."] if left_out else []
            return self._preview()._replace(above=[self._heading()], below=below)
        return None

    def __repr__(self) -> str:
        table = self._shown()
        return (
            f"<{type(self).__name__}: counts not readable here>"
            if table is None
            else table.to_text()
        )

    def _repr_html_(self) -> str:
        table = self._shown()
        return html.escape(repr(self)) if table is None else table.to_html()


class Drawable(Reportable):
    def _need_cells(self, purpose: str) -> None:
        if self._spec.store != "dense":
            raise needs_dense_store(purpose)

    def to_numpy(self, rows: Rows | None = None) -> Array:
        """An exact copy of the counts: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        self._need_cells("this output")
        host = adapter_named("numpy")
        matrix = pooled(host, self._spec, self._checked_tally().cells)
        return np.ascontiguousarray(in_layout(host, matrix, rows or self._spec.rows))

    def to_pandas(self) -> Any:
        """The matrix as a DataFrame whose axes are named "predicted" and "true"."""
        import pandas

        index, columns = (pandas.Index(self.labels, name=n) for n in axis_names(self._spec.rows))
        return pandas.DataFrame(self.to_numpy(), index=index, columns=columns)

    def _preview(self) -> Table:
        spec = self._spec
        corner = self._exact(
            lambda ops, cells: pooled(ops, spec, cells[:, :SHOWN, :SHOWN]),
            on_host=True,
            checked=False,
        )
        if spec.store == "classwise":
            return preview_columns(
                spec.classes, "Class", dict(zip(("TP", "FP", "FN"), corner, strict=True))
            )
        return preview_matrix(spec.classes, spec.rows, corner if spec.rows == "pred" else corner.T)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        normalize: Over | None = None,
        values: Literal["count", "share", "both"] | None = None,
        margins: bool = False,
        cmap: str | Colormap = "Blues",
        log: bool = False,
        top: int | None = None,
        order: Literal["cluster"] | None = None,
    ) -> Axes:
        """Draws the matrix as a heat map, and returns the axes.

        Args:
            ax: where to draw. By default, a new figure sized to fit.
            path: a file to save the figure to.
            show: whether to show it. By default, if there is a screen and no `ax` or `path`.
            normalize: colours cells by their share of their true or predicted class, or of all.
            values: what cells say. By default counts, or shares with `normalize`. Shares without
                `normalize` are of the true class.
            margins: adds totals, recall and precision along the edges.
            cmap: a matplotlib colour map.
            log: a logarithmic colour scale.
            top: shows only this many classes, those of the largest errors.
            order: "cluster" puts classes that are mistaken for each other side by side.
        """
        from cmcore._plots.matrices import draw_matrix
        from cmcore._plots.selection import select

        by_true = self.to_numpy("true")
        view = select(self._spec, by_true, top, order)
        return draw_matrix(view, by_true, normalize, values, margins, cmap, log, (ax, path, show))

    def plot_errors(
        self,
        n: int = 10,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
    ) -> Axes:
        """Draws the `n` largest confusions as bars. The other arguments are as in `plot`."""
        from cmcore._plots.errors import draw_errors

        confusions = most_confused(self._spec.classes, self.to_numpy("true"), n)
        return draw_errors(confusions, self._spec.weighted, (ax, path, show))


def plot_difference(
    a: Drawable,
    b: Drawable,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    normalize: Over | None = None,
    cmap: str | Colormap = "RdBu",
    top: int | None = None,
    order: Literal["cluster"] | None = None,
) -> Axes:
    """Draws `b` minus `a`, two confusion matrices of the same classes, in the layout of `a`.

    With `normalize` it compares shares, which suits test sets of different sizes. The other
    arguments are as in `ConfusionMatrix.plot`.
    """
    from cmcore._plots.matrices import draw_difference
    from cmcore._plots.selection import select, shares_of

    if not isinstance(a, Drawable) or not isinstance(b, Drawable):
        raise TypeError("plot_difference takes two ConfusionMatrix objects")
    mine, theirs = a._spec.classes, b._spec.classes
    if mine != theirs:
        raise ValueError(
            f"a and b have different classes ({mine.describe()} and {theirs.describe()})"
        )
    change = shares_of(b.to_numpy("true"), normalize) - shares_of(a.to_numpy("true"), normalize)
    view = select(a._spec, np.abs(change), top, order)
    return draw_difference(view, change, normalize, cmap, (ax, path, show))

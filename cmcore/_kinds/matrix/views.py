"""The methods that show or convert a matrix, which boxes and spans have too."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.cells import Cells
from cmcore._core.classes import Classes, Label
from cmcore._core.options import FilePath, Over, Rows, Skip, as_count, check_choice
from cmcore._core.samples import Samples, by_confidence
from cmcore._core.spec import Spec
from cmcore._core.tally import in_layout, left_out
from cmcore._core.tracing import runs_as_written
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._display.explorer.page import PageOptions, matrix_page
from cmcore._display.shown_classes import select
from cmcore._display.text import TextTable, assumptions, axis_names, format_count
from cmcore._engine.holder import reading_all
from cmcore._engine.reads import is_readable
from cmcore._kinds.base import Accumulator
from cmcore._kinds.matrix.kind import collapsed
from cmcore.metrics._define import divide
from cmcore.metrics._over_cells import Confusion, most_confused

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


SHOWN = 10
_NAME_LENGTH = 20
_MORE = "..."


class DrawnAccumulator(Accumulator, ABC):
    """One that has a picture, and whose `repr` is the corner of a table."""

    @abstractmethod
    def _table_of(self, corner: HostArray) -> TextTable:
        """From the first rows and columns of the first tables."""

    def __repr__(self) -> str:
        table = self._corner()
        if table is None:
            return f"<{type(self).__name__}: counts not readable here>"
        return table.to_text()

    def _repr_html_(self) -> str:
        table = self._corner()
        return html.escape(repr(self)) if table is None else table.to_html()

    def _corner(self) -> TextTable | None:
        """None for counts that are traced, on the meta device, or on a device that has failed."""
        holder = self._holder
        with holder.guard():
            backend, device = holder.location()
            try:
                if not (holder.store.is_read_on_host() or is_readable(holder.store.state())):
                    return None
                corner, sides = holder.exact(corner_of, to_host=True, checked=False), holder.sides()
            except RuntimeError:
                return None
            where = None
            if holder.is_placed:
                where = f"{backend.name} on {device}" if device else backend.name
            return with_facts(
                self._table_of(corner), holder.spec, type(self).__name__, where, left_out(sides)
            )

    def to_image(self: Any, **plot_options: Any) -> HostArray:
        """What `plot` draws, as a uint8 array of shape (height, width, 3). No figure stays open."""
        from cmcore._display.canvas import OFF_SCREEN, pixels_of

        if taken := plot_options.keys() & {"ax", "path", "show"}:
            raise TypeError(f"to_image draws on a figure of its own; for {min(taken)}, use plot")
        return pixels_of(self.plot(path=OFF_SCREEN, **plot_options))


class SquareAccumulator(DrawnAccumulator):
    """One matrix of predicted by true classes, for each group."""

    def _table_of(self, corner: HostArray) -> TextTable:
        spec = self._spec
        if spec.is_classwise:
            columns = dict(zip(("TP", "FP", "FN"), corner[0], strict=True))
            return table_of_columns(spec.reported, "Class", columns)
        return matrix_table(spec.reported, spec.rows, in_layout(HOST_OPS, corner[0], spec.rows))

    @property
    def num_classes(self) -> int:
        """How many classes there are, a catch-all or the background included."""
        return self._spec.reported.size

    @property
    def rows(self) -> Rows:
        """What the rows of every matrix output stand for: "pred" or "true"."""
        return self._spec.rows

    @property
    def matrix(self) -> Array:
        """A snapshot of the counts, as an array of their framework on their device."""
        return self._holder.exact(_pooled)

    @runs_as_written
    def normalized(self, over: Over) -> Array:
        """Each cell's share of its true class, its predicted class, or all samples."""
        check_choice("over", over, ("true", "pred", "all"))
        self._holder.options.check_whole("normalized")

        def shares(spec: Spec, cells: Cells) -> Array:
            ops, axis = cells.ops, (0, 1) if over == "all" else int(over == spec.rows)
            counts = ops.as_float(_pooled(spec, cells))
            return divide(ops, counts, ops.xp.sum(counts, axis=axis, keepdims=True), 0.0)

        return self._holder.measure(shares)

    def collapse(self, merged: Mapping[str, Label | Iterable[Label]]) -> Self:
        """A matrix in which each entry's classes are one. Other classes follow, as they were."""
        self._spec.check_whole("collapse")
        return self._over(self._rearranged(lambda tally: collapsed(tally, merged)))

    def _samples_behind(
        self, true: Label | None, predicted: Label | None, n: int | None
    ) -> Samples:
        """Those of a cell, a row or a column, the most confident first."""
        spec, kept = self._spec, self._kept_samples()
        is_wanted, classes = np.ones(kept.ids.size, bool), spec.reported
        for label, step in ((true, 1), (predicted, classes.size)):
            if label is not None:
                is_wanted &= kept.cells[:, 0] // step % classes.size == classes.position(label)
        order = by_confidence(kept.scores[is_wanted, 0], spec.score_thresholds)
        return kept.at(
            np.flatnonzero(is_wanted)[order[: None if n is None else as_count(n, "n", 0)]]
        )

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest errors, as (true, predicted, count), largest first."""
        with self._holder.reading() as tally:
            return most_confused(self._spec.reported, tally.whole("most_confused"), n)

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of the counts: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            matrix = tally.whole("this output").pooled().dense()[0]
            return np.array(in_layout(HOST_OPS, matrix, rows or self._spec.rows), order="C")

    def to_scipy(self, rows: Rows | None = None) -> Any:
        """The cells that occur, as a `scipy.sparse.csr_array`."""
        from scipy.sparse import csr_array

        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            cells = tally.whole("this output").pooled()
            _, pred, true, amounts = cells.gathered()
        places = (pred, true) if (rows or self._spec.rows) == "pred" else (true, pred)
        return csr_array((amounts, places), cells.shape[1:])

    def to_pandas(self) -> pandas.DataFrame:
        """The matrix as a DataFrame whose axes are named "predicted" and "true"."""
        import pandas

        index, columns = (pandas.Index(self.labels, name=n) for n in axis_names(self._spec.rows))
        return pandas.DataFrame(self.to_numpy(), index=index, columns=columns)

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
        title: str | None = None,
        vmax: float | None = None,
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
            title: in place of "Confusion matrix".
            vmax: where the colours end. By default at the largest cell, and among over 40
                classes at the largest error.
        """
        from cmcore._display.heatmap import draw
        from cmcore._display.matrix_plots import Look, matrix_picture

        with self._holder.reading() as tally:
            view = select(self._spec, tally.whole("plot").pooled(), top, order)
            picture = matrix_picture(view, normalize, values, margins, Look(cmap, title, vmax, log))
        return draw(picture, view.spec, (ax, path, show))

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        baseline: Accumulator | None = None,
        preview: Preview | None = None,
        title: str = "Confusion matrix",
        preview_bytes: int = PREVIEW_BYTES,
        group_mean: bool | Skip = False,
    ) -> str:
        """An explorer as one page, which opens offline and also shows in a notebook.

        Args:
            path: a file to write it to.
            baseline: other counts, to show the change from. Classes and groups pair by label.
            preview: with `keep_samples`, a function or mapping from an id to a text, or to an
                image: an array, a Pillow image, a file's bytes or its `pathlib.Path`.
            title: the page's heading.
            preview_bytes: how much previews may add to the page.
            group_mean: adds a table of means over groups, such as cases, as in `report`.
        """
        if baseline is not None and getattr(baseline, "_kind", None) is not self._kind:
            raise TypeError(
                f"these counts and the baseline must be two {type(self).__name__} objects"
            )
        options = PageOptions(title, preview, preview_bytes, group_mean)
        with reading_all([self._holder, (baseline or self)._holder]) as (tally, other):
            return matrix_page(tally, None if baseline is None else other, options, path)

    def plot_errors(
        self,
        n: int = 10,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws the `n` largest confusions as bars. The other arguments are as in `plot`."""
        from cmcore._display.matrix_plots import draw_errors

        return draw_errors(self.most_confused(n), self._spec, title, (ax, path, show))


def _pooled(spec: Spec, cells: Cells) -> Array:
    spec.check_whole("matrix")
    return in_layout(cells.ops, cells.pooled().dense()[0], spec.rows)


def corner_of(spec: Spec, cells: Cells) -> Array:
    """The few cells that are shown, so that only they leave the device."""
    return cells.pooled(spec.tables).corner(SHOWN, SHOWN)


def with_facts(
    table: TextTable, spec: Spec, title: str, where: str | None, left_out: tuple[int, int]
) -> TextTable:
    facts = [f"{spec.reported.size:,} {spec.table_for_each or 'classes'}"]
    if spec.groups is not None:
        facts.append(f"{spec.groups.size:,} groups pooled")
    if where is not None:
        facts.append(where)
    sides = zip(("ignored", "invalid"), left_out, strict=True)
    note = ", ".join(f"{count:,} {side}" for side, count in sides if count)
    below = assumptions(spec) + ([f"Not counted: {note}."] if note else [])
    return table._replace(above=[f"{title}: {', '.join(facts)}"], below=below)


def matrix_table(classes: Classes, rows: Rows, corner: Array) -> TextTable:
    names = _names(classes)
    table = _preview(classes, " \\ ".join(axis_names(rows)), names, corner.tolist())
    if classes.size <= SHOWN:
        return table
    return table._replace(header=[*table.header, _MORE], body=[[*row, _MORE] for row in table.body])


def table_of_columns(classes: Classes, corner: str, columns: dict[str, Array]) -> TextTable:
    rows = [list(row) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]
    return _preview(classes, corner, list(columns), rows)


def _preview(
    classes: Classes, corner: str, header: list[str], rows: list[list[float]]
) -> TextTable:
    body = [
        [name, *map(format_count, row)] for name, row in zip(_names(classes), rows, strict=True)
    ]
    if classes.size > SHOWN:
        body.append([_MORE] * (1 + len(header)))
    return TextTable([corner, *header], body)


def _names(classes: Classes) -> list[str]:
    names = [str(classes.label(position)) for position in range(min(classes.size, SHOWN))]
    return [n if len(n) <= _NAME_LENGTH else n[: _NAME_LENGTH - 3] + _MORE for n in names]

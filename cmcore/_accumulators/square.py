"""What accumulators with one square matrix share: its cells, groups and pictures."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Never, Self

import numpy as np

from cmcore._accumulators import derived
from cmcore._accumulators.holder import reading_both
from cmcore._accumulators.holders import beside
from cmcore._accumulators.tabled import Tabled
from cmcore._backend.registry import ops_for
from cmcore._backend.tracing import runs_as_written
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._display.preview import axis_names
from cmcore._display.selection import change_between, select
from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.cells import Cells, DenseCells
from cmcore._model.classes import Label
from cmcore._model.naming import exported_from
from cmcore._model.options import (
    FilePath,
    Over,
    Rows,
    check_choice,
)
from cmcore._model.state import Tally
from cmcore.metrics._cells import in_layout, pooled
from cmcore.metrics._confusions import Confusion, most_confused
from cmcore.metrics._define import divide
from cmcore.metrics._outcomes import Outcomes

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


class Square(Tabled[Never, Never]):
    @property
    def num_classes(self) -> int:
        """How many classes there are, a catch-all or the background included."""
        return self._spec.reported.size

    @property
    def rows(self) -> Rows:
        """What the rows of every matrix output stand for: "pred" or "true"."""
        return self._spec.rows

    @property
    def groups(self) -> list[Label] | None:
        """The groups' labels, in the order of results with `by_group=True`."""
        return None if self._spec.groups is None else self._spec.groups.labels()

    @property
    def matrix(self) -> Array:
        """A snapshot of the counts, as an array of their framework on their device."""
        self._spec.storage.check_whole("matrix")
        if self._spec.is_sparse:
            return self._holder.native(self.to_numpy())
        return self._holder.exact(
            lambda ops, spec, cells: in_layout(ops, pooled(ops, spec, cells), spec.rows)
        )

    @runs_as_written
    def normalized(self, over: Over) -> Array:
        """Each cell's share of its true class, its predicted class, or all samples."""
        check_choice("over", over, ("true", "pred", "all"))
        self._spec.storage.check_whole("normalized")
        rows = self._spec.rows
        axis = (0, 1) if over == "all" else int(over == rows)

        def shares(outcomes: Outcomes) -> Array:
            ops, matrix = ops_for(outcomes.tp), outcomes.matrix
            matrix = ops.as_float(
                in_layout(ops, matrix.dense()[0], rows) if isinstance(matrix, Cells) else matrix
            )
            return divide(ops, matrix, ops.xp.sum(matrix, axis=axis, keepdims=True), 0.0)

        return self._holder.measure(shares, by_group=False)

    def group(self, label: Label) -> Self:
        """The matrix of one group. Ignored and invalid samples stay with the whole."""
        if self._spec.groups is None:
            raise ValueError("group() needs groups=... in the constructor")
        position = self._spec.groups.position(label, "group")
        return self._derived(lambda tally: derived.one_group(tally, position))

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest errors, as (true, predicted, count), largest first."""
        with self._holder.reading() as tally:
            return most_confused(self._spec.reported, tally.whole("most_confused"), n)

    def _derived(self, derive: Callable[[Tally], Tally]) -> Self:
        with self._holder.reading() as tally:
            new = derive(tally)
        return self._over(beside(self._holder, new))

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of the counts: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            cells = tally.whole("this output").pooled()
            matrix = cells.array[0] if isinstance(cells, DenseCells) else cells.dense()[0]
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
        from cmcore._display.plots.heatmap import draw
        from cmcore._display.plots.matrices import Look, matrix_picture

        with self._holder.reading() as tally:
            view = select(self._spec, tally.whole("plot").pooled(), top, order)
            picture = matrix_picture(view, normalize, values, margins, Look(cmap, title, vmax, log))
        return draw(picture, (ax, path, show))

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        baseline: Square | None = None,
        preview: Preview | None = None,
        title: str = "Confusion matrix",
        preview_bytes: int = PREVIEW_BYTES,
    ) -> str:
        """An explorer as one page, which opens offline and also shows in a notebook.

        Args:
            path: a file to write it to.
            baseline: another model's counts of the same classes, to show the change from.
            preview: with `keep_samples`, a function or mapping from an id to a text, or to an
                image: an array, a Pillow image, a file's bytes or its `pathlib.Path`.
            title: the page's heading.
            preview_bytes: how much previews may add to the page.
        """
        from cmcore._display.explorer.page import Wishes, explorer

        if baseline is not None:
            _check_same_classes(self, baseline, "these counts and the baseline")
        wishes = Wishes(title, preview, preview_bytes)
        with reading_both(self._holder, (baseline or self)._holder) as (tally, other):
            return explorer(tally, None if baseline is None else other, wishes, path)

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
        from cmcore._display.plots.errors import draw_errors

        return draw_errors(self.most_confused(n), self._spec.weighted, title, (ax, path, show))


@exported_from("cmcore")
def plot_difference(
    a: Square,
    b: Square,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    normalize: Over | None = None,
    cmap: str | Colormap = "RdBu",
    top: int | None = None,
    order: Literal["cluster"] | None = None,
    title: str | None = None,
    vmax: float | None = None,
) -> Axes:
    """Draws `b` minus `a`, two confusion matrices of the same classes, in the layout of `a`.

    More hits and fewer errors take the upper end of `cmap`, and the reverse its lower end.
    With `normalize` it compares shares, which suits test sets of different sizes. The other
    arguments are as in `ConfusionMatrix.plot`.
    """
    from cmcore._display.plots.heatmap import draw
    from cmcore._display.plots.matrices import Look, difference_picture

    _check_same_classes(a, b, "a and b")
    with reading_both(a._holder, b._holder) as tallies:
        first, second = (tally.whole("plot_difference").pooled() for tally in tallies)
        change, size_of_change = change_between(first, second, normalize)
    view = select(a._spec, size_of_change, top, order)._replace(cells=change)
    return draw(difference_picture(view, normalize, Look(cmap, title, vmax)), (ax, path, show))


def _check_same_classes(a: Square, b: Square, names: str) -> None:
    if not isinstance(a, Square) or not isinstance(b, Square):
        raise TypeError(f"{names} must be two ConfusionMatrix objects")
    mine, theirs = a._spec.reported, b._spec.reported
    if mine != theirs:
        raise ValueError(
            f"{names} have different classes ({mine.describe()} and {theirs.describe()})"
        )

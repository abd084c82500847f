"""Methods for the kinds that have one square matrix: its cells, its examples and its pictures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from cmcore._backend.tracing import runs_as_written
from cmcore._counting.holder import reading_all
from cmcore._display.corner import axis_names
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._display.shown_classes import select
from cmcore._methods.base import Accumulator
from cmcore._methods.of_tables import kept_samples
from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.cells import Cells
from cmcore._model.classes import Label
from cmcore._model.options import FilePath, Over, Rows, as_count, check_choice
from cmcore._model.rearranging import collapsed
from cmcore._model.samples import Samples, by_confidence
from cmcore._model.spec import Spec
from cmcore.metrics import _confusions
from cmcore.metrics._confusions import Confusion
from cmcore.metrics._define import divide
from cmcore.metrics._from_counts import in_layout

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

_A = TypeVar("_A", bound=Accumulator)


def _pooled(spec: Spec, cells: Cells) -> Array:
    spec.check_whole("matrix")
    return in_layout(cells.ops, cells.pooled().dense()[0], spec.rows)


num_classes: Any = property(
    lambda self: self._spec.reported.size,
    doc="How many classes there are, a catch-all or the background included.",
)
rows: Any = property(
    lambda self: self._spec.rows,
    doc='What the rows of every matrix output stand for: "pred" or "true".',
)
matrix: Array = property(
    lambda self: self._holder.exact(_pooled),
    doc="A snapshot of the counts, as an array of their framework on their device.",
)


@runs_as_written
def normalized(self: Accumulator, over: Over) -> Array:
    """Each cell's share of its true class, its predicted class, or all samples."""
    check_choice("over", over, ("true", "pred", "all"))
    self._holder.options.check_whole("normalized")

    def shares(spec: Spec, cells: Cells) -> Array:
        ops, axis = cells.ops, (0, 1) if over == "all" else int(over == spec.rows)
        counts = ops.as_float(_pooled(spec, cells))
        return divide(ops, counts, ops.xp.sum(counts, axis=axis, keepdims=True), 0.0)

    return self._holder.measure(shares)


def collapse(self: _A, merged: Mapping[str, Label | Iterable[Label]]) -> _A:
    """A matrix in which each entry's classes are one. Other classes follow, as they were."""
    self._spec.check_whole("collapse")
    return self._over(self._rearranged(lambda tally: collapsed(tally, merged)))


def samples_behind(
    self: Accumulator, true: Label | None, predicted: Label | None, n: int | None
) -> Samples:
    """Those of a cell, a row or a column, the most confident first."""
    spec, kept = self._spec, kept_samples(self)
    is_wanted, classes = np.ones(kept.ids.size, bool), spec.reported
    for label, step in ((true, 1), (predicted, classes.size)):
        if label is not None:
            is_wanted &= kept.cells[:, 0] // step % classes.size == classes.position(label)
    order = by_confidence(kept.scores[is_wanted, 0], spec.score_cuts)
    return kept.at(np.flatnonzero(is_wanted)[order[: None if n is None else as_count(n, "n", 0)]])


def most_confused(self: Accumulator, n: int = 10) -> list[Confusion]:
    """The `n` largest errors, as (true, predicted, count), largest first."""
    with self._holder.reading() as tally:
        return _confusions.most_confused(self._spec.reported, tally.whole("most_confused"), n)


def to_numpy(self: Accumulator, rows: Rows | None = None) -> HostArray:
    """An exact copy of the counts: int64, or float64 if weighted."""
    check_choice("rows", rows, (None, "pred", "true"))
    with self._holder.reading() as tally:
        matrix = tally.whole("this output").pooled().dense()[0]
        return np.array(in_layout(HOST_OPS, matrix, rows or self._spec.rows), order="C")


def to_scipy(self: Accumulator, rows: Rows | None = None) -> Any:
    """The cells that occur, as a `scipy.sparse.csr_array`."""
    from scipy.sparse import csr_array

    check_choice("rows", rows, (None, "pred", "true"))
    with self._holder.reading() as tally:
        cells = tally.whole("this output").pooled()
        _, pred, true, amounts = cells.gathered()
    places = (pred, true) if (rows or self._spec.rows) == "pred" else (true, pred)
    return csr_array((amounts, places), cells.shape[1:])


def to_pandas(self: Accumulator) -> pandas.DataFrame:
    """The matrix as a DataFrame whose axes are named "predicted" and "true"."""
    import pandas

    index, columns = (pandas.Index(self.labels, name=n) for n in axis_names(self._spec.rows))
    return pandas.DataFrame(to_numpy(self), index=index, columns=columns)


def plot(
    self: Accumulator,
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
    return draw(picture, view.spec, (ax, path, show))


def to_html(
    self: Accumulator,
    path: FilePath | None = None,
    *,
    baseline: Accumulator | None = None,
    preview: Preview | None = None,
    title: str = "Confusion matrix",
    preview_bytes: int = PREVIEW_BYTES,
) -> str:
    """An explorer as one page, which opens offline and also shows in a notebook.

    Args:
        path: a file to write it to.
        baseline: other counts, to show the change from. Classes and groups pair by label.
        preview: with `keep_samples`, a function or mapping from an id to a text, or to an
            image: an array, a Pillow image, a file's bytes or its `pathlib.Path`.
        title: the page's heading.
        preview_bytes: how much previews may add to the page.
    """
    from cmcore._display.explorer.page import PageWishes, matrix_page

    if baseline is not None and getattr(baseline, "_kind", None) is not self._kind:
        raise TypeError(f"these counts and the baseline must be two {type(self).__name__} objects")
    wishes = PageWishes(title, preview, preview_bytes)
    with reading_all([self._holder, (baseline or self)._holder]) as (tally, other):
        return matrix_page(tally, None if baseline is None else other, wishes, path)


def plot_errors(
    self: Accumulator,
    n: int = 10,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    title: str | None = None,
) -> Axes:
    """Draws the `n` largest confusions as bars. The other arguments are as in `plot`."""
    from cmcore._display.plots.errors import draw_errors

    return draw_errors(most_confused(self, n), self._spec, title, (ax, path, show))

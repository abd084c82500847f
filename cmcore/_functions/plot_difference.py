"""Draws the change from one matrix to another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from cmcore._counting.holder import reading_all
from cmcore._display.shown_classes import change_between, select
from cmcore._methods.base import Accumulator
from cmcore._model.options import FilePath, Over
from cmcore._model.public_paths import exported_from

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


@exported_from("cmcore")
def plot_difference(
    a: Accumulator,
    b: Accumulator,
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

    if not all(isinstance(x, Accumulator) and x._spec.is_square for x in (a, b)):
        raise TypeError("a and b must be two ConfusionMatrix objects")
    if (mine := a._spec.reported) != (theirs := b._spec.reported):
        raise ValueError(
            f"a and b have different classes ({mine.describe()} and {theirs.describe()})"
        )
    with reading_all([a._holder, b._holder]) as tallies:
        first, second = (tally.whole("plot_difference").pooled() for tally in tallies)
        change, size_of_change = change_between(first, second, normalize)
    view = select(a._spec, size_of_change, top, order)._replace(cells=change)
    return draw(
        difference_picture(view, normalize, Look(cmap, title, vmax)), a._spec, (ax, path, show)
    )

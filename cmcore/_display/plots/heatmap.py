"""Draws a square of coloured cells with names, numbers and a colour bar, sized so that all fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from cmcore._display.plots.canvas import Canvas, Destination
from cmcore._display.plots.text import lettering
from cmcore._model.arrays import Array

MOST_WITH_TEXT = 40
_MOST_WITH_EVERY_NAME = 120
_LANDMARKS = 12  # names that are shown among more classes than that
_SMALLEST_POINTS = 5.0
_LINE = 1.6  # the room that a name needs along its axis, in font sizes, when turned by 45°
_CHARACTER = 0.66  # the width of a digit, in font sizes
_FILL = 0.86  # how much of a cell its text may take


class Margin(NamedTuple):
    name: str
    texts: Sequence[str]


class Picture(NamedTuple):
    colours: Array
    block: int  # how many classes each of its pixels stands for
    norm: Normalize
    cmap: str | Colormap
    names: Sequence[str]
    texts: Sequence[Sequence[str]] | None
    title: str
    rows_are_true: bool
    bar_label: str
    bar_text: Callable[[float], str]
    whole_numbers: bool
    right: Sequence[Margin] = ()
    bottom: Sequence[Margin] = ()


def draw(picture: Picture, destination: Destination) -> Axes:
    size, extra = len(picture.names), len(picture.right)
    points = _font_points(size)
    lines = [*(picture.texts or ()), *(m.texts for m in (*picture.right, *picture.bottom))]
    text_extent = max((_extent(text) for line in lines for text in line), default=0.0)
    side = _side_inches(size + extra, points, text_extent)
    cmap = matplotlib.colormaps.get_cmap(picture.cmap)
    canvas = Canvas(destination, side, side)
    ax = canvas.ax

    colours, block = picture.colours, picture.block
    edge = len(colours) * block - 0.5
    image = ax.imshow(
        colours,
        cmap=cmap.with_extremes(bad=cmap(0.0)),  # a log scale masks the zeros
        norm=picture.norm,
        origin="upper",
        aspect="equal",
        extent=(-0.5, edge, edge, -0.5),
        interpolation="nearest" if canvas.is_own or size <= _MOST_WITH_EVERY_NAME else "hanning",
    )
    ax.set(xlim=(-0.5, size + extra - 0.5), ylim=(size + extra - 0.5, -0.5))
    ax.grid(False, which="both")
    ax.minorticks_off()
    _label(ax, picture, side if canvas.is_own else 0)
    _add_colour_bar(canvas, image, picture, side, points)

    names, style = lettering([*picture.names, *(m.name for m in (*picture.bottom, *picture.right))])
    for _ in range(1 if canvas.is_own else 2):  # the names take room from borrowed axes
        _name_ticks(ax, names, size, points, style)
        canvas.settle()
    if _fitting_points(ax, text_extent, points) >= _SMALLEST_POINTS and lines:
        texts = _write_cells(ax, picture, image) + _write_margins(ax, picture)
        fitter = _TextFitter(ax, texts, text_extent, points)
        fitter.fit()
        ax.add_artist(fitter)
    return canvas.finish()


def _font_points(size: int) -> float:
    if size > _MOST_WITH_EVERY_NAME:
        return 9
    return 10 if size <= 12 else 9 if size <= 20 else 8 if size <= MOST_WITH_TEXT else 6


def _extent(text: str) -> float:
    """The longer side of a cell's text, in font sizes."""
    lines = text.split("\n")
    widths = [len(line) + 0.5 * sum(map(line.count, "%M<>+\N{MINUS SIGN}")) for line in lines]
    return max(_CHARACTER * max(widths), 1.25 * len(lines))


def _side_inches(cells: int, points: float, text_extent: float) -> float:
    if cells > _MOST_WITH_EVERY_NAME:
        return 7.0  # at 150 dpi, a pixel for each of 1,024 cells
    cell_points = points * max(_LINE * 1.02, text_extent / _FILL * 1.08)
    return max(cells * cell_points / 72, min(2.2 + 0.2 * cells, 5.5))


def _label(ax: Axes, picture: Picture, side: float) -> None:
    scale = max(1.0, side / 8)
    of_rows, of_columns = "Predicted Labels", "True Labels"
    if picture.rows_are_true:
        of_rows, of_columns = of_columns, of_rows
    ax.set_xlabel(of_columns, fontsize=11 * scale)
    ax.set_ylabel(of_rows, fontsize=11 * scale)
    ax.set_title(picture.title, fontsize=12 * scale, pad=8 * scale)


def _add_colour_bar(
    canvas: Canvas, image: Any, picture: Picture, side: float, points: float
) -> None:
    if canvas.is_own:
        width = min(0.12 + side / 80, 0.3) / side
        bar = canvas.figure.colorbar(image, canvas.figure.add_axes((1 + width, 0, width, 1)))
    elif canvas.figure.get_constrained_layout():  # it makes room for an inset as for a label
        bar = canvas.ax.figure.colorbar(image, canvas.ax.inset_axes((1.04, 0, 0.045, 1)))
    else:
        bar = canvas.ax.figure.colorbar(image, ax=canvas.ax, fraction=0.046, pad=0.04)
    if isinstance(picture.norm, LogNorm):
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=picture.whole_numbers)
    bar.formatter = FuncFormatter(lambda value, _: picture.bar_text(value))
    points = max(points, 9, side if canvas.is_own else 0)
    bar.ax.tick_params(labelsize=points)
    bar.set_label(picture.bar_label, fontsize=points)


def _cell_points(ax: Axes) -> float:
    corners = ax.transData.transform([(0, 0), (1, 1)])
    return float(np.abs(corners[1] - corners[0]).min() * 72 / ax.figure.dpi)


def _name_ticks(
    ax: Axes, names: list[str], size: int, points: float, style: dict[str, Any]
) -> None:
    ax.apply_aspect()
    room = _cell_points(ax) / _LINE
    step = 1
    if room < _SMALLEST_POINTS:
        points = min(points, 8)
        most = size if size <= _MOST_WITH_EVERY_NAME else _LANDMARKS
        steps = (base * 10**power for power in range(6) for base in (1, 2, 5))
        step = next(step for step in steps if step * room >= 1.5 * points and size <= most * step)
    extra = (len(names) - size) // 2 if step == 1 else 0
    shown = list(range(0, size, step))
    ticks, labels = [*shown, *range(size, size + extra)], [names[position] for position in shown]
    style = style | {"fontsize": min(points, room * step)}
    turned: dict[str, Any] = {
        "rotation": 45,
        "ha": "right",
        "rotation_mode": "anchor",
        "va": "center",
    }
    ax.set_yticks(ticks, labels + names[size : size + extra], **style)
    ax.set_xticks(ticks, labels + names[size + extra : size + 2 * extra], **style, **turned)
    ax.tick_params(length=2.5)
    ax.tick_params(axis="x", pad=2 + 0.35 * style["fontsize"])


def _fitting_points(ax: Axes, text_extent: float, points: float) -> float:
    return min(points, _FILL * _cell_points(ax) / max(text_extent, 1))


def _write(ax: Axes, row: int, column: int, text: str, colour: str) -> Text:
    style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "in_layout": False}
    if "\n" in text:
        style["va"] = "center"
    return ax.text(column, row, text, color=colour, usetex=False, **style)


def _write_cells(ax: Axes, picture: Picture, image: Any) -> list[Text]:
    if picture.texts is None:
        return []
    rgba = image.to_rgba(picture.colours)
    rgb = rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:]
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    luminance = linear @ [0.2126, 0.7152, 0.0722]
    is_dark = (luminance + 0.05) ** 2 < 1.05 * 0.05  # where white has more contrast than black
    return [
        _write(ax, row, column, text, "white" if is_dark[row, column] else "black")
        for row, line in enumerate(picture.texts)
        for column, text in enumerate(line)
    ]


def _write_margins(ax: Axes, picture: Picture) -> list[Text]:
    size, extra = len(picture.names), len(picture.right)
    if not extra:
        return []
    ax.add_patch(Rectangle((-0.5, -0.5), size + extra, size + extra, color="0.93", zorder=-1))
    ax.add_patch(Rectangle((-0.5, -0.5), size, size, fill=False, edgecolor="black", linewidth=0.8))
    texts = []
    for offset, (right, bottom) in enumerate(zip(picture.right, picture.bottom, strict=True), size):
        texts += [_write(ax, row, offset, text, "black") for row, text in enumerate(right.texts)]
        texts += [_write(ax, offset, col, text, "black") for col, text in enumerate(bottom.texts)]
    return texts


class _TextFitter(Artist):
    """Fits the cells' text before each drawing: a window or a layout may have resized them."""

    zorder = -2

    def __init__(self, ax: Axes, texts: list[Text], text_extent: float, points: float) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._texts, self._text_extent, self._points = ax, texts, text_extent, points
        self._fitted: float | None = None

    def fit(self) -> None:
        points = round(_fitting_points(self._ax, self._text_extent, self._points), 1)
        if points != self._fitted:  # otherwise a size that the user has set stays
            self._fitted = points
            for text in self._texts:
                text.set_fontsize(max(points, _SMALLEST_POINTS))
                text.set_visible(points >= _SMALLEST_POINTS)

    def draw(self, renderer: Any) -> None:
        self.fit()

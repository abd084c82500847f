"""Draws a heat map, with numbers that follow its size and its colours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import TextPath
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from cmcore._core.arrays import Array
from cmcore._core.spec import Spec
from cmcore._display.canvas import Canvas, Destination, lettering, set_title

MOST_WITH_TEXT = 40
MOST_WITH_EVERY_NAME = 120

_LANDMARKS = 12  # names that are shown among more classes than that
_LINE = 1.6  # the room that a name needs along its axis, in font sizes, when turned by 45°
_CHARACTER = 0.66  # the width of a digit, in font sizes
_NAMES_SHARE = 0.65  # the most room for names, beside a square of 1
_MARK_COLOUR, _NAMED_MARKS = "#d94801", 5

SMALLEST_POINTS = 5.0
FILL = 0.86  # how much of a cell its text may take
_FAINT = 0.35  # the opacity of a zero


class Margin(NamedTuple):
    name: str
    texts: Sequence[str]


class Marks(NamedTuple):
    """The largest errors, in falling order, where cells are too small to be seen."""

    rows: Array
    columns: Array
    amounts: Array
    say: Callable[[float], str]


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
    corner: Sequence[str] = ()  # along the diagonal of the margins
    marks: Marks | None = None


def draw(picture: Picture, spec: Spec, destination: Destination) -> Axes:
    size, extra = len(picture.names), len(picture.right)
    points = _font_points(size)
    lines = [*(picture.texts or ()), *(m.texts for m in (*picture.right, *picture.bottom))]
    lines += [picture.corner] if picture.corner else []
    names, style = lettering([*picture.names, *(m.name for m in (*picture.bottom, *picture.right))])
    text_extent = max((_extent(text) for line in lines for text in line), default=0.0)
    side = _side_inches(size + extra, points, text_extent)
    side = max(side, 0.55 * points * max(map(len, names)) / 72 / _NAMES_SHARE)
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
        interpolation="nearest" if canvas.is_own or size <= MOST_WITH_EVERY_NAME else "hanning",
    )
    ax.set(xlim=(-0.5, size + extra - 0.5), ylim=(size + extra - 0.5, -0.5))
    ax.grid(False, which="both")
    ax.minorticks_off()
    _label(ax, picture, side if canvas.is_own else 0)
    canvas.note(spec)
    _add_colour_bar(canvas, image, picture, side, points)
    if picture.marks is not None:
        _mark_errors(canvas, picture.marks, names, style, picture.rows_are_true)

    for _ in range(1 if canvas.is_own else 2):  # the names take room from borrowed axes
        _name_ticks(ax, names, size, points, style)
        canvas.settle()
    if lines:
        write_texts(ax, image, picture, text_extent, points)
    return canvas.finish()


def _font_points(size: int) -> float:
    if size > MOST_WITH_EVERY_NAME:
        return 9
    return next(
        (points for most, points in ((12, 10), (20, 9), (MOST_WITH_TEXT, 8)) if size <= most), 6
    )


def _extent(text: str) -> float:
    """The longer side of a cell's text, in font sizes."""
    lines = text.split("\n")
    widths = [len(line) + 0.5 * sum(map(line.count, "%M<>+\N{MINUS SIGN}")) for line in lines]
    return max(_CHARACTER * max(widths), 1.25 * len(lines))


def _side_inches(cells: int, points: float, text_extent: float) -> float:
    if cells > MOST_WITH_EVERY_NAME:
        return 7.0  # at 150 dpi, a pixel for each of 1,024 cells
    cell_points = points * max(_LINE * 1.02, text_extent / FILL * 1.08)
    return max(cells * cell_points / 72, min(2.2 + 0.2 * cells, 5.5))


def _label(ax: Axes, picture: Picture, side: float) -> None:
    scale = max(1.0, side / 8)
    of_rows, of_columns = "Predicted Labels", "True Labels"
    if picture.rows_are_true:
        of_rows, of_columns = of_columns, of_rows
    ax.set_xlabel(of_columns, fontsize=11 * scale)
    ax.set_ylabel(of_rows, fontsize=11 * scale)
    set_title(ax, picture.title, fontsize=12 * scale, pad=8 * scale)


def _add_colour_bar(
    canvas: Canvas, image: Any, picture: Picture, side: float, points: float
) -> None:
    place: dict[str, Any] = {"ax": canvas.ax, "fraction": 0.046, "pad": 0.04}
    if canvas.is_own:
        width = min(0.12 + side / 80, 0.3) / side
        place = {"cax": canvas.figure.add_axes((1 + width, 0, width, 1))}
    elif canvas.figure.get_constrained_layout():  # it makes room for an inset as for a label
        place = {"cax": canvas.ax.inset_axes((1.04, 0, 0.045, 1))}
    is_cut = np.abs(picture.colours).max() > picture.norm.vmax
    ends = "both" if picture.colours.min() < 0 else "max"
    bar = canvas.ax.figure.colorbar(image, **place, extend=ends if is_cut else "neither")
    if isinstance(picture.norm, LogNorm):
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=picture.whole_numbers)
    bar.formatter = FuncFormatter(lambda value, _: picture.bar_text(value))
    points = max(points, 9, side if canvas.is_own else 0)
    bar.ax.tick_params(labelsize=points)
    bar.set_label(picture.bar_label, fontsize=points)


def _mark_errors(
    canvas: Canvas, marks: Marks, names: list[str], style: dict[str, Any], rows_are_true: bool
) -> None:
    ax, (rows, columns, amounts, say) = canvas.ax, marks
    areas = (3 + 45 * amounts / amounts[0]) * (1 if canvas.is_own else 0.5)
    look: dict[str, Any] = {"color": _MARK_COLOUR, "linewidths": 0, "clip_on": False}
    dots = ax.scatter(columns, rows, areas, alpha=0.7, **look)
    if not canvas.is_own:
        return
    rows, columns = rows[:_NAMED_MARKS], columns[:_NAMED_MARKS]
    trues, preds = (rows, columns) if rows_are_true else (columns, rows)
    ax.scatter(columns, rows, 110, zorder=3, **look)
    labels = [f"The {len(amounts)} largest errors, true → predicted"]
    for place, (true, pred) in enumerate(zip(trues, preds, strict=True)):
        digit = TextPath((0, 0), str(place + 1))
        points = np.array(digit.vertices)
        centred = Path(points - points.max(0) / 2, digit.codes)
        white: dict[str, Any] = {"markersize": 6, "mew": 0, "zorder": 4, "clip_on": False}
        ax.plot(columns[place], rows[place], "w", marker=centred, **white)
        labels.append(f"{place + 1}. {names[true]} → {names[pred]}: {say(amounts[place].item())}")
    handles = [dots, *(Line2D([], [], linestyle="") for _ in trues)]
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.14, 1), "frameon": False}
    legend = ax.legend(handles, [""] * len(handles), fontsize=9, **beside)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **style)


def _name_ticks(
    ax: Axes, names: list[str], size: int, points: float, style: dict[str, Any]
) -> None:
    ax.apply_aspect()
    room = cell_points_of(ax) / _LINE
    step = 1
    if room < SMALLEST_POINTS:
        points = min(points, 8)
        most = size if size <= MOST_WITH_EVERY_NAME else _LANDMARKS
        steps = (base * 10**power for power in range(6) for base in (1, 2, 5))
        step = next(step for step in steps if step * room >= 1.5 * points and size <= most * step)
    extra = (len(names) - size) // 2 if step == 1 else 0
    shown = list(range(0, size, step))
    ticks, labels = [*shown, *range(size, size + extra)], [names[position] for position in shown]
    style = style | {"fontsize": min(points, room * step)}
    turned: dict[str, Any] = {
        "rotation": 45,
        "rotation_mode": "anchor",
        "ha": "right",
        "va": "center",
    }
    ax.set_yticks(ticks, labels + names[size : size + extra], **style)
    ax.set_xticks(ticks, labels + names[size + extra : size + 2 * extra], **style, **turned)
    ax.tick_params(length=2.5)
    ax.tick_params(axis="x", pad=2 + 0.35 * style["fontsize"])


def write_texts(ax: Axes, image: Any, picture: Picture, text_extent: float, points: float) -> None:
    if _fitting_points(ax, text_extent, points) >= SMALLEST_POINTS:
        cells = _write_cells(ax, picture)
        fitter = _TextFitter(ax, cells + _write_margins(ax, picture), text_extent, points)
        fitter.fit()
        if cells:
            ax.add_artist(_TextColourer(image, cells))
        ax.add_artist(fitter)


def cell_points_of(ax: Axes) -> float:
    corners = ax.transData.transform([(0, 0), (1, 1)])
    return float(np.abs(corners[1] - corners[0]).min() * 72 / ax.figure.dpi)


def _fitting_points(ax: Axes, text_extent: float, points: float) -> float:
    return min(points, FILL * cell_points_of(ax) / max(text_extent, 1))


def _write(ax: Axes, row: int, column: int, text: str, colour: str) -> Text:
    style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "in_layout": False}
    if "\n" in text:
        style["va"] = "center"
    return ax.text(column, row, text, color=colour, usetex=False, **style)


def _write_cells(ax: Axes, picture: Picture) -> list[Text]:
    texts = []
    for row, line in enumerate(picture.texts or ()):
        for column, text in enumerate(line):
            texts.append(_write(ax, row, column, text, "black"))
            texts[-1].set_alpha(_FAINT if picture.colours[row, column] == 0 else None)
    return texts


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
    for offset, text in enumerate(picture.corner, size):
        texts.append(_write(ax, offset, offset, text, "black"))
        texts[-1].set_fontweight("bold")
    return texts


class _TextColourer(Artist):
    """Keeps the cells' text black or white, whichever reads better, when the colours change."""

    zorder = -2

    def __init__(self, image: Any, texts: list[Text]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._image, self._texts, self._is_dark = image, texts, np.zeros(len(texts), bool)
        image.callbacks.connect("changed", self.recolour)
        self.recolour()

    def recolour(self, *_: Any) -> None:
        rgba = self._image.to_rgba(self._image.get_array())
        rgb = rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:]
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        luminance = (linear @ [0.2126, 0.7152, 0.0722]).ravel()
        is_dark = (luminance + 0.05) ** 2 < 1.05 * 0.05  # where white has more contrast than black
        for place in np.flatnonzero(is_dark != self._is_dark):  # so a colour of the user's stays
            self._texts[place].set_color("white" if is_dark[place] else "black")
        self._is_dark = is_dark

    def draw(self, renderer: Any) -> None:
        self.recolour()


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
                text.set_fontsize(max(points, SMALLEST_POINTS))
                text.set_visible(points >= SMALLEST_POINTS)

    def draw(self, renderer: Any) -> None:
        self.fit()

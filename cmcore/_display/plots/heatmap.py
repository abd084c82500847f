"""Draws a square of coloured cells with names, numbers and a colour bar, sized so that all fit."""

from __future__ import annotations

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from cmcore._display.plots.canvas import Canvas, Destination, set_title
from cmcore._display.plots.cell_text import FILL, SMALLEST_POINTS, cell_points_of, write_texts
from cmcore._display.plots.picture import MOST_WITH_EVERY_NAME, MOST_WITH_TEXT, Marks, Picture
from cmcore._display.plots.text import lettering
from cmcore._model.spec import Spec

_LANDMARKS = 12  # names that are shown among more classes than that
_LINE = 1.6  # the room that a name needs along its axis, in font sizes, when turned by 45°
_CHARACTER = 0.66  # the width of a digit, in font sizes
_NAMES_SHARE = 0.65  # the most room for names, beside a square of 1
_MARK_COLOUR, _NAMED_MARKS = "#d94801", 5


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
    return 10 if size <= 12 else 9 if size <= 20 else 8 if size <= MOST_WITH_TEXT else 6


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
        ax.plot(
            columns[place],
            rows[place],
            "w",
            marker=centred,
            markersize=6,
            mew=0,
            zorder=4,
            clip_on=False,
        )
        labels.append(f"{place + 1}. {names[true]} → {names[pred]}: {say(amounts[place].item())}")
    handles = [dots, *(Line2D([], [], linestyle="") for _ in trues)]
    legend = ax.legend(
        handles,
        [""] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1.14, 1),
        frameon=False,
        fontsize=9,
    )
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
        "ha": "right",
        "rotation_mode": "anchor",
        "va": "center",
    }
    ax.set_yticks(ticks, labels + names[size : size + extra], **style)
    ax.set_xticks(ticks, labels + names[size + extra : size + 2 * extra], **style, **turned)
    ax.tick_params(length=2.5)
    ax.tick_params(axis="x", pad=2 + 0.35 * style["fontsize"])

"""The numbers in a heat map's cells, which follow its size and its colours."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from cmcore._display.plots.picture import Picture

SMALLEST_POINTS = 5.0
FILL = 0.86  # how much of a cell its text may take
_FAINT = 0.35  # the opacity of a zero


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

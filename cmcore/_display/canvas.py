"""Makes a figure or borrows the caller's, letters it, and at the end fits, saves or shows it."""

from __future__ import annotations

import io
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine

from cmcore._core.arrays import HostArray
from cmcore._core.options import FilePath
from cmcore._core.spec import Spec
from cmcore._core.writing import FileType, replacing
from cmcore._display.text import assumptions, with_visible_spaces

Destination: TypeAlias = tuple[Axes | None, FilePath | None, bool | None]  # ax, path, show

_DPI = 150
OFF_SCREEN: Any = io.BytesIO()  # as a path: the figure is neither saved nor known to pyplot
_BORDER_INCHES = 0.12

UNDEFINED = "\N{EN DASH}"
_LONGEST_NAME = 80
_SUFFIXES = ("", "k", "M", "G", "T", "P", "E")
_CJK_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "HANGUL"}
_CJK_FONTS = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Hiragino", "YaHei", "Gothic")


class Canvas:
    def __init__(self, destination: Destination, width: float, height: float) -> None:
        """`width` and `height`, in inches, are those of the axes in a new figure."""
        ax, self._path, show = destination
        if ax is not None and not isinstance(ax, Axes):
            raise TypeError(f"ax must be matplotlib Axes, not {ax!r}; a file name goes in path=")
        self.is_own = ax is None
        self._show = (ax is None and self._path is None) if show is None else show
        if ax is None:
            if self._path is not None and not self._show:  # pyplot would keep the figure alive
                figure = Figure((width, height), _DPI)
                figure.set_layout_engine("none")
                FigureCanvasAgg(figure)
            else:
                from matplotlib import pyplot

                figure = pyplot.figure(figsize=(width, height), layout="none")
            ax = figure.add_axes((0, 0, 1, 1))
        self.ax = ax
        self.figure = ax.figure.figure  # past any subfigure
        self._is_alone = self.figure.axes == [ax] and ax.get_subplotspec() is not None

    def note(self, spec: Spec | None, *more: str) -> None:
        """Says below the axes what the counts assumed."""
        for text in (*(assumptions(spec) if spec else ()), *more):
            [line], style = lettering([text], longest=200)
            if line not in [other.get_text() for other in self.ax.texts]:
                below = [x for x in self.ax.texts if x.get_gid() == "cmcore-note"]
                place = {"xycoords": below[-1] if below else self.ax.xaxis.label, "xytext": (0, -5)}
                look: dict[str, Any] = {"ha": "center", "va": "top", "fontsize": 8, "color": "0.35"}
                look |= style | place
                self.ax.annotate(
                    line, (0.5, 0), textcoords="offset points", gid="cmcore-note", **look
                )

    def settle(self) -> None:
        """Places borrowed axes, so that they can be measured, unless that would upset others."""
        engine = self.figure.get_layout_engine()
        if isinstance(engine, (ConstrainedLayoutEngine, TightLayoutEngine)):
            engine.execute(self.figure)
        elif self._is_alone:
            TightLayoutEngine().execute(self.figure)
        self.ax.apply_aspect()

    def finish(self) -> Axes:
        if self.is_own:
            self._grow_around_contents()
        else:
            self.settle()
        if self._path is not None and self._path is not OFF_SCREEN:
            self._save(self._path)
        if self._show:
            from matplotlib import pyplot
            from matplotlib.backends.registry import BackendFilter, backend_registry

            screenless = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)  # type: ignore[no-untyped-call]
            if pyplot.get_backend().lower() not in screenless:
                pyplot.show()
        return self.ax

    def _save(self, path: FilePath) -> None:
        if hasattr(path, "write"):
            self._write(path, self.figure.canvas.get_default_filetype())
            return
        if not (kind := Path(path).suffix[1:]):  # as matplotlib has it
            kind = self.figure.canvas.get_default_filetype()
            path = f"{os.fspath(path).rstrip('.')}.{kind}"
        with replacing(path, FileType("such a picture", (f".{kind.lower()}",))) as file:
            self._write(file, kind.lower())

    def _write(self, file: Any, kind: str) -> None:
        options: dict[str, Any] = {"bbox_inches": None if self.is_own else "tight"}
        if kind == "png":  # harder packing takes longer than the drawing, and saves little
            options["pil_kwargs"] = {"compress_level": 3}
        self.figure.savefig(file, format=kind, **options)

    def _grow_around_contents(self) -> None:
        """Keeps the axes' size, and makes the figure as large as their labels need."""
        figure = self.figure
        width, height = figure.get_size_inches()
        box = figure.get_tightbbox().padded(_BORDER_INCHES)
        for ax in figure.axes:
            x, y, w, h = ax.get_position(original=True).bounds
            left, bottom = (x * width - box.x0) / box.width, (y * height - box.y0) / box.height
            ax.set_position((left, bottom, w * width / box.width, h * height / box.height))
            ax.set_in_layout(True)
        figure.set_size_inches(box.width, box.height)


def pixels_of(ax: Axes) -> HostArray:
    canvas: Any = ax.figure.canvas
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def set_title(ax: Axes, title: str, **look: Any) -> None:
    lines, style = lettering(title.split("\n"), longest=200)
    ax.set_title("\n".join(lines), **style, **look)


def lettering(
    names: Sequence[str], longest: int = _LONGEST_NAME
) -> tuple[list[str], dict[str, Any]]:
    """The names to draw, and the text properties that draw them as typed."""
    names = [
        n if len(n) <= longest else n[: longest - 1] + "…" for n in map(with_visible_spaces, names)
    ]
    families = [*matplotlib.rcParams["font.family"], *_fallback_families("".join(names))]
    return names, {"fontfamily": families, "parse_math": False, "usetex": False}


def _fallback_families(text: str) -> list[str]:
    """Installed fonts for the scripts in a text. matplotlib tries them glyph by glyph."""
    scripts = {
        unicodedata.name(x, "?").split()[0] for x in set(text) if x > "\u052f" and x.isalpha()
    }
    wanted = [f"Noto Sans {script.title()}" for script in sorted(scripts)]
    if scripts & _CJK_SCRIPTS:
        # Han characters take their regional shapes from the script beside them.
        region = "JP" if scripts & {"HIRAGANA", "KATAKANA"} else "SC"
        wanted += [f"Noto Sans CJK {region}", *_CJK_FONTS]
    installed = sorted(font_manager.get_font_names()) if wanted else []
    return list(dict.fromkeys(name for part in wanted for name in installed if part in name))


def count_text(count: float, shorten_from: float = 1e5) -> str:
    """A count in full, or from `shorten_from` on like 1.2M."""
    if count < 0:
        return "\N{MINUS SIGN}" + count_text(-count, shorten_from)
    if count < shorten_from:
        return f"{count:.0f}" if count == int(count) or count >= 100 else f"{count:.3g}"
    for suffix in _SUFFIXES:
        if count < 999.5:
            return f"{count:.{int(count < 9.95)}f}".removesuffix(".0") + suffix
        count /= 1000
    return f"{count * 1000 ** len(_SUFFIXES):.1e}"


def share_text(share: float, decimals: int) -> str:
    """A percentage that reads as 0 or 100 only if it is."""
    if share != share:
        return UNDEFINED
    if share < 0:
        return "\N{MINUS SIGN}" + share_text(-share, decimals)
    step = 10.0**-decimals
    if share in (0, 1):
        return f"{share:.0%}"
    if 100 * share < step / 2:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if 100 * share >= 100 - step / 2 else f"{share:.{decimals}%}"

"""What the heat maps of a matrix, and of the change between two, say in their cells."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from matplotlib.colors import Colormap, LogNorm, Normalize

from cmcore._display.plots.heatmap import MOST_WITH_TEXT, Margin, Picture
from cmcore._display.plots.selection import View
from cmcore._display.plots.text import count_text, share_text
from cmcore._model.arrays import Array
from cmcore._model.options import check_choice

_ROOMY = 12
_WHOLES = {"true": "true class", "pred": "predicted class", "all": "all samples"}


def matrix_picture(
    view: View,
    normalize: str | None,
    values: str | None,
    margins: bool,
    cmap: str | Colormap,
    log: bool,
) -> Picture:
    check_choice("values", values, (None, "count", "share", "both"))
    values = values or ("share" if normalize else "count")
    normalize = normalize or (None if values == "count" else "true")
    size, colours = len(view.positions), view.picture(normalize)
    counts = view.picture() if normalize and size <= MOST_WITH_TEXT else colours
    if margins and size > MOST_WITH_TEXT:
        raise ValueError(f"margins are readable for {MOST_WITH_TEXT} classes at most; give top=")
    say_count, say_share = _formats(size, counts)

    def say(count: float, share: float) -> str:
        parts = {"count": say_count(count), "share": say_share(share)}
        return "\n".join(parts.values()) if values == "both" else parts[values]

    texts = None
    if size <= MOST_WITH_TEXT:
        lines = zip(counts.tolist(), colours.tolist(), strict=True)
        texts = [list(map(say, *line)) for line in lines]
    right, bottom = _margins(view) if margins else ((), ())
    title = "Confusion matrix"
    if view.is_partial:
        title += f"\n{size} most confused of {view.spec.reported.size:,} classes"
    return Picture(
        colours,
        view.block,
        _log_norm(colours) if log else Normalize(0, float(colours.max()) or 1),
        cmap,
        view.names(),
        texts,
        title,
        rows_are_true=view.spec.rows == "true",
        bar_label=f"Share of {_WHOLES[normalize]}" if normalize else _unit(view),
        bar_text=_percent if normalize else _bar_count,
        whole_numbers=colours.dtype.kind == "i",
        right=right,
        bottom=bottom,
    )


def difference_picture(view: View, normalize: str | None, cmap: str | Colormap) -> Picture:
    colours = view.picture()
    size, reach = len(view.positions), float(np.abs(colours).max()) or 1.0
    unsigned = _formats(size, colours)[normalize is not None]

    def say(value: float) -> str:
        text = "+" * (value > 0) + unsigned(value)
        return "\N{ALMOST EQUAL TO}0" if "<" in text else text

    texts = None
    if size <= MOST_WITH_TEXT:
        texts = [list(map(say, line)) for line in colours.tolist()]
    title = "Change in confusion matrix"
    if view.is_partial:
        title += f"\n{size} most changed of {view.spec.reported.size:,} classes"
    unit = f"Share of {_WHOLES[normalize]}" if normalize else _unit(view)
    return Picture(
        colours,
        view.block,
        Normalize(-reach, reach),
        cmap,
        view.names(),
        texts,
        title,
        rows_are_true=view.spec.rows == "true",
        bar_label=f"{unit}, second \N{MINUS SIGN} first",
        bar_text=_percent if normalize else _bar_count,
        whole_numbers=colours.dtype.kind == "i",
    )


def _formats(size: int, counts: Array) -> tuple[Callable[[float], str], Callable[[float], str]]:
    """How to write a count and a share; with many classes, more briefly."""
    is_roomy = size <= _ROOMY
    shorten_from = 1e5 if is_roomy and np.abs(counts).max() < 1e5 else 1e4
    return (
        lambda count: count_text(count, shorten_from),
        lambda share: share_text(share, int(is_roomy)),
    )


def _unit(view: View) -> str:
    return "Weight" if view.spec.weighted else "Samples"


def _percent(share: float) -> str:
    return f"{100 * share:zg}%".replace("-", "\N{MINUS SIGN}")


def _bar_count(count: float) -> str:
    return count_text(count, 1e4)


def _log_norm(colours: Array) -> Normalize:
    positive = colours[colours > 0]
    if not positive.size:
        return LogNorm(1, 10)
    # From below the smallest value, so that it is told apart from the zeros.
    low = float(positive.min()) / 2
    return LogNorm(low, max(float(positive.max()), 10 * low))


def _margins(view: View) -> tuple[list[Margin], list[Margin]]:
    """The columns on the right and the rows at the bottom, from the whole matrix."""
    tp, fp, fn = view.cells.margins()[0]
    say_count, say_share = _formats(len(view.positions), tp + fp)
    hits = tp[view.positions]

    def margin(errors: Array, rate: str) -> list[Margin]:
        totals = hits + errors[view.positions]
        rates = hits / np.where(totals == 0, 1, totals)
        return [
            Margin("Total", list(map(say_count, totals.tolist()))),
            Margin(rate, list(map(say_share, rates.tolist()))),
        ]

    of_true, of_pred = margin(fn, "Recall"), margin(fp, "Precision")
    return (of_true, of_pred) if view.spec.rows == "true" else (of_pred, of_true)

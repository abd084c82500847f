"""What the pictures of a matrix show: its heat map, its change, and its largest errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cmcore._core.arrays import Array
from cmcore._core.options import check_choice
from cmcore._core.spec import Spec
from cmcore._display.canvas import (
    UNDEFINED,
    Canvas,
    Destination,
    count_text,
    lettering,
    set_title,
    share_text,
)
from cmcore._display.heatmap import MOST_WITH_EVERY_NAME, MOST_WITH_TEXT, Margin, Marks, Picture
from cmcore._display.shown_classes import View, as_gains, totals_of
from cmcore.metrics._over_cells import Confusion

_ROOMY, _MOST_MARKS = 12, 300
_WHOLES = {"true": "true class", "pred": "predicted class", "all": "all samples"}

_MOST_BARS = 200


class Look(NamedTuple):
    cmap: str | Colormap
    title: str | None
    vmax: float | None
    log: bool = False

    def top(self, default: float) -> float:
        if self.vmax is not None and not 0 < self.vmax < math.inf:
            raise ValueError(f"vmax must be a positive number, not {self.vmax!r}")
        return self.vmax or default


def matrix_picture(
    view: View, normalize: str | None, values: str | None, margins: bool, look: Look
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
        lines = zip(
            counts.tolist(), _with_undefined(view, colours, normalize).tolist(), strict=True
        )
        texts = [list(map(say, *line)) for line in lines]
        _blank_background(view, texts)
    right, bottom, corner = _margins(view) if margins else ((), (), ())
    title = "Confusion matrix" if look.title is None else look.title
    if view.is_partial and look.title is None:
        title += f"\n{size} most confused of {view.spec.reported.size:,} classes"

    # Among many classes, a scale that reached the diagonal would leave the errors white.
    top, marks = float(colours.max()) or 1, None
    if (
        size > MOST_WITH_TEXT
        and (errors := view.largest_errors(_MOST_MARKS, normalize)).amount.size
    ):
        top = top if look.log else float(errors.amount[0])
        places = (errors.true, errors.pred)[:: 1 if view.spec.rows == "true" else -1]
        if size > MOST_WITH_EVERY_NAME:
            marks = Marks(
                places[0], places[1], errors.amount, say_share if normalize else say_count
            )
    return Picture(
        colours,
        view.block,
        _log_norm(colours, look.top(0)) if look.log else Normalize(0, look.top(top)),
        look.cmap,
        view.names(),
        texts,
        title,
        rows_are_true=view.spec.rows == "true",
        bar_label=f"Share of {_WHOLES[normalize]}" if normalize else _unit(view),
        bar_text=_percent if normalize else _bar_count,
        whole_numbers=colours.dtype.kind == "i",
        right=right,
        bottom=bottom,
        corner=corner,
        marks=marks,
    )


def _blank_background(view: View, texts: list[list[str]]) -> None:
    if view.spec.has_background:
        for place in np.flatnonzero(view.positions == view.spec.reported.proper).tolist():
            texts[place][place] = ""


def _with_undefined(view: View, shares: Array, over: str | None) -> Array:
    """A share of no samples is NaN."""
    is_empty = totals_of(view.cells, over or "all")[view.positions] == 0
    return np.where(is_empty[:, None] if over == view.spec.rows else is_empty, np.nan, shares)


def difference_picture(view: View, normalize: str | None, look: Look) -> Picture:
    colours = view._replace(cells=as_gains(view.cells)).picture()
    size, reach = len(view.positions), look.top(float(np.abs(colours).max()) or 1.0)
    unsigned = _formats(size, colours)[normalize is not None]

    def say(value: float) -> str:
        text = f"+{unsigned(value)}" if value > 0 else unsigned(value)
        return "\N{ALMOST EQUAL TO}0" if "<" in text else text

    texts = None
    if size <= MOST_WITH_TEXT:
        texts = [list(map(say, line)) for line in view.picture().tolist()]
        _blank_background(view, texts)
    title = "Change in confusion matrix" if look.title is None else look.title
    if view.is_partial and look.title is None:
        title += f"\n{size} most changed of {view.spec.reported.size:,} classes"
    unit = f"Share of {_WHOLES[normalize]}" if normalize else _unit(view)
    return Picture(
        colours,
        view.block,
        Normalize(-reach, reach),
        look.cmap,
        view.names(),
        texts,
        title,
        rows_are_true=view.spec.rows == "true",
        bar_label=f"← worse    {unit}    better →",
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
    spec = view.spec
    return "Weight" if spec.weighted else spec.kind.units.capitalize()


def _percent(share: float) -> str:
    return f"{100 * share:zg}%".replace("-", "\N{MINUS SIGN}")


def _bar_count(count: float) -> str:
    return count_text(count, 1e4)


def _log_norm(colours: Array, top: float) -> Normalize:
    positive = colours[colours > 0]
    if not positive.size:
        return LogNorm((top or 10) / 10, top or 10)
    # From below the smallest value, so that it is told apart from the zeros.
    low = float(positive.min()) / 2
    return LogNorm(min(low, top / 2 or low), top or max(float(positive.max()), 10 * low))


def _margins(view: View) -> tuple[list[Margin], list[Margin], list[str]]:
    """The columns on the right, the rows at the bottom and their corner, from the whole matrix."""
    tp, fp, fn = view.cells.margins()[0]
    say_count, say_share = _formats(len(view.positions), (tp + fp).sum())
    hits = tp[view.positions]

    def margin(errors: Array, rate: str) -> list[Margin]:
        totals = hits + errors[view.positions]
        rates = hits / np.where(
            (totals == 0) | (view.positions == view.spec.reported.proper), np.nan, totals
        )
        return [
            Margin("Total", list(map(say_count, totals.tolist()))),
            Margin(rate, list(map(say_share, rates.tolist()))),
        ]

    of_true, of_pred = margin(fn, "Recall"), margin(fp, "Precision")
    right, bottom = (of_true, of_pred) if view.spec.rows == "true" else (of_pred, of_true)
    total = (tp + fn).sum().item()
    has_accuracy = total and not view.spec.has_background
    accuracy = say_share(tp.sum().item() / total) if has_accuracy else UNDEFINED
    return right, bottom, [say_count(total), accuracy]


def draw_errors(
    confusions: Sequence[Confusion], spec: Spec, title: str | None, destination: Destination
) -> Axes:
    if len(confusions) > _MOST_BARS:
        raise ValueError(f"plot_errors draws {_MOST_BARS} bars at most; see most_confused")
    canvas = Canvas(destination, 4.5, max(0.28 * len(confusions), 1.4))
    ax, counts = canvas.ax, [confusion.count for confusion in confusions]
    names, style = lettering([str(name) for confusion in confusions for name in confusion[:2]])
    pairs = [
        f"{true} → {predicted}" for true, predicted in zip(names[::2], names[1::2], strict=True)
    ]

    bars = ax.barh(range(len(counts)), counts, height=0.7, color="#2171b5")
    ax.bar_label(bars, [count_text(count) for count in counts], padding=3)
    ax.set_yticks(range(len(counts)), pairs, **style)
    ax.tick_params(axis="y", length=0)
    ax.set(
        xlim=(0, 1.15 * max(counts, default=1)),
        ylim=(max(len(counts), 1) - 0.4, -0.6),
        xlabel="Weight" if spec.weighted else "Samples",
        ylabel="True → predicted",
    )
    set_title(ax, "Most frequent confusions" if title is None else title)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not spec.weighted))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda count, _: count_text(count, 1e4)))
    ax.spines[["top", "right"]].set_visible(False)
    if not counts:
        ax.text(0.5, 0.5, "No errors", ha="center", va="center", transform=ax.transAxes)
    canvas.note(spec)
    return canvas.finish()

"""Slices with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from cmcore._display.canvas import Canvas, Destination, count_text, lettering, set_title

_MOST_SLICES = 200
_LOOKS = {
    True: ("#cb181d", "o", "Worse, p < 0.05"),
    False: ("0.45", "D", "May be chance, or not worse"),
}


def draw_slices(
    rows: Sequence[Any],
    metric: str,
    overall: float,
    note: str,
    title: str | None,
    destination: Destination,
) -> Axes:
    """`rows` are those of a `SliceReport`."""
    if not 0 < len(rows) <= _MOST_SLICES:
        raise ValueError(f"a plot has 1 to {_MOST_SLICES} slices, not {len(rows):,}")
    canvas = Canvas(destination, 4.5, max(0.28 * len(rows), 1.4))
    ax = canvas.ax
    for is_clear, (colour, marker, words) in _LOOKS.items():
        own = [
            (i, *x.figures[0]) for i, x in enumerate(rows) if (x.figures[2][0] < 0.05) == is_clear
        ]
        if own:
            places, values, lows, highs = zip(*own, strict=True)
            ax.hlines(places, lows, highs, color=colour)
            ax.plot(
                values, places, marker, color=colour, markersize=6 if is_clear else 4, label=words
            )
    ax.axvline(overall, color="0.3", linestyle="--", linewidth=0.8, label="All samples")
    names, style = lettering([row.name for row in rows])
    labels = [
        f"{name} (n={count_text(row.support or 0)})" for name, row in zip(names, rows, strict=True)
    ]
    ax.set_yticks(range(len(rows)), labels, **style)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    [across], style = lettering([metric])
    ax.set_xlabel(across, **style)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    set_title(ax, "Slices, by the evidence that they are worse" if title is None else title)
    canvas.note(None, note)
    return canvas.finish()

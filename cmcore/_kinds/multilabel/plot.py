"""Multilabel counts as a bar for each label."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cmcore._core.arrays import HostArray
from cmcore._core.options import as_count
from cmcore._core.spec import Spec
from cmcore._display.canvas import Canvas, Destination, count_text, lettering, set_title

_USUAL_BARS, _MOST_BARS = 40, 200
_PARTS = {"Found (TP)": "#2171b5", "Missed (FN)": "#fdae6b", "False alarms (FP)": "#d94801"}


def draw_labels(
    spec: Spec, cells: HostArray, top: int | None, title: str | None, destination: Destination
) -> Axes:
    tags = spec.reported
    counts = np.stack([cells[:, 1, 1], cells[:, 0, 1], cells[:, 1, 0]])
    shown, most = np.arange(tags.size), _USUAL_BARS if top is None else as_count(top, "top")
    if most < tags.size:
        shown = np.argsort(-counts[1:].sum(0), kind="stable")[:most]
    if shown.size > _MOST_BARS:
        raise ValueError(f"plot draws {_MOST_BARS} labels at most; give a smaller top")
    counts, totals = counts[:, shown], counts[:, shown].sum(0)
    shares, rows = counts / np.where(totals == 0, 1, totals), np.arange(shown.size)

    canvas = Canvas(destination, 5, max(0.26 * shown.size, 1.2))
    ax = canvas.ax
    for (name, colour), share, start in zip(
        _PARTS.items(), shares, shares.cumsum(0) - shares, strict=True
    ):
        ax.barh(rows, share, 0.72, start, color=colour, label=name)
    names, style = lettering(list(map(str, tags.distinct_at(shown.tolist()))))
    ax.set_yticks(rows, names, **style)
    for row, line in enumerate(counts.T.tolist()):
        ax.text(1.02, row, " / ".join(map(count_text, line)), va="center_baseline", fontsize=9)
    ax.set(xlim=(0, 1), ylim=(shown.size - 0.5, -0.5))
    ax.set_xlabel("Share of the samples that have the label or were given it")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    usual = "Outcomes by label"
    if shown.size < tags.size:
        usual = f"The {shown.size} of {tags.size:,} labels with the most errors"
    set_title(ax, usual if title is None else title, pad=28)
    canvas.note(spec)
    return canvas.finish()

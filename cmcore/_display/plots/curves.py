"""ROC and precision-recall curves of a threshold sweep."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cmcore._display.plots.canvas import Canvas, Destination, set_title
from cmcore._display.plots.text import lettering
from cmcore._model.arrays import HOST_OPS
from cmcore._model.tally import Tally
from cmcore.metrics._areas import AREAS, histograms_of
from cmcore.metrics._outcomes import sums_to_end

_OURS = "cmcore-curve"  # as a gid
_MOST_NAMED = 10  # the colours of matplotlib's default cycle


def draw_curves(
    tally: Tally, area: str, label: str | None, title: str | None, destination: Destination
) -> Axes:
    spec, outcomes = tally.spec, histograms_of(tally.spec, tally.cells)
    is_roc, is_binary, areas = area == "roc_auc", spec.asks is None, AREAS[area].function(outcomes)
    histograms: Any = outcomes.matrix
    drawn = np.flatnonzero(~np.isnan(areas)).tolist()
    if not drawn:
        raise ValueError("a curve needs both positive and negative samples, and no class has them")
    is_named, measure = len(drawn) <= _MOST_NAMED, "AUC" if is_roc else "AP"

    canvas = Canvas(destination, 3.8, 3.8)
    ax = canvas.ax
    lines: list[Line2D] = []
    is_first = not any(line.get_gid() == _OURS for line in ax.lines)
    for position in drawn:
        fp, tp = sums_to_end(HOST_OPS, histograms[position].T)[:, ::-1]
        look: dict[str, Any] = {} if is_named else {"alpha": 0.3, "linewidth": 0.8}
        if lines and not is_named:
            look["color"] = lines[0].get_color()
        if is_roc:
            lines += ax.plot(np.r_[0, fp / fp[-1]], np.r_[0, tp / tp[-1]], **look)
        else:
            tp, fp = tp[tp + fp > 0], fp[tp + fp > 0]
            precision = tp / (tp + fp)
            recall, precision = np.r_[0, tp / tp[-1]], np.r_[precision[0], precision]
            lines += ax.plot(recall, precision, drawstyle="steps-pre", **look)

    own = [] if label is None else [str(label)]
    entries = [
        (own if is_binary else [*own, str(spec.reported.label(c))], f"{measure} {areas[c]:.3f}")
        for c in drawn[:_MOST_NAMED]
    ]
    if not is_named:
        noun = "labels" if spec.is_multilabel else "classes"
        entries = [([*own, f"{len(drawn):,} {noun}"], f"mean {measure} {np.nanmean(areas):.3f}")]
    for line, (names, figure) in zip(lines, entries, strict=False):
        name = ": ".join(lettering(names)[0])
        line.set(label=f"{name} ({figure})" if names else figure, gid=_OURS)

    if is_roc and is_first:
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.8, zorder=1)
    if is_roc:
        ax.set(xlabel="False positive rate", ylabel="True positive rate")
    else:
        ax.set(xlabel="Recall", ylabel="Precision")
    if title is not None or is_first:
        usual = "ROC curve" if is_roc else "Precision-recall curve"
        set_title(ax, usual if title is None else title)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    _add_legend(canvas, "lower right" if is_roc else "lower left")
    canvas.note(spec)
    return canvas.finish()


def _add_legend(canvas: Canvas, corner: str) -> None:
    """Of every labelled line on the axes."""
    ax = canvas.ax
    lines = [x for x in ax.lines if x.get_gid() == _OURS or not str(x.get_label()).startswith("_")]
    place: dict[str, Any] = {"loc": corner}
    if len(lines) > 1 and canvas.is_own:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    # Labels are set afterwards, since a legend drops those that begin with an underscore.
    legend = ax.legend(lines, [""] * len(lines), **place)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        label = str(line.get_label())
        text.set(text=label, **(lettering([label])[1] if line.get_gid() == _OURS else {}))

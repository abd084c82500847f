"""ROC and precision-recall curves of a threshold sweep."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from cmcore._display.plots.canvas import Canvas, Destination
from cmcore._display.plots.text import lettering
from cmcore._model.arrays import HOST_OPS
from cmcore._model.state import Tally
from cmcore.metrics._curves import area
from cmcore.metrics._outcomes import sums_to_end

_MOST_NAMED = 10  # the colours of matplotlib's default cycle


def draw_curves(tally: Tally, curve: str, destination: Destination) -> Axes:
    spec, host = tally.spec, HOST_OPS
    is_roc, is_binary = curve == "roc", spec.axes.lead is None
    areas = np.atleast_1d(area(host, spec, tally.cells, curve, None, (), math.nan))
    drawn = np.flatnonzero(~np.isnan(areas)).tolist()
    if not drawn:
        raise ValueError("a curve needs both positive and negative samples, and no class has them")
    is_named, measure = len(drawn) <= _MOST_NAMED, "AUC" if is_roc else "AP"
    names, style = lettering([str(spec.classes.label(c)) if is_named else "" for c in drawn])

    canvas = Canvas(destination, 3.8, 3.8)
    ax, lines, labels = canvas.ax, [], []
    for position, name in zip(drawn, names, strict=True):
        fp, tp = sums_to_end(host, tally.cells[position].T)[:, ::-1]
        look = {} if is_named else {"color": "#2171b5", "alpha": 0.3, "linewidth": 0.8}
        if is_roc:
            lines += ax.plot(np.r_[0, fp / fp[-1]], np.r_[0, tp / tp[-1]], **look)  # type: ignore[arg-type]
        else:
            tp, fp = tp[tp + fp > 0], fp[tp + fp > 0]
            precision = tp / (tp + fp)
            recall, precision = np.r_[0, tp / tp[-1]], np.r_[precision[0], precision]
            lines += ax.plot(recall, precision, drawstyle="steps-pre", **look)  # type: ignore[arg-type]
        figure = f"{measure} {areas[position]:.3f}"
        labels.append(figure if is_binary else f"{name} ({figure})")
    if not is_named:
        lines, labels = (
            lines[:1],
            [f"{len(drawn):,} classes (mean {measure} {np.nanmean(areas):.3f})"],
        )

    if is_roc:
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.8, zorder=1)
        ax.set(title="ROC curve", xlabel="False positive rate", ylabel="True positive rate")
    else:
        ax.set(title="Precision-recall curve", xlabel="Recall", ylabel="Precision")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    # Labels are set afterwards, since a legend drops those that begin with an underscore.
    if len(lines) > 1 and canvas.is_own:
        legend = ax.legend(
            lines, [""] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
    else:
        legend = ax.legend(lines, [""] * len(lines), loc="lower right" if is_roc else "lower left")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **style)
    return canvas.finish()

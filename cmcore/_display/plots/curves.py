"""Curves of a threshold sweep, with a line for each class and group."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cmcore._display.plots.canvas import Canvas, Destination, set_title
from cmcore._display.plots.text import lettering
from cmcore._model.arrays import HOST_OPS, HostArray
from cmcore._model.spec import Spec
from cmcore._statistics.calibration import reliability
from cmcore._statistics.closed_forms import wilson
from cmcore.metrics._outcomes import sums_to_end
from cmcore.metrics._resolve import MetricCall

_OURS = "cmcore-curve"  # as a gid
_MOST_NAMED = 10  # the colours of matplotlib's default cycle
_MOST_POINTS = 10_000
_GUIDE: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "zorder": 1}
_DOT: dict[str, Any] = {"marker": "o", "linestyle": "", "markeredgecolor": "white", "zorder": 3}
# Each curve's short name for its figure, title, axes and legend's corner.
_WORDS = {
    "roc_auc": ("AUC", "ROC curve", "False positive rate", "True positive rate", "lower right"),
    "average_precision": ("AP", "Precision-recall curve", "Recall", "Precision", "lower left"),
    "calibration_error": (
        "error",
        "Reliability curve",
        "Mean score",
        "Share of positives",
        "upper left",
    ),
}


class CurveWishes(NamedTuple):
    label: str | None
    title: str | None
    threshold: float | None = None


class Curves(NamedTuple):
    spec: Spec
    histograms: HostArray  # for each curve. Of boxes, the first row has truths that were missed.
    figures: HostArray  # for the legend; NaN where there is no curve
    names: Callable[[int], list[str]]
    marks: tuple[HostArray, HostArray] | None  # thresholds, and the first rows that reach them


def draw_curves(
    curves: Curves, metric: MetricCall, wishes: CurveWishes, destination: Destination
) -> Axes:
    (spec, histograms, figures, names_of, _), (cuts, rows) = curves, curves.marks or (None, None)
    drawn = np.flatnonzero(~np.isnan(figures)).tolist()
    if not drawn:
        raise ValueError("a curve needs both positive and negative samples, and no class has them")
    measure, title, across, up, corner = _WORDS[metric.name]
    is_named, is_square = len(drawn) <= _MOST_NAMED, metric.name != "average_precision"
    has_chance = is_named and not (is_square or spec.has_background)

    canvas = Canvas(destination, 3.8, 3.8)
    ax = canvas.ax
    lines: list[Line2D] = []
    is_first = not any(line.get_gid() == _OURS for line in ax.lines)
    for place in drawn:
        look: dict[str, Any] = {} if is_named else {"alpha": 0.3, "linewidth": 0.8}
        if lines and not is_named:
            look["color"] = lines[0].get_color()
        if metric.name == "calibration_error":
            lines.append(_reliability_line(ax, histograms[place], metric, look))
        else:
            lines.append(
                _area_line(ax, histograms[place], is_square, int(spec.has_background), look)
            )
    if is_square and is_first:
        ax.plot([0, 1], [0, 1], color="0.6", **_GUIDE)
    for place, line in zip(drawn, lines, strict=True):
        histogram, colour = histograms[place], line.get_color()
        if has_chance:  # what flagging at random would give
            share = histogram[:, 1].sum() / histogram.sum()
            ax.plot([0, 1], [share, share], color=colour, alpha=0.6, **_GUIDE)
        if rows is not None:
            _mark(ax, histogram, rows[place % rows.size], is_square, colour)

    own = [] if wishes.label is None else [str(wishes.label)]
    entries = [
        ([*own, *names_of(place)], f"{measure} {figures[place]:.3f}")
        for place in drawn[:_MOST_NAMED]
    ]
    if not is_named:
        noun = "curves" if spec.is_sweep and figures.size > spec.tables else spec.asks or "classes"
        entries = [([*own, f"{len(drawn):,} {noun}"], f"mean {measure} {np.nanmean(figures):.3f}")]
    for line, (names, figure) in zip(lines, entries, strict=False):
        name = ": ".join(lettering(names)[0])
        line.set(label=f"{name} ({figure})" if names else figure, gid=_OURS)

    if wishes.title is not None or is_first:
        set_title(ax, title if wishes.title is None else wishes.title)
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    _add_legend(canvas, corner)
    notes = ["Dashed: flagging at random."] * has_chance
    if cuts is not None:
        cuts = cuts if np.unique(cuts).size > 1 else cuts[:1]
        listed = ", ".join(f"{x:.4g}" for x in cuts[:_MOST_NAMED]) + ", ..." * (
            len(cuts) > _MOST_NAMED
        )
        notes.append(f"Dot{'s' * (len(drawn) > 1)}: threshold{'s' * (len(cuts) > 1)} {listed}.")
    if metric.name == "calibration_error" and is_named:
        notes.append("Dashed: perfect calibration." + " Bars: 95% intervals." * (not spec.weighted))
    canvas.note(spec, *notes)
    return canvas.finish()


def _thinned(steps: HostArray) -> HostArray | slice:
    """Enough places along an ascending measure that no picture shows the difference."""
    if steps.size <= _MOST_POINTS:
        return slice(None)
    places = np.searchsorted(steps, np.linspace(steps[0], steps[-1], _MOST_POINTS))
    return np.unique(
        np.r_[places, np.maximum(places - 1, 0), steps.size - 1].clip(0, steps.size - 1)
    )


def _area_line(
    ax: Axes, histogram: HostArray, is_roc: bool, first_row: int, look: dict[str, Any]
) -> Line2D:
    fp, tp = sums_to_end(HOST_OPS, histogram.T)[:, ::-1]
    negatives, positives, reached = max(fp[-1], 1), tp[-1], slice(len(tp) - first_row)
    shown = _thinned(tp[reached] / positives + fp[reached] / negatives)
    fp, tp = fp[reached][shown], tp[reached][shown]
    if is_roc:
        return ax.plot(np.r_[0, fp / negatives], np.r_[0, tp / positives], **look)[0]
    tp, fp = tp[tp + fp > 0], fp[tp + fp > 0]
    precision = tp / (tp + fp)
    recall, precision = np.r_[0, tp / positives], np.r_[precision[0] if tp.size else 0, precision]
    return ax.plot(recall, precision, drawstyle="steps-pre", **look)[0]


def _mark(ax: Axes, histogram: HostArray, row: int, is_roc: bool, colour: Any) -> None:
    (fp, tp), (negatives, positives) = histogram[row:].sum(0), histogram.sum(0)
    if is_roc:
        ax.plot([fp / negatives], [tp / positives], color=colour, markersize=8, **_DOT)
    elif tp + fp:
        ax.plot([tp / positives], [tp / (tp + fp)], color=colour, markersize=8, **_DOT)


def _reliability_line(
    ax: Axes, histogram: HostArray, metric: MetricCall, look: dict[str, Any]
) -> Line2D:
    curve = reliability(histogram, **metric.parameters)
    score, share, samples = curve[:, curve[2] > 0]
    [line] = ax.plot(score, share, **look or {"marker": "o", "markersize": 4})
    if not look and histogram.dtype.kind == "i":  # weights have lost the number of samples
        ends = wilson((share * samples).round(), samples, 0.025)
        ax.vlines(score, *ends, color=line.get_color(), alpha=0.35)
    return line


def draw_against_thresholds(
    spec: Spec,
    values: Mapping[str, HostArray],
    cuts: HostArray,
    wishes: CurveWishes,
    destination: Destination,
) -> Axes:
    canvas = Canvas(destination, 5.2, 3.4)
    ax, shown = (
        canvas.ax,
        _thinned(np.linspace(0, 1, cuts.size) + (cuts / 2 - cuts[0] / 2) / (np.ptp(cuts / 2) or 1)),
    )
    for name, line in zip(lettering(list(values))[0], values.values(), strict=True):
        # Up to a score, the counts are those at that score.
        ax.plot(cuts[shown], line[shown], drawstyle="steps-pre", label=name, gid=_OURS)
    notes = []
    if wishes.threshold is not None:
        ax.axvline(cut := float(wishes.threshold), color="0.3", **_GUIDE)
        notes = [f"Dashed: threshold {cut:.4g}."]
    ax.set(xlabel="Threshold", ylabel="Value")
    ax.spines[["top", "right"]].set_visible(False)
    usual = "Metrics by threshold" + ("" if wishes.label is None else f": {wishes.label}")
    set_title(ax, usual if wishes.title is None else wishes.title)
    _add_legend(canvas, "best")
    canvas.note(spec, *notes)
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

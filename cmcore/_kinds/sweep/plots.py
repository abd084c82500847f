"""Curves of a threshold sweep, with a line for each class and group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cmcore._core.arrays import HOST_OPS, HostArray
from cmcore._core.cells import Histogram
from cmcore._core.spec import Spec
from cmcore._display.canvas import Canvas, Destination, lettering, set_title
from cmcore._display.text import listed_thresholds
from cmcore._kinds.sweep.curves import PRECISION_RECALL, RELIABILITY, ROC, CurveOptions, Curves
from cmcore._kinds.sweep.resolution import reliability
from cmcore._stats.formulas import wilson
from cmcore.metrics._outcomes import sums_to_end

_OURS = "cmcore-curve"  # as a gid
_MOST_NAMED = 10  # the colours of matplotlib's default cycle
_MOST_POINTS = 10_000
_GUIDE: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "zorder": 1}
_DOT: dict[str, Any] = {"marker": "o", "linestyle": "", "markeredgecolor": "white", "zorder": 3}


def draw_curves(curves: Curves, options: CurveOptions, destination: Destination) -> Axes:
    drawn = np.flatnonzero(~np.isnan(curves.figures)).tolist()
    if not drawn:
        raise ValueError("a curve needs both positive and negative samples, and no class has them")
    canvas, form = Canvas(destination, 3.8, 3.8), curves.form
    ax = canvas.ax
    is_first = not any(line.get_gid() == _OURS for line in ax.lines)
    lines = _draw_lines(ax, curves, drawn)
    if form is not PRECISION_RECALL and is_first:
        ax.plot([0, 1], [0, 1], color="0.6", **_GUIDE)
    notes = _draw_guides(ax, curves, dict(zip(drawn, lines, strict=True)))
    for line, entry in zip(lines, _legend_entries(curves, drawn, options.label), strict=False):
        line.set(label=entry, gid=_OURS)
    if options.title is not None or is_first:
        set_title(ax, form.title if options.title is None else options.title)
    ax.set(
        xlabel=form.across, ylabel=form.up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal"
    )
    _add_legend(canvas, form.legend)
    canvas.note(curves.spec, *notes)
    return canvas.finish()


def _draw_lines(ax: Axes, curves: Curves, drawn: list[int]) -> list[Line2D]:
    """Too many to name are faint, and of one colour."""
    lines: list[Line2D] = []
    look: dict[str, Any] = {} if len(drawn) <= _MOST_NAMED else {"alpha": 0.3, "linewidth": 0.8}
    for place in drawn:
        histogram = curves.cells.histogram([place])
        if curves.form is RELIABILITY:
            lines.append(_reliability_line(ax, histogram, curves.parameters, look))
        else:
            lines.append(
                _area_line(ax, histogram.counts, curves.form is ROC, int(curves.has_missed), look)
            )
        if look:
            look["color"] = lines[0].get_color()
    return lines


def _draw_guides(ax: Axes, curves: Curves, lines: dict[int, Line2D]) -> list[str]:
    """The levels of chance and the dots at thresholds. It gives the notes that explain them."""
    notes, is_named = [], len(lines) <= _MOST_NAMED
    if is_named and curves.form is PRECISION_RECALL and not curves.has_missed:
        notes.append("Dashed: flagging at random.")
        for place, line in lines.items():
            counts = curves.cells.histogram([place]).counts
            share = counts[:, 1].sum() / counts.sum()
            ax.plot([0, 1], [share, share], color=line.get_color(), alpha=0.6, **_GUIDE)
    if curves.marks is not None:
        thresholds, rows = curves.marks
        for place, line in lines.items():
            histogram = curves.cells.histogram([place])
            row = int(np.searchsorted(histogram.rows, rows[place % rows.size]))
            _mark(ax, histogram.counts, row, curves.form is ROC, line.get_color())
        dots = "Dots" if len(lines) > 1 else "Dot"
        notes.append(f"{dots}: {listed_thresholds(thresholds.tolist(), '{:.4g}'.format)}.")
    if is_named and curves.form is RELIABILITY:
        bars = "" if curves.spec.weighted else " Bars: 95% intervals."
        notes.append(f"Dashed: perfect calibration.{bars}")
    return notes


def _legend_entries(curves: Curves, drawn: list[int], label: str | None) -> list[str]:
    own, measure = [] if label is None else [str(label)], curves.form.measure
    if len(drawn) <= _MOST_NAMED:
        entries = [([*own, *curves.names(x)], f"{measure} {curves.figures[x]:.3f}") for x in drawn]
    else:
        mean = f"mean {measure} {np.nanmean(curves.figures):.3f}"
        entries = [([*own, f"{len(drawn):,} {curves.plural}"], mean)]
    return [
        f"{': '.join(lettering(names)[0])} ({figure})" if names else figure
        for names, figure in entries
    ]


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
    ax: Axes, histogram: Histogram, parameters: dict[str, Any], look: dict[str, Any]
) -> Line2D:
    curve = reliability(histogram, **parameters)
    score, share, samples = curve[:, curve[2] > 0]
    [line] = ax.plot(score, share, **look or {"marker": "o", "markersize": 4})
    if not look and histogram.counts.dtype.kind == "i":  # weights have lost the number of samples
        ends = wilson((share * samples).round(), samples, 0.025)
        ax.vlines(score, *ends, color=line.get_color(), alpha=0.35)
    return line


def draw_against_thresholds(
    spec: Spec,
    values: Mapping[str, HostArray],
    thresholds: HostArray,
    options: CurveOptions,
    destination: Destination,
) -> Axes:
    canvas = Canvas(destination, 5.2, 3.4)
    ax = canvas.ax
    shown = _thinned(
        np.linspace(0, 1, thresholds.size)
        + (thresholds / 2 - thresholds[0] / 2) / (np.ptp(thresholds / 2) or 1)
    )
    for name, line in zip(lettering(list(values))[0], values.values(), strict=True):
        # Up to a score, the counts are those at that score.
        ax.plot(thresholds[shown], line[shown], drawstyle="steps-pre", label=name, gid=_OURS)
    notes = []
    if options.threshold is not None:
        ax.axvline(threshold := float(options.threshold), color="0.3", **_GUIDE)
        notes = [f"Dashed: threshold {threshold:.4g}."]
    ax.set(xlabel="Threshold", ylabel="Value")
    ax.spines[["top", "right"]].set_visible(False)
    usual = "Metrics by threshold" + ("" if options.label is None else f": {options.label}")
    set_title(ax, usual if options.title is None else options.title)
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

"""The plots of a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cmcore._display.reports.figures import Metrics, parse_metrics
from cmcore._methods.base import Accumulator
from cmcore._model.classes import Label
from cmcore._model.options import FilePath
from cmcore._statistics.binning import check_ranking, for_counts
from cmcore._statistics.thresholds import at_each_threshold, placed
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._of_scores import whole_outcomes
from cmcore.metrics._resolve import MetricCall, resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_roc(
    self: Accumulator,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    label: str | None = None,
    title: str | None = None,
    threshold: Any = None,
    by_group: bool = False,
) -> Axes:
    """Draws the ROC curve of each class, with its area, after any `label`, in the legend.

    A dot marks `threshold`, which is as in `at`. `by_group` draws a curve for each group.
    """
    return _draw(self, resolve("roc_auc"), label, title, by_group, threshold, (ax, path, show))


def plot_precision_recall(
    self: Accumulator,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    label: str | None = None,
    title: str | None = None,
    threshold: Any = None,
    by_group: bool = False,
) -> Axes:
    """Draws precision against recall for each class, with the options of `plot_roc`."""
    metric = resolve("average_precision")
    return _draw(self, metric, label, title, by_group, threshold, (ax, path, show))


def plot_calibration(
    self: Accumulator,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    label: str | None = None,
    title: str | None = None,
    bins: int = 15,
    by_group: bool = False,
) -> Axes:
    """Draws `calibration_curve` for each class against the rest, with its error in the legend."""
    metric = resolve("calibration_error", bins=bins)
    return _draw(self, metric, label, title, by_group, None, (ax, path, show))


def _draw(
    self: Accumulator,
    metric: MetricCall,
    label: str | None,
    title: str | None,
    by_group: bool,
    threshold: Any,
    destination: Any,
) -> Axes:
    from cmcore._display.plots.curves import Curves, CurveWishes, draw_curves

    with self._holder.reading() as tally:
        spec, metric = tally.spec, for_counts(tally, metric)
        outcomes = whole_outcomes(tally.copy(), by_group)
        marks = None if threshold is None else placed(tally, threshold)

    def names(place: int) -> list[str]:
        group, table = divmod(place, spec.tables)
        found = [spec.groups.label(group)] if by_group and spec.groups else []
        return list(map(str, [*found, spec.reported.label(table)] if spec.asks else found))

    figures = np.ravel(metric.of(outcomes))
    histograms = np.reshape(np.asarray(outcomes.matrix), (figures.size, -1, 2))
    curves = Curves(spec, histograms, figures, names, marks)
    return draw_curves(curves, metric, CurveWishes(label, title), destination)


def plot_thresholds(
    self: Accumulator,
    metrics: Metrics = ("precision", "recall", "f1"),
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    label: Label | None = None,
    title: str | None = None,
    threshold: float | None = None,
) -> Axes:
    """Draws metrics, given as in `ConfusionMatrix.report`, against the threshold.

    With several scores for each sample, `label` picks a class; without it, the lines are macro
    averages. A dashed line marks `threshold`.
    """
    from cmcore._display.plots.curves import CurveWishes, draw_against_thresholds

    with self._holder.reading() as tally:
        spec, values = tally.spec, {}
        if label is not None and spec.asks is None:
            raise ValueError("binary scores are about one class; leave label out")
        table = slice(None) if label is None else spec.reported.position(label, "label")
        rows = np.flatnonzero(
            tables_of(spec, tally.cells)[table].reshape(-1, spec.shape[1], 2).any(axis=(0, 2))
        )
        if not rows.size:
            raise ValueError("there are no samples to draw")
        shown = slice(max(rows[0] - 1, 0), rows[-1] + 1)  # the thresholds among the scores
        check_ranking(tally)
        for measure in parse_metrics(metrics):
            if spec.asks and label is None and measure.metric.average is None:
                measure = measure.averaged("macro", ())
            found = at_each_threshold(spec, tally.cells, measure.metric)[shown]
            values[measure.column.title] = found if found.ndim == 1 else found[:, table]
    name = (
        "macro averages" if spec.asks and label is None else None if label is None else str(label)
    )
    wishes, cuts = CurveWishes(name, title, threshold=threshold), np.asarray(spec.cuts)[shown]
    return draw_against_thresholds(spec, values, cuts, wishes, (ax, path, show))

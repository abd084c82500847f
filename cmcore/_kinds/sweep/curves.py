"""What the plots of a sweep show. `plots.py` imports matplotlib and draws it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells, DenseCells
from cmcore._core.classes import Label
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._display.figures import parse_metrics
from cmcore._kinds.sweep.decisions import at_each_threshold, placed
from cmcore.metrics._calls import MetricCall, Metrics
from cmcore.metrics._of_scores import histograms_of
from cmcore.metrics._outcomes import summary_of

_MOST_DRAWN = 10_000


class CurveType(NamedTuple):
    measure: str  # the short name of a curve's figure
    title: str
    across: str
    up: str
    legend: str


ROC = CurveType("AUC", "ROC curve", "False positive rate", "True positive rate", "lower right")
PRECISION_RECALL = CurveType("AP", "Precision-recall curve", "Recall", "Precision", "lower left")
RELIABILITY = CurveType(
    "error", "Reliability curve", "Mean score", "Share of positives", "upper left"
)


class CurveOptions(NamedTuple):
    label: str | None
    title: str | None
    threshold: float | None = None


class Curves(NamedTuple):
    form: CurveType
    spec: Spec  # whose assumptions go below the plot
    cells: Cells  # a table for each curve
    figures: HostArray  # for the legend; NaN where there is no curve
    names: Callable[[int], list[str]]
    plural: str  # what there is a curve for
    marks: tuple[HostArray, HostArray] | None = None  # thresholds, and the rows that reach them
    parameters: dict[str, Any] = {}  # of a reliability curve  # noqa: RUF012
    has_missed: bool = False  # whether the first row holds truths that have no score


def curves_of(
    tally: Tally, form: CurveType, metric: MetricCall, threshold: Any, by_group: bool
) -> Curves:
    """One for each class, and with `by_group` for each group. `metric` gives their figures."""
    spec = tally.spec
    metric, outcomes = spec.kind.prepared(tally, metric), summary_of(tally.copy(), by_group)

    def names(place: int) -> list[str]:
        group, table = divmod(place, spec.tables)
        found = [spec.groups.label(group)] if by_group and spec.groups else []
        return list(
            map(str, [*found, spec.reported.label(table)] if spec.table_for_each else found)
        )

    figures = np.ravel(metric.of(outcomes))
    plural = "curves" if figures.size > spec.tables else spec.table_for_each or "classes"
    marks = None if threshold is None else placed(tally, threshold)
    return Curves(
        form, spec, histograms_of(outcomes), figures, names, plural, marks, metric.parameters
    )


def lines_by_threshold(
    tally: Tally, metrics: Metrics, label: Label | None, average: str
) -> tuple[HostArray, dict[str, HostArray]]:
    """The thresholds among the scores, and there each metric of `label`, or else its `average`."""
    spec, values = tally.spec, {}
    if label is not None and spec.table_for_each is None:
        raise ValueError("binary scores are about one class; leave label out")
    table = slice(None) if label is None else spec.reported.position(label, "label")
    cells, thresholds = tally.cells.pooled(spec.tables), np.asarray(spec.thresholds)
    rows, counts = cells.histogram(np.atleast_1d(np.arange(spec.tables)[table]))
    if not (rows := rows[counts.any(axis=1)]).size:
        raise ValueError("there are no samples to draw")
    places = np.arange(max(rows[0] - 1, 0), min(rows[-1] + 1, thresholds.size))
    if spec.tables > 1 and places.size > _MOST_DRAWN:
        places = places[np.linspace(0, places.size - 1, _MOST_DRAWN).astype(int)]
    if spec.tables > 1:
        cells, shown = DenseCells(cells.with_rows_joined(np.r_[0, places + 1])), slice(None)
    else:
        shown = slice(places[0], places[-1] + 1)
    for measure in parse_metrics(metrics):
        if spec.table_for_each and label is None and measure.metric.average is None:
            measure = measure.averaged(average, ())
        found = at_each_threshold(spec, cells, measure.metric)[shown]
        values[measure.column.title] = found if found.ndim == 1 else found[:, table]
    return thresholds[places], values

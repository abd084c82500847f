"""What the plots and the explorer of a sweep show. `plots.py` imports matplotlib and draws it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells, DenseCells
from cmcore._core.classes import Label
from cmcore._core.options import FilePath
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._display.explorer.labels import FEWEST_STOPS, Slider
from cmcore._display.explorer.page import Page, PageOptions, labels_page
from cmcore._display.explorer.views import listed_rates
from cmcore._display.figures import parse_metrics
from cmcore._display.text import number_text
from cmcore._kinds.sweep.decisions import at_each_threshold, placed
from cmcore._kinds.sweep.resolution import all_scores, check_ranking, is_exact
from cmcore.metrics._calls import MetricCall, Metrics, resolve
from cmcore.metrics._of_scores import AREAS, histograms_of
from cmcore.metrics._outcomes import summary_of

_MOST_STOPS, _MOST_DRAWN = 1000, 10_000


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


def sweep_page(
    tally: Tally, threshold: float | None, options: PageOptions, path: FilePath | None
) -> Page:
    slider = _slider(tally, threshold)
    check_ranking(tally)
    return labels_page(tally, slider, _areas, options, path)


def _areas(tally: Tally) -> dict[str, Any]:
    return {"areas": [listed_rates(resolve(name).of(summary_of(tally))) for name in AREAS]}


def _slider(tally: Tally, threshold: float | None) -> Slider:
    thresholds = np.asarray(tally.spec.thresholds)
    up_to = all_scores(tally).T.cumsum(1)
    most = max(min(_MOST_STOPS, limits.PAGE_CELLS // (20 * tally.spec.tables)), FEWEST_STOPS)
    rows = np.arange(1, thresholds.size + 1)
    if rows.size > most:  # even steps among the negatives, and among the positives
        found = np.concatenate(
            [np.searchsorted(x, np.linspace(0, x[-1], most // 2)[1:]) for x in up_to]
        )
        rows = np.unique(np.append(found, np.argmax(up_to.any(axis=0))).clip(1, thresholds.size))
    stops = dict(zip(rows.tolist(), thresholds[rows - 1].tolist(), strict=True)) | {
        0: -math.inf,
        thresholds.size + 1: math.inf,
    }
    if threshold is None:
        middle = (
            0.5
            if thresholds[rows[0] - 1] <= 0.5 <= thresholds[rows[-1] - 1]
            else thresholds[rows[rows.size // 2] - 1]
        )
        threshold = middle if is_exact(tally) else thresholds[abs(thresholds - middle).argmin()]
    if np.size(threshold) != 1:
        raise ValueError(
            "the page has one threshold for all classes; for several, see at(...).to_html"
        )
    wanted = float(np.ravel(threshold)[0])
    first = int(placed(tally, wanted if abs(wanted) < 1e308 else wanted * math.inf)[1][0])
    stops[first] = wanted
    starts = sorted(stops)
    return Slider(np.array(starts), [number_text(stops[x]) for x in starts], starts.index(first))

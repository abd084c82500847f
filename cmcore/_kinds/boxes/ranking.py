"""What the scores of kept detections say: average precision, and figures at every `min_score`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmcore._core import limits, stored
from cmcore._core.arrays import HostArray
from cmcore._core.classes import Label
from cmcore._core.options import FilePath
from cmcore._core.pickling import PickledByName
from cmcore._core.spec import make_spec
from cmcore._core.tally import Tally, tally_of_cells
from cmcore._display.figures import parse_metrics
from cmcore._kinds.sweep.curves import PRECISION_RECALL, CurveOptions, lines_by_threshold
from cmcore._kinds.sweep.decisions import best_threshold
from cmcore._kinds.sweep.kind import SWEEP
from cmcore.metrics._calls import MetricLike, Metrics, resolve
from cmcore.metrics._outcomes import Outcomes, outcomes_of, with_fields

if TYPE_CHECKING:
    from matplotlib.axes import Axes


RECALLS = np.linspace(0, 1, 101)


class Detections(NamedTuple):
    """By falling score, and as COCO has equal ones: by their images' ids, and then as given."""

    label: HostArray
    score: HostArray
    is_hit: HostArray
    truths: HostArray  # of each class
    group: HostArray


def detections_of(tally: Tally) -> Detections:
    if tally.samples is None or (ranked := tally.samples.ranked) is None:
        raise ValueError("figures over scores need each detection; count with keep_samples=True")
    size = tally.spec.reported.size
    order = np.argsort(ranked.ids, kind="stable")
    order = order[np.argsort(-ranked.scores[order, 0], kind="stable")]
    pred, true = np.divmod(ranked.cells[order, 0].astype(np.int64), size)
    truths = np.bincount(tally.samples.cells[:, 0].astype(np.int64) % size, minlength=size)
    return Detections(
        pred, ranked.scores[order, 0], pred == true, truths[:-1], ranked.groups[order]
    )


def average_precisions(tally: Tally) -> HostArray:
    """COCO's, for each class: NaN for one without truths, and for the background."""
    found = detections_of(tally)
    order = np.argsort(found.label.astype(np.min_scalar_type(found.truths.size)), kind="stable")
    ends = np.bincount(found.label, minlength=found.truths.size).cumsum()
    areas = np.full(found.truths.size + 1, np.nan)
    for label, is_hit in enumerate(np.split(found.is_hit[order], ends[:-1])):
        if found.truths[label]:
            areas[label] = interpolated_area(is_hit, found.truths[label])
    return areas


def interpolated_area(is_hit: HostArray, truths: int) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or above."""
    places = np.flatnonzero(is_hit)
    hits = np.arange(1, places.size + 1)
    best_from_here = np.maximum.accumulate(np.append(hits / (places + 1), 0)[::-1])[::-1]
    return float(best_from_here[np.searchsorted(hits / truths, RECALLS)].mean())


def histograms_of_detections(found: Detections) -> tuple[HostArray, HostArray]:
    """The thresholds, and as a sweep has them each class's false alarms and hits between those.

    Missed truths are in the first row. Of too many scores, only hits' are thresholds.
    """
    size, thresholds = found.truths.size, np.unique(found.score)
    if thresholds.size * size > limits.BOX_SWEEP_CELLS:
        thresholds = np.unique(np.append(found.score[found.is_hit], thresholds[0]))
        thresholds = thresholds[:: -(-thresholds.size * size // limits.BOX_SWEEP_CELLS)]
    codes = (
        found.label * (thresholds.size + 1) + np.searchsorted(thresholds, found.score, "right")
    ) * 2
    histograms = np.bincount(
        codes + found.is_hit, minlength=size * (thresholds.size + 1) * 2
    ).reshape(size, -1, 2)
    histograms[:, 0, 1] = found.truths - np.bincount(found.label[found.is_hit], minlength=size)
    return thresholds, histograms


class BoxSweep(PickledByName):
    """What `BoxConfusionMatrix.sweep` gives: the figures that each `min_score` would have given.

    Metrics have the shape (thresholds, classes), without the background, and take the options of
    a matrix's. Averaged, they have one value for each threshold.
    """

    def __init__(self, tally: Tally) -> None:
        found, self._tally = detections_of(tally), tally
        if not found.score.size:
            raise ValueError("there are no detections, and so no scores to sweep")
        thresholds, histograms = histograms_of_detections(found)
        spec = make_spec(
            SWEEP,
            labels=tally.spec.arguments["labels"],
            num_classes=len(histograms),
            multilabel=True,
            thresholds=thresholds,
            score_type="raw",
        )
        # Its true negatives mean nothing, and its first row holds the truths that were missed.
        self._sweep = tally_of_cells(spec, histograms)

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """The detections' scores in ascending order. Of very many, only those of hits."""
        return np.array(self._sweep.spec.thresholds)

    @property
    def labels(self) -> list[Label]:
        """The classes, in the order of every result."""
        return self._tally.spec.reported.labels()[:-1]

    def outcomes(self) -> Outcomes:
        """TP, FP and FN at each threshold, for the functions of `cmcore.metrics`."""
        found = outcomes_of(self._sweep)
        return with_fields(found, tn=found.tn * math.nan, origin="matches")

    def precision(self, **options: Any) -> HostArray:
        """The share of the detections that are hits."""
        return self._values("precision", options)

    def recall(self, **options: Any) -> HostArray:
        """The share of the truths that are found."""
        return self._values("recall", options)

    def f1(self, **options: Any) -> HostArray:
        """The harmonic mean of precision and recall."""
        return self._values("f1", options)

    def _values(self, metric: MetricLike, options: dict[str, Any]) -> HostArray:
        return np.asarray(resolve(metric, **options).of(self.outcomes()))

    def best_threshold(
        self, metric: MetricLike = "f1", **metric_options: Any
    ) -> float | NDArray[np.float64]:
        """The `min_score` with the best value of `metric`, and of equally good ones the lowest.

        With `average="micro"` or `"macro"` it is one number. Otherwise each class has its own,
        which is NaN without truths. The figures there are optimistic for other images.
        """
        call = resolve(metric, **metric_options)
        call.check_origin("matches")
        return best_threshold(self._sweep, call, tries_ends=False)

    def plot_precision_recall(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        threshold: Any = None,
    ) -> Axes:
        """Draws each class's curve with COCO's average precision, as a `ThresholdSweep` does."""
        from cmcore._kinds.sweep.curves import Curves
        from cmcore._kinds.sweep.plots import draw_curves

        marks = None
        if threshold is not None:
            thresholds = np.broadcast_to(np.asarray(threshold, np.float64), len(self.labels))
            marks = thresholds, np.searchsorted(self.thresholds, thresholds) + 1
        curves = Curves(
            PRECISION_RECALL,
            self._tally.spec,
            self._sweep.cells,
            figures=average_precisions(self._tally)[:-1],
            names=lambda place: [str(self.labels[place])],
            plural="classes",
            marks=marks,
            has_missed=True,
        )
        return draw_curves(curves, CurveOptions(label, title), (ax, path, show))

    def plot_thresholds(
        self,
        metrics: Metrics = ("precision", "recall", "f1"),
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: Label | None = None,
        title: str | None = None,
        threshold: float | None = None,
    ) -> Axes:
        """Draws metrics against `min_score`: those of the class `label`, or micro averages."""
        from cmcore._kinds.sweep.plots import draw_against_thresholds

        for measure in parse_metrics(metrics):
            measure.metric.check_origin("matches")
        thresholds, values = lines_by_threshold(self._sweep, metrics, label, "micro")
        options = CurveOptions("micro averages" if label is None else str(label), title, threshold)
        return draw_against_thresholds(
            self._tally.spec, values, thresholds, options, (ax, path, show)
        )

    def __getstate__(self) -> bytes:
        return stored.to_bytes(self._tally)

    def __setstate__(self, file: bytes) -> None:
        BoxSweep.__init__(self, stored.from_bytes(file))

    def __repr__(self) -> str:
        return f"<BoxSweep: {len(self.labels)} classes, {self.thresholds.size} thresholds>"

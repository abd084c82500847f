"""A detector's figures at every `min_score`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cmcore._display.reports.figures import Metrics, parse_metrics
from cmcore._io import stored
from cmcore._model.arrays import HOST_OPS, HostArray
from cmcore._model.classes import Classes, Label
from cmcore._model.options import FilePath
from cmcore._model.public_paths import exported_from
from cmcore._model.tally import Tally
from cmcore.metrics._detections import average_precisions, detections_of, histograms_of_detections
from cmcore.metrics._outcomes import Outcomes, sums_to_end
from cmcore.metrics._resolve import MetricLike, resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@exported_from("cmcore")
class BoxSweep:
    """What `BoxConfusionMatrix.sweep` gives: the figures that each `min_score` would have given.

    Metrics have the shape (thresholds, classes), without the background, and take the options of
    a matrix's. Averaged, they have one value for each threshold.
    """

    def __init__(self, tally: Tally) -> None:
        found, self._tally = detections_of(tally), tally
        if not found.score.size:
            raise ValueError("there are no detections, and so no scores to sweep")
        self._cuts, self._histograms = histograms_of_detections(found)
        fp, tp = (sums_to_end(HOST_OPS, self._histograms[..., x])[:, 1:].T for x in (0, 1))
        named = tally.spec.reported
        classes = Classes(named.proper, named.values, named.names)
        unknown = np.broadcast_to(np.nan, tp.shape)
        self._outcomes = Outcomes(
            tp, fp, found.truths - tp, unknown, classes=classes, origin="matches"
        )

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """The detections' scores in ascending order. Of very many, only those of hits."""
        return self._cuts.copy()

    @property
    def labels(self) -> list[Label]:
        """The classes, in the order of every result."""
        return self._tally.spec.reported.labels()[:-1]

    def outcomes(self) -> Outcomes:
        """TP, FP and FN at each threshold, for the functions of `cmcore.metrics`."""
        return self._outcomes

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
        return np.asarray(resolve(metric, **options).of(self._outcomes))

    def best_threshold(
        self, metric: MetricLike = "f1", **metric_options: Any
    ) -> float | NDArray[np.float64]:
        """The `min_score` with the best value of `metric`, and of equally good ones the lowest.

        With `average="micro"` or `"macro"` it is one number. Otherwise each class has its own,
        which is NaN without truths. The figures there are optimistic for other images.
        """
        call = resolve(metric, **metric_options)
        is_plain = call.definition is not None and not call.options.keys() & {
            "average",
            "zero_division",
        }
        values = np.asarray(
            (call.given(zero_division=math.nan) if is_plain else call).of(self._outcomes)
        )
        values = -values if call.lower_is_better else values
        best = self._cuts[np.argmax(np.where(np.isnan(values), -np.inf, values), axis=0)]
        if values.ndim == 1:
            return float(best)
        return np.where(self._outcomes.support[0] == 0, np.nan, best)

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
        from cmcore._display.plots.curves import Curves, CurveWishes, draw_curves

        marks = None
        if threshold is not None:
            cuts = np.broadcast_to(np.asarray(threshold, np.float64), len(self.labels))
            marks = cuts, np.searchsorted(self._cuts, cuts) + 1
        areas, names = average_precisions(self._tally)[:-1], [[str(x)] for x in self.labels]
        curves = Curves(self._tally.spec, self._histograms, areas, names.__getitem__, marks)
        return draw_curves(
            curves, resolve("average_precision"), CurveWishes(label, title), (ax, path, show)
        )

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
        from cmcore._display.plots.curves import CurveWishes, draw_against_thresholds

        values, spec = {}, self._tally.spec
        for column, metric in parse_metrics(metrics):
            if metric.definition is not None:
                average = metric.average or ("micro" if label is None else None)
                metric = metric.given(average=average, zero_division=math.nan)
            found = np.asarray(metric.of(self._outcomes))
            values[column.title] = (
                found if found.ndim == 1 else found[:, spec.reported.position(label)]
            )
        wishes = CurveWishes("micro averages" if label is None else str(label), title, threshold)
        return draw_against_thresholds(spec, values, self._cuts, wishes, (ax, path, show))

    def __getstate__(self) -> bytes:
        return stored.to_bytes(self._tally)

    def __setstate__(self, file: bytes) -> None:
        BoxSweep.__init__(self, stored.from_bytes(file))

    def __repr__(self) -> str:
        return f"<BoxSweep: {len(self.labels)} classes, {self._cuts.size} thresholds>"

"""Outcomes at many thresholds from one pass over the scores, and the curves that they draw."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from cmcore._accumulators.base import Accumulator
from cmcore._accumulators.holder import Holder
from cmcore._backend.registry import backend_of
from cmcore._backend.tracing import runs_as_written
from cmcore._counting.checks import is_readable
from cmcore._model.arrays import Array, ArrayOps, Device
from cmcore._model.classes import Labels
from cmcore._model.errors import warn
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, Framework, OnInvalid
from cmcore._model.presets import IgnoreIndex, sweep_spec
from cmcore.metrics._cells import checked_cells, outcomes_of_cells, outcomes_of_tally
from cmcore.metrics._curves import area
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._resolve import Metric, MetricLike, resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@exported_from("cmcore")
class ThresholdSweep(Accumulator[Average, Exclude]):
    """Counts scores against targets at every threshold at once; `score >= threshold` is positive.

    Each metric method gives an array over thresholds: of shape (thresholds,) for binary scores,
    where it describes the second class, and (thresholds, classes) for one against the rest.

    Args:
        thresholds: how many, in even steps from 0 to 1, or the thresholds themselves.
        num_classes: None for one score for each sample; else scores have a class axis.
        labels: as in `ConfusionMatrix`. More than two imply `num_classes`.

    >>> sweep = ThresholdSweep([0.25, 0.5])
    >>> sweep.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> sweep.recall()
    array([1. , 0.5])
    """

    _kind = "sweep"

    def __init__(
        self,
        thresholds: int | Iterable[float] = 200,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        one_hot: bool = False,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        spec = sweep_spec(
            thresholds,
            num_classes,
            labels,
            ignore_index,
            class_axis,
            one_hot=one_hot,
            weighted=weighted,
            on_invalid=on_invalid,
        )
        if (
            spec.axes.lead is None
            and spec.classes.values
            and spec.classes.values[0] == 1 > spec.classes.values[1]
        ):
            warn(
                "scores are about the second of the labels, which here is not 1; check their order"
            )
        self._holder = Holder(spec, framework, device)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None) -> None:
        """Counts a batch of scores. No sigmoid or softmax is applied."""
        self._holder.update((preds, targets, mask, weights, None))

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """The thresholds in ascending order, which is that of every result."""
        return np.array(self._spec.cuts)

    @property
    def num_classes(self) -> int:
        """How many classes there are: 2 for binary scores."""
        return self._spec.classes.size

    @property
    def _is_binary(self) -> bool:
        return self._spec.axes.lead is None

    def _resolve(self, metric: MetricLike, /, **options: Any) -> Metric:
        found = resolve(metric, **options)
        if self._is_binary and found.definition is not None and found.definition.by_class:
            return found.given(average=found.average or "binary")
        return found

    def _outcome(self, name: str) -> Array:
        def pick(ops: ArrayOps, cells: Array) -> Array:
            outcome = getattr(outcomes_of_cells(ops, self._spec, cells), name)
            return outcome[..., 1] if self._is_binary else outcome

        return self._holder.exact(pick)

    @runs_as_written
    def roc_auc(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        zero_division: float = math.nan,
    ) -> Array:
        """The area under the ROC curve. Scores between the same two thresholds count as ties.

        Without both positive and negative samples it is `zero_division`.
        """
        return self._area("roc", average, exclude, zero_division)

    @runs_as_written
    def average_precision(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        zero_division: float = math.nan,
    ) -> Array:
        """The sum over thresholds of the precision times the recall gained there."""
        return self._area("precision", average, exclude, zero_division)

    def _area(self, curve: str, average: str | None, exclude: Exclude, undefined: float) -> Array:
        with self._holder.guard():
            state = self._holder.state()
            ops, cells, cuts = backend_of(state).ops, checked_cells(state), self._spec.cuts or ()
            is_unit_range = (cuts[0], cuts[-1]) == (0, 1)
            if is_unit_range and is_readable(state) and bool(ops.xp.any(cells[:, 0] > 0)):
                warnings.warn(
                    "some scores are below 0, where no threshold tells them apart; pass "
                    "probabilities, or thresholds that cover the logits",
                    stacklevel=3,
                )
            return area(ops, self._spec, cells, curve, average, exclude, undefined)

    def best_threshold(
        self, metric: MetricLike = "f1", **metric_options: Any
    ) -> float | NDArray[np.float64]:
        """The threshold with the best value of `metric`, and of equally good ones the lowest.

        Best is lowest for error rates and costs, and highest otherwise. The result is a float,
        or a NumPy array by class; it is NaN where the metric is undefined throughout.
        """
        found, given = self._resolve(metric, **metric_options), resolve(metric, **metric_options)
        if found.definition is not None and not given.options.keys() & {"average", "zero_division"}:
            found = found.given(zero_division=math.nan)  # an undefined value is never best
        values = np.asarray(found.of(outcomes_of_tally(self._holder.checked_tally())), np.float64)
        if values.shape[:1] != self.thresholds.shape:
            raise ValueError("the metric must give a value for each threshold, on its first axis")
        if found.lower_is_better:
            values = -values
        is_undefined = np.isnan(values)
        best = self.thresholds[np.argmax(np.where(is_undefined, -np.inf, values), axis=0)]
        best = np.where(is_undefined.all(axis=0), np.nan, best)
        return best if best.ndim else float(best)

    def plot_roc(
        self, ax: Axes | None = None, *, path: FilePath | None = None, show: bool | None = None
    ) -> Axes:
        """Draws the ROC curve of each class, with its area in the legend."""
        from cmcore._display.plots.curves import draw_curves

        return draw_curves(self._holder.checked_tally(), "roc", (ax, path, show))

    def plot_precision_recall(
        self, ax: Axes | None = None, *, path: FilePath | None = None, show: bool | None = None
    ) -> Axes:
        """Draws precision against recall for each class, with its average in the legend."""
        from cmcore._display.plots.curves import draw_curves

        return draw_curves(self._holder.checked_tally(), "precision", (ax, path, show))

    def __repr__(self) -> str:
        kind = "binary" if self._is_binary else f"{self.num_classes} classes"
        return f"<ThresholdSweep: {kind}, {len(self._spec.cuts or ())} thresholds>"

"""Outcomes at many thresholds from one pass over the scores, and the curves that they draw."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cmcore._adapter import Framework, runs_as_written
from cmcore._arrays import Array, ArrayOps, Device
from cmcore._classes import Labels
from cmcore._curves import area
from cmcore._outcomes import checked_cells
from cmcore._plots import FilePath
from cmcore._readable import Readable
from cmcore._spec import IgnoreIndex, OnInvalid, sweep_spec
from cmcore.metrics._define import Exclude, definition_of, evaluate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ThresholdSweep(Readable):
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
        options = {"one_hot": one_hot, "weighted": weighted, "on_invalid": on_invalid}
        spec = sweep_spec(thresholds, num_classes, labels, ignore_index, class_axis, **options)
        self._start(spec, framework, device)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None) -> None:
        """Counts a batch of scores. No sigmoid or softmax is applied."""
        self._update((preds, targets, mask, weights, None))

    @property
    def thresholds(self) -> Array:
        """The thresholds in ascending order, which is that of every result."""
        return np.array(self._spec.cuts)

    @property
    def num_classes(self) -> int:
        return self._spec.classes.size

    @property
    def _is_binary(self) -> bool:
        return self._spec.store == "dense"

    def _metric_options(self, metric: Any, options: dict[str, Any]) -> dict[str, Any]:
        definition = definition_of(metric)
        if self._is_binary and definition is not None and definition.by_class:
            return options | {"average": options.get("average") or "binary"}
        return options

    def _pick_outcome(self, ops: ArrayOps, cells: Array, name: str) -> Array:
        outcome = super()._pick_outcome(ops, cells, name)
        return outcome[..., 1] if self._is_binary else outcome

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
        with self._guard():
            state = self._state()
            ops, cells, cuts = state.adapter, checked_cells(state), self._spec.cuts or ()
            is_unit_range = (cuts[0], cuts[-1]) == (0, 1)
            if is_unit_range and ops.is_readable(cells) and bool(ops.xp.any(cells[:, 0] > 0)):
                warnings.warn(
                    "some scores are below 0, where no threshold tells them apart; pass "
                    "probabilities, or thresholds that cover the logits",
                    stacklevel=3,
                )
            return area(ops, self._spec, cells, curve, average, exclude, undefined)

    def best_threshold(self, metric: str | Callable[..., Any] = "f1", **metric_options: Any) -> Any:
        """The threshold with the best value of `metric`, and of equally good ones the lowest.

        Best is lowest for error rates and costs, and highest otherwise. The result is a float,
        or a NumPy array by class; it is NaN where the metric is undefined throughout.
        """
        definition = definition_of(metric)
        options = self._metric_options(metric, metric_options)
        if definition is not None and "average" not in metric_options:
            options = {"zero_division": math.nan, **options}  # an undefined value is never best
        values = np.asarray(evaluate(metric, self._host_outcomes(), **options), np.float64)
        if values.shape[:1] != self.thresholds.shape:
            raise ValueError("the metric must give a value for each threshold, on its first axis")
        if definition is not None and definition.lower_is_better:
            values = -values
        is_undefined = np.isnan(values)
        best = self.thresholds[np.argmax(np.where(is_undefined, -np.inf, values), axis=0)]
        best = np.where(is_undefined.all(axis=0), np.nan, best)
        return best if best.ndim else float(best)

    def plot_roc(
        self, ax: Axes | None = None, *, path: FilePath | None = None, show: bool | None = None
    ) -> Axes:
        """Draws the ROC curve of each class, with its area in the legend."""
        from cmcore._plots.curves import draw_curves

        return draw_curves(self._checked_tally(), "roc", (ax, path, show))

    def plot_precision_recall(
        self, ax: Axes | None = None, *, path: FilePath | None = None, show: bool | None = None
    ) -> Axes:
        """Draws precision against recall for each class, with its average in the legend."""
        from cmcore._plots.curves import draw_curves

        return draw_curves(self._checked_tally(), "precision", (ax, path, show))

    def __repr__(self) -> str:
        kind = "binary" if self._is_binary else f"{self.num_classes} classes"
        return f"<ThresholdSweep: {kind}, {len(self._spec.cuts or ())} thresholds>"

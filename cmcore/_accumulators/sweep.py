"""Outcomes at many thresholds from one pass over the scores, and the curves that they draw."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from cmcore._accumulators.base import Accumulator
from cmcore._accumulators.from_data import sweep_from_data
from cmcore._accumulators.holder import Holder
from cmcore._backend.registry import backend_of
from cmcore._backend.tracing import runs_as_written
from cmcore._counting.checks import is_readable
from cmcore._model.arguments import IgnoreIndex, Thresholds
from cmcore._model.arrays import Array, ArrayOps, Device
from cmcore._model.axes import LabelAxis
from cmcore._model.classes import Labels
from cmcore._model.errors import warn
from cmcore._model.labels import Label
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, Framework, OnInvalid
from cmcore._model.presets import sweep_spec
from cmcore._model.spec import Spec
from cmcore._model.state import Tally
from cmcore._statistics.areas import MOST_BINNING_ERROR, binning_bound, delong_interval
from cmcore._statistics.distributions import tail_of
from cmcore._statistics.intervals import Interval, Request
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
        thresholds: how many, in even steps from 0 to 1; the thresholds themselves; or "auto", for
            a fixed grid that suits scores of any scale.
        num_classes: None for one score for each sample; else scores have a class axis.
        labels: as in `ConfusionMatrix`. More than two imply `num_classes`.
        multilabel: whether targets hold 0 or 1 for each class, as in `MultilabelConfusionMatrix`.

    >>> sweep = ThresholdSweep([0.25, 0.5])
    >>> sweep.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> sweep.recall()
    array([1. , 0.5])
    """

    _kind = "sweep"

    def __init__(
        self,
        thresholds: Thresholds = 200,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        one_hot: bool = False,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        multilabel: bool = False,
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
            multilabel=multilabel,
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

    @classmethod
    def from_data(
        cls,
        *,
        scores: Any,
        targets: Any,
        mask: Any = None,
        weights: Any = None,
        positive: Label | None = None,
        **options: Any,
    ) -> Self:
        """A sweep in which every distinct score is a threshold, so that its areas are exact.

        It finds classes as `ConfusionMatrix.from_data` does. `positive` is the class that binary
        scores are about, by default the second. `options` are the constructor's.

        >>> sweep = ThresholdSweep.from_data(scores=[10, 20, 15, 30], targets=[0, 0, 1, 1])
        >>> print(sweep.roc_auc(), sweep.threshold_at(recall=1))
        0.75 15.0
        """
        return cls._over(sweep_from_data((scores, targets, mask, weights, None), positive, options))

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
        return self._spec.reported.size

    @property
    def _is_binary(self) -> bool:
        return self._spec.axes.lead is None

    def _resolve(self, metric: MetricLike, /, **options: Any) -> Metric:
        found = resolve(metric, **options)
        if self._is_binary and found.definition is not None and found.definition.by_class:
            return found.given(average=found.average or "binary")
        return found

    def _outcome(self, name: str) -> Array:
        def pick(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
            outcome = getattr(outcomes_of_cells(ops, spec, cells), name)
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

        It warns if that could move it by more than 0.005. Without both positive and negative
        samples it is `zero_division`.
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
            value = area(
                backend_of(state).ops,
                self._spec,
                checked_cells(state),
                curve,
                average,
                exclude,
                undefined,
            )
            if is_readable(state):
                with self._holder.reading() as tally:
                    self._warn_of_binning(tally, curve, average, exclude)
            return value

    def _warn_of_binning(
        self, tally: Tally, curve: str, average: str | None, exclude: Exclude
    ) -> None:
        spec, cells, cuts = self._spec, tally.cells, self._spec.cuts or ()
        cure = 'give thresholds="auto", or for an exact area use ThresholdSweep.from_data'
        if (cuts[0], cuts[-1]) == (0, 1) and cells[:, 0].any():
            warn(
                f"some scores are below 0, where no threshold tells them apart; pass "
                f"probabilities, {cure}"
            )
            return
        if math.isclose(cells[0].sum(), spec.arguments["exact_for"] or -1):
            return
        is_kept = cells[..., 1].any(axis=-1) | (average == "micro" and spec.has(LabelAxis))
        if average is not None and not self._is_binary:
            is_kept[[*spec.ignored_positions, *spec.reported.positions(exclude)]] = False
        cells = cells[is_kept].sum(0, keepdims=True) if average == "micro" else cells[is_kept]
        bounds = np.nan_to_num(binning_bound(cells, curve))
        weights = cells[..., 1].sum(-1) if average == "weighted" else None
        bound = (
            np.average(bounds, weights=weights)
            if average and bounds.size
            else bounds.max(initial=0)
        )
        if bound > MOST_BINNING_ERROR:
            cure = (
                "unless they are truly tied, use ThresholdSweep.from_data"
                if len(cuts) > 7000
                else cure
            )
            warn(
                f"this area may be off by up to {bound:.3f}, since many positives and negatives "
                f"lie between the same thresholds; {cure}"
            )

    def _interval(
        self, tally: Tally, metric: MetricLike, request: Request, options: dict[str, Any]
    ) -> Interval:
        if metric != "roc_auc":
            return super()._interval(tally, metric, request, options)
        if options.get("average") or request.method or request.over != "samples":
            raise ValueError(
                "the AUC's interval is DeLong's, for each class and over samples; leave out "
                "average, method and over"
            )
        self._warn_of_binning(tally, "roc", None, ())
        return delong_interval(
            tally.cells[0] if self._is_binary else tally.cells, tail_of(request.level)
        )

    def threshold_at(
        self,
        *,
        recall: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
    ) -> float | NDArray[np.float64]:
        """The highest threshold with at least this recall, or the lowest with this other rate.

        The result is a float, or a NumPy array by class; it is NaN where no threshold is enough.
        """
        rates = {"recall": recall, "specificity": specificity, "precision": precision}
        wanted = [(name, rate) for name, rate in rates.items() if rate is not None]
        if len(wanted) != 1 or not 0 <= wanted[0][1] <= 1:
            raise ValueError("give one of recall, specificity and precision, between 0 and 1")
        [(name, rate)], step = wanted, -1 if recall is not None else 1
        with self._holder.reading() as tally:
            is_enough = (
                self._resolve(name, zero_division=math.nan).of(outcomes_of_tally(tally)) >= rate
            )
        found = self.thresholds[::step][np.argmax(is_enough[::step], axis=0)]
        found = np.where(is_enough.any(axis=0), found, np.nan)
        return found if found.ndim else float(found)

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
        with self._holder.reading() as tally:
            values = np.array(found.of(outcomes_of_tally(tally)), np.float64)
        if values.shape[:1] != self.thresholds.shape:
            raise ValueError("the metric must give a value for each threshold, on its first axis")
        if found.lower_is_better:
            values = -values
        is_undefined = np.isnan(values)
        best = self.thresholds[np.argmax(np.where(is_undefined, -np.inf, values), axis=0)]
        best = np.where(is_undefined.all(axis=0), np.nan, best)
        return best if best.ndim else float(best)

    def plot_roc(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws the ROC curve of each class, with its area, after any `label`, in the legend."""
        from cmcore._display.plots.curves import draw_curves

        return draw_curves(self._for_curves("roc"), "roc", label, title, (ax, path, show))

    def plot_precision_recall(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws precision against recall for each class, with its average in the legend."""
        from cmcore._display.plots.curves import draw_curves

        return draw_curves(
            self._for_curves("precision"), "precision", label, title, (ax, path, show)
        )

    def _for_curves(self, curve: str) -> Tally:
        with self._holder.reading() as tally:
            self._warn_of_binning(tally, curve, None, ())
            return self._holder.tally()

    def __repr__(self) -> str:
        noun = "labels" if self._spec.has(LabelAxis) else "classes"
        kind = "binary" if self._is_binary else f"{self.num_classes} {noun}"
        return f"<ThresholdSweep: {kind}, {len(self._spec.cuts or ())} thresholds>"

"""What every kind of accumulator offers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from cmcore._accumulators.holder import Holder, reading_both
from cmcore._accumulators.holders import holder_of, pickled, unpickled
from cmcore._backend.registry import backend_of, tensorflow_trace_type
from cmcore._backend.tracing import runs_as_written
from cmcore._io import stored
from cmcore._model.arrays import Array, ArrayOps, Device
from cmcore._model.axes import OneVsRestAxis
from cmcore._model.classes import Label
from cmcore._model.combining import first_difference
from cmcore._model.errors import warn
from cmcore._model.options import FilePath, Framework, OnInvalid, Resampled, Rows
from cmcore._model.presets import changed
from cmcore._model.spec import IGNORED, INVALID_BINS, Spec
from cmcore._model.state import State, Tally
from cmcore._model.storage import Classwise
from cmcore._statistics.intervals import Bound, Interval, Method, Request, interval
from cmcore.metrics._cells import outcomes_of_cells, outcomes_of_tally
from cmcore.metrics._define import Average, Exclude, KappaWeights, options_by_name
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import Metric, MetricLike, resolve

# What overall metrics take as `average` and `exclude`: nothing, unless they have a value by label.
_ByLabel = TypeVar("_ByLabel", bound=Average)
_Labels = TypeVar("_Labels", bound=Exclude)


class Accumulator(Generic[_ByLabel, _Labels]):
    _kind: ClassVar[str]  # its preset
    _holder: Holder

    @classmethod
    def _over(cls, holder: Holder) -> Self:
        new = cls.__new__(cls)
        new._holder = holder
        return new

    @property
    def _spec(self) -> Spec:
        return self._holder.spec

    # Counts

    @property
    def labels(self) -> list[Label]:
        """The names in the order of every output, or the values if there are no names."""
        return self._spec.reported.labels()

    @property
    def total(self) -> float:
        """How many samples are in the cells: an int, or the sum of their weights."""

        def pick(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
            tables = cells[0] if spec.has(OneVsRestAxis) else cells  # each holds every sample
            return ops.xp.sum(spec.storage.each_sample_once(tables))

        total: float = self._holder.exact(pick, to_host=True).item()
        return total

    @property
    def ignored(self) -> int:
        """How many samples `ignore_index` or a mask left out."""
        return self._holder.sides()[IGNORED]

    @property
    def invalid(self) -> int:
        """How many invalid samples were counted aside."""
        sides = self._holder.sides()
        return sum(sides[side] for side in INVALID_BINS)

    def check(self) -> None:
        """Raises `InvalidLabelError` now for samples that the next read would report."""
        self._holder.check()

    @runs_as_written
    def reset(self) -> None:
        """Sets all counts to zero. They stay on their device, and traced steps keep working."""
        self._holder.reset()

    @property
    def tp(self) -> Array:
        """True positives by class."""
        return self._outcome("tp")

    @property
    def fp(self) -> Array:
        """False positives by class."""
        return self._outcome("fp")

    @property
    def fn(self) -> Array:
        """False negatives by class."""
        return self._outcome("fn")

    @property
    def tn(self) -> Array:
        """True negatives by class."""
        return self._outcome("tn")

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self._outcome("support")

    def _outcome(self, name: str) -> Array:
        return self._holder.exact(
            lambda ops, spec, cells: getattr(outcomes_of_cells(ops, spec, cells), name)
        )

    @runs_as_written
    def outcomes(self, *, by_group: bool = False) -> Outcomes:
        """A snapshot for the functions of `cmcore.metrics`; `by_group` adds a leading axis."""
        return self._holder.outcomes(by_group)

    # Copies and sums

    def copy(self, *, on_invalid: OnInvalid | None = None, rows: Rows | None = None) -> Self:
        """An independent copy on the same device, with the options that are given changed."""
        given = {"on_invalid": on_invalid, "rows": rows}
        changes = {name: value for name, value in given.items() if value is not None}
        spec = changed(self._spec, **changes) if changes else self._spec
        return self._over(self._holder.copy(spec))

    def to(self, framework: Framework, device: Device = None) -> Self:
        """A copy whose counts live in `framework`, on `device` or its default device."""
        return self._over(self._holder.moved(framework, device))

    def to_state(self) -> State:
        """A copy of the counts as a state for `cmcore.functional`."""
        return self._holder.snapshot()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """An accumulator with a copy of the counts of a `cmcore.functional` state."""
        if not hasattr(state, "witness") or state.spec.kind != cls._kind:
            raise TypeError(
                f"{cls.__name__}.from_state takes a state of its own kind, not {state!r}"
            )
        if len(state.witness.shape) != 1:
            raise ValueError(
                f"this is a stack of states, of shape {tuple(state.witness.shape)[:-1]}: merge "
                "them, or after all_reduce take one, as in jax.tree.map(lambda x: x[0], state)"
            )
        return cls._over(Holder.around(backend_of(state).counters.copy(state)))

    def __add__(self, other: Accumulator[Any, Any] | Literal[0]) -> Self:
        if isinstance(other, int) and other == 0:  # what sum() starts from
            return self.copy()
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self._over(self._holder.plus(other._holder))

    def __radd__(self, other: int) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether classes and cells agree. Layout, framework and side counts do not matter."""
        if not isinstance(other, Accumulator):
            return NotImplemented
        are_whole = not any(isinstance(x._spec.storage, Classwise) for x in (self, other))
        if first_difference(self._spec, other._spec, ("keep_samples", *["stores"] * are_whole)):
            return False
        with reading_both(self._holder, other._holder) as (mine, theirs):
            if mine.sparse is None and theirs.sparse is None:
                return np.array_equal(mine.cells, theirs.cells)
            cells = [tally.whole("==").gathered() for tally in (mine, theirs)]
            return all(map(np.array_equal, *cells))

    def all_reduce(self, group: Any = None) -> Self:
        """A new accumulator with the sum over all processes, each of which must call this.

        It uses torch.distributed (`group` is a process group) or multi-process JAX, whichever
        is initialised. In a single process it returns a copy.
        """
        return self._over(self._holder.over_processes(group))

    # Storing

    def save(self, path: FilePath) -> None:
        """Writes the options and counts to a file for `load`, whole or not at all."""
        with self._holder.reading(checked=False) as tally:
            stored.save(tally, path)

    @classmethod
    def load(
        cls, path: FilePath, *, framework: Framework | None = None, device: Device = None
    ) -> Self:
        """As `cmcore.load`, for a file that must hold this kind of accumulator."""
        tally = stored.load(path)
        if tally.spec.kind != cls._kind:
            raise TypeError(
                f"{path} holds {tally.spec.kind} counts, not a {cls.__name__}; see cmcore.load"
            )
        return cls._of_stored(tally, framework, device)

    @classmethod
    def _of_stored(cls, tally: Tally, framework: Framework | None, device: Device) -> Self:
        return cls._over(holder_of(tally, framework, device))

    def state_dict(self) -> dict[str, Any]:
        """The options and counts as plain Python values, for any checkpoint format."""
        with self._holder.reading(checked=False) as tally:
            return stored.to_dict(tally)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replaces the counts with stored ones of the same classes. The options stay."""
        self._holder.replace(stored.from_dict(state_dict))

    def __getstate__(self) -> dict[str, Any]:
        return pickled(self._holder)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._holder = unpickled(fields)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __tf_tracing_type__(self, context: object) -> object:
        return tensorflow_trace_type(self)

    # Metrics. `cmcore.metrics` explains their options.

    def _resolve(self, metric: MetricLike, /, **options: Any) -> Metric:
        return resolve(metric, **options)

    def _measure(
        self,
        name: str,
        average: Average,
        exclude: Exclude,
        zero_division: float,
        by_group: bool,
        **parameters: Any,
    ) -> Array:
        metric = self._resolve(
            name, average=average, exclude=exclude, zero_division=zero_division, **parameters
        )
        return self._holder.measure(metric.of, by_group)

    def interval(
        self,
        metric: MetricLike,
        level: float = 0.95,
        method: Method = None,
        seed: int | None = 0,
        *,
        draws: int = 1000,
        over: Resampled = "samples",
        **metric_options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval `(low, high)`: floats, or NumPy arrays by class.

        `metric` is a name, a function of `Outcomes`, or a `partial` of one. By default the method
        is the metric's standard formula, or else a bootstrap; it warns where it may not cover.
        Samples are taken as independent, unless `over="groups"` resamples whole groups.
        """
        request = Request(level, over, method, seed, draws)
        request.check(self._spec)
        with self._holder.reading() as tally:
            low, high, _, doubt = self._interval(tally, metric, request, metric_options)
        if doubt is not None:
            warn(doubt)
        return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)

    def _interval(
        self, tally: Tally, metric: MetricLike, request: Request, options: dict[str, Any]
    ) -> Interval:
        outcomes = outcomes_of_tally(tally, options.pop("by_group", False))
        return interval(tally, outcomes, self._resolve(metric, **options), request)

    @options_by_name
    def precision(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FP): the share of a class's predictions that are right.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.precision().round(3))
        [0.889 0.667]
        """
        return self._measure("precision", average, exclude, zero_division, by_group)

    @options_by_name
    def recall(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FN): the share of a class's samples that are found.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.recall().round(3))
        [0.8 0.8]
        """
        return self._measure("recall", average, exclude, zero_division, by_group)

    @options_by_name
    def specificity(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TN / (TN + FP): the share of other classes' samples that are not taken for this one.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.specificity().round(3))
        [0.8 0.8]
        """
        return self._measure("specificity", average, exclude, zero_division, by_group)

    @options_by_name
    def npv(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Negative predictive value, TN / (TN + FN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.npv().round(3))
        [0.667 0.889]
        """
        return self._measure("npv", average, exclude, zero_division, by_group)

    @options_by_name
    def fpr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False positive rate, FP / (FP + TN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fpr().round(3))
        [0.2 0.2]
        """
        return self._measure("fpr", average, exclude, zero_division, by_group)

    @options_by_name
    def fnr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False negative rate, FN / (FN + TP).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fnr().round(3))
        [0.2 0.2]
        """
        return self._measure("fnr", average, exclude, zero_division, by_group)

    @options_by_name
    def fdr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False discovery rate, FP / (FP + TP).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fdr().round(3))
        [0.111 0.333]
        """
        return self._measure("fdr", average, exclude, zero_division, by_group)

    @options_by_name
    def false_omission_rate(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """FN / (FN + TN): the share of negative predictions that miss the class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.false_omission_rate().round(3))
        [0.333 0.111]
        """
        return self._measure("false_omission_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def f1(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.f1().round(3))
        [0.842 0.727]
        """
        return self._measure("f1", average, exclude, zero_division, by_group)

    @options_by_name
    def fbeta(
        self,
        beta: float,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fbeta(2).round(3))
        [0.816 0.769]
        """
        return self._measure("fbeta", average, exclude, zero_division, by_group, beta=beta)

    @options_by_name
    def dice(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.dice().round(3))
        [0.842 0.727]
        """
        return self._measure("dice", average, exclude, zero_division, by_group)

    @options_by_name
    def iou(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Intersection over union, TP / (TP + FP + FN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.iou().round(3))
        [0.727 0.571]
        """
        return self._measure("iou", average, exclude, zero_division, by_group)

    @options_by_name
    def prevalence(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP + FN) / total: the share of samples that are truly of the class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.prevalence().round(3))
        [0.667 0.333]
        """
        return self._measure("prevalence", average, exclude, zero_division, by_group)

    @options_by_name
    def informedness(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Recall + specificity - 1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.informedness().round(3))
        [0.6 0.6]
        """
        return self._measure("informedness", average, exclude, zero_division, by_group)

    @options_by_name
    def markedness(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Precision + NPV - 1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.markedness().round(3))
        [0.556 0.556]
        """
        return self._measure("markedness", average, exclude, zero_division, by_group)

    @options_by_name
    def g_mean(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(recall · specificity).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.g_mean().round(3))
        [0.8 0.8]
        """
        return self._measure("g_mean", average, exclude, zero_division, by_group)

    @options_by_name
    def fowlkes_mallows(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(precision · recall).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fowlkes_mallows().round(3))
        [0.843 0.73 ]
        """
        return self._measure("fowlkes_mallows", average, exclude, zero_division, by_group)

    @options_by_name
    def positive_likelihood_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Recall / FPR. It is infinite where only the FPR is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.positive_likelihood_ratio().round(3))
        [4. 4.]
        """
        return self._measure("positive_likelihood_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def negative_likelihood_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """FNR / specificity. It is infinite where only the specificity is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.negative_likelihood_ratio().round(3))
        [0.25 0.25]
        """
        return self._measure("negative_likelihood_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def diagnostic_odds_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.diagnostic_odds_ratio().round(3))
        [16. 16.]
        """
        return self._measure("diagnostic_odds_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def one_vs_rest_mcc(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP)).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.one_vs_rest_mcc().round(3))
        [0.577 0.577]
        """
        return self._measure("one_vs_rest_mcc", average, exclude, zero_division, by_group)

    @options_by_name
    def accuracy(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The share of samples that are predicted right.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.accuracy().round(3))
        0.8
        """
        return self._measure("accuracy", average, exclude, zero_division, by_group)

    @options_by_name
    def error_rate(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The share of samples that are predicted wrong: 1 - accuracy.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.error_rate().round(3))
        0.2
        """
        return self._measure("error_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def balanced_accuracy(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The mean recall of the classes that occur in the targets.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.balanced_accuracy().round(3))
        0.8
        """
        return self._measure("balanced_accuracy", average, exclude, zero_division, by_group)

    @options_by_name
    def no_information_rate(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The accuracy of always predicting the most common class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.no_information_rate().round(3))
        0.667
        """
        return self._measure("no_information_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def kappa(
        self,
        weights: KappaWeights = None,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Cohen's kappa: 1 - disagreement / the disagreement that the margins give by chance.

        With `weights`, a disagreement counts by the distance between the classes' positions, or by
        its square.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.kappa().round(3))
        0.571
        """
        return self._measure("kappa", average, exclude, zero_division, by_group, weights=weights)

    @options_by_name
    def mcc(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Matthews' correlation between predictions and targets, each taken as one-hot vectors.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.mcc().round(3))
        0.577
        """
        return self._measure("mcc", average, exclude, zero_division, by_group)

    @options_by_name
    def scott_pi(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """1 - disagreement / Σ π(1 - π), where π is a class's share of both sides together.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.scott_pi().round(3))
        0.569
        """
        return self._measure("scott_pi", average, exclude, zero_division, by_group)

    @options_by_name
    def gwet_ac1(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(accuracy - c) / (1 - c), where c = Σ π(1 - π) / (K - 1) and π is as in `scott_pi`.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.gwet_ac1().round(3))
        0.627
        """
        return self._measure("gwet_ac1", average, exclude, zero_division, by_group)

    @options_by_name
    def krippendorff_alpha(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Nominal alpha for two raters: `scott_pi` with its disagreement scaled by 1 - 1 / (2 N).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.krippendorff_alpha().round(3))
        0.584
        """
        return self._measure("krippendorff_alpha", average, exclude, zero_division, by_group)

    @options_by_name
    def cramers_v(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(χ² / (N (m - 1))), where m is the smaller number of non-empty rows or columns.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.cramers_v().round(3))
        0.577
        """
        return self._measure("cramers_v", average, exclude, zero_division, by_group)

    @options_by_name
    def mutual_information(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ p log(p / (p_row · p_column)) over the cells' shares p, in nats.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.mutual_information().round(3))
        0.173
        """
        return self._measure("mutual_information", average, exclude, zero_division, by_group)

    @options_by_name
    def adjusted_rand(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """How far both sides agree on which pairs of samples share a class, corrected for chance.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.adjusted_rand().round(3))
        0.315
        """
        return self._measure("adjusted_rand", average, exclude, zero_division, by_group)

    @options_by_name
    def expected_cost(
        self,
        costs: Any,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The mean cost of a sample. `costs` is K x K, laid out like the matrix (see `rows`).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.expected_cost([[0, 1], [5, 0]]).round(3))
        0.467
        """
        return self._measure(
            "expected_cost", average, exclude, zero_division, by_group, costs=costs
        )

    @options_by_name
    def sensitivity(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FN), as medicine calls recall.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.sensitivity().round(3))
        [0.8 0.8]
        """
        return self._measure("sensitivity", average, exclude, zero_division, by_group)

    @options_by_name
    def ppv(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Positive predictive value, TP / (TP + FP), as medicine calls precision.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.ppv().round(3))
        [0.889 0.667]
        """
        return self._measure("ppv", average, exclude, zero_division, by_group)

    @options_by_name
    def bennett_s(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(K · accuracy - 1) / (K - 1): agreement beyond guessing evenly among the K classes.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.bennett_s().round(3))
        0.6
        """
        return self._measure("bennett_s", average, exclude, zero_division, by_group)

    @options_by_name
    def normalized_mutual_information(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Mutual information over the mean of the two sides' entropies.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.normalized_mutual_information().round(3))
        0.264
        """
        return self._measure(
            "normalized_mutual_information", average, exclude, zero_division, by_group
        )

    @options_by_name
    def quantity_disagreement(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ |FP - FN| / 2 N: the part of the error that lies in the classes' totals.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.quantity_disagreement().round(3))
        0.067
        """
        return self._measure("quantity_disagreement", average, exclude, zero_division, by_group)

    @options_by_name
    def allocation_disagreement(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ min(FP, FN) / N: the part of the error that swapping predictions could mend.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.allocation_disagreement().round(3))
        0.133
        """
        return self._measure("allocation_disagreement", average, exclude, zero_division, by_group)

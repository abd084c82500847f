"""A Keras 3 metric, for the TensorFlow, JAX and PyTorch backends."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import keras
from keras.src.backend.common.masking import get_keras_mask  # which has no public path

from cmcore._core.classes import Labels
from cmcore._core.kind import Kind
from cmcore._core.options import one_or_several
from cmcore._core.positive import check_thresholds_are_clear, positive_class
from cmcore._core.spec import (
    Spec,
    changed_where_known,
    check_known,
    make_spec,
    spec_from_text,
)
from cmcore._core.tally import State
from cmcore._core.tracing import runs_as_written
from cmcore._engine.holder import Holder
from cmcore._engine.reads import spoilt_cells
from cmcore._engine.registry import backend_named
from cmcore._engine.router import Router
from cmcore._engine.routes import prepare
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import accumulator_over
from cmcore._kinds.logged import LoggedAverage, LoggedMetrics
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._kinds.multilabel.kind import MULTILABEL
from cmcore._kinds.sweep.kind import SWEEP
from cmcore._kinds.top_k import TOP_K
from cmcore.metrics._calls import resolve
from cmcore.metrics._of_scores import AREAS

__all__ = ["Metric"]

if tuple(map(int, keras.__version__.split(".")[:2])) < (3, 11):
    raise ImportError(
        f"cmcore needs Keras 3.11 or later: in {keras.__version__}, ModelCheckpoint takes a lower "
        "F1 or AUC for a better one"
    )


@keras.saving.register_keras_serializable("cmcore")
class Metric(keras.metrics.Metric):
    """Counts a confusion matrix during `fit` and `evaluate`, and logs metrics from it.

    Targets shaped like the scores are one-hot; others are sparse. Steps that the predictions'
    Keras mask marks as padding are left out. After an invalid sample the
    logs are NaN, and `confusion_matrix()` raises an error that says why.

    The classes and `options` are as in `ConfusionMatrix`, but `class_axis` defaults to -1, and
    `threshold` to 0.5 for multilabel data or a single output. Give `weighted=True` for use in
    `weighted_metrics`.

    Args:
        metrics: the names of the metrics to log, which may include "roc_auc" and
            "average_precision". Callbacks know whether the first should rise or fall; to monitor
            another, they ask for `mode`.
        average: as in `ConfusionMatrix.figures`. None logs each class.
        multilabel: counts as `MultilabelConfusionMatrix` does, and takes its options.
        k: counts as `TopK` does. The keys are then such as "top_5_accuracy".
        name: by default the first key, which is how callbacks find it.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        metrics: str | Iterable[str] = ("accuracy",),
        average: LoggedAverage = "auto",
        multilabel: bool = False,
        k: int | None = None,
        name: str | None = None,
        dtype: Any = None,
        **options: Any,
    ) -> None:
        spec = _spec_of(num_classes, multilabel, k, {"labels": labels, **options})
        names = tuple(one_or_several(metrics))
        if odd := [x for x in names if not isinstance(x, str)]:
            raise TypeError(f"metrics holds names, such as 'f1', not {odd[0]!r}")
        logs = [(spec, LoggedMetrics(spec, [x for x in names if x not in AREAS], average))]
        if areas := [x for x in names if x in AREAS]:
            sweep = _sweep_beside(spec)
            logs.append((sweep, LoggedMetrics(sweep, areas, average)))
        in_order = logs[::-1] if areas and names[0] in AREAS else logs
        keys = [key for _, logged in in_order for key in logged.keys]

        super().__init__(name=name or next(iter(keys), None), dtype=dtype)
        self._names, self._average = names, average
        self._counts = [_Counts(self, *log) for log in logs]
        if self.name in keys:
            metric = self.name.removeprefix(spec.kind.key_prefix(spec)).partition("/")[0]
            self._direction = "down" if resolve(metric).lower_is_better else "up"

    @runs_as_written
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        batch = Batch(y_pred, y_true, get_keras_mask(y_pred), sample_weight)
        preds, targets, mask, weights, _ = prepare(batch)
        while weights is not None and 0 < len(weights.shape) < len(preds.shape) - 1:
            weights = weights[..., None]  # one for each image
        changes = _ways_to_read(self._counts[0].spec, preds, targets)
        for counts in self._counts:
            counts.add(Batch(preds, targets, mask, weights), changes)

    @runs_as_written
    def result(self) -> dict[str, Any]:
        return {key: x for counts in self._counts for key, x in counts.figures().items()}

    def reset_state(self) -> None:
        super().reset_state()
        for counts in self._counts:
            shape, dtype = counts.witness.shape, counts.witness.dtype
            counts.witness.assign(keras.ops.full(shape, -math.inf, dtype))

    def confusion_matrix(self) -> Any:
        """A copy of the counts since the last reset: after `fit`, those of its last validation.

        It is a `ConfusionMatrix`, a `MultilabelConfusionMatrix` or a `TopK`.
        """
        return self._counts[0].accumulator()

    def sweep(self) -> Any:
        """Likewise the `ThresholdSweep` behind "roc_auc" and "average_precision"."""
        if len(self._counts) == 1:
            raise ValueError(
                'scores are kept only with "roc_auc" or "average_precision" in metrics'
            )
        return self._counts[1].accumulator()

    def get_config(self) -> dict[str, Any]:
        options = self._counts[0].spec.text
        own = {"options": options, "metrics": self._names, "average": self._average}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Metric:
        config = dict(config)
        spec = spec_from_text(config.pop("options"))
        options = spec.public_arguments
        if spec.is_multilabel:
            options |= {"multilabel": True, "num_classes": options.pop("num_labels")}
        return cls(**options, **config)


class _Counts:
    """One state, in a metric's variables."""

    def __init__(self, owner: Metric, spec: Spec, logged: LoggedMetrics) -> None:
        self.spec, self._logged = spec, logged
        self._backend = backend = backend_named(keras.backend.backend())
        # Made where Keras puts variables, since the device decides the dtypes: MPS has no float64.
        empty = backend.counters.empty(spec, backend.arrays.place(keras.ops.zeros(1)).device)
        self._words = [
            owner.add_variable(word.shape, "zeros", backend.ops.dtype_name(word), name=f"word{i}")
            for i, word in enumerate(empty.words)
        ]
        self.witness = owner.add_variable(
            empty.witness.shape,
            keras.initializers.Constant(-math.inf),
            backend.ops.dtype_name(empty.witness),
            aggregation="only_first_replica",
            name="witness",
        )
        logged.of_cells(spec, spoilt_cells(empty))  # refuses now what cannot be logged

    def _state(self, spec: Spec) -> State:
        *words, witness = map(keras.ops.convert_to_tensor, [*self._words, self.witness])
        return self._backend.counters.wrap(spec, tuple(words), witness)

    def add(self, batch: Batch, changes: tuple[tuple[str, Any], ...]) -> None:
        state = self._state(self.spec.derived(_for_a_step, changes))
        new: Any = Router(consume=False, must_quote=True).count(state, batch)
        if new is None:
            return
        for variable, word in zip(self._words, new.words, strict=True):
            variable.assign(word)
        self.witness.assign(new.witness)

    def figures(self) -> dict[str, Any]:
        figures = self._logged.of_cells(self.spec, spoilt_cells(self._state(self.spec)))
        pairs = zip(self._logged.keys, figures, strict=True)
        return {key: keras.ops.cast(figure, "float32") for key, figure in pairs}

    def accumulator(self) -> Any:
        counts = accumulator_over(
            Holder.around(self._backend.counters.copy(self._state(self.spec)))
        )
        counts.check()
        return counts


def _ways_to_read(spec: Spec, preds: Any, targets: Any) -> tuple[tuple[str, Any], ...]:
    """The options that Keras's habits imply for a batch of these shapes."""
    rank, axis = len(preds.shape), spec.class_axis or 0
    if spec.thresholds is not None:
        return ()
    if spec.is_multilabel:
        return (("threshold", 0.5),)
    if rank > 1 and preds.shape[axis] == 1 and spec.classes.size == 2 and not spec.classes.values:
        positive_class(spec.classes, spec.positive, is_scored=True)
        return (("threshold", 0.5),)
    if len(targets.shape) == rank > 1 and targets.shape[axis] == spec.classes.size:
        return (("one_hot", True),)
    return ()


def _for_a_step(spec: Spec, changes: tuple[tuple[str, Any], ...]) -> Spec:
    # Keras builds a model by running it on made-up data, so nothing may raise in a step.
    return changed_where_known(spec, {"on_invalid": "skip", **dict(changes)})


def _spec_of(size: int | None, multilabel: bool, k: int | None, options: dict[str, Any]) -> Spec:
    if multilabel and k is not None:
        raise ValueError("top-k is for one true class in each sample; give k or multilabel")
    kind: Kind
    if multilabel:
        kind, own = MULTILABEL, {"num_labels": size}
    elif k is not None:
        kind, own = TOP_K, {"num_classes": size, "k": k}
    else:
        kind, own = MATRIX, {"num_classes": size}
    check_known(kind, options, "Metric")
    spec = make_spec(kind, **{"class_axis": -1, **own, **options})
    spec.check_fixed_size("a Keras metric")
    if spec.groups is not None:
        raise TypeError("Keras has no way to pass group ids to a metric")
    check_thresholds_are_clear(spec)
    return spec


def _sweep_beside(spec: Spec) -> Spec:
    """One that reads the same batches."""
    shared = ("labels", "ignore_index", "class_axis", "score_type", "one_hot", "weighted", "rows")
    options = {name: x for name, x in spec.arguments.items() if name in (*shared, "on_invalid")}
    classes = spec.classes
    if spec.is_multilabel:
        return make_spec(SWEEP, **options, num_classes=spec.reported.size, multilabel=True)
    if classes.size != 2:
        return make_spec(SWEEP, **options, num_classes=classes.size)
    positive = classes.value(positive_class(classes, spec.positive))
    return make_spec(SWEEP, **options, positive=positive)

"""A Keras 3 metric, for the TensorFlow, JAX and PyTorch backends."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import keras
from keras.src.backend.common.masking import get_keras_mask  # which has no public path

from cmcore._core.classes import Labels
from cmcore._core.options import one_or_several
from cmcore._core.positive import check_thresholds_are_clear
from cmcore._core.spec import Spec, changed, check_known, make_spec, spec_from_text
from cmcore._core.tally import State
from cmcore._core.tracing import runs_as_written
from cmcore._engine.holder import Holder
from cmcore._engine.reads import spoilt_cells
from cmcore._engine.registry import backend_named
from cmcore._engine.router import Router
from cmcore._engine.routes import prepare
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import accumulator_over
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._kinds.multilabel.kind import MULTILABEL
from cmcore._kinds.top_k import TOP_K
from cmcore.metrics._calls import LoggedMetrics
from cmcore.metrics._define import Average

__all__ = ["Metric"]


@keras.saving.register_keras_serializable("cmcore")
class Metric(keras.metrics.Metric):
    """Counts a confusion matrix during `fit` and `evaluate`, and logs metrics from it.

    Targets shaped like the scores are one-hot; others are sparse. Steps that the predictions'
    Keras mask marks as padding are left out. After an invalid sample the
    logs are NaN, and `confusion_matrix()` raises an error that says why.

    The classes and `options` are as in `ConfusionMatrix`, but `class_axis` defaults to -1. Give
    `weighted=True` for use in `weighted_metrics`.

    Args:
        metrics: the names of the metrics to log.
        average: how metrics by class become one number. By default the positive class's of two
            classes, and otherwise macro.
        multilabel: counts as `MultilabelConfusionMatrix` does, and takes its options.
        k: counts as `TopK` does. The keys are then such as "top_5_accuracy".
    """

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        metrics: str | Iterable[str] = ("accuracy",),
        average: Average = None,
        multilabel: bool = False,
        k: int | None = None,
        name: str = "confusion_matrix",
        dtype: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self._spec = _spec_of(num_classes, multilabel, k, {"labels": labels, **options})
        self._spec.check_fixed_size("a Keras metric")
        if self._spec.groups is not None:
            raise TypeError("Keras has no way to pass group ids to a metric")
        check_thresholds_are_clear(self._spec)
        average = average or self._spec.kind.usual_average(self._spec)
        self._names, self._average = tuple(one_or_several(metrics)), average
        if odd := [x for x in self._names if not isinstance(x, str)]:
            raise TypeError(f"metrics holds names, such as 'f1', not {odd[0]!r}")
        prefix = "" if k is None else f"top_{k}_"
        self._logged = LoggedMetrics(self._spec, {prefix + x: x for x in self._names}, average)
        self._backend = backend_named(keras.backend.backend())
        # Keras builds a model by running it on made-up data, so nothing may raise in a step.
        self._sparse = changed(self._spec, on_invalid="skip")
        self._one_hot = self._sparse if multilabel else changed(self._sparse, one_hot=True)

        # Made where Keras puts variables, since the device decides the dtypes: MPS has no float64.
        device = self._backend.arrays.place(keras.ops.zeros(1)).device
        empty = self._backend.counters.empty(self._spec, device)
        self._words = [
            self.add_variable(
                word.shape, "zeros", self._backend.ops.dtype_name(word), name=f"word{i}"
            )
            for i, word in enumerate(empty.words)
        ]
        self._witness = self.add_variable(
            empty.witness.shape,
            keras.initializers.Constant(-math.inf),
            self._backend.ops.dtype_name(empty.witness),
            aggregation="only_first_replica",
            name="witness",
        )
        self._measure(empty)  # so that a metric that cannot be logged is refused now

    def _state(self, spec: Spec) -> State:
        *words, witness = map(keras.ops.convert_to_tensor, [*self._words, self._witness])
        return self._backend.counters.wrap(spec, tuple(words), witness)

    @runs_as_written
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        batch = Batch(y_pred, y_true, get_keras_mask(y_pred), sample_weight)
        preds, targets, mask, weights, _ = prepare(batch)
        spec, axis, rank = self._sparse, self._spec.class_axis or 0, len(preds.shape)
        is_like_scores = len(targets.shape) == rank > 1 and targets.shape[axis] == spec.classes.size
        if is_like_scores and spec.thresholds is None:
            spec = self._one_hot
        while weights is not None and 0 < len(weights.shape) < rank - 1:  # one for each image
            weights = weights[..., None]
        operands = Batch(preds, targets, mask, weights)
        new: Any = Router(consume=False, must_quote=True).count(self._state(spec), operands)
        if new is None:
            return
        for variable, word in zip(self._words, new.words, strict=True):
            variable.assign(word)
        self._witness.assign(new.witness)

    @runs_as_written
    def result(self) -> dict[str, Any]:
        return self._measure(self._state(self._spec))

    def _measure(self, state: State) -> dict[str, Any]:
        figures = self._logged.figures(self._spec, spoilt_cells(state))
        pairs = zip(self._logged.calls, figures, strict=True)
        return {key: keras.ops.cast(figure, "float32") for key, figure in pairs}

    def reset_state(self) -> None:
        super().reset_state()
        shape, dtype = self._witness.shape, self._witness.dtype
        self._witness.assign(keras.ops.full(shape, -math.inf, dtype))

    def confusion_matrix(self) -> Any:
        """A copy of the counts since the last reset: after `fit`, those of its last validation.

        It is a `ConfusionMatrix`, a `MultilabelConfusionMatrix` or a `TopK`.
        """
        matrix = accumulator_over(
            Holder.around(self._backend.counters.copy(self._state(self._spec)))
        )
        matrix.check()
        return matrix

    def get_config(self) -> dict[str, Any]:
        own = {"options": self._spec.text, "metrics": self._names, "average": self._average}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Metric:
        config = dict(config)
        spec = spec_from_text(config.pop("options"))
        options = spec.public_arguments
        if spec.is_multilabel:
            options |= {"multilabel": True, "num_classes": options.pop("num_labels")}
        return cls(**options, **config)


def _spec_of(size: int | None, multilabel: bool, k: int | None, options: dict[str, Any]) -> Spec:
    if multilabel and k is not None:
        raise ValueError("top-k is for one true class in each sample; give k or multilabel")
    kind = MULTILABEL if multilabel else MATRIX if k is None else TOP_K
    check_known(kind, options, "Metric")
    own = {"num_labels" if multilabel else "num_classes": size} | ({} if k is None else {"k": k})
    return make_spec(kind, **{"class_axis": -1, **own, **options})

"""A Keras 3 metric, for the TensorFlow, JAX and PyTorch backends."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import keras
from keras.src.backend.common.masking import get_keras_mask  # which has no public path

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._backend.registry import backend_named
from cmcore._backend.tracing import runs_as_written
from cmcore._counting.checks import spoilt_cells
from cmcore._counting.operands import prepare
from cmcore._counting.router import Router
from cmcore._model.classes import Labels
from cmcore._model.kinds import MATRIX
from cmcore._model.options import check_choice, one_or_several
from cmcore._model.presets import changed, check_known, matrix_spec, spec_from_text
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore.metrics._define import Average
from cmcore.metrics._from_counts import outcomes_of
from cmcore.metrics._resolve import resolve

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
        average: how metrics by class become one number.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        metrics: str | Iterable[str] = ("accuracy",),
        average: Average = "macro",
        name: str = "confusion_matrix",
        dtype: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        check_choice("average", average, ("micro", "macro", "weighted", "binary"))
        check_known(MATRIX, options, "Metric")
        self._spec = matrix_spec(num_classes, labels, **{"class_axis": -1, **options})
        self._spec.check_fixed_size("a Keras metric")
        if self._spec.groups is not None:
            raise TypeError("Keras has no way to pass group ids to a metric")
        self._names, self._average = tuple(one_or_several(metrics)), average
        self._backend = backend_named(keras.backend.backend())
        # Keras builds a model by running it on made-up data, so nothing may raise in a step.
        self._sparse = changed(self._spec, on_invalid="skip")
        self._one_hot = changed(self._sparse, one_hot=True)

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
        batch = y_pred, y_true, get_keras_mask(y_pred), sample_weight, None
        preds, targets, mask, weights, _ = prepare(batch)
        spec, axis, rank = self._sparse, self._spec.class_axis or 0, len(preds.shape)
        is_like_scores = len(targets.shape) == rank > 1 and targets.shape[axis] == spec.classes.size
        if is_like_scores and spec.cuts is None:
            spec = self._one_hot
        while weights is not None and 0 < len(weights.shape) < rank - 1:  # one for each image
            weights = weights[..., None]
        operands = (preds, targets, mask, weights, None)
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
        outcomes = outcomes_of(self._spec, spoilt_cells(state))
        logs = {}
        for name in self._names:
            definition = resolve(name).definition
            if not isinstance(name, str) or definition is None:
                raise TypeError(f"metrics holds names, such as 'f1', not {name!r}")
            average = self._average if definition.by_class else None
            logs[name] = keras.ops.cast(definition.evaluate(outcomes, average=average), "float32")
        return logs

    def reset_state(self) -> None:
        super().reset_state()
        shape, dtype = self._witness.shape, self._witness.dtype
        self._witness.assign(keras.ops.full(shape, -math.inf, dtype))

    def confusion_matrix(self) -> ConfusionMatrix:
        """A copy of the counts since the last reset: after `fit`, those of its last validation."""
        matrix = ConfusionMatrix.from_state(self._state(self._spec))
        matrix.check()
        return matrix

    def get_config(self) -> dict[str, Any]:
        own = {"options": self._spec.text, "metrics": self._names, "average": self._average}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Metric:
        config = dict(config)
        return cls(**spec_from_text(config.pop("options")).arguments, **config)

"""Several metrics from one prediction, for scikit-learn's model selection."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._core.classes import Label, parse_classes
from cmcore._core.pickling import exported_from
from cmcore._core.positive import positive_class
from cmcore._kinds.logged import LoggedAverage
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.multilabel.accumulator import MultilabelConfusionMatrix
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore.metrics._calls import MetricLike, Metrics, as_list, resolve


@exported_from("cmcore.integrations.sklearn")
class scorer:
    """For `scoring=` in `cross_validate`, `GridSearchCV` and their like.

    Higher is always better, so a metric such as "fpr" is negated, and called "neg_fpr". One metric
    gives a number, and a list or a mapping gives a dict. `average` is as in
    `ConfusionMatrix.figures`, and `positive` names the positive one of two classes.

    >>> from sklearn.dummy import DummyClassifier
    >>> x, y = [[0], [0], [0]], [0, 0, 1]
    >>> scorer(["specificity", "fnr"])(DummyClassifier().fit(x, y), x, y)
    {'specificity': 1.0, 'neg_fnr': -1.0}
    """

    def __init__(
        self, metrics: Metrics, *, average: LoggedAverage = "auto", positive: Label | None = None
    ) -> None:
        self.is_single = (isinstance(metrics, str) or callable(metrics)) and average is not None
        if not isinstance(metrics, Mapping):
            listed = as_list(metrics)
            metrics = {resolve(metric).name: metric for metric in listed}
            if len(metrics) < len(listed):
                raise ValueError("two metrics have one name; name them with a mapping")
        self.metrics: dict[str, MetricLike] = dict(metrics)
        self.average, self.positive = average, positive

    def __call__(self, estimator: Any, x: Any, y: Any, sample_weight: Any = None) -> Any:
        y, scores = np.asarray(y), dict[str, float]()
        y = y[:, 0] if y.shape[1:] == (1,) else y
        counts: dict[bool, Any] = {}  # by whether they are of scores
        for name, metric in self.metrics.items():
            call = resolve(metric)
            if call.is_of_scores not in counts:
                count = self._sweep if call.is_of_scores else self._matrix
                counts[call.is_of_scores] = count(estimator, x, y, sample_weight)
            key, sign = (f"neg_{name}", -1) if call.lower_is_better else (name, 1)
            figures = counts[call.is_of_scores].figures({key: metric}, average=self.average)
            scores |= {key: sign * float(figure) for key, figure in figures.items()}
        return next(iter(scores.values())) if self.is_single else scores

    def _matrix(self, estimator: Any, x: Any, y: Any, weights: Any) -> Any:
        batch = {"preds": estimator.predict(x), "targets": y, "weights": _plain(weights)}
        if y.ndim == 2:
            return MultilabelConfusionMatrix.from_data(**batch)
        # A fold that lacks one of three classes must not pass for a binary problem.
        labels = np.union1d(getattr(estimator, "classes_", batch["preds"]), y).tolist()
        matrix = ConfusionMatrix.from_data(**batch, labels=labels, positive=self.positive)
        return matrix._over(matrix._holder.copy(is_found=True))

    def _sweep(self, estimator: Any, x: Any, y: Any, weights: Any) -> ThresholdSweep:
        has_probabilities = hasattr(estimator, "predict_proba")
        scores = estimator.predict_proba(x) if has_probabilities else estimator.decision_function(x)
        batch = {"targets": y, "weights": _plain(weights)}
        batch["score_type"] = "probability" if has_probabilities else "raw"
        if y.ndim == 2:
            if isinstance(scores, list):  # of both answers, for each label
                scores = np.stack([both[:, -1] for both in scores], axis=1)
            return ThresholdSweep.from_data(scores=scores, multilabel=True, **batch)
        labels = estimator.classes_.tolist()
        if len(labels) != 2:
            return ThresholdSweep.from_data(scores=scores, labels=labels, **batch)
        classes = replace(parse_classes(None, labels, "classes"), is_found=True)
        said = None if self.positive is None else classes.position(self.positive)
        place = positive_class(classes, said)
        if scores.ndim == 1:  # which are about the second class
            scores = np.stack([-scores, scores], axis=1)
        positive = labels[place]
        return ThresholdSweep.from_data(
            scores=scores[:, place], labels=labels, positive=positive, **batch
        )

    def __repr__(self) -> str:
        return f"scorer({list(self.metrics)})"


def _plain(weights: Any) -> Any:
    """scikit-learn pairs by position, whatever an index says."""
    return None if weights is None else np.asarray(weights)

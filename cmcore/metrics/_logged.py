"""Metrics as a training loop logs them: one number each, from counts of any kind."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

from cmcore._model.arrays import Array
from cmcore._model.cells import Cells
from cmcore._model.options import check_choice
from cmcore._model.spec import Spec
from cmcore.metrics._define import Average, check_defined
from cmcore.metrics._from_counts import at_rank, lazy_outcomes_of
from cmcore.metrics._of_scores import histograms_of
from cmcore.metrics._outcomes import settled
from cmcore.metrics._resolve import MetricCall, MetricLike, resolve, resolve_for


def usual_metrics(spec: Spec) -> tuple[str, ...]:
    if spec.is_sweep or spec.has_background:
        return spec.kind.reported
    return ("accuracy",) if spec.most_rank else spec.kind.compared


def usual_average(spec: Spec) -> Literal["micro", "macro", "binary"]:
    """Where one figure must stand for all classes. Of two, it is the positive one's."""
    if spec.has_background:
        return "micro"
    has_positive = spec.kind.origin is None and not spec.is_multilabel
    return "binary" if has_positive and spec.reported.proper == 2 else "macro"


def logged_metrics(
    spec: Spec,
    metrics: MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike],
    average: Average,
) -> dict[str, MetricCall]:
    """By their keys. `average` is for those by class that have none of their own."""
    check_choice("average", average, ("micro", "macro", "weighted", "binary"))
    if not isinstance(metrics, Mapping):
        several = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        if len(metrics := {resolve(metric).name: metric for metric in several}) < len(several):
            raise ValueError("two metrics have one name; name them with a mapping")
    return {key: _as_one_number(spec, metric, average) for key, metric in metrics.items()}


def _as_one_number(spec: Spec, given: MetricLike, average: Average) -> MetricCall:
    metric = resolve(given)
    if spec.is_sweep != metric.is_of_scores:
        check_defined(metric.name, "scores" if spec.is_sweep else None)
        raise ValueError(f"{metric.name} needs scores, which only a ThresholdSweep keeps")
    if (definition := metric.definition) is None:
        return metric
    if not metric.is_of_scores:
        check_defined(metric.name, spec.kind.origin)
    if metric.average is None and (definition.by_class or spec.is_multilabel):
        metric = metric.given(average=average)
    return resolve_for(spec, metric.function, **metric.options)


def logged_figures(metrics: Mapping[str, MetricCall], spec: Spec, cells: Cells) -> list[Array]:
    outcomes = (histograms_of if spec.is_sweep else lazy_outcomes_of)(spec, cells)
    if spec.most_rank:
        outcomes = at_rank(outcomes, spec.most_rank)
    figures = [x.of(outcomes if x.definition else settled(outcomes)) for x in metrics.values()]
    for key, figure in zip(metrics, figures, strict=True):
        if len(getattr(figure, "shape", ())):
            raise ValueError(f"{key} must give one number, not an array of {tuple(figure.shape)}")
    return figures

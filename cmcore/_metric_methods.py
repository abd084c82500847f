"""Each function of `cmcore.metrics` as a method."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from typing import Any, Protocol

from cmcore import metrics
from cmcore._adapter import runs_as_written
from cmcore._arrays import Array
from cmcore.metrics._define import Average, Exclude, Metric


class _Bound(Protocol):
    def __call__(
        self,
        *parameters: Any,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
        **named_parameters: Any,
    ) -> Array: ...


class _Method(Protocol):
    def __get__(self, instance: Any, owner: type | None = None, /) -> _Bound: ...


def _method(metric: Metric) -> _Method:
    @runs_as_written
    def method(
        self: MetricMethods, *parameters: Any, by_group: bool = False, **options: Any
    ) -> Array:
        return self._measure(metric, by_group, parameters, options)

    instance, _, by_group, _ = inspect.signature(method).parameters.values()
    _, *rest = inspect.signature(metric).parameters.values()
    method.__signature__ = inspect.Signature([instance, *rest, by_group])  # type: ignore[attr-defined]
    method.__name__ = method.__qualname__ = metric.__name__
    method.__doc__, method.__module__ = metric.__doc__, "cmcore.metrics"
    return method


class MetricMethods(ABC):
    @abstractmethod
    def _measure(
        self, metric: Metric, by_group: bool, parameters: tuple[Any, ...], options: dict[str, Any]
    ) -> Array: ...

    precision = _method(metrics.precision)
    recall = _method(metrics.recall)
    specificity = _method(metrics.specificity)
    npv = _method(metrics.npv)
    fpr = _method(metrics.fpr)
    fnr = _method(metrics.fnr)
    fdr = _method(metrics.fdr)
    false_omission_rate = _method(metrics.false_omission_rate)
    f1 = _method(metrics.f1)
    fbeta = _method(metrics.fbeta)
    dice = _method(metrics.dice)
    iou = _method(metrics.iou)
    prevalence = _method(metrics.prevalence)
    informedness = _method(metrics.informedness)
    markedness = _method(metrics.markedness)
    g_mean = _method(metrics.g_mean)
    fowlkes_mallows = _method(metrics.fowlkes_mallows)
    positive_likelihood_ratio = _method(metrics.positive_likelihood_ratio)
    negative_likelihood_ratio = _method(metrics.negative_likelihood_ratio)
    diagnostic_odds_ratio = _method(metrics.diagnostic_odds_ratio)
    one_vs_rest_mcc = _method(metrics.one_vs_rest_mcc)

    accuracy = _method(metrics.accuracy)
    error_rate = _method(metrics.error_rate)
    balanced_accuracy = _method(metrics.balanced_accuracy)
    no_information_rate = _method(metrics.no_information_rate)
    kappa = _method(metrics.kappa)
    mcc = _method(metrics.mcc)
    scott_pi = _method(metrics.scott_pi)
    gwet_ac1 = _method(metrics.gwet_ac1)
    krippendorff_alpha = _method(metrics.krippendorff_alpha)
    cramers_v = _method(metrics.cramers_v)
    mutual_information = _method(metrics.mutual_information)
    adjusted_rand = _method(metrics.adjusted_rand)
    expected_cost = _method(metrics.expected_cost)

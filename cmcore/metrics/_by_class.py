"""Metrics with one value for each class, which is taken against all the others."""

from __future__ import annotations

import math
from typing import Unpack

from cmcore._core.arrays import Array
from cmcore.metrics._define import (
    DEFINITIONS,
    OF_OVERLAP,
    OF_TARGETS,
    Average,
    Exclude,
    Fraction,
    Measured,
    MetricOptions,
    by_class,
    options_by_name,
    written_out,
)
from cmcore.metrics._outcomes import Outcomes


@by_class(proportion=True, disjoint=True, uses=OF_OVERLAP)
def precision(o: Outcomes) -> Fraction:
    """TP / (TP + FP): the share of a class's predictions that are right."""
    return o.tp, o.tp + o.fp


@by_class(
    proportion=True,
    disjoint=True,
    uses=OF_TARGETS,
    variant=("at_specificity", "recall_at_specificity"),
)
def recall(o: Outcomes) -> Fraction:
    """TP / (TP + FN): the share of a class's samples that are found."""
    return o.tp, o.tp + o.fn


@by_class(proportion=True, variant=("at_recall", "specificity_at_recall"))
def specificity(o: Outcomes) -> Fraction:
    """TN / (TN + FP): the share of other classes' samples that are not taken for this one."""
    return o.tn, o.tn + o.fp


@by_class("NPV", proportion=True)
def npv(o: Outcomes) -> Fraction:
    """Negative predictive value, TN / (TN + FN)."""
    return o.tn, o.tn + o.fn


@by_class("FPR", proportion=True, lower_is_better=True)
def fpr(o: Outcomes) -> Fraction:
    """False positive rate, FP / (FP + TN)."""
    return o.fp, o.fp + o.tn


@by_class("FNR", proportion=True, disjoint=True, lower_is_better=True, uses=OF_TARGETS)
def fnr(o: Outcomes) -> Fraction:
    """False negative rate, FN / (FN + TP)."""
    return o.fn, o.fn + o.tp


@by_class("FDR", proportion=True, disjoint=True, lower_is_better=True, uses=OF_OVERLAP)
def fdr(o: Outcomes) -> Fraction:
    """False discovery rate, FP / (FP + TP)."""
    return o.fp, o.fp + o.tp


@by_class(proportion=True, lower_is_better=True)
def false_omission_rate(o: Outcomes) -> Fraction:
    """FN / (FN + TN): the share of negative predictions that miss the class."""
    return o.fn, o.fn + o.tn


def _overlap(o: Outcomes) -> Fraction:
    twice = 2 * o.tp
    return twice, twice + o.fp + o.fn


@by_class("F1", uses=OF_OVERLAP, convex=True)
def f1(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
    return _overlap(o)


def _fbeta(o: Outcomes, beta: float) -> Fraction:
    if not 0 <= beta < math.inf:
        raise ValueError(f"beta must be finite and not negative, not {beta!r}")
    square = float(beta) ** 2
    return (1 + square) * o.tp, (1 + square) * o.tp + o.fp + square * o.fn


@written_out(_fbeta, "F-beta", by_class=True, uses=OF_OVERLAP, convex=True)
def fbeta(
    outcomes: Outcomes,
    beta: float,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
) -> Array:
    """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision."""
    return DEFINITIONS["fbeta"].evaluate(
        outcomes, average=average, exclude=exclude, zero_division=zero_division, beta=beta
    )


@by_class(uses=OF_OVERLAP, convex=True)
def dice(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1."""
    return _overlap(o)


@by_class("IoU", proportion=True, uses=OF_OVERLAP, convex=True)
def iou(o: Outcomes) -> Fraction:
    """Intersection over union, TP / (TP + FP + FN)."""
    return o.tp, o.tp + o.fp + o.fn


@by_class(proportion=True, sums_to_one=True)
def prevalence(o: Outcomes) -> Fraction:
    """(TP + FN) / total: the share of samples that are truly of the class."""
    return o.tp + o.fn, o.tp + o.fn + o.fp + o.tn


@by_class(proportion=True, sums_to_one=True)
def selection_rate(o: Outcomes) -> Fraction:
    """(TP + FP) / total: the share of samples that are predicted to be of the class."""
    return o.tp + o.fp, o.tp + o.fn + o.fp + o.tn


@by_class(signed=True, convex=True)
def informedness(o: Outcomes) -> Fraction:
    """Recall + specificity - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fn) * (o.tn + o.fp)


@by_class(signed=True)
def markedness(o: Outcomes) -> Fraction:
    """Precision + NPV - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fp) * (o.tn + o.fn)


@by_class("G-mean", convex=True)
def g_mean(o: Outcomes) -> Fraction:
    """√(recall · specificity)."""
    return (o.tp * o.tn) ** 0.5, ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5


@by_class("Fowlkes-Mallows", uses=OF_OVERLAP)
def fowlkes_mallows(o: Outcomes) -> Fraction:
    """√(precision · recall)."""
    return o.tp, ((o.tp + o.fp) * (o.tp + o.fn)) ** 0.5


@by_class("LR+", unbounded=True, formula="ratio of positives")
def positive_likelihood_ratio(o: Outcomes) -> Fraction:
    """Recall / FPR. It is infinite where only the FPR is 0."""
    return o.tp * (o.fp + o.tn), o.fp * (o.tp + o.fn)


@by_class("LR-", lower_is_better=True, unbounded=True, formula="ratio of negatives")
def negative_likelihood_ratio(o: Outcomes) -> Fraction:
    """FNR / specificity. It is infinite where only the specificity is 0."""
    return o.fn * (o.fp + o.tn), o.tn * (o.tp + o.fn)


@by_class("DOR", unbounded=True, formula="odds ratio")
def diagnostic_odds_ratio(o: Outcomes) -> Fraction:
    """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0."""
    return o.tp * o.tn, o.fp * o.fn


@by_class("One-vs-rest MCC", signed=True)
def one_vs_rest_mcc(o: Outcomes) -> Fraction:
    """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP))."""
    spread = ((o.tp + o.fp) * (o.tn + o.fn)) ** 0.5 * ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5
    return o.tp * o.tn - o.fp * o.fn, spread


@by_class(
    proportion=True,
    disjoint=True,
    uses=OF_TARGETS,
    variant=("at_specificity", "recall_at_specificity"),
)
def sensitivity(o: Outcomes) -> Fraction:
    """TP / (TP + FN), as medicine calls recall."""
    return o.tp, o.tp + o.fn


@by_class("PPV", proportion=True, disjoint=True, uses=OF_OVERLAP)
def ppv(o: Outcomes) -> Fraction:
    """Positive predictive value, TP / (TP + FP), as medicine calls precision."""
    return o.tp, o.tp + o.fp


class OverlapMetrics(Measured):
    """As methods, those that need no true negatives. `cmcore.metrics` explains their options."""

    @property
    def tp(self) -> Array:
        """True positives by class."""
        return self._count_by_class("tp")

    @property
    def fp(self) -> Array:
        """False positives by class."""
        return self._count_by_class("fp")

    @property
    def fn(self) -> Array:
        """False negatives by class."""
        return self._count_by_class("fn")

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self._count_by_class("support")

    @options_by_name
    def precision(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """TP / (TP + FP): the share of a class's predictions that are right."""
        return self._measure(precision, average=average, **options)

    @options_by_name
    def recall(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """TP / (TP + FN): the share of a class's samples that are found."""
        return self._measure(recall, average=average, **options)

    @options_by_name
    def f1(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
        return self._measure(f1, average=average, **options)

    @options_by_name
    def fbeta(
        self, beta: float, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision."""
        return self._measure(fbeta, beta=beta, average=average, **options)

    @options_by_name
    def dice(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1."""
        return self._measure(dice, average=average, **options)

    @options_by_name
    def iou(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """Intersection over union, TP / (TP + FP + FN)."""
        return self._measure(iou, average=average, **options)

    @options_by_name
    def fdr(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """False discovery rate, FP / (FP + TP)."""
        return self._measure(fdr, average=average, **options)

    @options_by_name
    def fnr(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """False negative rate, FN / (FN + TP)."""
        return self._measure(fnr, average=average, **options)

    @options_by_name
    def fowlkes_mallows(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """√(precision · recall)."""
        return self._measure(fowlkes_mallows, average=average, **options)

    @options_by_name
    def sensitivity(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """TP / (TP + FN), as medicine calls recall."""
        return self._measure(sensitivity, average=average, **options)

    @options_by_name
    def ppv(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """Positive predictive value, TP / (TP + FP), as medicine calls precision."""
        return self._measure(ppv, average=average, **options)


class ClassMetrics(OverlapMetrics):
    """As methods, all metrics by class."""

    @property
    def tn(self) -> Array:
        """True negatives by class."""
        return self._count_by_class("tn")

    @options_by_name
    def specificity(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """TN / (TN + FP): the share of other classes' samples that are not taken for this one."""
        return self._measure(specificity, average=average, **options)

    @options_by_name
    def npv(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """Negative predictive value, TN / (TN + FN)."""
        return self._measure(npv, average=average, **options)

    @options_by_name
    def fpr(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """False positive rate, FP / (FP + TN)."""
        return self._measure(fpr, average=average, **options)

    @options_by_name
    def false_omission_rate(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """FN / (FN + TN): the share of negative predictions that miss the class."""
        return self._measure(false_omission_rate, average=average, **options)

    @options_by_name
    def prevalence(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """(TP + FN) / total: the share of samples that are truly of the class."""
        return self._measure(prevalence, average=average, **options)

    @options_by_name
    def selection_rate(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """(TP + FP) / total: the share of samples that are predicted to be of the class."""
        return self._measure(selection_rate, average=average, **options)

    @options_by_name
    def informedness(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """Recall + specificity - 1."""
        return self._measure(informedness, average=average, **options)

    @options_by_name
    def markedness(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """Precision + NPV - 1."""
        return self._measure(markedness, average=average, **options)

    @options_by_name
    def g_mean(self, *, average: Average = None, **options: Unpack[MetricOptions]) -> Array:
        """√(recall · specificity)."""
        return self._measure(g_mean, average=average, **options)

    @options_by_name
    def positive_likelihood_ratio(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Recall / FPR. It is infinite where only the FPR is 0."""
        return self._measure(positive_likelihood_ratio, average=average, **options)

    @options_by_name
    def negative_likelihood_ratio(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """FNR / specificity. It is infinite where only the specificity is 0."""
        return self._measure(negative_likelihood_ratio, average=average, **options)

    @options_by_name
    def diagnostic_odds_ratio(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0."""
        return self._measure(diagnostic_odds_ratio, average=average, **options)

    @options_by_name
    def one_vs_rest_mcc(
        self, *, average: Average = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP))."""
        return self._measure(one_vs_rest_mcc, average=average, **options)

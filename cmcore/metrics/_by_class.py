"""Metrics with one value for each class, which is taken against all the others."""

from __future__ import annotations

import math

from cmcore._model.arrays import Array
from cmcore.metrics._define import DEFINITIONS, Average, Exclude, Fraction, by_class, written_out
from cmcore.metrics._outcomes import Outcomes


@by_class("[0.889 0.667]", proportion=True, disjoint=True)
def precision(o: Outcomes) -> Fraction:
    """TP / (TP + FP): the share of a class's predictions that are right."""
    return o.tp, o.tp + o.fp


@by_class("[0.8 0.8]", proportion=True, disjoint=True)
def recall(o: Outcomes) -> Fraction:
    """TP / (TP + FN): the share of a class's samples that are found."""
    return o.tp, o.tp + o.fn


@by_class("[0.8 0.8]", proportion=True)
def specificity(o: Outcomes) -> Fraction:
    """TN / (TN + FP): the share of other classes' samples that are not taken for this one."""
    return o.tn, o.tn + o.fp


@by_class("[0.667 0.889]", "NPV", proportion=True)
def npv(o: Outcomes) -> Fraction:
    """Negative predictive value, TN / (TN + FN)."""
    return o.tn, o.tn + o.fn


@by_class("[0.2 0.2]", "FPR", proportion=True, lower_is_better=True)
def fpr(o: Outcomes) -> Fraction:
    """False positive rate, FP / (FP + TN)."""
    return o.fp, o.fp + o.tn


@by_class("[0.2 0.2]", "FNR", proportion=True, disjoint=True, lower_is_better=True)
def fnr(o: Outcomes) -> Fraction:
    """False negative rate, FN / (FN + TP)."""
    return o.fn, o.fn + o.tp


@by_class("[0.111 0.333]", "FDR", proportion=True, disjoint=True, lower_is_better=True)
def fdr(o: Outcomes) -> Fraction:
    """False discovery rate, FP / (FP + TP)."""
    return o.fp, o.fp + o.tp


@by_class("[0.333 0.111]", proportion=True, lower_is_better=True)
def false_omission_rate(o: Outcomes) -> Fraction:
    """FN / (FN + TN): the share of negative predictions that miss the class."""
    return o.fn, o.fn + o.tn


def _overlap(o: Outcomes) -> Fraction:
    twice = 2 * o.tp
    return twice, twice + o.fp + o.fn


@by_class("[0.842 0.727]", "F1")
def f1(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
    return _overlap(o)


def _fbeta(o: Outcomes, beta: float) -> Fraction:
    if not 0 <= beta < math.inf:
        raise ValueError(f"beta must be finite and not negative, not {beta!r}")
    square = float(beta) ** 2
    return (1 + square) * o.tp, (1 + square) * o.tp + o.fp + square * o.fn


@written_out(_fbeta, "2", "[0.816 0.769]", "F-beta", by_class=True)
def fbeta(
    outcomes: Outcomes,
    beta: float,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
) -> Array:
    """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision."""
    return DEFINITIONS["fbeta"].evaluate(outcomes, average, exclude, zero_division, beta=beta)


@by_class("[0.842 0.727]")
def dice(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1."""
    return _overlap(o)


@by_class("[0.727 0.571]", "IoU", proportion=True)
def iou(o: Outcomes) -> Fraction:
    """Intersection over union, TP / (TP + FP + FN)."""
    return o.tp, o.tp + o.fp + o.fn


@by_class("[0.667 0.333]", proportion=True)
def prevalence(o: Outcomes) -> Fraction:
    """(TP + FN) / total: the share of samples that are truly of the class."""
    return o.tp + o.fn, o.tp + o.fn + o.fp + o.tn


@by_class("[0.6 0.6]", signed=True)
def informedness(o: Outcomes) -> Fraction:
    """Recall + specificity - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fn) * (o.tn + o.fp)


@by_class("[0.556 0.556]", signed=True)
def markedness(o: Outcomes) -> Fraction:
    """Precision + NPV - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fp) * (o.tn + o.fn)


@by_class("[0.8 0.8]", "G-mean")
def g_mean(o: Outcomes) -> Fraction:
    """√(recall · specificity)."""
    return (o.tp * o.tn) ** 0.5, ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5


@by_class("[0.843 0.73 ]", "Fowlkes-Mallows")
def fowlkes_mallows(o: Outcomes) -> Fraction:
    """√(precision · recall)."""
    return o.tp, ((o.tp + o.fp) * (o.tp + o.fn)) ** 0.5


@by_class("[4. 4.]", "LR+", unbounded=True)
def positive_likelihood_ratio(o: Outcomes) -> Fraction:
    """Recall / FPR. It is infinite where only the FPR is 0."""
    return o.tp * (o.fp + o.tn), o.fp * (o.tp + o.fn)


@by_class("[0.25 0.25]", "LR-", lower_is_better=True, unbounded=True)
def negative_likelihood_ratio(o: Outcomes) -> Fraction:
    """FNR / specificity. It is infinite where only the specificity is 0."""
    return o.fn * (o.fp + o.tn), o.tn * (o.tp + o.fn)


@by_class("[16. 16.]", "DOR", unbounded=True)
def diagnostic_odds_ratio(o: Outcomes) -> Fraction:
    """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0."""
    return o.tp * o.tn, o.fp * o.fn


@by_class("[0.577 0.577]", "One-vs-rest MCC", signed=True)
def one_vs_rest_mcc(o: Outcomes) -> Fraction:
    """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP))."""
    spread = ((o.tp + o.fp) * (o.tn + o.fn)) ** 0.5 * ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5
    return o.tp * o.tn - o.fp * o.fn, spread


@by_class("[0.8 0.8]", proportion=True, disjoint=True)
def sensitivity(o: Outcomes) -> Fraction:
    """TP / (TP + FN), as medicine calls recall."""
    return o.tp, o.tp + o.fn


@by_class("[0.889 0.667]", "PPV", proportion=True, disjoint=True)
def ppv(o: Outcomes) -> Fraction:
    """Positive predictive value, TP / (TP + FP), as medicine calls precision."""
    return o.tp, o.tp + o.fp

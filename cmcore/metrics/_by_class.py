"""Metrics with one value for each class, which is taken against all the others."""

from __future__ import annotations

import math

from cmcore._outcomes import Outcomes
from cmcore.metrics._define import Fraction, define


@define(by_class=True, proportion=True, disjoint=True)
def precision(o: Outcomes) -> Fraction:
    """TP / (TP + FP): the share of a class's predictions that are right."""
    return o.tp, o.tp + o.fp


@define(by_class=True, proportion=True, disjoint=True)
def recall(o: Outcomes) -> Fraction:
    """TP / (TP + FN): the share of a class's samples that are found."""
    return o.tp, o.tp + o.fn


@define(by_class=True, proportion=True)
def specificity(o: Outcomes) -> Fraction:
    """TN / (TN + FP): the share of other classes' samples that are not taken for this one."""
    return o.tn, o.tn + o.fp


@define("NPV", by_class=True, proportion=True)
def npv(o: Outcomes) -> Fraction:
    """Negative predictive value, TN / (TN + FN)."""
    return o.tn, o.tn + o.fn


@define("FPR", by_class=True, proportion=True, lower_is_better=True)
def fpr(o: Outcomes) -> Fraction:
    """False positive rate, FP / (FP + TN)."""
    return o.fp, o.fp + o.tn


@define("FNR", by_class=True, proportion=True, disjoint=True, lower_is_better=True)
def fnr(o: Outcomes) -> Fraction:
    """False negative rate, FN / (FN + TP)."""
    return o.fn, o.fn + o.tp


@define("FDR", by_class=True, proportion=True, disjoint=True, lower_is_better=True)
def fdr(o: Outcomes) -> Fraction:
    """False discovery rate, FP / (FP + TP)."""
    return o.fp, o.fp + o.tp


@define(by_class=True, proportion=True, lower_is_better=True)
def false_omission_rate(o: Outcomes) -> Fraction:
    """FN / (FN + TN): the share of negative predictions that miss the class."""
    return o.fn, o.fn + o.tn


@define("F1", by_class=True)
def f1(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
    return 2 * o.tp, 2 * o.tp + o.fp + o.fn


@define("F-beta", by_class=True)
def fbeta(o: Outcomes, beta: float) -> Fraction:
    """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision."""
    if not 0 <= beta < math.inf:
        raise ValueError(f"beta must be finite and not negative, not {beta!r}")
    square = float(beta) ** 2
    return (1 + square) * o.tp, (1 + square) * o.tp + o.fp + square * o.fn


@define(by_class=True)
def dice(o: Outcomes) -> Fraction:
    """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1."""
    return 2 * o.tp, 2 * o.tp + o.fp + o.fn


@define("IoU", by_class=True, proportion=True)
def iou(o: Outcomes) -> Fraction:
    """Intersection over union, TP / (TP + FP + FN)."""
    return o.tp, o.tp + o.fp + o.fn


@define(by_class=True, proportion=True)
def prevalence(o: Outcomes) -> Fraction:
    """(TP + FN) / total: the share of samples that are truly of the class."""
    return o.tp + o.fn, o.tp + o.fn + o.fp + o.tn


@define(by_class=True)
def informedness(o: Outcomes) -> Fraction:
    """Recall + specificity - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fn) * (o.tn + o.fp)


@define(by_class=True)
def markedness(o: Outcomes) -> Fraction:
    """Precision + NPV - 1."""
    return o.tp * o.tn - o.fp * o.fn, (o.tp + o.fp) * (o.tn + o.fn)


@define("G-mean", by_class=True)
def g_mean(o: Outcomes) -> Fraction:
    """√(recall · specificity)."""
    return (o.tp * o.tn) ** 0.5, ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5


@define("Fowlkes-Mallows", by_class=True)
def fowlkes_mallows(o: Outcomes) -> Fraction:
    """√(precision · recall)."""
    return o.tp, ((o.tp + o.fp) * (o.tp + o.fn)) ** 0.5


@define("LR+", by_class=True)
def positive_likelihood_ratio(o: Outcomes) -> Fraction:
    """Recall / FPR. It is infinite where only the FPR is 0."""
    return o.tp * (o.fp + o.tn), o.fp * (o.tp + o.fn)


@define("LR-", by_class=True, lower_is_better=True)
def negative_likelihood_ratio(o: Outcomes) -> Fraction:
    """FNR / specificity. It is infinite where only the specificity is 0."""
    return o.fn * (o.fp + o.tn), o.tn * (o.tp + o.fn)


@define("DOR", by_class=True)
def diagnostic_odds_ratio(o: Outcomes) -> Fraction:
    """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0."""
    return o.tp * o.tn, o.fp * o.fn


@define("One-vs-rest MCC", by_class=True)
def one_vs_rest_mcc(o: Outcomes) -> Fraction:
    """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP))."""
    spread = ((o.tp + o.fp) * (o.tn + o.fn)) ** 0.5 * ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5
    return o.tp * o.tn - o.fp * o.fn, spread

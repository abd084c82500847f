"""Metrics with one value for each class, which is taken against all the others."""

from __future__ import annotations

import math

from cmcore._model.arrays import Array
from cmcore.metrics._define import DEFINITIONS, Average, Exclude, Fraction, define
from cmcore.metrics._outcomes import Outcomes


@define(lambda o: (o.tp, o.tp + o.fp), by_class=True, proportion=True, disjoint=True)
def precision(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """TP / (TP + FP): the share of a class's predictions that are right.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(precision(outcomes).round(3))
    [0.889 0.667]
    """
    return DEFINITIONS["precision"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp, o.tp + o.fn), by_class=True, proportion=True, disjoint=True)
def recall(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """TP / (TP + FN): the share of a class's samples that are found.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(recall(outcomes).round(3))
    [0.8 0.8]
    """
    return DEFINITIONS["recall"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tn, o.tn + o.fp), by_class=True, proportion=True)
def specificity(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """TN / (TN + FP): the share of other classes' samples that are not taken for this one.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(specificity(outcomes).round(3))
    [0.8 0.8]
    """
    return DEFINITIONS["specificity"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tn, o.tn + o.fn), "NPV", by_class=True, proportion=True)
def npv(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Negative predictive value, TN / (TN + FN).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(npv(outcomes).round(3))
    [0.667 0.889]
    """
    return DEFINITIONS["npv"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.fp, o.fp + o.tn), "FPR", by_class=True, proportion=True, lower_is_better=True)
def fpr(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """False positive rate, FP / (FP + TN).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(fpr(outcomes).round(3))
    [0.2 0.2]
    """
    return DEFINITIONS["fpr"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: (o.fn, o.fn + o.tp),
    "FNR",
    by_class=True,
    proportion=True,
    disjoint=True,
    lower_is_better=True,
)
def fnr(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """False negative rate, FN / (FN + TP).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(fnr(outcomes).round(3))
    [0.2 0.2]
    """
    return DEFINITIONS["fnr"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: (o.fp, o.fp + o.tp),
    "FDR",
    by_class=True,
    proportion=True,
    disjoint=True,
    lower_is_better=True,
)
def fdr(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """False discovery rate, FP / (FP + TP).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(fdr(outcomes).round(3))
    [0.111 0.333]
    """
    return DEFINITIONS["fdr"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.fn, o.fn + o.tn), by_class=True, proportion=True, lower_is_better=True)
def false_omission_rate(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """FN / (FN + TN): the share of negative predictions that miss the class.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(false_omission_rate(outcomes).round(3))
    [0.333 0.111]
    """
    return DEFINITIONS["false_omission_rate"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (2 * o.tp, 2 * o.tp + o.fp + o.fn), "F1", by_class=True)
def f1(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(f1(outcomes).round(3))
    [0.842 0.727]
    """
    return DEFINITIONS["f1"].evaluate(outcomes, average, exclude, zero_division)


def _fbeta(o: Outcomes, beta: float) -> Fraction:
    if not 0 <= beta < math.inf:
        raise ValueError(f"beta must be finite and not negative, not {beta!r}")
    square = float(beta) ** 2
    return (1 + square) * o.tp, (1 + square) * o.tp + o.fp + square * o.fn


@define(_fbeta, "F-beta", by_class=True)
def fbeta(
    outcomes: Outcomes,
    beta: float,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(fbeta(outcomes, 2).round(3))
    [0.816 0.769]
    """
    return DEFINITIONS["fbeta"].evaluate(outcomes, average, exclude, zero_division, beta=beta)


@define(lambda o: (2 * o.tp, 2 * o.tp + o.fp + o.fn), by_class=True)
def dice(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(dice(outcomes).round(3))
    [0.842 0.727]
    """
    return DEFINITIONS["dice"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp, o.tp + o.fp + o.fn), "IoU", by_class=True, proportion=True)
def iou(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Intersection over union, TP / (TP + FP + FN).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(iou(outcomes).round(3))
    [0.727 0.571]
    """
    return DEFINITIONS["iou"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp + o.fn, o.tp + o.fn + o.fp + o.tn), by_class=True, proportion=True)
def prevalence(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(TP + FN) / total: the share of samples that are truly of the class.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(prevalence(outcomes).round(3))
    [0.667 0.333]
    """
    return DEFINITIONS["prevalence"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: (o.tp * o.tn - o.fp * o.fn, (o.tp + o.fn) * (o.tn + o.fp)), by_class=True, signed=True
)
def informedness(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Recall + specificity - 1.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(informedness(outcomes).round(3))
    [0.6 0.6]
    """
    return DEFINITIONS["informedness"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: (o.tp * o.tn - o.fp * o.fn, (o.tp + o.fp) * (o.tn + o.fn)), by_class=True, signed=True
)
def markedness(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Precision + NPV - 1.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(markedness(outcomes).round(3))
    [0.556 0.556]
    """
    return DEFINITIONS["markedness"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: ((o.tp * o.tn) ** 0.5, ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5),
    "G-mean",
    by_class=True,
)
def g_mean(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """√(recall · specificity).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(g_mean(outcomes).round(3))
    [0.8 0.8]
    """
    return DEFINITIONS["g_mean"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp, ((o.tp + o.fp) * (o.tp + o.fn)) ** 0.5), "Fowlkes-Mallows", by_class=True)
def fowlkes_mallows(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """√(precision · recall).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(fowlkes_mallows(outcomes).round(3))
    [0.843 0.73 ]
    """
    return DEFINITIONS["fowlkes_mallows"].evaluate(outcomes, average, exclude, zero_division)


@define(
    lambda o: (o.tp * (o.fp + o.tn), o.fp * (o.tp + o.fn)), "LR+", by_class=True, unbounded=True
)
def positive_likelihood_ratio(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Recall / FPR. It is infinite where only the FPR is 0.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(positive_likelihood_ratio(outcomes).round(3))
    [4. 4.]
    """
    return DEFINITIONS["positive_likelihood_ratio"].evaluate(
        outcomes, average, exclude, zero_division
    )


@define(
    lambda o: (o.fn * (o.fp + o.tn), o.tn * (o.tp + o.fn)),
    "LR-",
    by_class=True,
    lower_is_better=True,
    unbounded=True,
)
def negative_likelihood_ratio(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """FNR / specificity. It is infinite where only the specificity is 0.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(negative_likelihood_ratio(outcomes).round(3))
    [0.25 0.25]
    """
    return DEFINITIONS["negative_likelihood_ratio"].evaluate(
        outcomes, average, exclude, zero_division
    )


@define(lambda o: (o.tp * o.tn, o.fp * o.fn), "DOR", by_class=True, unbounded=True)
def diagnostic_odds_ratio(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(diagnostic_odds_ratio(outcomes).round(3))
    [16. 16.]
    """
    return DEFINITIONS["diagnostic_odds_ratio"].evaluate(outcomes, average, exclude, zero_division)


def _one_vs_rest_mcc(o: Outcomes) -> Fraction:
    spread = ((o.tp + o.fp) * (o.tn + o.fn)) ** 0.5 * ((o.tp + o.fn) * (o.tn + o.fp)) ** 0.5
    return o.tp * o.tn - o.fp * o.fn, spread


@define(_one_vs_rest_mcc, "One-vs-rest MCC", by_class=True, signed=True)
def one_vs_rest_mcc(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP)).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(one_vs_rest_mcc(outcomes).round(3))
    [0.577 0.577]
    """
    return DEFINITIONS["one_vs_rest_mcc"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp, o.tp + o.fn), by_class=True, proportion=True, disjoint=True)
def sensitivity(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """TP / (TP + FN), as medicine calls recall.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(sensitivity(outcomes).round(3))
    [0.8 0.8]
    """
    return DEFINITIONS["sensitivity"].evaluate(outcomes, average, exclude, zero_division)


@define(lambda o: (o.tp, o.tp + o.fp), "PPV", by_class=True, proportion=True, disjoint=True)
def ppv(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Positive predictive value, TP / (TP + FP), as medicine calls precision.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(ppv(outcomes).round(3))
    [0.889 0.667]
    """
    return DEFINITIONS["ppv"].evaluate(outcomes, average, exclude, zero_division)

"""Quantiles, tails, and the standard intervals that have a formula. SciPy is imported on use."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cmcore._core.arrays import Array
from cmcore.metrics._outcomes import Outcomes, proper_classes
from cmcore.metrics._over_cells import SomeCells, distance, mean_distances, share, table_of

_HALVINGS, _CONTINUITY, _FAR = 50, 0.25, 50.0  # the last as the logarithm of a ratio


def tail_of(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return (1 - level) / 2


def special() -> Any:
    return importlib.import_module("scipy.special")


def normal_quantile(tail: Array) -> Array:
    """The z that has this share above it."""
    return -special().ndtri(tail)


def normal_p(z: Array) -> Array:
    """The chance of lying above z."""
    return special().ndtr(-z)


def holm(p: Array, tail: float) -> tuple[Array, Array]:
    """Corrected p-values along the first axis, and the tails of intervals that agree with them."""
    order, tests = np.argsort(p, axis=0, kind="stable"), np.sum(~np.isnan(p), axis=0)
    ranks = np.arange(len(p)).reshape(-1, *[1] * (p.ndim - 1))
    steps = np.take_along_axis(p, order, 0) * (tests - ranks)
    corrected = np.minimum(np.maximum.accumulate(steps, axis=0), 1)
    # Those after the first that fails keep its level.
    tails = tail / np.maximum(tests - np.minimum(ranks, np.sum(corrected < 2 * tail, axis=0)), 1)
    back = np.argsort(order, axis=0)
    return np.take_along_axis(corrected, back, 0), np.take_along_axis(tails, back, 0)


def small_sample_stretch(units: int, tail: float) -> float:
    """How much wider a bootstrap of so few units must be: by Student's t, and for its divisor."""
    freedom = max(units - 1, 1)
    t_over_z = -special().stdtrit(freedom, tail) / normal_quantile(tail)
    return float(t_over_z * math.sqrt((freedom + 1) / freedom))


def binomial_at_least(successes: int, trials: int, chance: float) -> float:
    if successes <= 0:
        return 1.0
    return float(special().betainc(successes, trials - successes + 1, chance))


def mcnemar_p(fixed: int, broken: int) -> float:
    """Exact and two-sided."""
    return min(2 * binomial_at_least(max(fixed, broken), fixed + broken, 0.5), 1.0)


def wilson(successes: Array, trials: Array, tail: Array) -> tuple[Array, Array]:
    z = normal_quantile(tail)
    spread = z * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + z * z / 4)
    low, high = ((successes + z * z / 2 + sign * spread) / (trials + z * z) for sign in (-1, 1))
    return np.where(successes == 0, 0.0, low), np.where(successes == trials, 1.0, high)


def clopper_pearson(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    betaincinv, failures = special().betaincinv, trials - successes
    low = betaincinv(np.maximum(successes, 1), failures + 1, tail)
    high = betaincinv(successes + 1, np.maximum(failures, 1), 1 - tail)
    return np.where(successes == 0, 0.0, low), np.where(failures == 0, 1.0, high)


def last_inside(is_inside: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """By bisection, the end of an interval that lies between a point in it and one beyond."""
    with np.errstate(all="ignore"):
        for _ in range(_HALVINGS):
            stays = is_inside(middle := (inside + outside) / 2)
            inside, outside = np.where(stays, middle, inside), np.where(stays, outside, middle)
    return inside


def score_interval(formula: str, counts: Array, tail: Array) -> tuple[Array, Array]:
    """Miettinen and Nurminen's (1985) for likelihood and odds ratios, from tp, fp, fn and tn.

    Without its continuity correction of a quarter, it fails where a cell is nearly empty.
    """
    tp, fp, fn, tn = counts
    a, b = (fn, tn) if formula == "ratio of negatives" else (tp, fp)
    m, n, is_odds = tp + fn, fp + tn, formula == "odds ratio"
    most = normal_quantile(tail) ** 2 * (m + n) / np.maximum(m + n - 1, 1)

    def is_inside(logarithm: Array) -> Array:
        ratio = np.exp(logarithm)
        if is_odds:  # the first cell that fits the margins, as the smaller root of a quadratic
            linear, constant = ratio * (m + a + b) + n - a - b, ratio * m * (a + b)
            root = np.sqrt(np.maximum(linear**2 - 4 * (ratio - 1) * constant, 0))
            x = np.where(
                linear > 0, 2 * constant / (linear + root), (linear - root) / (2 * (ratio - 1))
            )
            variance = 1 / (1 / x + 1 / (m - x) + 1 / (a + b - x) + 1 / (n - a - b + x))
            gap = abs(a - x) - _CONTINUITY
        else:  # likewise the second side's rate that fits best
            linear = ratio * (m + b) + a + n
            root = np.sqrt(np.maximum(linear**2 - 4 * ratio * (m + n) * (a + b), 0))
            x = 2 * (a + b) / (linear + root)
            variance = ratio * x * (1 - ratio * x) / m + ratio**2 * x * (1 - x) / n
            gap = abs(a / m - ratio * b / n) - _CONTINUITY * (1 / m + ratio / n)
        return (gap <= 0) | (gap**2 <= most * variance)

    above, below = (a * (n - b), b * (m - a)) if is_odds else (a * n, b * m)
    with np.errstate(all="ignore"):
        start = np.nan_to_num(np.log(above / below), posinf=_FAR, neginf=-_FAR)
    low, high = (np.exp(last_inside(is_inside, start, far)) for far in (-_FAR, _FAR))
    return np.where(above == 0, 0.0, low), np.where(below == 0, np.inf, high)


def log_interval(formula: str, counts: Array, tail: float) -> tuple[Array, Array]:
    """Katz's for likelihood ratios and Woolf's for odds. `counts` are tp, fp, fn and tn.

    A table with an empty cell gets half a sample in each, and one of its ends is open.
    """
    tp, fp, fn, tn = counts
    above, below = {
        "ratio of positives": (tp, fp),
        "ratio of negatives": (fn, tn),
        "odds ratio": (tp * tn, fp * fn),
    }[formula]
    tp, fp, fn, tn = counts + 0.5 * (counts == 0).any(axis=0)
    if formula == "odds ratio":
        ratio, variance = tp * tn / (fp * fn), 1 / tp + 1 / fp + 1 / fn + 1 / tn
    else:
        of_true, of_rest = (tp, fp) if formula == "ratio of positives" else (fn, tn)
        ratio = of_true / (tp + fn) / (of_rest / (fp + tn))
        variance = 1 / of_true - 1 / (tp + fn) + 1 / of_rest - 1 / (fp + tn)
    factor = np.exp(normal_quantile(tail) * np.sqrt(variance))
    return np.where(above == 0, 0.0, ratio / factor), np.where(below == 0, np.inf, ratio * factor)


def kappa_error(outcomes: Outcomes, kappa: Array, weights: str | None) -> Array:
    """Fleiss, Cohen and Everitt's standard error."""
    table, total = table_of(outcomes, "kappa's interval"), outcomes.support.sum(-1, keepdims=True)
    grades = proper_classes(outcomes)
    of_preds, of_trues = share(outcomes.tp + outcomes.fp, total), share(outcomes.support, total)
    by_pred, by_true = (mean_distances(x, weights, grades) for x in (of_trues, of_preds))
    by_chance, missed = (of_preds * by_pred).sum(-1), 1 - kappa[..., None]
    by_pred, by_true = (by_pred - by_chance[..., None]) * missed, by_true * missed

    def spread(c: SomeCells) -> Array:
        return c.amount * (distance(c, weights, grades) - sum(c.of_classes(by_pred, by_true))) ** 2

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(table.sum(spread)) / total[..., 0] / by_chance

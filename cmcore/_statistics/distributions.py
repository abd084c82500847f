"""The few quantiles and tails that are needed, so that SciPy is not."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from cmcore._model.arrays import Array


def tail_of(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return (1 - level) / 2


def normal_quantile(tail: Array) -> Array:
    inverse = NormalDist().inv_cdf
    return -(np.vectorize(inverse, [float])(tail) if np.ndim(tail) else inverse(float(tail)))


def normal_p(z: Array) -> Array:
    """The chance of lying above z."""
    return np.vectorize(math.erfc, [float])(z / math.sqrt(2)) / 2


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
    z, freedom = normal_quantile(tail), max(units - 1, 1)
    t_over_z: float = (
        1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
    )
    return t_over_z * math.sqrt((freedom + 1) / freedom)


def binomial_at_least(successes: int, trials: int, chance: float) -> float:
    if successes <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    if successes <= trials * chance:
        return 1 - binomial_at_least(trials - successes + 1, trials, 1 - chance)
    spread = math.sqrt(trials * chance * (1 - chance))
    if trials > 10**9 and spread > 1000:  # where logarithms of factorials lose more than this does
        return math.erfc((successes - 0.5 - trials * chance) / spread / math.sqrt(2)) / 2
    first = (
        math.lgamma(trials + 1) - math.lgamma(successes + 1) - math.lgamma(trials - successes + 1)
    )
    first += successes * math.log(chance) + (trials - successes) * math.log1p(-chance)
    more = successes + np.arange(min(trials - successes, int(12 * spread) + 200), dtype=np.float64)
    later = np.cumprod((trials - more) / (more + 1) * chance / (1 - chance))
    return min(math.exp(first) * (1 + float(later.sum())), 1.0)


def least_chance(successes: int, trials: int, tail: float) -> float:
    """The lower end of Clopper and Pearson's interval."""
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if binomial_at_least(successes, trials, middle) < tail else (low, middle)
        )
    return low


def mcnemar_p(fixed: int, broken: int) -> float:
    """Exact and two-sided."""
    return min(2 * binomial_at_least(max(fixed, broken), fixed + broken, 0.5), 1.0)

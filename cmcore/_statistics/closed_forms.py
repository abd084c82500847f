"""The standard intervals that have a formula."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import Array
from cmcore._statistics.distributions import normal_quantile
from cmcore.metrics._outcomes import Outcomes, proper_classes
from cmcore.metrics._over_cells import SomeCells, distance, mean_distances, share, table_of

RATIOS = ("positive_likelihood_ratio", "negative_likelihood_ratio", "diagnostic_odds_ratio")


def wilson(successes: Array, trials: Array, tail: Array) -> tuple[Array, Array]:
    z = normal_quantile(tail)
    spread = z * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + z * z / 4)
    low, high = ((successes + z * z / 2 + sign * spread) / (trials + z * z) for sign in (-1, 1))
    return np.where(successes == 0, 0.0, low), np.where(successes == trials, 1.0, high)


def clopper_pearson(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    try:
        from scipy.special import betaincinv
    except ImportError as error:
        raise ImportError('method="exact" needs SciPy; install the extra "scipy"') from error
    failures = trials - successes
    low = betaincinv(np.maximum(successes, 1), failures + 1, tail)
    high = betaincinv(successes + 1, np.maximum(failures, 1), 1 - tail)
    return np.where(successes == 0, 0.0, low), np.where(failures == 0, 1.0, high)


def log_interval(name: str, counts: Array, tail: float) -> tuple[Array, Array]:
    """Katz's for likelihood ratios and Woolf's for odds. `counts` are tp, fp, fn and tn.

    A table with an empty cell gets half a sample in each, and one of its ends is open.
    """
    tp, fp, fn, tn = counts
    above, below = {RATIOS[0]: (tp, fp), RATIOS[1]: (fn, tn)}.get(name, (tp * tn, fp * fn))
    tp, fp, fn, tn = counts + 0.5 * (counts == 0).any(axis=0)
    if name == "diagnostic_odds_ratio":
        ratio, variance = tp * tn / (fp * fn), 1 / tp + 1 / fp + 1 / fn + 1 / tn
    else:
        of_true, of_rest = (tp, fp) if name == RATIOS[0] else (fn, tn)
        ratio = of_true / (tp + fn) / (of_rest / (fp + tn))
        variance = 1 / of_true - 1 / (tp + fn) + 1 / of_rest - 1 / (fp + tn)
    factor = np.exp(normal_quantile(tail) * np.sqrt(variance))
    return np.where(above == 0, 0.0, ratio / factor), np.where(below == 0, np.inf, ratio * factor)


def kappa_error(outcomes: Outcomes, kappa: Array, weights: str | None) -> tuple[Array, Array]:
    """Fleiss, Cohen and Everitt's standard error, and the disagreements that it rests on."""
    table, total = table_of(outcomes, "kappa's interval"), outcomes.support.sum(-1, keepdims=True)
    grades = proper_classes(outcomes)
    of_preds, of_trues = share(outcomes.tp + outcomes.fp, total), share(outcomes.support, total)
    by_pred, by_true = (mean_distances(x, weights, grades) for x in (of_trues, of_preds))
    by_chance, missed = (of_preds * by_pred).sum(-1), 1 - kappa[..., None]
    by_pred, by_true = (by_pred - by_chance[..., None]) * missed, by_true * missed

    def spread(c: SomeCells) -> Array:
        return c.amount * (distance(c, weights, grades) - sum(c.of_classes(by_pred, by_true))) ** 2

    first = table.sum(lambda c: c.amount * distance(c, weights, grades))
    second = table.sum(lambda c: c.amount * distance(c, weights, grades) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(table.sum(spread)) / total[..., 0] / by_chance
        return error, np.nan_to_num(first**2 / second)

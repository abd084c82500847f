"""Confidence intervals for metrics, from exact counts on the host."""

from __future__ import annotations

from collections.abc import Callable
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmcore._model.arrays import Array
from cmcore._model.options import as_count, check_choice
from cmcore._model.spec import Spec
from cmcore._statistics.resampling import bootstrap, is_of_one_class
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import Metric

Bound: TypeAlias = float | NDArray[np.float64]  # one number, or one for each class


def check_unweighted(spec: Spec) -> None:
    if spec.weighted:
        raise ValueError("an interval needs the number of samples, which weighted counts have lost")


def interval(
    outcomes: Outcomes,
    metric: Metric,
    level: float,
    method: str | None,
    seed: int | None,
    draws: int,
) -> tuple[Bound, Bound]:
    check_choice("method", method, (None, "wilson", "exact", "bootstrap"))
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    metric.of(outcomes)  # so that bad options raise their own errors
    tail, definition = (1 - level) / 2, metric.definition

    if definition and _is_proportion(metric, outcomes) and method != "bootstrap":
        exclude = metric.options.get("exclude", ())
        successes, trials = definition.terms(outcomes, metric.average, exclude)
        low, high = (_exact if method == "exact" else _wilson)(successes, trials, tail)
    elif method in ("wilson", "exact"):
        raise ValueError(
            f'method="{method}" is for proportions of samples, and this metric, with '
            f'average={metric.average!r}, is not one; use method="bootstrap"'
        )
    else:
        rng = np.random.default_rng(seed)
        values = bootstrap(outcomes, metric, as_count(draws, "draws", least=2), rng)
        low, high = _quantile(values, tail, np.floor), _quantile(values, 1 - tail, np.ceil)
    return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)


def has_interval(outcomes: Outcomes, metric: Metric) -> bool:
    """Without the matrix, only proportions and the metrics of one class have one."""
    is_known = outcomes.matrix is not None
    return is_known or _is_proportion(metric, outcomes) or is_of_one_class(metric, outcomes)


def _is_proportion(metric: Metric, outcomes: Outcomes) -> bool:
    if metric.definition is None or not metric.definition.proportion:
        return False
    pools_samples = metric.average == "micro" and metric.definition.disjoint and outcomes.exclusive
    return metric.average in (None, "binary") or pools_samples


def _wilson(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    z = -NormalDist().inv_cdf(tail)
    spread = z * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + z * z / 4)
    low, high = ((successes + z * z / 2 + sign * spread) / (trials + z * z) for sign in (-1, 1))
    return np.where(successes == 0, 0.0, low), np.where(successes == trials, 1.0, high)


def _exact(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    """Clopper and Pearson's interval."""
    try:
        from scipy.special import betaincinv
    except ImportError as error:
        raise ImportError('method="exact" needs SciPy; install the extra "scipy"') from error
    failures = trials - successes
    low = betaincinv(np.maximum(successes, 1), failures + 1, tail)
    high = betaincinv(successes + 1, np.maximum(failures, 1), 1 - tail)
    return np.where(successes == 0, 0.0, low), np.where(failures == 0, 1.0, high)


def _quantile(values: Array, share: float, outwards: Callable[[Array], Array]) -> Array:
    """Of the draws that are not NaN. It picks one, as interpolating next to infinity would fail."""
    last = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)
    place = np.asarray(outwards(share * last)).astype(np.intp)
    return np.take_along_axis(np.sort(values, axis=0), place[None], axis=0)[0]

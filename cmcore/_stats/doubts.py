"""When an interval may not cover the truth. `python -m benchmarks --only coverage` tests these."""

from __future__ import annotations

import numpy as np

from cmcore._core.arrays import Array
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes

_FEWEST_GROUPS = 30
_RARE, _MOST_RARE = 3, 0.2  # samples of a class, and the share of classes with fewer
_FEWEST_IN_A_CELL, _FEWEST_FOR_A_RATIO = 5, 10
_FEWEST_SCORES = 10
_MOST_BIAS = 0.3  # in standard errors

FEW_FOR_KAPPA = (
    "kappa's interval rests on very few agreements or disagreements, so it may be too narrow; "
    'method="bootstrap" is safer'
)


def of_few_groups(groups: int) -> str | None:
    if groups >= _FEWEST_GROUPS:
        return None
    return (
        f"only {groups} groups have samples, and with fewer than {_FEWEST_GROUPS} an "
        f"interval over groups may be too narrow"
    )


def of_rarity(outcomes: Outcomes, metric: MetricCall) -> str | None:
    """For a metric to which a rare class or cell matters as much as a common one."""
    if metric.definition and metric.definition.biased:
        cells = np.count_nonzero(outcomes.support) * np.count_nonzero(outcomes.tp + outcomes.fp)
        return _biased(metric) if outcomes.support.sum() < _FEWEST_IN_A_CELL * cells else None
    if metric.definition and metric.average != "macro" and not metric.definition.evens_classes:
        return None
    is_counted = outcomes.tp + outcomes.fp + outcomes.fn > 0
    is_counted = is_counted if outcomes.included is None else is_counted & outcomes.included
    if not is_counted.any() or (outcomes.support[is_counted] < _RARE).mean() <= _MOST_RARE:
        return None
    return (
        f"many classes have fewer than {_RARE} samples, so the interval of {metric.name} may miss "
        "the truth; collapse or exclude rare classes"
    )


def of_bias(metric: MetricCall, estimate: Array, values: Array) -> str | None:
    definition = metric.definition
    if np.isinf(values).any() and np.ndim(estimate) == 0:
        return (
            f"{metric.name} is infinite in some draws, as cells are empty, so its "
            f"interval may miss the truth"
        )
    is_prone = definition is not None and (definition.biased or definition.unbounded)
    if not is_prone or not np.isfinite(values).all():
        return None
    if (abs(values.mean(0) - estimate) <= _MOST_BIAS * values.std(0)).all():
        return None
    return _biased(metric)


def _biased(metric: MetricCall) -> str:
    return (
        f"{metric.name} is biased with so few samples in each cell, so its interval "
        f"may miss the truth"
    )


def of_few_scores(outcomes: Outcomes, metric: MetricCall, is_counted: Array) -> str | None:
    fewer = np.minimum(outcomes.tp, outcomes.tn)[is_counted]
    fewer = fewer.sum(keepdims=True) if metric.average == "micro" else fewer[fewer > 0]
    if not fewer.size or (fewer < _FEWEST_SCORES).mean() <= _MOST_RARE * bool(metric.average):
        return None
    return (
        f"with fewer than {_FEWEST_SCORES} samples in or outside a class, the interval of "
        f"{metric.name} may miss the truth"
    )


def of_ratio(counts: Array) -> str | None:
    tp, fp, fn, tn = counts
    if (np.minimum(tp + fn, fp + tn) >= _FEWEST_FOR_A_RATIO).all():
        return None
    return (
        f"with fewer than {_FEWEST_FOR_A_RATIO} samples in or outside a class, the "
        f"interval of a likelihood or odds ratio may miss the truth"
    )

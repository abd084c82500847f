"""Metrics of each multilabel sample's own labels, and their means over the samples."""

from __future__ import annotations

import math

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.kinds import MULTILABEL
from cmcore._model.samples import outcomes_by_sample
from cmcore._model.tally import Tally
from cmcore._statistics.closed_forms import wilson
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall, resolve


def exact_match(outcomes: Outcomes, **_: object) -> Array:
    return (outcomes.fp + outcomes.fn == 0) * 1.0


EXACT_MATCH = resolve(exact_match, average="samples")


def _sums(tally: Tally, metric: MetricCall, by_group: bool) -> HostArray:
    """How many samples have a value, the sum of those values, and that of their squares."""
    spec, kept = tally.spec, tally.samples
    if spec.kind is not MULTILABEL:
        raise ValueError('average="samples" is for multilabel data')
    if kept is None:
        raise ValueError(
            "a figure of whole samples needs to know which labels occur together; count with "
            "keep_samples=True"
        )
    if by_group and spec.groups is None:
        raise ValueError("by_group=True needs groups=... in the constructor")
    exclude = metric.options.get("exclude")
    counts = outcomes_by_sample(
        kept, spec.tables, spec.reported.positions(() if exclude is None else exclude)
    )
    own = metric.given(average=None, exclude=())
    tp, fp, fn, tn = counts
    values = np.asarray(
        own.of(Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)), np.float64
    )
    is_kept = ~np.isnan(values) & counts.any(axis=0)
    groups, size = (
        (kept.groups[is_kept], spec.shape[0] // spec.tables)
        if by_group
        else (np.zeros(is_kept.sum(), int), 1)
    )
    sums = np.stack([np.bincount(groups, values[is_kept] ** power, size) for power in range(3)])
    return sums if by_group else sums[:, 0]


def mean_of_samples(tally: Tally, metric: MetricCall, by_group: bool = False) -> Array:
    samples, total, _ = _sums(tally, metric, by_group)
    usual = 0.0 if metric.definition is None else metric.definition.over_zero
    over_zero = metric.options.get("zero_division", usual)
    return np.asarray(HOST_OPS.quotient(total, samples, over_zero))[()]


def interval_of_samples(
    tally: Tally, metric: MetricCall, by_group: bool, tail: float
) -> tuple[Array, Array]:
    """Wilson's, for as many trials as would vary as much, with one more sample at either limit."""
    low, high = (0.0, 1.0) if metric.definition is None else metric.limits
    if high == math.inf:
        raise ValueError(
            f'{metric.name} has no upper limit, and so no interval with average="samples"'
        )
    samples, total, squares = _sums(tally, metric, by_group)
    mean = (total + low + high) / (samples + 2)
    variance = (squares + low**2 + high**2) / (samples + 2) - mean**2
    trials = samples * (mean - low) * (high - mean) / variance
    share = (HOST_OPS.quotient(total, samples, low) - low) / (high - low)
    lower, upper = wilson(share.clip(0, 1) * trials, trials, tail)
    return low + (high - low) * lower, low + (high - low) * upper

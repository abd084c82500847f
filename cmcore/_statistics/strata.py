"""Estimates for a whole map from a stratified sample, each as a ratio of two totals.

The estimator is Stehman's (2014). Where the strata are the map's classes, it is that of Olofsson
et al. (2014).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes
from cmcore._model.tally import Tally
from cmcore.metrics._from_counts import outcomes_of_tally


class Estimate(NamedTuple):
    value: HostArray
    error: HostArray


def stratified_estimates(
    tally: Tally, sizes: Any, finite: bool
) -> tuple[dict[str, Estimate], float]:
    """Accuracy, and by class the share of the area, precision and recall; and the whole size."""
    spec = tally.spec
    if spec.groups is None:
        hits = np.diag(outcomes_of_tally(tally).tp)
        true = tally.whole("an estimate whose strata are the predicted classes").dense()[0]
        predicted = np.diag(true.sum(1))
    else:
        found = outcomes_of_tally(tally, by_group=True)
        hits, true, predicted = found.tp, found.support, found.tp + found.fp
    samples = true.sum(1, keepdims=True)
    population = _sizes(spec.groups or spec.reported, sizes, samples[:, 0], finite)[:, None]
    unsampled = 1 - samples / np.maximum(population, 1) if finite else 1.0

    def ratio(part: HostArray, whole: HostArray, can_occur: Any = True) -> Estimate:
        """Both count samples by stratum, and those of `part` are among those of `whole`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            y, x = (np.where(samples > 0, counts / samples, 0) for counts in (part, whole))
            total = (population * x).sum(0)
            value = (population * y).sum(0) / total
            spread = y * (1 - value) ** 2 + (x - y) * value**2 - (y - value * x) ** 2
            variance = population**2 * unsampled * np.maximum(spread, 0) / (samples - 1)
            variance = np.where(samples == 1, np.nan, variance)
            counts = can_occur & (population * unsampled > 0)
            return Estimate(value, np.sqrt(np.where(counts, variance, 0).sum(0)) / total)

    in_own_stratum = True if spec.groups else np.eye(len(hits), dtype=bool)
    estimates = {
        "accuracy": ratio(hits.sum(1, keepdims=True), samples),
        "area": ratio(true, samples),
        "precision": ratio(hits, predicted, in_own_stratum),
        "recall": ratio(hits, true),
    }
    return estimates, float(population.sum())


def _sizes(strata: Classes, given: Any, samples: HostArray, finite: bool) -> HostArray:
    sizes = np.zeros(strata.size)
    if isinstance(given, Mapping) or hasattr(given, "items"):
        for label, size in given.items():
            sizes[strata.position(label, "stratum")] = size
    elif np.shape(given) == sizes.shape:
        sizes[:] = given
    else:
        raise ValueError(f"sizes must give a size for each of the strata {strata.describe()}")
    for position, (size, count) in enumerate(zip(sizes.tolist(), samples.tolist(), strict=True)):
        name = f"the stratum {strata.label(position)!r}"
        if not 0 <= size < math.inf or (count and not size):
            raise ValueError(
                f"{name} has {count:,} samples, so sizes must give it a positive, finite size"
            )
        if size and not count:
            raise ValueError(
                f"{name} has no samples, so nothing is known of it; sample it, or leave it out "
                f"of sizes"
            )
        if finite and count > size:
            raise ValueError(
                f"{name} has more samples than its size; with finite=True, sizes count the "
                f"units that were sampled from"
            )
    if not sizes.any():
        raise ValueError("there are no samples")
    return sizes

"""Estimates for a whole map from a stratified sample, each as a ratio of two totals.

The estimator is Stehman's (2014). Where the strata are the map's classes, it is that of Olofsson
et al. (2014).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes
from cmcore._core.errors import warn
from cmcore._core.pickling import exported_from
from cmcore._core.tally import Tally
from cmcore._display.figures import as_figure
from cmcore._display.report import Column, Report, Row
from cmcore._display.text import assumptions
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._stats.formulas import normal_quantile, tail_of
from cmcore._stats.intervals import Request
from cmcore.metrics._outcomes import outcomes_of


@exported_from("cmcore")
def stratified(
    cm: ConfusionMatrix,
    sizes: Mapping[Any, float] | Iterable[float],
    unit_area: float = 1.0,
    finite: bool = False,
    level: float = 0.95,
    *,
    digits: int = 3,
) -> Report:
    """A map's accuracies and its classes' areas, with intervals, from a stratified sample.

    Args:
        cm: the sample, with the map as predictions. Its strata are its groups, or without any
            the predicted classes.
        sizes: how many units, such as pixels, each stratum has.
        unit_area: the area of one unit.
        finite: applies the finite-population correction.

    >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 9]], rows="pred", labels=["sea", "land"])
    >>> round(stratified(cm, {"sea": 100, "land": 900}).to_dict()["area/sea"])
    170
    """
    if not isinstance(cm, ConfusionMatrix):
        raise TypeError("stratified takes a ConfusionMatrix")
    with cm._holder.reading() as tally:
        return stratified_report(tally, sizes, unit_area, finite, level, digits)


class Estimate(NamedTuple):
    value: HostArray
    error: HostArray


def stratified_estimates(
    tally: Tally, sizes: Any, finite: bool
) -> tuple[dict[str, Estimate], float]:
    """Accuracy, and by class the share of the area, precision and recall; and the whole size."""
    spec = tally.spec
    if spec.groups is None:
        hits = np.diag(outcomes_of(tally).tp)
        true = tally.whole("an estimate whose strata are the predicted classes").dense()[0]
        predicted = np.diag(true.sum(1))
    else:
        found = outcomes_of(tally, by_group=True)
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


def stratified_report(
    tally: Tally, sizes: Any, unit_area: float, finite: bool, level: float, digits: int
) -> Report:
    Request(level).check(tally.spec)
    if not 0 < unit_area < math.inf:
        raise ValueError(f"unit_area must be a positive number, not {unit_area!r}")
    estimates, whole = stratified_estimates(tally, sizes, finite)
    z, figures = normal_quantile(tail_of(level)), {}
    for name, (value, error) in estimates.items():
        scale = whole * unit_area if name == "area" else 1.0
        figures[name] = scale * np.stack([value, value - z * error, value + z * error], axis=-1)
    spec, support = tally.spec, outcomes_of(tally).support
    strata = "groups" if spec.groups else "predicted classes"
    notes = [
        f"Estimated for the whole area, from a sample stratified by the {strata}.",
        f"In parentheses: {100 * level:g}% confidence intervals, by the normal approximation.",
    ]
    notes += assumptions(spec)
    errors = np.concatenate([estimate.error for estimate in estimates.values()])
    if np.isnan(estimates["accuracy"].error).any():
        notes.append("A stratum has only one sample, so intervals that depend on it are NaN.")
    if (errors == 0).any() and not finite:
        warn("some intervals have no width, as no sample showed such an error; they are too narrow")
    columns = [
        Column("area", "Area"),
        Column("precision", "User's accuracy"),
        Column("recall", "Producer's accuracy"),
    ]
    rows = []
    for position, name in enumerate(spec.reported.distinct_names()[: spec.classes.size]):
        own = [as_figure(figures[column.key][position]) for column in columns]
        rows.append(Row(name, own, support[position].item()))
    overall = {Column("accuracy", "Accuracy"): as_figure(figures["accuracy"][0])}
    return Report("Class", columns, rows, _overall=overall, _digits=digits, _notes=notes)

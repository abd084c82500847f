"""Estimates for a whole map from a stratified sample, each as a ratio of two totals.

The estimator is Stehman's (2014). Where the strata are the map's classes, it is that of Olofsson
et al. (2014).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes
from cmcore._core.options import check_choice
from cmcore._core.pickling import exported_from
from cmcore._core.tally import Tally
from cmcore._display.figures import as_figure
from cmcore._display.report import Column, Report, Row
from cmcore._display.text import assumptions
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._stats.formulas import last_inside, normal_quantile, wilson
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
    method: Literal["normal"] | None = None,
) -> Report:
    """A map's accuracies and its classes' areas, with intervals, from a stratified sample.

    Args:
        cm: the sample, with the map as predictions. Its strata are its groups, or without any
            the predicted classes.
        sizes: how many units, such as pixels, each stratum has.
        unit_area: the area of one unit.
        finite: applies the finite-population correction.
        method: "normal" gives the papers' own intervals, which are too narrow for rare classes.

    >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 9]], rows="pred", labels=["sea", "land"])
    >>> round(stratified(cm, {"sea": 100, "land": 900}).to_dict()["area/sea"])
    170
    """
    if not isinstance(cm, ConfusionMatrix):
        raise TypeError("stratified takes a ConfusionMatrix")
    check_choice("method", method, (None, "normal"))
    with cm._holder.reading() as tally:
        return stratified_report(
            tally, sizes, unit_area, finite, Request(level, method=method), digits
        )


def stratified_estimates(
    tally: Tally, sizes: Any, finite: bool, request: Request
) -> tuple[dict[str, HostArray], float]:
    """Accuracy, and by class the share of the area, precision and recall; and the whole size.

    Each estimate has a last axis of its value and the ends of its interval.
    """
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
    sizes_left = population * np.sqrt(unsampled)

    def ratio(part: HostArray, whole: HostArray, can_be: Any = (True, True)) -> HostArray:
        """Both count samples by stratum. `can_be` says where `part` and the rest may occur."""
        counts = np.stack(np.broadcast_arrays(part, whole - part))
        is_open = np.stack([np.broadcast_to(x, counts.shape[1:]) for x in can_be]) & (samples > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            totals = (population * counts / np.maximum(samples, 1)).sum(1)
            value = totals[0] / totals.sum(0)
            by = _normal_ends if request.method == "normal" else _recovered_ends
            ends = by(_Strata(counts, samples, sizes_left * is_open, totals), value, request.tail)
        return np.stack([value, *ends], axis=-1)

    is_own = True if spec.groups else np.eye(len(hits), dtype=bool)
    estimates = {
        "accuracy": ratio(hits.sum(1, keepdims=True), samples),
        "area": ratio(true, samples),
        "precision": ratio(hits, predicted, (is_own, is_own)),
        "recall": ratio(hits, true, (is_own, True if spec.groups else ~is_own)),
    }
    return estimates, float(population.sum())


class _Strata(NamedTuple):
    """For a ratio of a part to that part and a rest, which are the first axis."""

    counts: HostArray  # in each stratum
    samples: HostArray
    weights: HostArray  # of each stratum's error; 0 where it has none
    totals: HostArray  # estimated for the whole map


def _normal_ends(strata: _Strata, value: HostArray, tail: float) -> list[HostArray]:
    (part, rest), weights = strata.counts / np.maximum(strata.samples, 1), strata.weights.max(0)
    spread = part * (1 - value) ** 2 + rest * value**2 - (part * (1 - value) - rest * value) ** 2
    variance = np.where(strata.samples == 1, np.nan, np.maximum(spread, 0) / (strata.samples - 1))
    error = np.sqrt(np.where(weights > 0, weights**2 * variance, 0).sum(0)) / strata.totals.sum(0)
    return [value + sign * normal_quantile(tail) * error for sign in (-1, 1)]


def _recovered_ends(strata: _Strata, value: HostArray, tail: float) -> list[HostArray]:
    """The ratios r for which (1 - r) part - r rest may be 0, by MOVER of Wilson's intervals."""
    shares = strata.counts / np.maximum(strata.samples, 1)
    low, high = wilson(strata.counts, strata.samples, tail)
    below, above = strata.weights * (shares - low), strata.weights * (high - shares)
    # Within a stratum, more of one is less of the other.
    opposed = np.where(
        strata.counts.sum(0) == strata.samples, 1, np.sqrt(shares.prod(0) / (1 - shares).prod(0))
    )

    def end(of_part: HostArray, of_rest: HostArray, limit: float) -> HostArray:
        def is_inside(ratio: HostArray) -> Any:
            a, b = (1 - ratio) * of_part, ratio * of_rest
            gap = (1 - ratio) * strata.totals[0] - ratio * strata.totals[1]
            return gap**2 <= (a**2 + b**2 + 2 * opposed * a * b).sum(0)

        return np.asarray(last_inside(is_inside, value, limit))

    return [end(below[0], above[1], 0.0), end(above[0], below[1], 1.0)]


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
    tally: Tally, sizes: Any, unit_area: float, finite: bool, request: Request, digits: int
) -> Report:
    request.check(tally.spec)
    if not 0 < unit_area < math.inf:
        raise ValueError(f"unit_area must be a positive number, not {unit_area!r}")
    figures, whole = stratified_estimates(tally, sizes, finite, request)
    figures["area"] *= whole * unit_area
    method = (
        "the normal approximation" if request.method else "MOVER of each stratum's Wilson interval"
    )
    spec, support = tally.spec, outcomes_of(tally).support
    strata = "groups" if spec.groups else "predicted classes"
    notes = [
        f"Estimated for the whole area, from a sample stratified by the {strata}.",
        f"In parentheses: {100 * request.level:g}% confidence intervals, by {method}.",
    ]
    notes += assumptions(spec)
    if np.isnan(figures["accuracy"]).any():
        notes.append("A stratum has only one sample, so intervals that depend on it are NaN.")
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

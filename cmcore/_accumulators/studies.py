"""Questions that take more than one matrix's metrics: two models, or a sampled map."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from cmcore._accumulators.holder import reading_both
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.square import Square
from cmcore._display.field_reports import comparison_report, stratified_report
from cmcore._display.figures import Metrics
from cmcore._display.report import Report
from cmcore._display.reporting import METRICS_OF_MATCHES
from cmcore._model.combining import first_difference
from cmcore._model.naming import exported_from
from cmcore._model.options import Resampled
from cmcore._statistics.comparison import paired
from cmcore._statistics.intervals import Request
from cmcore.metrics._define import Average

COMPARED = ("accuracy", "f1")


@exported_from("cmcore")
def compare(
    a: Square,
    b: Square,
    metrics: Metrics = COMPARED,
    average: Average = "macro",
    over: Resampled = "samples",
    level: float = 0.95,
    seed: int | None = 0,
    *,
    draws: int = 1000,
    digits: int = 3,
) -> Report:
    """Each metric of two models on the same data, and b - a with a paired interval and p-value.

    Over samples, both need `keep_samples=True`, and are paired by id. Over groups, they need only
    the same groups. `average` applies to metrics by class. Boxes and spans are compared over
    groups, by default in precision, recall and F1.

    >>> a = ConfusionMatrix.from_data(preds=[0, 0, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> b = ConfusionMatrix.from_data(preds=[0, 1, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> figures = compare(a, b, ["accuracy"]).to_dict()
    >>> figures["difference/accuracy"], figures["fixed"], figures["mcnemar_p"]
    (0.25, 1, 1.0)
    """
    if not isinstance(a, Square) or not isinstance(b, Square):
        raise TypeError("compare takes two ConfusionMatrix objects")
    if a._spec.has_background and over == "samples":
        raise ValueError(
            "two models' boxes or spans are not the same samples; count with a group for each "
            'image or sentence, and give over="groups"'
        )
    if a._spec.has_background and metrics is COMPARED:
        metrics = METRICS_OF_MATCHES
    request = Request(level, over, None, seed, draws)
    request.check(a._spec)
    request.check(b._spec)
    apart_from = ("stores", "keep_samples", *["groups"] * (over == "samples"))
    if difference := first_difference(a._spec, b._spec, apart_from):
        raise ValueError(
            f"a and b have different {difference}; count both with the same labels= and options"
        )
    with reading_both(a._holder, b._holder) as tallies:
        triples = paired(*tallies) if over == "samples" else None
        return comparison_report(tallies, triples, metrics, average, request, digits)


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

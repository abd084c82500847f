"""Estimates for a whole map, from a matrix of a stratified sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._display.reports.report import Report
from cmcore._display.reports.stratified import stratified_report
from cmcore._model.public_paths import exported_from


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

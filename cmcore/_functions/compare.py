"""Two models on the same data."""

from __future__ import annotations

from typing import Any

from cmcore._counting.holder import reading_both
from cmcore._display.reports.comparison import comparison_report
from cmcore._display.reports.figures import Metrics
from cmcore._display.reports.report import Report
from cmcore._methods.base import Accumulator
from cmcore._model.combining import first_difference
from cmcore._model.kinds import BOXES, MATRIX
from cmcore._model.options import Resampled, UnsaidText
from cmcore._model.public_paths import exported_from
from cmcore._model.rearranging import hits_at
from cmcore._statistics.intervals import Request
from cmcore._statistics.pairing import grouped_by_id, paired
from cmcore.metrics._define import Average

COMPARED = MATRIX.compared
MACRO: Any = UnsaidText("macro")


@exported_from("cmcore")
def compare(
    a: Accumulator,
    b: Accumulator,
    metrics: Metrics = COMPARED,
    average: Average = MACRO,
    over: Resampled = "samples",
    level: float = 0.95,
    seed: int | None = 0,
    *,
    draws: int = 1000,
    digits: int = 3,
) -> Report:
    """Each metric of two models on the same data, and b - a with a paired interval and p-value.

    Over samples, both need `keep_samples=True`, and are paired by id. Over groups, they need only
    the same groups. `average` applies to metrics by class. The samples of boxes and spans are
    whole images and sentences, and their default is precision, recall and F1; that of top-k is
    accuracy and recall. Sweeps compare their areas, and may have different thresholds; over
    samples, a class's "roc_auc" gets DeLong's paired test.

    >>> a = ConfusionMatrix.from_data(preds=[0, 0, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> b = ConfusionMatrix.from_data(preds=[0, 1, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> figures = compare(a, b, ["accuracy"]).to_dict()
    >>> figures["difference/accuracy"], figures["fixed"], figures["mcnemar_p"]
    (0.25, 1, 1.0)
    """
    if not isinstance(a, Accumulator) or not isinstance(b, Accumulator):
        raise TypeError("compare takes two ConfusionMatrix objects, or two of another kind")
    spec, request = a._spec, Request(level, over, None, seed, draws)
    request.check(spec)
    request.check(b._spec)
    apart_from = ("keep_samples", "thresholds", *["groups"] * (over == "samples"))
    if difference := first_difference(spec, b._spec, apart_from):
        raise ValueError(
            f"a and b have different {difference}; count both with the same labels= and options"
        )
    metrics = spec.kind.compared if metrics is COMPARED else metrics
    with reading_both(a._holder, b._holder) as given:
        tallies = [hits_at(x, spec.most_rank) if spec.most_rank else x for x in given]
        if spec.has_background and over == "samples":
            units = "images" if spec.kind is BOXES else "sentences"
            tallies, request = grouped_by_id(*tallies), request._replace(over="groups", units=units)
        pairing = paired(*tallies) if request.over == "samples" else None
        return comparison_report(tallies, pairing, metrics, average, request, digits)

"""Models against a first one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cmcore._counting.holder import reading_all
from cmcore._display.reports.comparison import CompareWishes, Rival, comparison_report
from cmcore._display.reports.figures import Metrics
from cmcore._display.reports.report import Report
from cmcore._meaning.lining_up import with_classes_lined_up
from cmcore._methods.base import Accumulator
from cmcore._model.combining import OWN_SETTINGS, first_difference
from cmcore._model.kinds import BOXES, MATRIX
from cmcore._model.options import Resampled, UnsaidText, check_choice
from cmcore._model.public_paths import exported_from
from cmcore._model.rearranging import hits_at
from cmcore._model.tally import Tally
from cmcore._statistics.intervals import Request
from cmcore._statistics.pairing import grouped_by_id
from cmcore._statistics.pairing import paired as paired_samples
from cmcore.metrics._define import Average

COMPARED = MATRIX.compared
MACRO: Any = UnsaidText("macro")


@exported_from("cmcore")
def compare(
    a: Accumulator,
    b: Accumulator | Mapping[str, Accumulator],
    metrics: Metrics = COMPARED,
    average: Average = MACRO,
    over: Resampled = "samples",
    level: float = 0.95,
    seed: int | None = 0,
    *,
    draws: int = 1000,
    digits: int = 3,
    paired: bool = True,
) -> Report:
    """Each metric of two models, and b - a with an interval and a p-value.

    Args:
        a: the first model's counts.
        b: the second's, or a mapping from names to several. Each is then compared with `a`, with
            Holm's correction, and its keys end in "/" and its name.
        metrics: as in `report`. The default is accuracy and F1; for boxes and spans precision,
            recall and F1; for top-k accuracy and recall; and for sweeps the two areas. Sweeps may
            have different thresholds, and a class's "roc_auc" gets DeLong's paired test.
        average: for metrics by class; None compares each class. By default it is the positive
            one of two classes or else the macro average, followed by each of up to 20 classes.
        over: paired samples need `keep_samples=True`, and are paired by id; those of boxes and
            spans are whole images and sentences. Paired groups need only be the same.
        paired: false for different samples, such as two months'. None need be kept then.

    >>> a = ConfusionMatrix.from_data(preds=[0, 0, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> b = ConfusionMatrix.from_data(preds=[0, 1, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> figures = compare(a, b, ["accuracy"]).to_dict()
    >>> figures["difference/accuracy"], figures["fixed"], figures["mcnemar_p"]
    (0.25, 1, 1.0)
    """
    check_choice("paired", paired, (True, False))
    others: dict[str | None, Any] = (
        {str(n): x for n, x in b.items()} if isinstance(b, Mapping) else {None: b}
    )
    if not others or not all(isinstance(x, Accumulator) for x in (a, *others.values())):
        raise TypeError(
            "compare takes two ConfusionMatrix objects, or two of another kind; in place of the "
            "second, a mapping from names to several"
        )
    wishes = CompareWishes(
        metrics, average, Request(level, over, None, seed, draws), digits, paired
    )
    with reading_all([x._holder for x in (a, *others.values())]) as tallies:
        return compared(tallies, list(others), wishes)


def compared(tallies: list[Tally], names: list[str | None], wishes: CompareWishes) -> Report:
    """`names` are those of the models after the first."""
    spec, request = tallies[0].spec, wishes.request
    if not wishes.is_paired:
        tallies = with_classes_lined_up(tallies)
    are_same_groups = wishes.is_paired and request.over == "groups"
    apart_from = (*OWN_SETTINGS, "thresholds", "score_type", *["groups"] * (not are_same_groups))
    for name, tally in zip([None, *names], tallies, strict=True):
        request.check(tally.spec)
        if difference := first_difference(tallies[0].spec, tally.spec, apart_from):
            raise ValueError(
                f"a and {'b' if name is None else repr(name)} have different {difference}; count "
                "both with the same labels= and options"
            )
    first, *others = (hits_at(x, spec.most_rank) if spec.most_rank else x for x in tallies)
    rivals = [Rival(name, (first, x)) for name, x in zip(names, others, strict=True)]
    if wishes.is_paired and request.over == "samples" and spec.has_background:
        rivals = [x._replace(tallies=grouped_by_id(*x.tallies)) for x in rivals]
        request = request._replace(
            over="groups", units="images" if spec.kind is BOXES else "sentences"
        )
    elif wishes.is_paired and request.over == "samples":
        rivals = [x._replace(pairing=paired_samples(*x.tallies)) for x in rivals]
    metrics = spec.kind.compared if wishes.metrics is COMPARED else wishes.metrics
    return comparison_report(rivals, wishes._replace(metrics=metrics, request=request))

"""The report of models side by side, each against the first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from cmcore._display.reports.by_class import check_has_positive, notes_on_averages
from cmcore._display.reports.figures import Figures, Measure, Metrics, as_figure, measures_for
from cmcore._display.reports.report import Column, Figure, Report, Row
from cmcore._model.arrays import Array
from cmcore._model.options import UnsaidText
from cmcore._model.tally import Tally
from cmcore._statistics.binning import for_counts
from cmcore._statistics.comparison import Difference, paired_differences, unpaired_differences
from cmcore._statistics.distributions import holm, mcnemar_p
from cmcore._statistics.intervals import Interval, Request
from cmcore._statistics.pairing import Pairing, Triples
from cmcore.metrics._define import Average
from cmcore.metrics._from_counts import total_of
from cmcore.metrics._logged import usual_average
from cmcore.metrics._of_scores import whole_outcomes

_MOST_CLASS_ROWS, _MOST_NAMED = 20, 5


class Rival(NamedTuple):
    """A model against the first. One that is alone needs no name."""

    name: str | None
    tallies: Sequence[Tally]  # the first model's, and its own
    pairing: Pairing | None = None  # of their samples


class CompareWishes(NamedTuple):
    metrics: Metrics
    average: Average
    request: Request
    digits: int = 3
    is_paired: bool = True
    titles: Sequence[str] = ("a", "b")


def comparison_report(rivals: Sequence[Rival], wishes: CompareWishes) -> Report:
    first, request = rivals[0].tallies[0], wishes.request
    figures, outcomes, classes = Figures(first, request), whole_outcomes(first), first.spec.reported
    is_unsaid = isinstance(wishes.average, UnsaidText)
    average = cast(Average, wishes.average and str(wishes.average))
    if is_unsaid and usual_average(first.spec) == "binary":
        average = "binary"
    given = measures_for(first.spec, wishes.metrics)
    averaged = [x for x in given if average is not None and x.has_class_axis(outcomes)]
    if averaged and is_unsaid:
        check_has_positive(average, outcomes)
    # Unless the user has asked for an average, its classes are shown too.
    by_class = [x for x in averaged if is_unsaid and x.metric.definition]
    are_few = classes.proper <= _MOST_CLASS_ROWS
    measures = [x.averaged(str(average), ()) if x in averaged else x for x in given]
    measures += by_class * are_few
    calls = [measure.metric for measure in measures]
    found = [
        paired_differences(x.tallies, x.pairing, calls, request)
        if wishes.is_paired
        else unpaired_differences(x.tallies, calls, request)
        for x in rivals
    ]

    rows, names, moves = [], classes.distinct_names()[: classes.proper], []
    for measure, by_rival in zip(measures, zip(*found, strict=True), strict=True):
        key = measure.column.key
        p_values, tails = holm(np.stack([x.change.p for x in by_rival]), request.tail)
        for rival, difference, p, tail in zip(rivals, by_rival, p_values, tails, strict=True):
            table, own = _table(difference, p, tail, figures, key), _suffix(rival)
            if p.ndim == 0:
                rows.append(Row(key + own, list(map(as_figure, table))))
                continue
            rows += [
                Row(f"{key}/{name}{own}", [as_figure(column[position]) for column in table])
                for position, name in enumerate(names)
            ]
            is_sure = holm(difference.change.p[: len(names)], request.tail)[0] < 2 * request.tail
            moves.append(_moves(measure, rival, names, difference.estimate[: len(names)] * is_sure))
    if len({row.name for row in rows}) < len(rows):
        raise ValueError("the names of the models and of the classes clash; rename the models")

    keys = ", ".join(x.column.key for x in averaged)
    notes = [f"{keys}: {average} average."] if averaged else []
    notes += notes_on_averages(classes, outcomes, average if averaged else None, (), False)
    if moves:
        notes += ["Classes that clearly changed, with Holm's correction for their number:", *moves]
    if by_class and not are_few:
        notes += ["The largest changes of classes, which may be chance:"]
        notes += [_largest_moves(x, rival, names) for x in by_class for rival in rivals]
    overall = {column: x for rival in rivals for column, x in _changed_samples(rival).items()}
    notes.append(
        "p: the least error rate at which the interval of the difference leaves out 0."
        + " For accuracy it is McNemar's." * bool(overall)
    )
    if len(rivals) > 1:
        notes.append(f"Both have Holm's correction for the {len(rivals)} models.")
    if not wishes.is_paired:
        notes.append("The samples are taken to be different ones, and are not paired.")
    a, b = wishes.titles
    columns = list(
        map(Column, ("a", "b", "difference", "p"), (a, b, f"{b} \N{MINUS SIGN} {a}", "p"))
    )
    return Report(
        "Metric",
        columns,
        rows,
        _overall=overall,
        _counts=_counts_of([first, *(rival.tallies[1] for rival in rivals)]),
        _digits=wishes.digits,
        _notes=notes + figures.notes(),
        _average=average if averaged else None,
    )


def _counts_of(tallies: Sequence[Tally]) -> dict[str, float]:
    """Where the models differ, the figures that a gate should see: the worst."""
    ignored, invalid = zip(*(tally.left_out for tally in tallies), strict=True)
    total = min(total_of(tally.spec, tally.cells).item() for tally in tallies)
    return {"total": total, "ignored": max(ignored), "invalid": max(invalid)}


def _suffix(rival: Rival) -> str:
    return "" if rival.name is None else f"/{rival.name}"


def _table(
    difference: Difference, p: Array, tail: Array, figures: Figures, key: str
) -> list[Array]:
    intervals = *difference.intervals, difference.interval(tail)
    of_change = f"the difference in {key}" if difference.metric.is_of_scores else "differences"
    for name, ends in zip((key, key, of_change), intervals, strict=True):
        figures.note(ends, name)
    return [*map(_with_ends, (*difference.estimates, difference.estimate), intervals), p[..., None]]


def _with_ends(estimate: Any, ends: Interval) -> Any:
    return np.stack([estimate, ends.low, ends.high], axis=-1)


def _changed_samples(rival: Rival) -> dict[Column, Figure]:
    if not isinstance(rival.pairing, Triples):
        return {}
    fixed, broken = rival.pairing.changes()
    by, found = (
        "" if rival.name is None else f" ({rival.name})",
        (fixed, broken, mcnemar_p(fixed, broken)),
    )
    titles = {"fixed": "Fixed", "broken": "Broken", "mcnemar_p": "McNemar's exact p"}
    pairs = zip(titles.items(), found, strict=True)
    return {Column(key + _suffix(rival), title + by): (x,) for (key, title), x in pairs}


def _largest_moves(measure: Measure, rival: Rival, names: Sequence[str]) -> str:
    metric = measure.metric.given(zero_division=np.nan)
    a, b = (for_counts(x, metric).of(whole_outcomes(x))[: len(names)] for x in rival.tallies)
    with np.errstate(invalid="ignore"):
        return _moves(measure, rival, names, b - a)


def _moves(measure: Measure, rival: Rival, names: Sequence[str], changes: Array) -> str:
    gains, parts = np.nan_to_num(-changes if measure.metric.lower_is_better else changes), []
    for word, size in (("better", gains), ("worse", -gains)):
        places = np.argsort(-size, kind="stable")[: np.count_nonzero(size > 0)]
        listed = [f"{names[x]} ({changes[x]:+.3f})" for x in places[:_MOST_NAMED]]
        more = [f"{places.size - _MOST_NAMED:,} more"] * (places.size > _MOST_NAMED)
        parts.append(f"{word}: {', '.join(listed + more) or 'none'}")
    return f"{measure.column.key}{_suffix(rival)} is {'; '.join(parts)}."

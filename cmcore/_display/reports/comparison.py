"""The report of two models side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from cmcore._display.reports.by_class import notes_on_averages
from cmcore._display.reports.figures import Figures, Metrics, as_figure, measures_for
from cmcore._display.reports.report import Column, Figure, Report, Row
from cmcore._meaning.positive import warn_of_unsaid_average
from cmcore._model.options import UnsaidText
from cmcore._model.tally import Tally
from cmcore._statistics.comparison import differences
from cmcore._statistics.distributions import mcnemar_p
from cmcore._statistics.intervals import Interval, Request
from cmcore._statistics.pairing import Pairing, Triples
from cmcore.metrics._define import Average
from cmcore.metrics._of_scores import whole_outcomes


def comparison_report(
    tallies: Sequence[Tally],
    pairing: Pairing | None,
    metrics: Metrics,
    average: Average,
    request: Request,
    digits: int,
    titles: Sequence[str] = ("a", "b"),
) -> Report:
    figures, outcomes = Figures(tallies[0], request), whole_outcomes(tallies[0])
    measures, averaged = measures_for(tallies[0].spec, metrics), []
    is_unsaid, average = isinstance(average, UnsaidText), cast(Average, average and str(average))
    for place, measure in enumerate(measures):
        if average is not None and measure.has_class_axis(outcomes):
            measures[place] = measure.averaged(average, ())
            averaged.append(measure.column.key)
    if averaged and is_unsaid:
        warn_of_unsaid_average(tallies[0].spec)
    found = differences(tallies, pairing, [measure.metric for measure in measures], request)

    rows, classes = [], tallies[0].spec.reported
    for measure, (estimates, intervals, p) in zip(measures, found, strict=True):
        key = measure.column.key
        of_change = f"the difference in {key}" if measure.metric.is_of_scores else "differences"
        for name, ends in zip((key, key, of_change), intervals, strict=True):
            figures.note(ends, name)
        table = [*map(_with_ends, estimates, intervals), p[..., None]]
        if p.ndim == 0:
            rows.append(Row(key, list(map(as_figure, table))))
        for position, name in enumerate(
            classes.distinct_names()[: classes.proper] if p.ndim else ()
        ):
            rows.append(Row(f"{key}/{name}", [as_figure(column[position]) for column in table]))

    overall: dict[Column, Figure] = {}
    notes = [f"{', '.join(averaged)}: {average} average."] if averaged else []
    notes += notes_on_averages(classes, outcomes, average if averaged else None, (), False)
    notes.append("p: the least error rate at which the interval of the difference leaves out 0.")
    if isinstance(pairing, Triples):
        fixed, broken = pairing.changes()
        overall = {Column("fixed", "Fixed"): (fixed,), Column("broken", "Broken"): (broken,)}
        overall[Column("mcnemar_p", "McNemar's exact p")] = (mcnemar_p(fixed, broken),)
        notes[-1] += " For accuracy it is McNemar's."
    difference = f"{titles[1]} \N{MINUS SIGN} {titles[0]}"
    columns = list(map(Column, ("a", "b", "difference", "p"), (*titles, difference, "p")))
    notes += figures.notes()
    said = average if averaged else None
    return Report(
        "Metric", columns, rows, _overall=overall, _digits=digits, _notes=notes, _average=said
    )


def _with_ends(estimate: Any, ends: Interval) -> Any:
    return np.stack([estimate, ends.low, ends.high], axis=-1)

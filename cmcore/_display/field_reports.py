"""The reports of a diagnostic test, a map and a comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._display.figures import Figures, Metrics, as_figure, measure_of, parse_metrics
from cmcore._display.report import Column, Figure, Report, Row
from cmcore._model.errors import warn
from cmcore._model.options import as_count
from cmcore._model.state import Tally
from cmcore._statistics import closed_forms
from cmcore._statistics.comparison import Triples, differences
from cmcore._statistics.distributions import binomial_at_least, mcnemar_p, normal_quantile, tail_of
from cmcore._statistics.intervals import Interval, Request
from cmcore._statistics.strata import stratified_estimates
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._define import Average, positive_position

_OF_THE_POSITIVE_CLASS = ("sensitivity", "specificity", "ppv", "npv", *closed_forms.RATIOS)


def diagnostic_report(
    tally: Tally, prevalence: float | None, request: Request, digits: int
) -> Report:
    spec = tally.spec
    if spec.reported.size != 2:
        raise ValueError(
            f"a diagnostic report is about 2 classes, and there are {spec.reported.size}; choose "
            "the condition with cm.one_vs_rest(label)"
        )
    if prevalence is not None and not 0 < prevalence < 1:
        raise ValueError(f"prevalence must be between 0 and 1, not {prevalence!r}")
    figures, outcomes = Figures(tally, request), outcomes_of_tally(tally)
    positive = positive_position(outcomes)
    measures = {
        name: measure_of(name)
        for name in (*_OF_THE_POSITIVE_CLASS, "accuracy", "kappa", "prevalence")
    }
    found = {}
    for name, measure in measures.items():
        metric = measure.metric.given(zero_division=math.nan)
        values = figures.of(measure._replace(metric=metric), outcomes)
        found[name] = as_figure(values[positive] if values.ndim > 1 else values)

    total, hits, most = (
        int(x) for x in (outcomes.support.sum(), outcomes.tp.sum(), outcomes.support.max())
    )
    share = found["prevalence"]
    found["no_information_rate"] = (
        share if most == outcomes.support[positive] else (1 - share[0], 1 - share[2], 1 - share[1])
    )
    is_testable = total and request.over == "samples"
    found["p_above_no_information"] = (
        binomial_at_least(hits, total, most / total) if is_testable else math.nan,
    )
    notes = [f"The condition is the class {spec.classes.label(positive)}; {total:,} samples."]
    if prevalence is not None:
        found |= _at_prevalence(found, prevalence)
        notes.append(
            "PPV and NPV are at the stated prevalence, with intervals from the likelihood ratios."
        )
    columns = {name: measure.column for name, measure in measures.items()}
    columns["no_information_rate"] = measure_of("no_information_rate").column
    columns["p_above_no_information"] = Column("p_above_no_information", "p of accuracy above it")
    overall = {columns[name]: figure for name, figure in found.items()}
    return Report(
        "Figure",
        [],
        [],
        [],
        overall,
        {},
        [],
        as_count(digits, "digits", 0),
        notes + figures.notes(),
    )


def _at_prevalence(found: dict[str, Figure], prevalence: float) -> dict[str, Figure]:
    odds = prevalence / (1 - prevalence)
    ppv = tuple(1 - 1 / (1 + odds * ratio) for ratio in found["positive_likelihood_ratio"])
    npv, high, low = (1 / (1 + odds * ratio) for ratio in found["negative_likelihood_ratio"])
    return {"ppv": ppv, "npv": (npv, low, high), "prevalence": (float(prevalence),) * 3}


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
    spec, support = tally.spec, outcomes_of_tally(tally).support
    strata = "groups" if spec.groups else "predicted classes"
    notes = [
        f"Estimated for the whole area, from a sample stratified by the {strata}.",
        f"In parentheses: {100 * level:g}% confidence intervals, by the normal approximation.",
    ]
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
    rows = [
        Row(
            name,
            [as_figure(figures[column.key][position]) for column in columns],
            support[position].item(),
        )
        for position, name in enumerate(spec.reported.distinct_names()[: spec.classes.size])
    ]
    overall = {Column("accuracy", "Accuracy"): as_figure(figures["accuracy"][0])}
    return Report("Class", columns, rows, [], overall, {}, [], as_count(digits, "digits", 0), notes)


def comparison_report(
    tallies: Sequence[Tally],
    triples: Triples | None,
    metrics: Metrics,
    average: Average,
    request: Request,
    digits: int,
    titles: Sequence[str] = ("a", "b"),
) -> Report:
    figures, outcomes = Figures(tallies[0], request), outcomes_of_tally(tallies[0])
    measures, averaged = parse_metrics(metrics), []
    for place, measure in enumerate(measures):
        if average is not None and measure.has_class_axis(outcomes):
            measures[place] = measure.averaged(average, ())
            averaged.append(measure.column.key)
    found = differences(tallies, triples, [measure.metric for measure in measures], request)

    rows, classes = [], tallies[0].spec.reported
    for measure, (estimates, intervals, p) in zip(measures, found, strict=True):
        key = measure.column.key
        for name, ends in zip((key, key, "differences"), intervals, strict=True):
            figures.note(ends, name)
        table = [_with_ends(*pair) for pair in zip(estimates, intervals, strict=True)] + [
            p[..., None]
        ]
        if p.ndim == 0:
            rows.append(Row(key, list(map(as_figure, table))))
        for position, name in enumerate(
            classes.distinct_names()[: classes.proper] if p.ndim else ()
        ):
            rows.append(Row(f"{key}/{name}", [as_figure(column[position]) for column in table]))

    overall: dict[Column, Figure] = {}
    notes = [f"{', '.join(averaged)}: {average} average."] if averaged else []
    notes.append(f"p: from {request.draws:,} random swaps of the two models within {request.over}.")
    if triples is not None:
        fixed, broken = triples.changes()
        overall = {Column("fixed", "Fixed"): (fixed,), Column("broken", "Broken"): (broken,)}
        overall[Column("mcnemar_p", "McNemar's exact p")] = (mcnemar_p(fixed, broken),)
        notes[-1] += " For accuracy it is McNemar's."
    difference = f"{titles[1]} \N{MINUS SIGN} {titles[0]}"
    columns = list(map(Column, ("a", "b", "difference", "p"), (*titles, difference, "p")))
    return Report(
        "Metric",
        columns,
        rows,
        [],
        overall,
        {},
        [],
        as_count(digits, "digits", 0),
        notes + figures.notes(),
    )


def _with_ends(estimate: Any, ends: Interval) -> Any:
    return np.stack([estimate, ends.low, ends.high], axis=-1)

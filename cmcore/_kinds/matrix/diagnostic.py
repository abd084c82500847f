"""The report of a diagnostic test."""

from __future__ import annotations

import math

from cmcore._core.tally import Tally
from cmcore._display.figures import Figures, as_figure, measure_of
from cmcore._display.report import Column, Figure, Report
from cmcore._stats.formulas import binomial_at_least
from cmcore._stats.intervals import Request
from cmcore.metrics._define import positive_position
from cmcore.metrics._outcomes import outcomes_of

_OF_THE_POSITIVE_CLASS = (
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "positive_likelihood_ratio",
    "negative_likelihood_ratio",
    "diagnostic_odds_ratio",
)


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
    figures, outcomes = Figures(tally, request), outcomes_of(tally)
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
    is_testable = total and request.settled(tally).over == "samples"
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
    return Report("Figure", _overall=overall, _digits=digits, _notes=notes + figures.notes())


def _at_prevalence(found: dict[str, Figure], prevalence: float) -> dict[str, Figure]:
    odds = prevalence / (1 - prevalence)
    ppv = tuple(1 - 1 / (1 + odds * ratio) for ratio in found["positive_likelihood_ratio"])
    npv, high, low = (1 / (1 + odds * ratio) for ratio in found["negative_likelihood_ratio"])
    return {"ppv": ppv, "npv": (npv, low, high), "prevalence": (float(prevalence),) * 3}

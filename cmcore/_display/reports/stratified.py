"""The report of a map's accuracies and areas."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cmcore._display.assumptions import assumptions
from cmcore._display.reports.figures import as_figure
from cmcore._display.reports.report import Column, Report, Row
from cmcore._model.errors import warn
from cmcore._model.tally import Tally
from cmcore._statistics.distributions import normal_quantile, tail_of
from cmcore._statistics.intervals import Request
from cmcore._statistics.strata import stratified_estimates
from cmcore.metrics._from_counts import outcomes_of_tally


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
    rows = [
        Row(
            name,
            [as_figure(figures[column.key][position]) for column in columns],
            support[position].item(),
        )
        for position, name in enumerate(spec.reported.distinct_names()[: spec.classes.size])
    ]
    overall = {Column("accuracy", "Accuracy"): as_figure(figures["accuracy"][0])}
    return Report("Class", columns, rows, _overall=overall, _digits=digits, _notes=notes)

"""Simulates how often intervals hold the truth, and how wide they are. No clock is involved."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from prettytable import PrettyTable

import cmcore
from cmcore._stats.intervals import NoIntervalError
from cmcore.metrics._define import DEFINITIONS

LEAST_COVERAGE = 0.9
_RUNS = {2: (60, 400), 10: (40, 300), 100: (20, 120), 1000: (20, 60)}
_DRAWS, _FEWEST_JUDGED = 200, 5
COMMON = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "iou",
    "kappa",
    "mcc",
)


class Cell(NamedTuple):
    classes: int
    per_class: int  # samples, on average
    is_balanced: bool
    accuracy: float

    def shares(self) -> Any:
        """With true classes along the rows. Half of the errors go to the next class."""
        size = self.classes
        prevalence = np.ones(size) if self.is_balanced else 1 / np.linspace(1, 10, size)
        errors = (1 - np.eye(size)) / (size - 1) + np.roll(np.eye(size), 1, axis=1)
        rows = self.accuracy * np.eye(size) + (1 - self.accuracy) * errors / 2
        return rows * (prevalence / prevalence.sum())[:, None]


GRID = [
    Cell(*cell)
    for cell in itertools.product((2, 10, 100), (5, 20, 100), (True, False), (0.6, 0.95))
]
GRID += [Cell(1000, 5, True, 0.8)]
MIDDLING = Cell(2, 500, False, 0.75)


def variants(classes: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each metric; those by class for the rarest class of two, and otherwise as macro averages."""
    for name, definition in DEFINITIONS.items():
        if not definition.is_defined_for(None):
            continue
        options: dict[str, Any] = {"beta": 2} if name == "fbeta" else {}
        if name in ("dice", "sensitivity", "ppv") or (classes > 100 and name not in COMMON):
            continue
        if name == "expected_cost":
            options["costs"] = (1 - np.eye(classes)) * np.linspace(1, 3, classes)
        if definition.by_class:
            options["average"] = "binary" if classes == 2 else "macro"
        yield name, options
        if name == "kappa" and 2 < classes <= 100:
            yield name, {"weights": "quadratic"}


def simulate(
    cell: Cell, runs: int, draws: int, names: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    rng, shares = np.random.default_rng(0), cell.shares()
    population = cmcore.ConfusionMatrix.from_matrix(shares * 1e15, rows="true")
    wanted = [variant for variant in variants(cell.classes) if names is None or variant[0] in names]
    seen = np.zeros((len(wanted), runs, 3))
    for run in range(runs):
        counts = rng.multinomial(cell.classes * cell.per_class, shares.ravel())
        cm = cmcore.ConfusionMatrix.from_matrix(counts.reshape(shares.shape), rows="true")
        for number, (name, options) in enumerate(wanted):
            ends = ends_of(cm.interval, name, seed=run, draws=draws, **options)
            seen[number, run] = *ends, getattr(cm, name)(**options)
    return [
        {
            "metric": f"{name}, quadratic" if "weights" in options else name,
            **cell._asdict(),
            **judged(own, getattr(population, name)(**options)),
            "is_middling": cell == MIDDLING,
        }
        for (name, options), own in zip(wanted, seen, strict=True)
    ]


def ends_of(interval: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, float]:
    """NaN where cmcore says that no method holds."""
    try:
        low, high = interval(*arguments, **options)
    except NoIntervalError:
        return np.nan, np.nan
    return low, high


def judged(runs: Any, truth: float) -> dict[str, float]:
    """From each run's low end, high end and estimate. Coverage is among the intervals given."""
    low, high, found = runs[~np.isnan(runs[:, 0])].T
    if low.size < _FEWEST_JUDGED:
        return {"given": low.size / len(runs), "covered": np.nan, "excess": np.nan, "runs": 0}
    with np.errstate(all="ignore"):  # against the narrowest that would hold 95% of the errors
        excess = np.median(high - low) / (2 * 1.96 * np.sqrt(np.nanmean((found - truth) ** 2)))
    covered = np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9))
    return {"given": low.size / len(runs), "covered": covered, "excess": excess, "runs": low.size}


def coverage(shrink: int) -> list[dict[str, Any]]:
    if shrink > 1:
        return simulate(Cell(10, 100, True, 0.95), 5, 50, COMMON)
    results = simulate(MIDDLING, 300, _DRAWS)
    for cell in GRID:
        few, many = _RUNS[cell.classes]
        rows = simulate(cell, few, _DRAWS)
        # So few runs can only clear a metric. One that they leave in doubt gets many more.
        doubted = {row["metric"].partition(",")[0] for row in rows if row["covered"] < 0.95}
        results += [row for row in rows if row["metric"].partition(",")[0] not in doubted]
        results += simulate(cell, many, _DRAWS, sorted(doubted)) if doubted else []
    return results


def coverage_text(results: list[dict[str, Any]]) -> str:
    headings = ["metric", "worst case", "median case", "given", "width", "false alarms", "target"]
    table = PrettyTable(headings, align="r")
    for metric in dict.fromkeys(row["metric"] for row in results):
        rows = [row for row in results if row["metric"] == metric]
        given = f"{np.mean([row['given'] for row in rows]):.0%}"
        if not (rows := [row for row in rows if row["runs"]]):
            table.add_row([metric, "", "", given, "", "", ""])
            continue
        covered = [row["covered"] for row in rows]
        excess = [f"{row['excess']:.2f}x" for row in rows if row.get("is_middling")]
        alarms = [row["alarms"] for row in rows if "alarms" in row]
        is_met = all(x["covered"] + 2 * (0.09 / x["runs"]) ** 0.5 >= LEAST_COVERAGE for x in rows)
        shares = f"{min(covered):.1%}", f"{np.median(covered):.1%}", given
        most = f"{max(alarms):.1%}" if alarms else ""
        table.add_row([metric, *shares, " ".join(excess), most, "met" if is_met else "MISSED"])
    return (
        f"\nCoverage of 95% intervals, whose target is {LEAST_COVERAGE:.0%} less two standard "
        f"errors. Widths are for 500 of each class, over what the estimates' spread calls for."
        f"\n{table}"
    )

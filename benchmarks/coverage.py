"""Simulates how often intervals hold the truth, and how wide they are. No clock is involved."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from prettytable import PrettyTable

import cmcore
from cmcore.metrics._define import DEFINITIONS

LEAST_COVERAGE = 0.9
_RUNS = {2: (60, 400), 10: (40, 300), 100: (20, 120), 1000: (20, 60)}
_DRAWS = 200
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
    seen = np.zeros((len(wanted), runs, 4))
    for run in range(runs):
        counts = rng.multinomial(cell.classes * cell.per_class, shares.ravel()).reshape(
            shares.shape
        )
        cm = cmcore.ConfusionMatrix.from_matrix(counts, rows="true")
        for number, (name, options) in enumerate(wanted):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                low, high = cm.interval(name, seed=run, draws=draws, **options)
            seen[number, run] = low, high, bool(caught), getattr(cm, name)(**options)

    results = []
    for (name, options), (low, high, warned, found) in zip(
        wanted, seen.swapaxes(1, 2), strict=True
    ):
        truth = getattr(population, name)(**options)
        covered = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
        figures = {
            "covered": covered.mean(),
            "warned": warned.mean(),
            "width": np.median(high - low),
        }
        with np.errstate(all="ignore"):  # against the narrowest that would hold 95% of the errors
            figures["excess"] = figures["width"] / (
                2 * 1.96 * np.sqrt(np.mean((found - truth) ** 2))
            )
        figures["covered_or_warned"] = np.maximum(covered, warned).mean()
        results.append(
            {
                "metric": f"{name}, quadratic" if "weights" in options else name,
                **cell._asdict(),
                **figures,
            }
        )
    return results


def coverage(shrink: int) -> list[dict[str, Any]]:
    if shrink > 1:
        return simulate(Cell(10, 100, True, 0.95), 5, 50, COMMON)
    results = []
    for cell in GRID:
        few, many = _RUNS[cell.classes]
        rows = simulate(cell, few, _DRAWS)
        # So few runs can only clear a metric. One that they leave in doubt gets many more.
        doubted = {
            row["metric"].partition(",")[0] for row in rows if row["covered_or_warned"] < 0.95
        }
        results += [row for row in rows if row["metric"].partition(",")[0] not in doubted]
        results += simulate(cell, many, _DRAWS, sorted(doubted)) if doubted else []
    return results


def coverage_text(results: list[dict[str, Any]]) -> str:
    worst = ["lowest covered or warned", "there: covered", "there: warned"]
    headings = [
        "metric",
        *worst,
        "median covered",
        "mean warned",
        "width at K=10, N=1000",
        "target",
    ]
    table = PrettyTable(headings, align="r")
    for metric in dict.fromkeys(row["metric"] for row in results):
        rows = [row for row in results if row["metric"] == metric]
        usual = [row for row in rows if (row["classes"], row["per_class"]) == (10, 100)]
        lowest = min(rows, key=lambda row: row["covered_or_warned"])
        is_noisy = metric in COMMON and any(row["warned"] for row in usual)
        is_met = lowest["covered_or_warned"] >= LEAST_COVERAGE and not is_noisy
        shares = [lowest[key] for key in ("covered_or_warned", "covered", "warned")]
        shares += [
            np.median([row["covered"] for row in rows]),
            np.mean([row["warned"] for row in rows]),
        ]
        width = np.median([row["width"] for row in usual])
        table.add_row(
            [metric, *(f"{x:.0%}" for x in shares), f"{width:.3f}", "met" if is_met else "MISSED"]
        )
    return f"\nCoverage of 95% intervals, over the grid\n{table}"

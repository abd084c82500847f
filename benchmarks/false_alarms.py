"""Simulates how often `compare` finds a difference between models that are equal in its metric.

The two differ in everything else. The second is tuned, for each metric, until its value in the
population is the first's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from prettytable import PrettyTable

import cmcore
from benchmarks.coverage import variants
from cmcore._stats.intervals import NoIntervalError
from cmcore.metrics._define import DEFINITIONS

MOST_FALSE_ALARMS = 0.07
_OF_THE_TRUTH = ("prevalence", "no_information_rate")  # which no model changes


class Null(NamedTuple):
    classes: int
    samples: int
    jump: int = 1  # from a class to the one that the second model mistakes it for

    def prevalence(self) -> Any:
        shares = np.linspace(9, 1, self.classes)
        return shares / shares.sum()

    def first(self) -> Any:
        """Each true class's chances of each prediction. Its errors are spread evenly."""
        size = self.classes
        return 0.8 * np.eye(size) + 0.2 * (1 - np.eye(size)) / (size - 1)

    def second(self, way: int, step: float) -> Any:
        """Better on common classes than on rare ones, or the reverse."""
        size = self.classes
        odds = np.exp(step + way * np.linspace(1.2, -1.2, size))
        right = (odds / (1 + odds))[:, None]
        return right * np.eye(size) + (1 - right) * np.roll(np.eye(size), self.jump, axis=1)


NULLS = [Null(2, 100), Null(2, 400), Null(10, 200), Null(10, 1000)]


def _equal_model(null: Null, metric: Callable[..., Any], way: int) -> Any:
    def gap(model: Any) -> float:
        tables = [x * null.prevalence()[:, None] * 1e12 for x in (model, null.first())]
        mine, first = (metric(cmcore.Outcomes.from_matrix(x, rows="true")) for x in tables)
        return float(mine - first)

    steps = np.linspace(5, -2, 29)
    signs = [gap(null.second(way, step)) > 0 for step in steps]
    if len(set(signs)) == 1:
        return None
    low, high = steps[(place := signs.index(not signs[0]))], steps[place - 1]
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (
            (low, middle) if (gap(null.second(way, middle)) > 0) == signs[0] else (middle, high)
        )
    return null.second(way, low)


def simulate(
    null: Null, runs: int, draws: int, names: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    results = []
    for name, options in variants(null.classes):
        if name in _OF_THE_TRUTH or (names is not None and name not in names):
            continue
        metric = functools.partial(DEFINITIONS[name].function, **options)
        # With errors next to the truth, quadratic kappa would be higher at any accuracy.
        own = null._replace(jump=3) if "weights" in options else null
        models = [x for way in (1, -1) if (x := _equal_model(own, metric, way)) is not None]
        for model in models:
            rng = np.random.default_rng(0)
            try:
                alarm, disagrees = np.transpose(
                    [_run(null, model, metric, draws, rng) for _ in range(runs)]
                )
            except NoIntervalError:
                continue
            figures = {"alarms": alarm.mean(), "disagreements": int(disagrees.sum())}
            title = f"{name}, quadratic" if "weights" in options else name
            results.append({"metric": title, **null._asdict(), **figures})
    return results


def _run(
    null: Null, second: Any, metric: Any, draws: int, rng: np.random.Generator
) -> tuple[bool, ...]:
    targets, counts = rng.choice(null.classes, null.samples, p=null.prevalence()), []
    shared = rng.random(null.samples)  # so that both tend to fail on the same samples
    for model in (null.first(), second):
        luck = np.where(rng.random(null.samples) < 0.5, shared, rng.random(null.samples))
        preds = (model.cumsum(1)[targets, :-1] < luck[:, None]).sum(1)
        counts.append(cmcore.ConfusionMatrix(null.classes, keep_samples=True, rows="true"))
        counts[-1].update(preds, targets)
    seed = int(rng.integers(2**31))
    found = cmcore.compare(counts[0], counts[1], {"m": metric}, seed=seed, draws=draws).to_dict()
    is_alarm, is_apart = (
        found["p/m"] < 0.05,
        found["difference_low/m"] > 0 or found["difference_high/m"] < 0,
    )
    return is_alarm, is_alarm != is_apart


def false_alarms(shrink: int) -> list[dict[str, Any]]:
    if shrink > 1:
        return simulate(Null(2, 100), 3, 50, ["precision"])
    return [row for null in NULLS for row in simulate(null, 300, 400)]


def false_alarms_text(results: list[dict[str, Any]]) -> str:
    headings = ["metric", "most", "mean", "p against interval", "target"]
    table = PrettyTable(headings, align="r")
    for metric in dict.fromkeys(row["metric"] for row in results):
        rows = [row for row in results if row["metric"] == metric]
        most, odd = (
            max(row["alarms"] for row in rows),
            sum(row["disagreements"] for row in rows),
        )
        shares = [most, np.mean([row["alarms"] for row in rows])]
        verdict = "met" if most <= MOST_FALSE_ALARMS and not odd else "MISSED"
        table.add_row([metric, *(f"{x:.1%}" for x in shares), odd, verdict])
    return f"\nRuns with p < 0.05, where two models are equal in the metric\n{table}"

"""`cmcore.slices` against a loop of `groupby`, and how often it is right, by simulation."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from prettytable import PrettyTable

import cmcore
from benchmarks.data import Settings
from benchmarks.false_alarms import MOST_FALSE_ALARMS
from benchmarks.harness import Contender, Race, Target

PLANTED = "c1=1 & c3=2"


class Search(NamedTuple):
    samples: int
    classes: int = 2
    errors: float = 0.1
    metric: str = "accuracy"
    planted: float = 0.0  # how many more errors the weak pair has
    mixes_differ: bool = False  # whether the classes' shares depend on a column

    def frame(self, rng: np.random.Generator, columns: int = 6) -> dict[str, Any]:
        by = {f"c{i}": rng.integers(2 + i, size=self.samples) for i in range(columns)}
        shares = np.linspace(3, 1, self.classes)
        true = rng.choice(self.classes, self.samples, p=shares / shares.sum())
        if self.mixes_differ:
            true[(by["c2"] == 0) & (rng.random(self.samples) < 0.7)] = self.classes - 1
        chance = self.errors + self.planted * ((by["c1"] == 1) & (by["c3"] == 2))
        wrong = (true + rng.integers(1, self.classes, self.samples)) % self.classes
        return by | {"true": true, "pred": np.where(rng.random(self.samples) < chance, wrong, true)}


NOISE = [
    Search(samples, classes, errors, metric)
    for samples, errors in ((500, 0.3), (2000, 0.02), (2000, 0.1), (20_000, 0.01))
    for classes, metric in ((2, "accuracy"), (2, "recall"), (2, "f1"), (2, "mcc"), (10, "f1"))
]
NOISE += [Search(3000, classes, 0.1, "recall", mixes_differ=True) for classes in (2, 10)]
WEAK = [
    Search(5000, k, 0.1, metric, 0.25) for k, metric in ((2, "accuracy"), (2, "f1"), (10, "f1"))
]


def simulate(search: Search, runs: int) -> dict[str, Any]:
    rng, alarms, firsts = np.random.default_rng(0), 0, 0
    for _ in range(runs):
        by = [f"c{i}" for i in range(6)]
        found = cmcore.slices(search.frame(rng), "pred", "true", by, search.metric).to_dict()
        p = {key[2:]: x for key, x in found.items() if key.startswith("p/")}
        alarms += any(x < 0.05 for x in p.values())
        firsts += next(iter(p)) == PLANTED and p[PLANTED] < 0.05
    return search._asdict() | {"alarms": alarms / runs, "planted_first": firsts / runs}


def searches(shrink: int) -> list[dict[str, Any]]:
    if shrink > 1:
        return [simulate(NOISE[0], 3)]
    return [
        simulate(x, 300 if x.metric in ("accuracy", "recall") and x.classes == 2 else 100)
        for x in NOISE + WEAK
    ]


def searches_text(results: list[dict[str, Any]]) -> str:
    table = PrettyTable(
        [*Search._fields, "any p < 0.05", "the weak pair first", "target"], align="r"
    )
    for row in results:
        is_met = (
            row["planted_first"] >= 0.9 if row["planted"] else row["alarms"] <= MOST_FALSE_ALARMS
        )
        shares = [f"{row[key]:.1%}" for key in ("alarms", "planted_first")]
        table.add_row([*(row[x] for x in Search._fields), *shares, "met" if is_met else "MISSED"])
    return f"\nSlices of six columns and their pairs\n{table}"


def slicing(settings: Settings) -> Iterator[Race]:
    if not all(map(settings.has, ("pandas", "sklearn"))):
        return
    import pandas
    from sklearn.metrics import accuracy_score

    size, by = 10**6 // settings.shrink, [f"c{i}" for i in range(10 if settings.shrink == 1 else 4)]
    numbers = pandas.DataFrame(Search(size, planted=0.25).frame(np.random.default_rng(0), len(by)))
    worst = (numbers["pred"] == numbers["true"])[(numbers["c1"] == 1) & (numbers["c3"] == 2)].mean()
    for kind, frame in (("integers", numbers), ("text", numbers.astype(str)))[
        : 1 + (settings.shrink == 1)
    ]:

        def ours(_: None, frame: Any = frame) -> Any:
            return cmcore.slices(frame, "pred", "true", by).to_pandas()["value"][0]

        def loop(_: None, frame: Any = frame) -> Any:
            """Fairly, it takes only the columns that it needs, and these as numbers."""
            keys = [*([x] for x in by), *map(list, itertools.combinations(by, 2))]
            answers = numbers[["true", "pred"]]
            with warnings.catch_warnings(action="ignore"):
                parts = (
                    part for key in keys for _, part in answers.groupby([frame[x] for x in key])
                )
                return min(accuracy_score(x["true"], x["pred"]) for x in parts)

        contenders = [
            Contender("cmcore", ours, worst, tolerance=1e-12),
            Contender("groupby with scikit-learn, without tests", loop, worst, tolerance=1e-12),
        ]
        title = f"slices of {size:,} rows by {len(by)} columns of {kind} and their pairs"
        yield Race(title, contenders, [Target("cmcore", "groupby", 10)], size)

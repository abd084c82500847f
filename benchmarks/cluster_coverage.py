"""Simulates intervals where samples are not alike: patients, images, and the strata of a map."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cmcore
from benchmarks.coverage import ends_of, judged

_DRAWS = 300
_OF_A_MATRIX: dict[str, Any] = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "f1": functools.partial(cmcore.metrics.f1, average="binary"),
}


def patients(number: int, rng: np.random.Generator) -> tuple[dict[str, Any], list[Any]]:
    """Uneven clusters, and the scores of two equal models that each suit some patients better."""
    group = np.repeat(np.arange(number), 1 + rng.lognormal(3.5, 0.8, number).astype(int))
    targets, shared = rng.random(group.size) < 0.4, rng.normal(1.6, 0.7, number)
    gaps = [(shared + 0.5 * rng.normal(size=number))[group] for _ in range(2)]
    scores = [rng.normal((targets - 0.5) * gap) for gap in gaps]
    return {"targets": targets, "group": group}, scores


def _matrices(number: int, rng: np.random.Generator) -> list[Any]:
    given, models = patients(number, rng)
    return [cmcore.ConfusionMatrix.from_data(preds=x > 0, **given) for x in models]


def _sweeps(number: int, rng: np.random.Generator) -> list[Any]:
    given, models = patients(number, rng)
    return [cmcore.ThresholdSweep.from_data(scores=x, **given) for x in models]


def detectors(number: int, rng: np.random.Generator) -> list[Any]:
    """Two equal ones. Some images are crowded, and some are hard."""
    sizes, ease = 1 + rng.geometric(0.25, number), rng.beta(4, 2, number)
    boxes = [10 * np.arange(size)[:, None] + [0, 0, 9, 9] for size in sizes]
    truths = [{"boxes": x, "labels": rng.integers(2, size=len(x))} for x in boxes]

    def found(truth: dict[str, Any], chance: float) -> dict[str, Any]:
        is_hit = rng.random(len(truth["labels"])) < chance
        scores = rng.beta(2 + 2 * is_hit, 2)
        return truth | {"boxes": truth["boxes"] + 5 * ~is_hit[:, None], "scores": scores}

    options: dict[str, Any] = {"targets": truths, "labels": [0, 1], "keep_samples": True}
    return [
        cmcore.BoxConfusionMatrix.from_data(preds=list(map(found, truths, ease)), **options)
        for _ in range(2)
    ]


def mean_dice(number: int, runs: int) -> dict[str, Any]:
    """Of two equal models, each of which fails outright on a few cases."""
    rng, seen = np.random.default_rng(0), np.zeros((runs, 4))

    def models(cases: int) -> Iterator[Any]:
        ease, targets = rng.beta(8, 2, (cases, 1)), np.tile(np.arange(60) < 20, (cases, 1))
        for _ in range(2):
            is_found = rng.random(targets.shape) < ease * (rng.random((cases, 1)) > 0.04)
            preds = np.where(targets, is_found, rng.random(targets.shape) < 0.05)
            yield cmcore.ConfusionMatrix.from_data(
                preds=preds, targets=targets, group=np.arange(cases), labels=[0, 1]
            )

    truth = next(models(100 * runs)).group_mean("dice", average="binary")
    for run in range(runs):
        a, b = models(number)
        found = cmcore.compare(
            a, b, "dice", "binary", seed=run, draws=_DRAWS, group_mean=True
        ).to_dict()
        seen[run] = (
            *(found[f"a{end}/dice"] for end in ("_low", "_high", "")),
            found["p/dice"] < 0.05,
        )
    return {
        "metric": f"mean Dice, {number} clusters",
        **judged(seen[:, :3], truth),
        "alarms": seen[:, 3].mean(),
    }


def simulate(
    make: Callable[[int, np.random.Generator], list[Any]],
    metrics: dict[str, Any],
    number: int,
    runs: int,
    **options: Any,
) -> list[dict[str, Any]]:
    rng, seen = np.random.default_rng(0), np.zeros((len(metrics), runs, 4))
    population = make(60 * runs, rng)[0]
    truths = cmcore.compare(population, population, metrics, draws=2, **options).to_dict()
    for run in range(runs):
        a, b = make(number, rng)
        found = cmcore.compare(a, b, metrics, seed=run, draws=_DRAWS, **options).to_dict()
        for row, (name, metric) in zip(seen, metrics.items(), strict=True):
            ends = ends_of(a.interval, metric, seed=run, draws=_DRAWS, **options)
            row[run] = *ends, found[f"a/{name}"], found[f"p/{name}"] < 0.05
    return [
        {
            "metric": f"{name}, {number} clusters",
            **judged(own[:, :3], truths[f"a/{name}"]),
            "alarms": own[:, 3].mean(),
        }
        for name, own in zip(metrics, seen, strict=True)
    ]


def strata(each: int, runs: int) -> list[dict[str, Any]]:
    """A map whose first class is rare, and now and then hides in the largest stratum."""
    shares = np.array([[0.8, 0.1, 0.1], [0.02, 0.9, 0.08], [0.006, 0.044, 0.95]])
    sizes, rng = np.array([100, 2900, 7000]), np.random.default_rng(0)
    truths = {"area/0": sizes @ shares[:, 0], "accuracy": sizes @ shares.diagonal() / sizes.sum()}
    truths["recall/0"] = sizes[0] * shares[0, 0] / truths["area/0"]
    samples = [
        cmcore.ConfusionMatrix.from_matrix(rng.multinomial(each, shares), rows="pred")
        for _ in range(runs)
    ]
    found = [cmcore.stratified(cm, sizes).to_dict() for cm in samples]
    results = []
    for key, truth in truths.items():
        name, _, place = key.partition("/")
        keys = [f"{name}{end}/{place}".rstrip("/") for end in ("_low", "_high", "")]
        seen = np.array([[figures[x] for x in keys] for figures in found])
        results.append({"metric": f"stratified {name}", **judged(seen, truth)})
    return results


def cluster_coverage(shrink: int) -> list[dict[str, Any]]:
    runs, results = max(400 // shrink, 5), []
    for number in (10, 25, 100) if shrink == 1 else (10,):
        results += simulate(_matrices, _OF_A_MATRIX, number, runs)
        results.append(mean_dice(number, runs))
        results += simulate(_sweeps, {"roc_auc": "roc_auc"}, number, runs)
        results += simulate(
            detectors, {"box AP": "average_precision"}, number, runs, average="macro"
        )
    return results + [row for each in (25, 100, 500) for row in strata(each, runs)]

"""Exact sweeps of many labels and groups, and how merging grows with the number of parts."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings
from benchmarks.harness import Contender, Race, Target


def many_tables(settings: Settings) -> Iterator[Race]:
    if not settings.has("sklearn"):
        return
    for samples, labels in ((10_000, 100), (40_000, 80), (5000, 1000), (50_000, 1000)):
        yield _mean_precision(
            max(samples // settings.shrink, 200), max(labels // settings.shrink, 5)
        )
    yield _areas_by_group(10**6 // settings.shrink, 1000 // settings.shrink)


def _race(title: str, ours: Any, theirs: Any, size: int) -> Race:
    expected = theirs(None)
    contenders = [
        Contender("cmcore", ours, expected, tolerance=1e-9),
        Contender("scikit-learn", theirs, expected),
    ]
    return Race(
        title, contenders, [Target("cmcore", "scikit-learn", 3)], size, is_long=size > 10**7
    )


def _mean_precision(samples: int, labels: int) -> Race:
    from sklearn.metrics import average_precision_score

    rng = np.random.default_rng(0)
    targets = rng.random((samples, labels), np.float32) < 0.1
    scores = rng.random(targets.shape, np.float32) + targets * np.float32(0.3)

    def ours(_: None) -> Any:
        sweep = cmcore.ThresholdSweep.from_data(scores=scores, targets=targets, multilabel=True)
        return sweep.average_precision(average="macro")

    title = f"the exact mAP of scores {scores.shape}"
    return _race(title, ours, lambda _: average_precision_score(targets, scores), scores.size)


def _areas_by_group(samples: int, groups: int) -> Race:
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    group, targets = rng.integers(groups, size=samples), rng.integers(2, size=samples)
    scores = (rng.random(samples) + 0.3 * targets).astype(np.float32)

    def ours(_: None) -> Any:
        sweep = cmcore.ThresholdSweep.from_data(scores=scores, targets=targets, group=group)
        return sweep.roc_auc(by_group=True)

    def theirs(_: None) -> Any:
        parts = np.split(np.argsort(group), np.bincount(group).cumsum()[:-1])
        return [roc_auc_score(targets[own], scores[own]) for own in parts]

    return _race(f"the exact AUC of {samples:,} scores in {groups:,} groups", ours, theirs, samples)


def merging(settings: Settings) -> Iterator[Race]:
    """Ten times the parts should take about ten times as long."""
    few = max(1000 // settings.shrink, 2)
    make = functools.partial(cmcore.ConfusionMatrix.from_data, preds=[0, 1], targets=[0, 1])
    parts = [make(group=[number] * 2) for number in range(10 * few)]
    contenders = [
        Contender(
            name, cmcore.merge, 2 * size, lambda cm: cm.total, functools.partial(list, parts[:size])
        )
        for name, size in (("cmcore", 10 * few), ("a tenth of them", few))
    ]
    title = f"merging {10 * few:,} parts with a group each"
    yield Race(title, contenders, [Target("cmcore", "a tenth", 1 / 15)])

"""From scores to a decision: two models' areas, and the command on a file of scores."""

from __future__ import annotations

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings
from benchmarks.harness import Contender, Race, Target


def _scored(size: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    targets, shared = rng.random(size) < 0.2, rng.standard_normal(size)
    logits = 1.5 * targets + shared, 1.6 * targets + 0.8 * shared + 0.6 * rng.standard_normal(size)
    return targets, *(1 / (1 + np.exp(2 - x)) for x in logits)  # type: ignore[return-value]


def two_models(settings: Settings) -> Iterator[Race]:
    if not settings.has("sklearn"):
        return
    from sklearn.metrics import roc_auc_score

    targets, *scores = _scored(size := 10**6 // settings.shrink)

    def sweeps() -> list[cmcore.ThresholdSweep]:
        exact = functools.partial(
            cmcore.ThresholdSweep.from_data, targets=targets, keep_samples=True
        )
        return [exact(scores=x) for x in scores]

    def compared(pair: Any) -> float:
        return cmcore.compare(*pair or sweeps()).to_dict()["difference/roc_auc"]

    def plain(_: None) -> float:
        return float(roc_auc_score(targets, scores[1]) - roc_auc_score(targets, scores[0]))

    pair, change = sweeps(), plain(None)
    contenders = [
        Contender("cmcore", compared, change, set_up=lambda: pair, tolerance=1e-9),
        Contender("cmcore, with the counting", compared, change, tolerance=1e-9),
        Contender("scikit-learn's two AUCs, with no test", plain, change),
    ]
    title = f"two models' AUC and average precision, with tests, {size:,} samples"
    yield Race(title, contenders, [Target("cmcore", "scikit-learn")], size)


def command(*words: Any) -> Any:
    """The figures that it prints, from a process of its own."""
    line = [sys.executable, "-m", "cmcore", *map(str, words), "--format", "json"]
    return json.loads(subprocess.check_output(line))


def score_files(settings: Settings) -> Iterator[Race]:
    if not all(map(settings.has, ("polars", "duckdb"))):
        return
    import polars

    targets, scores, _ = _scored(size := 10**7 // settings.shrink**2)
    names = polars.Series(["no", "yes"])
    frame = polars.DataFrame(
        {"y": names.gather(targets * 1), "guess": names.gather((scores > 0.4) * 1)}
    )
    cases = [("csv", 4), ("csv", 6), ("csv", 17), ("parquet", 17)]
    with tempfile.TemporaryDirectory() as folder:
        for suffix, digits in cases if settings.shrink == 1 else cases[:1]:
            path = Path(folder, f"scores.{suffix}")
            getattr(frame.with_columns(p=scores.round(digits)), f"write_{suffix}")(path)
            flags = {
                "labels": ["--pred", "guess"],
                "cmcore, scores": ["--score", "p", "--pick", "f1"],
            }
            contenders = [
                Contender(
                    name,
                    functools.partial(
                        lambda words, _: command(*words), ["report", path, "--true", "y", *own]
                    ),
                    size,
                    lambda figures: figures["total"],
                )
                for name, own in flags.items()
            ]
            title = f"the command on {size:,} rows of {suffix}, scores of {digits} decimals"
            yield Race(title, contenders, [Target("cmcore, scores", "labels", 1 / 2)], size)

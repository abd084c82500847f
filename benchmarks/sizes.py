"""What reads cost on a large matrix, each in a fresh process; and the race of the sparse store."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings, labels
from benchmarks.harness import Contender, Race, Target
from benchmarks.memory import peak_bytes

# Each with the matrices of memory that it may take.
READS: dict[str, tuple[float, Callable[[Any, Path], Any]]] = {
    "summary": (0.25, lambda cm, _: cm.summary()),
    "report": (0.25, lambda cm, _: cm.report()),
    "most_confused": (0.25, lambda cm, _: cm.most_confused()),
    "mutual_information": (0.25, lambda cm, _: cm.mutual_information()),
    "cramers_v": (0.25, lambda cm, _: cm.cramers_v()),
    "adjusted_rand": (0.25, lambda cm, _: cm.adjusted_rand()),
    "interval": (0.25, lambda cm, _: cm.interval("f1", average="macro", draws=100)),
    "==": (0.25, lambda cm, _: cm == cm),
    "plot, clustered": (0.25, lambda cm, folder: cm.plot(path=folder / "a.png", order="cluster")),
    "state_dict": (0.25, lambda cm, _: cm.state_dict()),
    "save": (0.25, lambda cm, folder: cm.save(folder / "a.cmcore")),
    "load": (1.25, lambda _, folder: cmcore.load(folder / "a.cmcore")),
    "copy": (1.25, lambda cm, _: cm.copy()),
    "+": (1.25, lambda cm, _: cm + cm),
}


def footprints(settings: Settings) -> list[dict[str, Any]]:
    """At the usual size and at ten times it."""
    if settings.shrink > 1:
        jobs = [("dense", 300), ("classwise", 10**4), ("sparse", 10**5)]
        jobs += [("images", 50), ("sentences", 100), ("classes", 10), ("exact", 1000)]
    else:
        jobs = [("dense", 3163), ("dense", 10**4), ("whole", 21_843), ("classwise", 10**6)]
        jobs += [("classwise", 10**7), ("sparse", 10**7), ("sparse", 10**8)]
        jobs += [("images", 50_000), ("sentences", 10**5), ("classes", 10**4), ("exact", 10**8)]
    outputs = (
        subprocess.check_output([sys.executable, "-m", __name__, job, str(size)])
        for job, size in jobs
    )
    return [row for output in outputs for row in json.loads(output)]


def footprint_text(row: dict[str, Any]) -> str:
    text = f"{row['work']}: {row['seconds']:.3g} s, {row['bytes'] / 1e6:,.0f} MB"
    if row["most"] is None:
        return text
    return (
        f"{text} (target {row['most'] / 1e6:,.0f} MB: "
        f"{'met' if row['bytes'] <= row['most'] else 'MISSED'})"
    )


def _measured(work: str, most: float | None, call: Callable[[], Any]) -> dict[str, Any]:
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before, start = peak_bytes(), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        call()
    return {
        "work": work,
        "seconds": time.perf_counter() - start,
        "bytes": peak_bytes() - before,
        "most": most,
    }


def _counted(classes: int, **options: Any) -> cmcore.ConfusionMatrix:
    cm = cmcore.ConfusionMatrix(classes, **options)
    cm.update(*labels(min(100 * classes, 10**7), classes))
    return cm


def _dense(classes: int, folder: Path) -> Iterator[dict[str, Any]]:
    cmcore.ConfusionMatrix(2).plot(path=folder / "a.png")  # so that importing is not measured
    cm = _counted(classes)
    cm = cm + cm  # with every page in memory
    for name, (matrices, read) in READS.items():
        most = matrices * 8 * classes**2 if classes >= 10**4 else None
        yield _measured(f"K={classes:,}, {name}", most, lambda read=read: read(cm, folder))  # type: ignore[misc]


def _whole(classes: int, folder: Path) -> Iterator[dict[str, Any]]:
    def work() -> None:
        cm = _counted(classes)
        for name in ("summary", "plot, clustered", "save"):
            READS[name][1](cm, folder)

    row = _measured(f"K={classes:,}, counted, summarised, plotted and saved, in all", 5e9, work)
    yield row | {"bytes": peak_bytes()}


def _classwise(classes: int, _: Path) -> Iterator[dict[str, Any]]:
    cm = _counted(classes, store="classwise")
    yield _measured(
        f"K={classes:,}, classwise, summary",
        100 * classes if classes >= 10**6 else None,
        cm.summary,
    )
    cm, ones = (
        cmcore.ConfusionMatrix(labels=range(1, classes + 1), store="classwise"),
        np.ones(99, int),
    )
    cm.update(ones, ones)
    yield _measured(
        f"labels 1..{classes:,}, a new batch size", None, lambda: cm.update(ones[:9], ones[:9])
    )


def _two_models(make: Callable[[], Any], targets: Any, classes: int, **others: Any) -> list[Any]:
    rng, models = np.random.default_rng(1), [make(), make()]
    for cm in models:
        guesses = rng.integers(classes, size=targets.shape)
        cm.update(np.where(rng.random(targets.shape) < 0.8, targets, guesses), targets, **others)
        cm.check()
    return models


def _intervals(title: str, a: Any, b: Any, over: Any) -> Iterator[dict[str, Any]]:
    calls: dict[str, Callable[[], Any]] = {
        "an interval": lambda: a.interval("f1", average="macro", over=over),
        "a report with intervals": lambda: a.report(intervals=True, over=over),
        "compare": lambda: cmcore.compare(a, b, over=over),
    }
    return (_measured(f"{title}, {name} (target 10 s)", 5e8, call) for name, call in calls.items())


def _images(images: int, _: Path) -> Iterator[dict[str, Any]]:
    """Each has 5 of 150 classes."""
    targets = np.random.default_rng(0).integers(150, size=(images, 5)).repeat(8, axis=1)
    make = functools.partial(cmcore.ConfusionMatrix, 150, groups=images, store="sparse")
    a, b = _two_models(make, targets, 150, group=np.arange(images))
    return _intervals(f"{images:,} images", a, b, "groups")


def _sentences(sentences: int, _: Path) -> Iterator[dict[str, Any]]:
    tags = ["O", *(f"{place}-{kind}" for kind in "ABCD" for place in "BI")]
    targets = np.random.default_rng(0).choice(9, (sentences, 20), p=[0.84] + [0.02] * 8)
    make = functools.partial(cmcore.SpanConfusionMatrix, tags=tags, groups=sentences)
    a, b = _two_models(make, targets, 9, group=np.arange(sentences))
    return _intervals(f"{sentences:,} sentences", a, b, "groups")


def _classes(classes: int, _: Path) -> Iterator[dict[str, Any]]:
    targets = np.random.default_rng(0).integers(classes, size=100 * classes)
    a, b = _two_models(lambda: cmcore.ConfusionMatrix(classes, keep_samples=True), targets, classes)
    return _intervals(f"K={classes:,}, {targets.size:,} samples", a, b, "samples")


def _exact(size: int, _: Path) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    targets = rng.integers(2, size=size, dtype=np.int8)
    scores = rng.standard_normal(size, np.float32) + targets
    sweep = functools.partial(cmcore.ThresholdSweep.from_data, scores=scores, targets=targets)
    yield _measured(
        f"the exact ROC AUC of {size:,} float32 scores", None, lambda: sweep().roc_auc()
    )


def _in_batches(preds: Any, targets: Any, classes: int, times: int = 1) -> cmcore.ConfusionMatrix:
    cm = cmcore.ConfusionMatrix(classes, store="sparse")
    for turn in range(times):
        for start in range(0, len(preds), 10**5):
            part = slice(start, start + 10**5)
            cm.update((preds[part] + turn) % classes if turn else preds[part], targets[part])
    cm.check()
    return cm


def _sparse(size: int, _: Path) -> Iterator[dict[str, Any]]:
    batch, times = labels(min(size, 10**7), 10**6), max(size // 10**7, 1)
    most = 200e6 if size == 10**7 else None
    yield _measured(
        f"{size:,} labels, K=1,000,000, sparse", most, lambda: _in_batches(*batch, 10**6, times)
    )


def sparse(settings: Settings) -> Iterator[Race]:
    size, classes = 10**7 // settings.shrink, 10**6
    preds, targets = labels(size, classes)

    def unique(_: None) -> Any:
        return np.unique(preds * classes + targets, return_counts=True)[1]

    contenders = [
        Contender(
            "cmcore",
            lambda _: _in_batches(preds, targets, classes),
            unique(None),
            lambda cm: cm._holder.tally().cells.amounts,
        ),
        Contender("one np.unique, unchecked", unique, unique(None)),
    ]
    title = f"{size:,} labels in batches of 100,000, K={classes:,}, sparse"
    yield Race(title, contenders, [Target("cmcore", "np.unique", 1)], size)


if __name__ == "__main__":
    job = globals()[f"_{sys.argv[1]}"]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(list(job(int(sys.argv[2]), Path(scratch)))))

"""Races that take in all that a user waits for: the import, the count and the figure."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings
from benchmarks.harness import Contender, Race, Target

_STEP_TARGETS = {"numpy": 3, "torch": 2, "jax": 1, "tensorflow": 1}
_ROWS = 128


def steps(settings: Settings) -> Iterator[Race]:
    """An update, and then a figure as a float, as a progress bar wants it."""
    if not settings.has("torchmetrics"):
        return
    from torchmetrics import classification as peers

    rng, matrix, macro = np.random.default_rng(0), cmcore.ConfusionMatrix, {"average": "macro"}
    for classes in (2, 10, 100, 1000):
        batch = rng.random((_ROWS, classes), np.float32), rng.integers(classes, size=_ROWS)
        yield _steps(
            settings,
            f"macro F1, K={classes}",
            batch,
            functools.partial(matrix, classes),
            lambda cm: cm.f1(**macro),
            functools.partial(peers.MulticlassF1Score, classes),
            _STEP_TARGETS if classes == 10 else {},
        )
    scores, targets = rng.random((_ROWS, 10), np.float32), rng.integers(10, size=_ROWS)
    tags = (rng.random(scores.shape) < 0.3).astype(np.int64)
    others: list[Any] = [
        (
            "accuracy",
            targets,
            lambda: matrix(10),
            lambda cm: cm.accuracy(),
            functools.partial(peers.MulticlassAccuracy, 10, average="micro"),
        ),
        (
            "MCC",
            targets,
            lambda: matrix(10),
            lambda cm: cm.mcc(),
            functools.partial(peers.MulticlassMatthewsCorrCoef, 10),
        ),
        (
            "top-5 accuracy",
            targets,
            lambda: cmcore.TopK(10),
            lambda top: top.accuracy(),
            functools.partial(peers.MulticlassAccuracy, 10, 5, "micro"),
        ),
        (
            "multilabel macro F1",
            tags,
            lambda: cmcore.MultilabelConfusionMatrix(10, threshold=0.5),
            lambda cm: cm.f1(**macro),
            functools.partial(peers.MultilabelF1Score, 10),
        ),
        (
            "mAP at 200 thresholds",
            tags,
            lambda: cmcore.ThresholdSweep(200, 10, multilabel=True),
            lambda sweep: sweep.average_precision(**macro),
            functools.partial(peers.MultilabelAveragePrecision, 10, thresholds=200),
        ),
    ]
    for title, truth, *calls in others:
        yield _steps(settings, f"{title}, K=10", (scores, truth), *calls)


def logged_steps(settings: Settings) -> Iterator[Race]:
    """What a Lightning step asks of a collection: the batch's figures, and at last the epoch's."""
    if not (settings.has("torch") and settings.has("torchmetrics")):
        return
    import torchmetrics
    from torchmetrics import classification as peers

    from cmcore.integrations.torchmetrics import as_torchmetrics

    def ours(classes: int) -> Any:
        sweep = cmcore.ThresholdSweep(num_classes=classes, score_type="logit")
        metrics = as_torchmetrics(cmcore.ConfusionMatrix(classes), ["accuracy", "f1"])
        metrics.add_metrics(as_torchmetrics(sweep, ["roc_auc"], average="macro"))
        return metrics

    def theirs(classes: int, thresholds: int | None) -> Any:
        members = {
            "accuracy": peers.MulticlassAccuracy(classes, average="micro", validate_args=False),
            "f1": peers.MulticlassF1Score(classes, validate_args=False),
            "roc_auc": peers.MulticlassAUROC(classes, thresholds=thresholds, validate_args=False),
        }
        return torchmetrics.MetricCollection(members)

    def run(batch: list[Any], metrics: Any) -> float:
        for _ in range(max(300 // settings.shrink, 3)):
            metrics(*batch)
        return float(metrics.compute()["roc_auc"])

    rng = np.random.default_rng(0)
    for classes in (2, 10, 100):
        targets = rng.permutation(_ROWS) % classes
        logits = rng.normal(np.eye(classes)[targets]).astype(np.float32)
        epoch = functools.partial(run, [settings.native("torch", x) for x in (logits, targets)])
        makers = {
            "cmcore": functools.partial(ours, classes),
            "torchmetrics, unchecked": functools.partial(theirs, classes, None),
            "torchmetrics, 200 thresholds": functools.partial(theirs, classes, 200),
        }
        expected = epoch(theirs(classes, None))
        yield Race(
            f"300 logged steps of {_ROWS} rows, with accuracy, F1 and ROC AUC, K={classes}",
            [
                Contender(x, epoch, expected, set_up=make, tolerance=0.05)
                for x, make in makers.items()
            ],
            targets=[Target("cmcore", peer, 2) for peer in list(makers)[1:]],
        )


def _steps(
    settings: Settings,
    title: str,
    batch: tuple[Any, Any],
    make: Callable[[], Any],
    read: Callable[[Any], Any],
    make_peer: Callable[..., Any],
    ratios: dict[str, int] | None = None,
) -> Race:
    repeats = max(300 // settings.shrink, 3)

    def contender(name: str, framework: str, make: Any, read: Any) -> Contender:
        native = [settings.native(framework, x) for x in batch]

        def run(accumulator: Any) -> float:
            for _ in range(repeats):
                accumulator.update(*native)
                figure = float(read(accumulator))
            return figure

        return Contender(name, run, expected, set_up=make, tolerance=1e-3)

    warnings.filterwarnings("ignore", "this area may be off")
    (once := make()).update(*batch)
    expected = float(read(once))
    contenders = [contender(f"cmcore, {x}", x, make, read) for x in settings.frameworks]
    peer = functools.partial(make_peer, validate_args=False)
    contenders.append(contender("torchmetrics, unchecked", "torch", peer, lambda x: x.compute()))
    targets = [
        Target(f"cmcore, {x}", "torchmetrics", (ratios or {}).get(x)) for x in settings.frameworks
    ]
    return Race(
        f"{repeats} updates of {_ROWS} rows of scores, each with {title}", contenders, targets
    )


def exact_areas(settings: Settings) -> Iterator[Race]:
    if not settings.has("sklearn"):
        return
    from sklearn import metrics

    rng, size = np.random.default_rng(0), 2**21 // settings.shrink
    targets = rng.integers(2, size=size)
    logits = rng.standard_normal(size) + targets
    for name, peer, scores in (
        ("roc_auc", metrics.roc_auc_score, logits.astype(np.float32)),
        ("roc_auc", metrics.roc_auc_score, logits),
        ("average_precision", metrics.average_precision_score, logits.astype(np.float32)),
    ):

        def ours(_: None, name: str = name, scores: Any = scores) -> Any:
            return getattr(cmcore.ThresholdSweep.from_data(scores=scores, targets=targets), name)()

        theirs = functools.partial(peer, targets, scores)
        contenders = [
            Contender("cmcore", ours, theirs(), tolerance=1e-9),
            Contender("scikit-learn", lambda _, run=theirs: run(), theirs()),  # type: ignore[misc]
        ]
        title = f"the exact {name} of {size:,} {scores.dtype} scores"
        yield Race(title, contenders, [Target("cmcore", "scikit-learn", 4)], size)


def importing(settings: Settings) -> Iterator[Race]:
    environment = {k: x for k, x in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def contender(name: str, code: str) -> Contender:
        return Contender(
            name, lambda _: subprocess.call([sys.executable, "-c", code], env=environment), 0
        )

    use = "import cmcore; cm = cmcore.ConfusionMatrix(2); cm.update([1], [1]); cm.accuracy()"
    contenders = [
        contender("cmcore", "import cmcore"),
        contender("cmcore, up to a first figure", use),
        contender("import numpy", "import numpy"),
        contender("Python alone", "pass"),
    ]
    targets = [Target(x.name, "import numpy", None) for x in contenders[:2]]
    yield Race("a new process that imports", contenders, targets)

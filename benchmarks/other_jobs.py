"""Races for multilabel data, sweeps, groups, very many classes, intervals and plots, on the CPU."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings, labels, true_by_pred
from benchmarks.harness import Contender, Race, Target


def _updating(
    name: str,
    make: Callable[[], Any],
    batch: list[Any],
    read: Callable[[Any], Any],
    expected: Any,
    **more: Any,
) -> Contender:
    """Counts and reads, since libraries divide the work between the two differently."""

    def run(accumulator: Any) -> Any:
        accumulator.update(*batch, **more)
        return read(accumulator)

    return Contender(name, run, expected, set_up=make, tolerance=1e-5)


def _race(title: str, contenders: list[Contender], *targets: Target) -> Race:
    return Race(title, contenders, [Target("cmcore", ""), *targets])


def multilabel(settings: Settings) -> Iterator[Race]:
    rng, shape = np.random.default_rng(0), (200_000 // settings.shrink, 80)
    scores, tags = rng.random(shape, np.float32), (rng.random(shape) < 0.1).astype(np.int64)

    def by_hand(_: None) -> Any:
        is_said, is_true = scores >= 0.7, tags != 0
        tp, said, true = (
            np.count_nonzero(x, axis=0) for x in (is_said & is_true, is_said, is_true)
        )
        return np.stack([len(tags) - said - true + tp, said - tp, true - tp, tp], 1).reshape(
            -1, 2, 2
        )

    # A threshold that no float32 equals, since torchmetrics takes > where cmcore takes >=.
    scores[scores == np.float32(0.7)] = 0
    expected = by_hand(None)
    make = functools.partial(cmcore.MultilabelConfusionMatrix, 80, threshold=0.7, rows="true")
    contenders = [
        _updating("cmcore", make, [scores, tags], lambda cm: cm.matrix, expected),
        Contender("NumPy by hand, unchecked", by_hand, expected),
    ]
    if settings.has("torchmetrics"):
        from torchmetrics.classification import MultilabelConfusionMatrix

        batch = [settings.native("torch", x) for x in (scores, tags)]
        make = functools.partial(MultilabelConfusionMatrix, 80, 0.7, validate_args=False)
        name = "torchmetrics, validate_args=False"
        contenders.append(_updating(name, make, batch, lambda m: m.compute(), expected))
    yield _race(f"multilabel scores {shape}", contenders)


def sweep(settings: Settings) -> Iterator[Race]:
    rng, size = np.random.default_rng(0), 10**6 // settings.shrink
    scores = rng.random(size, np.float32)
    targets = (rng.random(size) < scores).astype(np.int64)
    positives = np.sort(scores[targets == 1])
    recall = 1 - np.searchsorted(positives, np.linspace(0, 1, 200)) / len(positives)
    make = functools.partial(cmcore.ThresholdSweep, 200)
    contenders = [_updating("cmcore", make, [scores, targets], lambda s: s.recall(), recall)]
    peers: list[tuple[str, Callable[[], Any]]] = []
    if settings.has("torchmetrics"):
        from torchmetrics.classification import BinaryPrecisionRecallCurve

        make = functools.partial(BinaryPrecisionRecallCurve, 200, validate_args=False)
        peers.append(("torchmetrics, validate_args=False", make))
    if settings.has("torcheval"):
        from torcheval.metrics import BinaryBinnedPrecisionRecallCurve

        peers.append(("torcheval", lambda: BinaryBinnedPrecisionRecallCurve(threshold=200)))
    for name, peer in peers:
        batch = [settings.native("torch", x) for x in (scores, targets)]
        contenders.append(_updating(name, peer, batch, lambda m: m.compute()[1][:-1], recall))
        contenders[-1].tolerance = 1e-3  # their thresholds are rounded to float32
    title = f"{size:,} scores at 200 thresholds"
    yield _race(title, contenders, Target("cmcore", "torchmetrics", 10))


def groups(settings: Settings) -> Iterator[Race]:
    images, pixels = 64, 2**16 // settings.shrink
    preds, targets = (x.reshape(images, pixels) for x in labels(images * pixels, 19, "runs"))

    def by_hand(_: None) -> Any:
        pairs = zip(preds, targets, strict=True)
        return [np.bincount(t * 19 + p, minlength=19**2)[::20] for p, t in pairs]

    expected = [true_by_pred(p, t, 19).diagonal() for p, t in zip(preds, targets, strict=True)]
    ours = _updating(
        "cmcore",
        lambda: cmcore.ConfusionMatrix(19, groups=images),
        [preds, targets],
        lambda cm: cm.outcomes(by_group=True).tp,
        expected,
        group=np.arange(images),
    )
    contenders = [ours, Contender("np.bincount for each image", by_hand, expected)]
    if settings.has("torchmetrics"):
        from torchmetrics.classification import MulticlassStatScores

        make = functools.partial(MulticlassStatScores, 19, 1, None, "samplewise", None, False)
        batch = [settings.native("torch", x) for x in (preds, targets)]
        name = "torchmetrics, samplewise"
        contenders.append(_updating(name, make, batch, lambda m: m.compute()[..., 0], expected))
    yield _race(f"{images} images of {pixels:,} int64 pixels, a group for each, K=19", contenders)


def classwise(settings: Settings) -> Iterator[Race]:
    size, classes = 10**7 // settings.shrink, 10**6 // settings.shrink
    preds, targets = labels(size, classes)

    def by_hand(_: None) -> Any:
        tp, said, true = (
            np.bincount(x, minlength=classes) for x in (preds[preds == targets], preds, targets)
        )
        return np.mean(2 * tp[said + true > 0] / (said + true)[said + true > 0])

    expected = by_hand(None)
    make: Any = functools.partial(cmcore.ConfusionMatrix, classes, store="classwise")
    contenders = [
        _updating("cmcore", make, [preds, targets], lambda cm: cm.f1(average="macro"), expected),
        Contender("three np.bincount, unchecked", by_hand, expected),
    ]
    if settings.has("torcheval"):
        from torcheval.metrics import MulticlassF1Score

        make = functools.partial(MulticlassF1Score, num_classes=classes, average="macro")
        batch = [settings.native("torch", x) for x in (preds, targets)]
        contenders.append(_updating("torcheval", make, batch, lambda m: m.compute(), expected))
    yield _race(f"macro F1 of {size:,} labels, K={classes:,}, classwise", contenders)


def scikit_learn(settings: Settings) -> Iterator[Race]:
    if not settings.has("sklearn"):
        return
    import sklearn.metrics

    from cmcore.integrations.sklearn import confusion_matrix

    size = 10**7 // settings.shrink
    for classes in (10, 100):
        preds, targets = labels(size, classes)
        expected = true_by_pred(preds, targets, classes)
        functions = {"cmcore": confusion_matrix, "scikit-learn": sklearn.metrics.confusion_matrix}
        contenders = [
            Contender(
                name, lambda call: call(), expected, set_up=_holding(function, targets, preds)
            )
            for name, function in functions.items()
        ]
        title = f"confusion_matrix with scikit-learn's signature, {size:,} labels, K={classes}"
        yield Race(title, contenders, [Target("cmcore", "scikit-learn", 20)])

    preds, targets = labels(size // 10, 100)
    cm = cmcore.ConfusionMatrix(100)
    cm.update(preds, targets)
    f1 = cm.f1(average="macro")
    ours = Contender(
        "cmcore", lambda _: cm.interval("f1", average="macro"), [f1, f1], tolerance=0.1
    )
    theirs = Contender(
        "one f1_score",
        lambda _: sklearn.metrics.f1_score(targets, preds, average="macro"),
        f1,
        tolerance=1e-9,
    )
    title = f"1,000 bootstrap draws of macro F1, {size // 10:,} labels, K=100"
    yield Race(title, [ours, theirs], [Target("cmcore", "f1_score", 1 / 15)])


def comparison(settings: Settings) -> Iterator[Race]:
    if not settings.has("scipy"):
        return
    import scipy.stats

    size = 10**6 // settings.shrink**2
    first, targets = labels(size, 10)
    second = np.where(np.arange(size) % 50, first, targets)
    models = [
        cmcore.ConfusionMatrix.from_data(preds=x, targets=targets, keep_samples=True)
        for x in (first, second)
    ]

    def macro_f1(cells: Any) -> Any:
        matrix = np.bincount(cells, minlength=100).reshape(10, 10)
        return np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1)))

    def by_scipy(_: None) -> Any:
        cells = [(x * 10 + targets).astype(np.uint8) for x in (first, second)]
        options = {
            "paired": True,
            "vectorized": False,
            "n_resamples": 1000,
            "batch": 4,
            "method": "basic",
        }
        return scipy.stats.bootstrap(
            cells, lambda a, b: macro_f1(b) - macro_f1(a), **options
        ).confidence_interval

    change = models[1].f1(average="macro") - models[0].f1(average="macro")

    def holds(low: float, high: float) -> bool:
        return bool(low <= change <= high)

    contenders = [
        Contender(
            "cmcore",
            lambda _: cmcore.compare(models[0], models[1], ["f1"]).to_dict(),
            True,
            lambda figures: holds(figures["difference_low/f1"], figures["difference_high/f1"]),
        ),
        Contender("SciPy's paired bootstrap", by_scipy, True, lambda ends: holds(*ends)),
    ]
    yield Race(
        f"two models' macro F1, {size:,} samples, K=10", contenders, [Target("cmcore", "SciPy", 20)]
    )


def _holding(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    return lambda: functools.partial(function, *arguments)


def plot(settings: Settings) -> Iterator[Race]:
    from matplotlib.figure import Figure

    classes = 1000 if settings.shrink == 1 else 200
    matrix = true_by_pred(*labels(10**6, classes), classes)
    names = [f"class number {number}" for number in range(classes)]
    cm = cmcore.ConfusionMatrix.from_matrix(matrix, rows="true", labels=names)

    def ours(file: Any) -> Any:
        cm.plot(path=file)
        return file

    def bare(file: Any) -> Any:
        figure = Figure()
        figure.add_subplot().imshow(matrix)
        figure.savefig(file)
        return file

    contenders = [
        Contender(name, draw, True, lambda file: file.getvalue()[1:4] == b"PNG", io.BytesIO)
        for name, draw in (("cmcore", ours), ("bare imshow", bare))
    ]
    yield Race(f"drawing and saving K={classes}", contenders, [Target("cmcore", "imshow", 1 / 5)])

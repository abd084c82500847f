"""Ordinary batches other than int64 labels, each beside reading its bytes and code by hand."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

import cmcore
from benchmarks.data import VOID, Settings, labels
from benchmarks.devices import is_installed
from benchmarks.harness import Contender, Race, Target
from benchmarks.memory import READING, reading

ByHand = Callable[..., Any]  # from (np or torch, *batch) to cells with true classes first


def _race(
    settings: Settings,
    title: str,
    share: float,
    make: Callable[[], Any],
    batch: dict[str, Any],
    by_hand: ByHand,
    in_torch: bool = True,
    read: Callable[[Any], Any] = lambda cm: cm.to_numpy("true"),
) -> Race:
    arrays = list(batch.values())
    expected = np.ravel(by_hand(np, *arrays))

    def count(accumulator: Any) -> Any:
        accumulator.update(**batch)
        return accumulator

    contenders = [
        Contender("cmcore", count, expected, lambda cm: np.ravel(read(cm)), make, 1e-9),
        reading(arrays),
        Contender("by hand, NumPy", lambda _: by_hand(np, *arrays), expected, np.ravel),
    ]
    if in_torch and settings.has("torch"):
        import torch

        tensors = [torch.from_numpy(x) for x in arrays]
        run = functools.partial(by_hand, torch, *tensors)
        contenders.append(
            Contender("by hand, PyTorch", lambda _: run(), expected, np.ravel, tolerance=0.05)
        )
    targets = [Target("cmcore", READING, share), Target("cmcore", "by hand", 1)]
    return Race(title, contenders, targets)


def _as(xp: Any, x: Any, dtype: str) -> Any:
    return x.astype(dtype, copy=False) if xp is np else x.to(getattr(xp, dtype))


def _cells(xp: Any, preds: Any, targets: Any, classes: int = 10, **more: Any) -> Any:
    return xp.bincount((targets * classes + preds).ravel(), minlength=classes**2, **more)


def _four_cells(xp: Any, said: Any, true: Any, *axis: int) -> Any:
    tp, positive, real = (xp.count_nonzero(x, *axis) for x in (said & true, said, true))
    return np.stack([len(said) - positive - real + tp, positive - tp, real - tp, tp], -1)


def _matrix(*arguments: Any, **options: Any) -> Callable[[], Any]:
    return functools.partial(cmcore.ConfusionMatrix, *arguments, **options)


def two_classes(settings: Settings) -> Iterator[Race]:
    rng, size = np.random.default_rng(0), 2**25 // settings.shrink
    race = functools.partial(_race, settings)
    said, true = (x.astype(bool) for x in labels(size, 2))
    scores = (said + rng.random(size, np.float32)) * np.float32(0.49) + said * np.float32(0.02)
    yield race(
        f"{size:,} float32 scores at a threshold, float32 targets",
        0.7,
        _matrix(2, threshold=0.5),
        {"preds": scores, "targets": true.astype(np.float32)},
        lambda xp, p, t: _four_cells(xp, p >= 0.5, t > 0),
    )
    batch = {"preds": said, "targets": true}
    yield race(f"{size:,} bool against bool", 0.7, _matrix(2), batch, _four_cells)

    for name, half in _halves(scores):
        yield race(
            f"{size:,} {name} scores at a threshold, bool targets",
            0.5,
            _matrix(2, threshold=0.5),
            {"preds": half, "targets": true},
            lambda xp, p, t: _four_cells(xp, p >= 0.5, t),
            in_torch=False,
        )

    shape: tuple[int, ...] = (8, 4, 512, max(2048 // settings.shrink, 1))
    yield race(
        f"multilabel masks {shape}, float32 scores, uint8 targets",
        0.5,
        lambda: cmcore.MultilabelConfusionMatrix(4, threshold=0.5, class_axis=1),
        {"preds": rng.random(shape, np.float32), "targets": np.uint8(rng.random(shape) < 0.1)},
        lambda xp, p, t: np.stack(
            [_four_cells(xp, (p[:, i] >= 0.5).ravel(), (t[:, i] > 0).ravel()) for i in range(4)]
        ),
    )
    shape = (200_000 // settings.shrink, 80)
    yield race(
        f"multilabel {shape}, float32 on both sides",
        0.5,
        lambda: cmcore.MultilabelConfusionMatrix(80, threshold=0.5),
        {"preds": rng.random(shape, np.float32), "targets": np.float32(rng.random(shape) < 0.1)},
        lambda xp, p, t: _four_cells(xp, p >= 0.5, t > 0, 0),
    )


def _halves(scores: Any) -> Iterator[tuple[str, Any]]:
    yield "float16", scores.astype(np.float16)
    if is_installed("ml_dtypes"):
        yield "bfloat16", scores.astype(importlib.import_module("ml_dtypes").bfloat16)


def sweeps(settings: Settings) -> Iterator[Race]:
    rng, size = np.random.default_rng(0), 2**25 // settings.shrink
    logits, true = 3 * rng.standard_normal(size, np.float32), rng.integers(2, size=size)
    chances, listed = 1 / (1 + np.exp(-logits)), np.sort(rng.random(100)).tolist()
    rows = np.exp(logits[: size // 100 * 100].reshape(-1, 100))
    rows /= rows.sum(1, keepdims=True)
    for title, thresholds, scores, targets in (
        ("200 even thresholds", 200, chances, true),
        ("a list of 100 thresholds", listed, chances, true),
        ('thresholds="auto"', "auto", logits, true),
        ('thresholds="auto"', "auto", rows, rng.integers(100, size=len(rows))),
    ):
        make = functools.partial(cmcore.ThresholdSweep, cast(Any, thresholds), *scores.shape[1:])
        yield _race(
            settings,
            f"float32 scores {scores.shape} at {title}, int64 targets",
            0.45 if thresholds == "auto" and scores.ndim == 1 else 0.15,
            make,
            {"preds": scores, "targets": targets},
            functools.partial(_reached, make().thresholds),
            in_torch=False,
            read=lambda sweep: np.stack([sweep.fp, sweep.tp], -1),
        )


def _reached(cuts: Any, xp: Any, scores: Any, targets: Any) -> Any:
    """For each threshold and class, the negatives and the positives that reach it."""
    classes = scores.shape[1] if scores.ndim > 1 else 1
    if cuts.size == 200:
        row = (scores * np.float64(199)).astype(np.int64) + 1
    else:
        row = np.searchsorted(cuts, scores, "right")
    if classes > 1:
        row, targets = row * classes + np.arange(classes), targets[:, None] == np.arange(classes)
    counts = np.bincount((2 * row + targets).ravel(), minlength=2 * classes * (cuts.size + 1))
    return counts.reshape(-1, classes, 2)[:0:-1].cumsum(0)[::-1]


def other_labels(settings: Settings) -> Iterator[Race]:
    rng, size = np.random.default_rng(0), 2**25 // settings.shrink
    preds, targets = labels(size, 10)
    plain = {"preds": preds, "targets": targets}

    def race(title: str, *arguments: Any, **options: Any) -> Race:
        return _race(settings, f"{size:,} {title}", *arguments, **options)

    yield race(
        "labels in float32",
        0.3,
        _matrix(10),
        {name: x.astype(np.float32) for name, x in plain.items()},
        lambda xp, p, t: xp.bincount(_as(xp, t * 10 + p, "int64"), minlength=100),
    )
    yield race(
        "labels 1..10",
        0.7,
        _matrix(labels=range(1, 11)),
        {name: x + 1 for name, x in plain.items()},
        lambda xp, p, t: xp.bincount(t * 10 + p, minlength=111)[11:],
    )
    values = np.array([7, 8, 11, 12, 13, 17, 19, 20, 21, 33])
    yield race(
        "labels from a table of 10 values",
        0.7,
        _matrix(labels=values),
        {name: values[x] for name, x in plain.items()},
        lambda xp, p, t: np.asarray(_cells(xp, p, t, 34)).reshape(34, 34)[np.ix_(values, values)],
    )
    yield race(
        "labels of 1,000 classes",
        0.6,
        _matrix(1000),
        dict(zip(plain, labels(size, 1000), strict=True)),
        lambda xp, p, t: _cells(xp, p, t, 1000),
    )
    narrow = {"preds": preds, "targets": targets.astype(np.uint8)}
    yield race("int64 predictions, uint8 targets", 0.65, _matrix(10), narrow, _cells)
    yield race(
        "labels with a mask",
        0.65,
        _matrix(10),
        plain | {"mask": rng.random(size, np.float32) < 0.9},
        lambda xp, p, t, m: xp.bincount((t * 10 + p + 1) * m, minlength=101)[1:],
    )
    yield race(
        "labels in 8 groups",
        0.7,
        _matrix(10, groups=8),
        plain | {"group": rng.integers(8, size=size)},
        lambda xp, p, t, g: xp.bincount((g * 10 + t) * 10 + p, minlength=800),
        read=lambda cm: [cm.group(group).to_numpy("true") for group in range(8)],
    )
    yield race(
        "labels with float32 weights",
        0.7,
        _matrix(10, weighted=True),
        plain | {"weights": rng.random(size, np.float32)},
        lambda xp, p, t, w: _cells(xp, p, t, weights=w),
    )
    for length, share in ((256, 0.6), (32, 0.3)):
        said, true = labels(size, 20, "runs", length)
        yield race(
            f"uint8 pixels in runs of about {length}, K=19, ignore_index={VOID}",
            share,
            _matrix(19, ignore_index=VOID),
            {"preds": np.uint8(said % 19), "targets": np.uint8(np.where(true == 19, VOID, true))},
            lambda xp, p, t: _cells(xp, p, _as(xp, t, "int16"), 19)[: 19**2],
        )


def other_scores(settings: Settings) -> Iterator[Race]:
    rng, shrink = np.random.default_rng(0), settings.shrink
    width = max(1024 // shrink, 1)
    shapes: Sequence[tuple[tuple[int, ...], int, float]] = [
        ((8, 19, 512, width), 1, 0.6),
        ((8, 512, width, 19), -1, 0.4),
        ((2**22 // shrink, 10), 1, 0.4),
        ((2**21 // shrink, 31), 1, 0.4),
    ]
    for shape, axis, share in shapes:
        scores, classes = rng.standard_normal(shape, np.float32), shape[axis]
        yield _race(
            settings,
            f"float32 scores {shape}",
            share,
            _matrix(classes, class_axis=axis),
            {"preds": scores, "targets": rng.integers(classes, size=np.delete(shape, axis))},
            lambda xp, p, t, axis=axis, classes=classes: _cells(xp, p.argmax(axis), t, classes),
        )
    scores = rng.standard_normal((2**22 // shrink, 10), np.float32)
    one_hot = np.eye(10, dtype=np.float32)[rng.integers(10, size=len(scores))]
    yield _race(
        settings,
        f"float32 scores {scores.shape} with one-hot targets",
        0.3,
        _matrix(10, one_hot=True),
        {"preds": scores, "targets": one_hot},
        lambda xp, p, t: _cells(xp, p.argmax(1), t.argmax(1)),
    )

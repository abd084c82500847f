"""Races that count labels or scores into one matrix."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks.contenders import Field
from benchmarks.data import DISTRIBUTIONS, VOID, Settings, labels
from benchmarks.harness import Contender, Race, Target


def _race(title: str, field: Field, contenders: Iterable[Contender], *targets: Target) -> Race:
    return Race(title, list(contenders), targets, field.samples, field.input_bytes)


def _each(settings: Settings, peer: str, ratio: float | None = None) -> list[Target]:
    return [Target(f"cmcore, {framework}", peer, ratio) for framework in settings.frameworks]


def large_batches(settings: Settings) -> Iterator[Race]:
    size = 2**25 // settings.shrink
    for classes, ratio in ((10, 3), (1000, 2.5)):
        field = Field(settings, *labels(size, classes), classes)
        contenders = [*field.ours(), field.cmcore("numpy", "portable"), *field.one_liners()]
        targets = _each(settings, "one-liner", ratio)
        if classes == 10:
            contenders += [*field.torchmetrics(), *field.torchmetrics(False), *field.sklearn()]
            targets.append(Target("cmcore, torch", "torchmetrics, defaults", 50))
            targets.append(Target("cmcore, numpy", "scikit-learn", 50))
        targets.append(
            Target("cmcore, numpy, portable", ": np.bincount", 1 if classes == 10 else 1 / 1.5)
        )
        yield _race(f"{size:,} int64 labels, 80% correct, K={classes}", field, contenders, *targets)


def masks(settings: Settings) -> Iterator[Race]:
    size = 2**25 // settings.shrink
    preds, targets = labels(size, 20, "runs")
    preds, targets = (preds % 19).astype(np.uint8), np.where(targets == 19, VOID, targets)
    field = Field(settings, preds, targets.astype(np.uint8), 19, VOID)
    title = f"{size:,} uint8 pixels in runs of about 256, K=19, ignore_index={VOID}"
    contenders = [*field.ours(), *field.one_liners()]
    yield _race(title, field, contenders, *_each(settings, "one-liner", 10))


def small_batches(settings: Settings) -> Iterator[Race]:
    repeats = max(4000 // settings.shrink, 10)
    few, many = (Field(settings, *labels(256, size), size, repeats=repeats) for size in (10, 1000))
    contenders = [*few.ours(), *few.torchmetrics(False), *few.torchmetrics(), *few.torcheval()]
    contenders += [many.cmcore(framework, suffix=", K=1000") for framework in settings.frameworks]
    if settings.has("torch") and not settings.has_triton:  # what a GPU's fallback spends in Python
        contenders.append(few.cmcore("torch", "portable"))
    if settings.has("numpy"):
        contenders += [*few.one_liners(["numpy"]), few.eager_functional()]
    most_times_as_long = {"numpy": 1, "torch": 1.5, "jax": 5, "tensorflow": 5, "F.update": 5}
    yield _race(
        f"{repeats:,} batches of 256 labels, K=10",
        few,
        contenders,
        Target("cmcore, torch", "torchmetrics", 4 if settings.device == "cpu" else 1),
        Target("cmcore, torch, portable", "torchmetrics", 0.5),
        *(
            Target(f"cmcore, {name}", "np.bincount", 1 / x)
            for name, x in most_times_as_long.items()
        ),
        *(
            Target(f"cmcore, {name}, K=1000", f"cmcore, {name}", 0.5)
            for name in settings.frameworks
        ),
    )


def scores(settings: Settings) -> Iterator[Race]:
    rng = np.random.default_rng(0)
    shape = (8, 19, 512, max(1024 // settings.shrink, 1))
    targets = rng.integers(19, size=(8, *shape[2:]))
    field = Field(settings, rng.standard_normal(shape, np.float32), targets, 19)
    yield _race(
        f"float32 scores {shape}",
        field,
        [*field.ours(), *field.one_liners(["jax"]), *field.torchmetrics()],
        Target("cmcore, torch", "torchmetrics", 15),
        Target("cmcore, torch", "jnp.bincount", 1.3),
    )

    rows = max(50_000 // settings.shrink, 2)
    values = rng.standard_normal((rows, 1000), np.float32)
    field = Field(settings, values, rng.integers(1000, size=rows), 1000)
    bare = Contender("NumPy's bare argmax", lambda _: values.argmax(1), field.labels[0])
    yield _race(
        f"float32 scores {values.shape}",
        field,
        [*field.ours(), bare, *field.torchmetrics(), *field.torcheval()],
        Target("cmcore, torch", "torchmetrics", 5),
        Target("cmcore, torch", "bare argmax", 1),
    )


def other_frameworks(settings: Settings) -> Iterator[Race]:
    if settings.has("tensorflow"):
        size = 2**24 // settings.shrink
        field = Field(settings, *labels(size, 10), 10)
        targets = [Target("cmcore, tensorflow", peer, 20) for peer in ("tf.math", "Keras")]
        contenders = [field.cmcore("tensorflow"), *field.tensorflow()]
        yield _race(f"{size:,} labels in eager TensorFlow, K=10", field, contenders, *targets)


def everyone(
    settings: Settings,
    size: int = 2**20,
    classes: int = 10,
    dtype: str = "int64",
    distribution: str = "correct",
) -> Iterator[Race]:
    """Every peer that can take the batch. A float dtype gives scores."""
    size = max(size // settings.shrink, 1)
    preds, targets = labels(size, classes, distribution)
    if "float" in dtype:
        values = np.random.default_rng(0).random((size, classes), np.float32).astype(dtype)
        values[np.arange(size), preds] = 2
        field = Field(settings, values, targets, classes)
    else:
        field = Field(settings, preds.astype(dtype), targets.astype(dtype), classes)
    contenders = [*field.ours(), *field.one_liners(), *field.torchmetrics()]
    contenders += [*field.torchmetrics(False), *field.torcheval(), *field.tensorflow()]
    contenders += [*field.sklearn(), *field.python_loop()]
    kind = "rows of scores" if field.has_scores else "labels"
    title = f"{size:,} {dtype} {kind}, {DISTRIBUTIONS[distribution]}, K={classes}"
    yield _race(title, field, contenders, *_each(settings, ""))


def scaling(settings: Settings) -> Iterator[Race]:
    is_quick = settings.shrink > 1
    for classes in (10, 1000) if is_quick else (2, 10, 100, 1000, 3000):
        for size in (2**8, 2**14) if is_quick else (2**8, 2**11, 2**14, 2**17, 2**19, 2**22):
            # One update may be too short to time.
            repeats = max(min(2**21 // max(size, classes**2 // 4), 1000) // settings.shrink, 1)
            field = Field(settings, *labels(size, classes), classes, repeats=repeats)
            race = _race(
                f"{repeats:,} x {size:,} labels, K={classes}",
                field,
                [*field.ours(), *field.one_liners()],
                *_each(settings, "one-liner", 1 if size >= 2**14 else None),
            )
            race.axis = (f"K={classes}", size)
            yield race


def skewed(settings: Settings) -> Iterator[Race]:
    """Each framework's portable path, where skewed labels make atomics queue."""
    size = 2**25 // settings.shrink
    for classes, distribution in itertools.product((2, 19, 1000), ("correct", "hot")):
        field = Field(settings, *labels(size, classes, distribution), classes, repeats=4)
        contenders = [*field.ours(), *field.one_liners(["torch", "jax"])]
        targets = [Target(f"cmcore, torch{x}", "torch.bincount") for x in ("", ", portable")]
        title = f"{size:,} int64 labels, {DISTRIBUTIONS[distribution]}, K={classes}"
        yield _race(title, field, contenders, *targets, Target("cmcore, jax", "jnp.bincount"))

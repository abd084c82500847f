"""Updates inside compiled steps, against the same framework's compiled one-liner."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

import cmcore
from benchmarks.data import Settings, labels, on_host, true_by_pred
from benchmarks.devices import device_name
from benchmarks.harness import Contender, Race, Target
from cmcore import functional as F

_COMPILERS = {"jax": "jax.jit", "torch": "torch.compile", "tensorflow": "tf.function"}


def compiled_steps(settings: Settings) -> Iterator[Race]:
    size, height = 2**24 // settings.shrink, max(512 // settings.shrink, 1)
    rng = np.random.default_rng(0)
    scores = rng.random((8, 19, height, 1024), np.float32)
    for title, batch, classes, repeats, ratio in (
        (f"{size:,} labels, K=10", labels(size, 10), 10, 1, 4),
        (f"scores {scores.shape}", (scores, rng.integers(19, size=scores[:, 0].shape)), 19, 1, 1),
        ("batches of 256 labels, K=10", labels(256, 10), 10, max(500 // settings.shrink, 1), None),
    ):
        contenders = [
            contender
            for framework in _COMPILERS
            if settings.has(framework)
            for contender in _contenders(settings, framework, batch, classes, repeats)
        ]
        targets = [Target(f"cmcore, {x}", f"one-liner, {x}", ratio) for x in _COMPILERS.values()]
        yield Race(f"Compiled steps: {repeats} x {title}", contenders, targets)


def _contenders(
    settings: Settings, framework: str, batch: tuple[Any, Any], classes: int, repeats: int
) -> Iterator[Contender]:
    preds, targets = batch
    has_scores, name = preds.ndim > targets.ndim, _COMPILERS[framework]
    expected = true_by_pred(preds.argmax(1) if has_scores else preds, targets, classes)
    native = [settings.native(framework, x) for x in batch]
    compile_, one_liner = _compiler_and_one_liner(framework, classes, has_scores)
    device = device_name(framework, settings.device)

    def contender(who: str, step: Any, start: Any, read: Callable[[Any], Any]) -> Contender:
        def run(state: Any) -> Any:
            for _ in range(repeats):
                state = step(state, *native)
            return settings.finished(framework, state)

        return Contender(f"{who}, {name}", run, repeats * expected, read, start)

    yield contender(
        "cmcore",
        compile_(lambda state, p, t: F.update(state, p, t)),
        lambda: F.empty(classes, framework=cast(Any, framework), device=device),
        lambda state: cmcore.ConfusionMatrix.from_state(state).to_numpy("true"),
    )
    yield contender(
        "one-liner",
        compile_(lambda counts, p, t: counts + one_liner(p, t)),
        lambda: settings.native(framework, np.zeros(classes**2, np.int64)),
        lambda counts: on_host(counts).reshape(classes, classes),
    )


def _compiler_and_one_liner(framework: str, classes: int, has_scores: bool) -> tuple[Any, Any]:
    module, cells = importlib.import_module(framework), classes**2
    xp = module.numpy if framework == "jax" else module

    def index(preds: Any, targets: Any) -> Any:
        return xp.reshape(targets * classes + (xp.argmax(preds, 1) if has_scores else preds), [-1])

    if framework == "jax":
        return module.jit, lambda *batch: xp.bincount(index(*batch), length=cells)
    if framework == "torch":
        module.compiler.reset()  # or earlier races would make its sizes dynamic
        return module.compile, lambda *batch: xp.bincount(index(*batch), minlength=cells)
    return module.function, lambda *batch: xp.math.bincount(
        index(*batch), None, cells, dtype="int64"
    )

"""Seeded inputs, their right answers, and their copies in each framework."""

from __future__ import annotations

import importlib
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.devices import is_installed, put

FRAMEWORKS = ("numpy", "torch", "tensorflow", "jax")
DISTRIBUTIONS = {
    "correct": "80% correct",
    "uniform": "uniform",
    "hot": "95% in one cell",
    "runs": "runs of about 256",
}
VOID = 255


@dataclass(frozen=True)
class Settings:
    frameworks: tuple[str, ...]
    device: str = "cpu"
    shrink: int = 1  # a quick run divides sizes by this

    def has(self, package: str) -> bool:
        """Whether a package is installed, and the framework that it needs is wanted."""
        needs = {"torchmetrics": "torch", "torcheval": "torch", "keras": "tensorflow"}
        framework = needs.get(package, package)
        if framework not in FRAMEWORKS:
            return self.device == "cpu" and is_installed(package)
        return framework in self.frameworks and is_installed(package)

    @property
    def has_triton(self) -> bool:
        is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        return self.has("torch") and (self.device != "cpu" or is_interpreted)

    def native(self, framework: str, array: Any) -> Any:
        return put(framework, array, self.device)

    def finished(self, framework: str, result: Any) -> Any:
        """`result`, once the device has computed it."""
        module = importlib.import_module(framework)
        if framework == "jax":
            module.block_until_ready(result)
        elif framework == "torch" and self.device != "cpu":
            module.cuda.synchronize()
        elif framework == "tensorflow" and self.device != "cpu":
            module.test.experimental.sync_devices()
        return result


def labels(
    size: int, classes: int, distribution: str = "correct", run: int = 256
) -> tuple[Any, Any]:
    """(preds, targets) as int64."""
    rng = np.random.default_rng(0)
    if distribution == "runs":
        # The prediction's borders lie beside the target's, as a real model's do.
        runs = size * 5 // (4 * run) + 8
        ends = np.cumsum(rng.integers(1, 2 * run, runs))
        moved = np.sort(np.maximum(ends + rng.integers(-4, 5, runs), 0))
        preds, targets = (
            np.resize(np.repeat(values, np.diff(borders, prepend=0)), size)
            for values, borders in zip(labels(runs, classes), (moved, ends), strict=True)
        )
        return preds, targets
    preds, targets = rng.integers(classes, size=size), rng.integers(classes, size=size)
    if distribution != "uniform":
        is_chosen = rng.random(size, np.float32) < (0.8 if distribution == "correct" else 0.95)
        if distribution == "hot":
            targets[is_chosen] = 0
        np.copyto(preds, targets, where=is_chosen)
    return preds, targets


def true_by_pred(preds: Any, targets: Any, classes: int) -> Any:
    """The right answer, without targets past the last class."""
    index = targets.ravel().astype(np.int64) * classes + preds.ravel()
    return np.bincount(index, minlength=classes**2)[: classes**2].reshape(classes, classes)


def on_host(x: Any) -> Any:
    return np.asarray(x.cpu() if hasattr(x, "is_cuda") else x)

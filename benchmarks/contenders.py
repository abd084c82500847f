"""cmcore and each of its peers, ready to count the same batches into a matrix."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

import cmcore
from benchmarks.data import Settings, on_host, true_by_pred
from benchmarks.devices import assert_on, device_name
from benchmarks.harness import Contender

_LONGEST_PYTHON_LOOP = 2**20


class Field:
    """Contenders for `repeats` updates with one batch of labels, or of scores on axis 1."""

    def __init__(
        self,
        settings: Settings,
        preds: Any,
        targets: Any,
        classes: int,
        ignore_index: int | None = None,
        repeats: int = 1,
    ) -> None:
        self.settings, self.classes, self.ignore_index = settings, classes, ignore_index
        self.has_scores, self.repeats = preds.ndim > targets.ndim, repeats
        self.samples = repeats * targets.size
        self.input_bytes = repeats * (preds.nbytes + targets.nbytes)
        self.labels = (preds.argmax(1) if self.has_scores else preds), targets
        self.expected = repeats * true_by_pred(*self.labels, classes)
        self.batch = functools.cache(
            lambda framework: [settings.native(framework, x) for x in (preds, targets)]
        )

    def accumulating(
        self,
        name: str,
        framework: str,
        make: Callable[[], Any],
        read: Callable[[Any], Any],
        wait: Callable[[Any], Any] = lambda _: None,
    ) -> Contender:
        batch = self.batch(framework)

        def run(accumulator: Any) -> Any:
            for _ in range(self.repeats):
                accumulator.update(*batch)
            self.settings.finished(framework, wait(accumulator))
            return accumulator

        return Contender(name, run, self.expected, read, make)

    def cmcore(self, framework: str, kernel: str = "auto", suffix: str = "") -> Contender:
        def make() -> cmcore.ConfusionMatrix:
            # The counts are allocated before the clock starts, as the peers' are.
            cm = cmcore.ConfusionMatrix(
                self.classes,
                rows="true",
                ignore_index=self.ignore_index,
                framework=cast(Any, framework),
                device=device_name(framework, self.settings.device),
            )
            if self.settings.device != "cpu":  # choosing a route takes as long as a GPU's count
                cm.update(*self.batch(framework))
                cm.reset()
                assert_on(framework, cm.to_state().witness, self.settings.device)
            self.settings.finished(framework, _counters(cm))
            return cm

        name = f"cmcore, {framework}{'' if kernel == 'auto' else f', {kernel}'}{suffix}"
        contender = self.accumulating(
            name, framework, make, lambda cm: cm.to_numpy(), lambda cm: _counters(cm)
        )
        contender.environment = {"CMCORE_KERNEL": kernel}
        return contender

    def ours(self) -> Iterator[Contender]:
        yield from map(self.cmcore, self.settings.frameworks)
        if self.settings.has_triton:
            yield self.cmcore("torch", "portable")

    def eager_functional(self) -> Contender:
        def run(state: Any) -> Any:
            batch = self.batch("numpy")
            for _ in range(self.repeats):
                state = cmcore.functional.update(state, *batch)
            return state

        return Contender(
            "cmcore, F.update",
            run,
            self.expected,
            lambda state: cmcore.ConfusionMatrix.from_state(state).to_numpy("true"),
            lambda: cmcore.functional.empty(self.classes),
        )

    def one_liners(self, frameworks: Sequence[str] = ("numpy", "torch", "jax")) -> list[Contender]:
        """Unchecked. Narrow labels are widened just enough, and void ones fall off the end."""
        size, cells = self.classes, self.classes**2
        narrowest = "int16" if max(cells, 256 * size) < 2**15 else "int32"

        def index(preds: Any, targets: Any, widen: Callable[[Any], Any]) -> Any:
            preds = preds.argmax(1) if self.has_scores else preds
            return ((widen(targets) if targets.itemsize < 4 else targets) * size + preds).ravel()

        def contender(framework: str) -> Contender:
            count: Callable[..., Any]
            if framework == "numpy":
                name = "np.bincount"

                def count(*batch: Any) -> Any:
                    cell = index(batch[0], batch[1], lambda x: x.astype(narrowest))
                    return np.bincount(cell, minlength=cells)
            elif framework == "torch":
                import torch

                name = "torch.bincount"

                def count(*batch: Any) -> Any:
                    cell = index(batch[0], batch[1], lambda x: x.to(getattr(torch, narrowest)))
                    return torch.bincount(cell, minlength=cells)
            else:
                import jax

                name = "jitted jnp.bincount"
                count = jax.jit(
                    lambda p, t: jax.numpy.bincount(index(p, t, jax.numpy.int32), length=cells)
                )
            batch = self.batch(framework)

            def run(_: None) -> Any:
                total = count(*batch)
                for _again in range(1, self.repeats):
                    total += count(*batch)
                return self.settings.finished(framework, total)

            return Contender(
                f"one-liner: {'argmax + ' * self.has_scores}{name}",
                run,
                self.expected,
                lambda counts: on_host(counts)[:cells].reshape(size, size),
            )

        return [contender(framework) for framework in frameworks if self.settings.has(framework)]

    def torchmetrics(self, validate: bool = True) -> Iterator[Contender]:
        if self.settings.has("torchmetrics"):
            from torchmetrics.classification import MulticlassConfusionMatrix

            def make() -> Any:
                metric = MulticlassConfusionMatrix(self.classes, self.ignore_index, None, validate)
                return metric.to(self.settings.device)

            name = f"torchmetrics, {'defaults' if validate else 'validate_args=False'}"
            yield self.accumulating(name, "torch", make, lambda metric: on_host(metric.compute()))

    def torcheval(self) -> Iterator[Contender]:
        is_flat_and_wide = self.labels[1].ndim == 1 and self.labels[1].dtype == np.int64
        if self.settings.has("torcheval") and self.ignore_index is None and is_flat_and_wide:
            from torcheval.metrics import MulticlassConfusionMatrix

            contender = self.accumulating(
                "torcheval",
                "torch",
                lambda: MulticlassConfusionMatrix(self.classes, device=self.settings.device),
                lambda metric: on_host(metric.compute()),
            )
            contender.tolerance = 1e-6  # it counts in float32
            yield contender

    def tensorflow(self) -> Iterator[Contender]:
        if not self.settings.has("keras") or self.has_scores or self.ignore_index is not None:
            return
        os.environ["KERAS_BACKEND"] = "tensorflow"
        import keras
        import tensorflow as tf

        preds, targets = self.batch("tensorflow")

        def count(_: None) -> Any:
            matrix = tf.math.confusion_matrix(targets, preds, self.classes)
            return self.settings.finished("tensorflow", matrix)

        def update(metric: Any) -> Any:
            metric.update_state(targets, preds)
            return self.settings.finished("tensorflow", metric.total_cm)

        yield Contender("tf.math.confusion_matrix", count, self.expected)
        yield Contender(
            "Keras MeanIoU",
            update,
            self.expected,
            set_up=lambda: keras.metrics.MeanIoU(self.classes),
        )

    def sklearn(self) -> Iterator[Contender]:
        if self.settings.has("sklearn") and not self.has_scores and self.ignore_index is None:
            from sklearn.metrics import confusion_matrix

            preds, targets = self.labels
            seen = np.flatnonzero(self.expected.sum(0) + self.expected.sum(1))
            expected = self.expected[np.ix_(seen, seen)]
            yield Contender("scikit-learn", lambda _: confusion_matrix(targets, preds), expected)

    def python_loop(self) -> Iterator[Contender]:
        def count(_: None) -> Any:
            matrix = np.zeros((self.classes, self.classes), np.int64)
            for pred, target in zip(*self.labels, strict=True):
                matrix[target, pred] += 1
            return matrix

        if (
            self.samples <= _LONGEST_PYTHON_LOOP
            and not self.has_scores
            and self.settings.device == "cpu"
        ):
            yield Contender("Python loop", count, self.expected)


def _counters(cm: Any) -> Any:
    """Its own arrays, to wait for: `to_state` would add a copy to the time."""
    return cm._holder.store.held

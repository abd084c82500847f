"""Races of PyTorch on CUDA against torchmetrics without its checks."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np

from benchmarks.data import Settings, labels, on_host
from benchmarks.harness import Contender, Race, Target
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, TopK

if TYPE_CHECKING:
    from benchmarks.gpu_batches import Batch

_UPDATES = 24
_PAST_THE_CACHE = 200_000_000  # bytes; an H100 keeps 50 MB
_PEER = "torchmetrics, validate_args=False"


def headline(settings: Settings) -> Iterator[Race]:
    if settings.has_triton:
        from benchmarks.gpu_batches import HEADLINE

        yield from _races(settings, HEADLINE)


def neighbours(settings: Settings) -> Iterator[Race]:
    if settings.has_triton:
        from benchmarks.gpu_batches import NEIGHBOURS

        yield from _races(settings, NEIGHBOURS)


def _races(settings: Settings, batches: Mapping[str, Any]) -> Iterator[Race]:
    from benchmarks.gpu_batches import Maker

    for title, make in batches.items():
        yield _race(settings, title, make(Maker(settings.device, settings.shrink)))


def _race(settings: Settings, title: str, batch: Batch) -> Race:
    """The portable path gives the answer that the kernel and the peer are held to."""
    updates = max(_UPDATES // settings.shrink, 1)
    copies = min(-(-_PAST_THE_CACHE // batch.input_bytes), updates)
    pairs = [(batch.preds.clone(), batch.targets.clone()) for _ in range(copies)]

    def warm(make: Callable[[], Any]) -> Any:
        (accumulator := make()).update(*pairs[0], **batch.others)
        accumulator.reset()
        return settings.finished("torch", accumulator)

    def run(accumulator: Any) -> Any:
        for pair in itertools.islice(itertools.cycle(pairs), updates):
            accumulator.update(*pair, **batch.others)
        return settings.finished("torch", accumulator)

    def counts(cm: Any) -> Any:
        return on_host(cm.to_state().words[0][:-1])

    ours = functools.partial(warm, functools.partial(batch.kind, **batch.options))
    with mock.patch.dict(os.environ, CMCORE_KERNEL="portable"):
        right = run(ours())
    contenders = [
        Contender(name, run, counts(right), counts, ours, environment={"CMCORE_KERNEL": kernel})
        for name, kernel in (("cmcore", "triton"), ("cmcore, portable", "portable"))
    ]
    if settings.has("torchmetrics") and (peer := _peer(batch, right)) is not None:
        make = functools.partial(warm, lambda: peer[0]().to(settings.device))
        contenders.append(Contender(_PEER, run, on_host(peer[2]), peer[1], make, tolerance=1e-4))
    title = f"{updates} updates of {title}"
    samples, input_bytes = updates * batch.targets.numel(), updates * batch.input_bytes
    return Race(title, contenders, [Target("cmcore", _PEER, 5)], samples, input_bytes)


def _peer(batch: Batch, right: Any) -> tuple[Callable[[], Any], Callable[[Any], Any], Any] | None:
    """Its maker, its reader and its right answer; None if torchmetrics has no such count."""
    from torchmetrics import classification as peers

    def maker(kind: Any, *arguments: Any, **options: Any) -> Any:
        return functools.partial(kind, *arguments, validate_args=False, **options)

    def computed(metric: Any) -> Any:
        return on_host(metric.compute())

    options, size = batch.options, len(right.labels)
    if batch.others or options.get("one_hot"):
        return None
    if batch.kind is TopK or options.get("store") == "classwise":
        # For each class, it would take a dense matrix: 131 GB for a vocabulary.
        k = 5 if batch.kind is TopK else 1
        return maker(peers.MulticlassAccuracy, size, k, "micro"), computed, right.accuracy()
    if batch.kind is MultilabelConfusionMatrix:
        cells = np.stack([on_host(x) for x in (right.tn, right.fp, right.fn, right.tp)], axis=1)
        return maker(peers.MultilabelConfusionMatrix, size), computed, cells.reshape(-1, 2, 2)
    if batch.kind is ThresholdSweep:
        return None  # it compares each score with each threshold, which takes tens of GB
    make = maker(peers.MulticlassConfusionMatrix, size, options.get("ignore_index"))
    return make, computed, right.to_numpy("true")


def reads(settings: Settings) -> Iterator[Race]:
    if settings.has_triton and settings.has("torchmetrics"):
        for classes in (19, 1000):
            yield _reads(settings, classes, max(200 // settings.shrink, 2))


def _reads(settings: Settings, classes: int, repeats: int) -> Race:
    from torchmetrics.classification import MulticlassF1Score

    preds, targets = (settings.native("torch", x) for x in labels(2**16, classes))
    cm = ConfusionMatrix(classes)
    peer = MulticlassF1Score(classes, validate_args=False, compute_with_cache=False)
    for accumulator in (cm, peer.to(settings.device)):
        accumulator.update(preds, targets)
    expected = cm.to("numpy").f1(average="macro")

    def contender(name: str, read: Callable[[], Any]) -> Contender:
        return Contender(
            name, lambda _: [float(read()) for _ in range(repeats)][-1], expected, tolerance=1e-5
        )

    contenders = [
        contender("cmcore", lambda: cm.f1(average="macro")),
        contender(_PEER, peer.compute),
    ]
    return Race(f"{repeats} reads of macro F1, K={classes}", contenders, [Target("cmcore", _PEER)])

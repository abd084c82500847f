"""The large batches that the CUDA kernel is measured on. They are made where they will be used."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from benchmarks.data import VOID
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, TopK

_RUN = 256  # pixels of one class


@dataclass
class Batch:
    kind: Any
    options: dict[str, Any]
    preds: torch.Tensor
    targets: torch.Tensor
    others: dict[str, torch.Tensor] = field(default_factory=dict)

    @property
    def input_bytes(self) -> int:
        return sum(x.nbytes for x in (self.preds, self.targets, *self.others.values()))


class Maker:
    """Four in five predictions are right, unless a batch says otherwise."""

    def __init__(self, device: str, shrink: int = 1) -> None:
        self._device, self._shrink = device, shrink
        torch.manual_seed(0)

    def _shrunk(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        longest = shape.index(max(shape))
        return tuple(max(n // self._shrink, 3) if i == longest else n for i, n in enumerate(shape))

    def _random(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, device=self._device)

    def _pairs(self, shape: tuple[int, ...], classes: int, right: float = 0.8) -> Any:
        preds, targets = (torch.randint(classes, shape, device=self._device) for _ in range(2))
        return torch.where(self._random(*shape) < right, targets, preds), targets

    def labels(self, classes: int, is_hot: bool = False, **options: Any) -> Batch:
        [size] = self._shrunk((2**25,))
        preds, targets = self._pairs((size,), classes)
        if is_hot:
            is_rare = self._random(size) < 0.05
            preds, targets = preds * is_rare, targets * is_rare
        others = {"weights": (self._random(size) * 8).floor() / 4} if "weighted" in options else {}
        return Batch(ConfusionMatrix, {"num_classes": classes, **options}, preds, targets, others)

    def pixels(self, classes: int, run: int = _RUN) -> Batch:
        [size] = self._shrunk((2**25,))
        preds, targets = self._pairs((math.ceil(size / run),), classes)
        targets = torch.where(self._random(len(targets)) < 0.05, VOID, targets)
        preds, targets = (
            x[:, None].expand(-1, run).to(torch.uint8).flatten() for x in (preds, targets)
        )
        return Batch(
            ConfusionMatrix, {"num_classes": classes, "ignore_index": VOID}, preds, targets
        )

    def scores(
        self,
        shape: tuple[int, ...],
        dtype: Any = torch.float32,
        channels_last: bool = False,
        kind: Any = ConfusionMatrix,
        **options: Any,
    ) -> Batch:
        classes, samples = shape[1], self._shrunk((shape[0], *shape[2:]))
        preds, targets = self._pairs(samples, classes)
        scores = (self._random(samples[0], classes, *samples[1:]) / 2).scatter_(
            1, preds[:, None], 0.75
        )
        if channels_last:
            scores = scores.contiguous(memory_format=torch.channels_last)
        if options.get("one_hot"):
            targets = torch.zeros_like(scores).scatter_(1, targets[:, None], 1)
        others = {}
        if "groups" in options:
            others["group"] = torch.arange(len(targets), device=self._device) % options["groups"]
        return Batch(kind, {"num_classes": classes, **options}, scores.to(dtype), targets, others)

    def tags(self, kind: Any = MultilabelConfusionMatrix, **options: Any) -> Batch:
        shape = self._shrunk((2**18, 80))[0], 80
        return Batch(kind, options, self._random(*shape), (self._random(*shape) < 0.1).int())

    def binary(self, **options: Any) -> Batch:
        [size] = self._shrunk((2**25,))
        return Batch(ThresholdSweep, options, self._random(size), self._pairs((size,), 2)[1])


_IMAGES, _LOGITS = (8, 19, 512, 1024), {"dtype": torch.bfloat16, "store": "classwise"}
HEADLINE: dict[str, Callable[[Maker], Batch]] = {
    "2^25 int64 labels, K=19": lambda make: make.labels(19),
    "2^25 int64 labels, K=32": lambda make: make.labels(32),
    "2^25 int64 labels, K=100": lambda make: make.labels(100),
    "2^25 int64 labels, K=1000": lambda make: make.labels(1000),
    "2^25 uint8 pixels, K=19": lambda make: make.pixels(19),
    "scores (50000, 1000)": lambda make: make.scores((50_000, 1000)),
    "scores (8, 19, 512, 1024)": lambda make: make.scores(_IMAGES),
    "scores (8, 19, 512, 1024), channels last": lambda make: make.scores(
        _IMAGES, channels_last=True
    ),
    "scores (2^22, 10)": lambda make: make.scores((2**22, 10)),
    "multilabel (2^18, 80)": lambda make: make.tags(num_labels=80, threshold=0.5),
    "bfloat16 logits (4096, 128000)": lambda make: make.scores((4096, 128_000), **_LOGITS),
    "bfloat16 logits (64, 128000)": lambda make: make.scores((64, 128_000), **_LOGITS),
}
NEIGHBOURS: dict[str, Callable[[Maker], Batch]] = {
    "int64 labels, K=2": lambda make: make.labels(2),
    "int64 labels, K=1000, 95% in one cell": lambda make: make.labels(1000, is_hot=True),
    "int64 labels, K=19, weighted": lambda make: make.labels(19, weighted=True),
    "int64 labels, K=1000, weighted": lambda make: make.labels(1000, weighted=True),
    "int64 labels, K=1000, classwise": lambda make: make.labels(1000, store="classwise"),
    "uint8 pixels, K=19, no runs": lambda make: make.pixels(19, run=1),
    "uint8 pixels, K=150": lambda make: make.pixels(150),
    "scores (2^24, 2)": lambda make: make.scores((2**24, 2)),
    "scores (2^20, 32)": lambda make: make.scores((2**20, 32)),
    "scores (2^19, 100)": lambda make: make.scores((2**19, 100)),
    "bfloat16 (8, 19, 512, 1024), 8 groups": lambda make: make.scores(
        _IMAGES, torch.bfloat16, groups=8
    ),
    "bfloat16 (8, 19, 512, 1024), channels last": lambda make: make.scores(
        _IMAGES, torch.bfloat16, True
    ),
    "bfloat16 logits (4096, 50257)": lambda make: make.scores((4096, 50_257), **_LOGITS),
    "one-hot (50000, 1000)": lambda make: make.scores((50_000, 1000), one_hot=True),
    "top-5 (50000, 1000)": lambda make: make.scores((50_000, 1000), kind=TopK),
    "101 thresholds, 2^25 scores": lambda make: make.binary(thresholds=101),
    "101 thresholds, (2^22, 10)": lambda make: make.scores(
        (2**22, 10), kind=ThresholdSweep, thresholds=101
    ),
    "101 thresholds, multilabel (2^18, 80)": lambda make: make.tags(
        ThresholdSweep, thresholds=101, num_classes=80, multilabel=True
    ),
}
BATCHES = HEADLINE | NEIGHBOURS

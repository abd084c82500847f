"""A sampler and a module for PyTorch's evaluation loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._counting.holder import Holder
from cmcore._display.reports.by_class import DEFAULT_METRICS
from cmcore._display.reports.figures import Metrics
from cmcore._model.classes import Labels

__all__ = ["ConfusionMatrixModule", "EvalSampler"]


class EvalSampler(DistributedSampler):
    """Gives each sample to exactly one rank, in order, where `DistributedSampler` repeats some.

    Ranks may then run different numbers of batches, so the loop must not communicate. Lightning
    keeps this sampler, since it is a `DistributedSampler`.
    """

    def __init__(
        self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None
    ) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            if (num_replicas is None) != (rank is None):
                raise ValueError("without a process group, give both num_replicas and rank")
            if num_replicas is None:
                num_replicas, rank = 1, 0
        super().__init__(dataset, num_replicas, rank, shuffle=False)
        self.num_samples, self.total_size = len(self), len(dataset)

    def _indices(self) -> range:
        return range(self.rank, len(self.dataset), self.num_replicas)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())


class ConfusionMatrixModule(torch.nn.Module):
    """A `ConfusionMatrix`, as `.cm`, that follows its parent module from device to device.

    The counts are not buffers, so `.half()` cannot round them and DDP cannot overwrite them.
    They are in the module's `state_dict` only if `persistent`. The other arguments are those of
    `ConfusionMatrix`.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        persistent: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.cm = ConfusionMatrix(num_classes, labels, framework="torch", **options)
        self.persistent = persistent

    def forward(self, preds: Any, targets: Any, **batch: Any) -> None:
        self.cm.update(preds, targets, **batch)

    def update(self, preds: Any, targets: Any, **batch: Any) -> None:
        """Counts a batch, as `ConfusionMatrix.update` does."""
        self.cm.update(preds, targets, **batch)

    def all_reduce(self, group: Any = None) -> ConfusionMatrix:
        """The sum over all ranks, each of which must call this."""
        return self.cm.all_reduce(group)

    def compute(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        *,
        prefix: str = "",
        per_class: bool = True,
        group: Any = None,
    ) -> dict[str, float]:
        """The report of the sum over all ranks, for a logger. Each rank must call this."""
        return (
            self.all_reduce(group).report(metrics).to_dict(prefix, safe=True, per_class=per_class)
        )

    def reset(self) -> None:
        """Sets all counts to zero."""
        self.cm.reset()

    def extra_repr(self) -> str:
        return f"num_classes={self.cm.num_classes}"

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        # `fn` may cast as well as move, so it is shown an empty tensor in place of the counts.
        backend, device = self.cm._holder.location()
        probe = torch.empty(
            0, dtype=torch.int64, device=device if backend.name == "torch" else None
        )
        wanted = fn(probe).device
        if probe.is_meta and wanted != probe.device:  # it has no counts to take along
            self.cm = self.cm._over(Holder(self.cm._spec, "torch", wanted))
        elif wanted != probe.device:
            self.cm = self.cm.to("torch", wanted)
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        if self.persistent:
            destination[prefix + "cm"] = self.cm.state_dict()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        *_: Any,
    ) -> None:
        if prefix + "cm" in state_dict:
            self.cm.load_state_dict(state_dict[prefix + "cm"])
        elif self.persistent:
            missing_keys.append(prefix + "cm")

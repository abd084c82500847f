"""A sampler and a module for PyTorch's evaluation loops."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from cmcore._core.options import check_choice
from cmcore._kinds.base import Accumulator
from cmcore._kinds.logged import LoggedAverage
from cmcore.metrics._calls import Metrics, as_list

__all__ = ["EvalSampler", "MetricModule"]

_SAVER = struct.Struct("<qq")  # before a checkpoint's counts: whose they are, of how many ranks


class EvalSampler(DistributedSampler):
    """Gives each sample to exactly one rank, where `DistributedSampler` repeats some.

    Each rank has one stretch of the data, so that after `all_reduce` a sample's default id is its
    index. Ranks may run different numbers of batches, so the loop must not communicate. Lightning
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
        size, ranks = len(self.dataset), self.num_replicas
        start, end = (-(-size * x // ranks) for x in (self.rank, self.rank + 1))
        return range(start, end)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())


class MetricModule(torch.nn.Module):
    """Any accumulator as a module, for a PyTorch loop. It counts in a copy of it, `.cm`.

    The counts follow the parent module, or else the first batch, to a device. They are not buffers,
    so `.half()` cannot round them and DDP cannot overwrite them. For Lightning, which would average
    the batches' figures, see `as_torchmetrics`.

    Args:
        metrics: as in `ConfusionMatrix.figures`, and so is `average`.
        persistent: True puts this rank's counts in the `state_dict`, for this rank to load. "sum"
            puts the sum over all ranks there, each of which must then call `state_dict`; any
            number of ranks can resume from that.

    >>> import torch
    >>> module = MetricModule(ConfusionMatrix(3), ["accuracy"])
    >>> float(module(torch.tensor([0, 1]), torch.tensor([0, 2]))["accuracy"])
    0.5
    """

    # Loaded before there was a process group, so perhaps by every rank: a state dict of `cm`.
    _loaded_alone: dict[str, Any] | None = None
    _is_of_unknown_rank = False  # whether its counts came from a checkpoint that does not say
    _before_meta: Any = None  # the counts, while a stand-in without values is on that device

    def __init__(
        self,
        accumulator: Accumulator,
        metrics: Metrics | None = None,
        persistent: bool | Literal["sum"] = False,
        *,
        average: LoggedAverage = "auto",
    ) -> None:
        super().__init__()
        if not isinstance(accumulator, Accumulator):
            raise TypeError(
                f"MetricModule wraps an accumulator, such as TopK(10), not {accumulator!r}"
            )
        check_choice("persistent", persistent, (False, True, "sum"))
        is_in_torch = isinstance(accumulator.device, torch.device)
        self.cm: Any = accumulator.to("torch", accumulator.device if is_in_torch else "cpu")
        self.metrics = metrics if isinstance(metrics, Mapping | None) else tuple(as_list(metrics))
        self.persistent, self.average = persistent, average
        accumulator.figures(self.metrics, average=average)  # refuses now what cannot be logged

    def forward(self, preds: Any, targets: Any, **batch: Any) -> Any:
        """Counts a batch, and gives its own figures as a dict of tensors.

        It does not wait for a GPU, so there the figures of a batch with invalid samples are NaN.
        """
        self._prepare_for(preds)
        return self.cm.step(preds, targets, self.metrics, average=self.average, **batch)

    def update(self, preds: Any, targets: Any, **batch: Any) -> None:
        """Only counts a batch, as the accumulator's `update` does."""
        self._prepare_for(preds)
        self.cm.update(preds, targets, **batch)

    def _prepare_for(self, preds: Any) -> None:
        if self._loaded_alone is not None:
            self._keep_loaded_counts_once()
        # FSDP moves parameters itself, and never tells a module that has none.
        if isinstance(preds, torch.Tensor) and not preds.is_cpu and self.device.type == "cpu":
            self._move_to(preds.device)

    @property
    def device(self) -> torch.device:
        """Where the counts are."""
        return torch.device(self.cm.device)

    def _move_to(self, device: torch.device) -> None:
        counts = self.cm if self._before_meta is None else self._before_meta
        self._before_meta = counts if device.type == "meta" else None
        self.cm = counts.to("torch", device)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        # `fn` may cast as well as move, so it is shown an empty tensor in place of the counts.
        probe = torch.empty(0, dtype=torch.int64, device=self.device)
        if (wanted := fn(probe).device) != probe.device and wanted.type != "meta":
            self._move_to(wanted)
        return super()._apply(fn, recurse)

    def all_reduce(self, group: Any = None) -> Any:
        """An accumulator with the sum over all ranks, each of which must call this."""
        return self._own_counts().all_reduce(group)

    def _own_counts(self) -> Any:
        """Those that no other rank has."""
        if self._is_of_unknown_rank and _rank_and_ranks()[1] > 1:
            raise RuntimeError(
                "the loaded checkpoint does not say which rank's counts it has, so the sum might "
                "hold them once for each rank; call reset() after loading it, or if each rank "
                "loaded its own, sum with module.cm.all_reduce()"
            )
        self._keep_loaded_counts_once()
        return self.cm

    def compute(self, *, prefix: str = "", group: Any = None) -> dict[str, float]:
        """The figures since the last reset, of the sum over all ranks. Each must call this."""
        figures = self.all_reduce(group).to("numpy").figures(self.metrics, average=self.average)
        return {prefix + key: float(x) for key, x in figures.items()}

    def reset(self) -> None:
        """Sets all counts to zero."""
        self._loaded_alone, self._is_of_unknown_rank = None, False
        self.cm.reset()

    def extra_repr(self) -> str:
        return f"{self.cm!r}, metrics={self.metrics!r}, average={self.average!r}"

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__({"metrics": (), "average": "macro"} | fields)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        """As one tensor of bytes, which every format of checkpoints can hold."""
        if not self.persistent:
            return
        self._keep_loaded_counts_once()
        counts, saver = self.cm, _rank_and_ranks()
        if self.persistent == "sum":  # invalid samples are saved too, for the next read to report
            counts, saver = self._own_counts().copy(on_invalid="skip").all_reduce(), (0, 1)
        saved = bytearray(_SAVER.pack(*saver) + counts.to_bytes())
        destination[prefix + "cm"] = torch.frombuffer(saved, dtype=torch.uint8).to(self.device)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        *_: Any,
    ) -> None:
        saved = state_dict.get(prefix + "cm")
        if isinstance(saved, torch.Tensor):
            data = saved.to("cpu", torch.uint8).numpy().tobytes()
            self._resume(data[_SAVER.size :], _SAVER.unpack_from(data))
        elif saved is not None:  # up to version 3
            self._resume(saved, state_dict.get(prefix + "cm_rank"))
        elif self.persistent:
            missing_keys.append(prefix + "cm")

    def _resume(self, counts: dict[str, Any] | bytes, saved_by: Sequence[int] | None) -> None:
        (rank, ranks), loaded = _rank_and_ranks(), self.cm.to("numpy")
        loaded.load_state_dict(counts)
        has_counts = bool(loaded.invalid or loaded.ignored or loaded.total)
        is_whole = saved_by is not None and saved_by[1] == 1
        if saved_by is not None and not is_whole and [rank, ranks] != [*saved_by] and has_counts:
            if not self.persistent:
                return
            raise RuntimeError(
                f"this checkpoint has only the counts of rank {saved_by[0]} of {saved_by[1]}, and "
                f'this is rank {rank} of {ranks}. Save with persistent="sum", or load each rank\'s '
                "own checkpoint after init_process_group; or load it with persistent=False, which "
                "leaves those counts out"
            )
        self.cm.load_state_dict(counts)
        self._is_of_unknown_rank = has_counts and saved_by is None
        self._loaded_alone = self.cm.state_dict() if is_whole and has_counts else None
        self._keep_loaded_counts_once()

    def _keep_loaded_counts_once(self) -> None:
        """Counts that are a whole sum stay with rank 0."""
        loaded, (rank, ranks) = self._loaded_alone, _rank_and_ranks()
        if loaded is not None and ranks > 1:
            if rank and self.cm.state_dict() != loaded:
                raise RuntimeError(
                    "samples were added to a checkpoint's counts before init_process_group, so "
                    "the sum would hold those counts once for each rank; load it after that call"
                )
            self._loaded_alone = None
            if rank:
                self.cm.reset()


def _rank_and_ranks() -> tuple[int, int]:
    is_running = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if is_running else (0, 1)


def __getattr__(name: str) -> type[MetricModule]:
    """For pickles, which may name the class that earlier releases had for a matrix."""
    if name == "ConfusionMatrixModule":
        return MetricModule
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

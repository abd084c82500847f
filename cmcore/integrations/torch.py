"""A sampler and a module for PyTorch's evaluation loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from cmcore._core import stored
from cmcore._core.arrays import Array
from cmcore._core.cells import Cells
from cmcore._core.options import check_choice
from cmcore._core.spec import Spec, changed
from cmcore._engine.holder import Holder
from cmcore._kinds.base import Accumulator
from cmcore.metrics._calls import LoggedMetrics, Metrics
from cmcore.metrics._define import Average
from cmcore.metrics._outcomes import summary_of

__all__ = ["EvalSampler", "MetricModule"]

_FEW_CELLS = 2**12  # beyond which a batch's own counts are only the diagonal and the margins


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


class MetricModule(torch.nn.Module):
    """Any accumulator as a module, for a training loop. It counts in a copy of it, `.cm`.

    The counts follow the parent module from device to device. They are not buffers, so `.half()`
    cannot round them and DDP cannot overwrite them.

    Args:
        metrics: names, functions of `Outcomes`, or a mapping from keys to those. By default
            accuracy and F1, or what suits the kind of count.
        average: for metrics by class. By default the positive class's of two classes, micro for
            boxes and spans, and otherwise macro.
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
    _batch: Any = None  # counts one batch at a time

    def __init__(
        self,
        accumulator: Accumulator,
        metrics: Metrics | None = None,
        persistent: bool | Literal["sum"] = False,
        *,
        average: Average = None,
    ) -> None:
        super().__init__()
        if not isinstance(accumulator, Accumulator):
            raise TypeError(
                f"MetricModule wraps an accumulator, such as TopK(10), not {accumulator!r}"
            )
        check_choice("persistent", persistent, (False, True, "sum"))
        backend, device = accumulator._holder.location()
        self.cm: Any = accumulator.to("torch", device if backend.name == "torch" else None)
        self.persistent, spec = persistent, self.cm._holder.options
        self.average = average or spec.kind.usual_average(spec)
        self.metrics = spec.kind.logged if metrics is None else metrics
        self._logged = LoggedMetrics(spec, self.metrics, self.average)

    def forward(self, preds: Any, targets: Any, **batch: Any) -> Any:
        """Counts a batch, and gives its own figures as a dict of tensors.

        It does not wait for a GPU, so there the figures of a batch with invalid samples are NaN.
        """
        self.update(preds, targets, **batch)
        if not self._logged.calls:
            return {}
        if self._batch is None:
            holder = Holder(self._batch_spec(), "torch", self.cm._holder.location()[1])
            self._batch = self.cm._over(holder)
        holder = self._batch._holder
        holder.router.learn(self.cm._holder.router.known_axis())
        batch.pop("ids", None)
        if holder.options.groups is None:
            batch.pop("group", None)
        self._batch.reset()
        self._batch.update(preds, targets, **batch)
        figures = holder.measure(self._figures, waits=False)
        return dict(zip(self._logged.calls, figures.unbind(), strict=True))

    def _batch_spec(self) -> Spec:
        spec, changes = self.cm._holder.options, dict[str, Any](keep_samples=False)
        if spec.finds_groups or spec.on_invalid == "raise":  # or a group may get its sample skipped
            changes["groups"] = None
        needs_matrix = any(call.needs_matrix for call in self._logged.calls.values())
        if "catch_all" in spec.arguments and spec.cells > _FEW_CELLS and not needs_matrix:
            changes["store"] = "classwise"
        return changed(spec, **changes)

    def _figures(self, spec: Spec, cells: Cells) -> Array:
        return cells.ops.xp.stack(self._logged.figures(spec, cells))

    def update(self, preds: Any, targets: Any, **batch: Any) -> None:
        """Only counts a batch, as the accumulator's `update` does."""
        if self._loaded_alone is not None:
            self._keep_loaded_counts_once()
        self.cm.update(preds, targets, **batch)

    def all_reduce(self, group: Any = None) -> Any:
        """An accumulator with the sum over all ranks, each of which must call this."""
        if self._is_of_unknown_rank and _rank_and_ranks()[1] > 1:
            raise RuntimeError(
                "the loaded checkpoint does not say which rank's counts it has, so the sum might "
                "hold them once for each rank; call reset() after loading it, or if each rank "
                "loaded its own, sum with module.cm.all_reduce()"
            )
        self._keep_loaded_counts_once()
        return self.cm.all_reduce(group)

    def compute(self, *, prefix: str = "", group: Any = None) -> dict[str, float]:
        """The figures since the last reset, of the sum over all ranks. Each must call this."""
        with self.all_reduce(group)._holder.reading() as tally:
            # An untrained model's scores lie close together, which must not end its training.
            outcomes, figures = summary_of(tally), []
            for call in self._logged.calls.values():
                if getattr(call.definition, "of_probabilities", False):
                    call = tally.spec.kind.prepared(tally, call)
                figures.append(call.of(outcomes))
        return {prefix + key: float(x) for key, x in zip(self._logged.calls, figures, strict=True)}

    def reset(self) -> None:
        """Sets all counts to zero."""
        self._loaded_alone, self._is_of_unknown_rank = None, False
        self.cm.reset()

    def extra_repr(self) -> str:
        return f"{self.cm!r}, metrics={list(self._logged.calls)}, average={self.average!r}"

    def __getstate__(self) -> dict[str, Any]:
        """So that a pickle names no private class."""
        return {n: x for n, x in super().__getstate__().items() if n not in ("_batch", "_logged")}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__({"metrics": (), "average": "macro"} | fields)
        self._logged = LoggedMetrics(self.cm._holder.options, self.metrics, self.average)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        # `fn` may cast as well as move, so it is shown an empty tensor in place of the counts.
        backend, device = self.cm._holder.location()
        probe = torch.empty(
            0, dtype=torch.int64, device=device if backend.name == "torch" else None
        )
        if (wanted := fn(probe).device) != probe.device:
            self._batch = None
            if probe.is_meta:  # it has no counts to take along
                self.cm = self.cm._over(Holder(self.cm._spec, "torch", wanted))
            else:
                self.cm = self.cm.to("torch", wanted)
        return super()._apply(fn, recurse)

    # Checkpoints. Beside the counts they have whose those are: the rank, and of how many.

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        if self.persistent:
            self._keep_loaded_counts_once()
            is_sum = self.persistent == "sum"
            destination[prefix + "cm"] = (self.all_reduce() if is_sum else self.cm).state_dict()
            destination[prefix + "cm_rank"] = [0, 1] if is_sum else list(_rank_and_ranks())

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
            self._resume(state_dict[prefix + "cm"], state_dict.get(prefix + "cm_rank"))
        elif self.persistent:
            missing_keys.append(prefix + "cm")

    def _resume(self, counts: dict[str, Any], saved_by: list[int] | None) -> None:
        (rank, ranks), tally = _rank_and_ranks(), stored.from_dict(counts)
        has_counts = tally.cells.amounts.any() or tally.sides.any()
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
        self.cm._holder.replace(tally)
        self._batch, self._is_of_unknown_rank = None, bool(has_counts) and saved_by is None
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

"""An accumulator's figures as `torchmetrics.Metric` objects, which Lightning logs and resets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
import torchmetrics

from cmcore._kinds.base import Accumulator
from cmcore._kinds.logged import LoggedAverage
from cmcore.integrations.torch import MetricModule
from cmcore.metrics._calls import Metrics

__all__ = ["Collection", "Member", "SharedCounts", "as_torchmetrics"]


def as_torchmetrics(
    accumulator: Accumulator,
    metrics: Metrics | None = None,
    *,
    average: LoggedAverage = "auto",
    prefix: str | None = None,
    postfix: str | None = None,
    persistent: bool | Literal["sum"] = False,
) -> Collection:
    """A `MetricCollection` whose members share one copy of `accumulator`.

    A batch is counted once for all of them, and `compute` sums over the ranks. `metrics` and
    `average` are as in `ConfusionMatrix.figures`, and `persistent` is as in `MetricModule`.
    Lightning does not reset what a checkpoint brings, so with `persistent`, call `reset()` at each
    epoch's first batch.

    >>> import torch
    >>> metrics = as_torchmetrics(ConfusionMatrix(3), ["accuracy"], prefix="val/")
    >>> metrics.update(torch.tensor([0, 1]), torch.tensor([0, 2]))
    >>> float(metrics.compute()["val/accuracy"])
    0.5
    """
    shared = SharedCounts(MetricModule(accumulator, metrics, persistent, average=average))
    members = {key: Member(shared, key) for key in shared.keys}
    return Collection(members, prefix=prefix, postfix=postfix, compute_groups=False)


class SharedCounts:
    """Lets members act as if each had its own counts. The first to be asked works for all."""

    def __init__(self, module: MetricModule) -> None:
        self.module = module
        self.keys = list(module.cm.figures(module.metrics, average=module.average))
        self.has_counts = False
        self._batch: dict[str, Any] = {}  # the last one, until every member has been given it
        self._given: set[str] = set()  # the members that have been
        self._of_batch: dict[str, torch.Tensor] = {}
        self._unread: dict[str, float] = {}  # of the last sum over ranks
        self._reset: set[str] = set()  # members that are reset, while others may still be read

    def count(self, key: str, batch: dict[str, Any], needs_figure: bool) -> torch.Tensor | None:
        if key in self._given or not self._given:
            self.finish_reset()
            self._given, self._unread, self._of_batch = set(), {}, {}
            if needs_figure:
                self._of_batch = self.module(**batch)
            else:
                self.module.update(**batch)
            self._batch, self.has_counts = batch, True
        elif any(x is not self._batch[name] for name, x in batch.items()):
            raise ValueError(
                f"{key} shares its counts with {min(self._given)}, which was given another batch; "
                "update their collection, or for other data use its clone()"
            )
        elif needs_figure and not self._of_batch:
            raise ValueError(f"{key} shares its counts, so call all members or update them all")
        self._given.add(key)
        if len(self._given) == len(self.keys):
            self._batch, self._given = {}, set()
        return self._of_batch.get(key)

    def compute(self, key: str) -> float:
        if key in self._reset:
            empty = self.module.cm.copy()
            empty.reset()
            return float(empty.figures(self.module.metrics, average=self.module.average)[key])
        if key not in self._unread:
            self._unread = self.module.compute()
        return self._unread.pop(key)

    def reset(self, key: str) -> None:
        self._reset.add(key)
        if len(self._reset) == len(self.keys):
            self.finish_reset()

    def finish_reset(self) -> None:
        if self._reset:
            self.module.reset()
            self.start_over(has_counts=False)

    def start_over(self, has_counts: bool) -> None:
        """For counts that have been replaced."""
        self.has_counts = has_counts
        self._batch, self._given, self._unread, self._reset = {}, set(), {}, set()


class Member(torchmetrics.Metric):
    """One figure of shared counts. After one member's `reset`, all start anew at the next batch."""

    is_differentiable = False
    full_state_update = False

    def __init__(self, shared: SharedCounts, key: str) -> None:
        super().__init__(sync_on_compute=False, compute_with_cache=False)  # `shared` does both
        self.shared, self.key = shared, key

    def update(
        self,
        preds: Any,
        target: Any,
        *,
        mask: Any = None,
        weights: Any = None,
        group: Any = None,
        ids: Any = None,
    ) -> None:
        """Counts a batch as the accumulator does, unless another member just has."""
        self._count(False, preds, target, mask=mask, weights=weights, group=group, ids=ids)

    def forward(self, preds: Any, target: Any, **others: Any) -> Any:
        """As `update`, and gives the batch's own figure."""
        self._forward_cache = self._count(True, preds, target, **others)
        return self._forward_cache

    def _count(self, needs_figure: bool, preds: Any, target: Any, **others: Any) -> Any:
        given = {name: x for name, x in others.items() if x is not None}
        return self.shared.count(
            self.key, {"preds": preds, "targets": target, **given}, needs_figure
        )

    def compute(self) -> torch.Tensor:
        """The figure since the last reset, of the sum over all ranks. Each must call this."""
        return torch.tensor(self.shared.compute(self.key), device=self.device)

    def reset(self) -> None:
        """Sets the counts to zero. Until the next batch, the other members keep their figures."""
        super().reset()
        self.shared.reset(self.key)

    @property
    def cm(self) -> Any:
        """This rank's accumulator."""
        self.shared.finish_reset()
        return self.shared.module.cm

    def all_reduce(self, group: Any = None) -> Any:
        """An accumulator with the sum over all ranks, each of which must call this."""
        self.shared.finish_reset()
        return self.shared.module.all_reduce(group)

    @property
    def update_called(self) -> bool:
        return self.shared.has_counts

    @property
    def device(self) -> torch.device:
        return self.shared.module.device

    def persistent(self, mode: bool | Literal["sum"] = False) -> None:
        """As in `MetricModule`."""
        self.shared.module.persistent = mode

    def extra_repr(self) -> str:
        return f"{self.key} of {self.shared.module.cm!r}"

    def _apply(self, fn: Callable[[Any], Any], *_: Any) -> Member:
        self.shared.module._apply(fn)
        return self

    # The first member stands for all in a checkpoint.

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        if self.key == self.shared.keys[0] and self.shared.module.persistent:
            self.shared.finish_reset()
            self.shared.module.state_dict(destination=destination, prefix=prefix)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        if self.key == self.shared.keys[0]:
            self.shared.module._load_from_state_dict(state_dict, prefix, *others)
            if prefix + "cm" in state_dict:
                self.shared.start_over(has_counts=True)


class Collection(torchmetrics.MetricCollection):
    """What `as_torchmetrics` gives. `add_metrics` takes any other metrics or collections."""

    def forward(self, *batch: Any, **named: Any) -> dict[str, Any]:
        """Counts a batch, and gives its own figures. `log_dict` of those logs the members."""
        return _BatchFigures(super().forward(*batch, **named), dict(self.items()))


class _BatchFigures(dict[str, Any], torchmetrics.MetricCollection):
    """A dict of tensors, of which Lightning would log the mean over batches, as a wrong epoch's F1.

    So it passes for a collection, and gives its members when `log_dict` asks for a collection's.
    """

    _enable_compute_groups = False

    def __init__(self, figures: Any = (), members: Mapping[str, Any] | None = None) -> None:
        dict.__init__(self, figures)
        self._members = members or {}

    def items(self, keep_base: bool | None = None) -> Any:
        if keep_base is None:
            return dict.items(self)
        return [(key, self._members.get(key, x)) for key, x in dict.items(self)]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

"""PyTorch's array operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.compiler import is_compiling

from cmcore._inputs.ops import BatchOps
from cmcore._model.arrays import Array, Device
from cmcore_backends.torch_adapter.constants import kept_constant


class TorchOps(BatchOps):
    def cast(self, x: Array, dtype: Any) -> Array:
        return x.to(dtype)

    def float_dtype(self, like: Array) -> Any:
        return widest_float(like.device)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        if like.is_cuda and not is_compiling():
            return kept_constant(tuple(values), dtype, like.device).get()
        return torch.tensor(values, dtype=dtype, device=like.device)

    def filled(self, x: Array, where: Array, value: float) -> Array:
        return x.masked_fill(where, value)  # torch.where would make a tensor of the value first

    def quotient(self, numerator: Array, denominator: Array, over_zero: float) -> Array:
        return self.filled(numerator / denominator, denominator == 0, over_zero)

    def mean_where(self, x: Array, where: Array, of_none: float) -> Array:
        return self.quotient((x * where).sum(-1), where.sum(-1), of_none)

    def running_sums(self, x: Array) -> Array:
        return x.cumsum(-1)  # array-api-compat's makes torch.compile warn

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        top, position = torch.max(scores, dim=axis)  # NaN wins, so one pass tells both
        return position, top.isnan() if scores.is_floating_point() else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        return torch.bucketize(x.contiguous(), ascending, right=True)

    def clip(self, x: Array, lowest: float, highest: float) -> Array:
        return x.clamp(lowest, highest)  # before 1.14, array-api-compat's waits for the device

    def gather(self, table: Array, index: Array) -> Array:
        # MPS has no torch.take, and indexing by a tensor without axes would wait for its value.
        return table.index_select(0, index.reshape(-1)).reshape(index.shape)

    def pick(self, rows: Array, index: Array) -> Array:
        return rows.gather(-1, index[..., None])[..., 0]

    def count_true(self, flags: Array) -> Array:
        return flags.sum(-1, dtype=torch.int32)


class EagerOps(TorchOps):
    """As few operations and temporaries as can be, since no compiler will fuse them."""

    is_eager = True

    def keep(self, values: Sequence[Any], dtype: Any) -> Callable[[Array], Array]:
        on_device = functools.cache(lambda device: kept_constant(tuple(values), dtype, device))
        return lambda like: on_device(like.device).get()

    def confine(self, numbers: Array, size: int) -> tuple[Array, Array]:
        confined = numbers.clamp(0, size - 1)
        return confined, confined.ne(numbers)

    def add_multiple(self, base: Array, x: Array, factor: int) -> Array:
        return base.add_(x, alpha=factor)

    def overwrite(self, x: Array, where: Array, value: int) -> Array:
        return x.masked_fill_(where, value)


def is_mps(device: Device) -> bool:
    return device is not None and device.type == "mps"


def widest_float(device: Device) -> Any:
    return torch.float32 if is_mps(device) else torch.float64

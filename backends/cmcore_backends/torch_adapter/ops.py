"""PyTorch's array operations."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling

from cmcore._inputs.ops import BatchOps
from cmcore._model.arrays import Array, Device


class TorchOps(BatchOps):
    def cast(self, x: Array, dtype: Any) -> Array:
        return x.to(dtype)

    def float_dtype(self, like: Array) -> Any:
        return widest_float(like.device)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        if like.is_cuda and not is_compiling():
            return _kept_constant(tuple(values), dtype, like.device)
        return torch.tensor(values, dtype=dtype, device=like.device)

    def running_sums(self, x: Array) -> Array:
        return x.cumsum(-1)  # array-api-compat's makes torch.compile warn

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        top, position = torch.max(scores, dim=axis)  # NaN wins, so one pass tells both
        return position, ~top.isnan() if scores.is_floating_point() else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        return torch.bucketize(x.contiguous(), ascending, right=True)

    def clip(self, x: Array, lowest: float, highest: float) -> Array:
        return x.clamp(lowest, highest)  # before 1.14, array-api-compat's waits for the device

    def gather(self, table: Array, index: Array) -> Array:
        return torch.take(table, index)


def widest_float(device: Device) -> Any:
    return torch.float32 if device is not None and device.type == "mps" else torch.float64


@functools.cache
def _kept_constant(values: tuple[Any, ...], dtype: Any, device: Device) -> Array:
    """Copied once and never freed: a CUDA graph cannot record the copy, and keeps the address."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=True)

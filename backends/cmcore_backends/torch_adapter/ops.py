"""PyTorch's array operations, where its tensors are, and how they get elsewhere."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.compiler import is_compiling

from cmcore._core.arrays import Array, Device
from cmcore._engine.backend import Arrays, Glance, Place
from cmcore._engine.values import BatchOps
from cmcore_backends import torch_constants
from cmcore_backends.torch_constants import kept_constant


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


class TorchArrays(Arrays):
    def prepare(self, x: Array) -> Array:
        if x.layout != torch.strided or x.is_nested:
            raise TypeError("sparse and nested tensors are not supported; pass a dense one")
        if type(x) is not torch.Tensor and _is_plain_subclass(x) and not is_compiling():
            x = x.as_subclass(torch.Tensor)
        return x.detach() if x.is_floating_point() else x

    def glance(self, x: Any) -> Glance | None:
        if type(x) is not torch.Tensor:
            if not _is_plain_subclass(x):
                return None
            x = x.as_subclass(torch.Tensor)
        try:
            address, strides = x.data_ptr(), x.stride()
        except RuntimeError:  # it has no plain memory: sparse, nested, or under torch.func
            return None
        if x.is_neg():
            return (x.dtype, x.shape, None, 1, x.device), None
        return (x.dtype, x.shape, strides, x.itemsize, x.device), address

    def place(self, x: Array) -> Place:
        is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
        if is_compiling() or is_wrapped(x) or isinstance(x, torch._subclasses.FakeTensor):
            return Place("torch", x.device, "traced")
        return Place("torch", x.device, "host" if x.is_cpu else "device")

    def find_device(self, device: Any) -> Device:
        return torch.empty(0, device=device).device

    def to_numpy(self, x: Array) -> Array:
        x = self.prepare(x).cpu().resolve_neg()
        if x.is_floating_point() and x.dtype not in (torch.float16, torch.float32, torch.float64):
            x = x.float()
        return np.from_dlpack(x)  # Tensor.numpy would forbid resizing the user's tensor for good

    def move(self, x: Array, device: Device) -> Array:
        if is_compiling():
            return torch.as_tensor(x, device=device)
        if not isinstance(x, torch.Tensor):
            x = torch.from_numpy(np.array(x, x.dtype.newbyteorder("="), order="C"))
        elif x.is_cpu and device is not None and device.type == "cuda" and x.is_pinned():
            x = torch.empty_like(x, pin_memory=False).copy_(x)  # the caller may reuse its buffer
        return x.to(device, non_blocking=x.is_cpu and device is not None and device.type == "cuda")

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        is_too_wide = dtype == np.float64 and widest_float(device) != torch.float64
        return super().holds(dtype, device) and not is_too_wide

    def is_readable(self, x: Array) -> bool:
        if self.place(x).residence == "traced" or x.is_meta:
            return False
        return not self.is_captured(x)

    def is_captured(self, x: Any) -> bool:
        return not is_compiling() and torch_constants.is_capturing(x.device)


def _is_plain_subclass(x: Array) -> bool:
    """As a Parameter is, but not a FakeTensor or a DTensor."""
    return type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__

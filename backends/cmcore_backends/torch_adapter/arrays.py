"""Where PyTorch's tensors are, and how they get elsewhere."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.compiler import is_compiling

from cmcore._backend.arrays import Arrays, Glance, Place
from cmcore._model.arrays import Array, Device
from cmcore_backends.torch_adapter import constants
from cmcore_backends.torch_adapter.ops import widest_float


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
        is_traced = (
            is_compiling()
            or torch._C._functorch.is_functorch_wrapped_tensor(x)
            or isinstance(x, torch._subclasses.FakeTensor)
        )
        return Place("torch", x.device, "traced" if is_traced else "host" if x.is_cpu else "device")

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
        return not is_compiling() and constants.is_capturing(x.device)


def _is_plain_subclass(x: Array) -> bool:
    """As a Parameter is, but not a FakeTensor or a DTensor."""
    return type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__

"""Small tables, copied to a device once, for PyTorch's adapter and the Triton kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from cmcore._core.arrays import Array, Device


class Constant:
    def __init__(self, values: Sequence[Any], dtype: Any, device: Device) -> None:
        if is_capturing(device):  # the copy would not run until the graph is replayed
            raise RuntimeError(
                "cmcore must copy a table to the device, which a CUDA graph cannot record; make "
                "the same call once before the capture, and then reset()"
            )
        self._tensor = send(torch.tensor(values, dtype=dtype, device="cpu"), device)
        self._copied = None
        if has_streams(device):
            self._copied = torch.cuda.current_stream(device).record_event()

    @property
    def is_ready(self) -> bool:
        """Whether any stream may read it, as far as `get` has seen."""
        return self._copied is None

    def get(self) -> Array:
        """The tensor, which the current stream will not read before its copy is done."""
        # A capture allows neither call, and has waited for the whole device before it began.
        if (copied := self._copied) is not None and not torch.cuda.is_current_stream_capturing():
            if copied.query():
                self._copied = None
            else:
                torch.cuda.current_stream(self._tensor.device).wait_event(copied)
        return self._tensor


def kept_constant(values: tuple[Any, ...], dtype: Any, device: Device) -> Constant:
    return (_never_freed if has_streams(device) else Constant)(values, dtype, device)


# A CUDA graph cannot record the copy, and keeps the address.
_never_freed = functools.cache(Constant)


def has_streams(device: Device) -> bool:
    return bool(device.type == "cuda")


def is_capturing(device: Device) -> bool:
    return has_streams(device) and bool(torch.cuda.is_current_stream_capturing())


def raw_getters(device: Device) -> tuple[Callable[[], int | None], Callable[[int], int]]:
    """For the current device's index and its current stream. The public ones take microseconds."""
    if device.type != "cuda":
        return lambda: None, lambda index: 0
    return torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream


def current_stream(device: Device) -> int:
    return raw_getters(device)[1](device.index)


def send(x: Array, device: Device) -> Array:
    """Copies a CPU tensor of cmcore's own without waiting for the device."""
    return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else x.to(device)

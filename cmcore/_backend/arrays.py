"""Where a framework's arrays are, and how they get elsewhere."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from cmcore._model.arrays import Array, Device
from cmcore._model.options import Framework


class Place(NamedTuple):
    framework: Framework
    device: Device  # None while a tracer does not say
    residence: Literal["host", "device", "traced"]
    spans_devices: bool = False
    spans_processes: bool = False


class Layout(NamedTuple):
    """All about an eager array that its route may depend on."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None unless it is plain memory
    stride_unit: int  # in bytes
    device: Device

    @property
    def dtype_name(self) -> str:
        return str(getattr(self.dtype, "name", self.dtype)).removeprefix("torch.")


# A `Layout` as a plain tuple, which is quicker to make; and the buffer or address of plain
# memory.
Glance: TypeAlias = tuple[tuple[Any, ...], Any]


class Arrays(Protocol):
    def prepare(self, x: Any) -> Array:
        """An operand as a plain array, without gradients."""

    def glance(self, x: Any) -> Glance | None:
        """An operand's layout and memory; None if it is traced. Every update calls this."""

    def place(self, x: Array) -> Place: ...

    def find_device(self, device: Any) -> Device:
        """The device that a user's name stands for; the default one for None."""

    def to_numpy(self, x: Array) -> Array:
        """The values on the host, in memory that may be shared with `x`."""

    def move(self, x: Array, device: Device) -> Array:
        """One of this framework's arrays, or a NumPy array that it `holds`, on `device`."""

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        """Whether NumPy data moves to `device` with nothing lost."""
        return dtype.kind in "biuf" and dtype.itemsize <= 8

    def is_captured(self, x: Any) -> bool:
        """Whether eager work on `x` is being recorded in a graph, to run later and often."""
        return False

    def is_readable(self, x: Array) -> bool:
        """Whether Python can look at the values now, if need be by waiting for a device."""
        return self.place(x).residence != "traced"

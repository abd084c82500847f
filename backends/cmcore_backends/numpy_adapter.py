"""NumPy, which also stands for lists, columns and any other array on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmcore._adapter import Adapter, HostView, Residence
from cmcore._arrays import Array, Device
from cmcore._host_readers import read_on_host
from cmcore._locate import Located
from cmcore._readers import Reading
from cmcore._spec import Spec
from cmcore._state import State


class NumpyAdapter(Adapter):
    name = "numpy"

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def residence(self, x: Array) -> Residence:
        return "host"

    def device_of(self, x: Array) -> Device:
        return "cpu"

    def find_device(self, device: Any) -> Device:
        if device not in (None, "cpu"):
            raise ValueError(f"NumPy has no device {device!r}; give framework= as well")
        return "cpu"

    def to_numpy(self, x: Array) -> Array:
        return x

    def move(self, x: Array, device: Device) -> Array:
        return x

    def host_view(self, x: Array) -> HostView | None:
        if type(x) is not np.ndarray:
            x = self.prepare(x)
            if type(x) is not np.ndarray:
                return None
        return (x.dtype, x.shape, x.strides, 1), x

    def prepare(self, x: Any) -> Array:
        if type(x) is np.ndarray:
            return x
        if isinstance(x, np.ma.MaskedArray):
            return x if np.ma.is_masked(x) else np.asarray(x)
        if hasattr(x, "__cuda_array_interface__") or hasattr(x, "__sycl_usm_array_interface__"):
            raise TypeError(
                f"a {type(x).__name__} on an accelerator is not supported, and is not copied "
                "unasked; share it with PyTorch or JAX through from_dlpack"
            )
        array = np.asarray(x)
        if array.dtype.kind in "US" and isinstance(x, list | tuple):
            return np.asarray(x, dtype=object)  # or the numbers among them would turn into text
        if array.dtype == object and array.ndim == 0 and array[()] is x:
            raise TypeError(f"expected an array, a list or a column, not a {type(x).__name__}")
        return array

    def read(self, spec: Spec, operand: int, x: Array, class_axis: int | None) -> Reading:
        if x.dtype.kind == "f" and x.dtype.itemsize > 8:
            x = x.astype(np.float64)
        elif x.dtype.name == "bfloat16":
            x = x.astype(np.float32)
        return read_on_host(self, spec, operand, x, class_axis)

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts = state.words[0] if consume else state.words[0].copy()
        index = np.ravel(located.index)
        amounts = None if located.amounts is None else np.ravel(located.amounts)
        if index.size >= counts.size:
            counts += np.bincount(index, amounts, counts.size)
        else:
            np.add.at(counts, index, 1 if amounts is None else amounts)
        return self.wrap(state.spec, (counts,), state.witness)

    def copy(self, state: State) -> State:
        return self.wrap(state.spec, (state.words[0].copy(),), state.witness.copy())

    def writable(self, state: State) -> Any:
        return state.words[0]


ADAPTER = NumpyAdapter(np)

"""NumPy, which also stands for lists, columns and any other array on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cmcore._core.arrays import Array, Device, HostOps
from cmcore._core.spec import Spec
from cmcore._core.tally import State
from cmcore._engine.backend import Arrays, Backend, Counters, Glance, Keeper, Place, Readout
from cmcore._engine.locate import Located
from cmcore._engine.values import BatchOps

_HOST = Place("numpy", "cpu", "host")


class NumpyOps(HostOps, BatchOps):
    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def keep(self, values: Sequence[Any], dtype: Any) -> Callable[[Array], Array]:
        table = np.asarray(values, dtype)
        return lambda like: table

    def confine(self, numbers: Array, size: int) -> tuple[Array, Array | None]:
        unsigned = np.asarray(numbers).view(np.uint64)  # negative numbers become too large
        return numbers, None if unsigned.max() < size else unsigned >= size

    def add_multiple(self, base: Array, x: Array, factor: int) -> Array:
        total = x * factor
        return np.add(total, base, out=total) if total.shape == base.shape != () else total + base


class NumpyArrays(Arrays):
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
        if array.dtype.kind in "US" and isinstance(x, (list, tuple)):
            return np.asarray(x, dtype=object)  # or the numbers among them would turn into text
        if array.dtype == object and array.ndim == 0 and array[()] is x:
            raise TypeError(f"expected an array, a list or a column, not a {type(x).__name__}")
        return array

    def glance(self, x: Any) -> Glance:
        if type(x) is not np.ndarray:
            x = self.prepare(x)
            if type(x) is not np.ndarray:
                return (x.dtype, x.shape, None, 1, "cpu"), None
        return (x.dtype, x.shape, x.strides, 1, "cpu"), x

    def place(self, x: Array) -> Place:
        return _HOST

    def find_device(self, device: Any) -> Device:
        if device not in (None, "cpu"):
            raise ValueError(f"NumPy has no device {device!r}; give framework= as well")
        return "cpu"

    def to_numpy(self, x: Array) -> Array:
        return x

    def move(self, x: Array, device: Device) -> Array:
        return x


class NumpyCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        return State(spec, words, witness)

    def copy(self, state: State) -> State:
        return self.wrap(state.spec, (state.words[0].copy(),), state.witness.copy())

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts = state.words[0] if consume else state.words[0].copy()
        index = np.ravel(located.index)
        amounts = None if located.amounts is None else np.ravel(located.amounts)
        if index.size >= counts.size:
            counts += np.bincount(index, amounts, counts.size)
        else:
            np.add.at(counts, index, np.int64(1) if amounts is None else amounts)
        return state if consume else self.wrap(state.spec, (counts,), state.witness.copy())

    def merge(self, state: State, other: State, consume: bool) -> State:
        if not consume:
            return super().merge(state, other, consume)
        np.maximum(state.witness, other.witness, out=state.witness)
        np.add(state.words[0], other.words[0], out=state.words[0])
        return state

    def writable(self, state: State) -> Any:
        return state.words[0]


_OPS, _ARRAYS = NumpyOps(np), NumpyArrays()
BACKEND = Backend("numpy", _OPS, _ARRAYS, NumpyCounters(_OPS, _ARRAYS), Readout(_ARRAYS), Keeper())

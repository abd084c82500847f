"""Where JAX's arrays are, and how they get elsewhere."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from cmcore._backend.arrays import Arrays, Glance, Place
from cmcore._model.arrays import Array, Device

_TRACED = Place("jax", None, "traced")


class JaxArrays(Arrays):
    def prepare(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x

    def glance(self, x: Any) -> Glance | None:
        if isinstance(x, jax.core.Tracer):
            return None
        place = self.place(x)
        if place.residence != "host" or place.spans_devices:
            return (x.dtype, x.shape, None, 1, place), None
        array = np.asarray(x)
        return (array.dtype, array.shape, array.strides, 1, place), array

    def place(self, x: Array) -> Place:
        return _TRACED if isinstance(x, jax.core.Tracer) else _place_of_sharding(x.sharding)

    def find_device(self, device: Any) -> Device:
        if not isinstance(device, str):
            return device
        platform, _, number = device.partition(":")
        return jax.local_devices(backend=platform)[int(number or 0)]

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def move(self, x: Array, device: Device) -> Array:
        if isinstance(x, jax.Array):
            if device is None or self.place(x).device in (None, device):
                return x
        else:
            x = np.array(x, x.dtype.newbyteorder("="))  # JAX reads it later; its owner may write
        return jax.device_put(x, device)

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        native = dtype.newbyteorder("=")
        return super().holds(dtype, device) and jax.dtypes.canonicalize_dtype(native) == native


@functools.lru_cache(maxsize=64)
def _place_of_sharding(sharding: Any) -> Place:
    """The device of an array that spans several is a sharding that replicates over them."""
    first, is_spread = next(iter(sharding.device_set)), sharding.num_devices > 1
    is_local = sharding.is_fully_addressable
    return Place(
        "jax",
        NamedSharding(sharding.mesh, PartitionSpec()) if is_spread else first,
        "host" if first.platform == "cpu" and is_local else "device",
        spans_devices=is_spread,
        spans_processes=not is_local,
    )

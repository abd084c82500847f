"""JAX's array operations, where its arrays are, and the meshes that they are sharded over."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from cmcore._core.arrays import Array, Device
from cmcore._engine.backend import Arrays, Glance, Place
from cmcore._engine.values import BatchOps

_TRACED = Place("jax", None, "traced")


class JaxOps(BatchOps):
    def float_dtype(self, like: Array) -> Any:
        return jax.dtypes.canonicalize_dtype(np.float64)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        return jnp.asarray(np.asarray(values, dtype))

    def positions(self, length: int, like: Array) -> Array:
        return jnp.arange(length)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def wide_integer(self) -> tuple[Any, int]:
        return (jnp.int64, 64) if jax.config.jax_enable_x64 else (jnp.int32, 32)

    def fused(self, function: Callable[..., Array], x: Array, *settings: Hashable) -> Array:
        return _jitted(x, function, settings)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _jitted(x: Array, function: Callable[..., Array], settings: tuple[Hashable, ...]) -> Array:
    """Eager operations would each copy their constants to the device."""
    return function(OPS, x, *settings)


OPS = JaxOps(jnp)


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


def mesh_of(tree: Any) -> Any:
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return max(meshes, key=lambda mesh: mesh.size)


def on_any_mesh(function: Callable[..., Any], out_spec: Any, *arguments: Any) -> Any:
    """Explicit mesh axes, the default of jax.make_mesh, refuse plain scatters and gathers."""
    mesh = mesh_of(arguments)
    if not mesh.explicit_axes:
        return function(*arguments)
    with jax.sharding.use_abstract_mesh(mesh):
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=out_spec)
        return automatic(*arguments)

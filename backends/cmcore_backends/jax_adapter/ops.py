"""JAX's array operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cmcore._inputs.ops import BatchOps
from cmcore._model.arrays import Array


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

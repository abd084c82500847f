"""JAX's array operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cmcore._inputs.ops import BatchOps
from cmcore._model.arrays import Array
from cmcore._model.spec import IGNORED, Spec
from cmcore._model.state import no_witness
from cmcore_backends.jax_adapter.meshes import mesh_of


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

    def find_witness(self, spec: Spec, fate: Array, search: Callable[[], Array]) -> Array:
        if mesh_of(fate).size > 1:
            return search()

        # On the CPU the search costs as much as the count. On a GPU a branch waits for the host.
        def only_if_needed() -> Array:
            nothing = functools.partial(jnp.asarray, no_witness(), self.float_dtype(fate))
            return jax.lax.cond(jnp.max(fate, initial=0) > spec.cells + IGNORED, search, nothing)

        return jax.lax.platform_dependent(cpu=only_if_needed, default=search)


OPS = JaxOps(jnp)

"""Reads JAX's two-word counters."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np

from cmcore._backend.counters import Readout
from cmcore._model.arrays import Array, Device
from cmcore._model.state import State
from cmcore_backends.jax_adapter import wide


class JaxReadout(Readout):
    def to_numpy(self, state: State, start: int = 0) -> Array:
        with jax.ensure_compile_time_eval():  # the state may be a constant inside a trace
            words = _tail(state.words, start) if start else state.words
        return wide.join(*jax.device_get(words))

    def shared(self, state: State) -> Array:
        return self.to_numpy(state)

    def exact(self, state: State) -> Array | None:
        counts = self.rounded(state)
        if state.spec.weighted or jax.config.jax_enable_x64:
            return counts
        return state.words[0].astype(jnp.int32) if counts.sum() < 2**30 else None

    def rounded(self, state: State) -> Array:
        return (wide.join if jax.config.jax_enable_x64 else wide.rounded)(*state.words)

    def export(self, counts: Array, device: Device) -> Array:
        if counts.dtype.kind == "i" and not self.arrays.holds(counts.dtype, device):
            if counts.max() >= 2**31:
                raise OverflowError(
                    f"a count of {counts.max():,} does not fit JAX's int32; read exact counts "
                    'with to_numpy(), or from to("numpy")'
                )
            counts = counts.astype(np.int32)
        return self.arrays.move(counts, device)


@functools.partial(jax.jit, static_argnums=1)
def _tail(words: wide.Words, start: int) -> wide.Words:
    return tuple(word[start:] for word in words)

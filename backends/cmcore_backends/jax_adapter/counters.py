"""Counters in JAX, exact whether x64 is on or off. The user's configuration is never changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from cmcore._backend.counters import Counters, Keeper
from cmcore._inputs.locate import Located, locate
from cmcore._inputs.shapes import TARGETS, Arrangement
from cmcore._model.arrays import Array, Device
from cmcore._model.spec import Spec
from cmcore._model.state import State, Tally, no_witness
from cmcore_backends.jax_adapter import wide
from cmcore_backends.jax_adapter.meshes import mesh_of, on_any_mesh
from cmcore_backends.jax_adapter.ops import OPS


class JaxState(State):
    framework = "jax"


class JaxCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        return JaxState(spec, words, witness)

    def empty(self, spec: Spec, device: Device) -> State:
        state: State = _empty(spec)
        return state if device is None else jax.device_put(state, device)

    def upload(self, tally: Tally, device: Device) -> State:
        dtype = OPS.float_dtype(None)
        arrays = (*wide.split(tally.counts, dtype), tally.witness.astype(dtype))
        *words, witness = jax.device_put(arrays, device)
        return self.wrap(tally.spec, tuple(words), witness)

    def copy(self, state: State) -> State:
        new: State = _copy(state)
        return new

    def locate(
        self, spec: Spec, arrangement: Arrangement, with_witness: bool, operands: Sequence[Any]
    ) -> Located:
        located: Located = _locate(spec, arrangement, with_witness, operands)
        return located

    def add(self, state: State, located: Located, consume: bool) -> State:
        if located.index.size > wide.MAX_BATCH:
            raise ValueError(f"in JAX, one batch may add to {wide.MAX_BATCH:,} counters at most")
        add: Callable[[State, Located], State] = _add_in_place if consume else _add
        if isinstance(located.index, jax.Array):
            return add(state, located._replace(has_invalid=None))
        # These indices are ours, not the user's, and a device_put would cost as much as the count.
        with jax.transfer_guard_host_to_device("allow"):
            return add(state, _padded(located, state))

    def merge(self, state: State, other: State, consume: bool) -> State:
        new: State = (_merge_in_place if consume else _merge)(state, other.words, other.witness)
        return new

    def accept(self, state: State, x: Array) -> State | None:
        if isinstance(x, jax.core.Tracer) or isinstance(state.witness, jax.core.Tracer):
            return state
        mine, theirs = state.witness.sharding.device_set, x.sharding.device_set
        if mine < theirs and x.is_fully_addressable:
            return jax.device_put(state, self.arrays.place(x).device)  # type: ignore[no-any-return]
        if theirs <= mine:
            return state
        if mine < theirs and not wide.join(*jax.device_get(state.words)).any():
            return self.empty(state.spec, self.arrays.place(x).device)
        return None


class JaxKeeper(Keeper):
    def check_holdable(self, state: State) -> None:
        if isinstance(state.witness, jax.core.Tracer):
            raise TypeError(
                "an accumulator cannot change under jax.jit or another JAX transformation; "
                "carry a state through the step with cmcore.functional"
            )


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _locate(spec: Spec, arrangement: Arrangement, with_witness: bool, operands: Any) -> Any:
    sharded = jax.typeof(jax.tree.leaves(operands[TARGETS])[0]).sharding.spec
    by_sample = PartitionSpec(
        *(
            sharded[axis] if axis is not None and axis < len(sharded) else None
            for axis in arrangement.target.axes
        )
    )
    out_spec = Located(
        by_sample,
        by_sample if spec.weighted else None,
        PartitionSpec() if with_witness else None,
        PartitionSpec() if spec.on_invalid == "raise" and not with_witness else None,
    )
    function = functools.partial(locate, OPS, spec, arrangement, with_witness)
    return on_any_mesh(function, out_spec, operands)


@functools.partial(jax.jit, static_argnums=0)
def _empty(spec: Spec) -> State:
    dtype = OPS.float_dtype(None)
    words = tuple(jnp.zeros(spec.bins, dtype if spec.weighted else jnp.uint32) for _ in range(2))
    return JaxState(spec, words, jnp.asarray(no_witness(), dtype))


def _added(state: State, located: Located) -> Any:
    mesh = mesh_of(located)
    whole_table = located.index.size >= state.spec.bins or (mesh.size > 1 and not mesh.manual_axes)

    def add(state: State, located: Located) -> State:
        words = wide.scatter(state.words, located.index, located.amounts, whole_table)
        witness = state.witness
        if located.witness is not None:
            witness = jnp.maximum(witness, located.witness.astype(witness.dtype))
        return JaxState(state.spec, words, witness)

    return on_any_mesh(add, PartitionSpec(), state, located)


def _merged(state: State, words: wide.Words, witness: Array) -> State:
    witness = jnp.maximum(state.witness, witness)
    return JaxState(state.spec, wide.add_words(state.words, words), witness)


_copy = jax.jit(functools.partial(jax.tree.map, jnp.copy))
_add, _add_in_place = jax.jit(_added), jax.jit(_added, donate_argnums=0)
_merge, _merge_in_place = jax.jit(_merged), jax.jit(_merged, donate_argnums=0)


def _padded(located: Located, state: State) -> Located:
    """Host indices, padded to a power of two so that ragged batches compile a few times only."""
    size = located.index.size
    index = np.full(max(64, 1 << (size - 1).bit_length()), state.spec.bins, np.int32)
    index[:size] = located.index.ravel()
    amounts = None
    if located.amounts is not None:
        amounts = np.zeros(index.size, state.witness.dtype)
        amounts[:size] = located.amounts.ravel()
    return Located(index, amounts)

"""Counters in JAX, exact whether x64 is on or off. The user's configuration is never changed.

No state is donated: an interrupt would find it gone before its successor is held.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from cmcore._core.arrays import Array, Device
from cmcore._core.combining import check_combinable, spec_for_loading
from cmcore._core.spec import Spec, spec_from_text
from cmcore._core.tally import State, Tally, no_witness
from cmcore._engine.backend import Count, Counted, Counters, Keeper, Readout, Task
from cmcore._engine.locate import Located, Locator, Record, has_invalid, witness_of
from cmcore._engine.shapes import PREDS
from cmcore_backends.compiled_steps import fewest_values
from cmcore_backends.jax_adapter import kernel_call, wide
from cmcore_backends.jax_adapter.arrays import OPS, mesh_of, on_any_mesh
from cmcore_backends.spread import spread_for

_current_trace = getattr(jax.extend.core, "find_top_trace", None) or jax.core.find_top_trace


_copy = jax.jit(functools.partial(jax.tree.map, jnp.copy))

LEAVES = ("low", "high", "witness")


class JaxState(State):
    framework = "jax"

    def __init__(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> None:
        super().__init__(spec, words, witness)
        tell_flax(JaxState)


class JaxCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        return JaxState(spec, words, witness)

    def empty(self, spec: Spec, device: Device) -> State:
        state: State = _empty(spec)
        return state if device is None else jax.device_put(state, device)

    def upload(self, tally: Tally, device: Device) -> State:
        dtype = OPS.float_dtype(None)
        if tally.spec.weighted:
            self.check_weights(tally.counts)
        arrays = (*wide.split(tally.counts, dtype), tally.witness.astype(dtype))
        *words, witness = jax.device_put(arrays, device)
        return self.wrap(tally.spec, tuple(words), witness)

    def copy(self, state: State) -> State:
        new: State = _copy(state)
        return new

    def plan(self, task: Task) -> Count:
        def count(state: State, operands: Sequence[Any]) -> Counted | None:
            if task.refuses:
                is_spoilt = _has_invalid(task, operands)
                if self.arrays.is_readable(is_spoilt) and is_spoilt:
                    return None
            new: Counted
            if task.records:
                new = _record(task, operands)
            elif _suits_kernel(task, state, operands):
                *words, witness = kernel_call.totals(task, operands, _totals)
                new = _merge(state, tuple(words), witness)
            else:
                new = _count(task, state, operands)
            return new

        def record(state: State, operands: Sequence[Any]) -> Counted | None:
            with jax.enable_x64(True):  # for this thread and call alone: codes may pass 32 bits
                return count(state, operands)

        return record if task.records else count

    def add(self, state: State, located: Located, consume: bool) -> State:
        if located.amounts is not None:
            self.check_weights(located.amounts)
        # These indices are ours, not the user's, and a device_put would cost as much as the count.
        with jax.transfer_guard_host_to_device("allow"):
            new: State = _add(state, _padded(located, state))
        return new

    def merge(self, state: State, other: State, consume: bool) -> State:
        new: State = _merge(state, other.words, other.witness)
        return new

    def check_weights(self, weights: Array) -> None:
        limits = np.finfo(OPS.float_dtype(None))
        if weights.dtype.itemsize <= limits.dtype.itemsize or weights.dtype.kind != "f":
            return
        usable = weights[(weights > 0) & (weights < np.inf)]
        if usable.size and not float(limits.tiny) <= usable.min() <= usable.max() <= float(
            limits.max
        ):
            raise OverflowError(
                f"weights from {usable.min():.3g} to {usable.max():.3g} do not fit JAX's float32; "
                'scale them, enable x64, or count with framework="numpy"'
            )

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
    stages = True

    def is_tracing(self) -> bool:
        return type(_current_trace(())).__name__ != "EvalTrace"

    def eagerly(self) -> Any:
        return jax.ensure_compile_time_eval()

    def check_holdable(self, state: State) -> None:
        if isinstance(state.witness, jax.core.Tracer):
            raise TypeError(
                "an accumulator cannot change under jax.jit or another JAX transformation; "
                "carry a state through the step with cmcore.functional"
            )


def _suits_kernel(task: Task, state: State, operands: Sequence[Any]) -> bool:
    fewest, size = fewest_values(task), operands[PREDS].size if task.dtypes[PREDS] else None
    if fewest is None or not task.is_traced or jax.default_backend() != "cpu":
        return False
    is_large = isinstance(size, int) and fewest <= size <= wide.MAX_BATCH  # a symbol is exported
    return is_large and mesh_of((state, operands)).empty


def _totals(task: Task, operands: Sequence[Any]) -> list[Array]:
    alone = _count(task, _empty(task.spec), operands)
    return [*alone.words, alone.witness]


def _locate(task: Task, operands: Sequence[Any]) -> Located:
    return Locator(OPS, task.spec, task.arrangement, task.dtypes).locate(operands)


@functools.partial(jax.jit, static_argnums=0)
def _has_invalid(task: Task, operands: Sequence[Any]) -> Array:
    def find(operands: Sequence[Any]) -> Array:
        return jnp.asarray(has_invalid(OPS, task.spec, _locate(task, operands)))

    return on_any_mesh(find, PartitionSpec(), operands)


@functools.partial(jax.jit, static_argnums=0)
def _record(task: Task, operands: Sequence[Any]) -> Any:
    def record(operands: Sequence[Any]) -> Record:
        locator = Locator(OPS, task.spec, task.arrangement, task.dtypes)
        located = locator.locate(operands)
        return locator.record(located, _witness(task.spec, located) if located.suspects else None)

    return on_any_mesh(record, PartitionSpec(), operands)


def _counted(task: Task, state: State, operands: Sequence[Any]) -> Any:
    mesh = mesh_of(operands)
    is_sharded = mesh.size > 1 and not mesh.manual_axes

    def count(state: State, operands: Sequence[Any]) -> State:
        return _added(state, _locate(task, operands), is_sharded)

    return on_any_mesh(count, PartitionSpec(), state, operands)


@functools.partial(jax.jit, static_argnums=0)
def _empty(spec: Spec) -> State:
    dtype = OPS.float_dtype(None)
    words = tuple(
        jnp.zeros(spec.counters, dtype if spec.weighted else jnp.uint32) for _ in range(2)
    )
    return JaxState(spec, words, jnp.asarray(no_witness(), dtype))


def _added(state: State, located: Located, is_sharded: bool = False) -> State:
    spec, witness = state.spec, state.witness
    if located.index.size > wide.MAX_BATCH:
        raise ValueError(f"in JAX, one batch may add to {wide.MAX_BATCH:,} counters at most")
    index, amounts = located.index, located.amounts
    if is_sharded or index.size >= spec.counters:
        words = wide.add_to_all(state.words, index, amounts, spread_for(spec, index.size))
    else:
        words = wide.add_to_some(state.words, index, amounts)
    if located.suspects:
        witness = jnp.maximum(witness, _witness(spec, located).astype(witness.dtype))
    return JaxState(spec, words, witness)


def _added_from_host(state: State, located: Located) -> Any:
    return on_any_mesh(_added, PartitionSpec(), state, located)


def _witness(spec: Spec, located: Located) -> Array:
    search = functools.partial(witness_of, OPS, spec, located)
    if mesh_of(located.fate).size > 1:
        return search()

    # On the CPU the search costs as much as the count. On a GPU a branch waits for the host.
    def only_if_needed() -> Array:
        nothing = functools.partial(jnp.asarray, no_witness(), OPS.float_dtype(None))
        return jax.lax.cond(has_invalid(OPS, spec, located), search, nothing)

    return jax.lax.platform_dependent(cpu=only_if_needed, default=search)


def _merged(state: State, words: wide.Words, witness: Array) -> State:
    witness = jnp.maximum(state.witness, witness)
    return JaxState(state.spec, wide.add_words(state.words, words), witness)


_count = jax.jit(_counted, static_argnums=0)
_add, _merge = jax.jit(_added_from_host), jax.jit(_merged)


def _padded(located: Located, state: State) -> Located:
    """Host indices, padded to a power of two so that ragged batches compile a few times only."""
    size = located.index.size
    index = np.full(max(64, 1 << (size - 1).bit_length()), state.spec.counters, np.int32)
    index[:size] = located.index.ravel()
    amounts = None
    if located.amounts is not None:
        amounts = np.zeros(index.size, state.witness.dtype)
        amounts[:size] = located.amounts.ravel()
    return Located(index, amounts)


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


def tell_flax(kind: Any) -> None:
    register = getattr(sys.modules.get("flax.serialization"), "register_serialization_state", None)
    if register is not None:
        _register(register, kind)


@functools.cache
def _register(register: Any, kind: Any) -> None:
    register(kind, _to_dict, _from_dict)


def _to_dict(state: State) -> dict[str, Any]:
    leaves = dict(zip(LEAVES, (*state.words, state.witness), strict=True))
    return {"options": state.spec.text, **leaves}


def _from_dict(like: State, stored: dict[str, Any]) -> State:
    spec = spec_from_text(stored["options"])
    check_combinable(spec_for_loading(like.spec, spec), spec)
    low, high, witness = (jnp.asarray(stored[name]) for name in LEAVES)
    return type(like)(like.spec if spec == like.spec else spec, (low, high), witness)

"""JAX, exact whether x64 is on or off. The user's configuration is never changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from cmcore._adapter import Adapter, Residence
from cmcore._arrays import Array, Device
from cmcore._locate import Located, locate
from cmcore._outcomes import Outcomes
from cmcore._shapes import TARGETS, Arrangement
from cmcore._spec import IGNORED, Spec
from cmcore._state import State, Tally, no_witness
from cmcore_backends import jax_counters as counters


class JaxState(State):
    pass


class JaxAdapter(Adapter):
    name = "jax"
    state_type = JaxState

    def float_dtype(self, like: Array) -> Any:
        return jax.dtypes.canonicalize_dtype(np.float64)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        return jnp.asarray(np.asarray(values, dtype))

    def positions(self, length: int, like: Array) -> Array:
        return jnp.arange(length)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def residence(self, x: Array) -> Residence:
        if isinstance(x, jax.core.Tracer):
            return "traced"
        is_cpu = next(iter(x.sharding.device_set)).platform == "cpu"
        return "host" if is_cpu and x.is_fully_addressable else "device"

    def host_view(self, x: Array) -> Any:
        if isinstance(x, jax.core.Tracer) or x.sharding.num_devices > 1:
            return None
        return super().host_view(x)

    def device_of(self, x: Array) -> Device:
        """A device, a sharding that replicates over several, or None while tracing."""
        if isinstance(x, jax.core.Tracer):
            return None
        if x.sharding.num_devices == 1:
            return next(iter(x.sharding.device_set))
        return NamedSharding(x.sharding.mesh, PartitionSpec())

    def find_device(self, device: Any) -> Device:
        if not isinstance(device, str):
            return device
        platform, _, number = device.partition(":")
        return jax.local_devices(backend=platform)[int(number or 0)]

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def move(self, x: Array, device: Device) -> Array:
        if isinstance(x, jax.Array):
            if device is None or self.device_of(x) in (None, device):
                return x
        else:
            x = np.array(x, x.dtype.newbyteorder("="))  # JAX reads it later; its owner may write
        return jax.device_put(x, device)

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        native = dtype.newbyteorder("=")
        return super().holds(dtype, device) and jax.dtypes.canonicalize_dtype(native) == native

    def wide_integer(self) -> tuple[Any, int]:
        return (jnp.int64, 64) if jax.config.jax_enable_x64 else (jnp.int32, 32)

    def prepare(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x

    def find_witness(self, spec: Spec, fate: Array, search: Callable[[], Array]) -> Array:
        if _mesh_of(fate).size > 1:
            return search()

        # On the CPU the search costs as much as the count. On a GPU a branch waits for the host.
        def only_if_needed() -> Array:
            nothing = functools.partial(jnp.asarray, no_witness(), self.float_dtype(fate))
            return jax.lax.cond(jnp.max(fate, initial=0) > spec.cells + IGNORED, search, nothing)

        return jax.lax.platform_dependent(cpu=only_if_needed, default=search)

    def locate(
        self, spec: Spec, arrangement: Arrangement, with_witness: bool, operands: Sequence[Any]
    ) -> Located:
        located: Located = _locate(spec, arrangement, with_witness, operands)
        return located

    def has_invalid(self, spec: Spec, index: Array) -> Array:
        return _has_invalid(self, spec, index)

    def upload(self, tally: Tally, device: Device) -> State:
        dtype = self.float_dtype(None)
        arrays = (*counters.split(tally.counts, dtype), tally.witness.astype(dtype))
        *words, witness = jax.device_put(arrays, device)
        return self.wrap(tally.spec, tuple(words), witness)

    def empty(self, spec: Spec, device: Device) -> State:
        state: State = _empty(spec)
        return state if device is None else jax.device_put(state, device)

    def counts_to_numpy(self, state: State, start: int = 0) -> Array:
        with jax.ensure_compile_time_eval():  # the state may be a constant inside a trace
            words = _tail(state.words, start) if start else state.words
        return counters.join(*jax.device_get(words))

    def exact_counts(self, state: State) -> Array | None:
        counts = self.rounded_counts(state)
        if state.spec.weighted or jax.config.jax_enable_x64:
            return counts
        return state.words[0].astype(jnp.int32) if counts.sum() < 2**30 else None

    def rounded_counts(self, state: State) -> Array:
        return (counters.join if jax.config.jax_enable_x64 else counters.rounded)(*state.words)

    def export(self, counts: Array, device: Device) -> Array:
        if counts.dtype.kind == "i" and not self.holds(counts.dtype, device):
            if counts.max() >= 2**31:
                raise OverflowError(
                    f"a count of {counts.max():,} does not fit JAX's int32; read exact counts "
                    'with to_numpy(), or from to("numpy")'
                )
            counts = counts.astype(np.int32)
        return self.move(counts, device)

    def add(self, state: State, located: Located, consume: bool) -> State:
        if located.index.size > counters.MAX_BATCH:
            raise ValueError(
                f"in JAX, one batch may add to {counters.MAX_BATCH:,} counters at most"
            )
        add: Callable[[State, Located], State] = _add_in_place if consume else _add
        if isinstance(located.index, jax.Array):
            return add(state, located)
        # These indices are ours, not the user's, and a device_put would cost as much as the count.
        with jax.transfer_guard_host_to_device("allow"):
            return add(state, _padded(located, state))

    def merge(self, state: State, other: State, consume: bool) -> State:
        new: State = (_merge_in_place if consume else _merge)(state, other.words, other.witness)
        return new

    def copy(self, state: State) -> State:
        new: State = _copy(state)
        return new

    def accept(self, state: State, x: Array) -> State | None:
        if isinstance(x, jax.core.Tracer) or isinstance(state.witness, jax.core.Tracer):
            return state
        mine, theirs = state.witness.sharding.device_set, x.sharding.device_set
        if mine < theirs and x.is_fully_addressable:
            return jax.device_put(state, self.device_of(x))  # type: ignore[no-any-return]
        if theirs <= mine:
            return state
        if mine < theirs and not self.counts_to_numpy(state).any():
            return self.empty(state.spec, self.device_of(x))
        return None

    def spans_devices(self, x: Array) -> bool:
        return not isinstance(x, jax.core.Tracer) and x.sharding.num_devices > 1

    def spans_processes(self, x: Array) -> bool:
        return not isinstance(x, jax.core.Tracer) and not x.is_fully_addressable

    def check_holdable(self, state: State) -> None:
        if isinstance(state.witness, jax.core.Tracer):
            raise TypeError(
                "an accumulator cannot change under jax.jit or another JAX transformation; "
                "carry a state through the step with cmcore.functional"
            )

    def is_distributed(self) -> bool:
        return bool(jax.distributed.is_initialized() and jax.process_count() > 1)

    def all_gather_bytes(self, data: bytes, group: Any) -> list[bytes]:
        gathered = multihost_utils.process_allgather(np.frombuffer(data, np.uint32))
        return [row.tobytes() for row in np.asarray(gathered)]

    def all_reduce(self, state: State, group: Any) -> State:
        from cmcore_backends.numpy_adapter import ADAPTER as host

        tally = state.adapter.download(state)
        counts, witness = (
            # As bytes, since JAX would narrow 64-bit numbers without a word.
            [np.frombuffer(data, x.dtype) for data in self.all_gather_bytes(x.tobytes(), group)]
            for x in (tally.counts, tally.witness)
        )
        return host.upload(Tally(state.spec, np.sum(counts, 0), np.max(witness, 0)), "cpu")

    def all_reduce_in_step(self, state: State, over: Any) -> State:
        if over is None:
            raise TypeError("all_reduce needs the name of a mapped axis for a JAX state")
        witness = jax.lax.pmax(state.witness, over)
        return self.wrap(state.spec, counters.psum(state.words, over), witness)


ADAPTER = JaxAdapter(jnp)

jax.tree_util.register_pytree_node(
    JaxState,
    lambda state: ((*state.words, state.witness), state.spec),
    lambda spec, leaves: ADAPTER.wrap(spec, tuple(leaves[:-1]), leaves[-1]),
)
jax.tree_util.register_dataclass(
    Outcomes,
    data_fields=["tp", "fp", "fn", "tn", "included", "matrix"],
    meta_fields=["classes", "exclusive", "rows"],
)


def _mesh_of(tree: Any) -> Any:
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return max(meshes, key=lambda mesh: mesh.size)


def _on_any_mesh(function: Callable[..., Any], out_spec: Any, *arguments: Any) -> Any:
    """Explicit mesh axes, the default of jax.make_mesh, refuse plain scatters and gathers."""
    mesh = _mesh_of(arguments)
    if not mesh.explicit_axes:
        return function(*arguments)
    with jax.sharding.use_abstract_mesh(mesh):
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=out_spec)
        return automatic(*arguments)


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
        by_sample, by_sample if spec.weighted else None, PartitionSpec() if with_witness else None
    )
    function = functools.partial(locate, ADAPTER, spec, arrangement, with_witness)
    return _on_any_mesh(function, out_spec, operands)


@functools.partial(jax.jit, static_argnums=0)
def _empty(spec: Spec) -> State:
    dtype = ADAPTER.float_dtype(None)
    words = tuple(jnp.zeros(spec.bins, dtype if spec.weighted else jnp.uint32) for _ in range(2))
    return ADAPTER.wrap(spec, words, jnp.asarray(no_witness(), dtype))


@functools.partial(jax.jit, static_argnums=1)
def _tail(words: counters.Words, start: int) -> counters.Words:
    return tuple(word[start:] for word in words)


def _added(state: State, located: Located) -> Any:
    mesh = _mesh_of(located)
    whole_table = located.index.size >= state.spec.bins or (mesh.size > 1 and not mesh.manual_axes)

    def add(state: State, located: Located) -> State:
        words = counters.scatter(state.words, located.index, located.amounts, whole_table)
        witness = state.witness
        if located.witness is not None:
            witness = jnp.maximum(witness, located.witness.astype(witness.dtype))
        return ADAPTER.wrap(state.spec, words, witness)

    return _on_any_mesh(add, PartitionSpec(), state, located)


def _merged(state: State, words: counters.Words, witness: Array) -> State:
    witness = jnp.maximum(state.witness, witness)
    return ADAPTER.wrap(state.spec, counters.add_words(state.words, words), witness)


_has_invalid = jax.jit(Adapter.has_invalid, static_argnums=(0, 1))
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

"""TensorFlow. A functional state is a composite of tensors; an accumulator holds variables."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from cmcore._adapter import Adapter, Residence
from cmcore._arrays import Array, Device
from cmcore._locate import Located
from cmcore._readers import Reading
from cmcore._shapes import PREDS, TARGETS
from cmcore._spec import Spec, spec_from_text
from cmcore._state import State
from cmcore_backends import tensorflow_namespace

_SMALL_TABLE = 2**12  # where a graph does not know its batch size, this many bins are cheap to add
_spec_from_text = functools.lru_cache(maxsize=256)(spec_from_text)


class TensorFlowState(tf.experimental.ExtensionType):
    """Stands in for `State`, as a value that TensorFlow can pass through graphs."""

    __name__ = "cmcore.State"
    options: str
    counts: tf.Tensor
    witness: tf.Tensor

    @property
    def adapter(self) -> Adapter:
        return ADAPTER

    @property
    def spec(self) -> Spec:
        return _spec_from_text(self.options)

    @property
    def words(self) -> tuple[Array, ...]:
        return (self.counts,)


class ByIdentity(tf.types.experimental.TraceType):
    """An accumulator as an argument of `tf.function`: equal counts must not share a trace."""

    def __init__(self, accumulator: object) -> None:
        self._reference, self._id = weakref.ref(accumulator), id(accumulator)

    def is_subtype_of(self, other: object) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Sequence[object]) -> ByIdentity | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: object) -> object:
        return self._reference()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and self._reference is other._reference

    def __hash__(self) -> int:
        return self._id


class TensorFlowAdapter(Adapter):
    name = "tensorflow"

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        return tf.constant(values, dtype)

    def positions(self, length: int, like: Array) -> Array:
        return self.xp.arange(length)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def residence(self, x: Array) -> Residence:
        if not tf.executing_eagerly():
            return "traced"
        return "host" if ":CPU:" in _local(x).device else "device"

    def device_of(self, x: Array) -> Device:
        return _local(x).device or None

    def find_device(self, device: Any) -> Device:
        return getattr(device, "name", device)

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def move(self, x: Array, device: Device) -> Array:
        if not tf.is_tensor(x):
            x = np.array(x, x.dtype.newbyteorder("="))  # a tensor may share memory with its source
        with tf.device(device):
            return tf.identity(x)

    def prepare(self, x: Array) -> Array:
        x = tf.convert_to_tensor(x)
        if x.shape.rank is None:
            raise ValueError("cmcore needs each tensor's rank; give it with tf.ensure_shape")
        if x.dtype == tf.string and not tf.executing_eagerly():
            raise TypeError(
                "text labels cannot be traced; look them up first, as with StringLookup"
            )
        return x

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        if not scores.dtype.is_floating:
            return super().argmax(scores, axis)
        # tf.argmax cannot tell -inf from the lowest finite score.
        is_top = scores == tf.reduce_max(scores, axis, keepdims=True)
        return tf.argmax(is_top, axis), ~tf.reduce_any(tf.math.is_nan(scores), axis)

    def gather(self, table: Array, index: Array) -> Array:
        return tf.gather(table, index)

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        # XLA drops assertions, but a broadcast that cannot be made fails everywhere.
        leading = {
            o: next(x for x in (r.valid, r.ignored, r.value) if x is not None)
            for o, r in readings.items()
        }
        if all(x.shape.is_fully_defined() for x in leading.values()):
            return readings

        def fitted(x: Array, like: Array) -> Array:
            if x is None or len(x.shape) != len(like.shape):
                return x
            return tf.broadcast_to(x, tf.shape(like))

        return {
            operand: Reading(
                *(fitted(x, leading[PREDS if operand == TARGETS else TARGETS]) for x in reading)
            )
            for operand, reading in readings.items()
        }

    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        if isinstance(witness, tf.Variable):
            return State(self, spec, words, witness)
        return cast(State, TensorFlowState(spec.text, words[0], witness))

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts, bins = _local(state.words[0]), state.spec.bins
        if isinstance(located.index, np.ndarray | np.generic):
            size = located.index.size
            index = located.index.reshape(-1, 1)
            amounts = (
                np.ones(size, np.int64) if located.amounts is None else located.amounts.ravel()
            )
        else:
            size = located.index.shape.num_elements()
            index = tf.reshape(located.index, [-1, 1])
            amounts = tf.ones_like(located.index) if located.amounts is None else located.amounts
            amounts = tf.reshape(amounts, [-1])

        is_held = isinstance(counts, tf.Variable)
        if bins <= (_SMALL_TABLE if size is None else size // 8):
            totals = tf.math.unsorted_segment_sum(amounts, index[:, 0], bins)
            counts = counts.assign_add(totals, read_value=False) if is_held else counts + totals
        elif is_held:  # of the scatters, only this one locks out other threads
            tf.raw_ops.ResourceScatterNdAdd(ref=counts.handle, indices=index, updates=amounts)
        else:
            counts = tf.tensor_scatter_nd_add(counts, index, amounts)
        return self._with(state, counts, located.witness)

    def merge(self, state: State, other: State, consume: bool) -> State:
        counts = _local(state.words[0])
        if isinstance(counts, tf.Variable):
            counts.assign_add(other.words[0], read_value=False)
        else:
            counts = counts + other.words[0]
        return self._with(state, counts, other.witness)

    def _with(self, state: State, counts: Array, seen: Array | None) -> State:
        witness = _local(state.witness)
        if not isinstance(witness, tf.Variable):
            witness = witness if seen is None else tf.maximum(witness, seen)
            return self.wrap(state.spec, (counts,), witness)
        if seen is not None:
            witness.assign(tf.maximum(witness, seen), read_value=False)
        return state

    def copy(self, state: State) -> State:
        return state  # tensors never change

    def accept(self, state: State, x: Array) -> State | None:
        return super().accept(state, x) if tf.executing_eagerly() else state

    def hold(self, make: Callable[[], State]) -> State:
        with tf.init_scope():
            state = make()
            is_replicated = tf.distribute.has_strategy()
            options = {
                "synchronization": tf.VariableSynchronization.ON_READ,
                "aggregation": tf.VariableAggregation.SUM,
            }
            with tf.device(None if is_replicated else state.witness.device):
                counts, witness = (
                    tf.Variable(x, trainable=False, **(options if is_replicated else {}))
                    for x in (state.words[0], state.witness)
                )
            held = self.wrap(state.spec, (counts,), witness)
            return self.assign(held, state) if is_replicated else held

    def value(self, held: State) -> State:
        counts = [part.read_value() for part in _parts(held.words[0])]
        witness = functools.reduce(tf.maximum, [part.read_value() for part in _parts(held.witness)])
        return self.wrap(held.spec, (functools.reduce(tf.add, counts),), witness)

    def assign(self, held: State, new: State) -> State:
        # Part by part: assigning to the whole would divide the integers among the replicas.
        for number, part in enumerate(_parts(held.words[0])):
            part.assign(new.words[0] if number == 0 else tf.zeros_like(new.words[0]))
        for part in _parts(held.witness):
            part.assign(new.witness)
        return held

    def all_reduce_in_step(self, state: State, over: Any) -> State:
        context = tf.distribute.get_replica_context()
        if context is None:
            raise TypeError("all_reduce needs a replica context: call it inside strategy.run")
        witness = tf.reduce_max(context.all_gather(state.witness[None], axis=0), axis=0)
        return self.wrap(state.spec, (context.all_reduce("SUM", state.words[0]),), witness)


def _parts(variable: Array) -> Sequence[Array]:
    """The plain variables behind one that a strategy has replicated."""
    if isinstance(variable, tf.distribute.DistributedValues):
        return cast(Sequence[Array], variable.values)
    return [variable]


def _local(x: Array) -> Array:
    """The part of a replicated variable that this replica adds to; the first outside a step."""
    if not isinstance(x, tf.distribute.DistributedValues):
        return x
    context = tf.distribute.get_replica_context()
    replica = 0 if context is None else int(tf.get_static_value(context.replica_id_in_sync_group))
    return x.values[replica % len(x.values)]


ADAPTER = TensorFlowAdapter(tensorflow_namespace)

"""Counters in TensorFlow: a composite of tensors, or variables where an accumulator holds them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from cmcore._core.arrays import Array
from cmcore._core.options import Framework
from cmcore._core.spec import Spec, spec_from_text
from cmcore._core.tally import State, no_witness
from cmcore._engine.backend import Counters, Keeper
from cmcore._engine.locate import Located, has_invalid, witness_of
from cmcore_backends.spread import Spread, spread_for
from cmcore_backends.tensorflow_adapter.arrays import local_part, parts

_SMALL_TABLE = 2**12  # where a graph does not know its batch size, this many bins are cheap to add
_USUAL_BATCH, _WORTH_A_BRANCH = 2**18, 2**14
_spec_from_text = functools.lru_cache(maxsize=256)(spec_from_text)


class TensorFlowState(tf.experimental.ExtensionType):
    """Stands in for `State`, as a value that TensorFlow can pass through graphs."""

    __name__ = "cmcore.State"
    options: str
    counts: tf.Tensor
    witness: tf.Tensor

    @property
    def framework(self) -> Framework:
        return "tensorflow"

    @property
    def spec(self) -> Spec:
        return _spec_from_text(self.options)

    @property
    def words(self) -> tuple[Array, ...]:
        return (self.counts,)

    def __reduce__(self) -> tuple[Any, ...]:
        return State.__reduce__(cast(State, self))


class VariableState(State):
    framework = "tensorflow"


class TensorFlowCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        if isinstance(witness, tf.Variable):
            return VariableState(spec, words, witness)
        return cast(State, TensorFlowState(spec.text, words[0], witness))

    def copy(self, state: State) -> State:
        return state  # tensors never change

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts, bins = local_part(state.words[0]), state.spec.counters
        if isinstance(located.index, (np.ndarray, np.generic)):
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
        spread = spread_for(state.spec, size or _USUAL_BATCH) if _sees_gpu() else None
        if bins <= (_SMALL_TABLE if size is None else size if spread else size // 8):
            totals = self._totals(index, amounts if state.spec.weighted else None, bins, spread)
            counts = counts.assign_add(totals, read_value=False) if is_held else counts + totals
        elif is_held:  # of the scatters, only this one locks out other threads
            tf.raw_ops.ResourceScatterNdAdd(ref=counts.handle, indices=index, updates=amounts)
        else:
            counts = tf.tensor_scatter_nd_add(counts, index, amounts)
        return self._with(state, counts, self._witness(state.spec, located, size))

    def _witness(self, spec: Spec, located: Located, size: int | None) -> Array | None:
        if not located.suspects:
            return None
        search = functools.partial(witness_of, self.ops, spec, located)
        if _sees_gpu() or (size or _USUAL_BATCH) < _WORTH_A_BRANCH:  # a GPU would wait for the host
            return search()
        # Outside XLA each step of the search makes a float64 copy of the batch.
        return tf.cond(
            has_invalid(self.ops, spec, located), search, lambda: tf.constant(no_witness())
        )

    def _totals(self, index: Array, amounts: Array, bins: int, spread: Spread | None) -> Array:
        xp, index = self.ops.xp, tf.cast(index, tf.int64)
        is_compiled = tf.__internal__.get_enclosing_xla_context() is not None
        if amounts is None and not (_sees_gpu() or is_compiled):  # the only sum with threads
            flat, none = tf.reshape(index, [-1]), tf.zeros(0, tf.int64)
            return tf.raw_ops.DenseBincount(
                input=flat, size=tf.constant(bins, tf.int64), weights=none
            )
        amounts = tf.ones_like(index[:, 0]) if amounts is None else amounts
        if not _sees_gpu():
            return tf.math.unsorted_segment_sum(amounts, index[:, 0], bins)
        if spread is None:  # on a GPU, a segment sum of int64 has no kernel
            return tf.scatter_nd(index, amounts, [bins])
        position = tf.range(tf.size(index, tf.int64))[:, None]
        scratch = tf.scatter_nd(spread.place(xp, index, position), amounts, [spread.length])
        return spread.totals(xp, scratch)

    def merge(self, state: State, other: State, consume: bool) -> State:
        counts = local_part(state.words[0])
        if isinstance(counts, tf.Variable):
            counts.assign_add(other.words[0], read_value=False)
        else:
            counts = counts + other.words[0]
        return self._with(state, counts, other.witness)

    def _with(self, state: State, counts: Array, seen: Array | None) -> State:
        witness = local_part(state.witness)
        if not isinstance(witness, tf.Variable):
            witness = witness if seen is None else tf.maximum(witness, seen)
            return self.wrap(state.spec, (counts,), witness)
        if seen is not None:
            witness.assign(tf.maximum(witness, seen), read_value=False)
        return state

    def accept(self, state: State, x: Array) -> State | None:
        return super().accept(state, x) if tf.executing_eagerly() else state


def _sees_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def sum_over_replicas(state: State, _: Any) -> State:
    context = tf.distribute.get_replica_context()
    if context is None:
        raise TypeError("all_reduce needs a replica context: call it inside strategy.run")
    witness = tf.reduce_max(context.all_gather(state.witness[None], axis=0), axis=0)
    counts = context.all_reduce("SUM", state.words[0])
    return cast(State, TensorFlowState(state.spec.text, counts, witness))


class TensorFlowKeeper(Keeper):
    stages = True

    def __init__(self, counters: Counters) -> None:
        self._counters = counters

    def is_tracing(self) -> bool:
        return not tf.executing_eagerly()

    def eagerly(self) -> Any:
        return tf.init_scope()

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
            held = self._counters.wrap(state.spec, (counts,), witness)
            return self.assign(held, state) if is_replicated else held

    def value(self, held: State) -> State:
        counts = [part.read_value() for part in parts(held.words[0])]
        witness = functools.reduce(tf.maximum, [part.read_value() for part in parts(held.witness)])
        return self._counters.wrap(held.spec, (functools.reduce(tf.add, counts),), witness)

    def assign(self, held: State, new: State) -> State:
        # Part by part: assigning to the whole would divide the integers among the replicas.
        for number, part in enumerate(parts(held.words[0])):
            part.assign(new.words[0] if number == 0 else tf.zeros_like(new.words[0]))
        for part in parts(held.witness):
            part.assign(new.witness)
        return held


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

"""An accumulator keeps its counts in variables, so that graphs can add to them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from cmcore._backend.counters import Counters, Keeper
from cmcore._model.state import State
from cmcore_backends.tensorflow_adapter.replicas import parts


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

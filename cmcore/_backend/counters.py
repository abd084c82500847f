"""Making, adding to, reading and keeping a framework's counters.

The defaults suit a framework with 64-bit arrays and states that are plain values.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cmcore._backend.arrays import Arrays
from cmcore._inputs.locate import Located, Locator, Record, has_invalid
from cmcore._inputs.ops import BatchOps
from cmcore._inputs.shapes import Arrangement
from cmcore._inputs.witness import witness_of
from cmcore._model.arrays import Array, Device, HostArray
from cmcore._model.spec import INVALID_BINS, SPARE, Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally, empty_tally


@dataclass(frozen=True)
class Task:
    """All that the portable path needs to know of a batch before it has the values."""

    spec: Spec
    arrangement: Arrangement
    dtypes: tuple[str | None, ...]  # None for an operand that is absent, or read on the host
    consume: bool
    refuses: bool  # whether an invalid sample refuses its whole batch, or is counted aside
    is_traced: bool
    records: bool  # whether a record of the batch is wanted, and the state only says where


Counted: TypeAlias = State | Record  # the new state, or a record if that is wanted
Count: TypeAlias = Callable[[State, Sequence[Any]], Counted | None]  # None: the batch is refused


class Counters(ABC):
    """Where a method may `consume` a state, it may change it in place or destroy it."""

    def __init__(self, ops: BatchOps, arrays: Arrays) -> None:
        self.ops, self.arrays = ops, arrays

    @abstractmethod
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State: ...

    def empty(self, spec: Spec, device: Device) -> State:
        return self.upload(empty_tally(spec, is_sparse=False), device)

    def upload(self, tally: Tally, device: Device) -> State:
        """A dense tally as a state, which may keep its memory."""
        move = self.arrays.move
        return self.wrap(tally.spec, (move(tally.counts, device),), move(tally.witness, device))

    @abstractmethod
    def copy(self, state: State) -> State:
        """A state that later additions to `state` leave alone."""

    def plan(self, task: Task) -> Count:
        """The portable path, for operands that are beside the state."""
        ops, spec = self.ops, task.spec
        locator = Locator(ops, spec, task.arrangement, task.dtypes)

        def count(state: State, operands: Sequence[Any]) -> Counted | None:
            located = locator.locate(operands)
            if task.refuses:
                if has_invalid(ops, spec, located):
                    return None
                located = Located(located.index, located.amounts, scores=located.scores)
            if task.records:
                witness = witness_of(ops, spec, located) if located.suspects else None
                return locator.record(located, witness)
            return self.add(state, located, task.consume)

        return count

    @abstractmethod
    def add(self, state: State, located: Located, consume: bool) -> State:
        """The one counting operation, which adds all of a batch or, if it is interrupted, none.

        `located` holds this framework's arrays, or NumPy's.
        """

    def merge(self, state: State, other: State, consume: bool) -> State:
        witness = self.ops.xp.maximum(state.witness, other.witness)
        return self.wrap(state.spec, (state.words[0] + other.words[0],), witness)

    def writable(self, state: State) -> Any:
        """The counters' buffer or address on the host, if a kernel may add to them in place."""
        return None

    def check_weights(self, weights: HostArray) -> None:
        """Raises for float64 weights on the host that the counters' floats cannot hold."""
        return None

    def accept(self, state: State, x: Array) -> State | None:
        """The state, ready for `x` from an accelerator; None if `x` is on another one."""
        place = self.arrays.place
        return state if place(x).device == place(state.witness).device else None


class Readout:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def to_numpy(self, state: State, start: int = 0) -> HostArray:
        """An exact copy of the counters from `start` on."""
        return np.array(self.arrays.to_numpy(state.words[0][start:]))

    def exact(self, state: State) -> Array | None:
        """The counters as one native array, if its dtype holds every sum of them."""
        return state.words[0]

    def rounded(self, state: State) -> Array:
        """The counters as one native array: exact if possible, else floats. It traces."""
        return state.words[0]

    def export(self, counts: HostArray, device: Device) -> Array:
        """NumPy counts as a native array, or an OverflowError."""
        return self.arrays.move(counts, device)

    def shared(self, state: State) -> HostArray:
        """The exact counters on the host, if possible in the state's own memory."""
        shared: HostArray = self.arrays.to_numpy(state.words[0])
        return shared

    def view(self, state: State) -> Tally:
        """To read, while the state does not change."""
        return self._tally(state, self.shared(state))

    def download(self, state: State) -> Tally:
        counts = self.to_numpy(state)
        counts[state.spec.cells + SPARE] = 0
        return self._tally(state, counts)

    def _tally(self, state: State, counts: HostArray) -> Tally:
        # Unused witnesses depend on the route, and files must not.
        witness = np.array(self.arrays.to_numpy(state.witness), np.float64)
        witness[counts[state.spec.cells :][list(INVALID_BINS)] == 0] = -np.inf
        return Tally(state.spec, counts, witness)


class Keeper:
    """How an object keeps a state between calls."""

    # Whether a small eager operation costs far more than a count, or compiles for each size.
    # NumPy then counts what is on the CPU, and the state is brought up to date when it is read.
    stages = False

    def is_tracing(self) -> bool:
        return False

    def eagerly(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which operations run at once, even during a trace."""
        return contextlib.nullcontext()

    def hold(self, make: Callable[[], State]) -> State:
        return make()

    def value(self, held: State) -> State:
        return held

    def assign(self, held: State, new: State) -> State:
        """Replaces a held state's counts, so that steps traced earlier go on adding to them."""
        return new

    def check_holdable(self, state: State) -> None:
        """Raises if an object cannot keep this state."""

"""What cmcore asks of a framework's adapter, and of a kernel that counts a batch in one pass.

The defaults suit a framework with 64-bit arrays and states that are plain values.
"""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from cmcore._core.arrays import Array, Device, HostArray
from cmcore._core.options import Framework
from cmcore._core.spec import INVALID_SIDES, SPARE, Spec
from cmcore._core.tally import State, Tally, empty_tally
from cmcore._engine.locate import Located, Locator, Record, has_invalid, witness_of
from cmcore._engine.shapes import Arrangement, Batch
from cmcore._engine.values import BatchOps

# A `Layout` as a plain tuple, which is quicker to make; and the buffer or address of plain
# memory.
Glance: TypeAlias = tuple[tuple[Any, ...], Any]


Counted: TypeAlias = State | Record  # the new state, or a record if that is wanted
Count: TypeAlias = Callable[[State, Sequence[Any]], Counted | None]  # None: the batch is refused


# The sum of a state over the replicas of a compiled step, which the second argument names.
SumOverReplicas: TypeAlias = Callable[[State, Any], State]


class Place(NamedTuple):
    framework: Framework
    device: Device  # None while a tracer does not say
    residence: Literal["host", "device", "traced"]
    spans_devices: bool = False
    spans_processes: bool = False


class Layout(NamedTuple):
    """All about an eager array that its route may depend on."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None unless it is plain memory
    stride_unit: int  # in bytes
    device: Device

    @property
    def dtype_name(self) -> str:
        return str(getattr(self.dtype, "name", self.dtype)).removeprefix("torch.")


class Arrays(Protocol):
    def prepare(self, x: Any) -> Array:
        """An operand as a plain array, without gradients."""

    def glance(self, x: Any) -> Glance | None:
        """An operand's layout and memory; None if it is traced. Every update calls this."""

    def place(self, x: Array) -> Place: ...

    def find_device(self, device: Any) -> Device:
        """The device that a user's name stands for; the default one for None."""

    def to_numpy(self, x: Array) -> Array:
        """The values on the host, in memory that may be shared with `x`."""

    def move(self, x: Array, device: Device) -> Array:
        """One of this framework's arrays, or a NumPy array that it `holds`, on `device`."""

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        """Whether NumPy data moves to `device` with nothing lost."""
        return dtype.kind in "biuf" and dtype.itemsize <= 8

    def is_captured(self, x: Any) -> bool:
        """Whether eager work on `x` is being recorded in a graph, to run later and often."""
        return False

    def is_readable(self, x: Array) -> bool:
        """Whether Python can look at the values now, if need be by waiting for a device."""
        return self.place(x).residence != "traced"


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
        witness[counts[state.spec.cells :][list(INVALID_SIDES)] == 0] = -np.inf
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


class Transport(Protocol):
    """Between processes. Every one of them makes the same calls."""

    takes_groups: ClassVar[bool]

    def is_active(self) -> bool: ...

    def gather_bytes(self, data: bytes, group: Any, near: Place) -> list[bytes]:
        """Every process's `data`, which must have one length, a multiple of 4.

        `near` is where this process has its counts, which is where it will sum them too.
        """

    def sum(self, counts: State | Tally, group: Any) -> State | Tally:
        """The sum of a state of this framework, or of any other's copy on the host."""


@dataclass(frozen=True, eq=False)
class Backend:
    name: Framework
    ops: BatchOps
    arrays: Arrays
    counters: Counters
    readout: Readout
    keeper: Keeper
    transport: Transport | None = None
    sum_over_replicas: SumOverReplicas | None = None


@dataclass(frozen=True)
class Job:
    """A batch and the counts that it is for. Later batches of these layouts will follow it."""

    spec: Spec
    arrangement: Arrangement
    layouts: Sequence[Layout | None]  # one for each operand
    dtypes: tuple[str | None, ...]
    places: Sequence[Place | None]
    backend: Backend  # of the counts
    place: Place
    consume: bool
    must_quote: bool  # whether a skipped invalid value must be kept for a later error
    records: bool  # whether a record of the batch is wanted, and the state only says where

    @property
    def is_on_host(self) -> bool:
        return all(place is None or place.residence == "host" for place in self.places)

    @property
    def raises_at_once(self) -> bool:
        """Whether an invalid sample refuses its whole batch, rather than being counted aside."""
        is_strict = self.spec.on_invalid == "raise"
        return is_strict and self.is_on_host and self.place.residence == "host"

    def task(self) -> Task:
        is_traced = any(
            p is not None and p.residence == "traced" for p in [self.place, *self.places]
        )
        manner = self.consume, self.raises_at_once, is_traced, self.records
        return Task(self.spec, self.arrangement, self.dtypes, *manner)


class Launch(Protocol):
    def count(self, state: State, batch: Batch, memory: list[Any]) -> Counted | None:
        """None if a batch on the host has invalid samples, and so is refused."""

    def shortcut(self, state: State) -> Callable[[list[Any]], Record | bool] | None:
        """A function of a batch's memory that records it, or adds it to this very state.

        It gives False if it has done nothing.
        """
        return None


class Kernel(Protocol):
    def plan(self, job: Job) -> Launch | None:
        """The kernel, set up for batches like the job's; None if it does not take them."""

    def describe(self) -> str:
        """A line for `show_config`. It imports no framework."""


class HostTools(Protocol):
    """What the C kernel does for columns. Each gives None where it cannot, or was not built."""

    def encode_text(self, source: Any, codes: Any) -> list[bytes | None] | None:
        """Fills uint16 `codes` from an Arrow stream or texts of one width, and lists the texts."""

    def look_up(self, codes: Any, table: Any) -> Any:
        """`table[codes]`."""


def kernel_choice() -> str:
    choice = os.environ.get("CMCORE_KERNEL") or "auto"
    if choice not in ("auto", "portable", "triton"):
        raise ValueError(f"CMCORE_KERNEL must be auto, portable or triton, not {choice!r}")
    return choice

"""What a framework's adapter provides: the few things that the array API lacks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np

from cmcore._arrays import Array, ArrayOps, Device
from cmcore._locate import Located, locate
from cmcore._readers import Reading, read
from cmcore._shapes import Arrangement
from cmcore._spec import SPARE, Spec
from cmcore._state import State, Tally, empty_tally

Framework: TypeAlias = Literal["numpy", "torch", "tensorflow", "jax"]
Residence: TypeAlias = Literal["host", "device", "traced"]
# ((dtype, shape, strides, bytes in a step of the strides), a buffer or an address)
HostView: TypeAlias = tuple[tuple[Hashable, tuple[int, ...], tuple[int, ...], int], Any]

_F = TypeVar("_F", bound=Callable[..., Any])


def runs_as_written(function: _F) -> _F:
    """Marks an entry point that TensorFlow's AutoGraph need not rewrite, which takes seconds."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


class Adapter(ArrayOps, ABC):
    """The defaults suit a framework with 64-bit arrays and states that are plain values."""

    name: ClassVar[Framework]
    state_type: ClassVar[Any] = State

    def __reduce__(self) -> tuple[Any, ...]:
        from cmcore_backends import adapter_named

        return adapter_named, (self.name,)

    # Arrays

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """NumPy's name for the dtype."""

    @abstractmethod
    def residence(self, x: Array) -> Residence: ...

    def is_readable(self, x: Array) -> bool:
        """Whether Python can look at the values now, if need be by waiting for a device."""
        return self.residence(x) != "traced"

    @abstractmethod
    def device_of(self, x: Array) -> Device: ...

    @abstractmethod
    def find_device(self, device: Any) -> Device:
        """The device that a user's name stands for; the default one for None."""

    @abstractmethod
    def to_numpy(self, x: Array) -> Array:
        """The values on the host, in memory that may be shared with `x`."""

    @abstractmethod
    def move(self, x: Array, device: Device) -> Array:
        """One of this framework's arrays, or a NumPy array that it `holds`, on `device`."""

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        """Whether NumPy data moves to `device` with nothing lost."""
        return dtype.kind in "biuf" and dtype.itemsize <= 8

    def host_view(self, x: Array) -> HostView | None:
        """The memory of an eager CPU array, for the C kernel."""
        if self.residence(x) != "host":
            return None
        array = self.to_numpy(x)
        return (array.dtype, array.shape, array.strides, 1), array

    def spans_devices(self, x: Array) -> bool:
        return False

    def spans_processes(self, x: Array) -> bool:
        return False

    def prepare(self, x: Array) -> Array:
        """An operand as a plain array, without gradients."""
        return x

    # Reading a batch

    def wide_integer(self) -> tuple[Any, int]:
        """The dtype of counter indices, and its bits."""
        return self.xp.int64, 64

    def read(self, spec: Spec, operand: int, x: Array, class_axis: int | None) -> Reading:
        return read(self, spec, operand, x, class_axis)

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        """Where the first maximum is, and whether there was no NaN (None for integers)."""
        xp = self.xp
        position = xp.astype(xp.argmax(scores, axis=axis), self.wide_integer()[0], copy=False)
        is_float = "float" in self.dtype_name(scores)
        return position, ~xp.any(xp.isnan(scores), axis=axis) if is_float else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        """For each entry of `x`, how many of `ascending` are at most it."""
        reached = self.xp.searchsorted(ascending, x, side="right")
        return self.xp.astype(reached, self.wide_integer()[0], copy=False)

    def find_witness(self, spec: Spec, fate: Array, search: Callable[[], Array]) -> Array:
        """`search()`, which may be left out if `fate` shows no invalid sample."""
        return search()

    def gather(self, table: Array, index: Array) -> Array:
        return table[index]

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        """Adds run-time checks for sizes that were unknown when the shapes were arranged."""
        return readings

    def locate(
        self, spec: Spec, arrangement: Arrangement, with_witness: bool, operands: Sequence[Any]
    ) -> Located:
        return locate(self, spec, arrangement, with_witness, operands)

    def has_invalid(self, spec: Spec, index: Array) -> Array:
        return self.xp.any((index > spec.cells) & (index < spec.cells + SPARE))

    # Counters

    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        state: State = self.state_type(self, spec, words, witness)
        return state

    def empty(self, spec: Spec, device: Device) -> State:
        return self.upload(empty_tally(spec), device)

    def upload(self, tally: Tally, device: Device) -> State:
        """The tally as a state, which may keep its memory."""
        return self.wrap(
            tally.spec, (self.move(tally.counts, device),), self.move(tally.witness, device)
        )

    def counts_to_numpy(self, state: State, start: int = 0) -> Array:
        """An exact copy of the counters from `start` on."""
        return np.array(self.to_numpy(state.words[0][start:]))

    def download(self, state: State) -> Tally:
        witness = np.array(self.to_numpy(state.witness), np.float64)
        counts = self.counts_to_numpy(state)
        counts[state.spec.cells + SPARE] = 0  # it depends on the kernel, and files must not
        return Tally(state.spec, counts, witness)

    def exact_counts(self, state: State) -> Array | None:
        """The counters as one native array, if its dtype holds every sum of them."""
        return state.words[0]

    def rounded_counts(self, state: State) -> Array:
        """The counters as one native array: exact if possible, else floats. It traces."""
        return state.words[0]

    def export(self, counts: Array, device: Device) -> Array:
        """NumPy counts as a native array, or an OverflowError."""
        return self.move(counts, device)

    @abstractmethod
    def add(self, state: State, located: Located, consume: bool) -> State:
        """The one counting operation, in O(batch) if it may `consume` the state.

        `located` holds this framework's arrays, or NumPy's.
        """

    def merge(self, state: State, other: State, consume: bool) -> State:
        witness = self.xp.maximum(state.witness, other.witness)
        return self.wrap(state.spec, (state.words[0] + other.words[0],), witness)

    @abstractmethod
    def copy(self, state: State) -> State:
        """A state that later additions to `state` leave alone."""

    def writable(self, state: State) -> Any:
        """The counters' buffer or address, if the C kernel may add to them in place."""
        return None

    def fused_kernel(
        self, state: State, arrangement: Arrangement, operands: Sequence[Any]
    ) -> Callable[[State], State] | None:
        """The adapter's own kernel, if one applies, ready to add the batch to a state in place."""
        return None

    def accept(self, state: State, x: Array) -> State | None:
        """The state, ready for `x` from an accelerator; None if `x` is on another one."""
        return state if self.device_of(x) == self.device_of(state.witness) else None

    # States that an accumulator keeps

    def hold(self, make: Callable[[], State]) -> State:
        """A state to keep between calls."""
        return make()

    def value(self, held: State) -> State:
        return held

    def assign(self, held: State, new: State) -> State:
        """Replaces a held state's counts, so that steps traced earlier go on adding to them."""
        return new

    def check_holdable(self, state: State) -> None:
        """Raises if an object cannot keep this state."""

    # Many processes

    def is_distributed(self) -> bool:
        return False

    def all_gather_bytes(self, data: bytes, group: Any) -> list[bytes]:
        """Every process's `data`, which must have one length, a multiple of 4."""
        raise NotImplementedError

    def all_reduce(self, state: State, group: Any) -> State:
        """The sum over processes of a state of any framework."""
        raise NotImplementedError

    def all_reduce_in_step(self, state: State, over: Any) -> State:
        """The sum over the replicas of a compiled step."""
        raise TypeError(f"a {self.name} state has no replicas to sum; see cm.all_reduce()")

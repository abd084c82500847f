"""What every kind of accumulator shares: keeping a state, adding to it, and moving it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from cmcore import _distributed, _storage
from cmcore._adapter import Adapter, Framework, runs_as_written
from cmcore._arrays import Device
from cmcore._counting import Router, prepare
from cmcore._invalid import check, invalid_count, side_counts
from cmcore._spec import IGNORED, OnInvalid, Rows, Spec, check_addable, first_difference
from cmcore._state import State, Tally, check_total, tally_dtype
from cmcore_backends import adapter_for, adapter_named, imported_frameworks, python_is_traced


class Accumulator:
    _kind: ClassVar[str]

    def _start(self, spec: Spec, framework: Framework | None = None, device: Device = None) -> None:
        self._spec = spec
        self._router = Router(consume=True)
        self._lock = threading.RLock()
        self._held: State | None = None
        self._is_placed = False  # until it is, the next batch decides where the counts live
        if framework is not None:
            adapter = adapter_named(framework)
            self._hold(adapter.hold(lambda: adapter.empty(spec, adapter.find_device(device))))
        elif device is not None:
            raise ValueError("device= needs framework= as well")

    def _hold(self, state: State) -> None:
        state.adapter.check_holdable(state)
        self._held, self._is_placed = state, True

    @classmethod
    def _around(cls, state: State, is_placed: bool = True) -> Self:
        """An accumulator that owns `state`."""
        new = cls.__new__(cls)
        new._start(state.spec)
        new._hold(state.adapter.hold(lambda: state))
        new._is_placed = is_placed
        return new

    def _beside(self, tally: Tally) -> Self:
        """An accumulator with these counts, where this one's are."""
        with self._guard():
            adapter, device = self._location()
        return self._around(adapter.upload(tally, device), self._is_placed)

    def _guard(self) -> Any:
        return contextlib.nullcontext() if python_is_traced() else self._lock

    def _location(self) -> tuple[Adapter, Device]:
        if self._held is None:
            return adapter_named("numpy"), "cpu"
        return self._held.adapter, self._held.adapter.device_of(self._held.witness)

    def _state(self) -> State:
        """The current counts. They may change or vanish once the guard is released."""
        if self._held is None:
            return adapter_named("numpy").empty(self._spec, "cpu")
        return self._held.adapter.value(self._held)

    def _tally(self) -> Tally:
        with self._guard():
            state = self._state()
            return state.adapter.download(state)

    def _checked_tally(self) -> Tally:
        with self._guard():
            self.check()
            return self._tally()

    def _update(self, operands: Sequence[Any]) -> None:
        if operands[0] is None or operands[1] is None:
            raise TypeError("preds and targets must be arrays, not None")
        if python_is_traced():
            state = self._held if self._is_placed else self._placed_for(operands[0])
            assert state is not None
            self._hold(self._router.count_portably(state, prepare(operands)))
            return
        with self._lock:
            state = self._held if self._is_placed else self._placed_for(operands[0])
            assert state is not None
            new = self._router.count_with_kernel(state, operands)
            if new is None:
                operands = prepare(operands)
                new = self._router.count_portably(state, operands)
                if isinstance(operands[0], np.ndarray) and operands[0].size == 0:
                    return  # an empty list says nothing about where later batches will be
            if new is not self._held:
                self._hold(new)

    def _placed_for(self, preds: Any) -> State:
        adapter = adapter_for(preds)
        device = adapter.device_of(preds)
        if self._held is None:
            return adapter.hold(lambda: adapter.empty(self._spec, device))
        return adapter.hold(lambda: adapter.upload(self._tally(), device))

    @property
    def labels(self) -> list[Any]:
        """The names in the order of every output, or the values if there are no names."""
        return self._spec.reported.labels()

    @property
    def ignored(self) -> int:
        """How many samples `ignore_index` or a mask left out."""
        with self._guard():
            return side_counts(self._state())[IGNORED]

    @property
    def invalid(self) -> int:
        """How many invalid samples were counted aside."""
        with self._guard():
            return invalid_count(self._state())

    def check(self) -> None:
        """Raises `InvalidLabelError` now for samples that the next read would report."""
        with self._guard():
            check(self._state())

    @runs_as_written
    def reset(self) -> None:
        """Sets all counts to zero. They stay on their device, and traced steps keep working."""
        with self._guard():
            if self._held is not None:
                adapter, device = self._location()
                self._held = adapter.assign(self._held, adapter.empty(self._spec, device))

    def copy(self, *, on_invalid: OnInvalid | None = None, rows: Rows | None = None) -> Self:
        """An independent copy on the same device, with the options that are given changed."""
        given = {"on_invalid": on_invalid, "rows": rows}
        changes = {name: value for name, value in given.items() if value is not None}
        spec = self._spec.changed(**changes) if changes else self._spec
        state = self.to_state()
        new = self._around(state.adapter.wrap(spec, state.words, state.witness), self._is_placed)
        new._router.learn(self._router.known_axis())
        return new

    def to(self, framework: Framework, device: Device = None) -> Self:
        """A copy whose counts live in `framework`, on `device` or its default device."""
        adapter = adapter_named(framework)
        new = self._around(adapter.upload(self._tally(), adapter.find_device(device)))
        new._router.learn(self._router.known_axis())
        return new

    def to_state(self) -> State:
        """A copy of the counts as a state for `cmcore.functional`."""
        with self._guard():
            state = self._state()
            return state.adapter.copy(state)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """An accumulator with a copy of the counts of a `cmcore.functional` state."""
        if not hasattr(state, "witness") or state.spec.kind != cls._kind:
            raise TypeError(
                f"{cls.__name__}.from_state takes a state of its own kind, not {state!r}"
            )
        if len(state.witness.shape) != 1:
            raise ValueError(
                f"this is a stack of states, of shape {tuple(state.witness.shape)[:-1]}: merge "
                "them, or after all_reduce take one, as in jax.tree.map(lambda x: x[0], state)"
            )
        return cls._around(state.adapter.copy(state))

    def __add__(self, other: Accumulator) -> Self:
        if isinstance(other, int) and other == 0:  # what sum() starts from
            return self.copy()
        if not isinstance(other, Accumulator):
            return NotImplemented
        check_addable(self._spec, other._spec)
        spec = self._spec
        if spec.on_invalid != other._spec.on_invalid:  # the lenient side must hide nothing
            self.check()
            other.check()
            spec = spec.changed(on_invalid="skip")
        if other._spec.weighted and not spec.weighted:
            spec = spec.changed(weighted=True)

        host = self if self._is_placed or not other._is_placed else other
        with host._guard():
            adapter, device = host._location()
        mine, theirs = (_convert(x.to_state(), spec, adapter, device) for x in (self, other))
        if not spec.weighted and adapter.residence(mine.witness) == "host":
            check_total(*(adapter.download(state).cells for state in (mine, theirs)))
        new = self._around(adapter.merge(mine, theirs, consume=True), host._is_placed)
        new._router.learn(self._router.known_axis())
        return new

    __radd__ = __add__

    def __eq__(self, other: object) -> bool:
        """Whether classes and cells agree. Layout, framework and side counts do not matter."""
        if not isinstance(other, Accumulator):
            return NotImplemented
        if first_difference(self._spec, other._spec):
            return False
        return bool(np.array_equal(self._checked_tally().cells, other._checked_tally().cells))

    def all_reduce(self, group: Any = None) -> Self:
        """A new accumulator with the sum over all processes, each of which must call this.

        It uses torch.distributed (`group` is a process group) or multi-process JAX, whichever
        is initialised. In a single process it returns a copy.
        """
        mine = self.to_state()
        summed = _distributed.all_reduce(mine, group)
        check(summed)
        adapter, device = mine.adapter, mine.adapter.device_of(mine.witness)
        if not self._is_placed:
            return self._around(summed, is_placed=False)
        return self._around(_convert(summed, self._spec, adapter, device))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the options and counts to a file for `cmcore.load`, whole or not at all."""
        _storage.save(self._tally(), path)

    def state_dict(self) -> dict[str, Any]:
        """The options and counts as plain Python values, for any checkpoint format."""
        return _storage.to_dict(self._tally())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replaces the counts with stored ones of the same classes. The options stay."""
        stored = _storage.from_dict(state_dict)
        check_addable(self._spec, stored.spec)
        if stored.spec.weighted and not self._spec.weighted:
            raise ValueError("the stored counts are weighted; create this with weighted=True")
        with self._guard():
            adapter, device = self._location()
            state = adapter.upload(_recast(stored, self._spec), device)
            self._held = state if self._held is None else adapter.assign(self._held, state)

    def __tf_tracing_type__(self, context: object) -> object:
        from cmcore_backends.tensorflow_adapter import ByIdentity

        return ByIdentity(self)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        with self._guard():
            return {
                "file": _storage.to_bytes(self._tally()),
                "framework": self._location()[0].name,
                "known_axis": self._router.known_axis(),
            }

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        # The device may not exist here, so the counts wait on the CPU for the next batch.
        tally = _storage.from_bytes(pickled["file"])
        framework = pickled["framework"]
        adapter = adapter_named(framework if framework in imported_frameworks() else "numpy")
        self._start(tally.spec)
        self._held = adapter.hold(lambda: adapter.upload(tally, adapter.find_device("cpu")))
        self._router.learn(pickled["known_axis"])


def _recast(tally: Tally, spec: Spec) -> Tally:
    return Tally(spec, tally.counts.astype(tally_dtype(spec), copy=False), tally.witness)


def _convert(state: State, spec: Spec, adapter: Adapter, device: Device) -> State:
    """The same counts under `spec`, in a given place. It may share the state's memory."""
    is_in_place = state.adapter is adapter and adapter.device_of(state.witness) == device
    if is_in_place and state.spec.weighted == spec.weighted:
        return adapter.wrap(spec, state.words, state.witness)
    return adapter.upload(_recast(state.adapter.download(state), spec), device)

"""Keeps a state between calls: its lock, its place, and what its batches have shown."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cmcore._accumulators.stage import Stage
from cmcore._backend.backend import Backend
from cmcore._backend.locks import holding, new_lock
from cmcore._backend.registry import (
    backend_for,
    backend_named,
    backend_of,
    place_of,
)
from cmcore._backend.tracing import python_is_traced, runs_as_written
from cmcore._containers.batches import plain_batch
from cmcore._counting.checks import check, check_tally, is_readable, side_counts
from cmcore._counting.processes import all_reduce
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.shortcut import Shortcut, no_shortcut
from cmcore._counting.sums import add_up, convert
from cmcore._inputs.shapes import PREDS
from cmcore._model.arrays import HOST_OPS, Array, ArrayOps, Device
from cmcore._model.cells import LARGE
from cmcore._model.combining import check_combinable
from cmcore._model.options import Framework
from cmcore._model.spec import Spec
from cmcore._model.state import State, Tally
from cmcore.metrics._cells import cells_of, outcomes_of_state, outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes

Pick: TypeAlias = Callable[[ArrayOps, Spec, Array], Array]  # from cells to some sums of them


class Holder:
    def __init__(
        self, spec: Spec, framework: Framework | None = None, device: Device = None
    ) -> None:
        self.spec = spec
        self.router = Router(consume=True)
        self.held: State | None = None
        self.is_placed = False  # until it is, the next batch decides where the counts live
        self._lock: Any = contextlib.nullcontext() if python_is_traced() else new_lock()
        self._shortcut: Shortcut = no_shortcut
        self._shortcut_into: State | None = None
        self._stage = Stage()
        if framework is not None:
            backend = backend_named(framework)
            device = backend.arrays.find_device(device)
            self._keep(backend.keeper.hold(lambda: backend.counters.empty(spec, device)))
            self._stage_nothing()
        elif device is not None:
            raise ValueError("device= needs framework= as well")

    @classmethod
    def around(cls, state: State, is_placed: bool = True) -> Holder:
        """A holder that owns `state`."""
        new = cls(state.spec)
        new._keep(backend_of(state).keeper.hold(lambda: state))
        new.is_placed = is_placed
        return new

    @classmethod
    def of_tally(
        cls, tally: Tally, framework: Framework, device: Device, is_placed: bool
    ) -> Holder:
        """A holder that owns `tally`."""
        backend = backend_named(framework)
        state = backend.counters.upload(tally, backend.arrays.find_device(device))
        return cls.around(state, is_placed)

    def _keep(self, state: State) -> None:
        backend_of(state).keeper.check_holdable(state)
        self.held, self.is_placed = state, True

    def guard(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if python_is_traced() else self._lock

    # Changing the counts

    def update(self, batch: Batch, ids: Any = None) -> None:
        if ids is not None:
            raise ValueError("ids need keep_samples=True in the constructor")
        if python_is_traced():
            self._count(batch)
            return
        with self._lock:
            # A shortcut adds to one state, which a reset or a compiled step may have replaced.
            is_armed = self.held is self._shortcut_into
            if is_armed and self._shortcut(batch):
                return
            plain = plain_batch(self.spec, batch)
            if is_armed and plain is not batch and self._shortcut(plain):
                return
            self._shortcut = no_shortcut
            self._count(plain)
            if self.held is not None:
                self._shortcut_into = self.held
                self._shortcut = self._shortcut_after(plain, self.held)

    def _shortcut_after(self, batch: Batch, held: State) -> Shortcut:
        if self._stage.counts is None:
            return self.router.shortcut(held, batch)
        is_tracing = backend_of(held).keeper.is_tracing
        shortcut = self.router.shortcut(self._stage.counts, batch)
        return lambda batch: not is_tracing() and shortcut(batch)

    def _count(self, batch: Batch) -> None:
        state = self.held if self.is_placed else self._placed_for(batch[PREDS])
        assert state is not None
        if backend_of(state).keeper.stages:
            if self._stage.suits(state, batch):
                self._count_on_stage(state, batch)
                return
            state = self._leave_stage(state)
        new = self.router.count(state, batch)
        if new is None:  # an empty list says nothing about where later batches will be
            new = self.held if state.framework == "numpy" else state
        if new is not self.held and new is not None:
            self._keep(new)

    def _count_on_stage(self, state: State, batch: Batch) -> None:
        stage = self._stage
        if (counts := stage.counts) is None:
            counts = stage.start(state, is_empty=self.held is None)
        else:
            stage.is_ahead = True
        self.router.count(counts, batch)  # in place, since it is NumPy's
        self.held, self.is_placed, stage.is_ahead, stage.counts = state, True, True, counts

    def _settled(self, state: State) -> State:
        """The held state, or the one that is about to be, with all that the stage has."""
        stage = self._stage
        if stage.is_ahead and stage.counts is not None:
            self._shortcut = no_shortcut
            self.held = state = stage.brought_up_to_date(state)
            stage.is_ahead = False
        if backend_of(state).keeper.is_tracing():
            stage.close()
        return state

    def _leave_stage(self, state: State) -> State:
        state = self._settled(state)
        self._stage.counts, self._shortcut = None, no_shortcut
        return state

    def _stage_nothing(self) -> None:
        """For counts that are known to be empty, which saves fetching them."""
        held = self.held
        if held is not None and backend_of(held).keeper.stages and self._stage.suits(held):
            self._stage.counts = self._stage.start(held, is_empty=True) if self.is_placed else None

    def _assign(self, new: State) -> None:
        held, keeper = self.held, backend_of(new).keeper
        if held is not None and keeper.stages:
            held = self._leave_stage(held)
        self.held = new if held is None else keeper.assign(held, new)

    def _placed_for(self, preds: Any) -> State:
        backend = backend_for(preds)
        device = backend.arrays.place(preds).device
        if self.held is None:
            return backend.keeper.hold(lambda: backend.counters.empty(self.spec, device))
        return backend.keeper.hold(lambda: backend.counters.upload(self.tally(), device))

    def reset(self) -> None:
        with self.guard():
            if self.held is not None:
                backend, device = self.location()
                self._assign(backend.counters.empty(self.spec, device))
                self._stage_nothing()

    def replace(self, stored: Tally) -> None:
        """Takes other counts, and keeps its options and its place."""
        check_combinable(self.spec, stored.spec)
        if stored.spec.weighted and not self.spec.weighted:
            raise ValueError("the stored counts are weighted; create this with weighted=True")
        with self.guard():
            self._replace(stored)

    def _replace(self, stored: Tally) -> None:
        self._assign(convert(stored, self.spec, *self.location()))

    # Reading them

    def location(self) -> tuple[Backend, Device]:
        with self.guard():
            if self.held is None:
                return backend_named("numpy"), "cpu"
            return backend_of(self.held), place_of(self.held).device

    def state(self) -> State:
        """The current counts. They may change or vanish once the guard is released."""
        if self.held is None:
            return backend_named("numpy").counters.empty(self.spec, "cpu")
        keeper = backend_of(self.held).keeper
        return keeper.value(self._settled(self.held) if keeper.stages else self.held)

    def _for_host(self) -> State:
        """The current counts, in whichever framework has them at hand."""
        return self._stage.counts or self.state()

    def snapshot(self) -> State:
        with self.guard():
            state = self.state()
            return backend_of(state).counters.copy(state)

    def sides(self) -> list[int]:
        with self.guard():
            return side_counts(self._for_host())

    def check(self) -> None:
        with self.guard():
            check(self._for_host())

    def _view(self) -> Tally:
        state = self._for_host()
        return backend_of(state).readout.view(state)

    @contextlib.contextmanager
    def reading(self, checked: bool = True) -> Iterator[Tally]:
        """The counts on the host, where possible without a copy. Updates wait meanwhile."""
        with self.guard():
            tally = self._view()
            if checked:
                check_tally(tally)
            counts = tally.counts.view()
            counts.flags.writeable = False
            yield tally._replace(counts=counts)

    def tally(self) -> Tally:
        """A copy."""
        with self.guard():
            state = self._for_host()
            return backend_of(state).readout.download(state)

    def is_readable(self) -> bool:
        return is_readable(self._for_host())

    def outcomes(self, by_group: bool) -> Outcomes:
        return outcomes_of_state(self.snapshot(), by_group)

    def measure(self, metric: Callable[[Outcomes], Array], by_group: bool) -> Array:
        with self.guard():
            if not self._is_best_on_host():
                return metric(outcomes_of_state(self.state(), by_group))
            with self.reading() as tally:
                return self.native(metric(outcomes_of_tally(tally, by_group)))

    def _is_best_on_host(self) -> bool:
        """NumPy reads a large matrix in chunks, and has weights in float64."""
        is_wanted = self.spec.cells > LARGE or (
            self.spec.weighted and self._stage.counts is not None
        )
        if not is_wanted or self.held is None or python_is_traced():
            return False
        place, is_tracing = place_of(self.held), backend_of(self.held).keeper.is_tracing()
        return place.residence == "host" and not (is_tracing or place.spans_devices)

    def native(self, x: Array) -> Array:
        """A result of NumPy's as an array where the counts live."""
        backend, device = self.location()
        if backend.name == "numpy":
            return x
        x = np.asarray(x)
        if x.dtype == np.float64 and not backend.arrays.holds(x.dtype, device):
            x = x.astype(np.float32)
        return backend.readout.export(x, device)

    @runs_as_written
    def exact(self, pick: Pick, to_host: bool = False, checked: bool = True) -> Array:
        """An exact snapshot, summed on the device unless its integers are too narrow for that."""
        with self.guard():
            state, spec = self._for_host() if to_host else self.state(), self.spec
            backend = backend_of(state)
            if checked and is_readable(state):
                check(state)
            is_by_numpy = spec.weighted and (to_host or self._is_best_on_host())
            counts = None if is_by_numpy else backend.readout.exact(state)
            if counts is not None:
                picked = pick(backend.ops, spec, cells_of(backend.ops, spec, counts)) + 0
                return backend.arrays.to_numpy(picked) if to_host else picked
            picked = np.array(pick(HOST_OPS, spec, backend.readout.view(state).cells))
            if spec.weighted and not to_host:
                backend.counters.check_weights(picked)
            return picked if to_host else backend.readout.export(picked, place_of(state).device)

    # New holders

    def copy(self, spec: Spec) -> Holder:
        state = self.snapshot()
        state = backend_of(state).counters.wrap(spec, state.words, state.witness)
        return self._taught(Holder.around(state, self.is_placed))

    def moved(self, framework: Framework, device: Device) -> Holder:
        return self._taught(self.of_tally(self.tally(), framework, device, is_placed=True))

    def plus(self, other: Holder) -> Holder:
        check_combinable(self.spec, other.spec)
        home = self if self.is_placed or not other.is_placed else other
        mine, location = self.snapshot(), home.location()
        with other.guard():
            total = add_up(mine, other.state(), *location)
        return self._taught(Holder.around(total, home.is_placed))

    def over_processes(self, group: Any) -> Holder:
        return Holder.around(all_reduce(self.snapshot(), group, self.is_placed), self.is_placed)

    def _taught(self, new: Holder) -> Holder:
        new.router.learn(self.router.known_axis())
        return new


@contextlib.contextmanager
def reading_both(a: Holder, b: Holder) -> Iterator[tuple[Tally, Tally]]:
    with holding([a._lock, b._lock]), a.reading() as first, b.reading() as second:
        yield first, second

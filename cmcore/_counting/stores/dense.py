"""Every counter, in a state that kernels add to where it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_of, place_of
from cmcore._backend.tracing import python_is_traced
from cmcore._counting.records import Notes
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.shortcut import Shortcut, no_shortcut
from cmcore._counting.stores.store import Store
from cmcore._model.arrays import Device, HostArray
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally


class DenseStore(Store):
    _live: tuple[Shortcut, HostArray | None] = no_shortcut, None

    def __init__(
        self, spec: Spec, router: Router, backend: Backend, make: Callable[[], State]
    ) -> None:
        super().__init__(spec, router)
        self.held = backend.keeper.hold(make)
        backend.keeper.check_holdable(self.held)

    def location(self) -> tuple[Backend, Device]:
        return backend_of(self.held), place_of(self.held).device

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        self.shortcut = no_shortcut  # it adds to one state, which a compiled step replaces
        new = cast(State | None, self.router.count(self.held, batch))
        if new is not None and new is not self.held:
            backend_of(new).keeper.check_holdable(new)
            self.held = new
        return new is not None

    def expect_more(self, last: Batch) -> None:
        self.shortcut = self.router.shortcut(self.held, last)

    def live_counts(self) -> HostArray | None:
        if self._live[0] is not self.shortcut:
            is_live = self.shortcut is not no_shortcut and self.is_read_on_host()
            self._live = self.shortcut, self.view().counts if is_live else None
        return self._live[1]

    def view(self) -> Tally:
        return backend_of(self.held).readout.view(self.state())

    def replace(self, tally: Tally | None) -> None:
        backend, device = self.location()
        if tally is None:
            new = backend.counters.empty(self.spec, device)
        else:
            new = backend.counters.upload(tally.as_dense(), device)
        if (new := backend.keeper.assign(self.held, new)) is not self.held:
            self.shortcut = no_shortcut
            self.held = new

    def is_read_on_host(self) -> bool:
        if python_is_traced() or backend_of(self.held).keeper.is_tracing():
            return False
        place = place_of(self.held)
        return place.residence == "host" and not place.spans_devices

    def state(self) -> State:
        return backend_of(self.held).keeper.value(self.held)

    def widened(self, spec: Spec) -> Store:
        (backend, device), state, end = self.location(), self.state(), self.spec.cells
        zeros = backend.counters.empty(spec, device).words
        words = tuple(
            backend.ops.xp.concat([word[:end], more[end : spec.cells], word[end:]], axis=0)
            for word, more in zip(state.words, zeros, strict=True)
        )
        wider = backend.counters.wrap(spec, words, state.witness)
        return type(self)(spec, self.router, backend, lambda: wider)

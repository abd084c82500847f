"""What the holder asks of a store."""

from __future__ import annotations

from abc import ABC, abstractmethod

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_named
from cmcore._counting.records import Notes
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.shortcut import Shortcut, no_shortcut
from cmcore._model.arrays import Device, HostArray
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally, empty_tally


class Store(ABC):
    """The holder's lock guards it. An error or an interrupt leaves all of a batch or none."""

    is_in_a_traced_step = False  # which then adds to its counters without a word to Python

    def __init__(self, spec: Spec, router: Router) -> None:
        self.spec, self.router = spec, router
        self.shortcut: Shortcut = no_shortcut

    @abstractmethod
    def location(self) -> tuple[Backend, Device]:
        """Where batches must be, and results will be."""

    @abstractmethod
    def count(self, batch: Batch, notes: Notes | None) -> bool:
        """Says whether the batch had samples."""

    def expect_more(self, last: Batch) -> None:
        """Sets `shortcut` for batches like the one that was just counted, if it can."""
        return None

    @abstractmethod
    def view(self) -> Tally:
        """The counts on the host, where possible without a copy."""

    @abstractmethod
    def replace(self, tally: Tally | None) -> None:
        """Takes other counts under its own spec, or none."""

    def live_counts(self) -> HostArray | None:
        """The counters on the host that `shortcut` adds to, if there are such."""
        return None

    def is_read_on_host(self) -> bool:
        return True

    def state(self) -> State:
        """The counters in their framework, without samples. They may be the store's own."""
        tally, (backend, device) = self.view(), self.location()
        if (spec := tally.spec).keep_samples or spec.finds_groups:
            groups = spec.groups and (spec.groups.as_argument() or spec.groups.size)
            tally = tally.under(changed(spec, keep_samples=False, groups=groups))
        return backend.counters.upload(tally.copy().as_dense(), device)

    def widened(self, spec: Spec) -> Store:
        """The same counts with room for more groups, without waiting for a device."""
        raise NotImplementedError


class NoStore(Store):
    """Before the first batch, which says where the counts will live."""

    def location(self) -> tuple[Backend, Device]:
        return backend_named("numpy"), "cpu"

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        raise NotImplementedError

    def view(self) -> Tally:
        return empty_tally(self.spec)

    def replace(self, tally: Tally | None) -> None:
        assert tally is None

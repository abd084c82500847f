"""Counts that grow with the data: the cells that occur, or each sample.

An update leaves a record of its codes where the batch was, and waits for nothing. A read, or too
many records, adds them to a tally on the host.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_of, place_of
from cmcore._counting.records import Entry, Notes, checked_notes, tally_of_entries
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.shortcut import no_shortcut
from cmcore._counting.stores.store import Store
from cmcore._inputs.locate import Record
from cmcore._model.arrays import Device
from cmcore._model.presets import matrix_spec, with_every_cell
from cmcore._model.rearranging import moved
from cmcore._model.samples import check_one_kind, check_room, id_kind
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally, empty_tally

_FEWEST_TO_SETTLE = 2**22
_MOST_ENTRIES = 2**14
_TINY = matrix_spec(1)


class _Books:
    """A batch enters by one append, and settling replaces the whole, so interrupts do no harm."""

    def __init__(self, tally: Tally, room: list[Any]) -> None:
        self.tally, self.room = tally, room
        self.entries: list[Entry] = []
        self.codes = 0  # in the entries
        kept = tally.samples
        self.seen, self.id_kind = (kept.seen, kept.id_kind) if kept and kept.seen else (0, "")
        self.patience = max(_FEWEST_TO_SETTLE, tally.cells.amounts.size // 4)


class SparseStore(Store):
    _books: _Books

    def __init__(
        self, spec: Spec, router: Router, backend: Backend, device: Device, tally: Tally | None
    ) -> None:
        super().__init__(spec, router)
        self._anchor = anchor(spec, backend, device)
        self._cells = self._anchor.spec.cells
        # Samples are all needed anyway, so they stay on an accelerator until a read.
        self._settles = not spec.keep_samples or place_of(self._anchor).residence == "host"
        self._books = _Books(tally or empty_tally(spec), [])

    def location(self) -> tuple[Backend, Device]:
        return backend_of(self._anchor), place_of(self._anchor).device

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        record = cast(Record | None, self.router.count(self._anchor, batch, records=True))
        if record is None and notes is not None and notes.owners:  # images without any box
            record = Record(np.zeros(0, np.int64))
        return record is not None and self._enter(record, notes)

    def expect_more(self, last: Batch) -> None:
        recorded = self.router.shortcut(self._anchor, last)
        self.shortcut = lambda batch, notes: (x := recorded(batch, notes)) and self._enter(x, notes)

    def _enter(self, record: Any, notes: Notes | None) -> bool:
        books, size = self._books, record.codes.shape[0]
        if self.spec.keep_samples:
            seen, kind = size // self.spec.tables, "running positions"
            if notes is not None:
                notes = checked_notes(notes, seen)
                seen, kind = notes.owners or seen, id_kind(notes.ids)
            check_room(books.seen + seen)
            check_one_kind(books.id_kind or kind, kind)
            books.seen, books.id_kind = books.seen + seen, kind
        books.entries.append((record, notes, self._cells))
        books.codes += size
        if (books.codes > books.patience or len(books.entries) > _MOST_ENTRIES) and self._settles:
            self.view()
        return True

    def view(self) -> Tally:
        books = self._books
        if books.entries:
            added = tally_of_entries(self._anchor.spec, books.entries)
            added = added.under(self.spec) if self.spec.is_classwise else added
            self._books = _Books(books.tally.plus(added, books.room), books.room)
        return self._books.tally

    def replace(self, tally: Tally | None) -> None:
        # A kernel leaves the invalid values of all records in the anchor's witness.
        self._anchor, self.shortcut = anchor(self.spec, *self.location()), no_shortcut
        self._books = _Books(tally or empty_tally(self.spec), [])

    def widened(self, spec: Spec) -> Store:
        new = SparseStore(spec, self.router, *self.location(), moved(self._books.tally, spec))
        for name in ("entries", "codes", "seen", "id_kind"):
            setattr(new._books, name, getattr(self._books, name))
        return new


def anchor(spec: Spec, backend: Backend, device: Device) -> State:
    """A state that says what to record and where, and has no room for the cells."""
    tiny = backend.counters.empty(_TINY, device)
    return backend.counters.wrap(spec.derived(with_every_cell), tiny.words, tiny.witness)

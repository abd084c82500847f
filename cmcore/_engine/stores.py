"""The ways of keeping counts between calls. They are an economy: each gives the same tally."""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import NOTHING_IGNORED, FoundGroups
from cmcore._core.arrays import Device, HostArray
from cmcore._core.cells import Cells
from cmcore._core.classes import is_label, one_spelling
from cmcore._core.errors import InvalidLabelError
from cmcore._core.rearranging import moved
from cmcore._core.samples import check_one_kind, check_room, id_kind
from cmcore._core.spec import BAD_TARGET, SPARE, Spec, changed, matrix_spec, with_every_cell
from cmcore._core.tally import State, Tally, empty_tally
from cmcore._core.tracing import python_is_traced
from cmcore._engine.backend import Backend, kernel_choice
from cmcore._engine.host_values import Coded
from cmcore._engine.locate import Record
from cmcore._engine.records import Entry, Notes, check_ids_fit, tally_of_entries
from cmcore._engine.registry import backend_named, backend_of, is_on_host, place_of
from cmcore._engine.router import Router, Shortcut, no_shortcut
from cmcore._engine.shapes import Batch

_MOST_ENTRIES = 2**14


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

    def view_for_pooling(self) -> Tally:
        """As `view`, but its groups may have any names and order."""
        return self.view()

    def live_cells(self) -> Cells | None:
        """The cells on the host that `shortcut` adds to, if any, while no sample is invalid."""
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


class _Live(NamedTuple):
    """Views of the counters that one shortcut adds to."""

    shortcut: Shortcut
    cells: Cells
    invalid: HostArray


class DenseStore(Store):
    """Every counter, in a state that kernels add to where it is."""

    _live: _Live | None = None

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
        # The type is in quotes, since PyTorch 2.6 cannot compile a union.
        new = cast("State | None", self.router.count(self.held, batch))
        if new is not None and new is not self.held:
            backend_of(new).keeper.check_holdable(new)
            self.held = new
        return new is not None

    def expect_more(self, last: Batch) -> None:
        self.shortcut = self.router.shortcut(self.held, last)

    def live_cells(self) -> Cells | None:
        if self.shortcut is no_shortcut:
            return None
        if self._live is None or self._live.shortcut is not self.shortcut:
            if not self.is_read_on_host():
                return None
            tally = self.view()
            invalid = tally.counts[self.spec.cells :][BAD_TARGET:SPARE]
            self._live = _Live(self.shortcut, tally.cells, invalid)
        must_raise = self.spec.on_invalid == "raise" and np.count_nonzero(self._live.invalid)
        return None if must_raise else self._live.cells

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


class StagedStore(DenseStore):
    """NumPy counts that stand in for JAX's or TensorFlow's on the CPU, whose eager steps are slow.

    While there is a stage, it has all the counts. So settling twice does no harm.
    """

    _stage: State | None = None
    _is_ahead = False  # of the state that it stands in for

    def start_empty(self) -> None:
        """For counts that are known to be empty, which saves fetching them."""
        if self._suits(()):
            self._stage = backend_named("numpy").counters.empty(self.spec, "cpu")

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        if not self._suits(batch):
            self._leave()
            return super().count(batch, notes)
        if self._stage is None:
            tally = backend_of(self.held).readout.download(self.state())
            self._stage = backend_named("numpy").counters.upload(tally, "cpu")
        self.shortcut, self._is_ahead = no_shortcut, True
        return self.router.count(self._stage, batch) is not None  # in place, since it is NumPy's

    def expect_more(self, last: Batch) -> None:
        if self._stage is not None:
            is_tracing = backend_of(self.held).keeper.is_tracing
            shortcut = self.router.shortcut(self._stage, last)
            self.shortcut = lambda batch, notes: not is_tracing() and shortcut(batch, notes)

    def live_cells(self) -> Cells | None:
        return None if backend_of(self.held).keeper.is_tracing() else super().live_cells()

    def view(self) -> Tally:
        if self._stage is None:
            return super().view()
        return backend_of(self._stage).readout.view(self._stage)

    def replace(self, tally: Tally | None) -> None:
        self._leave()
        super().replace(tally)
        if tally is None:
            self.start_empty()

    def state(self) -> State:
        backend, device = self.location()
        if self._is_ahead and self._stage is not None:
            self.shortcut = no_shortcut
            tally = backend_of(self._stage).readout.download(self._stage)
            with backend.keeper.eagerly():
                self.held = backend.keeper.assign(self.held, backend.counters.upload(tally, device))
            self._is_ahead = False
        if backend.keeper.is_tracing():
            self.shortcut, self._stage, self.is_in_a_traced_step = no_shortcut, None, True
        return super().state()

    def _suits(self, batch: Sequence[Any]) -> bool:
        if self.is_in_a_traced_step or backend_of(self.held).keeper.is_tracing():
            return False
        is_wanted = self._stage is not None or kernel_choice() != "portable"
        return is_wanted and all(map(is_on_host, (self.held.witness, *batch)))

    def _leave(self) -> None:
        if self._stage is not None or backend_of(self.held).keeper.is_tracing():
            self.state()
        self.shortcut, self._stage = no_shortcut, None


class _Books:
    """A batch enters by one append, and settling replaces the whole, so interrupts do no harm."""

    def __init__(self, tally: Tally, room: list[Any]) -> None:
        self.tally, self.room = tally, room
        self.entries: list[Entry] = []
        self.codes = 0  # in the entries
        kept = tally.samples
        self.seen, self.id_kind = (kept.seen, kept.id_kind) if kept and kept.seen else (0, "")
        self.patience = max(limits.STAGED_SAMPLES, tally.cells.amounts.size // 4)


class SparseStore(Store):
    """Counts that grow with the data: the cells that occur, or each sample.

    An update leaves a record of its codes where the batch was, and waits for nothing. A read, or
    too many records, adds them to a tally on the host.
    """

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
                check_ids_fit(notes, seen)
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
    tiny = backend.counters.empty(_tiny_spec(), device)
    return backend.counters.wrap(spec.derived(with_every_cell), tiny.words, tiny.witness)


def store_for(
    spec: Spec, router: Router, backend: Backend, device: Device, tally: Tally | None, room: int = 0
) -> Store:
    """It owns `tally`. A sparse spec gets a dense store if its cells fit into `room`."""
    if _is_recorded(spec, room):
        return SparseStore(spec, router, backend, device, tally)

    def make() -> State:
        if tally is None:
            return backend.counters.empty(spec, device)
        return backend.counters.upload(tally.as_dense(), device)

    store = dense_store(backend)(spec, router, backend, make)
    if tally is None and isinstance(store, StagedStore):
        store.start_empty()
    return store


def dense_store(backend: Backend) -> type[DenseStore]:
    return StagedStore if backend.keeper.stages else DenseStore


def suited_to(store: Store, batch: Batch) -> Store:
    """A sparse store turns dense once all its cells take less room than one batch's codes."""
    if not isinstance(store, SparseStore):
        return store
    room = math.prod(size or 0 for size in getattr(batch.targets, "shape", ()))
    if _is_recorded(store.spec, room):
        return store
    return store_for(store.spec, store.router, *store.location(), store.view(), room)


def with_more_groups(store: Store, spec: Spec) -> Store:
    if isinstance(store, DenseStore) and _is_recorded(spec, 0):
        return store_for(spec, store.router, *store.location(), moved(store.view(), spec))
    return store.widened(spec)


def _is_recorded(spec: Spec, room: int) -> bool:
    is_large = spec.cells > min(max(room, limits.ALWAYS_DENSE), limits.MAX_CELLS)
    return spec.keep_samples or (spec.is_sparse and is_large)


@functools.cache
def _tiny_spec() -> Spec:
    return matrix_spec(1)


class GroupFinder(Store):
    """Its groups are read in sorted order, so that the order of batches does not show."""

    _order: tuple[Spec, HostArray] | None

    def __init__(
        self, spec: Spec, router: Router, backend: Backend, device: Device, tally: Tally | None
    ) -> None:
        super().__init__(spec, router)
        self._start(tally, backend, device)

    def _start(self, tally: Tally | None, backend: Backend, device: Device) -> None:
        labels = tally.spec.groups.labels() if tally and tally.spec.groups else []
        spec = self._with_room(len(labels))
        inner = store_for(spec, self.router, backend, device, tally and moved(tally, spec))
        numbers = {label: number for number, label in enumerate(labels)}
        self._inner, self._numbers, self._order = inner, numbers, None
        self._sure = len(labels)  # so many of the first groups are known to have samples

    def _with_room(self, groups: int) -> Spec:
        """Doubling, so that the counts are seldom copied."""
        spec = self.spec
        fitting = limits.MAX_CELLS // (spec.tables * spec.shape[1] * spec.shape[2])
        doubled = 1 << (max(groups, 1) - 1).bit_length()
        return changed(
            spec, groups=doubled if spec.is_sparse else max(min(doubled, fitting), groups)
        )

    def location(self) -> tuple[Backend, Device]:
        return self._inner.location()

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        if batch.group is None:
            raise ValueError("these counts have groups, so update needs group=")
        known = len(self._numbers)
        drops_samples = batch.mask is not None or self.spec.ignore != NOTHING_IGNORED
        try:
            batch = batch._replace(group=self._numbered(batch.group, drops_samples))
            if (groups := self._inner.spec.groups) and len(self._numbers) > groups.size:
                self._inner = with_more_groups(self._inner, self._with_room(len(self._numbers)))
            self._inner = suited_to(self._inner, batch)
            has_samples = self._inner.count(batch, notes)
        except (ValueError, TypeError):  # a batch that is refused brings no group
            while len(self._numbers) > known:
                self._numbers.popitem()
            raise
        if self._sure == known and not drops_samples:
            self._sure = len(self._numbers)
        if self._sure < len(self._numbers) or known < len(self._numbers):
            self._order = None
        return has_samples

    def _numbered(self, coded: Coded, drops_samples: bool) -> HostArray:
        """A sample without a group is invalid, unless it is masked or ignored."""
        numbers = self._numbers
        table, used = np.full(len(coded.categories), -1, np.int32), np.flatnonzero(coded.used())
        for code in used.tolist():
            if is_label(label := coded.categories[code]):
                table[code] = numbers.setdefault(label, len(numbers))
            elif self.spec.on_invalid == "raise" and not drops_samples:
                raise InvalidLabelError(
                    f"a group is {label!r}, which is neither a number nor a text. Nothing from "
                    "this batch was counted."
                )
        is_whole = (table[used] >= 0).all()
        return coded.translate(table if is_whole else np.where(table < 0, np.nan, table))

    def found(self) -> tuple[Spec, HostArray]:
        """The spec with the groups that have samples, and each number's position there or -1."""
        if self._order is None:
            has_samples = np.arange(len(self._numbers)) < self._sure
            for chunk in () if has_samples.all() else self._inner.view().cells.chunks():
                has_samples[chunk.table // self.spec.tables] = True
            labels = list(itertools.compress(self._numbers, has_samples))
            if len(set(map(type, labels))) > 1:
                labels = list(map(one_spelling(labels), labels))
            order = sorted(range(len(labels)), key=labels.__getitem__)
            ascending = np.array(labels, object)[order]
            is_new = np.concatenate([[True], ascending[1:] != ascending[:-1]])[: len(order)]
            positions = np.full(has_samples.size, -1)
            positions[np.flatnonzero(has_samples)[order]] = np.cumsum(is_new) - 1
            self._order = changed(self.spec, groups=FoundGroups(ascending[is_new])), positions
        return self._order

    def view(self) -> Tally:
        (spec, places), tally = self.found(), self._inner.view()
        room = tally.spec.shape[0] // spec.tables
        return moved(tally, spec, np.append(places, np.full(room, -1))[:room])

    def view_for_pooling(self) -> Tally:
        return self._inner.view()

    def replace(self, tally: Tally | None) -> None:
        self._start(tally, *self.location())

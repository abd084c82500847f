"""Keeps counts that grow with the data: a sparse matrix, or each sample.

An update leaves a record of its batch where the batch was, and waits for nothing. A read, or too
many records, compacts them into counts on the host.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from cmcore._accumulators.holder import Holder, Pick
from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_for, backend_named, backend_of, place_of
from cmcore._backend.tracing import python_is_traced, runs_as_written
from cmcore._containers.batches import plain_batch
from cmcore._counting.checks import check_tally
from cmcore._counting.operands import prepare
from cmcore._counting.processes import all_gather
from cmcore._counting.records import Record, as_ids, record_of, sum_of, with_records
from cmcore._counting.routes import Batch
from cmcore._inputs.shapes import PREDS, TARGETS, arrange
from cmcore._io.stored import from_bytes, to_bytes
from cmcore._model.arrays import HOST_OPS, Array, Device
from cmcore._model.combining import check_combinable, spec_of_sum
from cmcore._model.options import Framework
from cmcore._model.presets import changed, matrix_spec
from cmcore._model.samples import check_one_kind, check_room, id_kind
from cmcore._model.spec import Spec
from cmcore._model.state import State, Tally, empty_tally
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes, with_fields

_FEWEST_TO_COMPACT = 2**22
_MOST_RECORDS = 2**14
_ANCHOR = matrix_spec(1)


class _Books(NamedTuple):
    """It is only ever replaced whole, so an interrupt cannot leave part of a batch."""

    tally: Tally
    anchor: State | None = None  # a tiny state where the counts live, once that is decided
    records: tuple[Any, ...] = ()  # the last record, and such a pair of the earlier ones
    recorded: int = 0  # samples
    batches: int = 0
    id_kinds: frozenset[str] = frozenset()


class Ledger(Holder):
    def __init__(
        self, spec: Spec, framework: Framework | None = None, device: Device = None
    ) -> None:
        if framework is None and device is not None:
            raise ValueError("device= needs framework= as well")
        super().__init__(spec)
        anchor = None if framework is None else _anchor(backend_named(framework), device)
        self._books, self.is_placed = _Books(empty_tally(spec), anchor), framework is not None

    @classmethod
    def of_tally(
        cls, tally: Tally, framework: Framework, device: Device, is_placed: bool
    ) -> Holder:
        new = cls(tally.spec, framework, device)
        new._books, new.is_placed = new._opened(tally), is_placed
        return new

    def _opened(self, tally: Tally) -> _Books:
        kept = tally.samples
        kinds = [id_kind(kept.ids, kept.are_numbered)] if kept is not None and kept.seen else []
        return _Books(tally, self._books.anchor, id_kinds=frozenset(kinds))

    def update(self, batch: Batch, ids: Any = None) -> None:
        spec = self.spec
        if python_is_traced() or any(
            backend_for(x).arrays.place(x).residence == "traced" for x in batch
        ):
            spec.check_fixed_size("compiled steps")
        if ids is not None and not spec.keeps_samples:
            raise ValueError("ids need keep_samples=True in the constructor")
        if batch[PREDS] is None or batch[TARGETS] is None:
            raise TypeError("preds and targets must be arrays, not None")
        with self._lock:
            books, operands = self._books, prepare(plain_batch(spec, batch))
            owner, shapes = (
                backend_for(operands[PREDS]),
                [x if x is None else tuple(x.shape) for x in operands],
            )
            arrangement = arrange(
                spec, shapes, owner.ops.dtype_name(operands[PREDS]), self.router.known_axis
            )
            if not math.prod(operands[TARGETS].shape):
                return
            anchor = books.anchor if self.is_placed else None
            anchor = anchor or _anchor(owner, owner.arrays.place(operands[PREDS]).device)
            if backend_of(anchor).keeper.is_tracing():
                spec.check_fixed_size("compiled steps")
            record, kinds = record_of(spec, anchor, arrangement, operands), books.id_kinds
            if (kept := books.tally.samples) is not None:
                check_room(kept.seen + books.recorded + record.size)
                record = record._replace(ids=None if ids is None else as_ids(ids, record.size))
                kinds |= {id_kind(record.ids, ids is None)}  # type: ignore[arg-type]
                check_one_kind(set(kinds))
            spec.routes.setdefault("has counted", True)
            self.router.learn(arrangement.lesson)
            recorded, batches = books.recorded + record.size, books.batches + 1
            books = _Books(books.tally, anchor, (record, books.records), recorded, batches, kinds)
            if (sparse := books.tally.sparse) is not None and kept is None:
                is_due = (
                    recorded > max(_FEWEST_TO_COMPACT, sparse.codes.size // 4)
                    or batches > _MOST_RECORDS
                )
                books = _compacted(books) if is_due else books
            self._books, self.is_placed = books, True

    def reset(self) -> None:
        with self._lock:
            self._books = self._opened(empty_tally(self.spec))

    def _replace(self, stored: Tally) -> None:
        self._books = self._opened(stored.under(self.spec))

    def location(self) -> tuple[Backend, Device]:
        anchor = self._books.anchor
        return (
            (backend_named("numpy"), "cpu")
            if anchor is None
            else (backend_of(anchor), place_of(anchor).device)
        )

    def _view(self) -> Tally:
        with self._lock:
            if self.location()[0].keeper.is_tracing() or python_is_traced():
                self.spec.check_fixed_size("compiled steps")
            self._books = _compacted(self._books)
            return self._books.tally

    def tally(self) -> Tally:
        tally = self._view()
        return tally._replace(counts=tally.counts.copy())

    def state(self) -> State:
        """Without the samples."""
        spec = changed(self.spec, keep_samples=False) if self.spec.keeps_samples else self.spec
        spec.check_fixed_size("a functional state")
        backend, device = self.location()
        return backend.counters.upload(self.tally().under(spec), device)

    def is_readable(self) -> bool:
        anchor = self._books.anchor
        return anchor is None or backend_of(anchor).arrays.is_readable(anchor.witness)

    def sides(self) -> list[int]:
        return [round(count) for count in self._view().sides]

    def check(self) -> None:
        check_tally(self._view())

    def _is_best_on_host(self) -> bool:
        return True

    def outcomes(self, by_group: bool) -> Outcomes:
        if not self.spec.is_sparse:
            return super().outcomes(by_group)
        with self.reading() as tally:
            found = outcomes_of_tally(tally, by_group)
        arrays = {name: getattr(found, name) for name in ("tp", "fp", "fn", "tn", "included")}
        return with_fields(
            found, **{n: x if x is None else self.native(x) for n, x in arrays.items()}
        )

    @runs_as_written
    def exact(self, pick: Pick, to_host: bool = False, checked: bool = True) -> Array:
        """Of a sparse matrix, `pick` sees the pooled margins, as if they were stored classwise."""
        with self.reading(checked) as tally:
            if tally.sparse is None:
                picked = np.array(pick(HOST_OPS, self.spec, tally.cells))
            else:
                margins = self.spec.derived(_of_margins)
                picked = np.array(pick(HOST_OPS, margins, tally.sparse.pooled().margins()))
        if self.spec.weighted and not to_host:
            self.location()[0].counters.check_weights(picked)
        return picked if to_host else self.native(picked)

    def _like(self, tally: Tally, home: Holder) -> Holder:
        backend, device = home.location()
        return self._taught(Ledger.of_tally(tally, backend.name, device, home.is_placed))

    def copy(self, spec: Spec) -> Holder:
        return self._like(self._view().under(spec), self)

    def plus(self, other: Holder) -> Holder:
        check_combinable(self.spec, other.spec)
        home = self if self.is_placed or not other.is_placed else other
        return self._like(_total([self._view(), other._view()], self.spec), home)

    def over_processes(self, group: Any) -> Holder:
        place = place_of(self._books.anchor or _anchor(*self.location()))
        gathered = all_gather(self.spec, place, lambda: to_bytes(self._view()), group)
        total = _total(
            [self._view()] if gathered is None else list(map(from_bytes, gathered)), self.spec
        )
        check_tally(total)
        return self._like(total, self)


def _anchor(backend: Backend, device: Device) -> State:
    return backend.counters.empty(_ANCHOR, backend.arrays.find_device(device))


def _of_margins(spec: Spec) -> Spec:
    return matrix_spec(spec.reported.size, store="classwise", weighted=spec.weighted)


def _compacted(books: _Books) -> _Books:
    records: list[Record] = []
    rest = books.records
    while rest:
        record, rest = rest
        records.append(record)
    if not records:
        return books
    return _Books(with_records(books.tally, records[::-1]), books.anchor, id_kinds=books.id_kinds)


def _total(parts: list[Tally], first: Spec) -> Tally:
    is_lenient = any(part.spec.on_invalid == "skip" for part in parts)
    for part in parts if is_lenient else ():
        check_tally(part)
    spec = spec_of_sum(first, any(part.spec.weighted for part in parts), is_lenient)
    return functools.reduce(sum_of, [part.under(spec) for part in parts])

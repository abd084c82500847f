"""Keeps counts between calls: their lock, their store, and where they live."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._core.arguments import FoundGroups
from cmcore._core.arrays import Array, Device, HostArray
from cmcore._core.cells import Cells
from cmcore._core.combining import check_combinable, spec_for_loading
from cmcore._core.options import Framework
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import NEAR_LIMIT, State, Tally, any_nested, check_total
from cmcore._core.threads import holding, new_lock
from cmcore._core.tracing import python_is_traced, runs_as_written
from cmcore._engine.backend import Backend
from cmcore._engine.reads import (
    check,
    check_tally,
    exact_cells,
    figure_of,
    is_readable,
    rough_total,
    sides_of,
    unchecked_figure,
)
from cmcore._engine.records import Notes
from cmcore._engine.registry import backend_for, backend_named, backend_of
from cmcore._engine.router import Router
from cmcore._engine.shapes import Batch
from cmcore._engine.stores import GroupFinder, NoStore, Store, dense_store, store_for, suited_to
from cmcore._engine.sums import add_up, is_summed_on_host, sum_of_tallies

Read: TypeAlias = Callable[[Spec, Cells], Array]


class Share(NamedTuple):
    """Says that counts hold a sum over processes, which the others in that sum hold too."""

    number: int  # random, and the same in all of them
    is_all: bool = True  # whether they hold nothing else


class Holder:
    def __init__(
        self, spec: Spec, framework: Framework | None = None, device: Device = None
    ) -> None:
        self.options = spec  # which is `spec`, but for any groups that have been found since
        self.router = Router(consume=True)
        self.reads: dict[Hashable, Read] = {}  # for its accumulator to keep those that recur
        self.logged: dict[Hashable, Any] = {}  # and likewise its sets of logged metrics
        self.share: Share | None = None
        self._may_overflow = False  # only counts that came from elsewhere can be so large
        self.store: Store = NoStore(spec, self.router)
        self.is_placed = framework is not None  # or else the next batch says where the counts live
        self._lock: Any = contextlib.nullcontext() if python_is_traced() else new_lock()
        if framework is not None:
            backend = backend_named(framework)
            self.store = self._new_store(backend, backend.arrays.find_device(device), None)
        elif device is not None:
            raise ValueError("device= needs framework= as well")

    @classmethod
    def of(cls, tally: Tally, framework: Framework | None = None, device: Device = None) -> Holder:
        """It owns `tally`. Without a framework, the counts wait in NumPy for the next batch."""
        new, backend = cls(tally.spec), backend_named(framework or "numpy")
        new.store = new._new_store(backend, backend.arrays.find_device(device), tally)
        new.is_placed, new._may_overflow = framework is not None, True
        new.router.is_nested = tally.is_nested
        return new

    @classmethod
    def around(cls, state: State) -> Holder:
        """It owns `state`."""
        new, backend = cls(state.spec), backend_of(state)
        new.store = dense_store(backend)(state.spec, new.router, backend, lambda: state)
        new.is_placed = new._may_overflow = True
        new.router.is_nested = None
        return new

    def beside(self, counts: Tally | State) -> Holder:
        """A holder of other counts, which is placed as this one is and reads batches alike."""
        if isinstance(counts, Tally):
            backend, device = self.location()
            new = Holder.of(counts, backend.name, device)
        else:
            new = Holder.around(counts)
        new.is_placed, new.share = self.is_placed, self.share
        new.router.learn(self.router.known_axis())
        new.router.is_nested = self.router.is_nested
        return new

    def _new_store(self, backend: Backend, device: Device, tally: Tally | None) -> Store:
        if self.options.finds_groups:
            return GroupFinder(self.options, self.router, backend, device, tally)
        return store_for(self.options, self.router, backend, device, tally)

    def guard(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if python_is_traced() else self._lock

    @property
    def spec(self) -> Spec:
        if not isinstance(self.store, GroupFinder):
            return self.options
        with self.guard():
            return self.store.found()[0]

    def location(self) -> tuple[Backend, Device]:
        with self.guard():
            return self.store.location()

    # Changing the counts

    def update(
        self, batch: Batch, notes: Notes | None, as_plain: Callable[[Spec, Batch], Batch]
    ) -> None:
        """`as_plain` takes operands out of containers, unless the batch is like the last."""
        if self.share is not None:
            self.share = Share(self.share.number, is_all=False)
        if python_is_traced():
            self._count(batch, notes)
            return
        with self._lock:
            if self.store.shortcut(batch, notes):
                return
            plain = as_plain(self.options, batch)
            if plain is batch or not self.store.shortcut(plain, notes):
                self._count(plain, notes)
                self.store.expect_more(plain)

    def _count(self, batch: Batch, notes: Notes | None) -> None:
        store = self.store
        self._check_eager(batch)
        if not self.is_placed:
            backend = backend_for(batch.preds)
            if backend.arrays.is_captured(batch.preds):  # each replay would start from zero
                raise RuntimeError(
                    "the counts must exist before a CUDA graph is captured; make one update "
                    "before the capture, and then reset()"
                )
            tally = None if isinstance(store, NoStore) else store.view().copy()
            store = self._new_store(backend, backend.arrays.place(batch.preds).device, tally)
        store = suited_to(store, batch)
        # An empty list says nothing about where later batches will be.
        if store.count(batch, notes) or store.location()[0].name != "numpy":
            self.store, self.is_placed = store, True

    def _check_eager(self, batch: Sequence[Any] = ()) -> None:
        if self.options.growing_option is not None and (
            python_is_traced()
            or any(backend_for(x).arrays.place(x).residence == "traced" for x in batch)
            or any(backend_for(x).keeper.is_tracing() for x in batch)
            or any(backend_for(x).arrays.is_captured(x) for x in batch)
            or self.store.location()[0].keeper.is_tracing()
        ):
            self.options.check_fixed_size("compiled steps or CUDA graphs")

    def reset(self) -> None:
        with self.guard():
            self.router.is_nested = bool(self.router.is_nested)  # later batches will be alike
            self.share, lapsing = None, self.options.kind.lapsing_options
            if all(self.options.arguments[name] is None for name in lapsing):
                self.store.replace(None)
            else:
                self._start_anew(changed(self.options, **dict.fromkeys(lapsing)), None)

    def _start_anew(self, options: Spec, tally: Tally | None) -> None:
        if self.store.is_in_a_traced_step and options.shape != self.options.shape:
            raise RuntimeError(
                "the stored counts have other thresholds, which a step that has been traced cannot "
                "take; load them before the first step"
            )
        self.options = options
        self.store = self._new_store(*self.location(), tally)

    def replace(self, stored: Tally) -> None:
        """Takes other counts, and keeps its place and, but for `spec_for_loading`, its options."""
        options = spec = spec_for_loading(self.options, stored.spec)
        if spec.finds_groups and stored.spec.groups is not None:
            spec = changed(spec, groups=FoundGroups(stored.spec.groups.distinct_labels()))
        check_combinable(spec, stored.spec, () if spec is options else ("groups",))
        if stored.spec.weighted and not spec.weighted:
            raise ValueError("the stored counts are weighted; create this with weighted=True")
        with self.guard():
            self._may_overflow, self.share = True, None
            self.router.is_nested = self.router.is_nested or stored.is_nested
            if options is not self.options or isinstance(self.store, NoStore):
                self._start_anew(options, stored.under(spec))
            else:
                self.store.replace(stored.under(spec))

    # Reading them

    @contextlib.contextmanager
    def reading(self, checked: bool = True, pools: bool = False) -> Iterator[Tally]:
        """The counts on the host, where possible without a copy. Updates wait meanwhile."""
        with self.guard():
            self._check_eager()
            self.check_total()
            tally = self.store.view_for_pooling() if pools else self.store.view()
            if checked:
                check_tally(tally)
            counts = tally.counts.view()
            counts.flags.writeable = False
            yield tally._replace(counts=counts, is_nested=self.router.is_nested)

    def check_total(self) -> None:
        """Raises if updates have passed int64. Counts far below that are looked at only once."""
        if not self._may_overflow or self.options.weighted or python_is_traced():
            return
        if self.store.is_read_on_host():
            total = abs(float(self.store.view().cells.amounts.sum()))
        elif is_readable(state := self._state()):
            total = rough_total(state)
        else:
            return
        self._may_overflow = total > NEAR_LIMIT
        if self._may_overflow:
            check_total(self.store.view().cells.amounts)

    def tally(self) -> Tally:
        """A copy, which is not checked."""
        with self.reading(checked=False) as tally:
            return tally.copy()

    def snapshot(self) -> State:
        with self.guard():
            self.check_total()
            state = self._state()
            return backend_of(state).counters.copy(state)

    def _state(self) -> State:
        self._check_eager()
        if isinstance(self.store, NoStore) and self.options.growing_option is None:
            return backend_named("numpy").counters.empty(self.options, "cpu")
        return self.store.state()

    def sides(self) -> HostArray:
        with self.guard():
            if not self.store.is_read_on_host():
                return sides_of(self._state())
            with self.reading(checked=False) as tally:
                sides: HostArray = tally.sides
                return sides

    def check(self) -> None:
        with self.guard():
            if self.store.is_read_on_host():
                check_tally(self.store.view())
            else:
                check(self._state())

    def measure(self, read: Read, waits: bool = True, by_group: bool = False) -> Array:
        """A figure, as an array where the counts live. On the host, NumPy computes it.

        Invalid samples raise. Unless it `waits` for a device, they make a figure there NaN.
        """
        if python_is_traced():
            return unchecked_figure(self._state(), functools.partial(read, self.options))
        with self._lock:
            self.check_total()
            if (cells := self.store.live_cells()) is not None:
                return self.native(read(self.options, cells))
            if self.store.is_read_on_host():
                with self.reading(pools=not by_group) as tally:
                    return self.native(read(tally.spec, tally.cells))
            figure = figure_of if waits else unchecked_figure
            return figure(self._state(), functools.partial(read, self.options))

    @runs_as_written
    def exact(self, read: Read, to_host: bool = False, checked: bool = True) -> Array:
        """A copy of some counts, summed on their device unless its numbers are too narrow."""
        with self.guard():
            self.check_total()
            backend = self.location()[0]
            if not (self.store.is_read_on_host() or (to_host and self.options.weighted)):
                cells = exact_cells(self._state(), checked)
                if cells is not None:
                    counts = read(self.options, cells) + 0
                    return backend.arrays.to_numpy(counts) if to_host else counts
            with self.reading(checked) as tally:
                counts = np.array(read(tally.spec, tally.cells))
            if self.options.weighted and not to_host:
                backend.counters.check_weights(counts)
            return counts if to_host else self.native(counts)

    def native(self, x: Array) -> Array:
        """A result of NumPy's as an array where the counts live."""
        backend, device = self.store.location()
        if backend.name == "numpy":
            return x
        x = np.asarray(x)
        if x.dtype == np.float64 and not backend.arrays.holds(x.dtype, device):
            x = x.astype(np.float32)
        return backend.readout.export(x, device)

    # New holders

    def copy(self, **changes: Any) -> Holder:
        spec = changed(self.spec, **changes) if changes else self.spec
        if spec.growing_option is not None:
            return self.beside(self.tally().under(spec))
        state = self.snapshot()
        return self.beside(backend_of(state).counters.wrap(spec, state.words, state.witness))

    def plus(self, other: Holder) -> Holder:
        home = self if self.is_placed or not other.is_placed else other
        if is_summed_on_host(self.options) or is_summed_on_host(other.options):
            with reading_all([self, other], checked=False) as parts:
                total = home.beside(sum_of_tallies(parts))
        else:
            check_combinable(self.options, other.options)
            mine, location = self.snapshot(), home.location()
            with other.guard():
                other.check_total()
                total = home.beside(add_up(mine, other._state(), *location))
        total.router.learn(self.router.known_axis())
        total.take_origins([self, other])
        return total

    def take_origins(self, parts: Sequence[Holder]) -> None:
        """For the sum of `parts`: what is known of where its samples came from."""
        self.router.is_nested = any_nested(x.router.is_nested for x in parts)
        shares = [x.share for x in parts if not isinstance(x.store, NoStore)]
        self.share = None
        if any(shares):
            number = sum(x.number for x in shares if x) % 2**64
            self.share = Share(number, all(x is not None and x.is_all for x in shares))


@contextlib.contextmanager
def reading_all(holders: Sequence[Holder], checked: bool = True) -> Iterator[list[Tally]]:
    with holding([holder._lock for holder in holders]), contextlib.ExitStack() as stack:
        yield [stack.enter_context(holder.reading(checked)) for holder in holders]

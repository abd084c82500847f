"""groups="auto": numbers groups as they come, for another store, which it widens for them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from cmcore._backend.backend import Backend
from cmcore._backend.registry import is_on_host
from cmcore._counting.records import Notes
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.stores.choice import store_for, suited_to, with_more_groups
from cmcore._counting.stores.store import Store
from cmcore._inputs.shapes import GROUP, MASK
from cmcore._meaning.discovery import groups_as_labels
from cmcore._meaning.identity import is_label, one_spelling
from cmcore._model.arrays import Device, HostArray
from cmcore._model.errors import InvalidLabelError
from cmcore._model.presets import changed
from cmcore._model.rearranging import moved
from cmcore._model.spec import MAX_CELLS, NOTHING_IGNORED, FoundGroups, Spec
from cmcore._model.tally import Tally


class GroupFinder(Store):
    """Its groups are read in sorted order, so that the order of batches does not show."""

    _order: tuple[Spec, list[int]] | None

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
        fitting = MAX_CELLS // (spec.tables * spec.shape[1] * spec.shape[2])
        doubled = 1 << (max(groups, 1) - 1).bit_length()
        return changed(
            spec, groups=doubled if spec.is_sparse else max(min(doubled, fitting), groups)
        )

    def location(self) -> tuple[Backend, Device]:
        return self._inner.location()

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        if batch[GROUP] is None:
            raise ValueError("these counts have groups, so update needs group=")
        if not is_on_host(batch[GROUP]):
            raise ValueError(
                'groups="auto" needs group= on the host, as a list or a NumPy array; for groups '
                "on a device, give their number or labels to the constructor"
            )
        known = len(self._numbers)
        drops_samples = batch[MASK] is not None or self.spec.ignore != NOTHING_IGNORED
        try:
            batch = (*batch[:GROUP], self._numbered(batch[GROUP], drops_samples))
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

    def _numbered(self, group: Any, drops_samples: bool) -> HostArray:
        """A sample without a group is invalid, unless it is masked or ignored."""
        coded, numbers = groups_as_labels(group), self._numbers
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

    def found(self) -> tuple[Spec, list[int]]:
        """The spec with the groups that have samples, and each number's position there or -1."""
        if self._order is None:
            has_samples = np.arange(len(self._numbers)) < self._sure
            for chunk in () if has_samples.all() else self._inner.view().cells.chunks():
                has_samples[chunk.table // self.spec.tables] = True
            labels = list(itertools.compress(self._numbers, has_samples))
            spelt = list(map(one_spelling(labels), labels))
            places = {label: place for place, label in enumerate(sorted(set(spelt)))}
            positions = np.full(has_samples.size, -1)
            positions[has_samples] = [places[label] for label in spelt]
            self._order = changed(self.spec, groups=FoundGroups(places)), positions.tolist()
        return self._order

    def view(self) -> Tally:
        (spec, places), tally = self.found(), self._inner.view()
        room = tally.spec.shape[0] // spec.tables
        return moved(tally, spec, [*places, *[-1] * room][:room])

    def replace(self, tally: Tally | None) -> None:
        self._start(tally, *self.location())

"""Pairs the samples that two models have kept, by their ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from cmcore._counting.records import tally_of_codes
from cmcore._model.arrays import HostArray
from cmcore._model.presets import changed
from cmcore._model.samples import Samples, check_one_kind, id_kind, unpacked_cells
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore._statistics.resampling import Units, kept_units, sample_units
from cmcore.metrics._from_counts import outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall


class Pairing(Protocol):
    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units: ...


class Triples(NamedTuple):
    """How many samples had each target and pair of predictions."""

    true: HostArray
    first: HostArray
    second: HostArray
    counts: HostArray

    def in_order(self) -> Triples:
        """Each once, so that a bootstrap's draws do not depend on how the rows came."""
        distinct, place = np.unique(np.stack(self[:3]), axis=1, return_inverse=True)
        counts = np.zeros(distinct.shape[1], np.int64)
        np.add.at(counts, place.ravel(), self.counts)
        true, first, second = distinct[:, counts > 0]
        return Triples(true, first, second, counts[counts > 0])

    def changes(self) -> tuple[int, int]:
        """The samples that the second model fixed, and those that it broke."""
        was_right, is_right = self.first == self.true, self.second == self.true
        fixed, broken = self.counts[is_right & ~was_right], self.counts[was_right & ~is_right]
        return int(fixed.sum()), int(broken.sum())

    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units:
        return sample_units(like, self.true, self[1:3], self.counts, metrics)


class PairedCells(NamedTuple):
    """Both models' cells for each label of each sample."""

    spec: Spec
    cells: list[HostArray]

    def units(self, like: Outcomes, metrics: list[MetricCall]) -> Units:
        return kept_units(like, self.spec, self.cells)


def paired(a: Tally, b: Tally) -> Pairing:
    kept, size = _samples_of(a, b), a.spec.shape[2]
    orders = [_by_id(name, x) for name, x in zip("ab", kept, strict=True)]
    ids, theirs = (x.ids[order] for x, order in zip(kept, orders, strict=True))
    if not np.array_equal(ids, theirs):
        only = sorted(set(ids.tolist()) ^ set(theirs.tolist()))
        raise ValueError(
            f"a and b must have counted the same samples, and {len(only):,} ids are in only one of "
            f"them, such as {only[0]!r}. If one skipped invalid predictions, give catch_all= "
            f"instead"
        )
    cells = [unpacked_cells(a.spec, x)[order] for x, order in zip(kept, orders, strict=True)]
    true, other = (np.where(x < 0, x, x & 1 if size == 2 else x % size) for x in cells)
    if (differs := (true != other).any(axis=1)).any():
        raise ValueError(
            f"a and b give different targets to {differs.sum():,} samples, such as the id "
            f"{ids[differs][:1].tolist()[0]!r}; if their orders differ, give ids= to update"
        )
    if not a.spec.is_square:
        return PairedCells(a.spec, cells)
    first, second = (x[:, 0].astype(np.int64) // size for x in cells)
    return distinct_triples(true[:, 0].astype(np.int64), first, second, size)


def grouped_by_id(a: Tally, b: Tally) -> list[Tally]:
    """Boxes or spans with a group for each image or sentence: only those are the same in both."""
    kept = _samples_of(a, b)
    if kept[0].seen != kept[1].seen:
        raise ValueError(
            f"a and b must have counted the same images or sentences, not {kept[0].seen:,} and "
            f"{kept[1].seen:,}"
        )
    ids = np.unique(np.concatenate([x.ids for x in kept]))
    spec = changed(a.spec, groups=ids.tolist() or 1, store="sparse", keep_samples=False)
    codes = [np.searchsorted(ids, x.ids) * spec.shape[1] ** 2 + x.cells[:, 0] for x in kept]
    tallies = [
        tally_of_codes(spec, x, None).with_sides_of(y) for x, y in zip(codes, (a, b), strict=True)
    ]
    check_same_truth(tallies, "image or sentence")
    return tallies


def check_same_truth(tallies: Sequence[Tally], noun: str) -> None:
    spec = tallies[0].spec
    if spec.groups and (group := _first_with_other_truth(tallies)) is not None:
        raise ValueError(
            f"a and b must have counted the same samples, and their targets differ in the "
            f"{noun} {spec.groups.label(group)!r}"
        )


def _first_with_other_truth(tallies: Sequence[Tally]) -> int | None:
    spec, size = tallies[0].spec, tallies[0].spec.reported.proper
    if not spec.is_sweep and (not spec.is_square or any(x.spec.is_classwise for x in tallies)):
        mine, theirs = (outcomes_of_tally(x, True).support[:, :size] for x in tallies)
        differing = np.flatnonzero((mine != theirs).any(axis=1))
    else:  # a table of all groups and classes may be too large
        a, b = (tally.cells.gathered() for tally in tallies)
        group, true = np.append(a.table, b.table), np.append(a.true, b.true)
        keys, place = np.unique(group * spec.shape[2] + true, return_inverse=True)
        gaps = np.bincount(place, np.append(a.amount, -b.amount) * ((true < size) | spec.is_sweep))
        differing = keys[gaps != 0] // (spec.shape[2] * spec.tables)
    return int(differing[0]) if differing.size else None


def distinct_triples(true: HostArray, first: HostArray, second: HostArray, size: int) -> Triples:
    if size**3 >= 2**63:
        (true, first, second), counts = np.unique([true, first, second], axis=1, return_counts=True)
        return Triples(true, first, second, counts)
    codes, counts = np.unique((true * size + first) * size + second, return_counts=True)
    return Triples(codes // size**2, codes // size % size, codes % size, counts)


def _samples_of(a: Tally, b: Tally) -> tuple[Samples, Samples]:
    if a.samples is None or b.samples is None:
        raise ValueError(
            "a comparison pairs the models' samples, so count both with keep_samples=True; or "
            'count with groups, and give over="groups"'
        )
    check_one_kind(id_kind(a.samples.ids), id_kind(b.samples.ids))
    return a.samples, b.samples


def _by_id(name: str, samples: Samples) -> HostArray | slice:
    if (samples.ids[1:] > samples.ids[:-1]).all():
        return slice(None)
    order = np.argsort(samples.ids)
    ascending = samples.ids[order]
    if repeated := ascending[1:][ascending[1:] == ascending[:-1]][:1].tolist():
        raise ValueError(
            f"{name} has counted the id {repeated[0]!r} more than once, so it cannot be paired"
        )
    return order

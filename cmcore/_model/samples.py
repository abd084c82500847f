"""What `keep_samples=True` keeps of each sample that reached a cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.errors import InputError
from cmcore._model.kinds import BOXES, MULTILABEL
from cmcore._model.messages import advice
from cmcore._model.spec import Spec

MAX_SAMPLES = 2**28
TEXT = np.dtypes.StringDType()
LEFT_OUT = -1  # in place of a cell, for an entry of multilabel data


class Samples(NamedTuple):
    ids: HostArray  # int64 or text; boxes and spans have those of their image or sentence
    groups: HostArray
    cells: HostArray  # for each of the group's tables: row * columns + column; but see `packed`
    scores: HostArray  # NaN for labels: for each table, unless the data is multilabel
    details: HostArray  # where a box or span is
    seen: int = 0  # with those that reached no cell; the next running position
    are_numbered: bool = True  # whether the ids are running positions
    # Of boxes: the detections that average precision ranks, which `min_score` does not limit.
    ranked: Samples | None = None

    @property
    def id_kind(self) -> str:
        return id_kind(None if self.are_numbered else self.ids)

    def at(self, places: HostArray) -> Samples:
        return self._with([x[places] for x in self[:5]])

    def _with(self, columns: Sequence[HostArray]) -> Samples:
        return Samples._make([*columns, self.seen, self.are_numbered, self.ranked])


def table_of(spec: Spec) -> tuple[int, int]:
    """The rows and columns that a sample's cell is among, whatever the store keeps."""
    return spec.shape[2 if spec.is_square else 1], spec.shape[2]


def cell_dtype(spec: Spec) -> np.dtype[Any]:
    rows, columns = table_of(spec)
    return np.min_scalar_type(-rows * columns)


def score_dtype(spec: Spec) -> type[np.floating[Any]]:
    """Those of boxes decide their order and their thresholds, and the others only examples."""
    return np.float64 if spec.kind is BOXES else np.float32


def packed(spec: Spec, cells: HostArray) -> HostArray:
    """Multilabel cells as rows of bits: the truth, the prediction, and only if needed, the gaps."""
    if spec.kind is not MULTILABEL:
        return cells
    planes = [cells & 1 == 1, cells >= 2]
    if (is_left_out := cells < 0).any():
        planes = [planes[0] & ~is_left_out, planes[1], is_left_out]
    return np.concatenate([np.packbits(x, axis=1) for x in planes], axis=1)


def _planes(kept: Samples, labels: int) -> list[HostArray]:
    width = -(-labels // 8)
    return [kept.cells[:, x : x + width] for x in range(0, kept.cells.shape[1], width)]


def unpacked_cells(spec: Spec, kept: Samples) -> HostArray:
    if spec.kind is not MULTILABEL:
        return kept.cells
    planes = (
        np.unpackbits(x, axis=1, count=spec.tables).view(np.int8)
        for x in _planes(kept, spec.tables)
    )
    cells: HostArray = next(planes) + 2 * next(planes) - next(planes, 0)
    return cells


def outcomes_by_sample(kept: Samples, labels: int, excluded: Sequence[int]) -> HostArray:
    """Of multilabel samples: how many of each one's labels are TP, FP, FN and TN."""
    (true, pred, *gaps), wanted = (
        _planes(kept, labels),
        np.packbits(~np.isin(range(labels), excluded)),
    )
    wanted = wanted & ~gaps[0] if gaps else wanted
    sides = (pred, true), (pred, ~true), (~pred, true), (~pred, ~true)
    return np.stack([np.bitwise_count(a & b & wanted).sum(1, np.int64) for a, b in sides])


def no_samples(spec: Spec) -> Samples:
    scores = np.zeros((0, 0 if spec.is_multilabel else spec.tables), score_dtype(spec))
    cells, details = np.zeros((0, spec.tables), cell_dtype(spec)), np.zeros((0, spec.kind.details))
    none = Samples(
        np.zeros(0, np.int64), np.zeros(0, np.int32), packed(spec, cells), scores, details
    )
    return none._replace(ranked=as_ranked(none)) if spec.kind is BOXES else none


def as_ranked(detections: Samples) -> Samples:
    """Their boxes are not needed for that."""
    return detections._replace(details=np.zeros((detections.ids.size, 0)), ranked=None)


def check_room(seen: int) -> None:
    if seen > MAX_SAMPLES:
        raise ValueError(
            f"keep_samples=True holds {MAX_SAMPLES:,} samples at most, and this would make "
            f'{seen:,}; for pixels or tokens, count with groups and compare with over="groups"'
        )


def check_distinct_ids(ids: HostArray, groups: HostArray) -> None:
    """Within each group. A repeated id is a sample that would be counted twice."""
    if (ids[1:] > ids[:-1]).all():
        return
    order = np.argsort(ids, kind="stable")
    order = order[np.argsort(groups[order], kind="stable")]
    ids, groups = ids[order], groups[order]
    repeated = ids[1:][(ids[1:] == ids[:-1]) & (groups[1:] == groups[:-1])]
    if repeated.size:
        raise InputError(
            f"the id {repeated[:1].tolist()[0]!r} occurs more than once; keep one row for each "
            "sample" + advice(", or if a column tells them apart, give it as {}", "group=")
        )


def id_kind(ids: Any) -> str:
    is_text = getattr(getattr(ids, "dtype", None), "kind", None) == TEXT.kind
    return "running positions" if ids is None else "text" if is_text else "integers"


def check_one_kind(a: str, b: str) -> None:
    if a != b:
        raise ValueError(f"the samples' ids must be of one kind, not {min(a, b)} and {max(a, b)}")


def joined(first: Samples, second: Samples, room: list[HostArray] | None = None) -> Samples:
    """Running positions go on from one to the other.

    `room` holds the arrays that `first` is the start of, if any, and gets those of the result.
    With it, joining again and again takes linear time.
    """
    if not (first.seen and second.seen):
        return first if first.seen else second
    check_one_kind(first.id_kind, second.id_kind)
    check_room(seen := first.seen + second.seen)
    if first.ranked is not None and second.ranked is not None:
        first = first._replace(ranked=joined(first.ranked, second.ranked))
    if second.are_numbered:
        second = second._replace(ids=second.ids + first.seen)
    if gap := second.cells.shape[1] - first.cells.shape[1]:  # only one has entries left out
        first, second = (
            x._replace(cells=np.pad(x.cells, ((0, 0), (0, more)))) if more > 0 else x
            for x, more in ((first, gap), (second, -gap))
        )
    start, end = first.ids.size, first.ids.size + second.ids.size
    if not room or len(room[0]) < end or room[2].shape[1] != first.cells.shape[1]:
        length = end if room is None else end + end // 4
        larger = [np.empty((length, *x.shape[1:]), x.dtype) for x in first[:5]]
        for array, column in zip(larger, first, strict=False):
            array[:start] = column
        room = [] if room is None else room
        room[:] = larger
    for array, column in zip(room, second, strict=False):
        array[start:end] = column
    return first._replace(seen=seen)._with([array[:end] for array in room])


def by_confidence(scores: HostArray, cuts: Sequence[float] | None) -> HostArray:
    """Places, the most confident first: by score, or by its distance from a threshold."""
    return np.argsort(
        -(scores if cuts is None else np.abs(scores - np.float64(cuts[0]))), kind="stable"
    )

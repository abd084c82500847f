"""What `keep_samples=True` keeps of each sample that reached a cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.errors import Hint, InputError
from cmcore._core.spec import Spec

TEXT = np.dtypes.StringDType()
LEFT_OUT = -1  # in place of a cell, for an entry of multilabel data


class Samples(NamedTuple):
    ids: HostArray  # int64 or text; boxes and spans have those of their image or sentence
    groups: HostArray
    cells: (
        HostArray  # for each of the group's tables: row * columns + column; but see `Kind.packed`
    )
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


def no_samples(spec: Spec) -> Samples:
    kind = spec.kind
    none = Samples(
        ids=np.zeros(0, np.int64),
        groups=np.zeros(0, np.int32),
        cells=kind.packed(np.zeros((0, spec.tables), cell_dtype(spec))),
        scores=np.zeros((0, 0 if spec.is_multilabel else spec.tables), kind.score_dtype),
        details=np.zeros((0, kind.details)),
    )
    return none._replace(ranked=as_ranked(none)) if kind.keeps_ranked else none


def unpacked_cells(spec: Spec, kept: Samples) -> HostArray:
    """Of shape (samples, tables): row * columns + column, or LEFT_OUT."""
    return spec.kind.unpacked(spec, kept.cells)


def as_ranked(detections: Samples) -> Samples:
    """Their boxes are not needed for that."""
    return detections._replace(details=np.zeros((detections.ids.size, 0)), ranked=None)


def check_room(seen: int) -> None:
    if seen > limits.MAX_SAMPLES:
        raise ValueError(
            f"keep_samples=True holds {limits.MAX_SAMPLES:,} samples at most, and this would make "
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
            "sample",
            Hint(", or if a column tells them apart, give it as {}", "group="),
        )


def id_kind(ids: Any) -> str:
    is_text = getattr(getattr(ids, "dtype", None), "kind", None) == TEXT.kind
    if ids is None:
        return "running positions"
    return "text" if is_text else "integers"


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


def by_confidence(scores: HostArray, thresholds: Sequence[float] | None) -> HostArray:
    """Places, the most confident first: by score, or by its distance from a threshold."""
    return np.argsort(
        -(scores if thresholds is None else np.abs(scores - np.float64(thresholds[0]))),
        kind="stable",
    )

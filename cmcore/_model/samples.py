"""What `keep_samples=True` keeps of each sample that reached a cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import HostArray

MAX_SAMPLES = 2**28
TEXT = np.dtypes.StringDType()


class Samples(NamedTuple):
    ids: HostArray  # int64 or text
    codes: HostArray  # int64: the cell, as a place among (group, predicted class, true class)
    scores: HostArray  # float32: the winning score, or NaN where predictions were labels
    seen: int = 0  # with those that reached no cell; the next running position
    are_numbered: bool = True  # whether the ids are running positions


NO_SAMPLES = Samples(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))


def check_room(seen: int) -> None:
    if seen > MAX_SAMPLES:
        raise ValueError(
            f"keep_samples=True holds {MAX_SAMPLES:,} samples at most, and this would make "
            f"{seen:,}; "
            'for pixels or tokens, count with groups and compare with over="groups"'
        )


def id_kind(ids: HostArray, are_numbered: bool) -> str:
    return "running positions" if are_numbered else "text" if ids.dtype == TEXT else "integers"


def check_one_kind(kinds: set[str]) -> None:
    if len(kinds) > 1:
        raise ValueError(f"the samples' ids must be of one kind, not {' and '.join(sorted(kinds))}")


def joined(parts: Sequence[Samples]) -> Samples:
    """Running positions go on from one part to the next."""
    parts = [part for part in parts if part.seen]
    if len(parts) < 2:
        return parts[0] if parts else NO_SAMPLES
    check_one_kind({id_kind(part.ids, part.are_numbered) for part in parts})
    ids, seen = [], 0
    for part in parts:
        ids.append(part.ids + seen if part.are_numbered else part.ids)
        seen += part.seen
    check_room(seen)
    codes, scores = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
    return Samples(np.concatenate(ids), codes, scores, seen, parts[0].are_numbered)


def by_confidence(scores: HostArray, cuts: Sequence[float] | None) -> HostArray:
    """Places, the most confident first: by score, or by its distance from a threshold."""
    return np.argsort(
        -(scores if cuts is None else np.abs(scores - np.float64(cuts[0]))), kind="stable"
    )

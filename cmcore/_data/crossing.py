"""Several columns of groups as one, and the names of their combinations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmcore._core.classes import is_single_label
from cmcore._data.columns import as_frame, library_of
from cmcore._data.discovery import find_labels
from cmcore._data.named_axes import check_same_rows
from cmcore._data.unpack import unpack
from cmcore._engine.host_values import Coded

MISSING = "(missing)"


def named_value(column: str | None, value: Any) -> str:
    """Quoted where it could be mistaken for another value, or for two."""
    text = MISSING if value is None else str(value)
    is_unclear = value == MISSING or "&" in text or text[:1] in ("", "'", '"')
    text = repr(text) if is_unclear else text
    return text if column is None else f"{column}={text}"


def crossed_if_several(group: Any, targets: Any, is_multilabel: bool) -> Any:
    """`group` itself, unless it is a mapping, a frame or a list of columns."""
    if isinstance(group, Mapping):
        return crossed(list(map(str, group)), list(group.values()))
    frame, shape = as_frame(group), tuple(getattr(targets, "shape", ()))
    if frame is not None and len(frame.columns) > 1 and (is_multilabel or frame.shape != shape):
        return crossed(frame.names or [None] * len(frame.columns), frame.columns)
    if not isinstance(group, (list, tuple)) or len(group) < 2 or not hasattr(targets, "__len__"):
        return group
    # A list with an entry for each of the targets' own is the groups of a ragged batch.
    if len(group) == len(targets) or not all(_is_column(x, len(targets)) for x in group):
        return group
    check_same_rows(targets=targets, group=dict(enumerate(group)))
    return crossed(
        [getattr(x, "name", None) or None if library_of(x) else None for x in group], group
    )


def _is_column(x: Any, size: int) -> bool:
    is_sized = hasattr(x, "__len__") and getattr(x, "ndim", 1) == 1
    return is_sized and not is_single_label(x) and len(x) == size


def crossed(names: Sequence[Any], columns: Sequence[Any]) -> Coded:
    """In the order of each column's own values. A sample that lacks one has no group."""
    if not columns:
        raise ValueError("group has no columns")
    codes: Any = None
    labels: list[str | None] = [""]
    for name, column in zip(names, columns, strict=True):
        coded, values = find_labels(plain := unpack(column), "groups")
        are_truths = str(getattr(plain, "dtype", "")).endswith("bool")
        if codes is not None and coded.shape != codes.shape:
            raise ValueError(
                f"the columns of group differ in shape: {codes.shape} and {coded.shape}"
            )
        places = {value: place for place, value in enumerate(values)}
        own = coded.translate(np.array([places.get(x, len(values)) for x in coded.categories]))
        joint = own if codes is None else codes * (len(values) + 1) + own
        used, codes = compacted(joint, len(labels) * (len(values) + 1))
        parts = [named_value(name, bool(x) if are_truths else x) for x in values]
        earlier, labels = labels, []
        for i, j in (divmod(x, len(values) + 1) for x in used.tolist()):
            if earlier[i] is None or j == len(values):
                labels.append(None)
            else:
                labels.append(f"{earlier[i]} & {parts[j]}" if earlier[i] else parts[j])
    return Coded(codes, labels, is_ordered=True)


def compacted(codes: Any, size: int) -> tuple[Any, Any]:
    """The codes below `size` that occur, and each entry's place among those."""
    if size > 4 * codes.size + 2**16:
        used, places = np.unique(codes, return_inverse=True)
        return used, places.reshape(codes.shape)
    is_used = np.zeros(size, bool)
    is_used[codes] = True
    return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(codes)

"""Multilabel data given as the tags of each sample."""

from __future__ import annotations

import functools
from collections.abc import Set
from typing import Any

import numpy as np

from cmcore._core.classes import Classes, is_missing, label_or_none
from cmcore._core.errors import InvalidLabelError
from cmcore._data.columns import Frame, as_frame, library_of, read_column
from cmcore._data.discovery import find_labels
from cmcore._data.unpack import as_array, unpack


def find_tags(
    preds: Any, targets: Any, class_axis: int | None
) -> tuple[int, list[Any] | None, bool]:
    """How many labels multilabel data has, their names if it says, and whether it lists tags."""
    frames = [frame for x in (targets, preds) if (frame := as_frame(x)) and frame.names]
    if frames:
        return frames[0].shape[1], frames[0].names, False
    if listed := [samples for x in (targets, preds) if (samples := _tags_in(x)) is not None]:
        tags = {tag for side in listed for x in side if not is_missing(x) for tag in x}
        if not tags:
            raise ValueError("no sample has a tag to find the labels in; give labels=[...]")
        names = find_labels(np.fromiter(tags, object), "labels")[1]
        return len(names), names, True
    shape = tuple(as_array(unpack(of_each_label(preds, targets))).shape)
    if len(shape) < 2 or (len(shape) > 2 and class_axis is None):
        raise ValueError(f"multilabel data of shape {shape} needs labels or class_axis")
    return shape[1 if class_axis is None else class_axis], None, False


def of_each_label(preds: Any, targets: Any) -> Any:
    """scikit-learn's list of an (N, 2) array for each label, as one array. Anything else stays."""
    if not isinstance(preds, list) or not preds or getattr(preds[0], "ndim", 0) != 2:
        return preds
    shape = np.shape(targets) if _tags_in(targets) is None else (len(targets), len(preds))
    if shape[1:] == (len(preds),) and all(x.shape == (shape[0], 2) for x in preds):
        return np.stack([x[:, 1] for x in preds], axis=1)
    return preds


def _tags_in(x: Any) -> Any:
    """Each sample's tags, if that is what `x` holds."""
    if isinstance(x, Frame):
        return None
    is_column = library_of(x) not in (None, "xarray") and not hasattr(x, "columns")
    samples: Any = read_column(x) if is_column and not _holds_sets(x) else x
    if isinstance(samples, np.ndarray) and (samples.dtype != object or samples.ndim != 1):
        return None
    is_listed = isinstance(samples, (list, tuple, np.ndarray)) or is_column
    return samples if is_listed and hasattr(samples, "__iter__") and _are_tags(samples) else None


def as_indicators(labels: Classes, class_axis: int | None, name: str, x: Any) -> Any:
    """Sets of tags, or lists of their names, as rows of 0 and 1. Anything else stays as it is."""
    if (samples := _tags_in(x)) is None:
        return x
    positions = _positions(labels)
    rows = np.zeros(
        (len(samples), labels.size), np.float16 if any(map(is_missing, samples)) else bool
    )
    for row, tags in zip(rows, samples, strict=True):
        if is_missing(tags):
            row[:] = np.nan
            continue
        for tag in tags:
            if (position := positions.get(label_or_none(tag))) is None:
                raise InvalidLabelError(
                    f"{name} has the tag {tag!r}, and the labels are {labels.describe()}. "
                    "Nothing from this batch was counted."
                )
            row[position] = 1
    return rows.T if class_axis in (0, -2) else rows


def _holds_sets(column: Any) -> bool:
    return str(getattr(column, "dtype", "")) == "Object"  # Polars'


def _are_tags(samples: Any) -> bool:
    for sample in samples:
        if isinstance(sample, Set):
            return True
        if isinstance(sample, (list, tuple)) or (isinstance(sample, np.ndarray) and sample.ndim):
            if len(sample):
                return isinstance(sample[0], str)
        elif not is_missing(sample):
            return False
    return len(samples) > 0 and not all(map(is_missing, samples))


@functools.lru_cache(maxsize=8)
def _positions(tags: Classes) -> dict[Any, int]:
    keys = [tags.values or range(tags.size), tags.distinct_labels()]
    return {key: position for listed in keys for position, key in enumerate(listed)}

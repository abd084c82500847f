"""Multilabel data given as the tags of each sample."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

import numpy as np

from cmcore._containers.columns import library_of, read_column
from cmcore._model.errors import InvalidLabelError
from cmcore._model.labels import is_missing, label_or_none
from cmcore._model.spec import Spec


def as_indicators(spec: Spec, name: str, x: Any) -> Any:
    """Sets of tags, or lists of their names, as rows of 0 and 1. Anything else stays as it is."""
    is_column = library_of(x) not in (None, "xarray") and not hasattr(x, "columns")
    samples: Any = read_column(x) if is_column and not _holds_sets(x) else x
    if isinstance(samples, np.ndarray) and (samples.dtype != object or samples.ndim != 1):
        return samples
    if not isinstance(samples, (list, tuple, np.ndarray)) and not is_column:
        return x
    if not hasattr(samples, "__iter__") or not _are_tags(samples):
        return x
    positions = spec.derived(_positions)
    rows = np.zeros(
        (len(samples), spec.reported.size), np.float16 if any(map(is_missing, samples)) else bool
    )
    for row, tags in zip(rows, samples, strict=True):
        if is_missing(tags):
            row[:] = np.nan
            continue
        for tag in tags:
            if (position := positions.get(label_or_none(tag))) is None:
                raise InvalidLabelError(
                    f"{name} has the tag {tag!r}, and the labels are {spec.reported.describe()}. "
                    "Nothing from this batch was counted."
                )
            row[position] = 1
    return rows.T if spec.class_axis in (0, -2) else rows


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


def _positions(spec: Spec) -> dict[Any, int]:
    tags = spec.reported
    keys = [tags.values or range(tags.size), tags.distinct_labels()]
    return {key: position for listed in keys for position, key in enumerate(listed)}

"""Reads what only NumPy holds (text, objects, masked arrays) under the same input rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmcore._inputs.coded import AMBIGUOUS_CODE, IGNORED_CODE, encode_objects, positions_of
from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import GROUP, OPERAND_NAMES, PREDS, TARGETS
from cmcore._inputs.values import Reader, either, label_rules, reader
from cmcore._model.arrays import Array
from cmcore._model.labels import as_label, is_missing
from cmcore._model.spec import Spec

_TEXT_KINDS = "OSUT"


def holds_labels(spec: Spec, operand: int) -> bool:
    """Unless it turns out to have a class axis."""
    return operand in (TARGETS, GROUP) or (operand == PREDS and spec.cuts is None)


def read_on_host(
    ops: BatchOps, spec: Spec, operand: int, x: Array, class_axis: int | None
) -> Reading:
    if isinstance(x, np.ma.MaskedArray):
        reading = read_on_host(ops, spec, operand, x.data, class_axis)
        hidden: Array = np.ma.getmaskarray(x)
        hidden = hidden if class_axis is None else hidden.any(axis=class_axis)
        return reading._replace(ignored=either(reading.ignored, hidden))
    is_label = holds_labels(spec, operand) and class_axis is None
    if x.dtype.kind == "f" and x.dtype.itemsize > 8:  # float64 would round it
        if is_label:
            return _read_text(spec, operand, x)
        if class_axis is not None and operand == PREDS and spec.most_rank is not None:
            x = as_places(x, class_axis)
        elif class_axis is not None and spec.cuts is None:
            x = np.where(
                np.isnan(x),
                np.nan,
                (x == x.max(class_axis, keepdims=True)) * (1.0 if operand == PREDS else np.sign(x)),
            )
        x = _rounded_down(x)
    elif x.dtype.kind in _TEXT_KINDS:
        if is_label:
            return _read_text(spec, operand, x)
        x = as_numbers(x, OPERAND_NAMES[operand])
    read_as, read = spec.derived(_number_reader, ops, operand, x.dtype, class_axis)
    with np.errstate(invalid="ignore"):  # widening a signalling NaN would warn
        return read(x.astype(read_as, copy=False))


def as_places(scores: Array, axis: int) -> Array:
    """float32 scores that rank alike, for those that narrowing would tie."""
    ascending = np.argsort(np.flip(np.asarray(scores), axis), axis, kind="stable")
    places = np.flip(np.argsort(ascending, axis), axis).astype(np.float32)
    places[np.asarray(scores != scores)] = np.nan
    return np.ma.array(places, mask=scores.mask) if np.ma.isMaskedArray(scores) else places


def _rounded_down(x: Array) -> Array:
    """In float64, where it reaches the same thresholds."""
    with np.errstate(over="ignore"):
        nearest = x.astype(np.float64)
    return np.where(nearest > x, np.nextafter(nearest, -np.inf), nearest)


def _number_reader(
    spec: Spec, ops: BatchOps, operand: int, dtype: np.dtype[Any], class_axis: int | None
) -> tuple[np.dtype[Any], Reader]:
    if dtype.name == "bfloat16":
        dtype = np.dtype(np.float32)
    return dtype.newbyteorder("="), reader(ops, spec, operand, dtype.name, class_axis)


def as_numbers(x: Array, name: str) -> Array:
    try:
        if x.dtype.kind == "O":
            is_absent = np.fromiter(map(is_missing, x.flat), bool, x.size).reshape(x.shape)
            return np.where(is_absent, np.nan, x).astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} must be numbers here, not {'text' if x.dtype != 'O' else 'objects'}")


def _read_text(spec: Spec, operand: int, x: Array) -> Reading:
    coded = encode_objects(x.astype(object, copy=False).flat, x.shape)
    positions = positions_of(spec, operand, coded.categories)
    for code in np.flatnonzero(positions == AMBIGUOUS_CODE).tolist():
        label_rules(spec, operand)[0].find(as_label(coded.categories[code], ""))  # which raises
    position = coded.translate(positions)
    return Reading(position, position < 0, position == IGNORED_CODE)

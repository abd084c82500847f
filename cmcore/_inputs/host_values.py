"""Reads what only NumPy holds (text, objects, masked arrays) under the same input rules."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import GROUP, OPERAND_NAMES, PREDS, TARGETS
from cmcore._inputs.values import Reader, either, label_rules, reader
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes
from cmcore._model.spec import Ignore, Spec

_IGNORED, _UNKNOWN = -1, -2
_TEXT_KINDS = "OSUT"


def read_on_host(
    ops: BatchOps, spec: Spec, operand: int, x: Array, class_axis: int | None
) -> Reading:
    if isinstance(x, np.ma.MaskedArray):
        reading = read_on_host(ops, spec, operand, x.data, class_axis)
        hidden: Array = np.ma.getmaskarray(x)
        hidden = hidden if class_axis is None else hidden.any(axis=class_axis)
        return reading._replace(ignored=either(reading.ignored, hidden))
    if x.dtype.kind in _TEXT_KINDS:
        holds_labels = operand in (TARGETS, GROUP) or (operand == PREDS and spec.cuts is None)
        if holds_labels and class_axis is None:
            return _read_text(x, *label_rules(spec, operand))
        x = _as_numbers(x, OPERAND_NAMES[operand])
    read_as, read = spec.derived(_number_reader, ops, operand, x.dtype, class_axis)
    with np.errstate(invalid="ignore"):  # widening a signalling NaN would warn
        return read(x.astype(read_as, copy=False))


def _number_reader(
    spec: Spec, ops: BatchOps, operand: int, dtype: np.dtype[Any], class_axis: int | None
) -> tuple[np.dtype[Any], Reader]:
    if dtype.kind == "f" and dtype.itemsize > 8:
        dtype = np.dtype(np.float64)
    elif dtype.name == "bfloat16":
        dtype = np.dtype(np.float32)
    return dtype.newbyteorder("="), reader(ops, spec, operand, dtype.name, class_axis)


def group_values(spec: Spec, group: Any) -> Any:
    """Group names as their values, which the tuned kernels can read. Anything else as it is."""
    first = group[0] if isinstance(group, (list, tuple)) and group else group
    if not isinstance(first, str) or spec.groups is None:
        return group
    position, invalid, _, _ = _read_text(np.asarray(group, dtype=object), *label_rules(spec, GROUP))
    if np.any(invalid):
        return np.asarray(group, dtype=object)
    return position if spec.groups.values is None else np.array(spec.groups.values)[position]


def _as_numbers(x: Array, name: str) -> Array:
    try:
        if x.dtype.kind == "O":
            return np.where(_is_missing(x), np.nan, x).astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} must be numbers here, not {'text' if x.dtype != 'O' else 'objects'}")


def _is_missing(objects: Array) -> Array:
    """None, NaN and pandas' NA, told by their text so that pandas need not be imported."""
    texts = map(repr, objects.flat)
    spellings = {"None", "nan", "<NA>", "np.float64(nan)", "np.float32(nan)"}
    found = np.fromiter(map(spellings.__contains__, texts), bool, objects.size)
    return found.reshape(objects.shape)


def _read_text(x: Array, classes: Classes, ignore: Ignore) -> Reading:
    if x.dtype.kind != "U":
        x = x.astype(object, copy=False)
    codes, repeated = _codebook(classes, ignore, with_values=x.dtype.kind == "O")
    if x.dtype.kind == "U":
        code = _search(x, {key: c for key, c in codes.items() if isinstance(key, str)})
    else:
        try:
            found = map(codes.get, x.flat, itertools.repeat(_UNKNOWN))
            code = np.fromiter(found, np.int64, x.size).reshape(x.shape)
        except TypeError as error:
            raise TypeError(f"labels must be numbers or text ({error})") from None
        if ignore.nan:
            unknown = code == _UNKNOWN
            code[unknown] = np.where(_is_missing(x[unknown]), _IGNORED, _UNKNOWN)
    if code.size and code.min() < _UNKNOWN:
        classes.find(repeated[_UNKNOWN - 1 - code.min()])  # raises, naming the repeated name
    return Reading(code, code < 0, code == _IGNORED)


def _codebook(
    classes: Classes, ignore: Ignore, with_values: bool
) -> tuple[dict[Any, int], list[str]]:
    """A code for each label; those below _UNKNOWN number the names that several classes share."""
    ignored = set(ignore.values)
    codes: dict[Any, int] = {}
    repeated: list[str] = []
    for position, name in enumerate(classes.names or ()):
        if name in codes:
            repeated.append(name)
            codes[name] = _UNKNOWN - len(repeated)
        else:
            codes[name] = _IGNORED if classes.value(position) in ignored else position
    codes |= dict.fromkeys(ignore.names, _IGNORED)
    if with_values:
        codes |= {name.encode(errors="surrogatepass"): code for name, code in codes.items()}
        codes |= dict(zip(classes.values or range(classes.size), itertools.count()))
        codes |= dict.fromkeys(ignored, _IGNORED)
    return codes, repeated


def _search(x: Array, codes: dict[str, int]) -> Array:
    if not codes:
        return np.full(x.shape, _UNKNOWN)
    names = sorted(codes)
    keys = np.array(names)
    place = np.searchsorted(keys[1:], x, side="right")
    return np.where(keys[place] == x, np.array([codes[name] for name in names])[place], _UNKNOWN)

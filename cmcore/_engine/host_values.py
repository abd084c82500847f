"""Reads what only NumPy holds (text, objects, coded columns, masked arrays) by the same rules."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import as_label, is_missing, label_or_none
from cmcore._core.spec import Spec
from cmcore._engine.shapes import GROUP, OPERAND_NAMES, PREDS, TARGETS
from cmcore._engine.values import BatchOps, Reader, Reading, either, label_rules, reader

IGNORED_CODE, UNKNOWN_CODE, AMBIGUOUS_CODE = -1, -2, -3
_PIECE = 2**16

_TEXT_KINDS = "OSUT"


@dataclass(frozen=True)
class Coded:
    codes: HostArray  # of any shape; a missing value has a category too
    categories: Sequence[Any]  # some may be unused or repeated
    is_ordered: bool = False
    is_declared: bool = False  # whether the user listed the categories, ordered or not

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def reshape(self, *shape: int) -> Coded:
        return replace(self, codes=self.codes.reshape(shape))

    def decode(self) -> HostArray:
        return self.translate(np.fromiter(self.categories, object, len(self.categories)))

    def translate(self, table: HostArray) -> HostArray:
        """`table[codes]`, in pieces, since NumPy first widens the indices."""
        codes = self.codes.reshape(-1)
        result = np.empty(codes.size, table.dtype)
        for start in range(0, codes.size, _PIECE):
            part = slice(start, start + _PIECE)
            table.take(codes[part], out=result[part], mode="wrap")
        return result.reshape(self.shape)

    def used(self) -> HostArray:
        """Whether each category occurs."""
        is_used = np.zeros(len(self.categories), bool)
        is_used[self.codes] = True
        return is_used

    def uses(self, is_wanted: HostArray) -> bool:
        wanted = np.flatnonzero(is_wanted).tolist()
        if len(wanted) > 8:
            return bool(self.used()[wanted].any())
        return any((self.codes == code).any() for code in wanted)


class Codebook(dict[Any, int]):
    """Numbers objects as they come."""

    def __missing__(self, key: Any) -> int:
        key = None if type(key) is not str and is_missing(key) else key  # NaN equals no other NaN
        return self.setdefault(key, len(self))

    def codes(self, objects: Iterable[Any], size: int = -1) -> HostArray:
        try:
            return np.fromiter(map(self.__getitem__, objects), np.int32, size)
        except TypeError as error:
            raise TypeError(f"labels must be numbers or text ({error})") from None


def encode_objects(objects: Iterable[Any], shape: tuple[int, ...]) -> Coded:
    found = Codebook()
    return Coded(found.codes(objects, int(np.prod(shape))).reshape(shape), list(found))


def positions_of(spec: Spec, operand: int, categories: Sequence[Any]) -> HostArray:
    """Each category's position among the operand's classes, or one of the negative codes."""
    book = spec.derived(_codebook, operand)

    def position(category: Any) -> int:
        if type(category) in (str, int):
            return book.get(category, UNKNOWN_CODE)
        label = label_or_none(category)
        if label is None and not is_missing(category):
            return UNKNOWN_CODE
        return book.get(label, UNKNOWN_CODE)

    return np.fromiter(map(position, categories), np.int64, len(categories))


def _codebook(spec: Spec, operand: int) -> dict[Any, int]:
    classes, ignore = label_rules(spec, operand)
    book: dict[Any, int] = dict(zip(classes.values or range(classes.size), itertools.count()))
    book |= dict.fromkeys([*ignore.values, *ignore.reals], IGNORED_CODE)
    if ignore.nan:
        book[None] = IGNORED_CODE
    if classes.names is not None:
        book |= dict.fromkeys(classes.names, AMBIGUOUS_CODE)
        book |= {name: book[classes.value(i)] for i, name in enumerate(classes.distinct_names())}
    return book | dict.fromkeys(ignore.names, IGNORED_CODE)


def holds_labels(spec: Spec, operand: int) -> bool:
    """Unless it turns out to have a class axis."""
    return operand in (TARGETS, GROUP) or (operand == PREDS and spec.thresholds is None)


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
        elif class_axis is not None and spec.thresholds is None:
            is_top = x == x.max(class_axis, keepdims=True)
            x = np.where(np.isnan(x), np.nan, is_top * (1.0 if operand == PREDS else np.sign(x)))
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

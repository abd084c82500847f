"""Labels as small integers and a list of what each stands for, as columns hold them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cmcore._inputs.values import label_rules
from cmcore._model.arrays import HostArray
from cmcore._model.labels import is_missing, label_or_none
from cmcore._model.spec import Spec

IGNORED_CODE, UNKNOWN_CODE, AMBIGUOUS_CODE = -1, -2, -3
_PIECE = 2**16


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
        return (
            UNKNOWN_CODE
            if label is None and not is_missing(category)
            else book.get(label, UNKNOWN_CODE)
        )

    return np.fromiter(map(position, categories), np.int64, len(categories))


def _codebook(spec: Spec, operand: int) -> dict[Any, int]:
    classes, ignore = label_rules(spec, operand)
    book: dict[Any, int] = dict(zip(classes.values or range(classes.size), itertools.count()))
    book |= dict.fromkeys([*ignore.values, *ignore.reals, *[None] * ignore.nan], IGNORED_CODE)
    if classes.names is not None:
        book |= dict.fromkeys(classes.names, AMBIGUOUS_CODE)
        book |= {name: book[classes.value(i)] for i, name in enumerate(classes.distinct_names())}
    return book | dict.fromkeys(ignore.names, IGNORED_CODE)

"""Thresholds that are too many for a tuple, as an exact sweep's are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cmcore._model.arrays import HostArray

_MOST_IN_A_TUPLE = 2**14  # which compilers can follow


class ManyCuts(Sequence[float]):
    """Ascending float64 values that never change."""

    def __init__(self, values: HostArray) -> None:
        self._values = values
        values.flags.writeable = False

    def __len__(self) -> int:
        return self._values.size

    def __getitem__(self, index: Any) -> Any:
        return self._values[index].tolist()

    def __iter__(self) -> Iterator[float]:
        yield from self._values.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self._values, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ManyCuts) and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash((len(self), self[0], self[-1]))


def as_cuts(ascending: HostArray) -> Sequence[float]:
    """It may keep the array."""
    return ManyCuts(ascending) if ascending.size > _MOST_IN_A_TUPLE else tuple(ascending.tolist())

"""What the input rules ask of an array library, beyond the algebra's needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.spec import Spec


class Reading(NamedTuple):
    value: Array | None  # a class position, a weight, or scores that await their cuts
    valid: Array | None  # None: every entry is
    ignored: Array | None = None
    raw: Array | None = None  # the numbers to quote in an error


class BatchOps(ArrayOps, ABC):
    """The defaults suit a library with the array API and 64-bit integers."""

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """NumPy's name for the dtype."""

    def wide_integer(self) -> tuple[Any, int]:
        """The dtype of counter indices, and its bits."""
        return self.xp.int64, 64

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        """Where the first maximum is, and whether there was no NaN (None for integers)."""
        xp = self.xp
        position = self.cast(xp.argmax(scores, axis=axis), self.wide_integer()[0])
        is_float = "float" in self.dtype_name(scores)
        return position, ~xp.any(xp.isnan(scores), axis=axis) if is_float else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        """For each entry of `x`, how many of `ascending` are at most it."""
        reached = self.xp.searchsorted(ascending, x, side="right")
        return self.cast(reached, self.wide_integer()[0])

    def clip(self, x: Array, lowest: float, highest: float) -> Array:
        return self.xp.clip(x, lowest, highest)

    def gather(self, table: Array, index: Array) -> Array:
        return table[index]

    def find_witness(self, spec: Spec, fate: Array, search: Callable[[], Array]) -> Array:
        """`search()`, which may be left out if `fate` shows no invalid sample."""
        return search()

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        """Adds run-time checks for sizes that were unknown when the shapes were arranged."""
        return readings

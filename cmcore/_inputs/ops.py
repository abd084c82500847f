"""What the input rules ask of an array library, beyond the algebra's needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from cmcore._model.arrays import Array, ArrayOps


class Reading(NamedTuple):
    value: Array | None  # a class position, a weight, or scores that await their cuts
    invalid: Array | None  # None: no entry is
    ignored: Array | None = None
    raw: Array | None = None  # the numbers to quote in an error
    score: Array | None = None  # the largest along a class axis, if samples are kept


class BatchOps(ArrayOps, ABC):
    """The defaults suit a library with the array API and 64-bit integers."""

    is_eager = False  # if it is, one reader and its tables serve batches of every size

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """NumPy's name for the dtype."""

    def wide_integer(self) -> tuple[Any, int]:
        """The dtype of counter indices, and its bits."""
        return self.xp.int64, 64

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        """Where the first maximum is, and whether there was a NaN (None for integers)."""
        xp = self.xp
        position = self.cast(xp.argmax(scores, axis=axis), self.wide_integer()[0])
        is_float = "float" in self.dtype_name(scores)
        return position, xp.any(xp.isnan(scores), axis=axis) if is_float else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        """For each entry of `x`, how many of `ascending` are at most it."""
        reached = self.xp.searchsorted(ascending, x, side="right")
        return self.cast(reached, self.wide_integer()[0])

    def clip(self, x: Array, lowest: float, highest: float) -> Array:
        return self.xp.clip(x, lowest, highest)

    def gather(self, table: Array, index: Array) -> Array:
        return table[index]

    def pick(self, rows: Array, index: Array) -> Array:
        """One entry along the last axis of each row."""
        return self.xp.take_along_axis(rows, index[..., None], axis=-1)[..., 0]  # type: ignore[attr-defined]

    def count_true(self, flags: Array) -> Array:
        """Along the last axis."""
        return self.xp.sum(flags, axis=-1)

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        """Adds run-time checks for sizes that were unknown when the shapes were arranged."""
        return readings

    def keep(self, values: Sequence[Any], dtype: Any) -> Callable[[Array], Array]:
        """A table for every batch, as a function of an array on the device that wants it."""
        return lambda like: self.constant(values, dtype, like)

    # Eager code may do these in place, if its `confine` gives a new array.

    def confine(self, numbers: Array, size: int) -> tuple[Array, Array | None]:
        """An array that equals `numbers` where they are in 0..size-1, and where they are not."""
        return numbers, (numbers < 0) | (numbers >= size)

    def add_multiple(self, base: Array, x: Array, factor: int) -> Array:
        return base + x * factor

    def overwrite(self, x: Array, where: Array, value: int) -> Array:
        return self.xp.where(where, value, x)

    def fused(self, function: Callable[..., Array], x: Array, *settings: Hashable) -> Array:
        """`function(self, x, *settings)`, compiled if the framework gains by that."""
        return function(self, x, *settings)

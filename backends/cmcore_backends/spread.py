"""Keeps skewed labels from queueing for a few counters, where a GPU adds by plain atomics.

Neighbouring samples add to different copies of a counter. A large matrix gets copies only of its
diagonal and its side counters.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from cmcore._core.arrays import Array
from cmcore._core.spec import SIDE_COUNTERS, Spec

_FEWEST_SAMPLES = 2**12
_MOST_COPIES, _ENOUGH_COPIES = 2**10, 2**6
_MOST_COUNTERS = 2**22


class Spread(NamedTuple):
    bins: int
    copies: int
    diagonal: int = 0  # its length, if only it and the side counters have copies

    @property
    def length(self) -> int:
        """Of the scratch table."""
        if self.diagonal:
            return self.bins + (self.diagonal + SIDE_COUNTERS) * self.copies
        return self.bins * self.copies

    def place(self, xp: Any, index: Array, position: Array) -> Array:
        """In the scratch table, for samples at these positions. One past the bins is past it."""
        copy, cells = position % self.copies, self.diagonal**2
        if not self.diagonal:
            return index * self.copies + copy
        nth, is_side = index // (self.diagonal + 1), index >= cells
        is_hot = is_side | (index == nth * (self.diagonal + 1))
        nth = xp.where(is_side, index - (cells - self.diagonal), nth)
        return xp.where(is_hot, nth * self.copies + copy + self.bins, index)

    def totals(self, xp: Any, scratch: Array) -> Array:
        size = self.diagonal
        copies = xp.reshape(scratch[self.bins if size else 0 :], (-1, self.copies))
        sums = xp.astype(xp.sum(copies, axis=1), scratch.dtype)
        if not size:
            return sums
        # In rows that are one longer than the matrix's, the diagonal is the first column.
        skewed = xp.reshape(scratch[: size * (size + 1)], (size, size + 1))
        cells = xp.reshape(xp.concat([sums[:size, None], skewed[:, 1:]], axis=1), (-1,))
        return xp.concat([cells[: size * size], sums[size:]], axis=0)


def spread_for(spec: Spec, samples: int) -> Spread | None:
    """None where copies would cost more than they save."""
    if samples < _FEWEST_SAMPLES:
        return None

    def copies_of(counters: int) -> int:
        return (
            1
            << max(min(min(samples, _MOST_COUNTERS) // counters, _MOST_COPIES), 1).bit_length() - 1
        )

    copies, size = copies_of(spec.counters), spec.shape[2]
    if copies < _ENOUGH_COPIES and spec.shape == (1, size, size):
        return Spread(spec.counters, copies_of(size), size)
    return Spread(spec.counters, copies) if copies > 1 else None

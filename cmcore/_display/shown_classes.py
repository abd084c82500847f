"""Which classes a heat map shows, and in what order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.cells import Cells, Chunk, SparseCells, of_chunks
from cmcore._core.options import as_count, check_choice
from cmcore._core.spec import Spec
from cmcore.metrics._over_cells import largest_errors

_MOST_PIXELS = 1024


class View(NamedTuple):
    spec: Spec
    cells: Cells  # of one table
    positions: Array

    @property
    def is_partial(self) -> bool:
        return len(self.positions) < self.spec.reported.size

    @property
    def block(self) -> int:
        """How many classes share a pixel."""
        return math.ceil(len(self.positions) / _MOST_PIXELS)

    def names(self) -> list[str]:
        return list(map(str, self.spec.reported.distinct_at(self.positions.tolist())))

    def picture(self, over: str | None = None) -> Array:
        """The shown cells, or their shares, in the user's layout.

        Where cells outnumber pixels, each block shows its largest, so that no error vanishes.
        """
        places = _places(self.cells, self.positions)
        side = math.ceil(len(self.positions) / self.block)
        high, low = np.zeros((2, side, side), self.cells.dtype if over is None else np.float64)
        for _, pred, true, amount in _shown(shares_of(self.cells, over), places):
            np.maximum.at(high, (pred // self.block, true // self.block), amount)
            np.minimum.at(low, (pred // self.block, true // self.block), amount)
        by_pred = np.where(high >= -low, high, low)
        return by_pred if self.spec.rows == "pred" else by_pred.T

    def largest_errors(self, n: int, over: str | None = None) -> Chunk:
        """Among the shown cells, by their places in the picture."""
        shown = _shown(shares_of(self.cells, over), _places(self.cells, self.positions))
        return largest_errors(self.cells, n, shown)


def _places(cells: Cells, positions: Array) -> Array:
    places = np.full(cells.shape[1], -1)
    places[positions] = np.arange(len(positions))
    return places


def _shown(chunks: Iterator[Chunk], places: Array) -> Iterator[Chunk]:
    for group, pred, true, amount in chunks:
        is_shown = (places[pred] >= 0) & (places[true] >= 0)
        yield Chunk(
            group[is_shown], places[pred[is_shown]], places[true[is_shown]], amount[is_shown]
        )


def select(spec: Spec, cells: Cells, top: int | None, order: str | None) -> View:
    check_choice("order", order, (None, "cluster"))
    positions = np.arange(cells.shape[1])
    if top is not None and as_count(top, "top") < len(positions):
        # Both ends of each large error, so that the error itself is in the picture.
        errors = largest_errors(cells, top * top)
        ends = np.stack([errors.true, errors.pred], axis=1).ravel().tolist()
        positions = np.sort(list(dict.fromkeys([*ends, *range(top)]))[:top])
    if order == "cluster":
        shape = (1, len(positions), len(positions))
        chosen = of_chunks(shape, cells.dtype, _shown(cells.chunks(), _places(cells, positions)))
        positions = positions[_cluster(chosen)]
    return View(spec, cells, positions)


def totals_of(cells: Cells, over: str) -> Array:
    """For each class, what its cells are shares of."""
    tp, fp, fn = cells.margins()[0]
    return {"true": tp + fn, "pred": tp + fp, "all": np.full(tp.size, (tp + fn).sum())}[over]


def shares_of(cells: Cells, over: str | None) -> Iterator[Chunk]:
    check_choice("normalize", over, (None, "true", "pred", "all"))
    if over is None:
        return cells.chunks()
    totals = totals_of(cells, over)
    return (
        c._replace(amount=c.amount / totals[c.pred if over == "pred" else c.true])
        for c in cells.chunks()
    )


def change_between(
    first: Cells, second: Cells, over: str | None
) -> tuple[SparseCells, SparseCells]:
    """Second less first, and its size."""
    less = (chunk._replace(amount=-chunk.amount) for chunk in shares_of(first, over))
    dtype = np.result_type(first.dtype, second.dtype) if over is None else np.float64
    change = of_chunks(first.shape, dtype, itertools.chain(less, shares_of(second, over)))
    return change, SparseCells(change.shape, change.codes, np.abs(change.amounts))


def _cluster(cells: Cells) -> list[int]:
    """Joins chains of classes end to end, the most confused pair first (single linkage)."""
    size = cells.shape[1]
    either_way = (
        Chunk(c.table, np.maximum(c.pred, c.true), np.minimum(c.pred, c.true), c.amount)
        for c in shares_of(cells, "true")
    )
    _, later, earlier, affinity = of_chunks(cells.shape, np.float64, either_way).gathered()
    order = np.lexsort((later, earlier, -affinity))
    chain_of = [_Chain(position) for position in range(size)]
    for a, b in zip(earlier[order], later[order], strict=True):
        left, right = chain_of[a], chain_of[b]
        if left is right:
            continue
        left.is_reversed ^= left.lean(a) < 0
        right.is_reversed ^= right.lean(b) > 0
        shorter, longer = (left, right) if len(left.places) < len(right.places) else (right, left)
        longer.attach(shorter.listed(), at_end=shorter is right)
        for position in shorter.places:
            chain_of[position] = longer
        if len(longer.places) == size:
            break
    return [position for chain in dict.fromkeys(chain_of) for position in chain.listed()]


class _Chain:
    """Classes in a row. Finding one, or turning the row round, does not walk along it."""

    def __init__(self, position: int) -> None:
        self.places, self.low, self.is_reversed = {position: 0}, 0, False

    def lean(self, position: int) -> int:
        """Positive past the middle, and negative before it."""
        lean = 2 * (self.places[position] - self.low) - len(self.places) + 1
        return -lean if self.is_reversed else lean

    def listed(self) -> list[int]:
        return sorted(self.places, key=self.places.__getitem__, reverse=self.is_reversed)

    def attach(self, positions: list[int], at_end: bool) -> None:
        is_below = at_end == self.is_reversed
        for position in positions if at_end else reversed(positions):
            self.low -= is_below
            self.places[position] = self.low if is_below else self.low + len(self.places)


def as_gains(change: Cells) -> Cells:
    """More hits and fewer errors are both positive."""
    signed = (
        c._replace(amount=np.where(c.pred == c.true, c.amount, -c.amount)) for c in change.chunks()
    )
    return of_chunks(change.shape, change.dtype, signed)

"""The cells of all tables, dense or sparse. Reading them needs little memory beside them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HOST_OPS, Array, ArrayOps, HostArray
from cmcore._core.threads import side_by_side, sort_in_place, threads_for

_CHUNK = 2**18


class Chunk(NamedTuple):
    table: HostArray
    pred: HostArray
    true: HostArray
    amount: HostArray

    def codes(self, shape: tuple[int, ...]) -> Array:
        return (self.table * shape[1] + self.pred) * shape[2] + self.true


class Histogram(NamedTuple):
    """Negatives and positives by row. It may lack empty rows, but for the first and last."""

    rows: HostArray  # ascending
    counts: HostArray  # of shape (rows, 2)


class Cells(ABC):
    shape: tuple[int, ...]  # tables, rows and columns
    dtype: np.dtype[Any]
    amounts: Array  # all that they hold, in any shape
    ops: ArrayOps = HOST_OPS

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The cells that are not 0, in C order."""

    @abstractmethod
    def pooled(self, tables: int = 1) -> Cells:
        """The sum over groups, each of which has so many tables."""

    @abstractmethod
    def dense(self) -> Array:
        """It may be their own memory."""

    @abstractmethod
    def histogram(self, tables: Sequence[int] | HostArray) -> Histogram:
        """The sum of some tables of two columns."""

    @abstractmethod
    def column_totals(self) -> Array:
        """Of shape (tables, 2), for tables of two columns."""

    def with_rows_joined(self, starts: HostArray) -> HostArray:
        """A dense array with a row for each run of rows. The runs' `starts` ascend from 0."""
        joined = np.zeros((self.shape[0], starts.size, self.shape[2]), self.dtype)
        for table, row, true, amount in self.chunks():
            chunk = Chunk(table, np.searchsorted(starts, row, "right") - 1, true, amount)
            np.add.at(joined.reshape(-1), chunk.codes(joined.shape), amount)
        return joined

    def gathered(self) -> Chunk:
        none = Chunk(*[np.zeros(0, np.int64)] * 3, np.zeros(0, self.dtype))  # type: ignore[call-arg]
        return Chunk(*map(np.concatenate, zip(none, *self.chunks(), strict=True)))

    def margins(self) -> HostArray:
        """Of shape (tables, 3, classes): true positives, false positives and false negatives."""
        tables, size, _ = self.shape
        check_fits((tables, 3, size), "a result for each group and class")
        margins = np.zeros(tables * 3 * size, self.dtype)
        for table, pred, true, amount in self.chunks():
            is_wrong, start = pred != true, table * (3 * size)
            np.add.at(margins, start + true + 2 * size * is_wrong, amount)
            np.add.at(margins, (start + size + pred)[is_wrong], amount[is_wrong])
        return margins.reshape(tables, 3, size)

    def corner(self, tables: int, side: int) -> Array:
        """The first few rows and columns of the first tables."""
        corner = np.zeros(np.minimum(self.shape, (tables, side, side)), self.dtype)
        for table, pred, true, amount in self.chunks():
            is_in = (table < tables) & (pred < side) & (true < side)
            corner[table[is_in], pred[is_in], true[is_in]] = amount[is_in]
        return corner


def check_fits(shape: tuple[int, ...], what: str) -> None:
    if math.prod(shape) > limits.MAX_CELLS:
        raise ValueError(
            f"{what} would have {math.prod(shape):,} entries, and the limit is "
            f"{limits.MAX_CELLS:,}; see "
            "to_scipy, most_confused, group and plot(top=...)"
        )


class DenseCells(Cells):
    """An array of any framework, which may have leading axes. Only NumPy's has chunks."""

    def __init__(self, array: Array, ops: ArrayOps | None = None) -> None:
        self.amounts, self.shape, self.dtype = array, array.shape, array.dtype
        self.ops = ops or HOST_OPS  # PyTorch 2.6 cannot compile an object as a default

    def chunks(self) -> Iterator[Chunk]:
        size = self.shape[2]
        rows, step = self.amounts.reshape(-1, size), max(_CHUNK // size, 1)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            row, true = np.divmod(np.flatnonzero(block != 0), size)
            yield Chunk(*np.divmod(row + start, self.shape[1]), true, block[row, true])

    def pooled(self, tables: int = 1) -> Cells:
        *leading, every, rows, columns = self.shape
        if every == tables:
            return self
        xp, by_group = self.ops.xp, (*leading, every // tables, tables, rows, columns)
        return DenseCells(xp.sum(xp.reshape(self.amounts, by_group), axis=-4), self.ops)

    def dense(self) -> Array:
        return self.amounts

    def histogram(self, tables: Sequence[int] | HostArray) -> Histogram:
        counts = self.amounts[tables[0]] if len(tables) == 1 else self.amounts[tables].sum(0)
        return Histogram(np.arange(self.shape[1]), counts)

    def column_totals(self) -> Array:
        return np.einsum("trc->tc", self.amounts)

    def corner(self, tables: int, side: int) -> Array:
        return self.amounts[:tables, :side, :side]


class SparseCells(Cells):
    """`codes` are ascending and distinct places in the flat array that is not kept."""

    def __init__(self, shape: tuple[int, ...], codes: HostArray, amounts: HostArray) -> None:
        self.shape, self.dtype, self.codes, self.amounts = shape, amounts.dtype, codes, amounts

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, self.codes.size, _CHUNK):
            row, true = np.divmod(self.codes[start : start + _CHUNK], self.shape[2])
            yield Chunk(*np.divmod(row, self.shape[1]), true, self.amounts[start : start + _CHUNK])

    def pooled(self, tables: int = 1) -> Cells:
        if self.shape[0] == tables:
            return self
        shape = (tables, *self.shape[1:])
        return summed(shape, self.codes % math.prod(shape), self.amounts)

    def dense(self) -> HostArray:
        check_fits(self.shape, "a dense array")
        array = np.zeros(self.shape, self.dtype)
        array.reshape(-1)[self.codes] = self.amounts
        return array

    def tables(self, first: int, count: int = 1) -> SparseCells:
        size = math.prod(self.shape[1:])
        part = slice(*np.searchsorted(self.codes, [first * size, (first + count) * size]))
        codes = self.codes[part] - first * size
        return SparseCells((count, *self.shape[1:]), codes, self.amounts[part])

    def histogram(self, tables: Sequence[int] | HostArray) -> Histogram:
        if len(tables) == 1:
            own = self.tables(tables[0])
        else:
            parts = [self.tables(x) for x in tables]
            codes = np.concatenate([self.codes[:0], *(x.codes for x in parts)])
            amounts = np.concatenate([self.amounts[:0], *(x.amounts for x in parts)])
            own = summed((1, *self.shape[1:]), codes, amounts)
        rows = np.concatenate([[0], own.codes >> 1, [self.shape[1] - 1]])
        is_new = np.concatenate([[True], rows[1:] != rows[:-1]])
        places = np.cumsum(is_new)[1:-1] - 1
        counts = np.zeros((np.count_nonzero(is_new), 2), self.dtype)
        counts.reshape(-1)[2 * places + (own.codes & 1)] = own.amounts
        return Histogram(rows[is_new], counts)

    def column_totals(self) -> Array:
        totals = np.zeros((self.shape[0], 2), self.dtype)
        bounds = np.searchsorted(self.codes, np.arange(self.shape[0] + 1) * (2 * self.shape[1]))
        for table in np.flatnonzero(np.diff(bounds)):
            part = slice(bounds[table], bounds[table + 1])
            true, amounts = self.codes[part] & 1, self.amounts[part]
            totals[table] = amounts @ (1 - true), amounts @ true
        return totals

    def plus(self, other: SparseCells) -> SparseCells:
        if not (self.codes.size and other.codes.size):
            return self if self.codes.size else other
        threads = threads_for(other.codes.size)
        parts = np.array_split(other.codes, threads)
        places = np.concatenate(side_by_side(self.codes.searchsorted, parts, threads))
        is_new = self.codes.take(places, mode="clip") != other.codes
        places += np.cumsum(is_new) - is_new  # now among the cells of both
        is_mine = np.ones(self.codes.size + np.count_nonzero(is_new), bool)
        is_mine[places[is_new]] = False

        def merged(name: str) -> HostArray:
            both = np.zeros(is_mine.size, getattr(self, name).dtype)
            both[is_mine] = getattr(self, name)
            if name == "codes":
                both[places] = other.codes
            else:
                np.add.at(both, places, other.amounts)
            return both

        return SparseCells(self.shape, *side_by_side(merged, ("codes", "amounts"), threads))


def summed(shape: tuple[int, ...], codes: HostArray, amounts: HostArray | None) -> SparseCells:
    """From codes in any order, which may repeat. Without amounts, each is 1 and they are sorted."""
    if math.prod(shape) <= codes.size * (1 if amounts is None else 4):
        if amounts is None:
            totals = np.bincount(codes)
        else:
            np.add.at(totals := np.zeros(math.prod(shape), amounts.dtype), codes, amounts)
        return SparseCells(shape, np.flatnonzero(totals), totals[totals != 0])
    if amounts is None:
        sort_in_place(codes)
    else:
        order = np.argsort(codes, kind="stable")  # which is quick for a few ascending runs
        codes, amounts = codes[order], amounts[order]
        del order
    is_bound = np.ones(codes.size + 1, bool)
    np.not_equal(codes[1:], codes[:-1], out=is_bound[1:-1])
    if amounts is None and is_bound.all():
        return SparseCells(shape, codes, np.ones(codes.size, np.int64))
    if amounts is None:
        runs = np.diff(np.flatnonzero(is_bound))
        return SparseCells(shape, codes[is_bound[:-1]], runs)
    starts = np.flatnonzero(is_bound[:-1])
    codes, amounts = codes[starts], np.add.reduceat(amounts, starts)
    if not amounts.all():
        codes, amounts = codes[amounts != 0], amounts[amounts != 0]
    return SparseCells(shape, codes, amounts)


def of_chunks(shape: tuple[int, ...], dtype: Any, chunks: Iterable[Chunk]) -> SparseCells:
    codes, amounts = [np.zeros(0, np.int64)], [np.zeros(0, dtype)]
    for chunk in chunks:
        codes.append(chunk.codes(shape))
        amounts.append(chunk.amount.astype(dtype, copy=False))
    return summed(shape, np.concatenate(codes), np.concatenate(amounts))


def as_cells(matrix: HostArray | Cells, rows: str) -> Cells:
    """From what `Outcomes.matrix` holds."""
    if isinstance(matrix, Cells):
        return matrix
    by_pred = matrix if rows == "pred" else np.swapaxes(matrix, -1, -2)
    return DenseCells(by_pred.reshape(-1, *by_pred.shape[-2:]))

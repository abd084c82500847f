"""The cells of a matrix that occur, on the host. Reading them needs little memory beside them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.storage import MAX_CELLS

LARGE = 2**20  # from so many cells on, a matrix is read in chunks
_CHUNK = 2**18


class Chunk(NamedTuple):
    group: HostArray
    pred: HostArray
    true: HostArray
    amount: HostArray


class Cells(ABC):
    shape: tuple[int, ...]  # groups, predicted classes, true classes
    dtype: np.dtype[Any]

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The cells that are not 0, in C order."""

    @abstractmethod
    def pooled(self) -> Cells:
        """The sum over groups, as one group."""

    def gathered(self) -> Chunk:
        none = Chunk(*[np.zeros(0, np.int64)] * 3, np.zeros(0, self.dtype))  # type: ignore[call-arg]
        return Chunk(*map(np.concatenate, zip(none, *self.chunks(), strict=True)))

    def margins(self) -> HostArray:
        """Of shape (groups, 3, classes): true positives, false positives and false negatives."""
        groups, size, _ = self.shape
        check_fits((groups, 3, size), "a result for each group and class")
        margins = np.zeros(groups * 3 * size, self.dtype)
        for group, pred, true, amount in self.chunks():
            is_wrong, start = pred != true, group * (3 * size)
            np.add.at(margins, start + true + 2 * size * is_wrong, amount)
            np.add.at(margins, (start + size + pred)[is_wrong], amount[is_wrong])
        return margins.reshape(groups, 3, size)

    def dense(self) -> HostArray:
        check_fits(self.shape, "a dense array")
        array = np.zeros(self.shape, self.dtype)
        for group, pred, true, amount in self.chunks():
            array[group, pred, true] = amount
        return array


def check_fits(shape: tuple[int, ...], what: str) -> None:
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"{what} would have {math.prod(shape):,} entries, and the limit is {MAX_CELLS:,}; see "
            "to_scipy, most_confused, group and plot(top=...)"
        )


class DenseCells(Cells):
    def __init__(self, array: HostArray) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def chunks(self) -> Iterator[Chunk]:
        size = self.shape[2]
        rows, step = self.array.reshape(-1, size), max(_CHUNK // size, 1)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            row, true = np.divmod(np.flatnonzero(block != 0), size)
            yield Chunk(*np.divmod(row + start, self.shape[1]), true, block[row, true])

    def pooled(self) -> Cells:
        return self if self.shape[0] == 1 else DenseCells(self.array.sum(0, keepdims=True))

    def dense(self) -> HostArray:
        return self.array.copy()


class SparseCells(Cells):
    """`codes` are ascending and distinct places in the flat array that is not kept."""

    def __init__(self, shape: tuple[int, ...], codes: HostArray, amounts: HostArray) -> None:
        self.shape, self.dtype, self.codes, self.amounts = shape, amounts.dtype, codes, amounts

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, self.codes.size, _CHUNK):
            row, true = np.divmod(self.codes[start : start + _CHUNK], self.shape[2])
            yield Chunk(*np.divmod(row, self.shape[1]), true, self.amounts[start : start + _CHUNK])

    def pooled(self) -> Cells:
        if self.shape[0] == 1:
            return self
        shape = (1, *self.shape[1:])
        return summed(shape, self.codes % math.prod(shape), self.amounts)

    def plus(self, other: SparseCells) -> SparseCells:
        if not (self.codes.size and other.codes.size):
            return self if self.codes.size else other
        places = np.searchsorted(self.codes, other.codes)
        is_new = self.codes.take(places, mode="clip") != other.codes
        places += np.cumsum(is_new) - is_new  # now among the cells of both
        is_mine = np.ones(self.codes.size + np.count_nonzero(is_new), bool)
        is_mine[places[is_new]] = False
        codes, amounts = np.empty(is_mine.size, np.int64), np.zeros(is_mine.size, self.dtype)
        codes[is_mine], amounts[is_mine] = self.codes, self.amounts
        codes[places] = other.codes
        np.add.at(amounts, places, other.amounts)
        return SparseCells(self.shape, codes, amounts)


def counted(shape: tuple[int, ...], codes: HostArray) -> SparseCells:
    """From a code for each sample. It sorts them in place."""
    codes.sort()
    starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]])[: codes.size])
    return SparseCells(shape, codes[starts], np.diff(starts, append=codes.size))


def summed(shape: tuple[int, ...], codes: HostArray, amounts: HostArray) -> SparseCells:
    """From codes in any order, which may repeat."""
    order = np.argsort(codes, kind="stable")  # which is quick for a few ascending runs
    codes, amounts = codes[order], amounts[order]
    del order
    if codes.size:
        starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))
        codes, amounts = codes[starts], np.add.reduceat(amounts, starts)
    if not amounts.all():
        codes, amounts = codes[amounts != 0], amounts[amounts != 0]
    return SparseCells(shape, codes, amounts)


def of_chunks(shape: tuple[int, ...], dtype: Any, chunks: Iterable[Chunk]) -> SparseCells:
    codes, amounts = [np.zeros(0, np.int64)], [np.zeros(0, dtype)]
    for group, pred, true, amount in chunks:
        codes.append((group * shape[1] + pred) * shape[2] + true)
        amounts.append(amount.astype(dtype, copy=False))
    return summed(shape, np.concatenate(codes), np.concatenate(amounts))


def as_cells(matrix: HostArray | Cells, rows: str) -> Cells:
    """From what `Outcomes.matrix` holds."""
    if isinstance(matrix, Cells):
        return matrix
    by_pred = matrix if rows == "pred" else np.swapaxes(matrix, -1, -2)
    return DenseCells(by_pred.reshape(-1, *by_pred.shape[-2:]))

"""Counts as values: exact on the host (a tally), or of a fixed size on a device (a state)."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cmcore._core.arrays import Array, ArrayOps, HostArray
from cmcore._core.cells import Cells, Chunk, DenseCells, SparseCells, check_fits, of_chunks
from cmcore._core.options import Framework, Rows
from cmcore._core.samples import Samples, joined, no_samples
from cmcore._core.spec import IGNORED, INVALID_SIDES, SIDE_COUNTERS, SPARE, Spec

# A witness holds one value of each kind of invalid sample, for a late error to quote.
# Witnesses merge by maximum: -inf means none, and NaN, which a maximum may drop, has a stand-in.
WITNESS_LIMIT = 2.0**126
WITNESS_NAN = -(2.0**127)

NEAR_LIMIT = 2.0**62  # of a total, which updates alone never reach


class State:
    """Counts on a device, with static options. Opaque: use `cmcore.functional` on it."""

    framework: ClassVar[Framework] = "numpy"

    def __init__(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> None:
        self.spec = spec
        self.words = words  # flat counters; where one array is too narrow, a low and a high word
        self.witness = witness

    def __repr__(self) -> str:
        return f"<cmcore state of {self.spec.reported.size} classes, in {self.framework}>"

    def __reduce__(self) -> tuple[Any, ...]:
        restore = pkgutil.resolve_name("cmcore.functional:restore")  # by path, as pickle will
        return restore, (self.framework, self.spec.text, self.words, self.witness)


def no_witness() -> Array:
    return np.full(len(INVALID_SIDES), -np.inf)


class Tally(NamedTuple):
    """In int64, or float64 if weighted. Only this module asks how the cells are held."""

    spec: Spec
    counts: Array  # the cells unless they are sparse, and then the side counters
    witness: Array
    sparse: SparseCells | None = None
    samples: Samples | None = None
    # Whether samples came several to an entry of the batch, as pixels and tokens do. None: unknown.
    # It is true of what a holder or a file gives, and is not kept up by other changes.
    is_nested: bool | None = False

    @property
    def cells(self) -> Cells:
        return self.sparse or DenseCells(self.counts[:-SIDE_COUNTERS].reshape(self.spec.shape))

    @property
    def sides(self) -> Array:
        """A copy, without spare counts, which depend on the route."""
        sides = self.counts[-SIDE_COUNTERS:].copy()
        sides[SPARE] = 0
        return sides

    @property
    def left_out(self) -> tuple[int, int]:
        return left_out(self.sides)

    def whole(self, purpose: str) -> Cells:
        self.spec.check_whole(purpose)
        return self.cells

    def copy(self) -> Tally:
        """Sparse cells and samples never change, so they are shared."""
        return self._replace(counts=self.counts.copy(), witness=self.witness.copy())

    def with_sides_of(self, other: Tally) -> Tally:
        """In place."""
        self.counts[-SIDE_COUNTERS:], self.witness[:] = other.sides, other.witness
        return self

    def as_dense(self) -> Tally:
        if self.sparse is None:
            return self
        dense = empty_tally(self.spec, is_sparse=False).with_sides_of(self)
        return dense.with_cells(self.sparse)._replace(samples=self.samples)

    def as_sparse(self) -> Tally:
        if self.sparse is not None:
            return self
        cells = of_chunks(self.spec.shape, self.counts.dtype, self.cells.chunks())
        return self._replace(counts=self.sides, sparse=cells)

    def under(self, spec: Spec) -> Tally:
        """The same counts with other options. It may share their memory."""
        if self.spec.is_classwise:
            if not spec.is_classwise:
                self.spec.check_whole(f'store="{spec.store}"')
        elif spec.is_classwise:
            margins = tally_of_cells(spec, self.cells.margins()).with_sides_of(self)
            return margins._replace(samples=self.samples).under(spec)
        dtype, sparse = tally_dtype(spec), self.sparse
        if sparse is not None:
            sparse = SparseCells(spec.shape, sparse.codes, sparse.amounts.astype(dtype, copy=False))
        samples = self.samples if spec.keep_samples else None
        new = Tally(spec, self.counts.astype(dtype, copy=False), self.witness, sparse, samples)
        return new if spec.is_sparse else new.as_dense()

    def with_chunks(self, chunks: Iterable[Chunk]) -> Tally:
        """Adds cells in any order. Dense counters change in place."""
        if self.sparse is not None:
            return self.with_cells(of_chunks(self.spec.shape, self.counts.dtype, chunks))
        for chunk in chunks:
            np.add.at(self.counts, chunk.codes(self.spec.shape), chunk.amount)
        return self

    def with_cells(self, cells: SparseCells) -> Tally:
        """Dense counters change in place."""
        if self.sparse is not None:
            return self._replace(sparse=self.sparse.plus(cells))
        self.counts[cells.codes] += cells.amounts
        return self

    def plus(self, other: Tally, room: list[HostArray] | None = None) -> Tally:
        """Of counts under one spec. `room` is as in `joined`."""
        if not self.spec.weighted:
            check_total(self.cells.amounts, other.cells.amounts)
        dense, rest = (other, self) if other.sparse is None else (self, other)
        if rest.sparse is None:
            total = dense._replace(counts=dense.counts + rest.counts)
        else:
            total = dense.copy().with_cells(rest.sparse)
            total.counts[-SIDE_COUNTERS:] += rest.sides
        samples = self.samples and other.samples and joined(self.samples, other.samples, room)
        return total._replace(witness=np.maximum(self.witness, other.witness), samples=samples)


def left_out(sides: HostArray) -> tuple[int, int]:
    """How many samples were ignored, and how many invalid."""
    return round(sides[IGNORED]), sum(round(sides[side]) for side in INVALID_SIDES)


def tally_dtype(spec: Spec) -> type[np.float64] | type[np.int64]:
    return np.float64 if spec.weighted else np.int64


def empty_tally(spec: Spec, is_sparse: bool | None = None) -> Tally:
    dtype, samples = tally_dtype(spec), no_samples(spec) if spec.keep_samples else None
    if spec.is_sparse if is_sparse is None else is_sparse:
        sparse = of_chunks(spec.shape, dtype, ())
        return Tally(spec, np.zeros(SIDE_COUNTERS, dtype), no_witness(), sparse, samples)
    check_fits(spec.shape, "a dense array")
    return Tally(spec, np.zeros(spec.counters, dtype), no_witness(), None, samples)


def tally_of_cells(spec: Spec, cells: Array) -> Tally:
    tally = empty_tally(spec, is_sparse=False)
    tally.cells.dense()[...] = cells
    return tally


def have_equal_cells(a: Tally, b: Tally) -> bool:
    """Beside classwise counts, only the margins can be compared."""
    if a.spec.is_classwise != b.spec.is_classwise:
        margins, whole = (a, b) if a.spec.is_classwise else (b, a)
        return np.array_equal(margins.cells.dense(), whole.cells.margins())
    if a.sparse is None and b.sparse is None:
        return np.array_equal(a.cells.dense(), b.cells.dense())
    return all(map(np.array_equal, a.cells.gathered(), b.cells.gathered()))


def check_total(*parts: Array) -> None:
    """Refuses NumPy counts whose sum int64 cannot hold."""
    is_near_limit = sum(counts.sum(dtype=np.float64) for counts in parts) > NEAR_LIMIT
    is_past_limit = any(counts.min(initial=0) < 0 for counts in parts)  # where a counter wraps
    if is_near_limit:
        is_past_limit |= sum(int(n) for counts in parts for n in counts[counts > 0]) >= 2**63
    if is_past_limit:
        raise OverflowError("the counts add up to more than the limit of 2^63 - 1")


def pooled_unless(by_group: bool, spec: Spec, cells: Cells) -> Cells:
    if by_group and spec.groups is None:
        raise ValueError("by_group=True needs groups=... in the constructor")
    return cells if by_group else cells.pooled(spec.tables)


def tables_of(spec: Spec, cells: Cells, by_group: bool = False) -> Array:
    """Of shape (..., groups if they are wanted, tables of a group, rows, columns)."""
    array = pooled_unless(by_group, spec, cells).dense()
    if not by_group:
        return array
    groups = spec.shape[0] // spec.tables
    return cells.ops.xp.reshape(array, (*array.shape[:-3], groups, spec.tables, *spec.shape[1:]))


def total_of(spec: Spec, cells: Cells) -> Array:
    """How many samples, or entries of multilabel data, are in the cells."""
    if spec.table_for_each == "classes":  # each of whose tables holds every sample
        if isinstance(cells, SparseCells):
            return cells.column_totals()[:: spec.tables].sum()
        return cells.ops.xp.sum(tables_of(spec, cells)[0])
    return cells.ops.xp.sum(cells.amounts[:, ::2, :] if spec.is_classwise else cells.amounts)


def in_layout(ops: ArrayOps, matrix: Array, rows: Rows) -> Array:
    """Turns cells, whose rows are predictions, to the layout `rows`, or back."""
    return matrix if rows == "pred" else ops.xp.matrix_transpose(matrix)


def any_nested(parts: Iterable[bool | None]) -> bool | None:
    """`Tally.is_nested` of a sum."""
    said = set(parts)
    return True in said or (None if None in said else False)

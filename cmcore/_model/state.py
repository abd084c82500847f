"""Counters on a device, and their exact copy on the host."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.cells import Cells, Chunk, DenseCells, SparseCells, of_chunks
from cmcore._model.naming import exported_from
from cmcore._model.options import Framework
from cmcore._model.samples import NO_SAMPLES, Samples
from cmcore._model.spec import INVALID_BINS, SPARE, Spec
from cmcore._model.storage import Classwise

# A witness holds one invalid value for each invalid bin, so that a late error can quote it.
# Witnesses merge by maximum: -inf means none, and NaN, which a maximum may drop, has a stand-in.
WITNESS_LIMIT = 2.0**126
WITNESS_NAN = -(2.0**127)


@exported_from("cmcore.functional")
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


class Tally(NamedTuple):
    """Counts in NumPy: int64 counters, or float64 if weighted."""

    spec: Spec
    counts: Array
    witness: Array
    sparse: SparseCells | None = None
    samples: Samples | None = None

    @property
    def cells(self) -> Array:
        """Of a store that is not sparse."""
        return self.counts[: self.spec.cells].reshape(self.spec.shape)

    @property
    def sides(self) -> Array:
        """A copy, without spare counts, which depend on the route."""
        sides = self.counts[self.spec.cells :].copy()
        sides[SPARE] = 0
        return sides

    @property
    def amounts(self) -> Array:
        """All that the cells hold, in any shape."""
        return self.cells if self.sparse is None else self.sparse.amounts

    def whole(self, purpose: str) -> Cells:
        """The cells of a dense or sparse matrix."""
        self.spec.storage.check_whole(purpose)
        return DenseCells(self.cells) if self.sparse is None else self.sparse

    def under(self, spec: Spec) -> Tally:
        """The same counts with other options. It may share their memory."""
        dtype, sparse = tally_dtype(spec), self.sparse
        if sparse is not None:
            sparse = SparseCells(
                sparse.shape, sparse.codes, sparse.amounts.astype(dtype, copy=False)
            )
        return self._replace(spec=spec, counts=self.counts.astype(dtype, copy=False), sparse=sparse)


def tally_dtype(spec: Spec) -> type[np.float64] | type[np.int64]:
    return np.float64 if spec.weighted else np.int64


def no_witness() -> Array:
    return np.full(len(INVALID_BINS), -np.inf)


def empty_tally(spec: Spec) -> Tally:
    dtype = tally_dtype(spec)
    sparse = of_chunks(spec.shape, dtype, ()) if spec.is_sparse else None
    samples = NO_SAMPLES if spec.keeps_samples else None
    return Tally(spec, np.zeros(spec.bins, dtype), no_witness(), sparse, samples)


def with_chunks(tally: Tally, chunks: Iterable[Chunk]) -> Tally:
    """Adds cells in any order to counts of any store. Dense counters change in place."""
    spec = tally.spec
    if tally.sparse is not None:
        return tally._replace(
            sparse=tally.sparse.plus(of_chunks(spec.shape, tally.counts.dtype, chunks))
        )
    for group, pred, true, amount in chunks:
        if isinstance(spec.storage, Classwise):
            is_wrong = pred != true
            np.add.at(tally.cells, (group, 2 * is_wrong, true), amount)
            np.add.at(tally.cells, (group, np.ones_like(pred), pred), amount * is_wrong)
        else:
            np.add.at(tally.counts, (group * spec.shape[1] + pred) * spec.shape[2] + true, amount)
    return tally


def tally_of_cells(spec: Spec, cells: Array) -> Tally:
    tally = empty_tally(spec)
    tally.cells[...] = cells
    return tally


def check_total(*parts: Array) -> None:
    """Refuses NumPy counts whose sum int64 cannot hold."""
    is_near_limit = sum(counts.sum(dtype=np.float64) for counts in parts) > 2.0**62
    if (
        is_near_limit
        and sum(int(count) for counts in parts for count in counts[counts > 0]) >= 2**63
    ):
        raise OverflowError("the counts add up to more than the limit of 2^63 - 1")

"""Counters on a device, and their exact copy on the host."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cmcore._arrays import Array
from cmcore._spec import INVALID_BINS, Spec

if TYPE_CHECKING:
    from cmcore._adapter import Adapter

# A witness holds one invalid value for each invalid bin, so that a late error can quote it.
# Witnesses merge by maximum: -inf means none, and NaN, which a maximum may drop, has a stand-in.
WITNESS_LIMIT = 2.0**126
WITNESS_NAN = -(2.0**127)


class State:
    """Counts on a device, with static options. Opaque: use `cmcore.functional` on it."""

    def __init__(self, adapter: Adapter, spec: Spec, words: tuple[Array, ...], witness: Array):
        self.adapter = adapter
        self.spec = spec
        self.words = words  # flat counters; where one array is too narrow, a low and a high word
        self.witness = witness

    def __repr__(self) -> str:
        return f"<cmcore state of {self.spec.reported.size} classes, in {self.adapter.name}>"


class Tally(NamedTuple):
    """A state in NumPy: int64 counters, or float64 if weighted."""

    spec: Spec
    counts: Array
    witness: Array

    @property
    def cells(self) -> Array:
        return self.counts[: self.spec.cells].reshape(self.spec.shape)


def tally_dtype(spec: Spec) -> type[np.float64] | type[np.int64]:
    return np.float64 if spec.weighted else np.int64


def no_witness() -> Array:
    return np.full(len(INVALID_BINS), -np.inf)


def empty_tally(spec: Spec) -> Tally:
    return Tally(spec, np.zeros(spec.bins, tally_dtype(spec)), no_witness())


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

"""Counters on a device, and their exact copy on the host."""

from __future__ import annotations

import pkgutil
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.naming import exported_from
from cmcore._model.options import Framework
from cmcore._model.spec import INVALID_BINS, Spec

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
    """A state in NumPy: int64 counters, or float64 if weighted."""

    spec: Spec
    counts: Array
    witness: Array

    @property
    def cells(self) -> Array:
        return self.counts[: self.spec.cells].reshape(self.spec.shape)

    def under(self, spec: Spec) -> Tally:
        """The same counts with other options. It may share their memory."""
        return Tally(spec, self.counts.astype(tally_dtype(spec), copy=False), self.witness)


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

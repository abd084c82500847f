"""Adds up counts whose classes or groups differ, by their labels."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeVar

from cmcore._counting.holder import Holder
from cmcore._counting.sums import sum_of_tallies
from cmcore._meaning.lining_up import lined_up
from cmcore._methods.base import Accumulator
from cmcore._model.combining import first_difference
from cmcore._model.public_paths import exported_from

_A = TypeVar("_A", bound=Accumulator)


@exported_from("cmcore")
def merge(accumulators: Iterable[_A]) -> _A:
    """The sum of accumulators, with their classes and groups lined up by label.

    It has the options and the place of the first. Unlike with `+`, each may lack some classes or
    have them in another order, and sweeps from `from_data` may have other thresholds.

    >>> a = ConfusionMatrix.from_data(preds=["cat", "dog"], targets=["cat", "cat"])
    >>> b = ConfusionMatrix.from_data(preds=["pig"], targets=["pig"])
    >>> merge([a, b]).labels
    ['cat', 'dog', 'pig']
    """
    if isinstance(accumulators, Accumulator):
        raise TypeError("merge takes a list of accumulators, as in merge([a, b])")
    parts = list(accumulators)
    if not parts:
        raise ValueError("merge needs at least one accumulator")
    if not all(isinstance(part, Accumulator) and part._kind is parts[0]._kind for part in parts):
        raise TypeError("merge takes accumulators of one kind")
    holders = [part._holder for part in parts]
    first, *others = (holder.spec for holder in holders)
    if first.is_sweep or any(first_difference(first, spec) for spec in others):
        home = next((holder for holder in holders if holder.is_placed), holders[0])
        total = sum_of_tallies(lined_up([holder.tally() for holder in holders]))
        return parts[0]._over(home.beside(total))
    return parts[0]._over(functools.reduce(Holder.plus, holders[1:], holders[0].copy()))

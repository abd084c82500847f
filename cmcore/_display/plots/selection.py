"""Which classes a heat map shows, and in what order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.options import as_count, check_choice
from cmcore._model.spec import Spec
from cmcore.metrics._confusions import largest_errors


class View(NamedTuple):
    spec: Spec
    positions: Array

    @property
    def is_partial(self) -> bool:
        return len(self.positions) < self.spec.reported.size

    def names(self) -> list[str]:
        names = self.spec.reported.distinct_names()
        return [names[position] for position in self.positions.tolist()]

    def cut(self, by_true: Array) -> Array:
        """The shown cells of a matrix with true rows, in the user's layout."""
        if not np.array_equal(self.positions, np.arange(len(by_true))):
            by_true = by_true[np.ix_(self.positions, self.positions)]
        return by_true if self.spec.rows == "true" else by_true.T


def select(spec: Spec, by_true: Array, top: int | None, order: str | None) -> View:
    check_choice("order", order, (None, "cluster"))
    positions = np.arange(len(by_true))
    if top is not None and as_count(top, "top") < len(by_true):
        # Both ends of each large error, so that the error itself is in the picture.
        ends = [end for error in largest_errors(by_true, top * top) for end in error]
        positions = np.sort(list(dict.fromkeys([*ends, *range(len(by_true))]))[:top])
    if order == "cluster":
        positions = positions[_cluster(by_true[np.ix_(positions, positions)])]
    return View(spec, positions)


def shares_of(by_true: Array, over: str | None) -> Array:
    check_choice("normalize", over, (None, "true", "pred", "all"))
    if over is None:
        return by_true
    totals = by_true.sum(axis={"true": 1, "pred": 0, "all": None}[over], keepdims=True)
    return by_true / np.where(totals == 0, 1, totals)


def _cluster(by_true: Array) -> list[int]:
    """Joins chains of classes end to end, the most confused pair first (single linkage)."""
    shares = shares_of(by_true, "true")
    affinity = np.triu(shares + shares.T, 1)
    chain_of = [[position] for position in range(len(by_true))]
    for a, b in largest_errors(affinity, affinity.size):
        left, right = chain_of[a], chain_of[b]
        if left is right:
            continue
        if 2 * left.index(a) < len(left) - 1:
            left.reverse()
        left += right[::-1] if 2 * right.index(b) > len(right) - 1 else right
        for position in right:
            chain_of[position] = left
        if len(left) == len(by_true):
            break
    chains = {id(chain): chain for chain in chain_of}.values()
    return [position for chain in chains for position in chain]

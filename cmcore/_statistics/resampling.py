"""Bootstraps, over samples or over whole groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array, HostArray
from cmcore._model.cells import as_cells
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore._statistics.reckoners import OfCells, OfMargins, OfTables, Reckoner
from cmcore.metrics._from_counts import outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall

_ENTRIES_AT_ONCE = 2**20


class Units(NamedTuple):
    """What is redrawn: kinds of sample, or groups."""

    reckoner: Reckoner
    counts: HostArray  # how many there are of each
    amounts: Sequence[Callable[[HostArray], HostArray]]  # for each model, from rows of such counts

    def redrawn(self, draws: int, rng: np.random.Generator) -> HostArray:
        if not (total := self.counts.sum()):
            return np.zeros((draws, self.counts.size), np.int64)
        return rng.multinomial(total, self.counts / total, size=draws)


def sample_units(outcomes: Outcomes, metric: MetricCall) -> Units:
    _, pred, true, counts = as_cells(outcomes.matrix, outcomes.rows).gathered()  # type: ignore[arg-type]
    return Units(OfCells(outcomes, pred, true, [metric]), counts, [lambda drawn: drawn])


def group_units(tallies: Sequence[Tally], metrics: list[MetricCall]) -> Units:
    """The groups that have samples, for one or two models."""
    if tallies[0].spec.groups is None:
        raise ValueError('over="groups" needs groups=... in the constructor, and group= in update')
    like = outcomes_of_tally(tallies[0])
    if not (spec := tallies[0].spec).is_square:
        width = spec.tables * spec.shape[1] * 2
        tables = [tally.cells.dense().reshape(-1, width) for tally in tallies]
        is_used = np.any([table.any(axis=1) for table in tables], axis=0)
        counts = np.ones(is_used.sum(), np.int64)
        return _of_tables(like, spec, counts, [table[is_used] * 1.0 for table in tables])
    if like.matrix is None or not any(metric.needs_matrix for metric in metrics):
        by_group = [outcomes_of_tally(tally, by_group=True) for tally in tallies]
        is_used = np.any([o.support.any(axis=1) for o in by_group], axis=0)
        tables = [
            np.concatenate([o.tp, o.fp, o.fn], axis=1, dtype=np.float64)[is_used] for o in by_group
        ]
        amounts = [lambda drawn, table=table: drawn @ table for table in tables]
        return Units(OfMargins(like), np.ones(is_used.sum(), np.int64), amounts)

    parts = [tally.whole("this metric").gathered() for tally in tallies]
    group, pred, true, count = map(np.concatenate, zip(*parts, strict=True))
    used, group = np.unique(group, return_inverse=True)
    model = np.repeat(range(len(parts)), [part.amount.size for part in parts])
    own = [count * (model == number) for number in range(len(parts))]
    amounts = [lambda drawn, table=table: drawn[:, group] * table for table in own]
    return Units(OfCells(like, pred, true, metrics), np.ones(used.size, np.int64), amounts)


def kept_units(like: Outcomes, spec: Spec, cells: Sequence[HostArray]) -> Units:
    """The kinds of sample among multilabel ones, whose `cells` one or two models have kept."""
    together = np.ascontiguousarray(np.concatenate(cells, axis=1))
    rows = together.view(f"V{together.itemsize * together.shape[1]}").ravel()
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    tables = [(x[firsts, :, None] == np.arange(4)).reshape(-1, 4 * spec.tables) for x in cells]
    return _of_tables(like, spec, counts, [table.astype(np.float32) for table in tables])


def _of_tables(like: Outcomes, spec: Spec, counts: HostArray, tables: list[HostArray]) -> Units:
    amounts = [lambda drawn, x=table: drawn.astype(x.dtype) @ x for table in tables]
    return Units(OfTables(like, spec, counts.size), counts, amounts)


def nudged_values(units: Units, metric: MetricCall, tail: float, model: int = 0) -> HostArray:
    """With one more error, one more hit, and then as many of each as could have gone unseen."""
    unseen, amounts = -math.log(tail), units.amounts[model](units.counts[None])
    nudges = (1, 0), (0, 1), (unseen, 0), (0, unseen)
    return np.concatenate([units.reckoner.values(metric, amounts, *nudge) for nudge in nudges])


class Draws:
    """A metric's values in a bootstrap, along the first axis."""

    def __init__(self, values: HostArray) -> None:
        self._ascending, is_finite = np.sort(values, axis=0), np.isfinite(values)
        self._last = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)
        self._mean = np.where(is_finite, values, 0).sum(0) / np.maximum(is_finite.sum(0), 1)

    def quantiles(self, tail: Array) -> tuple[Array, Array]:
        """Of those that are not NaN. It picks two, as nothing lies halfway to infinity."""
        low, high = (
            np.take_along_axis(self._ascending, np.asarray(place).astype(np.intp)[None], axis=0)[0]
            for place in (np.floor(tail * self._last), np.ceil((1 - tail) * self._last))
        )
        return low, high

    def hull(
        self, estimate: Array, nudged: HostArray, tail: Array, stretch: float
    ) -> tuple[Array, Array]:
        """Of their interval centred on the estimate, and the one reflected about it.

        Percentiles would double a metric's bias, and the reflection undoes it. No draw has an
        error that was never seen, so `nudged` widens the ends by what those could do.
        """
        (low, high), mean = self.quantiles(tail), self._mean
        with np.errstate(invalid="ignore"):
            below, above, reflected = (
                stretch * (mean - low),
                stretch * (high - mean),
                2 * estimate - mean,
            )
            shifts = np.nan_to_num(nudged[:2] - estimate, posinf=0, neginf=0)
            start = np.minimum(estimate - below, reflected - above) + shifts.min(0, initial=0)
            end = np.maximum(estimate + above, reflected + below) + shifts.max(0, initial=0)
        is_usable = np.isfinite(start) & np.isfinite(end)
        start, end = np.where(is_usable, start, low), np.where(is_usable, end, high)
        return np.fmin(start, np.fmin.reduce(nudged)), np.fmax(end, np.fmax.reduce(nudged))


def four_cell_interval(
    counts: HostArray,
    value: Callable[..., Array],
    tail: float,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """For a value of tp, fp, fn and tn, which lie along the first axis of `counts`.

    It is a Bayesian bootstrap, with one more sample in whichever cell moves that end furthest. For
    a proportion that would be Clopper and Pearson's interval.
    """
    distinct, place = np.unique(counts.reshape(4, -1), axis=1, return_inverse=True)
    lows, highs, step = [], [], max(_ENTRIES_AT_ONCE // (4 * draws), 1)
    for start in range(0, distinct.shape[1], step):
        part = distinct[:, None, start : start + step]
        drawn = rng.standard_gamma(part, (4, draws, part.shape[2]))
        extra = rng.standard_exponential(drawn.shape[1:])
        fuller = ([x + extra if i == cell else x for i, x in enumerate(drawn)] for cell in range(4))
        ends = [Draws(value(*cells)).quantiles(tail) for cells in fuller]
        lows.append(np.fmin.reduce([low for low, _ in ends]))
        highs.append(np.fmax.reduce([high for _, high in ends]))
    low, high = (np.concatenate(x)[place.ravel()].reshape(counts.shape[1:]) for x in (lows, highs))
    return low, high

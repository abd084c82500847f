"""Bootstraps, over samples or over whole groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import Chunk
from cmcore._core.progress import showing_steps
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._core.threads import side_by_side, thread_limit
from cmcore._stats.evaluators import Evaluator, OfCells, OfMargins, OfTables, margins_of_cells
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes, outcomes_of

_ENTRIES_AT_ONCE = 2**20
_MOST_KEPT = 2**25  # amounts of all draws
_MOST_THREADS, _MOST_BLOCKS = 4, 1000

Amounts: TypeAlias = Callable[[HostArray], HostArray]


class Units(NamedTuple):
    """What is redrawn: kinds of sample, or groups."""

    evaluator: Evaluator
    counts: HostArray  # how many there are of each
    amounts: Sequence[Amounts]  # for each model, from rows of such counts
    cells: int = 0  # that they pass through on that way
    kept: dict[int, list[HostArray]] | None = None  # by batch, for other metrics of the same draws


class Drawn(NamedTuple):
    """One model's values of one metric, along the first axis."""

    values: HostArray
    nudged: HostArray  # with each of `nudges`
    units: int


def nudges(tail: float) -> list[tuple[float, float]]:
    """Errors and hits to add: one of each, and then as many as could have gone unseen."""
    unseen = -math.log(tail)
    return [(1, 0), (0, 1), (unseen, 0), (0, unseen)]


def resampled(
    units: Units, metrics: list[MetricCall], draws: int, tail: float, rng: np.random.Generator
) -> list[list[Drawn]]:
    """For each metric and model."""
    wholes = [amounts(units.counts[None]) for amounts in units.amounts]

    def nudged(metric: MetricCall, whole: HostArray) -> HostArray:
        return np.concatenate([units.evaluator.values(metric, whole, *x) for x in nudges(tail)])

    found = []
    for metric, by_model in zip(metrics, _drawn_values(units, metrics, draws, rng), strict=True):
        pairs = zip(by_model, wholes, strict=True)
        found.append([Drawn(x, nudged(metric, whole), units.counts.size) for x, whole in pairs])
    return found


def _drawn_values(
    units: Units, metrics: list[MetricCall], draws: int, rng: np.random.Generator
) -> list[HostArray]:
    """For each metric, each model's values when units are redrawn."""
    evaluator, redraw = units.evaluator, _redrawing(units.counts)
    step = max(_ENTRIES_AT_ONCE // (evaluator.entries + units.counts.size + units.cells), 1)
    sizes = [min(step, draws - done) for done in range(0, draws, step)]
    # With a generator for each batch, the draws do not depend on the threads.
    is_shared = units.counts.size > limits.MANY_UNITS and all(
        metric.definition for metric in metrics
    )
    rngs = rng.spawn(len(sizes)) if units.counts.size > limits.MANY_UNITS else [rng] * len(sizes)
    kept = units.kept if draws * evaluator.entries <= _MOST_KEPT else None

    def values_in(batch: int) -> list[HostArray]:
        if (tables := (kept or {}).get(batch)) is None:
            drawn = redraw(sizes[batch], rngs[batch])
            tables = [amounts(drawn) for amounts in units.amounts]
            if kept is not None:
                kept[batch] = [x.astype(np.min_scalar_type(int(x.max()))) for x in tables]
        values = [np.stack([evaluator.values(metric, x) for x in tables]) for metric in metrics]
        step_done()
        return values

    with showing_steps("Resampling", len(sizes)) as step_done:
        threads = min(thread_limit(), _MOST_THREADS) if is_shared else 1
        batches = side_by_side(values_in, range(len(sizes)), threads)
    return [np.concatenate(values, axis=1) for values in zip(*batches, strict=True)]


def _redrawing(counts: HostArray) -> Callable[[int, np.random.Generator], HostArray]:
    """A multinomial costs 50 ns for each kind, so kinds that occur once are drawn as one."""
    total, is_single = counts.sum(), counts == 1
    if not total:
        return lambda draws, rng: np.zeros((draws, counts.size), np.int64)
    if (singles := int(is_single.sum())) <= limits.MANY_UNITS:
        return lambda draws, rng: rng.multinomial(total, counts / total, size=draws)
    others, places = np.flatnonzero(~is_single), np.flatnonzero(is_single)
    shares = np.append(counts[others], singles) / total

    def redraw(draws: int, rng: np.random.Generator) -> HostArray:
        drawn, lumped = np.empty((draws, counts.size)), rng.multinomial(total, shares, size=draws)
        for row, own in zip(drawn, lumped, strict=True):
            row[places] = np.bincount(rng.integers(singles, size=own[-1]), minlength=singles)
            row[others] = own[:-1]
        return drawn

    return redraw


def dealt(size: int, draws: int, rng: np.random.Generator) -> tuple[HostArray, HostArray]:
    """A random block for each unit, and how often each draw takes each block."""
    blocks = max(min(size, _MOST_BLOCKS), 1)
    picks = rng.integers(blocks, size=(draws, blocks)) + blocks * np.arange(draws)[:, None]
    times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
    return rng.permutation(size) % blocks, times.astype(np.float32)


def sample_units(
    like: Outcomes,
    true: HostArray,
    preds: Sequence[HostArray],
    counts: HostArray,
    metrics: list[MetricCall],
) -> Units:
    """The kinds of sample: each one's true class, and what one or two models predicted."""
    if counts.size > limits.MANY_UNITS and not any(metric.needs_matrix for metric in metrics):
        size = like.tp.shape[-1]
        return Units(OfMargins(like), counts, [margins_of_cells(x, true, size) for x in preds])
    evaluator = OfCells(like, np.concatenate(preds), np.tile(true, len(preds)), metrics)
    if len(preds) == 1:
        return Units(evaluator, counts, [lambda drawn: drawn])
    return Units(
        evaluator, counts, [lambda x: np.hstack([x, 0 * x]), lambda x: np.hstack([0 * x, x])]
    )


def count_of_groups(tally: Tally) -> int:
    if tally.spec.groups is None:
        raise ValueError('over="groups" needs groups=... in the constructor, and group= in update')
    return tally.spec.groups.size


def group_units(tallies: Sequence[Tally], metrics: list[MetricCall]) -> Units:
    """The groups that have samples, for one or two models."""
    spec, groups, like = tallies[0].spec, count_of_groups(tallies[0]), outcomes_of(tallies[0])
    if not spec.is_square:
        width = spec.tables * spec.shape[1] * 2
        tables = [tally.cells.dense().reshape(-1, width) for tally in tallies]
        is_used = np.any([table.any(axis=1) for table in tables], axis=0)
        counts = np.ones(is_used.sum(), np.int64)
        return _of_tables(like, spec, counts, [table[is_used] * 1.0 for table in tables])
    needs_matrix = like.matrix is not None and any(metric.needs_matrix for metric in metrics)
    is_small = 3 * like.tp.size * groups <= limits.DENSE_MARGINS
    if not needs_matrix and (is_small or any(tally.spec.is_classwise for tally in tallies)):
        tables = list(map(_margins_by_group, tallies))
        is_used = np.any([table.any(axis=1) for table in tables], axis=0)
        tables = tables if is_used.all() else [table[is_used] for table in tables]
        return Units(OfMargins(like), np.ones(is_used.sum(), np.int64), list(map(_times, tables)))

    parts = [tally.whole("this metric").gathered() for tally in tallies]
    used = np.unique(np.concatenate([part.table for part in parts]))
    evaluator: Evaluator = OfMargins(like)
    if needs_matrix:  # which takes each distinct cell once
        size = like.tp.size
        codes = np.unique(np.concatenate([part.pred * size + part.true for part in parts]))
        evaluator = OfCells(like, *np.divmod(codes, size), metrics)

    def through(part: Chunk) -> Amounts:
        group, amount = np.searchsorted(used, part.table), part.amount.astype(np.float64)
        if not needs_matrix:
            margins = margins_of_cells(part.pred, part.true, like.tp.size)
            return lambda drawn: margins(drawn.take(group, axis=1) * amount)
        cell = np.searchsorted(codes, part.pred * size + part.true)
        return lambda drawn: np.array(
            [np.bincount(cell, x[group] * amount, codes.size) for x in drawn]
        )

    cells = max(part.amount.size for part in parts)
    return Units(evaluator, np.ones(used.size, np.int64), list(map(through, parts)), cells)


def _margins_by_group(tally: Tally) -> HostArray:
    """Many are float32, whose rounding is nothing beside the spread of the draws."""
    margins = tally.cells.dense() if tally.spec.is_classwise else tally.cells.margins()
    return margins.reshape(len(margins), -1).astype(
        "f4" if margins.size > limits.DENSE_MARGINS // 4 else "f8"
    )


def _times(table: HostArray) -> Amounts:
    return lambda drawn: drawn.astype(table.dtype, copy=False) @ table


def kept_units(like: Outcomes, spec: Spec, cells: Sequence[HostArray]) -> Units:
    """The kinds of sample among multilabel ones, whose `cells` one or two models have kept."""
    together = np.ascontiguousarray(np.concatenate(cells, axis=1))
    rows = together.view(f"V{together.itemsize * together.shape[1]}").ravel()
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    tables = [(x[firsts, :, None] == np.arange(4)).reshape(-1, 4 * spec.tables) for x in cells]
    return _of_tables(like, spec, counts, [table.astype(np.float32) for table in tables])


def _of_tables(like: Outcomes, spec: Spec, counts: HostArray, tables: list[HostArray]) -> Units:
    return Units(OfTables(like, spec, counts.size), counts, list(map(_times, tables)))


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

    def interval(
        self, estimate: Array, nudged: HostArray, tail: Array, stretch: float
    ) -> tuple[Array, Array]:
        """Of their interval centred on the estimate, and the one reflected about it.

        Percentiles would double a metric's bias, and the reflection undoes it. No draw has an
        error that was never seen, so `nudged` widens the ends by what those could do.
        """
        (low, high), mean = self.quantiles(tail), self._mean
        with np.errstate(invalid="ignore"):
            below = stretch * (mean - low)
            above = stretch * (high - mean)
            reflected = 2 * estimate - mean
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

"""Bootstraps of the metrics of a sweep's scores, at a cost that does not follow samples x draws.

Samples or groups are dealt at random into at most 1,000 blocks, which are redrawn whole. Rows
are joined into a few hundred, and the draws are then moved to lie around the exact value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.cells import Cells
from cmcore._core.progress import showing_steps
from cmcore._core.tally import Tally
from cmcore._stats.resampling import Drawn, Draws, count_of_groups, dealt, nudges
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import CheckedMetric, positive_position, weighted_mean
from cmcore.metrics._of_scores import ScoreDefinition, for_rows, histograms_of
from cmcore.metrics._outcomes import Outcomes

_QUANTILES, _FEWEST_QUANTILES, _QUANTILES_OF_ALL = 128, 32, 2**12  # of each side of a table
_AROUND = np.unique(np.r_[0, 1.2 ** np.arange(160)].round())  # ranks, from an operating point

# For some tables: the block, the cell and the amount of all that they hold.
Entries: TypeAlias = Callable[[HostArray], tuple[HostArray, HostArray, HostArray | None]]


class ScoredUnits(NamedTuple):
    times: HostArray  # that each draw takes each block
    entries: Sequence[Entries]  # for each model


def units_of_samples(
    cells: Sequence[HostArray], draws: int, rng: np.random.Generator
) -> ScoredUnits:
    """`cells` are those that each model has kept, of the same samples."""
    block, times = dealt(len(cells[0]), draws, rng)

    def entries_of(kept: HostArray) -> Entries:
        def entries(tables: HostArray) -> tuple[HostArray, HostArray, None]:
            is_counted = (own := kept[:, tables]) >= 0
            return np.broadcast_to(block[:, None], own.shape)[is_counted], own[is_counted], None

        return entries

    return ScoredUnits(times, list(map(entries_of, cells)))


def units_of_groups(tallies: Sequence[Tally], draws: int, rng: np.random.Generator) -> ScoredUnits:
    size, parts = tallies[0].spec.tables, [tally.cells.gathered() for tally in tallies]
    is_used = np.zeros(count_of_groups(tallies[0]), bool)
    for part in parts:
        is_used[part.table // size] = True
    block = np.zeros(is_used.size, np.int64)
    block[is_used], times = dealt(int(is_used.sum()), draws, rng)

    def entries_of(table: HostArray, row: HostArray, true: HostArray, amount: HostArray) -> Entries:
        order = np.argsort(table % size, kind="stable")
        of_table = np.split(order, np.bincount(table % size, minlength=size).cumsum()[:-1])

        def entries(tables: HostArray) -> tuple[HostArray, HostArray, HostArray]:
            own = np.concatenate([order[:0], *(of_table[x] for x in tables)])
            return block[table[own] // size], 2 * row[own] + true[own], amount[own]

        return entries

    return ScoredUnits(times, [entries_of(*part) for part in parts])


class _Question:
    """One table, or the pool of several, with its rows joined."""

    def __init__(
        self, outcomes: Outcomes, tables: HostArray, metric: MetricCall, quantiles: int
    ) -> None:
        self._rows, fine = histograms_of(outcomes).histogram(tables)
        self._definition = cast(ScoreDefinition, metric.definition)
        self.tables, self._metric = tables, metric
        self._parameters = for_rows(metric.parameters, self._rows)
        self.exact, self._starts = self.value(fine), self._first_rows(fine, quantiles)
        # The first and the last row stay empty, for samples beyond all that were seen.
        self.histogram = np.pad(np.add.reduceat(fine, self._starts), ((1, 1), (0, 0)))
        if (scores := self._parameters.get("scores")) is not None:
            sums = np.add.reduceat(fine.sum(-1) * scores, self._starts)
            means = sums / np.maximum(self.histogram[1:-1].sum(-1), 1)
            seen = scores[fine.any(axis=1)]  # beyond which a log loss would be arbitrary
            lowest, highest = seen[[0, -1]] if self._definition.unbounded and seen.size else (0, 1)
            self._parameters["scores"] = np.r_[lowest, means, highest]
        self._shift = self.exact - self.value(self.histogram)

    def _first_rows(self, fine: HostArray, quantiles: int) -> HostArray:
        """Rows that hold a quantile of either side stay apart, so few samples lose nothing."""
        rows, rate = [], self._metric.held_rate
        for true in (0, 1):
            up_to = fine[:, true].cumsum()
            ranks = np.linspace(1, up_to[-1], quantiles).round()
            if rate is not None and true == self._definition.held:
                point = round(up_to[-1] * (1 - rate if true else rate))
                ranks = np.r_[ranks, point - _AROUND, point + _AROUND]
            rows.append(np.searchsorted(up_to, ranks.astype(np.int64)))
        starts = np.unique([0, *np.concatenate(rows), *np.concatenate(rows) + 1])
        return starts[starts < len(fine)]

    def value(self, histogram: HostArray) -> Array:
        sides = (histogram[..., true].astype(np.float64) for true in (0, 1))
        fraction = self._definition.fraction(*sides, **self._parameters)
        return HOST_OPS.quotient(*fraction, np.nan)

    def shifted(self, histograms: HostArray) -> Array:
        return self.value(histograms) + self._shift

    def by_block(self, entries: Entries, blocks: int) -> HostArray:
        (block, cell, amount), size = entries(self.tables), self.histogram.size
        row = np.searchsorted(self._rows[self._starts], cell >> 1, "right")
        place = block * size + 2 * row + (cell & 1)
        return np.bincount(place, amount, blocks * size).reshape(blocks, size).astype(np.float32)

    def nudged(self, tail: float, share: float) -> Array:
        """Errors and hits are of the rarer side, which matters more."""
        negatives, positives = self.histogram.sum(0)
        true = int(positives <= negatives or self._definition.only_positives)
        more, histograms = np.multiply(nudges(tail), share), np.stack([self.histogram * 1.0] * 4)
        histograms[:, [0, -1], true] += more if true else more[:, ::-1]
        return self.shifted(histograms)


class _Questions:
    """Those that a metric with its average takes of some counts."""

    def __init__(self, outcomes: Outcomes, metric: MetricCall) -> None:
        self._outcomes, self._metric = outcomes, metric
        self._is_counted = np.ones(outcomes.tp.size, bool)
        if metric.average == "binary":
            self._is_counted = np.arange(outcomes.tp.size) == positive_position(outcomes)
        elif metric.average is not None and outcomes.tp.size > 1:
            self._is_counted = cast(CheckedMetric, metric.checked(outcomes)).included(outcomes)
        tables = np.flatnonzero(self._is_counted)
        parts = [tables] if metric.average == "micro" or not tables.size else tables[:, None]
        quantiles = min(max(_QUANTILES_OF_ALL // len(parts), _FEWEST_QUANTILES), _QUANTILES)
        self.all = [_Question(outcomes, x, metric, quantiles) for x in parts]

    def each(self, work: Callable[[_Question], Sequence[Array]]) -> HostArray:
        """What `work` gives, with a last axis over the questions."""
        found = []
        with showing_steps("Resampling", len(self.all)) as step_done:
            for question in self.all:
                found.append(work(question))
                step_done()
        return np.stack(found, axis=-1)

    def averaged(self, values: HostArray, supports: HostArray | None = None) -> Array:
        if self._metric.average is None:
            return values
        weights = np.ones(len(self.all))
        if self._metric.average == "weighted":
            weights = (
                np.array([x.histogram[:, 1].sum() for x in self.all])
                if supports is None
                else supports
            )
        return weighted_mean(HOST_OPS, values, weights, np.nan)

    def drawn(self, values: Array, tail: float, units: int) -> Drawn:
        share = 1 if self._metric.average is None else 1 / len(self.all)
        nudged = self.averaged(np.stack([x.nudged(tail, share) for x in self.all], axis=-1))
        return Drawn(values, nudged, units)


def drawn_from_units(
    outcomes: Outcomes, metric: MetricCall, units: ScoredUnits, tail: float, model: int = 0
) -> Drawn:
    questions, (draws, blocks) = _Questions(outcomes, metric), units.times.shape

    def redraw(question: _Question) -> list[Array]:
        drawn = (units.times @ question.by_block(units.entries[model], blocks)).reshape(
            draws, -1, 2
        )
        return [question.shifted(drawn), drawn[..., 1].sum(-1)]

    return questions.drawn(questions.averaged(*questions.each(redraw)), tail, blocks)


def drawn_from_counts(
    outcomes: Outcomes, metric: MetricCall, draws: int, tail: float, rng: np.random.Generator
) -> Drawn:
    """Over samples that were not kept.

    Counts do not say which scores are one sample's, so an average takes the worst case: the errors
    of its classes all go one way. Only the positives of exclusive classes are known to be apart.
    """
    questions = _Questions(outcomes, metric)
    is_average = metric.average is not None and len(questions.all) > 1

    def redraw(question: _Question) -> list[Array]:
        seen, drawn = question.histogram, np.zeros((draws, *question.histogram.shape))
        drawn[:, seen > 0] = rng.poisson(seen[seen > 0], (draws, np.count_nonzero(seen)))
        values, supports = question.shifted(drawn), drawn[..., 1].sum(-1)
        if not (is_average and outcomes.exclusive):
            return [values, supports, np.full(draws, question.exact)]
        drawn[..., 0] = seen[:, 0]
        return [values, supports, question.shifted(drawn)]

    values, supports, by_positives = questions.each(redraw)
    if not is_average:
        return questions.drawn(questions.averaged(values), tail, 0)
    rest = np.sort(np.nan_to_num(values - by_positives), axis=0)
    rest[:, [np.isnan(x.exact) for x in questions.all]] = np.nan
    bound = np.sort(questions.averaged(by_positives, supports)) + questions.averaged(rest)
    return questions.drawn(bound, tail, 0)


def held_rate_interval(
    cells: Cells, metric: MetricCall, draws: int, tail: float, rng: np.random.Generator
) -> HostArray:
    """For one rate at the threshold where the other is held.

    A binomial number of the held side's samples lies below the true threshold. Each draw puts it at
    the worse or the better of the two samples around it, and then draws the other side's rate as
    for Clopper and Pearson's interval.
    """
    rate, ends = cast(float, metric.held_rate), np.empty((2, cells.shape[0]))
    holds_positives = cast(ScoreDefinition, metric.definition).held
    for table in range(cells.shape[0]):
        own = cells.histogram([table]).counts
        held, other = (own[::-1, ::-1] if holds_positives else own).T
        up_to, misses = np.r_[0, held.cumsum()], np.r_[0, other.cumsum()]
        below = rng.binomial(up_to[-1], rate, draws)
        for end in (0, 1):
            missed = misses.take(np.searchsorted(up_to, below + 1 - end), mode="clip")
            hits, others = rng.standard_gamma([misses[-1] - missed + end, missed + 1 - end])
            ends[end, table] = Draws(hits / (hits + others)).quantiles(tail)[end]
    return ends

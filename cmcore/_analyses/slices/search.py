"""Searches columns and their combinations for the slices where a metric is worst."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._analyses.slices.columns import SlicedColumn
from cmcore._analyses.slices.influence import MetricOfCells, evidence
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Chunk, summed
from cmcore._core.progress import showing_steps
from cmcore._core.threads import side_by_side, threads_for
from cmcore._data.crossing import compacted
from cmcore._stats.formulas import holm, normal_p, normal_quantile

_MOST_COMBINATIONS = 5000
_SOME_EVIDENCE = 2.0  # as a z


class SlicedSamples(NamedTuple):
    columns: Sequence[SlicedColumn]
    cells: HostArray  # each row's place among the cells that occur
    repeats: HostArray | None  # how many samples each row stands for
    group: HostArray | None = None  # each row's, if rows of one group are not independent

    def is_in(self, combination: tuple[int, ...], key: int) -> HostArray:
        return np.asarray(_keys(self.columns, combination) == key)


class FoundSlices(NamedTuple):
    """In the order of their evidence."""

    names: list[str]
    cells: Chunk  # with a table for each slice
    differences: HostArray
    p: HostArray
    tested: int
    members: list[tuple[tuple[int, ...], int]]  # what `SlicedSamples.is_in` takes


class _Slices(NamedTuple):
    """Those of one combination of columns."""

    keys: HostArray  # ascending, from the columns' codes as digits
    sums: HostArray  # for each: its samples, their influence, its square, and its expected part
    # With groups, two more: each group's influence in the slice, times itself and times its whole.


def search(
    samples: SlicedSamples, metric: MetricOfCells, depth: int, min_support: int
) -> FoundSlices:
    columns, sizes = samples.columns, [len(x.names) for x in samples.columns]
    depths = range(1, min(depth, len(columns)) + 1)
    too_deep = math.prod(sorted(sizes)[-depths[-1] :]) > 2**62
    if too_deep or sum(math.comb(len(columns), x) for x in depths) > _MOST_COMBINATIONS:
        raise ValueError(
            f"these columns have over {_MOST_COMBINATIONS:,} combinations at depth {depth}; give "
            "fewer, or a smaller depth"
        )
    combinations = [x for size in depths for x in itertools.combinations(range(len(columns)), size)]
    # Rounded so that their sums are exact, whatever the order of the rows.
    influences, parts = (np.round(x * 2**26) / 2**26 for x in metric.influences())
    each = 1 if samples.repeats is None else samples.repeats
    weights = [
        samples.repeats,
        *(x[samples.cells] * each for x in (influences, influences**2, parts)),
    ]

    of_groups = None if samples.group is None else np.bincount(samples.group, weights[1])

    def summed_up(combination: tuple[int, ...]) -> _Slices:
        keys, used = _keys(columns, combination), None
        if math.prod(sizes[x] for x in combination) > keys.size:
            used, keys = compacted(keys, math.prod(sizes[x] for x in combination))
        sums = np.stack([np.bincount(keys, x) for x in weights])
        if of_groups is not None:
            sums = np.vstack([sums, *_sums_by_group(keys, samples.group, weights[1], of_groups)])
        large = np.flatnonzero(sums[0] >= min_support)
        step_done()
        return _Slices(large if used is None else used[large], sums[:, large])

    with showing_steps("Slicing", len(combinations)) as step_done:
        every = side_by_side(summed_up, combinations, threads_for(samples.cells.size))
    found = dict(zip(combinations, every, strict=True))
    sums, total = np.concatenate([x.sums for x in every], axis=1), metric.counts.sum()
    shares = sums[3] / (metric.counts @ parts or 1)
    z = evidence(sums[1], shares, influences, metric.counts)
    if of_groups is not None:
        variance = sums[4] - 2 * shares * sums[5] + shares**2 * (of_groups @ of_groups)
        z = np.minimum(z, -sums[1] / np.sqrt(np.maximum(variance, 1e-12)))
    is_tested = (shares > 0) & (sums[0] < total)
    z[~is_tested] = 0
    starts = np.cumsum([x.keys.size for x in every])[:-1]
    z_of = dict(zip(combinations, np.split(z, starts), strict=True))
    strict = normal_quantile(0.05 / max(is_tested.sum(), 1))
    is_listed = np.concatenate([_says_more(x, found, z_of, sizes, strict) for x in combinations])

    names, members, rows = [], [], list[tuple[HostArray, HostArray]]()
    for combination, own in zip(combinations, np.split(is_listed, starts), strict=True):
        keys = found[combination].keys[own]
        for codes in zip(*np.unravel_index(keys, [sizes[x] for x in combination]), strict=True):
            parts = (columns[x].names[code] for x, code in zip(combination, codes, strict=True))
            names.append(" & ".join(parts))
        members += [(combination, key) for key in keys.tolist()]
        rows += _cells_of(samples, combination, keys, metric) if keys.size else ()
    return _ranked(names, members, rows, metric, z, is_tested, np.flatnonzero(is_listed))


def _sums_by_group(
    keys: HostArray, group: Any, influences: Any, of_groups: HostArray
) -> list[HostArray]:
    """For the sandwich variance of each slice's influence, which takes whole groups as units."""
    pairs, place = np.unique(keys * of_groups.size + group, return_inverse=True)
    (key, group), own = np.divmod(pairs, of_groups.size), np.bincount(place, influences)
    return [np.bincount(key, own * other) for other in (own, of_groups[group])]


def _keys(columns: Sequence[SlicedColumn], combination: tuple[int, ...]) -> HostArray:
    keys = columns[combination[0]].codes.astype(np.int64)
    for column in combination[1:]:
        keys *= len(columns[column].names)
        keys += columns[column].codes
    return keys


def _says_more(
    combination: tuple[int, ...],
    found: dict[tuple[int, ...], _Slices],
    z_of: dict[tuple[int, ...], HostArray],
    sizes: list[int],
    strict: float,
) -> HostArray:
    """Than each wider slice that it lies in: it is worse than the rest of that one, either beyond
    doubt, or somewhat and with stronger evidence than that one has."""
    keys, own = found[combination]
    says_more = np.ones(keys.size, bool)
    codes = np.unravel_index(keys, [sizes[x] for x in combination])
    if len(combination) == 1:
        return says_more
    for kept in itertools.combinations(range(len(combination)), len(combination) - 1):
        wider = tuple(combination[x] for x in kept)
        key = np.ravel_multi_index([codes[x] for x in kept], [sizes[x] for x in wider])
        place = np.searchsorted(found[wider].keys, key)
        _, influence, squares, part = found[wider].sums[:4, place]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = own[3] / part
            within = (share * influence - own[1]) / np.sqrt(share * (1 - share) * squares)
        is_stronger = (within > _SOME_EVIDENCE) & (z_of[combination] > z_of[wider][place])
        says_more &= (share < 1 - 1e-9) & (
            is_stronger | ((within > strict) & (z_of[combination] > strict))
        )
    return says_more


def _cells_of(
    samples: SlicedSamples, combination: tuple[int, ...], wanted: HostArray, metric: MetricOfCells
) -> Iterator[tuple[HostArray, HostArray]]:
    """For each wanted slice: its places among the cells that occur, and its samples in each."""
    keys, size = _keys(samples.columns, combination), metric.counts.size
    is_in = np.isin(keys, wanted)
    keys = keys[is_in]
    codes = (compacted(keys, int(wanted[-1]) + 1)[1]) * size + samples.cells[is_in]
    cells = summed(
        (wanted.size, 1, size), codes, None if samples.repeats is None else samples.repeats[is_in]
    )
    bounds = np.searchsorted(cells.codes, np.arange(1, wanted.size) * size)
    return zip(np.split(cells.codes % size, bounds), np.split(cells.amounts, bounds), strict=True)


def _ranked(
    names: list[str],
    members: list[tuple[tuple[int, ...], int]],
    rows: list[tuple[HostArray, HostArray]],
    metric: MetricOfCells,
    z: HostArray,
    is_tested: HostArray,
    listed: HostArray,
) -> FoundSlices:
    differences, is_undefined = np.empty(len(rows)), np.empty(len(rows), bool)
    for start in range(0, len(rows), metric.at_once):
        part = slice(start, start + metric.at_once)
        counts = np.zeros((len(rows[part]), metric.counts.size), np.int64)
        for row, (cells, amounts) in zip(counts, rows[part], strict=True):
            row[cells] = amounts
        with np.errstate(invalid="ignore"):
            differences[part] = (values := metric.of(counts)) - metric.of(metric.counts - counts)
        is_undefined[part] = np.isnan(values)
    is_worse = differences > 0 if metric.metric.lower_is_better else differences < 0
    z[listed] = np.where(is_worse, z[listed], np.minimum(z[listed], 0))
    p = np.ones(z.size)
    p[is_tested] = holm(normal_p(z[is_tested]), 0.025)[0]
    p = np.where(np.isnan(differences), np.nan, np.where(is_worse, p[listed], 1))
    order = np.lexsort((-z[listed], np.isnan(differences), is_undefined))
    table = np.repeat(np.argsort(order), [cells.size for cells, _ in rows])
    cells, amounts = (np.concatenate([table[:0], *(row[x] for row in rows)]) for x in (0, 1))
    chunk = Chunk(table, metric.pred[cells], metric.true[cells], amounts)
    return FoundSlices(
        [names[x] for x in order],
        chunk,
        differences[order],
        p[order],
        int(is_tested.sum()),
        [members[x] for x in order],
    )

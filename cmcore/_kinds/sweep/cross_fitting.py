"""The counts that a way of choosing the threshold gives on samples that it has not seen."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.cells import Chunk, SparseCells
from cmcore._core.samples import LEFT_OUT, Samples
from cmcore._core.spec import changed
from cmcore._core.tally import Tally, empty_tally, tally_of_cells
from cmcore._kinds.sweep.decisions import decided
from cmcore._kinds.sweep.resolution import is_exact
from cmcore._stats.intervals import Bound, Request


def cross_fitted(
    tally: Tally, choose: Callable[[Tally], Bound], folds: int, request: Request
) -> Tally:
    """Each fold is decided at the thresholds that the other folds choose.

    The result names the thresholds that all samples choose.
    """
    spec, rng = tally.spec, np.random.default_rng(request.seed)
    whole = decided(tally, choose(tally))
    entries = tally.cells.gathered() if tally.samples is None else _entries_of(tally, tally.samples)
    if request.over == "groups":
        used, place = np.unique(entries.table // spec.tables, return_inverse=True)
        fold = (rng.permutation(used.size) % folds)[place]
    elif tally.samples is None:
        entries, fold = _split(entries, folds, rng)
    else:  # by id, so that two models of the same samples have the same folds
        fold = np.empty(tally.samples.ids.size, np.int64)
        fold[np.argsort(tally.samples.ids, kind="stable")] = rng.permutation(fold.size) % folds
        fold = np.repeat(fold, spec.tables)

    question = entries.table % spec.tables
    first_rows = _first_rows(tally, entries._replace(table=question), fold, folds, choose)
    turn = int(whole.spec.positive == 0)
    pred, true = (entries.pred >= first_rows[fold, question]) ^ turn, entries.true ^ turn
    counts = empty_tally(whole.spec).with_chunks([entries._replace(pred=pred, true=true)])
    if whole.samples is not None:
        cells = np.where(entries.amount > 0, 2 * pred + true, LEFT_OUT).astype(np.int8)
        packed = whole.spec.kind.packed(cells.reshape(-1, spec.tables))
        counts = counts._replace(samples=whole.samples._replace(cells=packed))
    return counts.with_sides_of(tally)


def _entries_of(tally: Tally, kept: Samples) -> Chunk:
    """One for each sample and class. Those that were left out count 0."""
    tables = tally.spec.tables
    table = kept.groups.astype(np.int64)[:, None] * tables + np.arange(tables)
    row, true = np.divmod(np.maximum(kept.cells, 0).astype(np.int64).ravel(), 2)
    return Chunk(table.ravel(), row, true, (kept.cells >= 0).ravel().astype(np.int64))


def _split(cells: Chunk, folds: int, rng: np.random.Generator) -> tuple[Chunk, HostArray]:
    """Deals each cell's samples to the folds at random."""
    few, many = np.flatnonzero(cells.amount <= folds), np.flatnonzero(cells.amount > folds)
    singles = np.repeat(few, cells.amount[few])
    shares = rng.multinomial(cells.amount[many], np.full(folds, 1 / folds)).ravel()
    place = np.concatenate([singles, np.repeat(many, folds)])
    fold = np.concatenate([rng.integers(folds, size=singles.size), np.arange(shares.size) % folds])
    amount = np.concatenate([np.ones(singles.size, np.int64), shares])
    return Chunk(cells.table[place], cells.pred[place], cells.true[place], amount), fold


def _first_rows(
    tally: Tally, entries: Chunk, fold: HostArray, folds: int, choose: Callable[[Tally], Bound]
) -> HostArray:
    """For each fold and class, the first row that the other folds would flag."""
    spec = changed(tally.spec, groups=None, keep_samples=False, store="sparse")
    every, thresholds = tally.cells.pooled(spec.tables), np.asarray(spec.thresholds)
    codes, found = entries.codes(spec.shape), []
    for number in range(folds):
        is_own = fold == number
        if isinstance(every, SparseCells) and spec.tables > 1:
            amounts = every.amounts.copy()
            places = np.searchsorted(every.codes, codes[is_own]).clip(max=amounts.size - 1)
            np.subtract.at(amounts, places, entries.amount[is_own])
            cells = SparseCells(spec.shape, every.codes, np.maximum(amounts, 0))
            others = empty_tally(spec)._replace(sparse=cells)
        else:
            others = tally_of_cells(spec, every.dense())
            np.subtract.at(others.counts, codes[is_own], entries.amount[is_own])
            np.maximum(others.counts, 0, out=others.counts)  # weights may not cancel exactly
        chosen = np.ravel(choose(others))
        rows = np.where(chosen == -np.inf, 0, np.searchsorted(thresholds, chosen) + 1)
        if spec.tables == 1 and is_exact(tally) and 0 < rows[0] < spec.shape[1]:
            # The others' own sweep would have only their scores for thresholds.
            is_used = others.cells.dense()[0, rows[0] :].ravel() > 0
            rows += is_used.argmax() // 2
        found.append(np.broadcast_to(rows, spec.tables))
    return np.stack(found)

"""The thresholds of an exact sweep, and its counts by sorting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import MAX_THRESHOLDS
from cmcore._core.arrays import HostArray
from cmcore._core.cells import summed
from cmcore._core.progress import showing_steps
from cmcore._core.spec import SIDE_COUNTERS, Spec, changed
from cmcore._core.tally import Tally, no_witness
from cmcore._core.threads import side_by_side, sort_in_place, threads_for
from cmcore._core.thresholds import as_thresholds
from cmcore._engine.class_scores import with_swept_scores
from cmcore._engine.locate import Record
from cmcore._engine.registry import backend_named, on_host
from cmcore._engine.router import Router
from cmcore._engine.shapes import Batch, arrange
from cmcore._engine.stores import anchor

_LARGEST = np.finfo(np.float64).max


def distinct_scores(given: Any) -> Sequence[float]:
    scores = _flat(given).copy()
    sort_in_place(scores)
    pieces, _ = _pieces(_reaching(scores))
    return as_thresholds(
        np.concatenate([x[_starts(x)] for x in pieces] or [np.zeros(1)], dtype=np.float64)
    )


def _flat(given: Any) -> HostArray:
    scores: HostArray = np.ma.getdata(on_host(given)).reshape(-1)
    if scores.dtype in (np.float32, np.float64):
        return scores
    floats = scores.astype(np.float64)
    may_round = scores.dtype.kind in "iuf" and scores.dtype.itemsize >= 8
    if may_round and scores.dtype.kind != "f":
        may_round = np.abs(floats).max(initial=0) >= 2**53
    if may_round and np.unique(floats).size < np.unique(scores).size:
        raise ValueError(
            f"some of these {scores.dtype} scores are too close for float64 to tell apart; "
            "subtract the lowest score from all of them, or pass their ranks"
        )
    return floats


def _reaching(ascending: HostArray) -> HostArray:
    """The scores that have a threshold, which minus infinity and NaN do not."""
    first, end = np.searchsorted(ascending, np.array([-np.inf, np.inf], ascending.dtype), "right")
    reaching = ascending[first:end]
    if reaching.size and reaching[-1] == np.inf:  # only it reaches the largest float
        return np.minimum(reaching, _LARGEST, dtype=np.float64)
    return reaching


def _pieces(ascending: HostArray) -> tuple[list[HostArray], HostArray]:
    """Equal scores stay together. Also how many distinct ones precede each piece, and the end."""
    pieces = np.split(
        ascending, np.unique(np.searchsorted(ascending, ascending[:: limits.SCORES_AT_ONCE]))
    )[1:]
    before = np.cumsum([0, *(1 + np.count_nonzero(x[1:] != x[:-1]) for x in pieces)])
    _check_number(before[-1])
    return pieces, before


def _check_number(distinct: int) -> None:
    if distinct > MAX_THRESHOLDS:
        raise ValueError(
            f"{distinct:,} distinct scores are more than the limit of {MAX_THRESHOLDS:,}; "
            f'count with ThresholdSweep("auto")'
        )


def _starts(ascending: HostArray) -> HostArray:
    """Of the runs of equal scores."""
    return np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1]]))


def counted_by_sorting(spec: Spec, batch: Batch) -> Tally | None:
    """Searching so many thresholds for each score would take several times as long.

    None for a batch that has to be counted in that way.
    """
    if spec.weighted or spec.keep_samples or 0 in batch.preds.shape:
        return None
    if spec.shape[0] == 1 and not spec.table_for_each:
        return _of_one_table(spec, batch)
    shapes = [None if x is None else tuple(x.shape) for x in batch]
    arrangement = arrange(spec, shapes, "float", lambda: None)
    axes = {arrangement.pred.class_axis, arrangement.label_axis}
    is_in_order = batch.preds.shape == batch.targets.shape or len(batch.preds.shape) == 2
    is_in_order = is_in_order and axes <= {None, len(batch.preds.shape) - 1}
    return _of_many_tables(spec, batch) if is_in_order else None


def _of_many_tables(spec: Spec, batch: Batch) -> Tally:
    """Sparse, so that each class and group costs what its own scores cost."""
    with showing_steps("Sorting", 3) as step:
        scores = _flat(with_swept_scores(spec, batch, lambda: None)[0].preds)
        codes, sides = _codes_at_one_threshold(spec, batch)
        is_counted = codes < 4 * spec.shape[0]
        if not is_counted.all():
            scores, codes = scores[is_counted], codes[is_counted]
        del is_counted
        step()
        scores, codes = _sorted_together(scores, codes)
        step()
        is_new = np.concatenate([scores[:1] > -np.inf, scores[1:] != scores[:-1]])
        thresholds = _reaching(scores[is_new]).astype(np.float64, copy=False)
        del scores
        _check_number(thresholds.size)
        exact = changed(
            spec,
            thresholds=as_thresholds(thresholds if thresholds.size else np.zeros(1)),
            thresholds_are_scores=True,
        )
        last_row = 0
        for own, is_own_new in zip(_in_pieces(codes), _in_pieces(is_new), strict=True):
            rows = np.cumsum(is_own_new) + last_row
            table, true, last_row = (own & 0xFFFFFFFF) >> 2, own & 1, rows[-1]
            own[:] = (table * exact.shape[1] + rows) * 2 + true
        return Tally(exact, sides, no_witness(), summed(exact.shape, codes, None))


def _sorted_together(scores: HostArray, codes: HostArray) -> tuple[HostArray, HostArray]:
    """By score. The codes come in the low half of 64 bits, and the scores may be the other half."""
    if scores.dtype != np.float32:
        order = np.argsort(scores)
        return scores[order], codes[order].astype(np.int64, copy=False)
    # Sorting both as one integer is several times as fast as an argsort.
    both = np.empty(scores.size, "<i8")
    low, high = both.view("<i4").reshape(-1, 2).T
    low[:], high[:] = codes, scores.view(np.int32)
    _turn_negatives(high)
    sort_in_place(both)
    _turn_negatives(high)
    return high.view("<f4"), both


def _turn_negatives(bits: HostArray) -> None:
    """In place, from the bits of floats to integers in the same order, or back."""
    for own in _in_pieces(bits):
        own ^= (own >> 31) & 0x7FFFFFFF


def _in_pieces(x: HostArray) -> list[HostArray]:
    """Views, since temporaries of the whole would cost more time than the arithmetic."""
    return [x[at : at + limits.ENTRIES_AT_ONCE] for at in range(0, x.size, limits.ENTRIES_AT_ONCE)]


def _of_one_table(spec: Spec, batch: Batch) -> Tally:
    with showing_steps("Sorting", 3) as step:
        scores = _flat(batch.preds)
        codes, sides = _codes_at_one_threshold(spec, batch)
        is_positive, is_left_out = (codes == 1) | (codes == 3), codes >= 4
        del codes
        step()
        parts = [scores.copy(), scores.compress(is_positive), scores.compress(is_left_out)]
        for part in parts:
            sort_in_place(part)
        step()
        thresholds, counts = _thresholds_and_counts(parts)
    counts[-SIDE_COUNTERS:] = sides
    exact = changed(
        spec, thresholds=as_thresholds(thresholds), thresholds_are_scores=True, store="dense"
    )
    return Tally(exact, counts, no_witness())


def _thresholds_and_counts(parts: list[HostArray]) -> tuple[HostArray, HostArray]:
    """From all scores, the positive ones and those left out, each ascending."""
    every, *others = map(_reaching, parts)
    others = [x.astype(every.dtype, copy=False) for x in others]  # or each search would cast them
    pieces, before = _pieces(every)
    thresholds = np.zeros(max(before[-1], 1))
    counts = np.zeros(2 * (thresholds.size + 1) + SIDE_COUNTERS, np.int64)
    rows = counts[:-SIDE_COUNTERS].reshape(-1, 2)

    def enter(where: Any, samples: Any, positives: Any, left_out: Any) -> None:
        rows[where, 0], rows[where, 1] = samples - positives - left_out, positives

    def count(number: int) -> None:
        piece, first, end = pieces[number], before[number], before[number + 1]
        starts = _starts(piece)
        thresholds[first:end] = own = piece[starts]
        runs = np.diff(starts, append=piece.size)
        enter(slice(first + 1, end + 1), runs, *(_occurrences(own, x) for x in others))

    enter(0, *(np.searchsorted(x, x.dtype.type(-np.inf), "right") for x in parts))
    side_by_side(count, range(len(pieces)), threads_for(every.size))
    return thresholds, counts


def _occurrences(thresholds: HostArray, ascending: HostArray) -> HostArray:
    low, high = (
        np.searchsorted(ascending, thresholds[0]),
        np.searchsorted(ascending, thresholds[-1], "right"),
    )
    return np.bincount(np.searchsorted(thresholds, ascending[low:high]), minlength=thresholds.size)


def _codes_at_one_threshold(spec: Spec, batch: Batch) -> tuple[HostArray, HostArray]:
    """By the usual rules: each score's code among tables of four cells, and the side counters."""
    state = anchor(changed(spec, thresholds=[0.0]), backend_named("numpy"), "cpu")
    on_the_host = Batch(*map(on_host, batch))
    codes = cast(Record, Router(consume=True).count(state, on_the_host, records=True)).codes
    aside = codes[codes >= state.spec.cells] - state.spec.cells
    return codes, np.bincount(aside, minlength=SIDE_COUNTERS)

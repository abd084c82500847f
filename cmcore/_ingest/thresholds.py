"""The thresholds of an exact sweep, and for one score to a sample, its counts by sorting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from cmcore._backend.registry import backend_named, on_host
from cmcore._counting.router import Router
from cmcore._counting.stores.sparse import anchor
from cmcore._inputs.locate import Record
from cmcore._inputs.shapes import PREDS
from cmcore._model.arguments import MAX_THRESHOLDS
from cmcore._model.arrays import HostArray
from cmcore._model.cuts import as_cuts
from cmcore._model.presets import changed
from cmcore._model.progress import showing_steps
from cmcore._model.spec import SIDE_BINS, Spec
from cmcore._model.state import no_witness
from cmcore._model.tally import Tally
from cmcore._model.threads import side_by_side, sort_in_place, threads_for

_PIECE = 2**16  # whose temporaries stay in the cache
_LARGEST = np.finfo(np.float64).max


def distinct_scores(given: Any) -> Sequence[float]:
    scores = _flat(given).copy()
    sort_in_place(scores)
    pieces, _ = _pieces(_reaching(scores))
    return as_cuts(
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
    """The scores that have a cut, which minus infinity and NaN do not."""
    first, end = np.searchsorted(ascending, np.array([-np.inf, np.inf], ascending.dtype), "right")
    reaching = ascending[first:end]
    if reaching.size and reaching[-1] == np.inf:  # only it reaches the largest float
        return np.minimum(reaching, _LARGEST, dtype=np.float64)
    return reaching


def _pieces(ascending: HostArray) -> tuple[list[HostArray], HostArray]:
    """Equal scores stay together. Also how many distinct ones precede each piece, and the end."""
    pieces = np.split(ascending, np.unique(np.searchsorted(ascending, ascending[::_PIECE])))[1:]
    before = np.cumsum([0, *(1 + np.count_nonzero(x[1:] != x[:-1]) for x in pieces)])
    if before[-1] > MAX_THRESHOLDS:
        raise ValueError(
            f"{before[-1]:,} distinct scores are more than the limit of {MAX_THRESHOLDS:,}; "
            f'count with ThresholdSweep("auto")'
        )
    return pieces, before


def _starts(ascending: HostArray) -> HostArray:
    """Of the runs of equal scores."""
    return np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1]]))


def can_count_by_sorting(spec: Spec, batch: Sequence[Any]) -> bool:
    is_plain = spec.shape[0] == 1 and not (spec.asks or spec.weighted or spec.keep_samples)
    return is_plain and 0 not in batch[PREDS].shape


def counted_by_sorting(spec: Spec, batch: Sequence[Any]) -> Tally:
    """Searching so many thresholds for each score would take several times as long."""
    with showing_steps("Sorting", 3) as step:
        scores = _flat(batch[PREDS])
        is_positive, is_left_out, sides = _fates(spec, batch)
        step()
        parts = [scores.copy(), scores.compress(is_positive), scores.compress(is_left_out)]
        for part in parts:
            sort_in_place(part)
        step()
        cuts, counts = _cuts_and_counts(parts)
    counts[-SIDE_BINS:] = sides
    exact = changed(spec, thresholds=as_cuts(cuts), thresholds_are_scores=True, store="dense")
    return Tally(exact, counts, no_witness())


def _cuts_and_counts(parts: list[HostArray]) -> tuple[HostArray, HostArray]:
    """From all scores, the positive ones and those left out, each ascending."""
    every, *others = map(_reaching, parts)
    others = [x.astype(every.dtype, copy=False) for x in others]  # or each search would cast them
    pieces, before = _pieces(every)
    cuts = np.zeros(max(before[-1], 1))
    counts = np.zeros(2 * (cuts.size + 1) + SIDE_BINS, np.int64)
    rows = counts[:-SIDE_BINS].reshape(-1, 2)

    def enter(where: Any, samples: Any, positives: Any, left_out: Any) -> None:
        rows[where, 0], rows[where, 1] = samples - positives - left_out, positives

    def count(number: int) -> None:
        piece, first, end = pieces[number], before[number], before[number + 1]
        starts = _starts(piece)
        cuts[first:end] = own = piece[starts]
        runs = np.diff(starts, append=piece.size)
        enter(slice(first + 1, end + 1), runs, *(_occurrences(own, x) for x in others))

    enter(0, *(np.searchsorted(x, x.dtype.type(-np.inf), "right") for x in parts))
    side_by_side(count, range(len(pieces)), threads_for(every.size))
    return cuts, counts


def _occurrences(cuts: HostArray, ascending: HostArray) -> HostArray:
    low, high = np.searchsorted(ascending, cuts[0]), np.searchsorted(ascending, cuts[-1], "right")
    return np.bincount(np.searchsorted(cuts, ascending[low:high]), minlength=cuts.size)


def _fates(spec: Spec, batch: Sequence[Any]) -> tuple[HostArray, HostArray, HostArray]:
    """By the usual rules: which samples are positive, which are not counted, and the side bins."""
    state = anchor(changed(spec, thresholds=[0.0]), backend_named("numpy"), "cpu")
    on_the_host = [x if x is None else on_host(x) for x in batch]
    codes = cast(Record, Router(consume=True).count(state, on_the_host, records=True)).codes
    is_left_out = codes >= state.spec.cells
    sides = np.bincount(codes[is_left_out] - state.spec.cells, minlength=SIDE_BINS)
    return (codes == 1) | (codes == 3), is_left_out, sides

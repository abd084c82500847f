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
from cmcore._model.tally import Tally, empty_tally
from cmcore._model.threads import side_by_side, sort_in_place, threads_for

_PIECE = 2**14
_LARGEST = np.finfo(np.float64).max


def distinct_scores(given: Any) -> Sequence[float]:
    scores = _flat(given).copy()
    sort_in_place(scores)
    return _cuts_and_starts(scores)[0]


def _flat(given: Any) -> HostArray:
    scores = np.ma.getdata(on_host(given)).reshape(-1)
    return scores if scores.dtype in (np.float32, np.float64) else scores.astype(np.float64)


def _cuts_and_starts(ascending: HostArray) -> tuple[Sequence[float], HostArray]:
    """And where the scores that reach each cut start. NaN comes last, and has no cut."""
    first, end = np.searchsorted(ascending, np.array([-np.inf, np.inf], ascending.dtype), "right")
    reaching = ascending[first:end]
    if reaching.size and reaching[-1] == np.inf:  # only it reaches the largest float
        reaching = np.minimum(reaching, _LARGEST, dtype=np.float64)
    is_new = np.ones(reaching.size, bool)
    np.not_equal(reaching[1:], reaching[:-1], out=is_new[1:])
    starts = np.flatnonzero(is_new)
    if starts.size > MAX_THRESHOLDS:
        raise ValueError(
            f"{starts.size:,} distinct scores are more than the limit of {MAX_THRESHOLDS:,}; "
            f'count with ThresholdSweep("auto")'
        )
    if not starts.size:
        return (0.0,), np.array([first])
    cuts = as_cuts(reaching[starts].astype(np.float64, copy=False))
    return cuts, np.add(starts, first, out=starts)


def can_count_by_sorting(spec: Spec, batch: Sequence[Any]) -> bool:
    is_plain = spec.shape[0] == 1 and not (spec.asks or spec.weighted or spec.keep_samples)
    return is_plain and 0 not in batch[PREDS].shape


def counted_by_sorting(spec: Spec, batch: Sequence[Any]) -> Tally:
    """Searching so many thresholds for each score would take several times as long."""
    with showing_steps("Sorting", 4) as step:
        scores = _flat(batch[PREDS])
        is_positive, is_left_out, sides = _fates(spec, batch)
        parts = [scores.copy(), scores[is_positive], scores[is_left_out]]
        step()
        side_by_side(np.ndarray.sort, parts, min(threads_for(scores.size), 2))
        step()
        cuts, starts = _cuts_and_starts(parts.pop(0))
        step()
        histograms = [_histogram(np.asarray(cuts), part) for part in parts]

    tally = empty_tally(changed(spec, thresholds=cuts, store="dense"))
    tally.counts[-SIDE_BINS:] = sides
    negatives, positives = tally.cells.dense()[0].T
    negatives[0], negatives[-1] = starts[0], scores.size - starts[-1]
    np.subtract(starts[1:], starts[:-1], out=negatives[1:-1])
    for low, counts in histograms[0]:
        positives[low : low + counts.size] += counts
    for low, counts in histograms[1]:
        negatives[low : low + counts.size] -= counts
    negatives -= positives
    return tally


def _histogram(cuts: HostArray, ascending: HostArray) -> list[tuple[int, HostArray]]:
    """In pieces, whose own cuts stay in the cache: each one's first row, and its counts."""

    def count(start: int) -> tuple[int, HostArray]:
        piece = ascending[start : start + _PIECE].astype(np.float64, copy=False)
        low, high = np.searchsorted(cuts, piece[[0, -1]], "right")
        return low, np.bincount(np.searchsorted(cuts[low:high], piece, "right"))

    return side_by_side(count, range(0, ascending.size, _PIECE), threads_for(ascending.size))


def _fates(spec: Spec, batch: Sequence[Any]) -> tuple[HostArray, HostArray, HostArray]:
    """By the usual rules: which samples are positive, which are not counted, and the side bins."""
    state = anchor(changed(spec, thresholds=[0.0]), backend_named("numpy"), "cpu")
    on_the_host = [x if x is None else on_host(x) for x in batch]
    codes = cast(Record, Router(consume=True).count(state, on_the_host, records=True)).codes
    is_left_out = codes >= state.spec.cells
    sides = np.bincount(codes[is_left_out] - state.spec.cells, minlength=SIDE_BINS)
    return (codes == 1) | (codes == 3), is_left_out, sides

"""What a sweep loses by knowing only which thresholds each score reached."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells, Histogram, SparseCells
from cmcore._core.errors import Hint, InputError, warn
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import Tally, tables_of
from cmcore._core.thresholds import are_auto
from cmcore._data.misuse import FirstLook
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import DEFINITIONS
from cmcore.metrics._of_scores import ScoreDefinition, sums_in_bins
from cmcore.metrics._outcomes import summary_of

_NOTED_ERROR, _REFUSED_ERROR = 0.005, 0.05  # of an area
_WELL_BELOW_CHANCE, _SURE = 0.4, 3.0  # an AUC, and how many standard errors it is below a half

_MOST_JUDGED = 32  # classes

_MOST_ERROR, _MOST_SHARE_OF_VALUE, _LEAST_ERROR = 0.005, 0.1, 1e-6
_MOST_SUM = 1.01  # of a sample's probabilities, on average, which allows for their rounding
_CURE = 'give thresholds="auto", or for an exact figure use ThresholdSweep.from_data'


def entries_of(tally: Tally) -> float:
    return float(tally.cells.amounts.sum())


def as_exact(tally: Tally, is_so: bool = True) -> Tally:
    entries = entries_of(tally) if is_so else None
    return tally.under(changed(tally.spec, exact_entries=entries, exact_for=None))


def is_exact(tally: Tally) -> bool:
    """Whether each score is known to be one of the thresholds: so until any class gets another."""
    entries, of_first_table = (tally.spec.arguments[x] for x in ("exact_entries", "exact_for"))
    if of_first_table is not None:  # which is what was stored up to version 3
        return math.isclose(tally.cells.column_totals()[:: tally.spec.tables].sum(), of_first_table)
    return entries is not None and math.isclose(entries_of(tally), entries, rel_tol=1e-12)


def each_table(tally: Tally) -> Iterator[Histogram]:
    """Those of the classes, with all groups together."""
    pooled = tally.cells.pooled(tally.spec.tables)
    return (pooled.histogram([table]) for table in range(tally.spec.tables))


def all_scores(tally: Tally) -> HostArray:
    """Of shape (rows, 2), with all classes and groups together."""
    counts: HostArray = tally.cells.pooled().dense()[0]
    return counts


def check_has_room(spec: Spec, cells: Cells, by_group: bool = False) -> None:
    tables = spec.shape[0] if by_group else spec.tables
    if isinstance(cells, SparseCells) and 1 < tables > limits.SWEEP_TABLE // spec.shape[1]:
        raise ValueError(
            f"a figure for each of {spec.shape[1] - 1:,} thresholds in {tables:,} classes or "
            f"groups is past the limit of {limits.SWEEP_TABLE:,}; see at(), best_threshold() and "
            'threshold_at() for each class, or count with ThresholdSweep("auto")'
        )


def check_ranking(tally: Tally) -> None:
    """For a figure that rests on the order of a sweep's scores."""
    spec = tally.spec
    if are_auto(spec.thresholds) and not is_exact(tally):
        _check_resolved(spec, all_scores(tally))
    is_outgrown = spec.arguments["thresholds_are_scores"] and not is_exact(tally)
    if is_outgrown and _tie_bound(tally) > _NOTED_ERROR:
        raise InputError(
            "this sweep's thresholds are the scores that from_data had, and say too little of "
            'those that came later; merge sweeps from from_data, or count with thresholds="auto"'
        )
    if (first_look := spec.derived(FirstLook, "area")).is_due:
        first_look.is_due = not _has_judged_area(tally)


def _check_resolved(spec: Spec, pooled: HostArray) -> None:
    """Refuses scores that lie closer together than the "auto" thresholds do.

    Such scores fill neighbouring rows, where those that are truly tied leave gaps between theirs.
    """
    rows = np.flatnonzero(pooled.any(axis=1))
    if rows.size == 1:  # which among probabilities is a tie to a thousandth
        thresholds = np.asarray(spec.thresholds)
        crowded = rows if not 0 <= thresholds[max(rows[0] - 1, 0)] <= 1 else rows[:0]
    else:
        crowded = rows[np.isin(rows + 1, rows) | np.isin(rows - 1, rows)]
    ties = (pooled[crowded, 0] * 1.0) @ pooled[crowded, 1]
    if ties > 2 * _REFUSED_ERROR * pooled.sum(axis=0, dtype=np.float64).prod():
        raise InputError(
            'the scores lie closer together than the "auto" thresholds, so their order is not '
            "known; give thresholds= that suit them, or use ThresholdSweep.from_data"
        )


def _has_judged_area(tally: Tally) -> bool:
    """Warns of an AUC clearly below chance. False while there are too few samples to tell."""
    judged = [x.counts for x in itertools.islice(each_table(tally), _MOST_JUDGED)]
    totals = np.array([np.einsum("rc->c", x) for x in judged], np.float64)
    with_both = np.flatnonzero(totals.all(axis=1))
    judged, totals = [judged[x] for x in with_both], totals[with_both]
    if not judged:
        return False
    area = np.mean([np.divide(*DEFINITIONS["roc_auc"].fraction(*x.T)) for x in judged])
    positives, negatives = totals[:, 1].sum(), totals[:, 0].max()
    by_chance = math.sqrt((positives + negatives + 1) / (12 * positives * negatives))
    if area < min(_WELL_BELOW_CHANCE, 0.5 - _SURE * by_chance):
        warn(
            f"the ROC AUC is {area:.3f}, clearly below chance; a higher score must mean the "
            "positive class, so distances need a minus sign, and the confidence in a predicted "
            "label is no such score"
        )
        return True
    return bool(area > 0.5 + _SURE * by_chance)


def note_on_thresholds(tally: Tally) -> list[str]:
    """For a report of a sweep whose thresholds leave the order of many scores open."""
    if is_exact(tally):
        return []
    bound = _tie_bound(tally)
    if bound <= _NOTED_ERROR:
        return []
    return [
        f"Scores between two of the {len(tally.spec.thresholds or ()):,} thresholds count as ties, "
        f"which can move an ROC AUC by up to {bound:.3f}."
    ]


def _tie_bound(tally: Tally) -> float:
    """How far any order of the scores within their rows could move a class's ROC AUC."""
    bound = 0.0
    for histogram in each_table(tally):
        negatives, positives = histogram.counts.T.astype(np.float64)
        if pairs := negatives.sum() * positives.sum():
            bound = max(bound, negatives @ positives / (2 * pairs))
    return bound


def _bounds(tally: Tally) -> tuple[HostArray, HostArray]:
    """Of the scores in each row."""
    edges = np.concatenate([[-np.inf], np.asarray(tally.spec.thresholds), [np.inf]])
    return edges[:-1], edges[:-1] if is_exact(tally) else np.nextafter(edges[1:], -np.inf)


def scores_of_rows(tally: Tally, must_add_up: bool) -> HostArray:
    """In ascending order. It refuses scores that are no probabilities."""
    (low, high), counts = _bounds(tally), all_scores(tally)
    kept = np.zeros(0) if tally.samples is None else tally.samples.scores
    for words, is_outside in (
        ("below 0", counts[high < 0].any() or (kept < 0).any()),
        ("above 1", counts[low > 1].any() or (kept > 1).any()),
    ):
        if is_outside and not tally.spec.has_logits:
            raise InputError(
                f"calibration is of probabilities, and some scores are {words}",
                Hint("; for logits, which need a sigmoid, give {}", 'score_type="logit"', "logit"),
            )
    low, high = low.clip(0, 1), high.clip(0, 1)
    if must_add_up:
        _check_add_up(counts, low)
    middles: HostArray = (low + high) / 2
    return middles


def _check_add_up(counts: HostArray, lowest: HostArray) -> None:
    """The cross-entropy sees only the true class's score, so all others must take from it."""
    samples, total = counts[:, 1].sum(), counts.sum(axis=1) @ lowest
    if total > _MOST_SUM * samples:
        raise InputError(
            f"a sample's scores add up to {total / samples:.2f} on average, so they are not the "
            "probabilities of exclusive classes; divide them by their sum",
            Hint(", or give logits with {}", 'score_type="logit"', "logit"),
        )


def check_scores_are_known(tally: Tally, metric: MetricCall) -> None:
    """Each score is taken to lie midway between two thresholds. It raises where that matters."""
    if is_exact(tally) or are_auto(tally.spec.thresholds) or not entries_of(tally):
        return
    check_has_room(tally.spec, tally.cells)
    tables = tables_of(tally.spec, tally.cells)
    (low, high), scores = _bounds(tally), metric.options["scores"]
    tables = tables[is_used := tables.any(axis=(1, 2))]
    slope = cast(ScoreDefinition, metric.definition).slope
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    slopes = 1 if slope is None else slope(scores)
    errors = (shares * slopes).sum(-1) * (high.clip(0, 1) - low.clip(0, 1)) / 2
    # Errors of rows mostly cancel, unless a few rows hold most of the samples.
    likely = np.sqrt((errors**2).sum(-1))
    values = metric.given(average=None, exclude=()).of(summary_of(tally))[is_used]
    is_doubtful = (errors.sum(-1) > _MOST_ERROR) | (
        likely > np.maximum(_MOST_SHARE_OF_VALUE * values, _LEAST_ERROR)
    )
    if is_doubtful.any():
        raise InputError(
            f"{metric.name} could be off by up to {errors.sum(-1).max():.2g}, since the "
            f"thresholds say only roughly what the scores were; {_CURE}"
        )


def reliability(histogram: Histogram, scores: HostArray, **binning: Any) -> HostArray:
    """Stacked: each bin's mean score, share of positives and samples. Empty bins have NaN."""
    samples, scores = histogram.counts.sum(-1), scores[histogram.rows]
    by_row = np.stack([samples * scores, histogram.counts[:, 1], samples])
    sums = sums_in_bins(by_row, samples, scores, **binning)
    with np.errstate(invalid="ignore"):
        sums[:2] /= sums[2]
    return sums

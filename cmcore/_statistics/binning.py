"""What a sweep loses by knowing only which thresholds each score reached."""

from __future__ import annotations

import math

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.auto_thresholds import are_auto
from cmcore._model.errors import InputError, warn
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore._statistics.calibration import (
    check_scores_are_known,
    scores_of_rows,
)
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._of_scores import CALIBRATION, whole_outcomes
from cmcore.metrics._resolve import MetricCall, resolve

_NOTED_ERROR, _REFUSED_ERROR = 0.005, 0.05  # of an area
_WELL_BELOW_CHANCE, _SURE = 0.4, 3.0  # an AUC, and how many standard errors it is below a half


def for_counts(tally: Tally, metric: MetricCall) -> MetricCall:
    """With what a metric of scores must know of these counts. It raises if they are too coarse."""
    if not (metric.is_of_scores and tally.spec.is_sweep):
        return metric
    if metric.name in CALIBRATION:
        metric = metric.given(scores=scores_of_rows(tally))
        check_scores_are_known(tally, metric)
    else:
        check_ranking(tally)
    return metric


def check_ranking(tally: Tally) -> None:
    """For a figure that rests on the order of a sweep's scores."""
    spec, tables = tally.spec, tables_of(tally.spec, tally.cells)
    if are_auto(spec.cuts) and not tally.is_exact_sweep:
        _check_resolved(spec, tables)
    is_outgrown = spec.arguments["thresholds_are_scores"] and not tally.is_exact_sweep
    if is_outgrown and _tie_bound(tables).max() > _NOTED_ERROR:
        raise InputError(
            "this sweep's thresholds are the scores that from_data had, and say too little of "
            'those that came later; merge sweeps from from_data, or count with thresholds="auto"'
        )
    if (looks := spec.derived(_AreaLooks)).are_due:
        looks.are_due = not _has_judged_area(tally)


def _check_resolved(spec: Spec, tables: HostArray) -> None:
    """Refuses scores that lie closer together than the "auto" thresholds do.

    Such scores fill neighbouring rows, where those that are truly tied leave gaps between theirs.
    """
    pooled = tables.sum(axis=0)
    rows = np.flatnonzero(pooled.any(axis=1))
    if rows.size == 1:  # which among probabilities is a tie to a thousandth
        cuts = np.asarray(spec.cuts)
        crowded = rows if not 0 <= cuts[max(rows[0] - 1, 0)] <= 1 else rows[:0]
    else:
        crowded = rows[np.isin(rows + 1, rows) | np.isin(rows - 1, rows)]
    ties = (pooled[crowded, 0] * 1.0) @ pooled[crowded, 1]
    if ties > 2 * _REFUSED_ERROR * pooled.sum(axis=0, dtype=np.float64).prod():
        raise InputError(
            'the scores lie closer together than the "auto" thresholds, so their order is not '
            "known; give thresholds= that suit them, or use ThresholdSweep.from_data"
        )


class _AreaLooks:
    """Whether a spec's counts have yet to show which way its scores point."""

    def __init__(self, spec: Spec) -> None:
        self.are_due = True


def _has_judged_area(tally: Tally) -> bool:
    """Warns of an AUC clearly below chance. False while there are too few samples to tell."""
    outcomes = whole_outcomes(tally)
    area = float(resolve("roc_auc", average="macro").of(outcomes))
    positives, negatives = float(outcomes.tp.sum()), float(outcomes.tn.max())
    if math.isnan(area):
        return False
    by_chance = math.sqrt((positives + negatives + 1) / (12 * positives * negatives))
    if area < min(_WELL_BELOW_CHANCE, 0.5 - _SURE * by_chance):
        warn(
            f"the ROC AUC is {area:.3f}, clearly below chance; a higher score must mean the "
            "positive class, so distances need a minus sign, and the confidence in a predicted "
            "label is no such score"
        )
        return True
    return area > 0.5 + _SURE * by_chance


def note_on_thresholds(tally: Tally) -> list[str]:
    """For a report of a sweep whose thresholds leave the order of many scores open."""
    if not tally.spec.is_sweep or tally.is_exact_sweep:
        return []
    bound = _tie_bound(tables_of(tally.spec, tally.cells)).max()
    if bound <= _NOTED_ERROR:
        return []
    return [
        f"Scores between two of the {len(tally.spec.cuts or ()):,} thresholds count as ties, "
        f"which can move an ROC AUC by up to {bound:.3f}."
    ]


def _tie_bound(histogram: HostArray) -> Array:
    """How far any order of the scores within their rows could move the ROC AUC."""
    negatives, positives = np.moveaxis(histogram.astype(np.float64), -1, 0)
    pairs = 2 * negatives.sum(-1) * positives.sum(-1)
    return HOST_OPS.quotient((negatives * positives).sum(-1), pairs, 0.0)

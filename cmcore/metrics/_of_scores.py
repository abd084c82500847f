"""Metrics of a threshold sweep as a whole: functions of its histograms of scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cmcore._backend.registry import ops_for
from cmcore._model.arrays import Array, HostArray
from cmcore._model.cells import Cells
from cmcore._model.classes import Classes
from cmcore._model.options import as_count, check_choice
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore.metrics._define import Average, Definition, Exclude, Fraction, positive_position
from cmcore.metrics._from_counts import outcomes_of, tables_of
from cmcore.metrics._outcomes import Outcomes, sums_to_end, with_fields, without

_MOST_BINS = 2**16
_PIECE = 2**15  # no replayed read has more rows, so both add in the same order


def histograms_of(spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
    """Outcomes whose `matrix` is each class's histogram, and whose `tp` and `tn` are its totals."""
    ops, tables = cells.ops, tables_of(spec, cells, by_group)
    negatives, positives = (ops.xp.sum(tables[..., column], axis=-1) for column in (0, 1))
    none = ops.xp.zeros_like(positives)
    if spec.asks is None:
        classes, included = Classes(1, names=(str(spec.classes.label(1)),)), None
    else:
        classes, included = spec.reported, without(ops, spec.tables, spec.unaveraged, positives)
    counts, is_exclusive = (positives, none, none, negatives), not spec.is_multilabel
    return Outcomes(*counts, included, tables, classes, is_exclusive, origin="scores")


def whole_outcomes(tally: Tally, by_group: bool = False) -> Outcomes:
    """What reports take their metrics of: for a sweep, not those at each threshold."""
    return (histograms_of if tally.spec.is_sweep else outcomes_of)(
        tally.spec, tally.cells, by_group
    )


class ScoreMetric(Definition):
    """Its `fraction` takes how many negatives and positives lie in each row, in any dtype."""

    def terms(
        self, outcomes: Outcomes, average: Average, exclude: Exclude, **parameters: Any
    ) -> Fraction:
        check_choice("average", average, (None, "micro", "macro", "weighted", "binary"))
        if outcomes.origin != "scores":
            raise ValueError(f"{self.name} needs scores, which only a ThresholdSweep keeps")
        ops = ops_for(outcomes.tp)
        histograms: Any = outcomes.matrix
        included = self.pooled(outcomes, exclude)

        def column(true: int) -> Array:
            counts = histograms[..., true]
            if average == "binary":
                return counts[..., positive_position(outcomes), :]
            if average != "micro":
                return counts
            counts = ops.as_float(counts)
            if outcomes.exclusive and counts.shape[-2] == 1:  # of binary scores
                return counts[..., 0, :]
            return ops.xp.sum(ops.xp.where(included[..., None], counts, 0.0), axis=-2)

        return self.fraction(column(0), column(1), **parameters)

    def pooled(self, outcomes: Outcomes, exclude: Exclude) -> Array:
        """The classes of a micro average. A label that is never true still adds its negatives."""
        return self.included(
            outcomes if outcomes.exclusive else with_fields(outcomes, fp=outcomes.tn), exclude
        )


SCORE_METRICS: dict[str, ScoreMetric] = {}
AREAS = ("roc_auc", "average_precision")
CALIBRATION = ("brier", "calibration_error")
HELD_RATES = {"recall_at_specificity": "at_specificity", "specificity_at_recall": "at_recall"}


def _score_metric(title: str, **traits: bool) -> Callable[[Callable[..., Fraction]], None]:
    def register(fraction: Callable[..., Fraction]) -> None:
        def function(
            outcomes: Outcomes,
            *,
            average: Average = None,
            exclude: Exclude = (),
            zero_division: float = math.nan,
            **parameters: Any,
        ) -> Array:
            definition = SCORE_METRICS[name]
            return definition.evaluate(outcomes, average, exclude, zero_division, **parameters)

        name = function.__name__ = function.__qualname__ = fraction.__name__
        options = {*function.__annotations__, *fraction.__annotations__}
        options -= {"outcomes", "parameters", "negatives", "positives", "return"}
        SCORE_METRICS[name] = ScoreMetric(
            name, title, function, fraction, "", frozenset(options), by_class=True, **traits
        )

    return register


def _from_the_top(*columns: Array) -> Iterator[list[Array]]:
    """As floats. On the host they come in pieces of rows, whose temporaries stay in the cache."""
    ops, rows = ops_for(columns[0]), columns[0].shape[-1]
    if not isinstance(columns[0], np.ndarray):
        yield [ops.as_float(x) for x in columns]
        return
    for end in range(rows, 0, -_PIECE):
        yield [ops.as_float(x[..., max(end - _PIECE, 0) : end]) for x in columns]


def _reached(piece: Array, above: Array | None) -> Array:
    """How many lie in each row or a higher one. `above` is the same of the piece before."""
    sums = sums_to_end(ops_for(piece), piece)
    return sums if above is None else sums + above[..., :1]


@_score_metric("ROC AUC")
def roc_auc(negatives: Array, positives: Array) -> Fraction:
    """The chance that a positive outranks a negative, with ties as half."""
    xp, wins, losers = ops_for(positives).xp, 0.0, 0.0
    tp: Array = None
    for negative, positive in _from_the_top(negatives, positives):
        tp = _reached(positive, tp)
        wins += xp.sum(negative * (tp - 0.5 * positive), axis=-1)
        losers += xp.sum(negative, axis=-1)
    return wins, tp[..., 0] * losers


@_score_metric("Average precision")
def average_precision(negatives: Array, positives: Array) -> Fraction:
    ops, area, flagged = ops_for(positives), 0.0, None
    tp: Array = None
    for negative, positive in _from_the_top(negatives, positives):
        tp, flagged = _reached(positive, tp), _reached(positive + negative, flagged)
        area += ops.xp.sum(positive * ops.quotient(tp, flagged, 0.0), axis=-1)
    return area, tp[..., 0]


@_score_metric("Recall at specificity")
def recall_at_specificity(
    negatives: Array, positives: Array, at_specificity: float = math.nan
) -> Fraction:
    return _best_while_held(negatives, positives, at_specificity, "at_specificity")


@_score_metric("Specificity at recall")
def specificity_at_recall(
    negatives: Array, positives: Array, at_recall: float = math.nan
) -> Fraction:
    flip = ops_for(positives).xp.flip
    held, other = flip(positives, axis=-1), flip(negatives, axis=-1)
    return _best_while_held(held, other, at_recall, "at_recall")


def _best_while_held(held: Array, other: Array, rate: float, option: str) -> Fraction:
    """The most of `other` that can lie above a threshold with `rate` of `held` below it."""
    if not 0 <= rate <= 1:
        raise ValueError(f"give {option}, between 0 and 1")
    ops = ops_for(held)
    held, other = ops.as_float(held), ops.as_float(other)
    up_to, above = ops.running_sums(held), sums_to_end(ops, other)
    is_enough = ops.quotient(up_to - held, up_to[..., -1:], 0.0) >= rate
    has_held = ops.as_float(up_to[..., -1] > 0)
    return ops.xp.max(ops.xp.where(is_enough, above, 0.0), axis=-1), above[..., 0] * has_held


@_score_metric("Brier score", lower_is_better=True)
def brier(negatives: Array, positives: Array, scores: HostArray | None = None) -> Fraction:
    """`scores` are those that the rows stand for."""
    scores, samples = _known(scores), np.add(negatives, positives, dtype=np.float64)
    return negatives @ scores**2 + positives @ (1 - scores) ** 2, samples.sum(-1)


@_score_metric("Calibration error", lower_is_better=True)
def calibration_error(
    negatives: Array, positives: Array, scores: HostArray | None = None, bins: int = 15
) -> Fraction:
    scores, samples = _known(scores), np.add(negatives, positives, dtype=np.float64)
    return abs(sums_in_bins(positives - samples * scores, scores, bins)).sum(-1), samples.sum(-1)


def sums_in_bins(by_row: HostArray, scores: HostArray, bins: int) -> HostArray:
    """Bins of equal width from 0 to 1. Each holds its lower end, and the last holds 1 too."""
    bins = as_count(bins, "bins")
    if bins > _MOST_BINS:
        raise ValueError(f"{bins:,} bins are more than the limit of {_MOST_BINS:,}")
    starts = np.searchsorted(scores, np.arange(bins) / bins)
    is_used = np.diff(starts, append=scores.size) > 0
    sums = np.zeros((*by_row.shape[:-1], bins))
    sums[..., is_used] = np.add.reduceat(by_row, starts[is_used], axis=-1)
    return sums


def _known(scores: HostArray | None) -> HostArray:
    if scores is None:
        raise ValueError(
            "calibration is read from the sweep itself, by brier(), calibration_error() or report()"
        )
    return scores

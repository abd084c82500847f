"""Metrics of a threshold sweep as a whole: functions of its histograms of scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.cells import Cells, SparseCells, as_cells
from cmcore._core.kind import Origin
from cmcore._core.options import as_count, check_choice
from cmcore._core.threads import side_by_side, threads_for
from cmcore._engine.registry import ops_for
from cmcore.metrics._define import (
    DEFINITIONS,
    CheckedMetric,
    Definition,
    Fraction,
    averaged_classes,
)
from cmcore.metrics._outcomes import Outcomes, sums_to_end

_MOST_BINS = 2**16


@dataclass(frozen=True)
class ScoreDefinition(Definition):
    """Its `fraction` takes how many negatives and positives lie in each row, in any dtype.

    Its outcomes have the classes' histograms as their `matrix`, which may be sparse, and their
    totals as `tp` and `tn`. If it `needs_tally`, it takes the `scores` that the rows stand for.
    """

    held: int | None = None  # the side, 0 or 1, whose rate its option `at_...` holds
    slope: Callable[[HostArray], HostArray] | None = None  # in a score; by default 1
    only_positives: bool = False  # it is a mean over the positives
    is_loss: bool = False  # a mean over samples, of all their probabilities

    @property
    def over_zero(self) -> float:
        return math.nan

    def checked(self, like: Outcomes, **options: Any) -> CheckedScoreMetric:
        return CheckedScoreMetric(self, like, **options)

    def is_defined_for(self, origin: Origin | None) -> bool:
        return origin == "scores"

    def check_origin(self, origin: Origin | None) -> None:
        if origin != "scores":
            raise ValueError(f"{self.name} needs scores, which only a ThresholdSweep keeps")


class CheckedScoreMetric(CheckedMetric):
    def terms(self, outcomes: Outcomes) -> Fraction:
        if isinstance(outcomes.matrix, SparseCells):
            return self._terms_of_each(outcomes, outcomes.matrix)
        negatives, positives = (self._side(outcomes, true) for true in (0, 1))
        return self.definition.fraction(negatives, positives, **self.parameters)

    def _terms_of_each(self, outcomes: Outcomes, cells: SparseCells) -> Fraction:
        """A table at a time, on its own scores, so that the cost follows the samples."""
        tables = np.arange(outcomes.tp.size).reshape(outcomes.tp.shape)
        if self.positive is not None:
            tables = tables[..., self.positive, None]
        elif self.average != "micro":
            tables = tables[..., None]
        elif tables.shape[-1] > 1 or not outcomes.exclusive:
            tables = np.where(self.included(outcomes), tables, -1)

        def terms(pooled: HostArray) -> Fraction:
            rows, counts = cells.histogram(pooled[pooled >= 0])
            return self.definition.fraction(*counts.T, **for_rows(self.parameters, rows))

        pools = list(tables.reshape(-1, tables.shape[-1]))
        threads = threads_for(cells.codes.size // len(pools))  # small tables would wait for the GIL
        found = np.array(side_by_side(terms, pools, threads), np.float64)
        numerators, denominators = found.T.reshape(2, *tables.shape[:-1])
        return numerators, denominators

    def _side(self, outcomes: Outcomes, true: int) -> Array:
        ops, counts = ops_for(outcomes.tp), cast(Any, outcomes.matrix)[..., true]
        if self.positive is not None:
            return counts[..., self.positive, :]
        if self.average != "micro":
            return counts
        counts = ops.as_float(counts)
        if outcomes.exclusive and counts.shape[-2] == 1:  # of binary scores
            return counts[..., 0, :]
        return ops.sum(ops.xp.where(self.included(outcomes)[..., None], counts, 0.0), axis=-2)

    def included(self, outcomes: Outcomes) -> Array:
        # A label that is never true still adds its negatives to a micro average.
        is_pool = self.average == "micro" and not outcomes.exclusive
        return averaged_classes(outcomes, self.excluded, unseen_too=is_pool)


def for_rows(parameters: dict[str, Any], rows: HostArray) -> dict[str, Any]:
    """A metric's parameters for a histogram that has only these rows."""
    scores = parameters.get("scores")
    return parameters if scores is None else parameters | {"scores": scores[rows]}


def histograms_of(outcomes: Outcomes) -> Cells:
    """The tables of all groups and classes in turn, of outcomes on the host."""
    return as_cells(cast(Any, outcomes.matrix), "pred")


AREAS = ("roc_auc", "average_precision")


def of_scores(title: str, **traits: Any) -> Callable[[Callable[..., Fraction]], None]:
    """Registers a fraction of `negatives` and `positives`. Further parameters become options."""

    def register(fraction: Callable[..., Fraction]) -> None:
        def function(outcomes: Outcomes, **options: Any) -> Array:
            return DEFINITIONS[name].evaluate(outcomes, **options)

        name = function.__name__ = function.__qualname__ = fraction.__name__
        own = fraction.__annotations__.keys() - {"negatives", "positives", "return"}
        options = frozenset({"average", "exclude", "zero_division", *own})
        DEFINITIONS[name] = ScoreDefinition(
            name, title, function, fraction, options, by_class=True, **traits
        )

    return register


def _from_the_top(*columns: Array) -> Iterator[list[Array]]:
    """As floats. On the host they come in pieces of rows, whose temporaries stay in the cache."""
    ops, rows = ops_for(columns[0]), columns[0].shape[-1]
    if not isinstance(columns[0], np.ndarray):
        yield [ops.as_float(x) for x in columns]
        return
    for end in range(rows, 0, -limits.SCORES_AT_ONCE):
        yield [ops.as_float(x[..., max(end - limits.SCORES_AT_ONCE, 0) : end]) for x in columns]


def _reached(piece: Array, above: Array | None) -> Array:
    """How many lie in each row or a higher one. `above` is the same of the piece before."""
    sums = sums_to_end(ops_for(piece), piece)
    return sums if above is None else sums + above[..., :1]


@of_scores("ROC AUC", formula="DeLong", variant=("max_fpr", "partial_auc"))
def roc_auc(negatives: Array, positives: Array) -> Fraction:
    """The chance that a positive outranks a negative, with ties as half."""
    xp, wins, losers = ops_for(positives).xp, 0.0, 0.0
    tp: Array = None
    for negative, positive in _from_the_top(negatives, positives):
        tp = _reached(positive, tp)
        wins += xp.sum(negative * (tp - 0.5 * positive), axis=-1)
        losers += xp.sum(negative, axis=-1)
    return wins, tp[..., 0] * losers


@of_scores("Partial AUC")
def partial_auc(negatives: Array, positives: Array, max_fpr: float = math.nan) -> Fraction:
    """The area up to `max_fpr`, on McClish's scale: chance has 0.5, and a perfect model 1."""
    if not 0 < max_fpr <= 1:
        raise ValueError('give max_fpr, above 0 and at most 1, as in "roc_auc(max_fpr=0.1)"')
    ops, (fpr, widths), (tpr, rises) = ops_for(positives), _steps(negatives), _steps(positives)
    taken = _part_within(widths, max_fpr - fpr)
    area = ops.xp.sum(taken * (tpr + 0.5 * rises * ops.quotient(taken, widths, 0.0)), axis=-1)
    by_chance, has_both = max_fpr**2 / 2, _has_both(widths, rises)
    return has_both * 0.5 * (1 + (area - by_chance) / (max_fpr - by_chance)), has_both


@of_scores("Equal error rate", lower_is_better=True)
def equal_error_rate(negatives: Array, positives: Array) -> Fraction:
    """The rate of false alarms at the point of the ROC curve where it equals that of misses."""
    ops, (fpr, widths), (tpr, rises) = ops_for(positives), _steps(negatives), _steps(positives)
    lead = 1 - tpr - fpr  # of the misses, which each row lessens by its width and its rise
    taken = _part_within(widths + rises, lead)
    has_both = _has_both(widths, rises)
    rate = ops.xp.sum(widths * ops.quotient(taken, widths + rises, 0.0), axis=-1)
    return has_both * rate, has_both


def _steps(counts: Array) -> tuple[Array, Array]:
    """The share of these samples above each row, and that in it."""
    ops = ops_for(counts)
    counts = ops.as_float(counts)
    reached = sums_to_end(ops, counts)
    total = reached[..., :1]
    return ops.quotient(reached - counts, total, 0.0), ops.quotient(counts, total, 0.0)


def _part_within(step: Array, room: Array) -> Array:
    where = ops_for(step).xp.where
    return where(room > step, step, where(room > 0, room, 0.0))


def _has_both(negatives: Array, positives: Array) -> Array:
    ops = ops_for(positives)
    return ops.as_float(ops.xp.any(negatives > 0, axis=-1) & ops.xp.any(positives > 0, axis=-1))


@of_scores("Average precision", only_positives=True)
def average_precision(negatives: Array, positives: Array) -> Fraction:
    ops, area, flagged = ops_for(positives), 0.0, None
    is_one_table = isinstance(positives, np.ndarray) and positives.ndim == 1
    if is_one_table and (hits := np.flatnonzero(positives > 0)).size:  # only those rows add to it
        negatives, positives = np.add.reduceat(negatives, hits), positives[hits]
    tp: Array = None
    for negative, positive in _from_the_top(negatives, positives):
        tp, flagged = _reached(positive, tp), _reached(positive + negative, flagged)
        area += ops.xp.sum(positive * ops.quotient(tp, flagged, 0.0), axis=-1)
    return area, tp[..., 0]


@of_scores("Recall at specificity", held=0, formula="held rate")
def recall_at_specificity(
    negatives: Array, positives: Array, at_specificity: float = math.nan
) -> Fraction:
    return _best_while_held(negatives, positives, at_specificity, "at_specificity")


@of_scores("Specificity at recall", held=1, formula="held rate")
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


@of_scores(
    "Brier score",
    is_loss=True,
    lower_is_better=True,
    needs_tally=True,
    slope=lambda scores: 2 * abs(scores[:, None] - [0, 1]),
)
def brier(negatives: Array, positives: Array, scores: HostArray | None = None) -> Fraction:
    """`scores` are those that the rows stand for."""
    scores, samples = _known(scores), np.add(negatives, positives, dtype=np.float64)
    return negatives @ scores**2 + positives @ (1 - scores) ** 2, samples.sum(-1)


def chances_of(scores: HostArray) -> HostArray:
    """What each score gives a negative and a positive. As in scikit-learn, none is quite 0."""
    return np.stack([1 - scores, scores], axis=-1).clip(np.finfo(np.float64).eps)


@of_scores(
    "Log loss",
    is_loss=True,
    lower_is_better=True,
    unbounded=True,
    needs_tally=True,
    slope=lambda scores: 1 / chances_of(scores),
)
def log_loss(
    negatives: Array, positives: Array, scores: HostArray | None = None, exclusive: bool = False
) -> Fraction:
    """Of `exclusive` classes, a sample counts only for its true one."""
    losses = -np.log(chances_of(_known(scores)))
    if exclusive:
        return positives @ losses[:, 1], positives.sum(-1)
    return negatives @ losses[:, 0] + positives @ losses[:, 1], (negatives + positives).sum(-1)


@of_scores(
    "Calibration error",
    lower_is_better=True,
    needs_tally=True,
    no_interval="chance alone raises it; see brier",
)
def calibration_error(
    negatives: Array,
    positives: Array,
    scores: HostArray | None = None,
    bins: int = 15,
    strategy: str = "uniform",
) -> Fraction:
    scores, samples = _known(scores), np.add(negatives, positives, dtype=np.float64)
    gaps = sums_in_bins(positives - samples * scores, samples, scores, bins, strategy)
    return abs(gaps).sum(-1), samples.sum(-1)


def sums_in_bins(
    by_row: HostArray,
    samples: HostArray,
    scores: HostArray,
    bins: int = 15,
    strategy: str = "uniform",
) -> HostArray:
    """Sums along the last axis, whose rows have so many `samples` with these `scores`.

    "uniform" bins have equal widths; each holds its lower end, and the last holds 1 too.
    "quantile" bins have equal numbers of samples, but a row is never split.
    """
    check_choice("strategy", strategy, ("uniform", "quantile"))
    bins = as_count(bins, "bins")
    if bins > _MOST_BINS:
        raise ValueError(f"{bins:,} bins are more than the limit of {_MOST_BINS:,}")
    if strategy == "uniform":
        place = np.searchsorted(np.arange(1, bins) / bins, scores, "right")
    else:
        up_to = samples.cumsum(-1)
        place = HOST_OPS.quotient((up_to - samples) * bins, up_to[..., -1:], 0.0)
        place = np.minimum(place.astype(np.intp), bins - 1)
    tables = np.arange(math.prod(by_row.shape[:-1])).reshape(*by_row.shape[:-1], 1)
    sums = np.bincount((tables * bins + place).ravel(), by_row.ravel(), tables.size * bins)
    return sums.reshape(*by_row.shape[:-1], bins)


def _known(scores: HostArray | None) -> HostArray:
    if scores is None:
        raise ValueError(
            "calibration is read from the sweep itself, by brier(), calibration_error() or report()"
        )
    return scores

"""Areas under the curves of a threshold sweep, as metrics of its histograms of scores."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from cmcore._backend.registry import ops_for
from cmcore._model.arrays import Array
from cmcore._model.cells import Cells
from cmcore._model.classes import Classes
from cmcore._model.options import check_choice
from cmcore._model.spec import Spec
from cmcore.metrics._define import Average, Definition, Exclude, Fraction
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._outcomes import Outcomes, sums_to_end, with_fields, without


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


class Area(Definition):
    def terms(
        self, outcomes: Outcomes, average: Average, exclude: Exclude, **parameters: Any
    ) -> Fraction:
        check_choice("average", average, (None, "micro", "macro", "weighted"))
        if outcomes.origin != "scores":
            raise ValueError(f"{self.name} needs scores, which only a ThresholdSweep keeps")
        ops = ops_for(outcomes.tp)
        histograms: Any = outcomes.matrix
        # A label that is never true still adds its negatives to the pool.
        pooled = outcomes if outcomes.exclusive else with_fields(outcomes, fp=outcomes.tn)
        included = self.included(pooled, exclude)

        def column(true: int) -> Array:
            counts = ops.as_float(histograms[..., true])
            if average != "micro":
                return counts
            if outcomes.exclusive and counts.shape[-2] == 1:  # of binary scores
                return counts[..., 0, :]
            return ops.xp.sum(ops.xp.where(included[..., None], counts, 0.0), axis=-2)

        return self.fraction(column(0), column(1))


AREAS: dict[str, Definition] = {}


def _area(title: str) -> Callable[[Callable[[Array, Array], Fraction]], None]:
    def register(fraction: Callable[[Array, Array], Fraction]) -> None:
        def function(
            outcomes: Outcomes,
            *,
            average: Average = None,
            exclude: Exclude = (),
            zero_division: float = math.nan,
        ) -> Array:
            return AREAS[name].evaluate(outcomes, average, exclude, zero_division)

        name = function.__name__ = function.__qualname__ = fraction.__name__
        AREAS[name] = Area(name, title, function, fraction, by_class=True)

    return register


@_area("ROC AUC")
def roc_auc(negatives: Array, positives: Array) -> Fraction:
    """The chance that a positive outranks a negative, with ties as half."""
    ops = ops_for(positives)
    tp = sums_to_end(ops, positives)
    wins = ops.xp.sum(negatives * (tp - 0.5 * positives), axis=-1)
    return wins, tp[..., 0] * ops.xp.sum(negatives, axis=-1)


@_area("Average precision")
def average_precision(negatives: Array, positives: Array) -> Fraction:
    ops = ops_for(positives)
    tp, flagged = sums_to_end(ops, positives), sums_to_end(ops, positives + negatives)
    return ops.xp.sum(positives * ops.quotient(tp, flagged, 0.0), axis=-1), tp[..., 0]

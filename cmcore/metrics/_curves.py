"""Areas under the curves of a threshold sweep, from its histogram of scores."""

from __future__ import annotations

from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.axes import LabelAxis
from cmcore._model.options import check_choice
from cmcore._model.spec import Spec
from cmcore.metrics._define import Exclude, divide, weighted_mean
from cmcore.metrics._outcomes import sums_to_end, without


def area(
    ops: ArrayOps,
    spec: Spec,
    cells: Array,
    curve: str,
    average: str | None,
    exclude: Exclude,
    undefined: float,
) -> Array:
    check_choice("average", average, (None, "micro", "macro", "weighted"))
    xp, cells, undefined = ops.xp, ops.as_float(cells), float(undefined)
    left_out = [*spec.ignored_positions, *spec.reported.positions(exclude)]
    if spec.axes.lead is None:
        return _area(ops, cells[0], curve, undefined) + 0.0

    support = xp.sum(cells[..., 1], axis=-1)
    # A label that is never true still adds its negatives to the pool.
    included = support >= 0 if average == "micro" and spec.has(LabelAxis) else support > 0
    if (kept := without(ops, spec.reported.size, left_out, cells)) is not None:
        included = included & kept
    if average == "micro":
        together = xp.sum(xp.where(included[:, None, None], cells, 0.0), axis=0)
        value = _area(ops, together, curve, undefined)
    else:
        value = _area(ops, cells, curve, undefined)
    if average in ("macro", "weighted"):
        weight = (
            xp.where(included, support, 0.0) if average == "weighted" else ops.as_float(included)
        )
        value = weighted_mean(ops, value, weight, undefined)
    return value + 0.0 * support[0]  # NaN if the counts are, as in the metrics


def _area(ops: ArrayOps, histogram: Array, curve: str, undefined: float) -> Array:
    xp = ops.xp
    negatives, positives = histogram[..., 0], histogram[..., 1]
    tp, fp = sums_to_end(ops, positives), sums_to_end(ops, negatives)
    if curve == "roc":  # the chance that a positive outranks a negative, with ties as half
        wins = xp.sum(negatives * (tp - positives / 2), axis=-1)
        return divide(ops, wins, tp[..., 0] * fp[..., 0], undefined)
    precision = divide(ops, tp, tp + fp, 0.0)
    return divide(ops, xp.sum(positives * precision, axis=-1), tp[..., 0], undefined)

"""The numerator and denominator of each overall metric.

They are written without differences of large sums, which float32 would get wrong.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for, on_host, ops_for
from cmcore._model.arrays import Array
from cmcore._model.options import check_choice
from cmcore.metrics._define import Fraction, KappaWeights, full_matrix
from cmcore.metrics._outcomes import Outcomes, sum_of_others


def accuracy(o: Outcomes) -> Fraction:
    return _sum(o.tp), _sum(o.support)


def error_rate(o: Outcomes) -> Fraction:
    return _sum(o.fn), _sum(o.support)


def balanced_accuracy(o: Outcomes) -> Fraction:
    return _sum(_share(o.tp, o.support)), _occupied(o.support)


def no_information_rate(o: Outcomes) -> Fraction:
    return ops_for(o.tp).xp.max(o.support, axis=-1), _sum(o.support)


def kappa(o: Outcomes, weights: KappaWeights) -> Fraction:
    check_choice("weights", weights, (None, "linear", "quadratic"))
    if weights is None:
        return _covariance(o), _sum((o.tp + o.fp) * (o.tn + o.fp))
    ops = ops_for(o.tp)
    shares, rows, columns = _shares(ops.as_float(full_matrix(o, "weighted kappa")))
    position = ops.as_float(ops.positions(o.tp.shape[-1], o.tp))
    distance = abs(position[:, None] - position[None, :]) ** (1 if weights == "linear" else 2)
    by_chance = _sum(_sum(distance * rows * columns))
    return by_chance - _sum(_sum(distance * shares)), by_chance


def mcc(o: Outcomes) -> Fraction:
    of_preds, of_targets = (o.tp + o.fp) * (o.tn + o.fn), (o.tp + o.fn) * (o.tn + o.fp)
    return _covariance(o), _sum(of_preds) ** 0.5 * _sum(of_targets) ** 0.5


def scott_pi(o: Outcomes) -> Fraction:
    by_chance = _pooled_disagreement(o)
    return by_chance - _share(_sum(o.fn), _sum(o.support)), by_chance


def gwet_ac1(o: Outcomes) -> Fraction:
    total = _sum(o.support)
    by_chance = total * _pooled_disagreement(o) / max(o.tp.shape[-1] - 1, 1)
    return _sum(o.tp) - by_chance, total - by_chance


def krippendorff_alpha(o: Outcomes) -> Fraction:
    total, by_chance = _sum(o.support), _pooled_disagreement(o)
    return by_chance - _share(_sum(o.fn), total) * _share(total - 0.5, total), by_chance


def cramers_v(o: Outcomes) -> Fraction:
    xp = ops_for(o.tp).xp
    shares, rows, columns = _shares(o.matrix)
    residual = _share(shares - rows * columns, xp.sqrt(rows) * xp.sqrt(columns))
    of_preds, of_targets = _occupied(o.tp + o.fp), _occupied(o.support)
    freedom = xp.where(of_preds < of_targets, of_preds, of_targets) - 1
    phi = xp.sqrt(_sum(_sum(residual**2)))
    return xp.where(freedom > 0, phi, 0.0), xp.sqrt(xp.where(freedom > 0, freedom, 0.0))


def mutual_information(o: Outcomes) -> Fraction:
    xp = ops_for(o.tp).xp
    shares, rows, columns = _shares(o.matrix)
    lift = xp.where(shares > 0, _share(_share(shares, rows), columns), 1.0)
    return _sum(_sum(shares * xp.log(lift))), _sum(_sum(shares))


def normalized_mutual_information(o: Outcomes) -> Fraction:
    # Beside one huge class all entropies are tiny, so each must be right in its own digits.
    xp, (shares, rows, columns) = ops_for(o.tp).xp, _shares(o.matrix)
    of_rows, of_columns = _entropy(rows[..., 0]), _entropy(columns[..., 0, :])
    information = of_columns - _sum(rows[..., 0] * _entropy(shares))
    return xp.where(information > 0, information, 0.0), (of_rows + of_columns) / 2


def _entropy(amounts: Array) -> Array:
    ops, total = ops_for(amounts), _sum(amounts)[..., None]
    xp, shares, rest = ops.xp, _share(amounts, total), _share(sum_of_others(ops, amounts), total)
    near_one = xp.log1p(-xp.where(rest < 0.5, rest, 0.0))
    return -_sum(shares * xp.where(rest < 0.5, near_one, xp.log(xp.where(shares > 0, shares, 1.0))))


def bennett_s(o: Outcomes) -> Fraction:
    size, total = o.tp.shape[-1] if o.classes is None else o.classes.proper, _sum(o.support)
    return (size - 1) * _sum(o.tp) - _sum(o.fn) * min(size - 1, 1), (size - 1) * total


def quantity_disagreement(o: Outcomes) -> Fraction:
    return _sum(abs(o.fp - o.fn)) / 2, _sum(o.support)


def allocation_disagreement(o: Outcomes) -> Fraction:
    return _sum(ops_for(o.tp).xp.where(o.fp < o.fn, o.fp, o.fn)), _sum(o.support)


def adjusted_rand(o: Outcomes) -> Fraction:
    ops = ops_for(o.tp)
    turn = ops.xp.matrix_transpose
    shares, _, _ = _shares(o.matrix)
    total = _sum(o.support)[..., None, None]
    rest_of_row = sum_of_others(ops, shares)
    both, row_only, column_only, neither = (
        _sum(_sum(shares * partners))
        for partners in (
            _share(full_matrix(o, "adjusted_rand") - 1, total),
            rest_of_row,
            turn(sum_of_others(ops, turn(shares))),
            turn(sum_of_others(ops, turn(rest_of_row))),
        )
    )
    spread = (both + row_only) * (row_only + neither) + (both + column_only) * (
        column_only + neither
    )
    return 2 * (both * neither - row_only * column_only), spread


def expected_cost(o: Outcomes, costs: Any) -> Fraction:
    ops, size = ops_for(o.tp), o.tp.shape[-1]
    owner = backend_for(costs)
    if owner.ops is ops and owner.name != "numpy":
        table = ops.as_float(costs)
    else:
        rows = costs if isinstance(costs, (list, tuple)) else np.asarray(on_host(costs)).tolist()
        table = ops.constant(_cost_rows(rows, size), o.tp.dtype, o.tp)
    if tuple(table.shape) != (size, size):
        raise ValueError(f"costs must have shape {(size, size)}, not {tuple(table.shape)}")
    return _sum(_sum(table * o.matrix)), _sum(o.support)


def _cost_rows(rows: Any, size: int) -> tuple[tuple[float, ...], ...]:
    """Checked in plain Python, which compilers run while tracing."""
    try:
        table = tuple(tuple(float(cost) for cost in row) for row in rows)
    except (TypeError, ValueError):
        table = ()
    if {len(table), *map(len, table)} != {size}:
        raise ValueError(f"costs must be numbers in shape {(size, size)}")
    if not all(math.isfinite(cost) for row in table for cost in row):
        raise ValueError("costs must be finite numbers")
    return table


def _sum(x: Array) -> Array:
    return ops_for(x).xp.sum(x, axis=-1)


def _share(part: Array, whole: Array) -> Array:
    """The part of an empty whole is itself 0."""
    return part / ops_for(whole).xp.where(whole == 0, 1.0, whole)


def _occupied(x: Array) -> Array:
    return _sum(ops_for(x).as_float(x > 0))


def _shares(matrix: Array) -> tuple[Array, Array, Array]:
    """Each cell's share of the total, and those of its row and its column."""
    xp = ops_for(matrix).xp
    shares = _share(matrix, _sum(_sum(matrix))[..., None, None])
    return shares, xp.sum(shares, axis=-1, keepdims=True), xp.sum(shares, axis=-2, keepdims=True)


def _covariance(o: Outcomes) -> Array:
    return _sum(o.tp * o.tn - o.fp * o.fn)


def _pooled_disagreement(o: Outcomes) -> Array:
    total, errors = _sum(o.support)[..., None], (o.fp + o.fn) / 2
    return _sum(_share(o.tp + errors, total) * _share(o.tn + errors, total))

"""The cost of each cell, as `expected_cost` takes it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import Classes
from cmcore._core.options import Rows, check_choice
from cmcore._core.positive import positive_class
from cmcore._core.tracing import python_is_traced
from cmcore._data.columns import library_of
from cmcore._data.labelled_tables import read_costs
from cmcore._engine.registry import backend_for, is_on_host, on_host, ops_for
from cmcore.metrics._outcomes import Outcomes


def cost_table(o: Outcomes, costs: Any, rows: Rows | None) -> Array:
    """With predictions along its rows, beside the outcomes. `rows` says how `costs` has them."""
    check_choice("rows", rows, (None, "pred", "true"))
    ops, size, owner = ops_for(o.tp), o.tp.shape[-1], backend_for(costs)
    if isinstance(costs, Mapping) or (not python_is_traced() and library_of(costs)):
        classes = o.classes or Classes(size)
        costs, named = read_costs(costs, classes, lambda: positive_class(classes, o.positive))
        rows = named or rows
    rows = rows or ("true" if o.rows == "true" else None)
    if owner.ops is ops and owner.name != "numpy":
        table = ops.as_float(costs)
        # Looking at a table on a device would wait for it.
        is_symmetric = not rows and is_on_host(costs) and _is_symmetric(on_host(costs))
    elif isinstance(o.tp, np.ndarray) and _is_numbers(costs):  # which may be too large to copy
        table = costs
        _check_finite(math.isfinite(costs.min()) and math.isfinite(costs.max()))
        is_symmetric = not rows and _is_symmetric(costs)
    else:
        lines = costs if isinstance(costs, (list, tuple)) else np.asarray(on_host(costs)).tolist()
        lines = _as_floats(lines, size)
        table = ops.constant(lines, o.tp.dtype, o.tp)
        is_symmetric = all(lines[i][j] == lines[j][i] for i in range(size) for j in range(i))
    if tuple(table.shape) != (size, size):
        raise ValueError(f"costs must have shape {(size, size)}, not {tuple(table.shape)}")
    if not (rows or is_symmetric):
        raise ValueError(
            'the costs do not say what their rows are; give rows="true" if they are the true '
            'classes, or rows="pred" if they are the predicted ones'
        )
    return ops.xp.matrix_transpose(table) if rows == "true" else table


def _is_symmetric(table: HostArray) -> bool:
    return np.array_equal(table, table.T)


def _is_numbers(costs: Any) -> bool:
    if python_is_traced() or type(costs) is not np.ndarray:
        return False
    return costs.dtype.kind in "biuf" and costs.size > 0


def _as_floats(rows: Any, size: int) -> tuple[tuple[float, ...], ...]:
    """Checked in plain Python, which compilers run while tracing."""
    try:
        table = tuple(tuple(float(cost) for cost in row) for row in rows)
    except (TypeError, ValueError):
        table = ()
    if {len(table), *map(len, table)} != {size}:
        raise ValueError(f"costs must be numbers in shape {(size, size)}")
    _check_finite(all(math.isfinite(cost) for row in table for cost in row))
    return table


def _check_finite(are_finite: bool) -> None:
    if not are_finite:
        raise ValueError("costs must be finite numbers")

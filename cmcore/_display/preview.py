"""The corner of the counts that `repr` and notebooks show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._display.tables import Table
from cmcore._model.arrays import HOST_OPS, Array, ArrayOps
from cmcore._model.axes import LabelAxis
from cmcore._model.cells import Cells
from cmcore._model.classes import Classes
from cmcore._model.options import Rows
from cmcore._model.spec import IGNORED, INVALID_BINS, Spec
from cmcore._model.storage import Classwise
from cmcore.metrics._cells import in_layout, pooled

SHOWN = 10
_NAME_LENGTH = 20
_MORE = "..."


def axis_names(rows: Rows) -> tuple[str, str]:
    return ("predicted", "true") if rows == "pred" else ("true", "predicted")


def corner_of(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
    """The few cells that are shown, so that only they leave the device."""
    if spec.has(LabelAxis):
        return cells[:SHOWN]
    return pooled(ops, spec, cells[:, :SHOWN, :SHOWN])


def corner_of_cells(cells: Cells) -> Array:
    corner = np.zeros((min(cells.shape[1], SHOWN),) * 2, cells.dtype)
    for _, pred, true, amount in cells.chunks():
        is_shown = (pred < SHOWN) & (true < SHOWN)
        np.add.at(corner, (pred[is_shown], true[is_shown]), amount[is_shown])
    return corner


def preview(
    spec: Spec, corner: Array, title: str, where: str | None, sides: Sequence[int]
) -> Table:
    facts = [f"{spec.reported.size:,} {'labels' if spec.has(LabelAxis) else 'classes'}"]
    if spec.groups is not None:
        facts.append(f"{spec.groups.size:,} groups pooled")
    if where is not None:
        facts.append(where)
    left_out = {"ignored": sides[IGNORED], "invalid": sum(sides[side] for side in INVALID_BINS)}
    note = ", ".join(f"{count:,} {side}" for side, count in left_out.items() if count)
    return _cells(spec, corner)._replace(
        above=[f"{title}: {', '.join(facts)}"], below=[f"Not counted: {note}."] if note else []
    )


def _cells(spec: Spec, corner: Array) -> Table:
    if spec.has(LabelAxis):
        (tn, fn), (fp, tp) = corner.transpose(1, 2, 0)
        return _columns(spec.reported, "Label", {"TP": tp, "FP": fp, "FN": fn, "TN": tn})
    if isinstance(spec.storage, Classwise):
        return _columns(spec.reported, "Class", dict(zip(("TP", "FP", "FN"), corner, strict=True)))
    return _matrix(spec.reported, spec.rows, in_layout(HOST_OPS, corner, spec.rows))


def _matrix(classes: Classes, rows: Rows, corner: Array) -> Table:
    names = _names(classes)
    table = _preview(classes, " \\ ".join(axis_names(rows)), names, corner.tolist())
    if classes.size <= SHOWN:
        return table
    return table._replace(header=[*table.header, _MORE], body=[[*row, _MORE] for row in table.body])


def _columns(classes: Classes, corner: str, columns: dict[str, Array]) -> Table:
    rows = [list(row) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]
    return _preview(classes, corner, list(columns), rows)


def format_count(count: float) -> str:
    return f"{count:,.0f}" if count == int(count) or count >= 1e5 else f"{count:,.6g}"


def _preview(classes: Classes, corner: str, header: list[str], rows: list[list[float]]) -> Table:
    body = [
        [name, *map(format_count, row)] for name, row in zip(_names(classes), rows, strict=True)
    ]
    if classes.size > SHOWN:
        body.append([_MORE] * (1 + len(header)))
    return Table([corner, *header], body)


def _names(classes: Classes) -> list[str]:
    names = [str(classes.label(position)) for position in range(min(classes.size, SHOWN))]
    return [n if len(n) <= _NAME_LENGTH else n[: _NAME_LENGTH - 3] + _MORE for n in names]

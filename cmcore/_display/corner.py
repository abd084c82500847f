"""The corner of the counts that `repr` and notebooks show."""

from __future__ import annotations

from cmcore._display.assumptions import assumptions
from cmcore._display.text_table import TextTable
from cmcore._model.arrays import HOST_OPS, Array
from cmcore._model.cells import Cells
from cmcore._model.classes import Classes
from cmcore._model.options import Rows
from cmcore._model.spec import Spec
from cmcore.metrics._from_counts import in_layout

SHOWN = 10
_NAME_LENGTH = 20
_MORE = "..."


def axis_names(rows: Rows) -> tuple[str, str]:
    return ("predicted", "true") if rows == "pred" else ("true", "predicted")


def corner_of(spec: Spec, cells: Cells) -> Array:
    """The few cells that are shown, so that only they leave the device."""
    corner = cells.pooled(spec.tables).corner(SHOWN, SHOWN)
    return corner if spec.is_multilabel else corner[0]


def corner_table(
    spec: Spec, corner: Array, title: str, where: str | None, left_out: tuple[int, int]
) -> TextTable:
    facts = [f"{spec.reported.size:,} {'labels' if spec.is_multilabel else 'classes'}"]
    if spec.groups is not None:
        facts.append(f"{spec.groups.size:,} groups pooled")
    if where is not None:
        facts.append(where)
    sides = zip(("ignored", "invalid"), left_out, strict=True)
    note = ", ".join(f"{count:,} {side}" for side, count in sides if count)
    below = assumptions(spec) + ([f"Not counted: {note}."] if note else [])
    return _cells(spec, corner)._replace(above=[f"{title}: {', '.join(facts)}"], below=below)


def _cells(spec: Spec, corner: Array) -> TextTable:
    if spec.is_multilabel:
        (tn, fn), (fp, tp) = corner.transpose(1, 2, 0)
        return _columns(spec.reported, "Label", {"TP": tp, "FP": fp, "FN": fn, "TN": tn})
    if spec.is_classwise:
        return _columns(spec.reported, "Class", dict(zip(("TP", "FP", "FN"), corner, strict=True)))
    return _matrix(spec.reported, spec.rows, in_layout(HOST_OPS, corner, spec.rows))


def _matrix(classes: Classes, rows: Rows, corner: Array) -> TextTable:
    names = _names(classes)
    table = _preview(classes, " \\ ".join(axis_names(rows)), names, corner.tolist())
    if classes.size <= SHOWN:
        return table
    return table._replace(header=[*table.header, _MORE], body=[[*row, _MORE] for row in table.body])


def _columns(classes: Classes, corner: str, columns: dict[str, Array]) -> TextTable:
    rows = [list(row) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]
    return _preview(classes, corner, list(columns), rows)


def format_count(count: float) -> str:
    return f"{count:,.0f}" if count == int(count) or count >= 1e5 else f"{count:,.6g}"


def _preview(
    classes: Classes, corner: str, header: list[str], rows: list[list[float]]
) -> TextTable:
    body = [
        [name, *map(format_count, row)] for name, row in zip(_names(classes), rows, strict=True)
    ]
    if classes.size > SHOWN:
        body.append([_MORE] * (1 + len(header)))
    return TextTable([corner, *header], body)


def _names(classes: Classes) -> list[str]:
    names = [str(classes.label(position)) for position in range(min(classes.size, SHOWN))]
    return [n if len(n) <= _NAME_LENGTH else n[: _NAME_LENGTH - 3] + _MORE for n in names]

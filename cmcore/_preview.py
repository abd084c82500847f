"""The corner of the counts that `repr` and notebooks show."""

from __future__ import annotations

from cmcore._arrays import Array
from cmcore._classes import Classes
from cmcore._spec import Rows
from cmcore._tables import Table

SHOWN = 10
_NAME_LENGTH = 20
_MORE = "..."


def axis_names(rows: Rows) -> tuple[str, str]:
    return ("predicted", "true") if rows == "pred" else ("true", "predicted")


def preview_matrix(classes: Classes, rows: Rows, corner: Array) -> Table:
    names = _names(classes)
    table = _preview(classes, " \\ ".join(axis_names(rows)), names, corner.tolist())
    if classes.size <= SHOWN:
        return table
    return table._replace(header=[*table.header, _MORE], body=[[*row, _MORE] for row in table.body])


def preview_columns(classes: Classes, corner: str, columns: dict[str, Array]) -> Table:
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

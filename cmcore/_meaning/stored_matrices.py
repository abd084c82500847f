"""A confusion matrix that was counted elsewhere, with whatever labels its table has."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from cmcore._meaning.identity import is_word, loosely, one_spelling
from cmcore._meaning.named_axes import positions_among, without_affixes
from cmcore._meaning.sheets import Sheet, rows_by_titles, sheet_of
from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes, Labels, parse_classes
from cmcore._model.errors import InputError
from cmcore._model.labels import as_number_if_spelt
from cmcore._model.messages import advice
from cmcore._model.options import Rows

_TOTALS = re.compile(r"(?:(?:grand|row|col|column)[ _])?(?:all|totals?|sum|σ|support)|__all__")  # noqa: RUF001
_RATES = re.compile(
    r".*\b(?:accuracy|precision|recall|error|rate|f1|sensitivity|specificity)\b.*|.*%"
)


def read_matrix(
    matrix: Any, rows: Rows, labels: Labels | None, catch_all: str | None
) -> tuple[HostArray, Labels | None]:
    """Square cells in the table's layout, with a catch-all last, and the labels without it."""
    table = sheet_of(matrix)
    if table.cells.ndim != 2 or (table.rows is None and table.columns is None):
        if labels is None:
            _check_no_unnamed_totals(table.cells)
        return table.cells, labels
    if table.rows is None or table.columns is None:
        table = _with_both_axes(table)
    if table.cells.dtype.kind == "f":  # a pivot leaves empty the pairs that never occur
        table = table._replace(cells=np.nan_to_num(table.cells, posinf=np.inf, neginf=-np.inf))
    table = _in_one_spelling(_without_totals(table))
    if (said := rows_by_titles(table.titles)) not in (None, rows):
        row, column = (title.strip() for title in table.titles)
        called = f"its rows {row!r}" if rows_by_titles((row, "")) else f"its columns {column!r}"
        raise InputError(
            f"the table calls {called}, which does not go with rows={rows!r}"
            + advice("; give {}, or rename that axis", f"rows={said!r}", said)
        )
    if table.rows is None or table.columns is None:
        if labels is None:
            raise InputError(
                "the table's rows and columns share no label; rename them"
                + advice(", or to pair them by position, name the classes with {}", "labels=[...]")
            )
        return table.cells, labels
    if None in table.rows or None in table.columns:
        raise ValueError("the table has a row or a column whose label is missing")
    cells, found = _squared(table.cells, table.rows, table.columns, catch_all)
    if labels is None:
        _check_no_unnamed_totals(cells)
    return (cells, found) if labels is None else _under(cells, found, labels)


def _with_both_axes(table: Sheet) -> Sheet:
    """An axis without labels has those of the other one."""
    height, width = table.cells.shape
    known = table.rows or table.columns or []
    classes = [label for label in known if not _TOTALS.fullmatch(loosely(label))]
    size = width if table.rows else height
    if size in (len(known), len(classes)):
        other = known if size == len(known) else classes
    elif all(isinstance(as_number_if_spelt(label), int) for label in classes):
        other = list(range(size))
    else:
        raise ValueError(
            f"a table of shape {table.cells.shape} needs labels on both axes, as it is not square"
        )
    return table._replace(rows=table.rows or other, columns=table.columns or other)


def _without_totals(table: Sheet) -> Sheet:
    """Lines that are named like totals are dropped if they are. "Support" may be a class too."""
    axes, kept, are_sums = [table.rows or [], table.columns or []], [], []
    named = [np.array([bool(_TOTALS.fullmatch(loosely(x))) for x in axis], bool) for axis in axes]
    for side, cells in enumerate((table.cells, table.cells.T)):
        sums = cells[~named[side]].sum(0)
        is_sum = np.isclose(cells, sums, atol=0)
        are_sums.append(named[side] & is_sum[:, ~named[1 - side]].all(1) & (~named[side]).any())
    for side, cells in enumerate((table.cells, table.cells.T)):
        across = dict(zip(axes[1 - side], are_sums[1 - side], strict=True))
        kept.append(
            [i for i, x in enumerate(axes[side]) if not (are_sums[side][i] and across.get(x, True))]
        )
        for line in kept[-1]:
            label = axes[side][line]
            is_rate = _RATES.fullmatch(loosely(label).replace("_", " ")) and (cells[line] % 1).any()
            is_spoilt = "total" in loosely(label) and named[side][line] and across.get(label)
            if ((named[side][line] or is_rate) and label not in across) or is_spoilt:
                raise ValueError(
                    f"the {('row', 'column')[side]} {label!r} holds neither a class's counts nor "
                    "the totals of the others; drop it and any other margins first"
                )
    rows, columns = ([axis[i] for i in lines] for axis, lines in zip(axes, kept, strict=True))
    return Sheet(table.cells[np.ix_(*kept)], rows, columns, table.titles)


def _check_no_unnamed_totals(cells: HostArray) -> None:
    if (
        cells.ndim != 2
        or min(cells.shape) < 3
        or cells.dtype.kind not in "iuf"
        or not cells[-1, -1] > 0
    ):
        return
    if all(np.allclose(x[-1], x[:-1].sum(0, np.float64), atol=0) for x in (cells, cells.T)):
        raise InputError(
            "the last row and column equal the totals of the others; if they are margins, drop "
            "them" + advice(", and if they are a class, give {}", "labels=[...]")
        )


def _in_one_spelling(table: Sheet) -> Sheet:
    """Makes the two axes name a class alike. Axes that share no class are left without labels."""
    rows, columns, titles = table.rows or [], table.columns or [], table.titles
    (bare_rows, above), (bare_columns, beside) = without_affixes(rows), without_affixes(columns)
    if not set(rows) & set(columns) and set(map(loosely, bare_rows)) & set(
        map(loosely, bare_columns)
    ):
        rows, columns, titles = (
            bare_rows,
            bare_columns,
            (f"{titles[0]} {above}", f"{titles[1]} {beside}"),
        )
    if any(isinstance(label, (int, float)) for label in (*rows, *columns)):
        truths = {"true": 1, "false": 0} if all(isinstance(x, int) for x in rows) else {}
        axes = [[truths.get(str(x).lower(), x) for x in axis] for axis in (rows, columns)]
        spell = one_spelling([*axes[0], *axes[1]])
        rows, columns = (list(map(spell, axis)) for axis in axes)
    by_spelling = {loosely(label): label for label in rows}
    if len(by_spelling) == len(rows) and len(set(map(loosely, columns))) == len(columns):
        columns = [by_spelling.get(loosely(label), label) for label in columns]
    if not set(rows) & set(columns) and len(rows) == len(columns) > 1:
        return Sheet(table.cells, titles=titles)
    return Sheet(table.cells, rows, columns, titles)


def _squared(
    cells: HostArray, rows: list[Any], columns: list[Any], catch_all: str | None
) -> tuple[HostArray, list[Any]]:
    if rows == columns and catch_all in (None, rows[-1]):  # where even a repeated name is clear
        found = rows[: len(rows) - (catch_all is not None)]
        return cells, found if catch_all is None else _numbers_if_all(found)
    if any(len(set(axis)) < len(axis) for axis in (rows, columns)):
        raise ValueError(
            "a label is repeated, and the rows and columns differ, so they cannot be paired"
        )
    found = [label for label in dict.fromkeys([*rows, *columns]) if label != catch_all]
    if all(axis == sorted(axis) for axis in (rows, columns)):
        found.sort()
    places = {
        label: place for place, label in enumerate([*found, *[catch_all] * (catch_all is not None)])
    }
    square = np.zeros((len(places), len(places)), cells.dtype)
    square[np.ix_([places[x] for x in rows], [places[x] for x in columns])] = cells
    return square, found if catch_all is None else _numbers_if_all(found)


def _numbers_if_all(labels: list[Any]) -> list[Any]:
    """A catch-all's name has made the table's other labels text."""
    return labels if any(map(is_word, labels)) else list(map(as_number_if_spelt, labels))


def _under(cells: HostArray, found: list[Any], labels: Labels) -> tuple[HostArray, Labels]:
    """Lines the table up with the given labels; if they are not its own, they rename it."""
    classes = parse_classes(None, labels, "")
    places: list[Any] = positions_among(found, classes)
    as_given: Labels = classes.as_argument() or range(classes.size)
    if None in places or len(set(places)) < len(places):
        if len(found) == classes.size and not _contradict(found, classes):
            return cells, as_given
        raise ValueError(
            f"the table's labels {found[:6]} are not all among {classes.describe()}; rename them "
            "in the table, or pass an array"
        )
    places += range(classes.size, classes.size + len(cells) - len(found))
    square = np.zeros((classes.size + len(cells) - len(found),) * 2, cells.dtype)
    square[np.ix_(places, places)] = cells
    return square, as_given


def _contradict(found: list[Any], classes: Classes) -> bool:
    given = [loosely(name) for name in classes.names or ()]
    return any(loosely(x) in given and given[i] != loosely(x) for i, x in enumerate(found))

"""A confusion matrix that was counted elsewhere, with whatever labels its table has."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.registry import backend_for
from cmcore._containers.columns import Frame, as_frame, is_numbered, labels_of_index, library_of
from cmcore._containers.unpack import as_array, unpack
from cmcore._inputs.host_values import as_numbers
from cmcore._meaning.identity import is_word, loosely, one_spelling
from cmcore._meaning.named_axes import positions_among, without_affixes
from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes, Labels, parse_classes
from cmcore._model.errors import warn
from cmcore._model.labels import as_number_if_spelt, is_missing, label_or_none
from cmcore._model.options import Rows

_TOTALS = re.compile(r"(?:(?:grand|row|col|column)[ _])?(?:all|totals?|sum|σ|support)|__all__")  # noqa: RUF001
_RATES = re.compile(
    r".*\b(?:accuracy|precision|recall|error|rate|f1|sensitivity|specificity)\b.*|.*%"
)
_ROLES = {
    "pred": re.compile(r"\b(?:pred|preds|predict\w*|guess|classified|map)\b"),
    "true": re.compile(r"\b(?:true|truth|actual|targets?|reference|gold|observed)\b"),
}


class _Sheet(NamedTuple):
    cells: HostArray
    rows: list[Any] | None = None
    columns: list[Any] | None = None
    titles: tuple[str, str] = ("", "")  # what the table calls its rows and its columns


def read_matrix(
    matrix: Any, rows: Rows, labels: Labels | None, catch_all: str | None
) -> tuple[HostArray, Labels | None]:
    """Square cells in the table's layout, with a catch-all last, and the labels without it."""
    table = _table_of(matrix)
    if table.cells.ndim != 2 or (table.rows is None and table.columns is None):
        _warn_of_unnamed_totals(table.cells)
        return table.cells, labels
    if table.rows is None or table.columns is None:
        table = _with_both_axes(table)
    if table.cells.dtype.kind == "f":  # a pivot leaves empty the pairs that never occur
        table = table._replace(cells=np.nan_to_num(table.cells, posinf=np.inf, neginf=-np.inf))
    table = _in_one_spelling(_without_totals(table))
    _check_layout(table.titles, rows)
    if table.rows is None or table.columns is None:
        return table.cells, labels
    if None in table.rows or None in table.columns:
        raise ValueError("the table has a row or a column whose label is missing")
    cells, found = _squared(table.cells, table.rows, table.columns, catch_all)
    _warn_of_unnamed_totals(cells)
    return (cells, found) if labels is None else _under(cells, found, labels)


def _table_of(matrix: Any) -> _Sheet:
    if library_of(matrix) == "xarray" and matrix.ndim == 2:
        titles = str(matrix.dims[0]), str(matrix.dims[1])
        rows, columns = (
            labels_of_index(matrix.indexes[d]) if d in matrix.indexes else None for d in matrix.dims
        )
        return _Sheet(matrix.values, rows, columns, titles)
    if isinstance(matrix, Mapping):
        if not all(isinstance(row, Mapping) for row in matrix.values()):
            raise TypeError(
                "a dict given as a matrix must map each row's label to a dict of its counts"
            )
        keys = list(dict.fromkeys(key for row in matrix.values() for key in row))
        cells = np.array([[row.get(key, 0) for key in keys] for row in matrix.values()])
        return _Sheet(cells, list(map(label_or_none, matrix)), list(map(label_or_none, keys)))
    if (frame := as_frame(matrix)) is not None:
        return _of_frame(matrix, frame)
    if (
        isinstance(matrix, list)
        and matrix
        and all(isinstance(r, (list, tuple)) and r and isinstance(r[0], str) for r in matrix)
    ):
        header = list(matrix[0]) if all(isinstance(x, str) for x in matrix[0]) else None
        body = matrix[1:] if header else matrix
        return _Sheet(
            np.array([row[1:] for row in body]), [row[0] for row in body], header and header[1:]
        )
    if hasattr(matrix, "toarray"):
        return _Sheet(as_array(unpack(matrix)))
    owner = backend_for(matrix)
    return _Sheet(owner.arrays.to_numpy(owner.arrays.prepare(matrix)))


def _of_frame(matrix: Any, frame: Frame) -> _Sheet:
    rows, titles = None, ("", "")
    if library_of(matrix) == "pandas":
        rows = None if is_numbered(matrix.index) else labels_of_index(matrix.index)
        titles = str(matrix.index.names[-1] or ""), str(matrix.columns.names[-1] or "")
    if rows is None and frame.columns and _starts_with_names(frame):
        rows = [label_or_none(x) for x in as_array(frame.array([0]))[:, 0]]
        corner = re.split(r"\\|/", str(frame.names[0]) if frame.names else "")
        titles = corner[0], corner[1] if len(corner) > 1 else titles[1]
        frame = Frame(frame.names and frame.names[1:], frame.columns[1:])
    cells = as_array(frame.array())
    if cells.dtype == object:
        exact = [0 if is_missing(x) else x for x in cells.flat]
        are_whole = all(isinstance(label_or_none(x), int) for x in exact)
        cells = (
            np.array(list(map(int, exact))).reshape(cells.shape)
            if are_whole
            else as_numbers(cells, "counts")
        )
    return _Sheet(cells, rows, frame.names, titles)


def _starts_with_names(frame: Frame) -> bool:
    first = [label_or_none(x) for x in as_array(frame.array([0]))[:, 0]]
    if any(isinstance(label, str) for label in first):
        return True
    if not frame.names or len(set(first)) < len(first):
        return False
    head, *others = map(as_number_if_spelt, frame.names)
    is_odd_one = isinstance(head, str) and bool(set(first) & set(others))
    return is_odd_one or (len(others) == len(first) and without_affixes(others)[1] != "")


def _with_both_axes(table: _Sheet) -> _Sheet:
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


def _without_totals(table: _Sheet) -> _Sheet:
    """A line named like a total is dropped if it is one. It may be a class only on both axes."""
    axes = [table.rows or [], table.columns or []]
    named = [[bool(_TOTALS.fullmatch(loosely(label))) for label in axis] for axis in axes]
    core = [~np.array(flags, bool) for flags in named]
    kept = [np.ones(len(axis), bool) for axis in axes]
    for side, cells in enumerate((table.cells, table.cells.T)):
        for line, label in enumerate(axes[side]):
            inner = cells[:, core[1 - side]]
            is_rate = _RATES.fullmatch(loosely(label).replace("_", " "))
            if (
                named[side][line]
                and core[side].any()
                and np.allclose(inner[line], inner[core[side]].sum(0))
            ):
                kept[side][line] = False
            elif (named[side][line] or (is_rate and (cells[line] % 1).any())) and label not in axes[
                1 - side
            ]:
                raise ValueError(
                    f"the {('row', 'column')[side]} {label!r} holds neither a class's counts nor "
                    "the totals of the others; drop it and any other margins first"
                )
    rows, columns = (
        [x for x, keep in zip(*pair, strict=True) if keep] for pair in zip(axes, kept, strict=True)
    )
    return _Sheet(table.cells[np.ix_(*kept)], rows, columns, table.titles)


def _warn_of_unnamed_totals(cells: HostArray) -> None:
    if (
        cells.ndim != 2
        or min(cells.shape) < 3
        or cells.dtype.kind not in "iuf"
        or not cells[-1, -1] > 0
    ):
        return
    if all(np.allclose(x[-1], x[:-1].sum(0, np.float64), atol=0) for x in (cells, cells.T)):
        warn(
            "the last row and column equal the totals of the others, and are counted as a class; "
            "if they are margins, drop them first"
        )


def _in_one_spelling(table: _Sheet) -> _Sheet:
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
        warn(
            f"the table's rows and columns share no label (such as {rows[0]!r} and "
            f"{columns[0]!r}), so they are paired by position"
        )
        return _Sheet(table.cells, titles=titles)
    return _Sheet(table.cells, rows, columns, titles)


def _check_layout(titles: Sequence[str], rows: Rows) -> None:
    other = "true" if rows == "pred" else "pred"
    for title, noun, stated, opposite in zip(
        titles, ("rows", "columns"), (rows, other), (other, rows), strict=True
    ):
        words = title.casefold().replace("_", " ")
        if _ROLES[opposite].search(words) and not _ROLES[stated].search(words):
            raise ValueError(
                f"the table calls its {noun} {title.strip()!r}, which does not go with "
                f"rows={rows!r}; give rows={other!r}, or rename that axis"
            )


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

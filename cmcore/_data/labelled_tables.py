"""A table of numbers by class and class, such as counts or costs, with its labels and titles."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes, as_number_if_spelt, is_missing, label_or_none
from cmcore._core.options import Rows
from cmcore._data.columns import Frame, as_frame, is_numbered, labels_of_index, library_of
from cmcore._data.named_axes import positions_among, without_affixes
from cmcore._data.unpack import as_array, unpack
from cmcore._engine.host_values import as_numbers
from cmcore._engine.registry import backend_for

OUTCOMES = (("tn", "fn"), ("fp", "tp"))  # with predictions along the rows
_ROLES: dict[Rows, re.Pattern[str]] = {
    "pred": re.compile(r"\b(?:pred|preds|predict\w*|guess|classified|map)\b"),
    "true": re.compile(r"\b(?:true|truth|actual|targets?|reference|gold|observed)\b"),
}


class LabelledTable(NamedTuple):
    cells: HostArray
    rows: list[Any] | None = None
    columns: list[Any] | None = None
    titles: tuple[str, str] = ("", "")  # what the table calls its rows and its columns


def labelled_table(matrix: Any, starts_with_names: bool = False) -> LabelledTable:
    """`starts_with_names` says so of a frame's first column, where otherwise it is inferred."""
    if isinstance(matrix, LabelledTable):
        return matrix
    if library_of(matrix) == "xarray" and matrix.ndim == 2:
        titles = str(matrix.dims[0]), str(matrix.dims[1])
        rows, columns = (
            labels_of_index(matrix.indexes[d]) if d in matrix.indexes else None for d in matrix.dims
        )
        return LabelledTable(matrix.values, rows, columns, titles)
    if isinstance(matrix, Mapping):
        if not all(isinstance(row, Mapping) for row in matrix.values()):
            raise TypeError(
                "a dict must have the keys TP, FP, FN and TN, or map each row's label to a dict"
            )
        keys = list(dict.fromkeys(key for row in matrix.values() for key in row))
        cells = np.array([[row.get(key, 0) for key in keys] for row in matrix.values()])
        return LabelledTable(
            cells, list(map(label_or_none, matrix)), list(map(label_or_none, keys))
        )
    if (frame := as_frame(matrix)) is not None:
        return _of_frame(matrix, frame, starts_with_names)
    is_list = isinstance(matrix, list) and len(matrix) > 0
    if is_list and all(
        isinstance(r, (list, tuple)) and r and isinstance(r[0], str) for r in matrix
    ):
        header = list(matrix[0]) if all(isinstance(x, str) for x in matrix[0]) else None
        body = matrix[1:] if header else matrix
        return LabelledTable(
            np.array([row[1:] for row in body]), [row[0] for row in body], header and header[1:]
        )
    if hasattr(matrix, "toarray"):
        return LabelledTable(as_array(unpack(matrix)))
    owner = backend_for(matrix)
    return LabelledTable(owner.arrays.to_numpy(owner.arrays.prepare(matrix)))


def _of_frame(matrix: Any, frame: Frame, starts_with_names: bool) -> LabelledTable:
    rows, titles = None, ("", "")
    if library_of(matrix) == "pandas":
        rows = None if is_numbered(matrix.index) else labels_of_index(matrix.index)
        titles = str(matrix.index.names[-1] or ""), str(matrix.columns.names[-1] or "")
    if rows is None and frame.columns and (starts_with_names or _starts_with_names(frame)):
        rows = [label_or_none(x) for x in as_array(frame.array([0]))[:, 0]]
        corner = re.split(r"\\|/", str(frame.names[0]) if frame.names else "")
        titles = corner[0], corner[1] if len(corner) > 1 else titles[1]
        frame = Frame(frame.names and frame.names[1:], frame.columns[1:])
    cells = as_array(frame.array())
    if cells.dtype == object:
        exact = [0 if is_missing(x) else x for x in cells.flat]
        are_whole = all(isinstance(label_or_none(x), int) for x in exact)
        if are_whole:
            cells = np.array(list(map(int, exact))).reshape(cells.shape)
        else:
            cells = as_numbers(cells, "counts")
    return LabelledTable(cells, rows, frame.names, titles)


def _starts_with_names(frame: Frame) -> bool:
    first = [label_or_none(x) for x in as_array(frame.array([0]))[:, 0]]
    if any(isinstance(label, str) for label in first):
        return True
    if not frame.names or len(set(first)) < len(first):
        return False
    head, *others = map(as_number_if_spelt, frame.names)
    is_odd_one = isinstance(head, str) and bool(set(first) & set(others))
    return is_odd_one or (len(others) == len(first) and without_affixes(others)[1] != "")


def rows_by_titles(titles: Sequence[str]) -> Rows | None:
    """What the rows are, if the title of either axis says."""
    for title, turn in zip(titles, (1, -1), strict=True):
        words = title.casefold().replace("_", " ")
        found = [bool(pattern.search(words)) for pattern in _ROLES.values()][::turn]
        if sum(found) == 1:
            return list(_ROLES)[found.index(True)]
    return None


def named_outcomes(given: Any) -> dict[str, Any] | None:
    """Numbers under the names TP, FP, FN and TN: a dict, a Series, or one row or column."""
    if isinstance(given, Frame) or library_of(given) not in (None, "xarray"):
        if (frame := as_frame(given)) is not None and frame.shape[0] == 1 and frame.names:
            given = dict(zip(frame.names, as_array(frame.array())[0], strict=True))
        elif library_of(given) and hasattr(given, "index") and given.size == len(given):
            given = dict(zip(given.index, np.ravel(given), strict=True))
    if not isinstance(given, Mapping) or any(isinstance(x, Mapping) for x in given.values()):
        return None
    named = {_short(str(name)): x for name, x in given.items()}
    is_named = named and len(named) == len(given) and named.keys() <= {*OUTCOMES[0], *OUTCOMES[1]}
    return named if is_named else None


def _short(name: str) -> str:
    found = re.fullmatch(
        r"(t|f)(?:rue|alse)?[ _-]?(p|n)(?:ositives?|egatives?)?", name.strip().lower()
    )
    return "".join(found.groups()) if found else name


def read_costs(
    given: Any, classes: Classes, positive: Callable[[], int]
) -> tuple[list[list[Any]], Rows | None]:
    """As nested lists in the order of the classes, and what their rows are, if they say."""
    if (named := named_outcomes(given)) is not None:
        if classes.size != 2:
            raise ValueError(f"fp and fn are costs of 2 classes, not {classes.size}; give a table")
        step = 1 if positive() else -1
        return [[named.get(name, 0) for name in line[::step]] for line in OUTCOMES[::step]], "pred"
    sheet = labelled_table(given)
    cells = sheet.cells
    for axis, labels in enumerate((sheet.rows, sheet.columns)):
        places: list[Any] = positions_among(labels or [], classes)
        if places and set(places) == set(range(classes.size)) and len(places) == classes.size:
            cells = cells.take(np.argsort(places), axis)
        elif any(place not in (None, own) for own, place in enumerate(places)):
            raise ValueError(
                f"the costs are labelled {(labels or [])[:6]}, and the classes are "
                f"{classes.describe()}; rename them, or pass an array"
            )
    return cells.tolist(), rows_by_titles(sheet.titles)

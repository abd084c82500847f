"""Finds the titles, labels and counts of a matrix among the texts of a file's cells."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from cmcore._containers.columns import Frame
from cmcore._meaning.sheets import Sheet, named_outcomes, sheet_of
from cmcore._model.labels import as_number_if_spelt

_COUNT = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def typed_matrix(grid: list[list[str]], has_decimal_commas: bool) -> Sheet | dict[str, Any]:
    """What `from_matrix` takes: a table, or TP, FP, FN and TN by name."""
    rows, titles = (
        [[cell.strip() for cell in row] for row in grid if "".join(row).strip()],
        ["", ""],
    )
    while len(rows) > 1 and _filled(rows[0]) == 1:
        titles[1] = "".join(rows.pop(0)[1:])  # only one that stands above the columns names them
    if len(rows) > 1 and {len(row) for row in rows[1:]} == {len(rows[0]) + 1}:  # as R writes it
        rows[0] = ["", *rows[0]]
    width = max(map(len, rows), default=0)
    if any(len(row) < width and "".join(x[len(row) :]) for row in rows for x in rows[:1]):
        raise ValueError("its rows differ in length")
    columns = [
        list(x)
        for x in zip(*(row + [""] * (width - len(row)) for row in rows), strict=True)
        if any(x)
    ]
    if len(columns) > 2 and len(rows) > 2 and _filled(columns[0]) == 1:
        titles[0] = "".join(columns.pop(0))
    if len(columns) < 2 or len(rows) < 2:
        raise ValueError("it holds no matrix, which has two rows and two columns at least")
    names = [column.pop(0) for column in columns] if _has_header(columns) else None
    first = columns[0] if any(map(_is_word, columns[0])) or (names and not names[0]) else None

    def count(text: str) -> Any:
        if text and (
            not _COUNT.fullmatch(text) or (has_decimal_commas and _THOUSANDS.fullmatch(text))
        ):
            raise ValueError(f"the cell {text!r} is not a count in plain digits")
        return int(text or 0) if text.isdecimal() or not text else float(text)

    cells = [
        np.array(_labels(x), object) if x is first else np.array(list(map(count, x)))
        for x in columns
    ]
    if (
        first is not None
        and (named := named_outcomes(dict(zip(first, cells[-1], strict=True))))
        and len(cells) == 2
    ):
        return named
    frame = Frame(
        names and [names[0] if first else _labels(names[:1])[0], *_labels(names[1:])], cells
    )
    if named := named_outcomes(frame):
        return named
    sheet = sheet_of(frame, starts_with_names=first is not None)
    return sheet._replace(titles=(titles[0] or sheet.titles[0], titles[1] or sheet.titles[1]))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_word(text: str) -> bool:
    return bool(text) and not re.fullmatch(r"[-+]?[\d.,' ]+([eE][-+]?\d+)?%?", text)


def _labels(texts: list[str]) -> list[Any]:
    numbers = [as_number_if_spelt(text) for text in texts]
    return texts if any(isinstance(x, str) for x in numbers) else numbers


def _has_header(columns: list[list[str]]) -> bool:
    (corner, *others), height, width = (x[0] for x in columns), len(columns[0]), len(columns)
    if not corner or any(map(_is_word, others)):
        return True
    if _is_word(corner):  # unless it is the label of a first row of counts
        return not (width == height + 1 and all(map(_is_word, columns[0]))) and width > 2
    return height == width + 1 and [corner, *others] == [str(x) for x in range(width)]

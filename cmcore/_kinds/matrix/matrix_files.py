"""Finds the titles, labels and counts of a matrix in a CSV file or a workbook."""

from __future__ import annotations

import csv
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from cmcore._core.classes import as_number_if_spelt
from cmcore._core.errors import Hint, InputError
from cmcore._data.columns import Frame
from cmcore._data.labelled_tables import LabelledTable, labelled_table, named_outcomes
from cmcore._files.paths import FileOptions, format_of, opened_as_text, unpacked
from cmcore._files.source import MOST_TITLE_ROWS, usual_width
from cmcore._files.typed import WORKBOOKS, rows_of, sheets_of

_MOST_BYTES = 2**26

_COUNT = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def read_grid(path: Path, options: FileOptions) -> tuple[list[list[str]], bool]:
    """And whether its numbers may have decimal commas."""
    with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
        plain = unpacked(path, Path(folder))
        if plain.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than the limit of {_MOST_BYTES:,} bytes for a matrix")
        if format_of(plain) in WORKBOOKS:
            sheets = {name: x for name, x in sheets_of(plain, options.sheet).items() if x.height}
            if len(sheets) > 1:
                raise InputError(f"it has the sheets {list(sheets)}", Hint("; give {}", "sheet="))
            return [row for sheet in sheets.values() for row in rows_of(sheet)], False
        with opened_as_text(plain, options.encoding) as file:
            lines = [line for line in file if line.strip()]

    def rows(delimiter: str, most: int | None = None) -> list[list[str]]:
        own = [x.strip() for x in lines[:most]] if delimiter == " " else lines[:most]
        return list(csv.reader(own, delimiter=delimiter, skipinitialspace=True))

    try:
        widths = {delimiter: usual_width(rows(delimiter, MOST_TITLE_ROWS)) for delimiter in ";\t,|"}
        best = max(widths, key=lambda delimiter: widths[delimiter][0])
        return rows(
            best if 2 * widths[best][0] >= min(len(lines), MOST_TITLE_ROWS) else " "
        ), best == ";"
    except csv.Error as error:
        raise ValueError(f"it is not a table ({error})") from None


def typed_matrix(grid: list[list[str]], has_decimal_commas: bool) -> LabelledTable | dict[str, Any]:
    """What `from_matrix` takes: a table, or TP, FP, FN and TN by name."""
    rows = [[cell.strip() for cell in row] for row in grid if "".join(row).strip()]
    titles = ["", ""]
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
    sheet = labelled_table(frame, starts_with_names=first is not None)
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

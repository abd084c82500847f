"""A small table whose layout is not known, as rows of text."""

from __future__ import annotations

import csv
import tempfile
from pathlib import Path

from cmcore._io.paths import format_of, unpacked
from cmcore._io.tables.headers import MOST_TITLE_ROWS, usual_width
from cmcore._io.tables.source import FileOptions, opened_as_text
from cmcore._io.tables.workbook import WORKBOOKS, rows_of, sheets_of
from cmcore._model.messages import advice

_MOST_BYTES = 2**26


def read_grid(path: Path, options: FileOptions) -> tuple[list[list[str]], bool]:
    """And whether its numbers may have decimal commas."""
    with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
        plain = unpacked(path, Path(folder))
        if plain.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than the limit of {_MOST_BYTES:,} bytes for a matrix")
        if format_of(plain) in WORKBOOKS:
            sheets = {name: x for name, x in sheets_of(plain, options.sheet).items() if x.height}
            if len(sheets) > 1:
                raise ValueError(
                    f"it has the sheets {list(sheets)}" + advice("; give {}", "sheet=")
                )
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

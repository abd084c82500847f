"""Workbooks. calamine reads a sheet, and DuckDB gets its rows as text."""

from __future__ import annotations

import csv
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cmcore._io.paths import extra
from cmcore._io.tables.headers import MOST_TITLE_ROWS, find_header, has_all
from cmcore._io.tables.source import Source
from cmcore._model.messages import Message, advice, row_named

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Workbook(Source):
    numbering = "number"

    def open(self, wanted: Sequence[str]) -> None:
        sheets = sheets_of(self.path, self.options.sheet)
        heads = {
            name: list(itertools.islice(rows_of(x), MOST_TITLE_ROWS)) for name, x in sheets.items()
        }
        fitting = [
            name for name, head in heads.items() if wanted and any(has_all(wanted, x) for x in head)
        ]
        if len(fitting) > 1:
            raise ValueError(
                f"its sheets {fitting} all have these columns" + advice("; give {}", "sheet=")
            )
        self._name = fitting[0] if fitting else max(sheets, key=lambda name: sheets[name].height)
        header = find_header(heads[self._name], wanted)
        self.names = heads[self._name][header] if heads[self._name] else []
        path, with_errors = (
            self.engine.folder / "sheet.csv",
            _rows_with_errors(self.path, self._name),
        )
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = itertools.islice(enumerate(rows_of(sheets[self._name]), 1), header + 1, None)
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(
                [*row, n] for n, row in rows if "".join(row).strip() or n in with_errors
            )
        columns = {f"f{i}": "VARCHAR" for i in range(len(self.names))} | {"number": "BIGINT"}
        self.table = (
            f"read_csv({self.engine.bind_path(path)}, auto_detect = false, header = false, "
            "new_line = '\\n', "
            f"quote = '\"', escape = '\"', columns = {self.engine.bind(columns)}, "
            "hive_partitioning = false)"
        )

    def row_words(self, number: int) -> Message:
        return row_named(number, f"row {number:,} of sheet {self._name!r}")


def sheets_of(path: Path, wanted: str | None) -> dict[str, Any]:
    calamine = extra("python_calamine")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            if wanted not in (None, *book.sheet_names):
                raise ValueError(f"it has no sheet {wanted!r}; its sheets are {book.sheet_names}")
            return {
                name: book.get_sheet_by_name(name)
                for name in book.sheet_names
                if wanted in (None, name)
            }
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook that can be read ({error})") from None


def rows_of(sheet: Any) -> Iterator[list[str]]:
    for row in sheet.iter_rows() if sheet.height else ():
        yield [
            x if type(x) is str else str(x).removesuffix(".0").removesuffix(" 00:00:00")
            for x in row
        ]


def _rows_with_errors(path: Path, sheet: str) -> set[int]:
    """calamine gives a cell such as #N/A as an empty one."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return set()
    with zipfile.ZipFile(path) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{x}"))
            for x in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(x.attrib for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = re.findall(rb'c r="[A-Z]+(\d+)"[^>]* t="e"', content) if b't="e"' in content else ()
    return set(map(int, cells))

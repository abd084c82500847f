"""CSV and TSV. Python finds the header, and DuckDB gets only what follows it.

So they cannot disagree on where the rows start. The rows are then held against the lines.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from cmcore._io.tables.engine import EngineError
from cmcore._io.tables.headers import MOST_TITLE_ROWS, find_header, has_all, usual_width
from cmcore._io.tables.source import Source, not_in
from cmcore._model.messages import row_named

_DELIMITERS = ",;\t|"
_LONGEST_LINE = 2_000_000
_BLOCK = 2**18
_SPACES_ALONE = re.compile(r"^[ \t]+$", re.MULTILINE)


class Delimited(Source):
    def open(self, wanted: Sequence[str]) -> None:
        with self.text() as file:
            lines = list(
                itertools.islice(iter(lambda: file.readline(_LONGEST_LINE), ""), MOST_TITLE_ROWS)
            )
        self._delimiter, self.names, self._header_lines = _header(lines, wanted)
        self.is_padded = any(
            x != x.strip() and x not in wanted and x.strip() in wanted for x in self.names
        )
        self.has_decimal_commas = self._delimiter == ";"
        self._quote, self._is_copy = '"', False
        self._first_error: EngineError | None = None
        ends_alike, self._has_quotes = _survey(self.path)
        if self.is_utf_8 and self._header_lines == 1 and ends_alike:
            self._use(self.path)
        else:
            self._copy_rows()

    def _use(self, rows: Path) -> None:
        bind, self._rows = self.engine.bind, rows
        columns = {f"f{number}": "VARCHAR" for number in range(len(self.names))}
        self.table = (
            f"read_csv({self.engine.bind_path(rows)}, auto_detect = false, header = true, "
            f"delim = {bind(self._delimiter)}, quote = {bind(self._quote)}, escape = "
            f"{bind(self._quote)}, "
            f"columns = {bind(columns)}, max_line_size = {_LONGEST_LINE}, hive_partitioning "
            "= false)"
        )

    def _copy_rows(self) -> None:
        path, self._is_copy = self.engine.folder / "rows.csv", True
        with self.text() as file, path.open("w", encoding="utf-8", newline="") as copy:
            for _ in range(self._header_lines):
                file.readline()
            copy.write(self._delimiter.join("x" * len(self.names)) + "\n")
            copy.writelines(_SPACES_ALONE.sub("", block) for block in _blocks(file))
        self._use(path)

    def blank(self) -> str:
        return f"trim(concat({', '.join(f'f{number}' for number in range(len(self.names)))})) = ''"

    def mend(self, error: EngineError) -> None:
        if not self._is_copy:  # a line may be nothing but spaces
            self._copy_rows()
        elif (
            self._delimiter == "\t" and self._quote and self._has_quotes
        ):  # most TSV has no quoting
            self._first_error, self._quote = error, ""
            self._use(self._rows)
        else:
            raise ValueError(self._cause(self._first_error or error))

    def is_whole(self, rows: int) -> bool:
        """Two stray quotation marks would join all the lines between them."""
        if not (self._has_quotes and self._quote) or rows == _filled_lines(self._rows) - 1:
            return True
        quoted, self._quote = self.table, ""
        self._use(self._rows)
        try:
            [[lines]] = self.engine.rows(f"SELECT count(*) FROM {self.table}")
        except EngineError:
            lines = rows
        if lines == rows:  # its fields really have several lines
            self.table, self._quote = quoted, '"'
        elif self._delimiter != "\t":
            raise ValueError(
                f"quotation marks join its {lines:,} lines into {rows:,} rows, though each "
                "line is a "
                "whole row; save it again as CSV, which quotes such marks"
            )
        return bool(lines == rows)

    def _cause(self, error: EngineError) -> str:
        message = str(error)
        if "not utf-8 encoded" in message.lower() or "invalid unicode" in message.lower():
            cause: str = not_in(self.options.encoding)
        elif widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            more = "fewer" if int(widths[2]) < int(widths[1]) else "more"
            cause = f"the header has {widths[1]} fields, and this line has {more}"
        elif "Maximum line size" in message:
            cause = (
                f"a row is longer than the limit of {_LONGEST_LINE:,} bytes, or a quotation "
                "mark is not closed"
            )
        elif "unterminated quote" in message or "state machine" in message:
            cause = "a quotation mark is not closed, or is misplaced"
        else:
            cause = error.gist
        if (place := re.search(r"CSV Error on Line: (\d+)", message)) is None:
            return cause
        line = int(place[1]) + self._header_lines - 1
        return row_named(line, f"line {line}") + ": " + cause


def _header(lines: list[str], wanted: Sequence[str]) -> tuple[str, list[str], int]:
    """The delimiter, the names, and how many lines there are up to their end."""
    for delimiter in _DELIMITERS if wanted else ():  # the usual case needs only one row
        names, length = _record(lines, delimiter)
        if has_all(wanted, names):
            return delimiter, names, length
    records = {
        d: [_record(lines[start:], d) for start in range(len(lines))] or [([], 0)]
        for d in _DELIMITERS
    }
    tables = {d: [names for names, _ in found] for d, found in records.items()}
    delimiter = max(
        tables,
        key=lambda d: (
            bool(wanted) and any(has_all(wanted, x) for x in tables[d]),
            usual_width(tables[d]),
        ),
    )
    start = find_header(tables[delimiter], wanted)
    names, length = records[delimiter][start]
    return delimiter, names, start + length


def _record(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        row = next(reader, [])
    except csv.Error:  # a field too long for a header
        return [], 1
    return [cell.strip('" ') if cell.startswith(' "') else cell for cell in row], reader.line_num


def _blocks(file: IO[Any]) -> Iterator[Any]:
    """Of whole lines."""
    while block := file.read(_BLOCK):
        yield block + file.readline(_LONGEST_LINE)


def _survey(path: Path) -> tuple[bool, bool]:
    """Whether all lines end in LF or all in CRLF, and whether it has a quotation mark."""
    endings, has_quotes = set(), False
    with path.open("rb") as file:
        for block in _blocks(file):
            has_quotes = has_quotes or b'"' in block
            if b"\r" in block:
                codes = np.frombuffer(b" " + block + b" ", np.uint8)
                endings.add(
                    "CRLF" if np.array_equal(codes[:-1] == 13, codes[1:] == 10) else "mixed"
                )
            elif b"\n" in block:
                endings.add("LF")
    return len(endings) < 2 and "mixed" not in endings, has_quotes


def _filled_lines(path: Path) -> int:
    lines = 0
    with path.open("rb") as file:
        for block in _blocks(file):
            codes = np.frombuffer(block + b"\n", np.uint8)
            is_end = (codes == 10) | (codes == 13)
            lines += int(np.count_nonzero(is_end[1:] > is_end[:-1]))
    return lines

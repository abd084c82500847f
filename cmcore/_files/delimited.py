"""CSV and TSV. Python finds the header, and DuckDB gets only what follows it.

So they cannot disagree on where the rows start. The rows are then held against the lines.
"""

from __future__ import annotations

import csv
import itertools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from cmcore._core.errors import InputError, parts_of
from cmcore._files.paths import wrong_encoding
from cmcore._files.source import MOST_TITLE_ROWS, Source, find_header, has_all, usual_width

_DELIMITERS = ",;\t|"
_LONGEST_LINE = 2_000_000
_BLOCK = 2**18
_MOST_REJECTS = 100_000
_MISQUOTED = "a quotation mark is not closed, or is misplaced"
_CAUSES = {  # by DuckDB's type of error
    "MISSING COLUMNS": "the header has {} fields, and this line has fewer",
    "TOO MANY COLUMNS": "the header has {} fields, and this line has more",
    "LINE SIZE OVER MAXIMUM": f"a row is longer than the limit of {_LONGEST_LINE:,} bytes, or a "
    "quotation mark is not closed",
}


class Delimited(Source):
    def open(self, wanted: Sequence[str]) -> None:
        with self.text() as file:
            each_line = iter(lambda: file.readline(_LONGEST_LINE), "")
            lines = list(itertools.islice(each_line, MOST_TITLE_ROWS))
        self._delimiter, self.names, self._header_lines = _header(lines, wanted)
        self.is_padded = any(
            x != x.strip() and x not in wanted and x.strip() in wanted for x in self.names
        )
        self.has_decimal_commas = self._delimiter == ";"
        ends_alike, has_marks = _survey(self.path)
        is_plain = self.options.encoding == "utf-8" and self._header_lines == 1 and ends_alike
        self._rows = self.path if is_plain else self._copy_of_rows()
        self._has_quoting = has_marks and (self._delimiter != "\t" or self._is_sniffed_as_quoted())
        self.table = self._reading('"' if self._has_quoting else "")

    def _copy_of_rows(self) -> Path:
        """In UTF-8, with one kind of line ending, and below a header of one line."""
        path = self.engine.folder / "rows.csv"
        with self.text() as file, path.open("w", encoding="utf-8", newline="") as copy:
            for _ in range(self._header_lines):
                file.readline()
            copy.write(self._delimiter.join("x" * len(self.names)) + "\n")
            shutil.copyfileobj(file, copy)
        return path

    def _is_sniffed_as_quoted(self) -> bool:
        """Most TSV has no quoting, and then its quotation marks are only text."""
        path = self.engine.bind_path(self._rows)
        options = "delim = '\t', comment = '', skip = 0, all_varchar = true, null_padding = true"
        sniffing = f"SELECT Quote FROM sniff_csv({path}, {options}, sample_size = -1)"
        if self.engine.rows(sniffing) != [('"',)]:
            return False
        return not self._whole_lines_beside(self._count_rows('"'))

    def _count_rows(self, quote: str) -> int:
        return int(self.engine.rows(f"SELECT count(*) FROM {self._reading(quote)}")[0][0])

    def _whole_lines_beside(self, rows: int) -> int | None:
        """The number of lines, if each is a whole row and quotation marks join them into `rows`."""
        if rows == _filled_lines(self._rows) - 1:
            return None
        lines = self._count_rows("")
        return lines if self._first_reject() is None and lines != rows else None

    def _reading(self, quote: str) -> str:
        """DuckDB lists the lines that it cannot read in its table reject_errors."""
        bind = self.engine.bind
        columns = {f"f{number}": "VARCHAR" for number in range(len(self.names))}
        return (
            f"read_csv({self.engine.bind_path(self._rows)}, auto_detect = false, header = true, "
            f"delim = {bind(self._delimiter)}, quote = {bind(quote)}, escape = {bind(quote)}, "
            f"columns = {bind(columns)}, max_line_size = {_LONGEST_LINE}, store_rejects = true, "
            f"rejects_limit = {_MOST_REJECTS}, hive_partitioning = false)"
        )

    def blank(self) -> str:
        return f"trim(concat({', '.join(f'f{number}' for number in range(len(self.names)))})) = ''"

    def check(self, rows: int, has_empty_rows: bool) -> None:
        if error := self._first_reject():
            raise error
        # Fields may have several lines, but two stray marks also join the lines between them.
        if self._has_quoting and (lines := self._whole_lines_beside(rows)):
            raise ValueError(
                f"quotation marks join its {lines:,} lines into {rows:,} rows, though each "
                "line is a whole row; save it again as CSV, which quotes such marks"
            )

    def _first_reject(self) -> ValueError | None:
        """Of the last reading. Lines of nothing but spaces do not count."""
        rejects = self.engine.rows(
            "SELECT line, error_type::VARCHAR, regexp_matches(csv_line, '\\S') FROM reject_errors "
            "WHERE scan_id = (SELECT max(scan_id) FROM reject_scans) ORDER BY line"
        )
        self.engine.rows("DROP TABLE reject_errors; DROP TABLE reject_scans")
        for line, fault, is_filled in rejects:
            if is_filled or len(rejects) >= _MOST_REJECTS:
                line += self._header_lines - 1
                if fault == "INVALID ENCODING":
                    cause = parts_of(wrong_encoding(self.options.encoding))
                else:
                    cause = [_CAUSES.get(fault, _MISQUOTED).format(len(self.names))]
                return InputError(f"line {line}: ", *cause, row=line)
        return None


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
    is_named = {d: any(has_all(wanted, x) for x in rows) for d, rows in tables.items()}
    delimiter = max(tables, key=lambda d: (is_named[d], usual_width(tables[d])))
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

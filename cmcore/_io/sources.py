"""Counts the distinct rows of some columns of a file. DuckDB parses; calamine reads workbooks."""

from __future__ import annotations

import csv
import glob
import importlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from cmcore._io.headers import MOST_TITLE_ROWS, Header, find_header
from cmcore._io.paths import BINARY_FORMATS, format_of
from cmcore._model.messages import Message, advice, row_named

Cells: TypeAlias = tuple[str | None, ...]

MOST_DISTINCT_ROWS = 5_000_000
_DELIMITERS = ",;\t|"


class Wanted(NamedTuple):
    columns: Sequence[str]
    encoding: str = "utf-8"
    sheet: str | None = None
    threshold: float | None = None  # of the first column, which then holds scores


class Source(Protocol):
    is_padded: bool = False  # whether spaces around its cells are only layout
    has_decimal_commas: bool = False

    def distinct_rows(self) -> list[tuple[Cells, int]]: ...

    def place_of(self, cells: Cells) -> Message:
        """Where the first such row is."""


def _extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f'reading files needs {name}; install the extra "files"') from error


class Engine:
    """A DuckDB that fetches nothing, and whose errors are short."""

    def __init__(self) -> None:
        self._duckdb, self._folder = _extra("duckdb"), tempfile.TemporaryDirectory(prefix="cmcore-")
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._connection = self._duckdb.connect(
            config=offline | {"temp_directory": self._folder.name}
        )
        for setting in ("enable_progress_bar = true", "enable_progress_bar_print = false"):
            self._connection.execute(f"SET {setting}")

    def rows(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        try:
            return list(self._connection.execute(query, parameters).fetchall())
        except self._duckdb.Error as error:
            raise ValueError(_cause(str(error))) from None

    def percent_done(self) -> float:
        """Of the running query; another thread may ask."""
        return max(float(self._connection.query_progress()), 0.0)

    def close(self) -> None:
        self._connection.close()
        self._folder.cleanup()


def _cause(message: str) -> str:
    place = re.search(r"CSV Error on Line: (\d+)", message)
    if "not utf-8 encoded" in message.lower() or "invalid unicode" in message.lower():
        latin, wide = (advice("{}", f'encoding="{x}"', x) for x in ("latin-1", "utf-16"))
        cause: str = "it is not in UTF-8; give " + latin + " or " + wide + ", or save it as UTF-8"
    elif widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        cause = (
            f"the header has {widths[1]} fields, and this line has "
            f"{'fewer' if int(widths[2]) < int(widths[1]) else 'more'}"
        )
    elif "unterminated quote" in message:
        cause = "a quotation mark is not closed"
    elif "state machine" in message:
        cause = (
            "its lines end in different ways, or a quotation mark is misplaced; save "
            "it again as CSV"
        )
    else:
        cause = message.partition("Error: ")[2].partition("\n")[0].strip() or message
    return cause if place is None else row_named(int(place[1]), f"line {place[1]}") + ": " + cause


def open_source(engine: Engine, path: Path, request: Wanted) -> Source:
    suffix = format_of(path)
    with path.open("rb") as file:
        is_parquet = suffix in (".parquet", ".pq") or file.read(4) == b"PAR1"
    if is_parquet:
        return _Parquet(engine, path, request)
    if suffix in BINARY_FORMATS:
        return _Workbook(path, request)
    return (_Json if suffix in (".jsonl", ".ndjson", ".json") else _Csv)(engine, path, request)


class _Queried(Source):
    """Users' names and paths are only ever parameters. Columns are picked by their number."""

    table: str
    parameters: list[Any]
    places: list[int]

    def __init__(self, engine: Engine, path: Path, request: Wanted) -> None:
        self.engine, self.request = engine, request
        self.path = glob.escape(str(path.resolve()))

    def _picked(self) -> str:
        columns = [f"#{place + 1}" for place in self.places]
        if self.request.threshold is not None:  # so that distinct rows stay few
            score = f"TRY_CAST(replace({columns[0]}::VARCHAR, ',', '.') AS DOUBLE)"
            columns[0] = (
                f"CASE WHEN {score} IS NULL OR isnan({score}) THEN {columns[0]}::VARCHAR "
                f"WHEN {score} >= '{self.request.threshold!r}'::DOUBLE THEN 'inf' "
                f"WHEN {score} >= 0 THEN '0' ELSE '-inf' END"
            )
        return ", ".join(f"{column} AS c{number}" for number, column in enumerate(columns))

    def distinct_rows(self) -> list[tuple[Cells, int]]:
        texts = ", ".join(f"c{number}::VARCHAR" for number in range(len(self.places)))
        counted = f"SELECT {self._picked()}, count(*) AS n FROM {self.table} GROUP BY ALL"
        query = f"SELECT {texts}, n FROM ({counted}) LIMIT {MOST_DISTINCT_ROWS + 1}"
        return [(tuple(row[:-1]), row[-1]) for row in self.engine.rows(query, self.parameters)]

    def place_of(self, cells: Cells) -> Message:
        is_equal = " AND ".join(f"c{i}::VARCHAR IS NOT DISTINCT FROM ?" for i in range(len(cells)))
        numbered = (
            f"SELECT {self._picked()}, row_number() OVER () AS n, "
            f"{self.is_blank()} AS blank FROM {self.table}"
        )
        query = f"SELECT min(n) FROM ({numbered}) WHERE NOT blank AND {is_equal}"
        [[number]] = self.engine.rows(query, [*self.parameters, *cells])
        return row_named(number, f"data row {number:,}")

    def is_blank(self) -> str:
        return "false"


class _Csv(_Queried):
    def __init__(self, engine: Engine, path: Path, request: Wanted) -> None:
        super().__init__(engine, path, request)
        # DuckDB's sniffer may take bad rows for a title and skip them, so the header decides.
        lines = engine.rows(
            "SELECT * FROM read_csv(?, auto_detect = false, header = false, delim = ?, quote = '', "
            "escape = '', columns = {line: 'VARCHAR'}, strict_mode = false, encoding = ?, "
            f"buffer_size = 4194304) LIMIT {MOST_TITLE_ROWS}",
            [self.path, "\x01", request.encoding],
        )
        head = [f"{line or ''}\n" for (line,) in lines]
        headers = {d: find_header(_split(head, d), request.columns) for d in _DELIMITERS}
        delimiter, header = max(headers.items(), key=lambda found: found[1].rank)
        self.places, self._width = header.places(request.columns), len(header.names)
        self.is_padded = any(
            header.names[place] != header.names[place].strip() for place in self.places
        )
        self.is_padded &= not any(name != name.strip() for name in request.columns)
        self.has_decimal_commas = delimiter == ";"
        self.table = (
            "read_csv(?, auto_detect = false, header = true, skip = ?, delim = ?, quote = '\"', "
            "escape = '\"', columns = ?, encoding = ?)"
        )
        columns = {f"f{number}": "VARCHAR" for number in range(self._width)}
        self.parameters = [self.path, header.row, delimiter, columns, request.encoding]

    def is_blank(self) -> str:
        return f"trim(concat({', '.join(f'f{number}' for number in range(self._width))})) = ''"

    def distinct_rows(self) -> list[tuple[Cells, int]]:
        rows = super().distinct_rows()
        if any(not "".join(filter(None, cells)).strip() for cells, _ in rows):
            # Only now are the other columns read, to tell blank rows from missing labels.
            table, self.table = self.table, f"{self.table} WHERE NOT {self.is_blank()}"
            rows, self.table = super().distinct_rows(), table
        return rows


def _split(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    try:
        for row in csv.reader(lines, delimiter=delimiter):
            yield [cell.strip('" ') if cell.startswith(' "') else cell for cell in row]
    except csv.Error:  # a field too long for a header
        return


class _Json(_Queried):
    def __init__(self, engine: Engine, path: Path, request: Wanted) -> None:
        super().__init__(engine, path, request)
        layout = "auto" if format_of(path) == ".json" else "newline_delimited"
        records = engine.rows(
            "SELECT json_keys(#1) FROM read_json_objects(?, format = ?) LIMIT 1000",
            [self.path, layout],
        )
        names = list(dict.fromkeys(key for (keys,) in records for key in keys or ()))
        keys = [
            names[place] for place in find_header([names], request.columns).places(request.columns)
        ]
        columns = dict.fromkeys(keys, "VARCHAR")
        self.places = [list(columns).index(key) for key in keys]
        self.table, self.parameters = (
            "read_json(?, format = ?, columns = ?)",
            [self.path, layout, columns],
        )


class _Parquet(_Queried):
    def __init__(self, engine: Engine, path: Path, request: Wanted) -> None:
        super().__init__(engine, path, request)
        self.table, self.parameters = "read_parquet(?)", [self.path]
        described = engine.rows(f"DESCRIBE SELECT * FROM {self.table}", self.parameters)
        self.places = find_header([[row[0] for row in described]], request.columns).places(
            request.columns
        )
        self._floats = [described[place][1] in ("FLOAT", "DOUBLE") for place in self.places]
        for name, kind, *_ in (described[place] for place in self.places):
            if kind.endswith(("]", ")")) and not kind.startswith(("DECIMAL", "ENUM")):
                raise ValueError(
                    f"its column {name!r} holds {kind}, not labels; for scores see from_data"
                )

    def distinct_rows(self) -> list[tuple[Cells, int]]:
        self._spelt: dict[Cells, Cells] = {}
        rows = []
        for cells, count in super().distinct_rows():
            pairs = zip(cells, self._floats, strict=True)
            read = tuple(
                None if is_float and cell in ("nan", "-nan") else cell for cell, is_float in pairs
            )
            self._spelt[read] = cells
            rows.append((read, count))
        return rows

    def place_of(self, cells: Cells) -> Message:
        return super().place_of(self._spelt[cells])


class _Workbook(Source):
    def __init__(self, path: Path, request: Wanted) -> None:
        calamine = _extra("python_calamine")
        try:
            with calamine.CalamineWorkbook.from_path(path) as book:
                if request.sheet not in (None, *book.sheet_names):
                    raise ValueError(
                        f"it has no sheet {request.sheet!r}; its sheets are {book.sheet_names}"
                    )
                names = book.sheet_names if request.sheet is None else [request.sheet]
                self._sheets = {name: book.get_sheet_by_name(name) for name in names}
        except calamine.CalamineError as error:
            raise ValueError(f"it is not a workbook that can be read ({error})") from None
        headers = {name: find_header(self._rows(name), request.columns) for name in self._sheets}
        self._name = max(headers, key=lambda name: headers[name].rank)
        self._header: Header = headers[self._name]
        self._places = self._header.places(request.columns)
        if len(fitting := [name for name, header in headers.items() if all(header.found)]) > 1:
            raise ValueError(
                f"its sheets {fitting} all have these columns" + advice("; give {}", "sheet=")
            )

    def _rows(self, name: str) -> Iterator[list[str]]:
        sheet = self._sheets[name]
        for row in sheet.iter_rows() if sheet.height else ():
            yield [str(cell).removesuffix(" 00:00:00") for cell in row]

    def _records(self) -> Iterator[tuple[int, Cells]]:
        for number, row in enumerate(self._rows(self._name)):
            if number > self._header.row and "".join(row).strip():
                yield number, tuple(row[place] or None for place in self._places)

    def distinct_rows(self) -> list[tuple[Cells, int]]:
        return list(Counter(cells for _, cells in self._records()).items())

    def place_of(self, cells: Cells) -> Message:
        number = next(number for number, other in self._records() if other == cells)
        return row_named(number + 1, f"row {number + 1:,} of sheet {self._name!r}")

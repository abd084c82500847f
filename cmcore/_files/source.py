"""What each format gives: a table for DuckDB, and for each wanted column its cells in SQL.

Users' names and paths are only ever the parameters of a query.
"""

from __future__ import annotations

import contextlib
import glob
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from cmcore._core.errors import FileRow
from cmcore._core.options import nearest
from cmcore._files.paths import FileOptions, extra, opened_as_text

_PAUSE = 0.1  # seconds; on Windows, Ctrl-C is seen only between waits

MOST_TITLE_ROWS = 100


class Engine:
    def __init__(self) -> None:
        self._duckdb, self._folder = extra("duckdb"), tempfile.TemporaryDirectory(prefix="cmcore-")
        self.folder, self._values = Path(self._folder.name), dict[str, Any]()
        self.show_share_done: Callable[[float], object] = lambda share: None  # of a query
        self._worker = futures.ThreadPoolExecutor(1)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._connection = self._duckdb.connect(
            config=offline | {"temp_directory": self._folder.name}
        )
        self._connection.execute(
            "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
        )

    def bind(self, value: Any) -> str:
        """What stands for the value in any later query."""
        self._values[name := f"v{len(self._values)}"] = value
        return f"${name}"

    def bind_path(self, path: Path) -> str:
        return self.bind(glob.escape(str(path.resolve())))

    def rows(self, query: str) -> list[Any]:
        return list(self._run(query, "fetchall"))

    def columns(self, query: str) -> list[Any]:
        """As NumPy arrays."""
        return list(self._run(query, "fetchnumpy").values())

    def _run(self, query: str, fetch: str) -> Any:
        values = {name: self._values[name] for name in re.findall(r"\$(v\d+)", query)}
        # On Ctrl-C in its own thread, DuckDB may wait for its other threads without stopping them.
        running = self._worker.submit(
            lambda: getattr(self._connection.execute(query, values), fetch)()
        )
        try:
            while not running.done():
                futures.wait([running], _PAUSE)
                self.show_share_done(max(self._connection.query_progress(), 0) / 100)
            return running.result()
        except (self._duckdb.Error, RuntimeError) as error:
            raise ValueError(str(error).partition("\n")[0]) from None
        finally:
            self._stop(running)

    def _stop(self, running: futures.Future[Any]) -> None:
        while not running.done():
            self._connection.interrupt()
            futures.wait([running], _PAUSE)

    def close(self) -> None:
        self._connection.interrupt()
        self._worker.shutdown()
        self._connection.close()
        self._folder.cleanup()


class Cell(NamedTuple):
    sql: str
    # Text that has no type, as in CSV; typed text; a number; a value of JSON; or read already.
    form: Literal["untyped", "string", "number", "json", "ready"]
    text: str | None = None  # as it was written, if it has been read already

    def as_text(self) -> str:
        return f"({self.sql} ->> '$')" if self.form == "json" else f"{self.sql}::VARCHAR"


class Source:
    table: str  # as it follows FROM
    names: Sequence[str]
    cells: list[Cell]
    numbering = "row_number() OVER ()"
    is_padded = False  # whether spaces around its cells are only layout
    has_decimal_commas = False

    def __init__(
        self,
        engine: Engine,
        path: Path,
        wanted: Sequence[str],
        keys: Mapping[str, str | None],
        options: FileOptions,
    ) -> None:
        """`keys` are those of the file's folders, which serve for columns that it lacks."""
        self.engine, self.path, self.options = engine, path, options
        self.size, self._keys = path.stat().st_size, list(keys)
        self.open([name for name in wanted if not columns_named(name, list(keys))] or wanted)
        self.cells = []
        for name in wanted:
            if columns_named(name, self.names):
                self.cells.append(self.cell(place_of_column(name, self.names)))
            elif found := columns_named(name, list(keys)):
                value = engine.bind(list(keys.values())[found[0]])
                self.cells.append(Cell(f"{value}::VARCHAR", "untyped"))
            else:
                self.cells.append(self._item(name))

    def _item(self, name: str) -> Cell:
        """What a path such as resps.0 finds in a column of lists, which may be written as text."""
        column, path = self._list_in(name)
        cell = self.cell(place_of_column(column, self.names))
        text = cell.as_text()
        with_commas = (  # which NumPy leaves out
            rf"CASE WHEN regexp_full_match({text}, '\[[-+\d.e\s]*\]') "
            rf"THEN regexp_replace({text}, '([\d.])\s+([-\d])', '\1,\2', 'g') ELSE {text} END"
        )
        items = f"coalesce(TRY_CAST({text} AS JSON), to_json(TRY_CAST({with_commas} AS VARCHAR[])))"
        pointer = "".join(f"/{as_pointer(part)}" for part in path)
        return Cell(f"json_extract({items}, {self.engine.bind(pointer)})", "json")

    def _list_in(self, name: str) -> tuple[str, list[str]]:
        """A column, and a path in it that starts with a position; or else the name as it is."""
        parts = name.split(".")
        for end in range(len(parts) - 1, 0, -1):
            column = ".".join(parts[:end])
            if columns_named(column, self.names):  # whose fields, if it is an object, are known
                return (column, parts[end:]) if parts[end].isdecimal() else (name, [])
        return name, []

    def open(self, wanted: Sequence[str]) -> None:
        """Sets `names` and `table`."""
        raise NotImplementedError

    def has(self, name: str) -> bool:
        return bool(columns_named(self._list_in(name)[0], [*self.names, *self._keys]))

    def cell(self, place: int) -> Cell:
        return Cell(f"#{place + 1}", "untyped")

    def blank(self) -> str:
        """Whether a row is only layout."""
        return "false"

    def check(self, rows: int, has_empty_rows: bool) -> None:
        """After all of `table` has been read, raises if that has lost any of the file's rows."""

    def place(self, path: Path, number: Any) -> FileRow:
        """Of the row with this value of `numbering`. `path` is the user's name for the file."""
        return FileRow(path, number, f"data row {number:,}")

    def text(self) -> contextlib.AbstractContextManager[IO[str]]:
        return opened_as_text(self.path, self.options.encoding)


def columns_named(name: str, names: Sequence[str]) -> list[int]:
    for key in (str, lambda x: " ".join(x.split()), lambda x: " ".join(x.casefold().split())):
        if found := [column for column, cell in enumerate(names) if key(cell) == key(name)]:
            return found
    return []


def as_pointer(key: str) -> str:
    """One step of a JSON pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def has_all(wanted: Sequence[str], names: Sequence[str]) -> bool:
    """A path into a list needs only that list."""
    lists = (re.sub(r"\.\d+(\..*)?$", "", name) for name in wanted)
    pairs = zip(wanted, lists, strict=True)
    return all(columns_named(name, names) or columns_named(x, names) for name, x in pairs)


def place_of_column(name: str, names: Sequence[str]) -> int:
    if len(found := columns_named(name, names)) > 1:
        raise ValueError(f"it has {len(found)} columns named {name!r}")
    if not found:
        raise ValueError(f"it has no column {name!r}{nearest(name, names)}; {listed(names)}")
    return found[0]


def listed(names: Sequence[str]) -> str:
    present = [repr(x[:60]) for x in names if x]
    shown = present if len(present) <= 50 else [*present[:50], "..."]
    return f"its columns are {', '.join(shown)}" if present else "it is empty"


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Of the rows that have several cells: how many have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((times, width) for width, times in widths.items()), default=(0, 1))


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first row with all the wanted names, or else the first that fills the table's width."""
    width = usual_width(rows)[1]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    most = max((n for n, row in zip(filled, rows, strict=True) if len(row) == width), default=0)
    is_full = [
        len(row) == width and n >= max(most - 1, min(most, 2))
        for n, row in zip(filled, rows, strict=True)
    ]
    for number, row in enumerate(rows if wanted else ()):
        if has_all(wanted, row):
            # A title with an open quotation mark runs on into the table, and is no row of it.
            above = [is_full[n] and "\n" not in rows[n][0] for n in range(number)]
            if width > 2 and any(above[-1:]):
                raise ValueError(
                    f"its header {list(row)[:8]} stands below {sum(above)} full rows, which would "
                    "not be counted; move the header to the top, or delete them"
                )
            return number
    return is_full.index(True) if any(is_full) else 0

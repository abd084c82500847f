"""What each format gives: a table for DuckDB, and for each wanted column its cells in SQL."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

from cmcore._io.tables.engine import Engine, EngineError
from cmcore._io.tables.headers import columns_named, place_of_column
from cmcore._model.errors import InputError
from cmcore._model.messages import Message, advice, row_named


class FileOptions(NamedTuple):
    encoding: str = "utf-8"
    sheet: str | None = None


class Cell(NamedTuple):
    sql: str
    # Text that has no type, as in CSV; typed text; a number; a value of JSON; or read already.
    form: Literal["untyped", "string", "number", "json", "ready"]
    text: str | None = None  # as it was written, if it has been read already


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
            if not columns_named(name, self.names) and (found := columns_named(name, list(keys))):
                self.cells.append(
                    Cell(f"{engine.bind(list(keys.values())[found[0]])}::VARCHAR", "untyped")
                )
            else:
                self.cells.append(self.cell(place_of_column(name, self.names)))

    def open(self, wanted: Sequence[str]) -> None:
        """Sets `names` and `table`."""
        raise NotImplementedError

    def has(self, name: str) -> bool:
        return bool(columns_named(name, [*self.names, *self._keys]))

    def cell(self, place: int) -> Cell:
        return Cell(f"#{place + 1}", "untyped")

    def blank(self) -> str:
        """Whether a row is only layout."""
        return "false"

    def mend(self, error: EngineError) -> None:
        """Changes `table` so that it may be read, or raises with the cause."""
        raise ValueError(error.gist)

    def is_whole(self, rows: int) -> bool:
        """Whether so many rows are all that the file has. If not, it has changed `table`."""
        return True

    def row_words(self, number: int) -> Message:
        return row_named(number, f"data row {number:,}")

    def text(self) -> contextlib.AbstractContextManager[IO[str]]:
        return opened_as_text(self.path, self.options.encoding)

    @property
    def is_utf_8(self) -> bool:
        return self.options.encoding == "utf-8"


@contextlib.contextmanager
def opened_as_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """In the user's encoding, and with every line ending alike."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise ValueError(not_in(encoding)) from None


def file_options(encoding: str, sheet: str | None) -> FileOptions:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Python has no text encoding {encoding!r}") from None
    return FileOptions(codecs.lookup(encoding).name, sheet)


def not_in(encoding: str) -> Message:
    windows, wide = (advice("{}", f'encoding="{x}"', x) for x in ("cp1252", "utf-16"))
    return (
        f"it is not in {encoding}; give the encoding that it has, such as "
        + windows
        + " for Western Windows, or "
        + wide
        + " for Excel's Unicode text"
    )

"""What each format gives: a table for DuckDB, and for each wanted column its cells in SQL."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

from cmcore._io.tables.engine import Engine, EngineError
from cmcore._io.tables.headers import columns_named, place_of_column
from cmcore._model.messages import Message, advice, row_named


class FileOptions(NamedTuple):
    encoding: str = "utf-8"
    sheet: str | None = None


class Cell(NamedTuple):
    sql: str
    # Text that has no type, as in CSV; typed text; a number; or a value of JSON.
    form: Literal["untyped", "string", "number", "json"]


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

    def cell(self, place: int) -> Cell:
        return Cell(f"#{place + 1}", "untyped")

    def blank(self) -> str:
        """Whether a row is only layout."""
        return "false"

    def mend(self, error: EngineError) -> None:
        """Changes `table` so that it may be read, or raises with the cause."""
        raise ValueError(str(error).partition("Error: ")[2].partition("\n")[0].strip() or error)

    def is_whole(self, rows: int) -> bool:
        """Whether so many rows are all that the file has. If not, it has changed `table`."""
        return True

    def row_words(self, number: int) -> Message:
        return row_named(number, f"data row {number:,}")

    @contextlib.contextmanager
    def text(self) -> Iterator[IO[str]]:
        """In the user's encoding, and with every line ending alike."""
        encoding = self.options.encoding
        try:
            with self.path.open(encoding="utf-8-sig" if self.is_utf_8 else encoding) as file:
                yield file
        except UnicodeError:
            raise ValueError(not_in(encoding)) from None

    @property
    def is_utf_8(self) -> bool:
        return self.options.encoding == "utf-8"


def not_in(encoding: str) -> Message:
    windows, wide = (advice("{}", f'encoding="{x}"', x) for x in ("cp1252", "utf-16"))
    return (
        f"it is not in {encoding}; give the encoding that it has, such as "
        + windows
        + " for Western Windows, or "
        + wide
        + " for Excel's Unicode text"
    )

"""Users' files as distinct rows with their counts."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cmcore._io.paths import readable
from cmcore._io.sources import MOST_DISTINCT_ROWS, Cells, Engine, Source, Wanted, open_source
from cmcore._model.errors import InputError
from cmcore._model.messages import Message, file_named, message_of


class FileRow(NamedTuple):
    texts: Cells  # without layout; None for an empty cell
    repeats: int
    path: Path
    as_found: Cells


class Predictions:
    """`progress` can be asked from another thread."""

    def __init__(self, paths: Sequence[Path], request: Wanted) -> None:
        self._paths, self._request = paths, request
        self._engine: Engine | None = None
        self._done = 0

    @contextlib.contextmanager
    def _opened(self, path: Path, engine: Engine) -> Iterator[Source]:
        try:
            with readable(path) as file:
                yield open_source(engine, file, self._request)
        except ValueError as error:
            raise InputError("cannot read " + file_named(path) + ": " + message_of(error)) from None

    def rows(self) -> list[FileRow]:
        rows: list[FileRow] = []
        with contextlib.closing(Engine()) as engine:
            self._engine = engine
            try:
                for done, path in enumerate(self._paths):
                    self._done = done
                    with self._opened(path, engine) as source:
                        found = source.distinct_rows()
                        if len(found) > MOST_DISTINCT_ROWS:
                            raise ValueError(
                                f"it has over {MOST_DISTINCT_ROWS:,} distinct rows, which is the "
                                "limit, so a column holds ids or probabilities, not classes"
                            )
                        rows += [
                            FileRow(_tidied(cells, source), n, path, cells) for cells, n in found
                        ]
            finally:
                self._engine = None
        for row in rows:
            if row.texts == tuple(self._request.columns):
                raise InputError(self.place_of(row) + ": the header is repeated among the data")
        return rows

    def progress(self) -> float:
        engine = self._engine
        return (self._done + (0 if engine is None else engine.percent_done() / 100)) / len(
            self._paths
        )

    def place_of(self, row: FileRow) -> Message:
        with contextlib.closing(Engine()) as engine, self._opened(row.path, engine) as source:
            source.distinct_rows()
            return file_named(row.path) + ", " + source.place_of(row.as_found)


def _tidied(cells: Cells, source: Source) -> Cells:
    def tidy(text: str | None) -> str | None:
        if text is None or not text.strip():
            return None
        text = text.strip() if source.is_padded else text
        if source.has_decimal_commas and re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", text):
            return text.replace(",", ".")
        return text

    return tuple(map(tidy, cells))

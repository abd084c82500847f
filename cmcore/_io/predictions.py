"""Users' files as distinct rows with their counts, in which a cell's text has become a label."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

from cmcore._io.paths import readable
from cmcore._io.sources import MOST_DISTINCT_ROWS, Cells, Engine, Request, Source, open_source
from cmcore._model.errors import warn
from cmcore._model.labels import number_in

_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|-?inf(inity)?|#.*", re.IGNORECASE)


class Row(NamedTuple):
    texts: Cells  # without layout; None for an empty cell
    repeats: int
    path: Path
    as_found: Cells


class Predictions:
    """`progress` can be asked from another thread."""

    def __init__(self, paths: Sequence[Path], request: Request) -> None:
        self._paths, self._request = paths, request
        self._engine: Engine | None = None
        self._done = 0

    @contextlib.contextmanager
    def _opened(self, path: Path, engine: Engine) -> Iterator[Source]:
        try:
            with readable(path) as file:
                yield open_source(engine, file, self._request)
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from None

    def rows(self) -> list[Row]:
        rows: list[Row] = []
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
                        rows += [Row(_tidied(cells, source), n, path, cells) for cells, n in found]
            finally:
                self._engine = None
        for row in rows:
            if row.texts == tuple(self._request.columns):
                raise ValueError(f"{self.place_of(row)}: the header is repeated among the data")
        return rows

    def progress(self) -> float:
        engine = self._engine
        return (self._done + (0 if engine is None else engine.percent_done() / 100)) / len(
            self._paths
        )

    def place_of(self, row: Row) -> str:
        with contextlib.closing(Engine()) as engine, self._opened(row.path, engine) as source:
            source.distinct_rows()
            return f"{row.path}, {source.place_of(row.as_found)}"


def _tidied(cells: Cells, source: Source) -> Cells:
    def tidy(text: str | None) -> str | None:
        if text is None or not text.strip():
            return None
        text = text.strip() if source.is_padded else text
        if source.has_decimal_commas and re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", text):
            return text.replace(",", ".")
        return text

    return tuple(map(tidy, cells))


def label_reader(texts: Set[str | None], names: Sequence[str]) -> Callable[[str | None], Any]:
    """From the texts of columns that share their labels. A number is one however it is written."""
    spelt = {text for text in texts if text is not None and text not in names}
    plain = {str(number_in(text)) if number_in(text) is not None else text for text in spelt}
    if {x.lower() for x in plain} <= _TRUTHS.keys() and len(plain) > len(
        {_TRUTHS[x.lower()] for x in plain}
    ):
        return lambda text: (
            text if text not in spelt else _TRUTHS.get(str(text).lower(), number_in(str(text)))
        )

    words = {text for text in spelt if number_in(text.strip()) is None}
    if words and len(words) < len(spelt) and all(map(_NO_NUMBER.fullmatch, words)):
        warn(
            f"{min(words)!r} stands among numbers and is read as a label; only an empty cell is "
            f"missing"
        )

    def read(text: str | None) -> Any:
        number = None if text not in spelt else number_in(str(text).strip())
        if number is None:
            return text
        return str(number) if str(number) in names else number

    return read

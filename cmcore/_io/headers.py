"""Finds a table's header below any title, by the names of the columns that are wanted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_TITLE_ROWS = 100


class Header(NamedTuple):
    row: int
    names: Sequence[str]
    found: list[list[int]]  # for each wanted name, the columns that have it

    @property
    def rank(self) -> tuple[int, int, int]:
        matches, width = sum(map(bool, self.found)), sum(map(bool, self.names))
        return matches, 0 if matches else width, -self.row

    def places(self, wanted: Sequence[str]) -> list[int]:
        for name, columns in zip(wanted, self.found, strict=True):
            if len(columns) > 1:
                raise ValueError(f"it has {len(columns)} columns named {name!r}")
            if not columns:
                present = [repr(x[:60]) for x in self.names if x]
                listed = ", ".join(present[:50] + ["..."] * (len(present) > 50))
                raise ValueError(
                    f"it has no column {name!r}; "
                    + (f"its columns are {listed}" if listed else "it is empty")
                )
        return [columns[0] for columns in self.found]


def find_header(rows: Iterable[Sequence[str]], wanted: Sequence[str]) -> Header:
    """The first row that has the most of the wanted names."""
    headers = [
        Header(number, row, [_columns_named(name, row) for name in wanted])
        for number, row in zip(range(MOST_TITLE_ROWS), rows, strict=False)
    ]
    return max(headers, key=lambda header: header.rank, default=Header(0, [], [[] for _ in wanted]))


def _columns_named(name: str, row: Sequence[str]) -> list[int]:
    for key in (str, str.strip, lambda text: text.strip().casefold()):
        if found := [column for column, cell in enumerate(row) if key(cell) == key(name)]:
            return found
    return []

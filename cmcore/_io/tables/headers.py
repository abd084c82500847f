"""Finds the wanted columns among a table's names, and its header below any title."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from cmcore._model.options import nearest

MOST_TITLE_ROWS = 100


def columns_named(name: str, names: Sequence[str]) -> list[int]:
    for key in (
        str,
        lambda text: " ".join(text.split()),
        lambda text: " ".join(text.casefold().split()),
    ):
        if found := [column for column, cell in enumerate(names) if key(cell) == key(name)]:
            return found
    return []


def has_all(wanted: Sequence[str], names: Sequence[str]) -> bool:
    return all(columns_named(name, names) for name in wanted)


def place_of_column(name: str, names: Sequence[str]) -> int:
    if len(found := columns_named(name, names)) > 1:
        raise ValueError(f"it has {len(found)} columns named {name!r}")
    if not found:
        raise ValueError(f"it has no column {name!r}{nearest(name, names)}; {listed(names)}")
    return found[0]


def listed(names: Sequence[str]) -> str:
    present = [repr(x[:60]) for x in names if x]
    return (
        f"its columns are {', '.join(present[:50] + ['...'] * (len(present) > 50))}"
        if present
        else "it is empty"
    )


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

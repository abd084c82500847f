"""The tags in a file's cell: a list as JSON or Python writes it, or words between separators."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from cmcore._model.messages import advice

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+\.?0?"""
_ITEMS = re.compile(rf"\s*(?:(?:{_ITEM})(?:\s*,\s*|\s+|$))*")
_BRACKETS = ("[]", "{}", "()")


class UnclearTagsError(ValueError):
    """With the cell and the cause."""


def tags_in_cells(
    cells: Sequence[str], has_labels: bool
) -> tuple[dict[str, list[Any] | None], int | None]:
    """Each cell's tags, or None where they are missing. Cells are as in `cell_texts.py`.

    If all are rows of 0 and 1, the tags are the positions of the ones, and it gives their width.
    """
    texts = {cell: cell[1:].strip().replace("set()", "[]") for cell in cells if cell}
    listed = {cell for cell, text in texts.items() if text[:1] + text[-1:] in _BRACKETS}
    plain = {cell: text for cell, text in texts.items() if cell not in listed}
    marks = {mark: cell for cell, text in plain.items() for mark in ",;|" if mark in text}
    if len(marks) > 1:
        cause = f"{' and '.join(map(repr, sorted(marks)))} could each separate tags; use lists"
        raise UnclearTagsError(max(marks.values()), cause)
    separator = next(iter(marks), ",")
    tags: dict[str, Any] = {cell: _of_list(cell, texts[cell]) for cell in listed}
    for cell, text in plain.items():
        tags[cell] = [tag for part in text.split(separator) if (tag := part.strip())]
    alone = set(plain.values())
    joined = [cell for cell, text in plain.items() if " " in text and set(text.split()) & alone]
    if joined and not (marks or has_labels):
        cause = f"{texts[joined[0]]!r} may be one tag or several; put commas between tags"
        raise UnclearTagsError(joined[0], cause + advice(", or give {}", "labels=[...]"))
    widths = {len(own) for own in tags.values()}
    is_binary = all(str(tag) in ("0", "1") for own in tags.values() for tag in own)
    width = None
    if is_binary and len(widths) == 1 and any(len(set(own)) < len(own) for own in tags.values()):
        width = widths.pop()
        tags = {cell: [i for i, x in enumerate(own) if str(x) == "1"] for cell, own in tags.items()}
    # Where no cell is a list, an empty one is the only way to say that there are no tags.
    return tags | ({"": None if listed or width else []} if "" in cells else {}), width


def _of_list(cell: str, text: str) -> list[Any]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        items = None
        if _ITEMS.fullmatch(inner := text[1:-1]):
            items = [_literal(cell, item) for item in re.findall(_ITEM, inner)]
    is_sound = isinstance(items, list) and all(
        isinstance(x, (str, int)) or (isinstance(x, float) and x.is_integer()) for x in items
    )
    if not is_sound:
        raise UnclearTagsError(cell, f"{text[:60]!r} is not a list of names or whole numbers")
    return [x if isinstance(x, str) else int(x) for x in items]


def _literal(cell: str, item: str) -> Any:
    try:
        return ast.literal_eval(item)
    except (ValueError, SyntaxError):
        raise UnclearTagsError(cell, f"{item[:60]!r} is not a name or a whole number") from None

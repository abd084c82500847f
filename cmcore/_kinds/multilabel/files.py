"""Columns that hold a list of tags for each sample, as multilabel counts.

A cell is a list as JSON or Python writes it, or words between separators.
"""

from __future__ import annotations

import ast
import functools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.classes import as_number_if_spelt, parse_classes
from cmcore._core.errors import FileRow, Hint, InputError, InvalidLabelError
from cmcore._core.kind import Options
from cmcore._core.samples import check_room
from cmcore._data.discovery import find_labels
from cmcore._data.from_data import with_groups
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded
from cmcore._engine.shapes import Batch
from cmcore._files.batches import counts_of, groups_of, ids_of, read_rows
from cmcore._files.tables import FileRows, Tables
from cmcore._kinds.multilabel.kind import tags_from_data

_MOST_FOUND = 2**15
_SIDES = ("pred", "true")

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+\.?0?"""
_ITEMS = re.compile(rf"\s*(?:(?:{_ITEM})(?:\s*,\s*|\s+|$))*")
_BRACKETS = ("[]", "{}", "()")


class TagCells:
    """The tags in some columns of a file. It gives `options` the labels."""

    def __init__(
        self, tables: Tables, rows: FileRows, roles: Sequence[str], options: Options
    ) -> None:
        sides = [rows.columns[role] for role in roles]
        has_labels = options.get("labels") is not None or options.get("num_labels") is not None

        def place_of(cell: str) -> FileRow:
            is_it = [x.translate(np.array([c == cell for c in x.categories], bool)) for x in sides]
            return tables.place_of(rows, int(np.argmax(np.any(is_it, axis=0))))

        try:
            tags, width = tags_in_cells([x for side in sides for x in side.categories], has_labels)
        except UnclearTagsError as error:
            raise place_of(error.args[0]).error(*error.args[1:]) from None
        positions = _positions(tags, width, options)
        self._size, self.are_found = options["num_labels"], not has_labels and width is None
        self._listed: dict[str, list[int] | None] = {}
        for cell, own in tags.items():
            strays = [tag for tag in own or () if tag not in positions]
            if (own is None or strays) and options.get("on_invalid") != "skip":
                cause = "tags are missing; [] means none"
                if strays:
                    cause = f"the tag {strays[0]!r} is not among the labels"
                raise place_of(cell).error(cause, kind=InvalidLabelError)
            self._listed[cell] = None if own is None or strays else [positions[tag] for tag in own]
        for role, side in zip(roles, sides, strict=True):
            if side.categories == [""] and not has_labels:
                raise InputError(
                    f"the column {tables.wanted[role].name!r} is empty in every row",
                    Hint("; if no sample has a tag there, give {}", "labels=[...]"),
                )

    def indicators(self, side: Coded, part: Any = slice(None)) -> HostArray:
        used, places = np.unique(side.codes[part], return_inverse=True)
        table = np.zeros((used.size, self._size), np.int8)
        for row, code in zip(table, used.tolist(), strict=True):
            own = self._listed[side.categories[code]]
            if own is None:
                row[:] = -1  # which is invalid
            else:
                row[own] = 1
        return table[places]


def count_tags(tables: Tables, given: Options) -> Holder:
    rows = read_rows(tables, given, are_classes=False)
    options = {name: x for name, x in given.items() if name != "multilabel"}
    tags, sides = TagCells(tables, rows, _SIDES, options), [rows.columns[x] for x in _SIDES]
    ids, counts = ids_of(tables, rows), counts_of(tables, rows)
    group, later = with_groups(groups_of(tables, rows, options), options)

    order = np.arange(counts.size)
    if ids is None and options.get("keep_samples"):
        check_room(int(counts.sum()))
        order = np.repeat(order, counts.astype(np.int64))

    def counted(start: int) -> Holder:
        part = order[start : start + step]
        own = group and replace(group, codes=group.codes[part])
        batch = Batch(tags.indicators(sides[0], part), tags.indicators(sides[1], part), group=own)
        if ids is not None:
            return tags_from_data(batch, options | {"class_axis": 1}, ids=ids[part])
        repeats = None if options.get("keep_samples") else counts[part]
        return tags_from_data(batch, options | {"class_axis": 1}, counts=repeats)

    step = max(limits.TAGS_AT_ONCE // options["num_labels"], 1)
    holder = functools.reduce(Holder.plus, map(counted, range(0, max(order.size, 1), step)))
    return holder.copy(**later, class_axis=None, is_found=tags.are_found)


def _positions(
    tags: dict[str, list[Any] | None], width: int | None, options: Options
) -> dict[Any, int]:
    """Of each tag. It gives `options` the labels. With a `width`, tags are positions already."""
    found = {tag for own in tags.values() for tag in own or ()}
    if options.get("labels") is None and options.get("num_labels") is None and width is None:
        if not 0 < len(found) <= _MOST_FOUND:
            raise InputError(f"the files hold {len(found):,} distinct tags; give the labels")
        options["labels"] = find_labels(np.fromiter(found, object), "labels")[1]
    labels = parse_classes(options.get("num_labels") or width, options.get("labels"), "num_labels")
    options |= {"num_labels": labels.size, "labels": labels.as_argument()}
    spellings = [
        labels.values or range(labels.size),
        map(as_number_if_spelt, labels.distinct_labels()),
    ]
    known = {x: place for listed in spellings for place, x in enumerate(listed)}
    if width is not None:
        return {place: place for place in range(labels.size)}
    return {tag: known[key] for tag in found if (key := as_number_if_spelt(tag)) in known}


class UnclearTagsError(ValueError):
    """With the cell and the cause."""


def tags_in_cells(
    cells: Sequence[str], has_labels: bool
) -> tuple[dict[str, list[Any] | None], int | None]:
    """Each cell's tags, or None where they are missing. Cells are as in `_files/cells.py`.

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
        raise UnclearTagsError(joined[0], cause, Hint(", or give {}", "labels=[...]"))
    widths = {len(own) for own in tags.values()}
    is_binary = all(str(tag) in ("0", "1") for own in tags.values() for tag in own)
    width = None
    if is_binary and len(widths) == 1 and any(len(set(own)) < len(own) for own in tags.values()):
        width = widths.pop()
        tags = {cell: [i for i, x in enumerate(own) if str(x) == "1"] for cell, own in tags.items()}
    # Where no cell is a list, an empty one is the only way to say that there are no tags.
    if "" in cells:
        tags[""] = None if listed or width else []
    return tags, width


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

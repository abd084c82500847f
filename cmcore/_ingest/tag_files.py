"""Columns that hold a list of tags for each sample, as multilabel counts."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._counting.holder import Holder
from cmcore._ingest.files import counts_of, groups_of, ids_of, read_rows
from cmcore._ingest.from_data import holder_from_data, with_groups
from cmcore._io.tables.rows import Tables
from cmcore._meaning.discovery import find_labels
from cmcore._meaning.tag_texts import UnclearTagsError, tags_in_cells
from cmcore._model.classes import parse_classes
from cmcore._model.errors import InputError, InvalidLabelError
from cmcore._model.kinds import MULTILABEL
from cmcore._model.labels import as_number_if_spelt
from cmcore._model.messages import advice
from cmcore._model.presets import Options
from cmcore._model.samples import check_room

_ENTRIES_AT_ONCE = 2**23
_MOST_FOUND = 2**15
_SIDES = ("pred", "true")


def count_tags(tables: Tables, given: Options) -> Holder:
    rows, options = read_rows(tables, given, are_classes=False), dict(given)
    sides = [rows.columns[role] for role in _SIDES]
    has_labels = options.get("labels") is not None or options.get("num_labels") is not None

    def fault(cell: str, cause: str) -> Any:
        is_it = [x.translate(np.array([c == cell for c in x.categories], bool)) for x in sides]
        return tables.place_of(rows, int(np.argmax(is_it[0] | is_it[1]))) + ": " + cause

    try:
        tags, width = tags_in_cells([x for side in sides for x in side.categories], has_labels)
    except UnclearTagsError as error:
        raise InputError(fault(*error.args)) from None
    positions = _positions(tags, width, options)
    listed: dict[str, list[int] | None] = {}
    for cell, own in tags.items():
        strays = [tag for tag in own or () if tag not in positions]
        if (own is None or strays) and options.get("on_invalid") != "skip":
            cause = (
                f"the tag {strays[0]!r} is not among the labels"
                if strays
                else "tags are missing; [] means none"
            )
            raise InvalidLabelError(fault(cell, cause))
        listed[cell] = None if own is None or strays else [positions[tag] for tag in own]
    for role, side in zip(_SIDES, sides, strict=True):
        if side.categories == [""] and not has_labels:
            raise InputError(
                f"the column {tables.wanted[role].name!r} is empty in every row"
                + advice("; if no sample has a tag there, give {}", "labels=[...]")
            )

    size, ids, counts = options["num_labels"], ids_of(tables, rows), counts_of(tables, rows)
    group, later = with_groups(groups_of(tables, rows, options), options)

    order = np.arange(counts.size)
    if ids is None and options.get("keep_samples"):
        check_room(int(counts.sum()))
        order = np.repeat(order, counts.astype(np.int64))

    def indicators(side: Any, part: Any) -> Any:
        used, places = np.unique(side.codes[part], return_inverse=True)
        table = np.zeros((used.size, size), np.int8)
        for row, code in zip(table, used.tolist(), strict=True):
            own = listed[side.categories[code]]
            row[slice(None) if own is None else own] = -1 if own is None else 1
        return table[places]

    def counted(start: int) -> Holder:
        part = order[start : start + step]
        own = group and replace(group, codes=group.codes[part])
        batch = *(indicators(side, part) for side in sides), None, None, own
        kept = (
            ids if ids is None else ids[part],
            None if ids is not None or options.get("keep_samples") else counts[part],
        )
        return holder_from_data(MULTILABEL, batch, options | {"class_axis": 1}, *kept)

    step = max(_ENTRIES_AT_ONCE // size, 1)
    holder = functools.reduce(Holder.plus, map(counted, range(0, max(order.size, 1), step)))
    return holder.copy(**later, class_axis=None, is_found=not has_labels and width is None)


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

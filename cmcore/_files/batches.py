"""The rows of users' files as a batch, and its counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes, is_word, number_in, parse_classes, truth_of
from cmcore._core.errors import Hint, InputError, InvalidLabelError
from cmcore._core.kind import Options
from cmcore._core.options import one_or_several
from cmcore._core.samples import TEXT, check_room
from cmcore._core.thresholds import SAYING_THE_TYPE
from cmcore._data.columns import Frame
from cmcore._data.crossing import crossed
from cmcore._data.discovery import check_not_ids, check_not_scores
from cmcore._engine.host_values import Coded
from cmcore._engine.shapes import PREDS, TARGETS, Batch
from cmcore._files.cells import UNCLEAR_COMMA, check_are_classes, label_reader
from cmcore._files.tables import HEAD_ROWS, FileRows, Tables

_FEW_CLASSES = 100
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-\d+)?")


class FileBatch(NamedTuple):
    """Each further model's rows follow the first's."""

    tables: Tables
    rows: FileRows
    operands: Batch
    counts: HostArray


def ids_of(tables: Tables, rows: FileRows) -> HostArray | None:
    ids: HostArray | None = rows.columns.get("id")
    if ids is not None and ids.dtype == TEXT and (is_empty := ids == "").any():
        raise tables.place_of(rows, int(is_empty.argmax())).error("the id is missing")
    return ids


def read_rows(
    tables: Tables,
    options: Options,
    are_classes: bool = True,
    count_head: Callable[[FileRows], None] | None = None,
) -> FileRows:
    """What cannot be classes is refused before Python has seen much of it.

    `count_head` gets the first rows if they have far too many labels, to raise the usual error.
    """
    with tables.source(0) as source:
        cells = dict(zip(tables.wanted, source.cells, strict=True))
    if any(cells[role] == cells["true"] for role in tables.roles("pred") + tables.roles("score")):
        raise InputError(
            f"the column {tables.wanted['true'].name!r} cannot be both the predictions and "
            "the truth",
            Hint("; if the truth is in another file, give that as {}", "truth="),
        )
    sides = {x: PREDS for x in tables.roles("pred") if tables.wanted[x].form == "label"}
    sides = {"true": TARGETS} | (sides if options.get("catch_all") is None else {})
    if are_classes and (head := tables.head()) is not None:
        _check_not_lists(tables, head)
        if (given := given_classes(options)) is None:
            _screen(head, sides, options)
        elif count_head is not None and options.get("on_invalid") != "skip":
            labels = max(len(head.columns[role].categories) for role in sides)
            if labels > given.size + _FEW_CLASSES:
                count_head(head)
    samples, size = tables.load()
    if "id" in cells:
        check_room(samples)
    is_found = given_classes(options) is None and options.get("ignore_index") is None
    if are_classes and size > HEAD_ROWS and is_found and "count" not in cells:
        check_not_ids(
            dict(zip(sides.values(), tables.distinct_values(list(sides)), strict=True)), samples
        )
    if size > limits.MAX_DISTINCT_ROWS and "id" not in cells:
        raise InputError(
            f"the files have {size:,} distinct rows, and the limit is {limits.MAX_DISTINCT_ROWS:,}"
        )
    return tables.fetch()


def _screen(head: FileRows, sides: Mapping[str, int], options: Options) -> None:
    """Only for what no later row could make right. A file may be sorted by its classes."""
    truth = head.columns["true"]
    ignored = {str(x) for x in one_or_several(options.get("ignore_index") or ())}
    is_kept = truth.translate(
        np.array([bool(x) and x[1:] not in ignored for x in truth.categories], bool)
    )
    seen = {role: np.unique(head.columns[role].codes[is_kept]).tolist() for role in sides}
    for role, side in sides.items():
        texts = (head.columns[role].categories[code][1:].strip() for code in seen[role][:1000])
        check_not_scores(
            ("preds", "targets")[side], [float(x) for x in texts if _FRACTION.fullmatch(x)]
        )
    sizes, samples = sorted(map(len, seen.values())), int(head.counts[is_kept].sum())
    is_lopsided = sizes[0] <= _FEW_CLASSES and sizes[-1] > 0.9 * samples > HEAD_ROWS / 2
    if is_lopsided and "count" not in head.columns:
        check_not_ids(
            {side: len(seen[role]) for role, side in sides.items()}, samples, "the first "
        )


def given_classes(options: Options) -> Classes | None:
    count, labels = options.get("num_classes"), options.get("labels")
    return None if count is None and labels is None else parse_classes(count, labels, "num_classes")


def batch_of(tables: Tables, rows: FileRows, options: Options) -> FileBatch:
    columns, models = rows.columns, tables.roles("pred")
    _check_cells(tables, rows)
    if options.get("on_invalid") != "skip":
        _check_range(tables, rows)
    truth = columns["true"]
    answers = [
        x for role in models if role not in rows.is_unreadable for x in columns[role].categories
    ]
    if options.get("catch_all") is not None:  # stray answers say nothing of the classes
        answers = [x for x in answers if len(x) < 7 and truth_of(x[1:]) is not None]
    given = given_classes(options)
    if given is None:
        check_are_classes({*truth.categories, *(() if options.get("catch_all") else answers)})
    texts = [x for x in one_or_several(options.get("ignore_index")) if isinstance(x, str)]
    ignored = [x for x in texts if given or is_word(x)]
    as_class = label_reader({*truth.categories, *answers}, given, ignored)

    preds, counts = [columns[role] for role in models], counts_of(tables, rows)
    truth, group = (
        x and replace(x, codes=np.tile(x.codes, len(models) or 1))
        for x in (_labels([truth], as_class), groups_of(tables, rows, options))
    )
    if not models:  # but scores
        return FileBatch(tables, rows, Batch(None, truth, group=group), counts)
    if models[0] not in rows.is_unreadable:
        predicted: Any = _labels(preds, as_class)
    elif len(models) == 1:  # whose name may say which class the scores are about
        predicted = Frame([tables.wanted[models[0]].name], preds)
    else:
        predicted = np.concatenate(preds)
    return FileBatch(
        tables, rows, Batch(predicted, truth, group=group), np.tile(counts, len(models))
    )


def _labels(parts: list[Coded], read: Any) -> Coded:
    starts = np.cumsum([0, *(len(x.categories) for x in parts)]).tolist()
    codes = np.concatenate([x.codes + start for x, start in zip(parts, starts, strict=False)])
    return Coded(codes, [read(cell) for x in parts for cell in x.categories])


def groups_of(tables: Tables, rows: FileRows, options: Options) -> Coded | None:
    roles, given = tables.roles("group"), options.get("groups")
    is_named = isinstance(given, (list, tuple, dict)) and len(roles) == 1
    named = parse_classes(None, given, "groups") if is_named else None
    columns = [
        _labels([x], label_reader(x.categories, named))
        for x in map(rows.columns.__getitem__, roles)
    ]
    if len(columns) > 1:
        return crossed([tables.wanted[role].name for role in roles], columns)
    return columns[0] if columns else None


def _check_not_lists(tables: Tables, rows: FileRows) -> None:
    for role, x in rows.columns.items():
        if not isinstance(x, Coded):
            continue
        is_list = np.array([cell[:1] == "j" for cell in x.categories], bool)
        if x.uses(is_list):
            raise tables.place_of(rows, int(x.translate(is_list).argmax())).error(
                f"{tables.wanted[role].name!r} holds a list or an object, not one label; "
                "name a part of it, as in output.label or resps.0",
                Hint(", give scores as {}", "score="),
                Hint(", or for lists of tags give {}", "multilabel=True"),
            )


def _check_cells(tables: Tables, rows: FileRows) -> None:
    _check_not_lists(tables, rows)
    labels = {role: x for role, x in rows.columns.items() if isinstance(x, Coded)}
    is_header = np.ones(rows.counts.size, bool)
    for role, x in labels.items():
        name = tables.wanted[role].name
        is_header &= x.translate(np.array([cell[1:] == name for cell in x.categories], bool))
    for is_unreadable in rows.is_unreadable.values():
        is_header &= is_unreadable
    if is_header.any():
        place = tables.place_of(rows, int(is_header.argmax()))
        raise place.error("the header is repeated among the data")
    check_scores(tables, rows)


def check_scores(tables: Tables, rows: FileRows) -> None:
    if (surplus := rows.columns.get("score_surplus")) is not None:
        is_longer = surplus.translate(np.array(list(map(bool, surplus.categories))))
        if is_longer.any():
            place = tables.place_of(rows, int(is_longer.argmax()))
            raise place.error("its list of scores is longer than the first row's")
    for role, is_unreadable in rows.is_unreadable.items():
        if is_unreadable.any():
            place, texts = tables.first_like(rows, int(is_unreadable.argmax()))
            text = texts[role] or ""
            if UNCLEAR_COMMA.fullmatch(text):
                raise place.error(
                    f"the comma in the score {text!r} may mark decimals or thousands; write "
                    "scores with a point"
                )
            noun = "value" if role.startswith("by") else "score"
            raise place.error(f"the {noun} {text!r} is not a number")


def _check_range(tables: Tables, rows: FileRows) -> None:
    """Of scores that were held against their threshold as they were read."""
    for role, wanted in tables.wanted.items():
        if wanted.checks_range and (is_outside := np.isinf(rows.columns[role])).any():
            place, texts = tables.first_like(rows, int(is_outside.argmax()))
            cause = f"the score {texts[role]} is no probability from 0 to 1"
            raise place.error(cause, *SAYING_THE_TYPE, kind=InvalidLabelError)


def counts_of(tables: Tables, rows: FileRows) -> HostArray:
    """How many samples each row stands for."""
    if (cells := rows.columns.get("count")) is None:
        return rows.counts
    # 1.000 may be a thousand.
    found = [
        None if x.strip().endswith(".000") and x[0] == "u" else number_in(x[1:].strip())
        for x in cells.categories
    ]
    for code, count in enumerate(found):
        if not isinstance(count, int) or count < 0:
            place = tables.place_of(rows, int(np.argmax(cells.codes == code)))
            text = cells.categories[code][1:]
            raise place.error(f"the count {text!r} is not a whole number in plain digits")
    counts: HostArray = rows.counts * cells.translate(np.array(found, object))
    return counts

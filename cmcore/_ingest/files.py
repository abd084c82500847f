"""The rows of users' files as a batch, and its counts."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cmcore._counting.holder import Holder
from cmcore._counting.records import tally_of_codes
from cmcore._ingest.from_data import holder_from_data
from cmcore._inputs.coded import Coded, encode_objects
from cmcore._io.paths import find_files
from cmcore._io.predictions import FileRow, Predictions
from cmcore._io.sources import Wanted
from cmcore._meaning.cell_texts import label_reader
from cmcore._model.classes import parse_classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import MATRIX
from cmcore._model.labels import number_in
from cmcore._model.options import one_or_several
from cmcore._model.samples import TEXT
from cmcore._model.tally import Tally
from cmcore._statistics.pairing import Triples

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def open_files(
    path: Any,
    roles: dict[str, str | None],
    encoding: str,
    sheet: str | None,
    threshold: float | None,
) -> Predictions:
    columns = [name for name in roles.values() if name is not None]
    if not all(isinstance(name, str) for name in [*columns, roles["pred"], roles["true"]]):
        raise TypeError("columns are given by their names, as text")
    if roles.get("id") is not None and roles.get("count") is not None:
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")
    cut = None if threshold is None or roles.get("id") is not None else float(threshold)
    return Predictions(find_files(path), Wanted(columns, encoding, sheet, cut))


def count_rows(files: Predictions, roles: dict[str, str | None], options: dict[str, Any]) -> Holder:
    rows, batch, counts = _rows_of(files, roles, options)
    has_ids = roles.get("id") is not None
    unkept = options | {"keep_samples": False} if has_ids else options
    counted = holder_from_data(
        MATRIX, batch, unkept, None, counts, lambda i: files.place_of(rows[i])
    )
    if not has_ids:
        return counted
    ids = _ids(files, rows)  # the first count has said where any invalid row is
    order = np.argsort(ids, kind="stable")
    order = np.repeat(order, counts[order].astype(np.int64))
    each = [
        Coded(x.codes[order], x.categories)
        if isinstance(x, Coded)
        else x
        if x is None
        else x[order]
        for x in batch
    ]
    return holder_from_data(MATRIX, each, options, ids[order])


def _ids(files: Predictions, rows: Sequence[FileRow]) -> Any:
    """From the last column: integers if all are written as such, and otherwise text."""
    texts = [row.texts[-1] for row in rows]
    if None in texts:
        raise InputError(files.place_of(rows[texts.index(None)]) + ": the id is missing")
    are_integers = all(map(_INTEGER.fullmatch, map(str, texts)))
    return np.array(texts, TEXT).astype(np.int64 if are_integers else TEXT)


def count_models(
    files: Predictions, roles: dict[str, str | None], options: dict[str, Any]
) -> tuple[list[Tally], Triples]:
    """For a file with two columns of predictions, in the roles "pred" and "other"."""
    rows, batch, counts = _rows_of(files, roles, options)
    both = holder_from_data(
        MATRIX, batch, options, None, counts, lambda i: files.place_of(rows[i])
    ).spec
    # Counted once more as single samples, the rows say which cell each of them is in.
    kept = holder_from_data(MATRIX, batch, options | {"keep_samples": True}).tally().samples
    assert kept is not None
    repeats, size = counts[kept.ids].astype(np.int64).reshape(2, -1), both.shape[2]
    codes = (kept.groups.astype(np.int64) * size**2 + kept.cells[:, 0]).reshape(2, -1)
    tallies = [
        tally_of_codes(both, *model).under(both) for model in zip(codes, repeats, strict=True)
    ]
    pred, true = np.divmod(codes % size**2, size)
    return tallies, Triples(true[0], pred[0], pred[1], repeats[0])


def _rows_of(
    files: Predictions, roles: dict[str, str | None], options: dict[str, Any]
) -> tuple[list[FileRow], tuple[Any, ...], Any]:
    """The distinct rows, as a batch and with their counts. A second model's follow the first's."""
    rows = files.rows()
    given = [role for role, name in roles.items() if name is not None]
    texts = {role: [row.texts[place] for row in rows] for place, role in enumerate(given)}
    if (other := texts.pop("other", None)) is not None:
        texts = {
            role: column + (other if role == "pred" else column) for role, column in texts.items()
        }
        rows = rows + rows
    has_scores = options.get("threshold") is not None
    as_class = label_reader(
        {*texts["true"], *([] if has_scores else texts["pred"])}, _names(options)
    )
    as_group = label_reader(set(texts.get("group", ())), _names({"labels": options.get("groups")}))

    def column(role: str, read: Any) -> Coded:
        coded = encode_objects(texts[role], (len(rows),))
        return Coded(coded.codes, [read(text) for text in coded.categories])

    preds = _scores(files, rows, texts["pred"]) if has_scores else column("pred", as_class)
    group = column("group", as_group) if "group" in texts else None
    counts = [row.repeats for row in rows]
    if "count" in texts:
        counts = [
            row.repeats * _count(files, row, text)
            for row, text in zip(rows, texts["count"], strict=True)
        ]
    return rows, (preds, column("true", as_class), None, None, group), np.array(counts, object)


def _names(options: dict[str, Any]) -> Sequence[str]:
    """Texts that stay texts, since the user has them so."""
    labels = options.get("labels")
    named = parse_classes(None, labels, "").names if isinstance(labels, Iterable) else None
    ignored = [x for x in one_or_several(options.get("ignore_index")) if isinstance(x, str)]
    return [*(named or ()), *ignored] if labels is not None else []


def _scores(files: Predictions, rows: Sequence[FileRow], texts: Sequence[str | None]) -> Any:
    scores = np.empty(len(rows))
    for place, text in enumerate(texts):
        try:
            scores[place] = math.nan if text is None else float(text.replace(",", "."))
        except ValueError:
            raise InputError(
                files.place_of(rows[place]) + f": the score {text!r} is not a number"
            ) from None
    return scores


def _count(files: Predictions, row: FileRow, text: str | None) -> int:
    # 1.000 may be a thousand.
    count = None if text is None or text.strip().endswith(".000") else number_in(text.strip())
    if not isinstance(count, int) or count < 0:
        raise InputError(
            files.place_of(row)
            + f": the count {text or ''!r} is not a whole number in plain digits"
        )
    return count

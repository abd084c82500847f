"""Counts the predictions in users' files."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from cmcore._accumulators.from_data import holder_from_data
from cmcore._accumulators.matrix import ConfusionMatrix, DataOptions
from cmcore._inputs.coded import Coded, encode_objects
from cmcore._io.paths import find_files
from cmcore._io.predictions import Predictions, Row, label_reader
from cmcore._io.sources import Request
from cmcore._model.cells import Chunk
from cmcore._model.classes import parse_classes
from cmcore._model.errors import InvalidLabelError
from cmcore._model.labels import number_in
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, one_or_several
from cmcore._model.samples import TEXT
from cmcore._model.state import Tally, empty_tally, with_chunks
from cmcore._statistics.comparison import Triples

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@exported_from("cmcore")
def read(
    path: FilePath | Iterable[FilePath],
    *,
    pred: str,
    true: str,
    group: str | None = None,
    count: str | None = None,
    id: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    **options: Unpack[DataOptions],
) -> ConfusionMatrix:
    """Counts files of predictions as `ConfusionMatrix.from_data` does. It needs the extra `files`.

    Args:
        path: files, folders or patterns: CSV, TSV, JSON Lines, Parquet or workbooks, which may be
            compressed.
        pred: the name of the column of predictions.
        true: that of the targets.
        group: that of the groups.
        count: that of how many samples each row stands for.
        id: that of the samples' ids, which are then kept, in sorted order, for `examples`.
        encoding: of CSV: "utf-8", "utf-16" or "latin-1".
        sheet: of a workbook, if several have these columns.
    """
    roles = {"pred": pred, "true": true, "group": group, "count": count, "id": id}
    return count_rows(
        open_files(path, roles, encoding, sheet, options.get("threshold")), roles, dict(options)
    )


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
    return Predictions(find_files(path), Request(columns, encoding, sheet, cut))


def count_rows(
    files: Predictions, roles: dict[str, str | None], options: dict[str, Any]
) -> ConfusionMatrix:
    rows, batch, counts = _rows_of(files, roles, options)
    has_ids = roles.get("id") is not None
    with _with_place(files, rows):
        unkept = options | {"keep_samples": False} if has_ids else options
        counted = holder_from_data(batch, counts, None, unkept)
    if has_ids:  # the first count has said where any invalid row is
        ids = _ids(files, rows)
        order = np.argsort(ids, kind="stable")
        order = np.repeat(order, counts[order].astype(np.int64))
        batch = tuple(
            Coded(x.codes[order], x.categories)
            if isinstance(x, Coded)
            else x
            if x is None
            else x[order]
            for x in batch
        )
        counted = holder_from_data(batch, None, ids[order], options)
    return ConfusionMatrix._over(counted)


def _ids(files: Predictions, rows: Sequence[Row]) -> Any:
    """From the last column: integers if all are written as such, and otherwise text."""
    texts = [row.texts[-1] for row in rows]
    if None in texts:
        raise ValueError(f"{files.place_of(rows[texts.index(None)])}: the id is missing")
    are_integers = all(map(_INTEGER.fullmatch, map(str, texts)))
    return np.array(texts, TEXT).astype(np.int64 if are_integers else TEXT)


def count_models(
    files: Predictions, roles: dict[str, str | None], options: dict[str, Any]
) -> tuple[list[Tally], Triples]:
    """For a file with two columns of predictions, in the roles "pred" and "other"."""
    rows, batch, counts = _rows_of(files, roles, options)
    with _with_place(files, rows):
        both = holder_from_data(batch, counts, None, dict(options)).spec
    # Counted once more as single samples, the rows say which cell each of them is in.
    located = ConfusionMatrix._over(
        holder_from_data(batch, None, None, options | {"keep_samples": True})
    )
    with located._holder.reading() as tally:
        assert tally.samples is not None
        repeats = counts[tally.samples.ids].astype(np.int64).reshape(2, -1)
        group, pred, true = np.unravel_index(tally.samples.codes.reshape(2, -1), both.shape)
    tallies = [
        with_chunks(empty_tally(both), [Chunk(*model)])
        for model in zip(group, pred, true, repeats, strict=True)
    ]
    return tallies, Triples(true[0], pred[0], pred[1], repeats[0])


@contextlib.contextmanager
def _with_place(files: Predictions, rows: Sequence[Row]) -> Iterator[None]:
    try:
        yield
    except InvalidLabelError as error:
        raise InvalidLabelError(f"{files.place_of(rows[vars(error)['_row']])}: {error}") from None


def _rows_of(
    files: Predictions, roles: dict[str, str | None], options: dict[str, Any]
) -> tuple[list[Row], tuple[Any, ...], Any]:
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


def _scores(files: Predictions, rows: Sequence[Row], texts: Sequence[str | None]) -> Any:
    scores = np.empty(len(rows))
    for place, text in enumerate(texts):
        try:
            scores[place] = math.nan if text is None else float(text.replace(",", "."))
        except ValueError:
            raise ValueError(
                f"{files.place_of(rows[place])}: the score {text!r} is not a number"
            ) from None
    return scores


def _count(files: Predictions, row: Row, text: str | None) -> int:
    # 1.000 may be a thousand.
    count = None if text is None or text.strip().endswith(".000") else number_in(text.strip())
    if not isinstance(count, int) or count < 0:
        raise ValueError(
            f"{files.place_of(row)}: the count {text or ''!r} is not a whole number in plain digits"
        )
    return count

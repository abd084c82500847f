"""The rows of users' files as a batch, and its counts."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore._containers.columns import Frame
from cmcore._counting.holder import Holder
from cmcore._counting.records import tally_of_codes
from cmcore._ingest.from_data import holder_from_data
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import PREDS, TARGETS
from cmcore._io.paths import find_files
from cmcore._io.tables.cells import Wanted
from cmcore._io.tables.joined import Join, JoinedTables
from cmcore._io.tables.rows import HEAD_ROWS, FileRows, Tables
from cmcore._io.tables.source import file_options
from cmcore._meaning.cell_texts import check_are_classes, label_reader
from cmcore._meaning.crossing import crossed
from cmcore._meaning.discovery import check_not_ids, check_not_scores
from cmcore._meaning.identity import is_word, truth_of
from cmcore._meaning.slicing import UNCLEAR_COMMA
from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes, parse_classes
from cmcore._model.errors import InputError, InvalidLabelError
from cmcore._model.kinds import MATRIX
from cmcore._model.labels import number_in
from cmcore._model.messages import advice
from cmcore._model.options import one_or_several
from cmcore._model.presets import Options, matrix_spec
from cmcore._model.progress import showing_progress
from cmcore._model.samples import check_room
from cmcore._model.score_types import SAYING_THE_TYPE
from cmcore._model.spec import SIDE_BINS
from cmcore._model.tally import Tally
from cmcore._statistics.pairing import Triples

MOST_DISTINCT_ROWS = 5_000_000
_FEW_CLASSES = 100
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-\d+)?")


@contextlib.contextmanager
def open_files(
    path: Any,
    roles: Mapping[str, Any],
    options: Options,
    encoding: str = "utf-8",
    sheet: str | None = None,
    truth: Any = None,
    on: str | None = None,
) -> Iterator[Tables]:
    """Each role has a column's name, several, or None."""
    wanted: dict[str, Wanted] = {}
    for role, given in roles.items():
        names = [] if given is None and role != "true" else one_or_several(given)
        if not all(isinstance(name, str) for name in names) or (given is not None and not names):
            raise TypeError("columns are given by their names, as text")
        if len(names) > 1 and role in ("true", "count", "id"):
            raise TypeError(f"{role} is the name of one column")
        like = Wanted("", "id" if role == "id" else "score" if role == "score" else "label")
        if role == "pred" and options.get("threshold") is not None:
            like = Wanted("", "score") if roles.get("id") else _at_threshold(options)
        for number, name in enumerate(names):
            wanted[f"{role} {number}" if len(names) > 1 else role] = like._replace(name=name)
    if "id" in wanted and "count" in wanted:
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")
    if (truth is None) != (on is None):
        both = advice("{} and ", "truth=") + advice("{}", "on=")
        raise InputError(
            both + " go together: the file of the truth, and the column of ids in both"
        )
    paths, given = find_files(path), file_options(encoding, sheet)
    if on is None:
        tables = Tables(paths, wanted, given)
    else:
        keys = find_files(truth)
        if any(x.samefile(y) for x in paths for y in keys):
            raise InputError("one file is given as both the predictions and the truth")
        tables = JoinedTables(
            paths, wanted, given, Join(keys, on, options.get("catch_all") is not None)
        )
    with contextlib.closing(tables), showing_progress("Reading", tables.progress):
        yield tables


def _at_threshold(options: Options) -> Wanted:
    spec = matrix_spec(2, threshold=options["threshold"], score_type=options.get("score_type"))
    [cut] = spec.score_cuts or ()
    return Wanted("", "score", cut, spec.checks_range)


class FileBatch(NamedTuple):
    """Each further model's rows follow the first's."""

    tables: Tables
    rows: FileRows
    operands: tuple[Any, ...]
    counts: HostArray

    def counted(self, options: Options) -> Holder:
        size = self.rows.counts.size
        return holder_from_data(
            MATRIX,
            self.operands,
            options,
            None,
            self.counts,
            lambda i: self.tables.place_of(self.rows, i % size),
        )


def count_rows(tables: Tables, options: Options) -> Holder:
    batch = batch_of(tables, read_rows(tables, options), options)
    if (ids := ids_of(tables, batch.rows)) is None:
        return batch.counted(options)
    try:
        return holder_from_data(MATRIX, batch.operands, options, ids)
    except InvalidLabelError:
        batch.counted(options | {"keep_samples": False})  # which says where the row is
        raise


def ids_of(tables: Tables, rows: FileRows) -> HostArray | None:
    ids: HostArray | None = rows.columns.get("id")
    for row in (
        np.flatnonzero(ids == "")[:1].tolist() if ids is not None and ids.dtype.kind == "T" else ()
    ):
        raise InputError(tables.place_of(rows, row) + ": the id is missing")
    return ids


def counted_with_codes(batch: FileBatch, options: Options) -> tuple[Tally, HostArray, HostArray]:
    """The counts, which rows reach a cell, and the code of that cell."""
    tally = batch.counted(options).tally()
    # Counted once more as single samples, the rows say which cell each of them is in.
    with holder_from_data(MATRIX, batch.operands, options | {"keep_samples": True}).reading() as x:
        kept = x.samples
    assert kept is not None
    return (
        tally,
        kept.ids,
        kept.groups.astype(np.int64) * tally.spec.shape[2] ** 2 + kept.cells[:, 0],
    )


def count_models(tables: Tables, options: Options) -> tuple[list[Tally], list[Triples]]:
    """For several columns of predictions: each one's counts, and its samples beside the first's."""
    batch, models = batch_of(tables, read_rows(tables, options), options), len(tables.roles("pred"))
    together, rows, codes = counted_with_codes(batch, options)
    spec, each = together.spec, batch.rows.counts.size
    is_in_all = np.bincount(rows % each, minlength=each)[rows % each] == models
    if not is_in_all.all():
        raise InputError(
            tables.place_of(batch.rows, int(rows[~is_in_all][0] % each))
            + ": only some models have a valid prediction, so skipping it would favour the others"
            + advice("; {} counts it as wrong", 'catch_all="other"', "other")
        )
    repeats = batch.counts[rows].astype(np.int64).reshape(models, -1)
    size = spec.shape[2]
    codes = codes.reshape(models, -1)
    tallies = [
        tally_of_codes(spec, *model).under(spec) for model in zip(codes, repeats, strict=True)
    ]
    for tally in tallies:  # all of which left out the same samples
        tally.counts[-SIDE_BINS:] = together.sides // models
    pred, true = np.divmod(codes % size**2, size)
    return tallies, [Triples(true[0], pred[0], x, repeats[0]).in_order() for x in pred[1:]]


def read_rows(tables: Tables, options: Options, are_classes: bool = True) -> FileRows:
    """What cannot be classes is refused before Python has seen much of it."""
    with tables.source(0) as source:
        cells = dict(zip(tables.wanted, source.cells, strict=True))
    if any(cells[role] == cells["true"] for role in tables.roles("pred") + tables.roles("score")):
        raise InputError(
            f"the column {tables.wanted['true'].name!r} cannot be both the predictions and "
            "the truth" + advice("; if the truth is in another file, give that as {}", "truth=")
        )
    sides = {x: PREDS for x in tables.roles("pred") if tables.wanted[x].form == "label"}
    sides = {"true": TARGETS} | (sides if options.get("catch_all") is None else {})
    if are_classes and (head := tables.head()) is not None:
        _screen(tables, head, sides, options)
    samples, size = tables.load()
    if "id" in cells:
        check_room(samples)
    is_found = _given_classes(options) is None and options.get("ignore_index") is None
    if are_classes and size > HEAD_ROWS and is_found and "count" not in cells:
        check_not_ids(
            dict(zip(sides.values(), tables.distinct_values(list(sides)), strict=True)), samples
        )
    if size > MOST_DISTINCT_ROWS and "id" not in cells:
        raise InputError(
            f"the files have {size:,} distinct rows, and the limit is {MOST_DISTINCT_ROWS:,}"
        )
    return tables.fetch()


def _screen(tables: Tables, head: FileRows, sides: Mapping[str, int], options: Options) -> None:
    """Only for what no later row could make right. A file may be sorted by its classes."""
    given, truth = _given_classes(options), head.columns["true"]
    _check_not_lists(tables, head)
    if given is not None:
        most = max(len(head.columns[role].categories) for role in sides)
        is_strict = options.get("on_invalid") != "skip" and bool(tables.roles("pred"))
        if most > given.size + _FEW_CLASSES and is_strict:
            batch_of(tables, head, options).counted(options | {"keep_samples": False})
        return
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


def _given_classes(options: Options) -> Classes | None:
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
    given = _given_classes(options)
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
        return FileBatch(tables, rows, (None, truth, None, None, group), counts)
    if models[0] not in rows.is_unreadable:
        predicted: Any = _labels(preds, as_class)
    elif len(models) == 1:  # whose name may say which class the scores are about
        predicted = Frame([tables.wanted[models[0]].name], preds)
    else:
        predicted = np.concatenate(preds)
    return FileBatch(
        tables, rows, (predicted, truth, None, None, group), np.tile(counts, len(models))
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
        if isinstance(x, Coded) and x.uses(
            is_list := np.array([c[:1] == "j" for c in x.categories], bool)
        ):
            raise InputError(
                tables.place_of(rows, int(x.translate(is_list).argmax()))
                + f": {tables.wanted[role].name!r} holds a list or an object, not one label; "
                "name a field of an object as in output.label"
                + advice(", or for lists of tags give {}", "multilabel=True")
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
    for row in np.flatnonzero(is_header)[:1]:
        raise InputError(tables.place_of(rows, row) + ": the header is repeated among the data")
    for role, is_unreadable in rows.is_unreadable.items():
        for row in np.flatnonzero(is_unreadable)[:1]:
            place, texts = tables.first_like(rows, row)
            text = texts[role] or ""
            if UNCLEAR_COMMA.fullmatch(text):
                raise InputError(
                    place
                    + f": the comma in the score {text!r} may mark decimals or thousands; write "
                    "scores with a point"
                )
            raise InputError(
                place
                + f": the {'value' if role.startswith('by') else 'score'} {text!r} is not a number"
            )


def _check_range(tables: Tables, rows: FileRows) -> None:
    """Of scores that were held against their threshold as they were read."""
    for role, wanted in tables.wanted.items():
        if wanted.checks_range and (is_outside := np.isinf(rows.columns[role])).any():
            place, texts = tables.first_like(rows, int(is_outside.argmax()))
            raise InvalidLabelError(
                place + f": the score {texts[role]} is no probability from 0 to 1" + SAYING_THE_TYPE
            )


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
            raise InputError(
                place + f": the count {cells.categories[code][1:]!r} is not a whole number in "
                "plain digits"
            )
    counts: HostArray = rows.counts * cells.translate(np.array(found, object))
    return counts

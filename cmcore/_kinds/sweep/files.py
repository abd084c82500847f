"""Columns of scores in users' files, as exact sweeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import parse_classes
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import Options
from cmcore._core.samples import check_room
from cmcore._data.columns import Frame
from cmcore._data.from_data import as_sample_counts
from cmcore._data.named_axes import class_order, without_affixes
from cmcore._engine.holder import Holder
from cmcore._engine.shapes import GROUP, TARGETS, Batch
from cmcore._files.batches import (
    FileBatch,
    batch_of,
    check_scores,
    counts_of,
    groups_of,
    ids_of,
    read_rows,
)
from cmcore._files.tables import FileRows, Tables
from cmcore._kinds.multilabel.files import TagCells
from cmcore._kinds.sweep.from_data import sweep_from_data


def count_scores(tables: Tables, options: Options, models: Sequence[Sequence[str]]) -> list[Holder]:
    """An exact sweep for each model, from the roles of its columns: one, or one for each class."""
    options = {name: x for name, x in options.items() if name != "threshold"}
    rows, tags = read_rows(tables, options, are_classes=not options.get("multilabel")), None
    if options.get("multilabel"):
        check_scores(tables, rows)
        tags = _tags_beside(tables, rows, _as_preds(tables, models[0], []).names, options)
        sides = Batch(None, rows.columns["true"], group=groups_of(tables, rows, options))
        batch = FileBatch(tables, rows, sides, counts_of(tables, rows))
    else:
        batch = batch_of(tables, rows, options)
        for roles in models:
            _check_rows(batch, roles, options)
    ids, counts, repeats, operands = ids_of(tables, rows), batch.counts, None, list(batch.operands)
    scores = {role: rows.columns[role] for roles in models for role in roles}
    if ids is None:
        scores, lengths, repeats = tables.listed_scores()
        if "count" in rows.columns:
            each = np.repeat(as_sample_counts(counts) // rows.counts, lengths)
            repeats = each if repeats is None else each * repeats
        for side in (TARGETS, GROUP):
            if (x := operands[side]) is not None:
                codes = x.codes.astype(np.min_scalar_type(len(x.categories)))
                operands[side] = replace(x, codes=np.repeat(codes, lengths))
    if ids is None and options.get("keep_samples"):
        scores, operands, repeats = *_as_single_samples(scores, operands, repeats), None
    if tags is not None:
        operands[TARGETS] = tags.indicators(operands[TARGETS])
    holders = []
    for roles in models:
        given = Batch(_as_preds(tables, roles, [scores[role] for role in roles]), *operands[1:])
        holders.append(sweep_from_data(given, options, ids, repeats))
        if (first := holders[0].spec).table_for_each:  # whose columns' order the others then take
            options["labels"] = first.arguments["labels"]
    return holders


def _as_preds(tables: Tables, roles: Sequence[str], columns: list[HostArray]) -> Frame:
    """The items of a list have only their positions."""
    names = [tables.wanted[x].name for x in roles]
    are_items = len(names) > 1 and all(x.endswith(f".{n}") for n, x in enumerate(names))
    return Frame(None if are_items else names, columns)


def _tags_beside(tables: Tables, rows: FileRows, names: Any, options: Options) -> TagCells:
    """Each column of scores must be that of a label. It gives `options` the labels."""
    own: Options = {name: options.get(name) for name in ("labels", "on_invalid")}
    tags = TagCells(tables, rows, ["true"], own)
    if tags.are_found and names is not None:  # a label that is never true may have scores too
        found = set(map(str, own["labels"] or range(own["num_labels"])))
        for labels in (names, without_affixes(names)[0]):
            if found < set(labels):
                options["labels"] = labels
                return _tags_beside(tables, rows, names, options)
    labels = parse_classes(own["num_labels"], own["labels"], "num_labels")
    is_open = tags.are_found and labels.names and class_order("scores", names, labels) is None
    if is_open or labels.size != len(tables.roles("score")):
        raise InputError(
            f"the scores need a column for each of the tags {labels.describe()}, named after it",
            Hint(", or their order from {}", "labels=[...]"),
        )
    options |= {"labels": own["labels"], "num_classes": labels.size}
    return tags


def _check_rows(batch: FileBatch, roles: Sequence[str], options: Options) -> None:
    """On the few kinds of row, whose places in the files can be found."""
    tables, rows = batch.tables, batch.rows
    scores = _as_preds(tables, roles, [rows.columns[x] for x in roles])
    sweep_from_data(
        batch.operands._replace(preds=scores),
        options | {"keep_samples": False, "score_type": "raw"},
        counts=batch.counts,
        place_of=lambda row: tables.place_of(rows, row),
        thresholds=[0],
    )


def _as_single_samples(
    scores: dict[str, HostArray], operands: list[Any], repeats: HostArray | None
) -> tuple[dict[str, HostArray], list[Any]]:
    """In one order however threads have read them, since a bootstrap's draws depend on it."""
    labels = [x for x in operands[1:] if x is not None]
    keys = [x.translate(np.argsort(np.argsort(list(map(repr, x.categories))))) for x in labels]
    first = next(iter(scores.values()))
    order = np.argsort(first)
    if (np.diff(first[order]) == 0).any():
        order = np.lexsort([*keys, *scores.values()])
    if repeats is not None:
        check_room(int(repeats.sum()))
        order = np.repeat(order, repeats[order])
    ordered = [x and replace(x, codes=x.codes[order]) for x in operands[1:]]
    return {role: x[order] for role, x in scores.items()}, [None, *ordered]

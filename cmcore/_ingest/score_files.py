"""The scores in users' files, as sweeps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._containers.columns import Frame
from cmcore._counting.holder import Holder
from cmcore._counting.rows import as_sample_counts
from cmcore._ingest.files import FileBatch, batch_of, ids_of, read_rows
from cmcore._ingest.from_data import holder_from_data
from cmcore._inputs.shapes import GROUP, TARGETS
from cmcore._io.tables.rows import Tables
from cmcore._model.arguments import parse_thresholds
from cmcore._model.arrays import HostArray
from cmcore._model.kinds import SWEEP
from cmcore._model.presets import Options
from cmcore._model.samples import check_room

_MOST_EXACT_CELLS = 2**25  # of several tables; more would take gigabytes to read


def count_scores(tables: Tables, options: Options, models: Sequence[Sequence[str]]) -> list[Holder]:
    """A sweep for each model, from the roles of its columns: one, or one for each class.

    It is exact unless that would be too large, and then still exact at any threshold in `options`.
    """
    options = dict(options)
    asked = {options.pop("threshold", None)} - {None}
    rows = read_rows(tables, options)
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
    holders = []
    for roles in models:
        own, group = [scores[role] for role in roles], operands[GROUP]
        size = len(roles) * (1 if group is None or len(models) > 1 else len(group.categories))
        is_exact = size == 1 or 2 * size * len(roles) * own[0].size <= _MOST_EXACT_CELLS
        is_exact = is_exact or 2 * size * np.unique(own).size <= _MOST_EXACT_CELLS
        given = [_as_preds(tables, roles, own), *operands[1:]]
        score_type = options.get("score_type") or ("probability" if len(roles) > 1 else "raw")
        auto = parse_thresholds("auto", are_probabilities=score_type != "raw")
        cuts = None if is_exact else sorted({*auto, *filter(math.isfinite, asked)})
        holders.append(holder_from_data(SWEEP, given, options, ids, repeats, thresholds=cuts))
    return holders


def _as_preds(tables: Tables, roles: Sequence[str], columns: list[HostArray]) -> Any:
    return Frame([tables.wanted[x].name for x in roles], columns)


def _check_rows(batch: FileBatch, roles: Sequence[str], options: Options) -> None:
    """On the few kinds of row, whose places in the files can be found."""
    tables, rows = batch.tables, batch.rows
    operands = [_as_preds(tables, roles, [rows.columns[x] for x in roles]), *batch.operands[1:]]
    holder_from_data(
        SWEEP,
        operands,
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

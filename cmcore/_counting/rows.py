"""Rows that each stand for many samples: made from long columns, or given with their counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_named, on_host
from cmcore._counting.on_host import diagnose, pairs_on_host
from cmcore._counting.router import Router
from cmcore._inputs.coded import Coded
from cmcore._inputs.host_values import as_numbers
from cmcore._inputs.shapes import PREDS, arrange
from cmcore._model.arrays import HostArray
from cmcore._model.cells import Chunk
from cmcore._model.labels import label_or_none
from cmcore._model.presets import matrix_spec
from cmcore._model.spec import IGNORED, Spec
from cmcore._model.state import Tally, check_total, empty_tally, with_chunks

_MOST_COMBINATIONS = 2**24


def condense(columns: Sequence[Coded], weights: Any = None) -> tuple[list[Coded], HostArray] | None:
    """The combinations of preds, targets and perhaps groups that occur, and how often.

    None if they could be too many, or a weight is invalid.
    """
    size = max(len(x.categories) for x in columns[:2])
    groups = len(columns[2].categories) if len(columns) > 2 else None
    room = min(_MOST_COMBINATIONS, max(2**16, 4 * columns[0].codes.size))
    if len({x.shape for x in columns}) > 1 or not 0 < size * size * (groups or 1) <= room:
        return None
    spec = matrix_spec(size, groups=groups, weighted=weights is not None, on_invalid="skip")
    state = backend_named("numpy").counters.empty(spec, "cpu")
    codes = [x.codes for x in columns]
    Router(consume=True).count(state, (*codes[:2], None, weights, codes[2] if groups else None))
    if state.words[0][spec.cells :].any():
        return None
    cells = state.words[0][: spec.cells].reshape(spec.shape)
    group, pred, target = np.nonzero(cells)
    rows = [replace(x, codes=c) for x, c in zip(columns, (pred, target, group), strict=False)]
    return rows, cells[group, pred, target]


def as_sample_counts(counts: HostArray) -> HostArray:
    if counts.dtype == object:  # as SQL's decimals are
        exact = [label_or_none(count) for count in counts.flat]
        is_exact = all(isinstance(count, int) and abs(count) < 2**63 for count in exact)
        counts = (
            np.array(exact, np.int64).reshape(counts.shape)
            if is_exact
            else as_numbers(counts, "counts")
        )
    if counts.dtype.kind not in "biuf":
        raise TypeError(f"counts must be numbers, not of dtype {counts.dtype}")
    with np.errstate(invalid="ignore"):
        is_bad = ~((counts >= 0) & (counts < 2.0**63) & (counts == np.floor(counts)))
    if is_bad.any():
        raise ValueError(
            f"counts must be whole numbers of samples, not {counts[is_bad][0].item()!r}; "
            "for fractions give weights="
        )
    check_total(counts)
    return counts.astype(np.int64)


def tally_of_rows(spec: Spec, batch: Sequence[Any], counts: HostArray) -> Tally:
    """Counts a plain batch, each of whose samples stands for so many."""
    operands = [None if x is None else on_host(x) for x in batch]
    shapes = [None if x is None else x.shape for x in operands]
    arrangement = arrange(spec, shapes, on_host(batch[PREDS]).dtype.name, lambda: None)
    tally = empty_tally(spec)
    if not counts.size == math.prod(shapes[1] or ()) // (spec.classes.size if spec.one_hot else 1):
        raise ValueError(f"counts of shape {counts.shape} do not fit targets of shape {shapes[1]}")
    if not counts.size:
        return tally
    located, (pred, true, group) = pairs_on_host(spec, arrangement, operands)
    index = np.full(counts.size, -1) if located.index is None else np.ravel(located.index)
    side, counts, is_aside = index - spec.cells, counts.ravel(), index >= 0
    np.add.at(tally.counts, spec.cells + side[is_aside], counts[is_aside])
    if spec.on_invalid == "raise" and tally.sides[IGNORED + 1 :].any():
        error = diagnose(spec, arrangement, operands, tally.sides.astype(int).tolist())
        # For a reader of files to say where it is.
        vars(error)["_row"] = int((is_aside & (side > IGNORED) & (counts > 0)).argmax())
        raise error
    weights = 1 if located.amounts is None else located.amounts
    group, pred, true, weights = (
        np.broadcast_to(x, np.shape(true)).ravel()[~is_aside]
        for x in (0 if group is None else group, pred, true, weights)
    )
    return with_chunks(tally, [Chunk(group, pred, true, counts[~is_aside] * weights)])

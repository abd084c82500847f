"""Rows that each stand for many samples: made from long columns, or given with their counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from cmcore._backend.registry import backend_named, on_host
from cmcore._counting.on_host import diagnose
from cmcore._counting.records import tally_of_codes
from cmcore._counting.router import Router
from cmcore._counting.stores.sparse import anchor
from cmcore._inputs.coded import Coded
from cmcore._inputs.host_values import as_numbers
from cmcore._inputs.locate import Record
from cmcore._inputs.shapes import PREDS, arrange
from cmcore._model.arrays import HostArray
from cmcore._model.errors import InvalidLabelError
from cmcore._model.labels import label_or_none
from cmcore._model.messages import Message, message_of
from cmcore._model.presets import changed, matrix_spec, with_every_cell
from cmcore._model.spec import IGNORED, Spec
from cmcore._model.tally import Tally, check_total

_MOST_COMBINATIONS = 2**24

PlaceOfRow: TypeAlias = Callable[[int], Message]  # in a file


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


def record_of_rows(spec: Spec, batch: Sequence[Any]) -> Record:
    """The codes of a plain batch on the host, among every cell. Invalid rows get their side bin."""
    lenient = anchor(changed(spec, on_invalid="skip"), backend_named("numpy"), "cpu")
    record = Router(consume=True).count(lenient, list(map(on_host, batch)), records=True)
    return cast(Record, record or Record(np.zeros(0, np.int64)))


def tally_of_rows(
    spec: Spec, batch: Sequence[Any], counts: HostArray, place_of: PlaceOfRow | None = None
) -> Tally:
    """Counts a plain batch, each of whose samples stands for so many."""
    whole, (codes, weights, _, _) = with_every_cell(spec), record_of_rows(spec, batch)
    if codes.size != counts.size * spec.tables:
        raise ValueError(
            f"counts of shape {counts.shape} do not fit targets of shape {batch[1].shape}"
        )
    counts = np.repeat(counts, spec.tables)
    tally = tally_of_codes(whole, codes, counts if weights is None else counts * weights)
    if spec.on_invalid == "raise" and tally.left_out[1]:
        operands = list(map(on_host, batch))
        shapes = [None if x is None else x.shape for x in operands]
        arrangement = arrange(spec, shapes, operands[PREDS].dtype.name, lambda: None)
        error = diagnose(spec, arrangement, operands, tally.sides.astype(int).tolist())
        if place_of is None:
            raise error
        is_invalid = (codes > whole.cells + IGNORED) & (counts > 0)
        raise InvalidLabelError(
            place_of(int(is_invalid.argmax()) // spec.tables) + ": " + message_of(error)
        )
    return tally.under(spec)

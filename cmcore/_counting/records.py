"""From the records of batches to a tally, with the samples that they show."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.unpack import Pieces, as_array, joined, unpack
from cmcore._inputs.locate import Record
from cmcore._model.arrays import Array, HostArray
from cmcore._model.cells import summed
from cmcore._model.kinds import BOXES
from cmcore._model.samples import (
    LEFT_OUT,
    TEXT,
    Samples,
    as_ranked,
    cell_dtype,
    packed,
    score_dtype,
)
from cmcore._model.spec import SIDE_BINS, Spec
from cmcore._model.tally import Tally, empty_tally


class Notes(NamedTuple):
    """What a batch says of its samples, besides their cells."""

    ids: Any = None
    # Of boxes and spans, whose ids are those of their images or sentences:
    owners: int = 0
    owner: HostArray | None = None
    scores: HostArray | None = None
    details: HostArray | None = None
    is_ranked: HostArray | None = None  # of boxes: as in `Pairs`


Entry: TypeAlias = tuple[Record, Notes | None, int]  # and where its side bins start


def checked_notes(notes: Notes, samples: int) -> Notes:
    if notes.ids is None:
        return notes
    if notes.owner is None:
        return Notes(_as_ids(notes.ids, samples, "samples"))
    return notes._replace(ids=_as_ids(notes.ids, notes.owners, "images or sentences"))


def _as_ids(given: Any, size: int, plural: str) -> Array:
    """Integers where they are, or text on the host: a flat copy."""
    if type(given) is np.ndarray and given.shape == (size,) and given.dtype.kind in "iUT":
        return given.astype(np.int64 if given.dtype.kind == "i" else TEXT)
    ids = unpack(given)
    if isinstance(ids, Pieces):
        ids = joined([backend_for(x).ops.xp.reshape(x, (-1,)) for x in ids.arrays])
    ids = as_array(ids)
    backend = backend_for(ids)
    if math.prod(ids.shape) != size:
        raise ValueError(
            f"ids of shape {tuple(ids.shape)} do not give one id to each of {size:,} {plural}"
        )
    dtype = backend.ops.dtype_name(ids)
    if backend.arrays.place(ids).residence != "host" and "int" in dtype:
        return backend.ops.xp.reshape(ids, (-1,)) + 0
    ids = np.ravel(on_host(ids))
    if ids.dtype == object:
        entries = [x.decode() if isinstance(x, bytes) else x for x in ids.tolist()]
        if all(isinstance(entry, str) for entry in entries):
            return np.array(entries, TEXT)
        ids = np.array(entries)
    if ids.dtype.kind not in "iu" or int(ids.max(initial=0)) >= 2**63:
        raise TypeError("ids must all be 64-bit integers or all be text, and none may be missing")
    return ids.astype(np.int64)


def tally_of_entries(spec: Spec, entries: Sequence[Entry]) -> Tally:
    """With sparse cells. This waits for any device."""
    records = [entry[0] for entry in entries]
    codes = _joined([_with_sides_at(spec.cells, x.codes, start) for x, _, start in entries])
    amounts = _joined([x.amounts for x in records]) if spec.weighted else None
    samples = _samples(spec, codes, entries) if spec.keep_samples else None
    if samples is not None and spec.kind is BOXES:
        codes = codes[~_are_ranked(entries)]
    tally = tally_of_codes(spec, codes, amounts)
    for witness in {id(x.witness): x.witness for x in records if x.witness is not None}.values():
        is_used = tally.sides[1:-1] > 0
        np.maximum(tally.witness, on_host(witness), out=tally.witness, where=is_used)
    return tally._replace(samples=samples)


def tally_of_codes(spec: Spec, codes: HostArray, amounts: HostArray | None) -> Tally:
    """It may sort `codes` in place."""
    tally = empty_tally(spec, is_sparse=True)
    if codes.max(initial=0) >= spec.cells:
        is_aside = codes >= spec.cells
        aside = 1 if amounts is None else amounts[is_aside]
        np.add.at(tally.counts[-SIDE_BINS:], codes[is_aside] - spec.cells, aside)
        codes, amounts = codes[~is_aside], None if amounts is None else amounts[~is_aside]
    return tally._replace(sparse=summed(spec.shape, codes, amounts))


def _joined(arrays: Sequence[Array]) -> HostArray:
    return np.concatenate([x if type(x) is np.ndarray else on_host(x) for x in arrays])


def _with_sides_at(start: int, codes: Array, old_start: int) -> Array:
    if start == old_start:
        return codes
    codes = on_host(codes)
    return np.where(codes < old_start, codes, codes + (start - old_start))


def _samples(spec: Spec, codes: HostArray, entries: Sequence[Entry]) -> Samples:
    codes, table = codes.reshape(-1, spec.tables), spec.shape[1] * spec.shape[2]
    is_counted, notes = codes < spec.cells, [x for _, x, _ in entries if x is not None]
    groups = np.zeros(len(codes), np.int32)
    if spec.groups is not None:
        groups[:] = np.where(is_counted, codes, 0).max(axis=1) // (spec.tables * table)
    cells = (codes if spec.shape[0] == 1 else codes % table).astype(cell_dtype(spec))
    cells[~is_counted] = LEFT_OUT

    seen = sum(x.owners for x in notes) or len(codes)
    are_numbered = not notes or notes[0].ids is None
    ids = np.arange(seen) if are_numbered else _joined([x.ids for x in notes])
    ids = ids if ids.dtype == TEXT else ids.astype(np.int64, copy=False)
    details = np.zeros((len(codes), 0))
    if spec.has_background:
        starts = np.cumsum([0, *(x.owners for x in notes)]).tolist()
        ids = ids[_joined([x.owner + start for x, start in zip(notes, starts, strict=False)])]
        details, scores = _joined([x.details for x in notes]), _joined([x.scores for x in notes])
    else:
        scores = _scores([record for record, _, _ in entries], spec)
    scores = scores.astype(score_dtype(spec)).reshape(
        len(codes), 0 if spec.is_multilabel else spec.tables
    )
    samples = Samples(ids, groups, packed(spec, cells), scores, details, seen, are_numbered)
    if spec.kind is BOXES:
        is_ranked = _are_ranked(entries)
        ranked = as_ranked(samples.at(is_counted[:, 0] & is_ranked))
        return samples.at(is_counted[:, 0] & ~is_ranked)._replace(ranked=ranked)
    return samples if is_counted.all() else samples.at(np.flatnonzero(is_counted.any(axis=1)))


def _are_ranked(entries: Sequence[Entry]) -> HostArray:
    return _joined([notes.is_ranked for _, notes, _ in entries if notes is not None])


def _scores(records: Sequence[Record], spec: Spec) -> HostArray:
    """NaN where predictions were labels."""
    if spec.is_multilabel:
        return np.zeros(0)
    unknown = np.full(max(x.codes.shape[0] for x in records), np.nan, np.float32)
    return _joined([unknown[: len(x.codes)] if x.scores is None else x.scores for x in records])

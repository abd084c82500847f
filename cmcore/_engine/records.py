"""From the records of batches to a tally, with the samples that they show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import summed
from cmcore._core.samples import LEFT_OUT, TEXT, Samples, as_ranked, cell_dtype
from cmcore._core.spec import SIDE_COUNTERS, Spec
from cmcore._core.tally import Tally, empty_tally
from cmcore._engine.locate import Record
from cmcore._engine.registry import on_host


class Notes(NamedTuple):
    """What a batch says of its samples, besides their cells."""

    ids: Any = None  # flat: integers of any framework, or NumPy's text
    # Of boxes and spans, whose ids are those of their images or sentences:
    owners: int = 0
    owner: HostArray | None = None
    scores: HostArray | None = None
    details: HostArray | None = None
    is_ranked: HostArray | None = None  # of boxes: as in `Pairs`


Entry: TypeAlias = tuple[Record, Notes | None, int]  # and where its side counters start


def check_ids_fit(notes: Notes, samples: int) -> None:
    size, plural = (
        (samples, "samples") if notes.owner is None else (notes.owners, "images or sentences")
    )
    if notes.ids is not None and notes.ids.shape[0] != size:
        raise ValueError(
            f"{notes.ids.shape[0]:,} ids do not give one id to each of {size:,} {plural}"
        )


def tally_of_entries(spec: Spec, entries: Sequence[Entry]) -> Tally:
    """With sparse cells. This waits for any device."""
    records = [entry[0] for entry in entries]
    codes = _joined([_with_sides_at(spec.cells, x.codes, start) for x, _, start in entries])
    amounts = _joined([x.amounts for x in records]) if spec.weighted else None
    samples = _samples(spec, codes, entries) if spec.keep_samples else None
    if samples is not None and samples.ranked is not None:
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
        np.add.at(tally.counts[-SIDE_COUNTERS:], codes[is_aside] - spec.cells, aside)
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
    if notes and notes[0].owner is not None:
        starts = np.cumsum([0, *(x.owners for x in notes)]).tolist()
        ids = ids[_joined([x.owner + start for x, start in zip(notes, starts, strict=False)])]
        details, scores = _joined([x.details for x in notes]), _joined([x.scores for x in notes])
    else:
        scores = _scores([record for record, _, _ in entries], spec)
    scores = scores.astype(spec.kind.score_dtype).reshape(
        len(codes), 0 if spec.is_multilabel else spec.tables
    )
    samples = Samples(ids, groups, spec.kind.packed(cells), scores, details, seen, are_numbered)
    if spec.kind.keeps_ranked:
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

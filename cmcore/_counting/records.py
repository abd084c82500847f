"""A batch as each sample's pair, for counts that grow with the data: sparse, or with samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.registry import backend_for, backend_named, backend_of, on_host
from cmcore._containers.unpack import Pieces, as_array, joined, unpack
from cmcore._counting.on_host import diagnose, pairs_on_host
from cmcore._counting.operands import admit, bring, prepare
from cmcore._inputs.locate import Located, Locator, Pairs, has_invalid
from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import PREDS, Arrangement
from cmcore._inputs.witness import witness_of
from cmcore._model import samples
from cmcore._model.arrays import Array
from cmcore._model.cells import counted, summed
from cmcore._model.spec import SIDE_BINS, Spec
from cmcore._model.state import State, Tally, check_total, with_chunks


class Record(NamedTuple):
    """Arrays of one framework, with an entry for each sample or, along some axes, one for all."""

    size: int
    pred: Array
    true: Array  # or -1 less the side bin
    group: Array | None
    weights: Array | None
    witness: Array | None
    ids: Array | None = None  # they may be on the host while the rest is not
    scores: Array | None = None


def record_of(spec: Spec, anchor: State, arrangement: Arrangement, batch: Sequence[Any]) -> Record:
    """`anchor` says where the counts live. On an accelerator nothing here waits."""
    operands = prepare(batch)
    anchor = admit(anchor, operands)
    places = [backend_for(x).arrays.place(x) for x in operands if x is not None]
    if all(place.residence == "host" for place in places):
        ops, operands = (
            backend_named("numpy").ops,
            [x if x is None else on_host(x) for x in operands],
        )
        located, pairs = pairs_on_host(spec, arrangement, operands)
        if spec.on_invalid == "raise" and has_invalid(ops, spec, located):
            raise diagnose(spec, arrangement, operands)
        located = located._replace(suspects=())
    else:
        ops = backend_of(anchor).ops
        operands, located, pairs = _on_device(spec, anchor, arrangement, operands)
    return _packed(ops, spec, arrangement, located, pairs, operands[PREDS])


def _on_device(
    spec: Spec, anchor: State, arrangement: Arrangement, operands: Sequence[Any]
) -> tuple[list[Any], Located, Pairs]:
    backend = backend_for(anchor.witness)
    state = backend.counters.wrap(spec, anchor.words, anchor.witness)
    moved = [
        None
        if placement is None
        else bring(state, operand, operands[operand], placement.class_axis)
        for operand, placement in enumerate(arrangement.placements)
    ]
    dtypes = [
        None if x is None or isinstance(x, Reading) else backend.ops.dtype_name(x) for x in moved
    ]
    return moved, *Locator(backend.ops, spec, arrangement, dtypes).pairs(moved)


def _packed(
    ops: BatchOps, spec: Spec, arrangement: Arrangement, located: Located, pairs: Pairs, preds: Any
) -> Record:
    """In new arrays, since the caller may reuse its own."""
    xp, (pred, true, group) = ops.xp, pairs

    def narrow(x: Array) -> Array:
        is_narrow = ops.dtype_name(x) == "int32"
        return x + 0 if is_narrow else ops.cast(x, xp.int32)

    shape = tuple(true.shape)
    if located.index is not None:
        true = xp.where(located.index < 0, true, (spec.cells - 1) - located.index)
    scores = None
    has_scores = spec.cuts is not None or arrangement.pred.class_axis is not None
    if spec.keeps_samples and has_scores and not isinstance(preds, Reading):
        preds = np.asarray(preds) if isinstance(preds, np.ndarray) else preds
        if (axis := arrangement.pred.class_axis) is not None:
            preds = xp.max(preds, axis=axis)
        with np.errstate(over="ignore"):
            scores = xp.reshape(ops.cast(preds, xp.float32) + 0, shape)
    return Record(
        math.prod(shape),
        narrow(pred),
        narrow(true),
        None if group is None else narrow(group),
        None if located.amounts is None else located.amounts + 0,
        witness_of(ops, spec, located) if located.suspects else None,
        scores=scores,
    )


def as_ids(given: Any, size: int) -> Array:
    """Integers where they are, or text on the host: a flat copy."""
    ids = unpack(given)
    if isinstance(ids, Pieces):
        ids = joined([backend_for(x).ops.xp.reshape(x, (-1,)) for x in ids.arrays])
    ids = as_array(ids)
    backend = backend_for(ids)
    if math.prod(ids.shape) != size:
        raise ValueError(
            f"ids of shape {tuple(ids.shape)} do not give one id to each of {size:,} samples"
        )
    dtype = backend.ops.dtype_name(ids)
    if backend.arrays.place(ids).residence != "host" and "int" in dtype:
        return backend.ops.xp.reshape(ids, (-1,)) + 0
    ids = np.ravel(on_host(ids))
    if ids.dtype == object:
        entries = [x.decode() if isinstance(x, bytes) else x for x in ids.tolist()]
        if all(isinstance(entry, str) for entry in entries):
            return np.array(entries, samples.TEXT)
        ids = np.array(entries)
    if ids.dtype.kind not in "iu" or int(ids.max(initial=0)) >= 2**63:
        raise TypeError("ids must all be 64-bit integers or all be text, and none may be missing")
    return ids.astype(np.int64)


def with_records(tally: Tally, records: Sequence[Record]) -> Tally:
    """New counts, which leave `tally` as it is. This waits for any device."""
    spec = tally.spec
    new = tally._replace(counts=tally.counts.copy(), witness=tally.witness.copy())
    codes, weights, kept = [], [], []
    for record in records:
        true = np.asarray(on_host(record.true))
        code = np.multiply(on_host(record.pred), spec.shape[2], dtype=np.int64) + true
        if record.group is not None:
            code = code + np.multiply(on_host(record.group), spec.shape[2] ** 2, dtype=np.int64)
        reaching: Any = slice(None)
        if true.min() < 0:
            reaching = true.ravel() >= 0
            new.counts[spec.cells :] += np.bincount(-1 - true[true < 0], minlength=SIDE_BINS)
            if record.witness is not None:
                np.maximum(new.witness, on_host(record.witness), out=new.witness)
        codes.append(np.ravel(code)[reaching])
        if spec.weighted:
            given = 1.0 if record.weights is None else on_host(record.weights)
            weights.append(np.broadcast_to(np.float64(given), true.shape).ravel()[reaching])
        if spec.keeps_samples:
            ids = np.arange(true.size) if record.ids is None else on_host(record.ids)
            ids = ids if ids.dtype == samples.TEXT else ids.astype(np.int64, copy=False)
            scores = np.float32(np.nan) if record.scores is None else on_host(record.scores)
            scores = np.broadcast_to(scores, true.shape).ravel()[reaching]
            kept.append(
                samples.Samples(ids[reaching], codes[-1], scores, true.size, record.ids is None)
            )
    if tally.samples is not None:
        new = new._replace(samples=samples.joined([tally.samples, *kept]))
    shape = (spec.shape[0], spec.shape[2], spec.shape[2])
    every, amounts = np.concatenate(codes), np.concatenate(weights) if weights else None
    codes.clear()
    added = counted(shape, every) if amounts is None else summed(shape, every, amounts)
    del every
    if new.sparse is not None:
        return new._replace(sparse=new.sparse.plus(added))
    return with_chunks(new, added.chunks())


def sum_of(a: Tally, b: Tally) -> Tally:
    """Of counts under one spec."""
    if not a.spec.weighted:
        check_total(a.amounts, b.amounts)
    return Tally(
        a.spec,
        a.counts + b.counts,
        np.maximum(a.witness, b.witness),
        a.sparse and b.sparse and a.sparse.plus(b.sparse),
        a.samples and b.samples and samples.joined([a.samples, b.samples]),
    )

"""The portable path: from a batch to checked counter indices, in the batch's own framework."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import GROUP, PREDS, TARGETS, WEIGHTS, Arrangement, Placement
from cmcore._inputs.values import along_axis, apply_cuts, either, read
from cmcore._model.arrays import Array
from cmcore._model.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, BAD_WEIGHT, IGNORED, SPARE, Spec
from cmcore._model.state import WITNESS_LIMIT, WITNESS_NAN
from cmcore._model.storage import Classwise

# The operand behind each kind of invalid sample, in the order of the side bins.
CULPRITS = {BAD_TARGET: TARGETS, BAD_PRED: PREDS, BAD_GROUP: GROUP, BAD_WEIGHT: WEIGHTS}


class Located(NamedTuple):
    index: Array  # of any shape
    amounts: Array | None = None  # shaped like `index`; None adds 1 for each
    witness: Array | None = None
    has_invalid: Array | None = None  # in place of a witness, for a caller that will raise at once


def locate(
    ops: BatchOps, spec: Spec, arrangement: Arrangement, with_witness: bool, operands: Sequence[Any]
) -> Located:
    """An operand may already be a `Reading`, made on the host."""
    xp = ops.xp
    readings = {}
    for operand, placement in enumerate(arrangement.placements):
        if placement is not None:
            x = operands[operand]
            if not isinstance(x, Reading):
                x = read(ops, spec, operand, x, placement.class_axis)
            readings[operand] = _align(ops, x, placement)
    readings = ops.with_sizes_checked(readings)

    pred: Array = readings[PREDS].value
    target: Array = readings[TARGETS].value
    if spec.cuts is not None:
        pred = apply_cuts(ops, spec, pred, arrangement.label_axis)
    first_cell = _first_cell_of_group(ops, spec, arrangement, readings)
    if spec.streams == 1:
        cell = pred * spec.shape[2] + target
        index = fate = _divert(
            ops, spec, cell if first_cell is None else cell + first_cell, readings
        )
    else:
        fate = _divert(ops, spec, xp.zeros_like(target), readings)
        index = _several_streams(ops, spec, pred, target, first_cell, fate)

    amounts = None
    if spec.weighted:
        weights = readings[WEIGHTS].value if WEIGHTS in readings else None
        ones = xp.full_like(index, 1, dtype=ops.float_dtype(index))
        if weights is not None and spec.streams > 1:
            weights = weights[..., None]
        amounts = ones if weights is None else xp.where(index < spec.cells, weights, ones)
    if not with_witness:
        is_strict = spec.on_invalid == "raise"
        return Located(
            index, amounts, None, xp.any(fate > spec.cells + IGNORED) if is_strict else None
        )
    has_scores = spec.cuts is not None or arrangement.pred.class_axis is not None
    witness = ops.find_witness(spec, fate, lambda: _witness(ops, spec, fate, readings, has_scores))
    return Located(index, amounts, witness)


def _align(ops: BatchOps, reading: Reading, placement: Placement) -> Reading:
    """Gives each of a reading's arrays one axis for each sample axis."""
    own = reading.ignored if reading.value is None else reading.value
    rank = len((own if reading.valid is None else reading.valid).shape)  # type: ignore[union-attr]
    class_axis = rank if placement.class_axis is None else placement.class_axis
    used = [axis - (axis > class_axis) for axis in placement.axes if axis is not None]

    def aligned(x: Array | None) -> Array | None:
        if x is None:
            return None
        for axis in reversed(range(rank)):
            if axis not in used:
                x = ops.xp.squeeze(x, axis=axis)
        for position, source in enumerate(placement.axes):
            if source is None:
                x = ops.xp.expand_dims(x, axis=position)
        return x

    return Reading(*[aligned(x) for x in reading])


def _first_cell_of_group(
    ops: BatchOps, spec: Spec, arrangement: Arrangement, readings: dict[int, Reading]
) -> Array | None:
    if spec.groups is None and arrangement.label_axis is None:
        return None
    group: Array
    if arrangement.label_axis is None:
        group = readings[GROUP].value
    else:
        target: Array = readings[TARGETS].value
        labels = ops.cast(ops.positions(spec.reported.size, target), target.dtype)
        group = along_axis(ops, labels, arrangement.label_axis, len(target.shape))
    return group * (spec.shape[1] * spec.shape[2])


def _divert(ops: BatchOps, spec: Spec, index: Array, readings: dict[int, Reading]) -> Array:
    """Sends invalid and ignored samples to their side bins."""
    for side in (BAD_WEIGHT, BAD_GROUP, BAD_PRED, BAD_TARGET):
        reading = readings.get(CULPRITS[side])
        if reading is not None and reading.valid is not None:
            index = ops.xp.where(reading.valid, index, spec.cells + side)
    ignored = None
    for reading in readings.values():
        ignored = either(ignored, reading.ignored)
    return index if ignored is None else ops.xp.where(ignored, spec.cells + IGNORED, index)


def _several_streams(
    ops: BatchOps, spec: Spec, pred: Array, target: Array, first_cell: Array | None, fate: Array
) -> Array:
    """Indices with a last axis of streams. Only the first stream reaches a sample's side bin."""
    xp, size, spare = ops.xp, spec.classes.size, spec.cells + SPARE
    counted = fate == 0
    if isinstance(spec.storage, Classwise):  # the rows are tp, fp, fn
        hit, start = pred == target, 0 if first_cell is None else first_cell
        of_target = xp.where(counted, start + xp.where(hit, target, 2 * size + target), fate)
        of_pred = xp.where(counted & ~hit, start + size + pred, spare)
        return xp.stack([of_target, of_pred], axis=-1)
    classes = ops.cast(ops.positions(size, target), target.dtype)
    is_positive = ops.cast(target[..., None] == classes, target.dtype)
    cell = classes * (spec.shape[1] * 2) + pred * 2 + is_positive
    return xp.where(counted[..., None], cell, xp.where(classes == 0, fate[..., None], spare))


def _witness(
    ops: BatchOps, spec: Spec, fate: Array, readings: dict[int, Reading], has_scores: bool
) -> Array:
    xp, dtype = ops.xp, ops.float_dtype(fate)
    found = {}
    for side, operand in CULPRITS.items():
        raw = readings[operand].raw if operand in readings else None
        if operand == PREDS and has_scores:
            values = xp.full_like(fate, WITNESS_NAN, dtype=dtype)
        elif raw is None:
            continue
        elif "float" in ops.dtype_name(raw):
            limited = ops.clip(ops.as_float(raw), -WITNESS_LIMIT, WITNESS_LIMIT)
            values = xp.where(xp.isnan(raw), WITNESS_NAN, limited)
        else:
            values = ops.as_float(raw)
        found[side] = xp.max(xp.where(fate == spec.cells + side, values, -math.inf))
    nothing = xp.full_like(xp.sum(ops.positions(1, fate)), -math.inf, dtype=dtype)
    return xp.stack([found.get(side, nothing) for side in CULPRITS])

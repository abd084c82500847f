"""The portable path: from a batch to checked counter indices, in the batch's own framework."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from cmcore._core.arrays import Array
from cmcore._core.spec import (
    BAD_GROUP,
    BAD_PRED,
    BAD_TARGET,
    BAD_WEIGHT,
    IGNORED,
    INVALID_SIDES,
    SPARE,
    Spec,
)
from cmcore._core.tally import WITNESS_LIMIT, WITNESS_NAN
from cmcore._engine.shapes import GROUP, PREDS, TARGETS, WEIGHTS, Arrangement, Placement
from cmcore._engine.values import (
    BatchOps,
    Reader,
    Reading,
    ThresholdSearch,
    along_axis,
    either,
    rank_of,
    reader,
)

# The operand behind each kind of invalid sample, in the order of the side counters.
CULPRITS = {BAD_TARGET: TARGETS, BAD_PRED: PREDS, BAD_GROUP: GROUP, BAD_WEIGHT: WEIGHTS}


class Suspect(NamedTuple):
    """Where to find a value that an error can quote, if a sample reached the bin `side`."""

    side: int
    where: Array | None  # None: wherever the fate is `side`
    raw: Array | None  # None: it is among scores, and quoted as NaN


class Located(NamedTuple):
    index: Array  # of any shape
    amounts: Array | None = None  # shaped like `index`; None adds 1 for each
    fate: Array | None = None  # each sample's side counter, or less; None if none can be invalid
    suspects: Sequence[Suspect] = ()
    scores: Array | None = None  # to keep with the samples


class Record(NamedTuple):
    """A located batch, for a store that is no state. Its arrays are flat, and not the user's.

    If samples are kept, they are in C order, and each one's entries lie side by side.
    """

    codes: Array
    amounts: Array | None = None
    scores: Array | None = None  # float32
    witness: Array | None = None


class Locator:
    """For batches of one arrangement. An operand without a dtype comes as a `Reading`."""

    def __init__(
        self, ops: BatchOps, spec: Spec, arrangement: Arrangement, dtypes: Sequence[str | None]
    ) -> None:
        self._ops, self._spec, self._label_axis = ops, spec, arrangement.label_axis
        self._readers = [
            (operand, aligned_reader(ops, spec, operand, dtypes[operand], placement))
            for operand, placement in enumerate(arrangement.placements)
            if placement is not None
        ]
        label_axis = arrangement.label_axis if spec.has_threshold_for_each_label else None
        self._thresholds = (
            None
            if spec.score_thresholds is None
            else ThresholdSearch(ops, spec.score_thresholds, label_axis)
        )
        self._most_rank = spec.most_rank
        self._has_scores = spec.thresholds is not None or arrangement.pred.class_axis is not None
        self._is_single = spec.streams == 1
        self._is_flipped, self._catch_all = spec.positive == 0, spec.catch_all
        # A sample with several faults goes to the first side counter, so that one is written last.
        present = [x for x in CULPRITS.items() if arrangement.placements[x[1]] is not None]
        self._culprits = present[::-1]

    def locate(self, operands: Sequence[Any]) -> Located:
        ops, spec = self._ops, self._spec
        readings = {operand: read(operands[operand]) for operand, read in self._readers}
        readings = ops.with_sizes_checked(readings)
        pred: Array = readings[PREDS].value
        target: Array = readings[TARGETS].value
        scores = readings[PREDS].score
        if self._thresholds is not None:
            scores = pred if spec.keep_samples and not spec.is_multilabel else None
            pred = self._thresholds.reached_by(pred)
            pred = 1 - pred if self._is_flipped else pred
        if self._most_rank is not None:
            pred = rank_of(ops, pred, target, self._most_rank)
        if self._catch_all is not None and (is_stray := readings[PREDS].invalid) is not None:
            is_outside = None
            if spec.checks_range:  # a NaN is no answer, but a score outside 0 to 1 is a mistake
                is_outside = is_stray & ~ops.xp.isnan(readings[PREDS].value)
            pred = ops.overwrite(pred, is_stray, self._catch_all)
            readings[PREDS] = Reading(pred, is_outside, readings[PREDS].ignored)
        group = readings[GROUP].value if GROUP in readings else None
        if spec.cells >= 2**31:  # what was read on the host may have been narrowed on its way
            wide = ops.wide_integer()[0]
            pred, target, group = (
                x if x is None else ops.cast(x, wide) for x in (pred, target, group)
            )

        fate = self._cell(pred, target, group) if self._is_single else ops.xp.zeros_like(target)
        ignored, can_be_invalid, suspects = None, False, []
        for reading in readings.values():
            if reading.ignored is not None:
                ignored = either(ignored, reading.ignored)
        for side, operand in self._culprits:
            invalid, raw = readings[operand].invalid, readings[operand].raw
            if invalid is not None:
                fate, can_be_invalid = ops.overwrite(fate, invalid, spec.cells + side), True
                if raw is not None or (operand == PREDS and self._has_scores):
                    suspects.append(Suspect(side, invalid if ignored is None else None, raw))
        if ignored is not None:
            fate = ops.overwrite(fate, ignored, spec.cells + IGNORED)

        index = fate if self._is_single else _several_streams(ops, spec, pred, target, group, fate)
        amounts = self._amounts(index, readings) if spec.weighted else None
        return Located(index, amounts, fate if can_be_invalid else None, suspects, scores)

    def record(self, located: Located, witness: Array | None = None) -> Record:
        ops = self._ops

        def flat(x: Array | None) -> Array | None:
            if x is not None and self._label_axis is not None:
                x = ops.xp.moveaxis(x, self._label_axis, -1)
            return None if x is None else ops.xp.reshape(x, (-1,))

        scores = None if located.scores is None else ops.cast(located.scores, ops.xp.float32) + 0
        return Record(flat(located.index), flat(located.amounts), flat(scores), witness)

    def _cell(self, pred: Array, target: Array, group: Array | None) -> Array:
        ops, (_, rows, columns) = self._ops, self._spec.shape
        cell = ops.add_multiple(target, pred, columns)
        if self._label_axis is not None:
            labels = ops.cast(ops.positions(self._spec.tables, cell), cell.dtype)
            labels = along_axis(ops, labels, self._label_axis, len(cell.shape))
            cell = ops.add_multiple(cell, labels, rows * columns)
        if group is not None:
            cell = ops.add_multiple(cell, group, self._spec.tables * rows * columns)
        return cell

    def _amounts(self, index: Array, readings: dict[int, Reading]) -> Array:
        ops = self._ops
        if WEIGHTS not in readings:
            return ops.xp.full_like(index, 1, dtype=ops.float_dtype(index))
        weights: Array = readings[WEIGHTS].value
        weights = weights if self._is_single else weights[..., None]
        return ops.xp.where(index < self._spec.cells, weights, 1.0)  # side counters count samples


def has_invalid(ops: BatchOps, spec: Spec, located: Located) -> Array:
    return located.fate is not None and ops.xp.max(located.fate) > spec.cells + IGNORED


def _reader(spec: Spec, ops: BatchOps, operand: int, dtype: str, class_axis: int | None) -> Reader:
    return reader(ops, spec, operand, dtype, class_axis)


def aligned_reader(
    ops: BatchOps, spec: Spec, operand: int, dtype: str | None, placement: Placement
) -> Reader:
    """A reader whose arrays have one axis for each sample axis."""

    def as_given(reading: Reading) -> Reading:
        return reading

    class_axis = placement.class_axis
    read: Reader = as_given
    if dtype is not None:
        making = ops, operand, dtype, class_axis
        read = spec.derived(_reader, *making) if ops.is_eager else _reader(spec, *making)
    spare = [axis - (class_axis is not None and axis > class_axis) for axis in placement.spare]
    missing = [position for position, axis in enumerate(placement.axes) if axis is None]
    if not spare and not missing:
        return read

    def aligned(x: Array | None) -> Array | None:
        if x is None:
            return None
        for axis in spare:
            x = ops.xp.squeeze(x, axis=axis)
        for position in missing:
            x = ops.xp.expand_dims(x, axis=position)
        return x

    return lambda x: Reading(*[aligned(part) for part in read(x)])


def _several_streams(
    ops: BatchOps, spec: Spec, pred: Array, target: Array, group: Array | None, fate: Array
) -> Array:
    """Indices with a last axis of streams. Only the first stream reaches a side counter."""
    xp, size, spare = ops.xp, spec.reported.size, spec.cells + SPARE
    counted, table = fate == 0, spec.shape[1] * spec.shape[2]
    start = 0 if group is None else group * (spec.tables * table)
    if spec.is_classwise:  # the rows are tp, fp, fn
        hit = pred == target
        of_target = xp.where(counted, start + xp.where(hit, target, 2 * size + target), fate)
        of_pred = xp.where(counted & ~hit, start + size + pred, spare)
        return xp.stack([of_target, of_pred], axis=-1)
    classes = ops.cast(ops.positions(size, target), target.dtype)
    is_positive = ops.cast(target[..., None] == classes, target.dtype)
    cell = classes * table + pred * 2 + is_positive
    cell = cell if group is None else cell + xp.expand_dims(start, axis=-1)
    return xp.where(counted[..., None], cell, xp.where(classes == 0, fate[..., None], spare))


def quotable(ops: BatchOps, raw: Array) -> Array:
    """Floats as a witness holds them. Integers need only be converted."""
    if "float" not in ops.dtype_name(raw):
        return raw
    limited = ops.clip(ops.as_float(raw), -WITNESS_LIMIT, WITNESS_LIMIT)
    return ops.xp.where(ops.xp.isnan(raw), WITNESS_NAN, limited)


def witness_of(ops: BatchOps, spec: Spec, located: Located) -> Array:
    xp, fate = ops.xp, cast(Array, located.fate)
    dtype, scalar = ops.float_dtype(fate), xp.sum(ops.positions(1, fate))
    found = [xp.full_like(scalar, -math.inf, dtype=dtype)] * len(INVALID_SIDES)
    for side, where, raw in located.suspects:
        if raw is None:  # it is quoted only if the side counter is not empty
            value = xp.full_like(scalar, WITNESS_NAN, dtype=dtype)
        else:
            where = fate == spec.cells + side if where is None else where
            value = xp.max(xp.where(where, ops.as_float(quotable(ops, raw)), -math.inf))
        found[side - BAD_TARGET] = value
    return xp.stack(found)

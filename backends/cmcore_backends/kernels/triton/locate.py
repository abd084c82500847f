"""Reads a tile by the input rules: argmax or thresholds, checks, and what is ignored."""

import triton
import triton.language as tl

from cmcore._core import spec
from cmcore._core import tally as state
from cmcore_backends.kernels.triton import scans, tiles, values

_IGNORED = tl.constexpr(spec.IGNORED)
_BAD_TARGET = tl.constexpr(spec.BAD_TARGET)
_BAD_PRED = tl.constexpr(spec.BAD_PRED)
_BAD_GROUP = tl.constexpr(spec.BAD_GROUP)
_BAD_WEIGHT = tl.constexpr(spec.BAD_WEIGHT)
_SPARE = tl.constexpr(spec.SPARE)
_WITNESS_NAN = tl.constexpr(state.WITNESS_NAN)
_WITNESS_LIMIT = tl.constexpr(state.WITNESS_LIMIT)


@triton.jit
def _read_target(
    operand: tl.tuple, tile: tl.tuple, table: tl.tensor, FORM: tl.constexpr
) -> tl.tuple:
    """Its position, whether it is valid, whether it is ignored, and what an error may quote."""
    if FORM.targets.classes:
        position, is_valid, has_nan = scans.one_hot(operand, tile, FORM)
        is_ignored = is_valid & values.read_label(position, table, FORM.target_labels)[2]
        if FORM.target_labels.ignores_nan:
            is_ignored |= has_nan
        raw = position
    else:
        raw = tiles.load(operand, tile, FORM.targets, FORM)
        position, is_valid, is_ignored = values.read_label(raw, table, FORM.target_labels)
    return position, is_valid, is_ignored, raw


@triton.jit
def _read_pred(
    operand: tl.tuple,
    tile: tl.tuple,
    target: tl.tensor,
    label: tl.tensor,
    tables: tl.tuple,
    FORM: tl.constexpr,
) -> tl.tuple:
    """Its row, whether it is valid, and its label or score."""
    if FORM.most_rank is not None:
        raw, row = scans.rank(operand, tile, target, FORM)
        is_valid = row >= 0
    elif FORM.streams == "each class":
        row = scans.invalid_scores(operand, tile, FORM)  # each class's row is found later
        raw, is_valid = row, row == 0
    elif FORM.preds.classes:
        raw, row = scans.largest(operand, tile, FORM)
        is_valid = row >= 0
    elif FORM.cuts is not None:
        raw = tiles.load(operand, tile, FORM.preds, FORM).to(FORM.cuts.real)
        row = values.cuts_reached(raw, tables[3], label, FORM.cuts)
        is_valid = raw == raw
    else:
        raw = tiles.load(operand, tile, FORM.preds, FORM)
        row, is_valid, _ = values.read_label(raw, tables[0], FORM.pred_labels)
    if FORM.catch_all is not None:
        if FORM.keeps_scores and raw.dtype.is_floating():
            raw = tl.where(is_valid, raw, float("nan"))
        row, is_valid = tl.where(is_valid, row, FORM.catch_all), tl.full(row.shape, 1, tl.int1)
    # After the catch-all, which takes a NaN but no score that is out of range.
    if FORM.cuts is not None and FORM.streams != "each class" and FORM.cuts.checks_range:
        is_valid &= ~((raw < 0) | (raw > 1))
    return row, is_valid, raw


@triton.jit
def _quote(
    witness: tl.tensor, fate: tl.tensor, SIDE: tl.constexpr, raw: tl.tensor, FORM: tl.constexpr
) -> None:
    """Keeps the largest invalid value, so that the order in which tiles run does not show."""
    value = values.widened(raw).to(tl.float64)
    if raw.dtype.is_floating():
        limited = tl.minimum(tl.maximum(value, -_WITNESS_LIMIT), _WITNESS_LIMIT)
        value = tl.where(value != value, _WITNESS_NAN, limited)
    top = tl.max(tl.where(fate == FORM.cells + SIDE, value, float("-inf")))
    if top > float("-inf"):
        slot = tiles.pointer_to(witness, tl.float64) + (SIDE - _BAD_TARGET)
        tl.atomic_max(slot, top, sem="relaxed")


@triton.jit
def locate(
    batch: tl.tuple,
    tile: tl.tuple,
    tables: tl.tuple,
    groups: tl.tensor,
    witness: tl.tensor,
    FORM: tl.constexpr,
) -> tl.tuple:
    """Each sample's fate, row, column, weight and score. With a `witness`, it fills that too.

    The fate is a side counter, or else the sample's cell. If it adds to several cells, it is
    the first cell of its group.
    """
    preds, targets, mask, weights, group = batch
    target, is_target, is_ignored, raw_target = _read_target(targets, tile, tables[1], FORM)
    table = tiles.labels_in(tile, FORM)
    row, is_pred, raw_pred = _read_pred(
        preds, tile, tl.where(is_target, target, 0), table, tables, FORM
    )
    if FORM.group is not None:
        raw_group = tiles.load(group, tile, FORM.group, FORM)
        position, is_group, _ = values.read_label(raw_group, tables[2], FORM.group_labels)
        is_group &= position < groups.to(tl.int32)
        table += position * FORM.tables
    fate = table.to(FORM.index) * (FORM.shape[1] * FORM.shape[2])
    if FORM.streams == "one":
        fate += row.to(FORM.index) * FORM.shape[2] + target

    # A sample with several faults goes to the first side counter, so that one is written last.
    weight = tl.full(fate.shape, 1, tl.float64)
    if FORM.weights is not None:
        weight = values.widened(tiles.load(weights, tile, FORM.weights, FORM)).to(tl.float64)
        fate = tl.where((weight >= 0) & (weight < float("inf")), fate, FORM.cells + _BAD_WEIGHT)
    if FORM.group is not None:
        fate = tl.where(is_group, fate, FORM.cells + _BAD_GROUP)
    fate = tl.where(is_pred, fate, FORM.cells + _BAD_PRED)
    fate = tl.where(is_target, fate, FORM.cells + _BAD_TARGET)
    if FORM.mask is not None:
        is_ignored |= values.widened(tiles.load(mask, tile, FORM.mask, FORM)) == 0
    fate = tl.where(is_ignored, FORM.cells + _IGNORED, fate)
    if tile[2] < FORM.tiles.samples:
        fate = tl.where(tiles.is_inside(tile, FORM), fate, FORM.cells + _SPARE)

    if witness is not None:
        if not FORM.targets.classes:
            _quote(witness, fate, _BAD_TARGET, raw_target, FORM)
        if FORM.pred_labels is None:
            _quote(witness, fate, _BAD_PRED, tl.full(fate.shape, float("nan"), tl.float32), FORM)
        else:
            _quote(witness, fate, _BAD_PRED, raw_pred, FORM)
        if FORM.group is not None:
            _quote(witness, fate, _BAD_GROUP, raw_group, FORM)
        if FORM.weights is not None:
            _quote(witness, fate, _BAD_WEIGHT, weight, FORM)
    return fate, row, target, tl.where(fate < FORM.cells, weight, 1.0), raw_pred

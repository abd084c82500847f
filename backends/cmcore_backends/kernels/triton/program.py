"""The Triton kernel: argmax or thresholds, checks, ignore and count in one pass over a batch.

Samples lie in planes of rows and columns. A program takes tiles of them in turn.
"""

import triton
import triton.language as tl

from cmcore._model import spec, state

_IGNORED = tl.constexpr(spec.IGNORED)
_BAD_TARGET = tl.constexpr(spec.BAD_TARGET)
_BAD_PRED = tl.constexpr(spec.BAD_PRED)
_BAD_GROUP = tl.constexpr(spec.BAD_GROUP)
_SPARE = tl.constexpr(spec.SPARE)
_WITNESS_NAN = tl.constexpr(state.WITNESS_NAN)
_WITNESS_LIMIT = tl.constexpr(state.WITNESS_LIMIT)
_INT64_END = tl.constexpr(2.0**63)


@triton.jit
def _argmax(
    rows: tl.tensor,
    class_stride: tl.tensor,
    inside: tl.tensor,
    CLASSES: tl.constexpr,
    BLOCK: tl.constexpr,
    CLASS_BLOCK: tl.constexpr,
) -> tl.tensor:
    """The first largest score's class, or -1 if a score is NaN."""
    wide: tl.constexpr = tl.float64 if rows.dtype.element_ty == tl.float64 else tl.float32
    best = tl.full([BLOCK], float("-inf"), wide)
    position = tl.zeros([BLOCK], tl.int32)
    nans = tl.zeros([BLOCK], tl.int32)
    for first in range(0, CLASSES, CLASS_BLOCK):
        classes = first + tl.arange(0, CLASS_BLOCK)
        present = inside[:, None] & (classes < CLASSES)[None, :]
        where = rows[:, None] + classes.to(tl.int64)[None, :] * class_stride
        scores = tl.load(where, mask=present, other=0).to(wide)
        is_nan = scores != scores
        nans += tl.sum(is_nan.to(tl.int32), axis=1)
        scores = tl.where(present & ~is_nan, scores, float("-inf"))
        top = tl.max(scores, axis=1)
        earliest = tl.min(tl.where(scores == top[:, None], classes[None, :], CLASSES), axis=1)
        position = tl.where(top > best, earliest, position)
        best = tl.maximum(best, top)
    return tl.where(nans > 0, -1, position)


@triton.jit
def _reached(
    ascending: tl.tensor, x: tl.tensor, LENGTH: tl.constexpr, STEPS: tl.constexpr
) -> tl.tensor:
    """How many of `ascending` are at most `x`. STEPS is the bit length of LENGTH."""
    reached = tl.zeros(x.shape, tl.int32)
    for step in tl.static_range(STEPS):
        further = tl.minimum(reached + (1 << (STEPS - 1 - step)), LENGTH)
        reached = tl.where(tl.load(ascending + (further - 1)) <= x, further, reached)
    return reached


@triton.jit
def _as_integer(raw: tl.tensor) -> tl.tensor:
    """A label as an int64, and whether it is one."""
    if raw.dtype.is_floating():
        wide: tl.constexpr = tl.float64 if raw.dtype == tl.float64 else tl.float32
        real = raw.to(wide)
        is_whole = (tl.floor(real) == real) & (real >= -_INT64_END) & (real < _INT64_END)
        number = tl.where(is_whole, real, 0.0).to(tl.int64)
    else:
        number = raw.to(tl.int64)
        is_whole = tl.full(raw.shape, 1, tl.int1)
    return number, is_whole


@triton.jit
def _position(raw: tl.tensor, table: tl.tensor, LABELS: tl.constexpr) -> tl.tensor:
    """A label's position, or -1. `LABELS` and `table` are as `call.py` describes them."""
    size: tl.constexpr = LABELS[0]
    lowest: tl.constexpr = LABELS[1]
    highest: tl.constexpr = LABELS[2]
    search_steps: tl.constexpr = LABELS[3]
    number, is_whole = _as_integer(raw)
    is_near = is_whole & (number >= lowest) & (number <= highest)
    if table is None:
        position = number
    elif search_steps == 0:
        position = tl.load(table + (tl.where(is_near, number, lowest) - lowest))
    else:
        place = tl.maximum(_reached(table, number, size, search_steps) - 1, 0)
        position = tl.where(tl.load(table + place) == number, tl.load(table + size + place), -1)
    return tl.where(is_near, position.to(tl.int32), -1)


@triton.jit
def _record(witness: tl.tensor, is_bad: tl.tensor, raw: tl.tensor) -> None:
    """Keeps the largest bad value, so that the order in which tiles run does not show."""
    if raw.dtype.is_floating():
        wide: tl.constexpr = tl.float64 if raw.dtype == tl.float64 else tl.float32
        real = raw.to(wide)
        limited = tl.minimum(tl.maximum(real, -_WITNESS_LIMIT), _WITNESS_LIMIT)
        value = tl.where(real != real, _WITNESS_NAN, limited).to(tl.float64)
    else:
        value = raw.to(tl.float64)
    tl.atomic_max(witness, tl.max(tl.where(is_bad, value, float("-inf"))), sem="relaxed")


@triton.jit
def _at(
    operand: tl.tensor, strides: tl.tensor, plane: tl.tensor, row: tl.tensor, column: tl.tensor
) -> tl.tensor:
    return operand + (plane * strides[0] + row * strides[1] + column * strides[2])


# Only the operands' addresses, their strides and `columns` are worth variants, for wide loads.
@triton.jit(
    do_not_specialize=["rows", "row_tiles", "column_tiles", "tiles"],
    do_not_specialize_on_alignment=["counts", "witness", "class_table", "group_table", "cuts"],
)
def count_kernel(
    counts: tl.tensor,
    witness: tl.tensor,
    preds: tl.tensor,
    targets: tl.tensor,
    mask: tl.tensor,  # None if absent, as are `group` and the tables
    group: tl.tensor,
    class_table: tl.tensor,
    group_table: tl.tensor,
    cuts: tl.tensor,
    pred_strides: tl.tensor,
    target_strides: tl.tensor,
    mask_strides: tl.tensor,
    group_strides: tl.tensor,
    class_stride: tl.tensor,
    rows: tl.int64,
    columns: tl.int64,
    row_tiles: tl.int32,
    column_tiles: tl.int32,
    tiles: tl.int32,
    SHAPE: tl.constexpr,  # of the cells
    CLASSES: tl.constexpr,
    GROUPS: tl.constexpr,
    IGNORED_VALUES: tl.constexpr,
    IGNORES_NAN: tl.constexpr,
    CUT_STEPS: tl.constexpr,  # of a search among the cuts; 0 if each group has its own
    CLASS_BLOCK: tl.constexpr,  # 0 unless preds have a class axis
    HISTOGRAM: tl.constexpr,  # the bins of a private histogram; 0 for direct atomics
    TILE_ROWS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
) -> None:
    cells: tl.constexpr = SHAPE[0] * SHAPE[1] * SHAPE[2]
    block: tl.constexpr = TILE_ROWS * TILE_COLUMNS
    private = tl.zeros([max(HISTOGRAM, 1)], tl.int32)
    lane = tl.arange(0, block)
    tile = tl.program_id(0)
    while tile < tiles:
        plane = (tile // column_tiles // row_tiles).to(tl.int64)
        row = (tile // column_tiles % row_tiles).to(tl.int64) * TILE_ROWS
        column = (tile % column_tiles).to(tl.int64) * TILE_COLUMNS
        if TILE_ROWS == 1:
            column += lane
            inside = column < columns
        else:
            row, column = row + lane // TILE_COLUMNS, column + lane % TILE_COLUMNS
            inside = (row < rows) & (column < columns)

        raw_target = tl.load(_at(targets, target_strides, plane, row, column), inside, 0)
        target = _position(raw_target, class_table, CLASSES)
        lead = tl.zeros([block], tl.int32)
        if group is not None:
            raw_group = tl.load(_at(group, group_strides, plane, row, column), inside, 0)
            lead = _position(raw_group, group_table, GROUPS)

        pred_at = _at(preds, pred_strides, plane, row, column)
        if CLASS_BLOCK > 0:
            pred = _argmax(pred_at, class_stride, inside, SHAPE[2], block, CLASS_BLOCK)
            raw_pred = tl.full([block], float("nan"), tl.float32)
        elif cuts is not None:
            score = tl.load(pred_at, inside, 0).to(cuts.dtype.element_ty)
            if CUT_STEPS == 0:
                pred = (score >= tl.load(cuts + tl.maximum(lead, 0))).to(tl.int32)
            else:
                pred = _reached(cuts, score, SHAPE[1] - 1, CUT_STEPS)
            pred, raw_pred = tl.where(score != score, -1, pred), score
        else:
            raw_pred = tl.load(pred_at, inside, 0)
            pred = _position(raw_pred, class_table, CLASSES)

        index = (lead * SHAPE[1] + pred) * SHAPE[2] + target
        index = tl.where(lead < 0, cells + _BAD_GROUP, index)
        index = tl.where(pred < 0, cells + _BAD_PRED, index)
        index = tl.where(target < 0, cells + _BAD_TARGET, index)
        number, is_whole = _as_integer(raw_target)
        for i in tl.static_range(len(IGNORED_VALUES)):
            index = tl.where(is_whole & (number == IGNORED_VALUES[i]), cells + _IGNORED, index)
        if IGNORES_NAN:
            real = raw_target.to(tl.float32)
            index = tl.where(real != real, cells + _IGNORED, index)
        if mask is not None:
            is_kept = tl.load(_at(mask, mask_strides, plane, row, column), inside, 0) != 0
            index = tl.where(is_kept, index, cells + _IGNORED)
        index = tl.where(inside, index, cells + _SPARE)

        is_invalid = (index >= cells + _BAD_TARGET) & (index <= cells + _BAD_GROUP)
        if tl.max(is_invalid.to(tl.int32)) > 0:
            _record(witness, index == cells + _BAD_TARGET, raw_target)
            _record(witness + 1, index == cells + _BAD_PRED, raw_pred)
            if group is not None:
                _record(witness + 2, index == cells + _BAD_GROUP, raw_group)

        if HISTOGRAM > 0:
            private += tl.histogram(index, HISTOGRAM)
        else:
            # One atomic serves all samples in the cell of the tile's first, which on skewed
            # data is nearly always the hot one.
            hot = tl.max(tl.where(lane == 0, index, 0))
            is_hot = index == hot
            tl.atomic_add(counts + hot, tl.sum((is_hot & inside).to(tl.int64)), sem="relaxed")
            tl.atomic_add(counts + index, 1, mask=inside & ~is_hot, sem="relaxed")
        tile += tl.num_programs(0)

    if HISTOGRAM > 0:
        bins = tl.arange(0, HISTOGRAM)
        is_used = (bins < cells + _SPARE) & (private > 0)
        tl.atomic_add(counts + bins, private.to(tl.int64), mask=is_used, sem="relaxed")

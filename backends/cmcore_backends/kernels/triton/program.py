"""The Triton kernel: argmax, checks, ignore and count in one pass over a CUDA batch."""

import triton
import triton.language as tl

from cmcore._model import spec, state

_IGNORED = tl.constexpr(spec.IGNORED)
_BAD_TARGET = tl.constexpr(spec.BAD_TARGET)
_BAD_PRED = tl.constexpr(spec.BAD_PRED)
_SPARE = tl.constexpr(spec.SPARE)
_WITNESS_NAN = tl.constexpr(state.WITNESS_NAN)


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
    return tl.where(nans > 0, -1, position).to(tl.int64)


@triton.jit
def _record(witness: tl.tensor, is_bad: tl.tensor, values: tl.tensor) -> None:
    """Any one of the bad values will do, so racing stores are harmless."""
    tl.store(witness + tl.zeros_like(is_bad.to(tl.int32)), values.to(tl.float64), mask=is_bad)


@triton.jit
def count_kernel(
    counts: tl.tensor,
    witness: tl.tensor,
    preds: tl.tensor,
    targets: tl.tensor,
    mask: tl.tensor,
    samples: tl.tensor,
    inner: tl.tensor,
    pred_outer_stride: tl.tensor,
    pred_stride: tl.tensor,
    class_stride: tl.tensor,
    target_outer_stride: tl.tensor,
    target_stride: tl.tensor,
    mask_outer_stride: tl.tensor,
    mask_stride: tl.tensor,
    CLASSES: tl.constexpr,
    IGNORED_VALUES: tl.constexpr,
    HAS_MASK: tl.constexpr,
    IS_FLAT: tl.constexpr,
    CLASS_BLOCK: tl.constexpr,  # 0 for labels
    HISTOGRAM: tl.constexpr,  # the bins of a private histogram; 0 for direct atomics
    BLOCK: tl.constexpr,
    BLOCKS_EACH: tl.constexpr,
) -> None:
    cells: tl.constexpr = CLASSES * CLASSES
    private = tl.zeros([max(HISTOGRAM, 1)], tl.int32)
    first = tl.program_id(0).to(tl.int64) * (BLOCK * BLOCKS_EACH)
    for block in range(BLOCKS_EACH):
        sample = first + block * BLOCK + tl.arange(0, BLOCK)
        inside = sample < samples
        if IS_FLAT:
            row, column = 0, sample
        else:
            row, column = sample // inner, sample % inner

        target_at = targets + row * target_outer_stride + column * target_stride
        target = tl.load(target_at, mask=inside, other=0).to(tl.int64)
        pred_at = preds + row * pred_outer_stride + column * pred_stride
        if CLASS_BLOCK == 0:
            pred = tl.load(pred_at, mask=inside, other=0).to(tl.int64)
        else:
            pred = _argmax(pred_at, class_stride, inside, CLASSES, BLOCK, CLASS_BLOCK)

        index = tl.where((pred >= 0) & (pred < CLASSES), pred * CLASSES + target, cells + _BAD_PRED)
        index = tl.where((target >= 0) & (target < CLASSES), index, cells + _BAD_TARGET)
        for number in tl.static_range(len(IGNORED_VALUES)):
            index = tl.where(target == IGNORED_VALUES[number], cells + _IGNORED, index)
        if HAS_MASK:
            mask_at = mask + row * mask_outer_stride + column * mask_stride
            index = tl.where(tl.load(mask_at, mask=inside, other=0) != 0, index, cells + _IGNORED)
        index = tl.where(inside, index, cells + _SPARE).to(tl.int32)

        _record(witness, index == cells + _BAD_TARGET, target)
        culprit = pred if CLASS_BLOCK == 0 else tl.full([BLOCK], _WITNESS_NAN, tl.float64)
        _record(witness + 1, index == cells + _BAD_PRED, culprit)

        if HISTOGRAM > 0:
            private += tl.histogram(index, HISTOGRAM)
        else:
            # One atomic serves all samples in the cell of the block's first, which on skewed
            # data is nearly always the hot one.
            hot = tl.max(tl.where(tl.arange(0, BLOCK) == 0, index, 0))
            is_hot = index == hot
            tl.atomic_add(counts + hot, tl.sum((is_hot & inside).to(tl.int64)), sem="relaxed")
            tl.atomic_add(counts + index, 1, mask=inside & ~is_hot, sem="relaxed")

    if HISTOGRAM > 0:
        bins = tl.arange(0, HISTOGRAM)
        is_used = (bins < cells + _SPARE) & (private > 0)
        tl.atomic_add(counts + bins, private.to(tl.int64), mask=is_used, sem="relaxed")

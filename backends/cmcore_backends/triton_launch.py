"""Decides whether the Triton kernel can read a batch, and with what arguments."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

from cmcore._shapes import MASK, PREDS, TARGETS, Arrangement, sample_shape
from cmcore._spec import Spec
from cmcore._state import State
from cmcore_backends.strides import Layout, nested_loops
from cmcore_backends.triton_kernel import count_kernel

_LABELS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_SCORES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MOST_PRIVATE_BINS = 1024
_TILE = 2048  # values that a program loads at a time
_PROGRAMS = 2048  # enough to fill a large GPU several times; beyond it, programs take more blocks


def plan(
    state: State, arrangement: Arrangement, operands: Sequence[Any]
) -> Callable[[State], State] | None:
    counts = state.words[0]
    is_interpreted = counts.is_cpu and os.environ.get("TRITON_INTERPRET") == "1"
    found = arguments(state.spec, arrangement, operands)
    if found is None or not (counts.is_cuda or is_interpreted):
        return None
    programs, named = found

    def launch(target: State) -> State:
        with torch.cuda.device(counts.device) if counts.is_cuda else contextlib.nullcontext():
            count_kernel[(programs,)](target.words[0], target.witness, **named)
        return target

    return launch


def arguments(
    spec: Spec, arrangement: Arrangement, operands: Sequence[Any]
) -> tuple[int, dict[str, Any]] | None:
    """The number of programs and the kernel's arguments, or None for the portable path."""
    is_plain = spec.store == "dense" and spec.classes.values is None and spec.groups is None
    if not is_plain or spec.weighted or spec.one_hot or spec.cuts is not None:
        return None
    given = operands[: MASK + 1]
    if any(x is not None and (type(x) is not torch.Tensor or x.is_neg()) for x in given):
        return None
    preds, targets, mask = given
    pred, target = arrangement.pred, arrangement.target
    is_readable = preds.dtype in (_LABELS if pred.class_axis is None else _SCORES)
    if not is_readable or any(x is not None and x.dtype not in _LABELS for x in (targets, mask)):
        return None

    shape: Any = sample_shape(targets.shape, target)
    layouts = [None if x is None else Layout(x.dtype, x.shape, x.stride(), 1) for x in given]
    loops = nested_loops(shape, layouts, arrangement.placements[: MASK + 1])
    if len(loops) > 2:
        return None
    inner, strides = loops[-1]
    outer_strides = loops[0][1]

    size, samples = spec.classes.size, math.prod(shape)
    class_stride = 0 if pred.class_axis is None else preds.stride(pred.class_axis)
    class_block = 0
    if pred.class_axis is not None:  # a tile lies along whichever axis is contiguous
        class_block = min(triton.next_power_of_2(size), 256) if class_stride == 1 else 2
    block = _TILE // max(class_block, 1)
    blocks_each = min(triton.next_power_of_2(triton.cdiv(samples, block * _PROGRAMS)), 64)
    bins = triton.next_power_of_2(spec.bins)
    return triton.cdiv(samples, block * blocks_each), {
        "preds": _addressable(preds),
        "targets": _addressable(targets),
        "mask": _addressable(targets if mask is None else mask),
        "samples": samples,
        "inner": inner,
        "pred_outer_stride": outer_strides[PREDS],
        "pred_stride": strides[PREDS],
        "class_stride": class_stride,
        "target_outer_stride": outer_strides[TARGETS],
        "target_stride": strides[TARGETS],
        "mask_outer_stride": outer_strides[MASK],
        "mask_stride": strides[MASK],
        "CLASSES": size,
        "IGNORED_VALUES": tuple(value for value in spec.ignore.values if value < 2**63),
        "HAS_MASK": mask is not None,
        "IS_FLAT": len(loops) == 1,
        "CLASS_BLOCK": class_block,
        "HISTOGRAM": max(bins, 32) if bins <= _MOST_PRIVATE_BINS else 0,
        "BLOCK": block,
        "BLOCKS_EACH": blocks_each,
    }


def _addressable(x: Any) -> Any:
    return x.view(torch.uint8) if x.dtype == torch.bool else x

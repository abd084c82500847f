"""Decides whether the Triton kernel can read a batch, and with what arguments."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

from cmcore._backend.kernel import Job, Launch
from cmcore._inputs.shapes import MASK, PREDS, TARGETS, Arrangement, sample_shape
from cmcore._model.spec import BAD_TARGET, Spec
from cmcore._model.state import State
from cmcore_backends.kernels.strides import nested_loops
from cmcore_backends.kernels.triton.program import count_kernel

_LABELS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_SCORES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MOST_PRIVATE_BINS = 1024
_TILE = 2048  # values that a program loads at a time
_PROGRAMS = 2048  # enough to fill a large GPU several times; beyond it, programs take more blocks


def plan(job: Job) -> Launch | None:
    device = job.place.device
    is_interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    is_there = all(place is None or place == job.place for place in job.places)
    if not is_there or job.place.residence == "traced":
        return None
    found = arguments(job.spec, job.arrangement, job.layouts)
    if found is None or not (device.type == "cuda" or is_interpreted):
        return None
    (programs, named), counters = found, job.backend.counters

    def launch(state: State, batch: Sequence[Any], memory: list[Any]) -> State | None:
        is_in_place = job.consume and not job.raises_at_once
        into = state if is_in_place else counters.empty(job.spec, device)
        preds, targets, mask = batch[: MASK + 1]
        operands = map(_addressable, (preds, targets, targets if mask is None else mask))
        with contextlib.nullcontext() if is_interpreted else torch.cuda.device(device):
            count_kernel[(programs,)](into.words[0], into.witness, *operands, **named)
        if job.raises_at_once and into.words[0][job.spec.cells + BAD_TARGET :].any():
            return None
        return state if is_in_place else counters.merge(state, into, job.consume)

    return _Planned(launch)


class _Planned(Launch):
    def __init__(self, count: Callable[..., State | None]) -> None:
        self._count = count

    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> State | None:
        return self._count(state, batch, memory)


def arguments(
    spec: Spec, arrangement: Arrangement, layouts: Sequence[Any]
) -> tuple[int, dict[str, Any]] | None:
    """The number of programs and the kernel's arguments, or None for the portable path."""
    is_plain = spec.streams == 1 and spec.classes.values is None and spec.axes.lead is None
    if not is_plain or spec.weighted or spec.one_hot or spec.cuts is not None:
        return None
    given = layouts[: MASK + 1]
    if any(x is not None and x.strides is None for x in given):
        return None
    preds, targets, mask = given
    pred, target = arrangement.pred, arrangement.target
    is_readable = preds.dtype in (_LABELS if pred.class_axis is None else _SCORES)
    if not is_readable or any(x is not None and x.dtype not in _LABELS for x in (targets, mask)):
        return None

    shape: Any = sample_shape(targets.shape, target)
    layouts = [None if x is None else x._replace(stride_unit=1) for x in given]
    loops = nested_loops(shape, layouts, arrangement.placements[: MASK + 1])
    if len(loops) > 2:
        return None
    inner, strides = loops[-1]
    outer_strides = loops[0][1]

    size, samples = spec.classes.size, math.prod(shape)
    class_stride = 0 if pred.class_axis is None else preds.strides[pred.class_axis]
    class_block = 0
    if pred.class_axis is not None:  # a tile lies along whichever axis is contiguous
        class_block = min(triton.next_power_of_2(size), 256) if class_stride == 1 else 2
    block = _TILE // max(class_block, 1)
    blocks_each = min(triton.next_power_of_2(triton.cdiv(samples, block * _PROGRAMS)), 64)
    bins = triton.next_power_of_2(spec.bins)
    return triton.cdiv(samples, block * blocks_each), {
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

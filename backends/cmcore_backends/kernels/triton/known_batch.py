"""A small batch with a known answer, which Triton compiles exactly as it does a real one.

It has ties, NaN, infinities, invalid and ignored labels, a hot cell, and ragged last tiles.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes
from cmcore._model.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, IGNORED
from cmcore_backends.kernels.triton.call import Call, Strides


class KnownBatch(NamedTuple):
    call: Call
    buffers: list[Any]  # flat, on the host, for each operand
    offsets: list[int]  # where in its buffer each operand starts
    counters: list[int]  # the right one for each sample


def known_batch(real: Call, is_aligned: Sequence[bool]) -> KnownBatch:
    spec, rng = real.spec, np.random.default_rng(0)
    tile_rows, tile_columns = real.constants["TILE_ROWS"], real.constants["TILE_COLUMNS"]
    columns = real.sizes[2] if tile_rows > 1 else _like(real.sizes[2], tile_columns + 1)
    sizes = (2, tile_rows + 1, columns)
    has_class_axis = real.constants["CLASS_BLOCK"] > 0

    strides: list[Strides] = []
    class_stride, buffers, views = 0, [], []
    offsets = [0 if aligned else 1 for aligned in is_aligned]
    for operand, dtype in enumerate(real.dtypes):
        shape, steps = list(sizes), list(real.strides[operand])
        if operand == 0 and has_class_axis:
            shape, steps = [*shape, spec.classes.size], [*steps, real.class_stride]
        steps, extent = _small_strides(shape, steps)
        strides.append((steps[0], steps[1], steps[2]))
        class_stride = steps[3] if len(steps) > 3 else class_stride
        buffer = view = None
        if dtype is not None:
            values = _VALUES[operand](rng, real, extent + 1, "float" in dtype)
            buffer = torch.from_numpy(values).to(getattr(torch, dtype))
            view = buffer.as_strided(shape, steps, offsets[operand]).flatten(0, 2).tolist()
        buffers.append(buffer)
        views.append(view or [None] * math.prod(sizes))

    # Fewer programs than tiles, so that each takes several.
    call = replace(
        real, sizes=sizes, strides=tuple(strides), class_stride=class_stride, most_programs=3
    )
    return KnownBatch(call, buffers, offsets, list(map(_counter_of(real), *views)))


def _like(real: int, at_least: int) -> int:
    """A small number that Triton takes for `real`: 1, a multiple of 16, or neither."""
    if real in (0, 1):
        return real
    if real % 16 == 0:
        return -(-at_least // 16) * 16
    return at_least + 1 if at_least % 16 == 0 or at_least == 1 else at_least


def _small_strides(shape: list[int], real: list[int]) -> tuple[list[int], int]:
    """Strides like the real ones and in their order, and how many elements they span."""
    strides, extent = list(real), 1
    for axis in sorted(range(len(shape)), key=real.__getitem__):
        strides[axis] = _like(real[axis], extent)
        extent += strides[axis] * (shape[axis] - 1)
    return strides, extent


def _labels(
    rng: np.random.Generator, classes: Classes, odd: list[int], size: int, floats: bool
) -> HostArray:
    valid = np.array([classes.value(position) for position in rng.integers(classes.size, size=64)])
    beside = [end + step for end in (int(valid.min()), int(valid.max())) for step in (-1, 1)]
    others = [x for x in (*odd, *beside, -1, classes.size, 2**32) if -(2**63) <= x < 2**63]
    faults = [*others, 0.5, math.nan, math.inf] if floats else others
    labels = np.where(rng.random(size) < 0.4, valid[0], rng.choice(valid, size))
    return np.where(rng.random(size) < 0.1, rng.choice(faults, size), labels)


def _preds(rng: np.random.Generator, call: Call, size: int, floats: bool) -> HostArray:
    spec = call.spec
    if spec.cuts is not None:
        cuts = rng.choice(spec.cuts, size)
        scores, share = (
            cuts + rng.integers(-1, 2, size) * rng.random(size) * (abs(cuts) + 1) / 64,
            0.1,
        )
    elif call.constants["CLASS_BLOCK"]:
        scores, share = (rng.normal(-1, 1, size) * 2).round() / 2, 0.3 / spec.classes.size
    else:
        return _labels(rng, spec.classes, [], size, floats)
    special = rng.choice([math.nan, math.inf, -math.inf], size)
    return np.where(rng.random(size) < share, special, scores)


def _targets(rng: np.random.Generator, call: Call, size: int, floats: bool) -> HostArray:
    return _labels(rng, call.spec.classes, list(call.spec.ignore.values), size, floats)


def _mask(rng: np.random.Generator, call: Call, size: int, floats: bool) -> HostArray:
    # Not by chance, since a mask that repeats has only a few entries.
    return np.resize([1, 1, 0, 1, 1, 1, 1], size)


def _groups(rng: np.random.Generator, call: Call, size: int, floats: bool) -> HostArray:
    groups = call.spec.groups or Classes(call.spec.shape[0])
    labels = _labels(rng, groups, [], size, floats)
    labels[:2] = groups.value(groups.size - 1)  # it may be the only one that is read
    return labels


_VALUES = (_preds, _targets, _mask, _groups)


def _counter_of(call: Call) -> Callable[..., int]:
    """The rules once more, for one sample, in Python's own numbers."""
    spec, cuts = call.spec, call.spec.cuts
    classes, groups = (
        {labels.value(position): position for position in range(labels.size)}
        for labels in (spec.classes, spec.groups or Classes(spec.shape[0]))
    )

    def predicted(pred: Any, lead: int) -> int | None:
        if isinstance(pred, list):
            return None if any(map(math.isnan, pred)) else pred.index(max(pred))
        if cuts is None:
            return classes.get(pred)
        own = cuts if call.constants["CUT_STEPS"] else cuts[lead : lead + 1]
        return None if math.isnan(pred) else bisect.bisect_right(own, pred)

    def counter(pred: Any, target: Any, mask: Any, group: Any) -> int:
        if mask == 0 or target in spec.ignore.values or (spec.ignore.nan and math.isnan(target)):
            return spec.cells + IGNORED
        lead = 0 if group is None else groups.get(group)
        row, column = predicted(pred, lead or 0), classes.get(target)
        if column is None:
            return spec.cells + BAD_TARGET
        if row is None or lead is None:
            return spec.cells + (BAD_PRED if row is None else BAD_GROUP)
        return (lead * spec.shape[1] + row) * spec.shape[2] + column

    return counter

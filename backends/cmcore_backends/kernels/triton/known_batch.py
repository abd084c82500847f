"""A small batch for a variant of the kernel, and its answer by the portable path in NumPy.

It has ties, NaN, infinities, invalid and ignored labels, a hot cell, and ragged last tiles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from cmcore._core.arrays import HostArray
from cmcore._core.spec import Spec
from cmcore._core.tally import no_witness
from cmcore._engine.locate import Locator, Record, witness_of
from cmcore._engine.shapes import GROUP, MASK, PREDS, WEIGHTS, Arrangement, Placement
from cmcore._engine.values import label_rules
from cmcore_backends.kernels.triton.call import Call, Strides
from cmcore_backends.kernels.triton.form import CLASS, COLUMN, PLANE, ROW, Access, Form
from cmcore_backends.numpy_adapter import NumpyOps

_MOST_VALUES = 2**20
_FEWEST_SAMPLES = 8
_KINDS_OF_ROW = 61  # a prime, so that rows fall on every lane


class KnownBatch(NamedTuple):
    call: Call
    buffers: Sequence[Any]  # flat tensors on the host, for each operand
    answer: Record


def known_batch(real: Call) -> KnownBatch:
    spec, form, rng = real.spec, real.form, np.random.default_rng(0)
    sizes = _sizes(form)
    made = [
        _operand(rng, real, operand, access, sizes) if access else ((0, 0, 0, 0), None, None)
        for operand, access in enumerate(form.operands)
    ]
    strides, buffers, views = zip(*made, strict=True)
    # The record is in C order, whatever the real one's.
    record = [step * spec.streams for step in (sizes[ROW] * sizes[COLUMN], sizes[COLUMN], 1)]
    call = replace(real, sizes=sizes, strides=(*strides, (*record, 1)))
    return KnownBatch(call, buffers, _answer(spec, form, views))


def _operand(
    rng: np.random.Generator, real: Call, operand: int, access: Access, sizes: tuple[int, int, int]
) -> tuple[Strides, Any, HostArray]:
    """Its strides, its memory, and its values for NumPy."""
    strides, extent = _strides(access, real.strides[operand], sizes)
    classes = (access.classes,) if access.classes else ()
    own = [size if stride else 1 for size, stride in zip(sizes, strides, strict=False)]
    values = torch.from_numpy(_values(rng, real.spec, operand, access, math.prod(own)))
    buffer = torch.zeros(extent, dtype=getattr(torch, access.dtype), device="cpu")
    used = strides[: CLASS + len(classes)]
    buffer.as_strided((*own, *classes), used).copy_(values.reshape(*own, *classes))
    readable = buffer.float() if access.is_float and access.item_size == 2 else buffer
    return strides, buffer, np.from_dlpack(readable.as_strided((*sizes, *classes), used))


def _sizes(form: Form) -> tuple[int, int, int]:
    """Over two tiles for each plane, unless that would take too many values."""
    planes = form.tables if form.label_axis == PLANE else 1 + form.has_planes
    values = max(form.preds.classes, form.targets.classes, 1)
    wanted = max(form.tiles.samples * 9 // 4 + 1, 2 * _KINDS_OF_ROW)
    length = max(min(wanted, _MOST_VALUES // (values * planes)), _FEWEST_SAMPLES)
    if form.label_axis == ROW:
        return planes, form.tables, max(length // form.tables, 2)
    columns = form.tables if form.label_axis == COLUMN else 7
    return planes, -(-length // columns), columns


def _strides(access: Access, real: Strides, sizes: tuple[int, int, int]) -> tuple[Strides, int]:
    """Such as the access allows, and 0 where it repeats; and how many elements they span."""

    def aligned(elements: int) -> int:
        return -(-elements // access.vector) * access.vector

    column = aligned(access.classes + 1) if access.classes_adjoin else 2
    column = column if access.step is None else access.step
    row = column * (sizes[COLUMN] + access.is_split)
    span = aligned(row * sizes[ROW] + 1)
    along_classes = 1 if access.classes_adjoin else span * bool(access.classes)
    plane = (
        aligned(span + access.classes) if access.classes_adjoin else span * (access.classes or 1)
    )
    return (plane * bool(real[PLANE]), row, column, along_classes), plane * sizes[PLANE]


def _values(
    rng: np.random.Generator, spec: Spec, operand: int, access: Access, samples: int
) -> HostArray:
    if access.classes:
        rows = min(samples, _KINDS_OF_ROW)
        return _rows(rng, operand, access, rows)[np.arange(samples) % rows]
    usual: Any = [1, 1, 0, 1, 2, 1, 1]
    odd: list[Any] = []
    if operand == WEIGHTS:
        usual, odd = [1, 0, 2, 0.25, 3], [-1]
    elif operand == PREDS and spec.thresholds is not None:
        cuts = rng.choice(np.clip(spec.score_thresholds or (), -1e18, 1e18), 32)
        usual = np.concatenate([cuts, cuts - 0.004, cuts + 0.004, [-9, 9]])
    elif operand != MASK:
        classes, ignore = label_rules(spec, operand)
        valid = [classes.value(int(x)) for x in rng.integers(classes.size, size=32)]
        usual = np.array(valid + valid[:1] * 32)
        odd = [min(valid) - 1, max(valid) + 1, *ignore.values * 2]
        odd = [x for x in odd if -(2**63) <= x < 2**63]
    if access.is_float and operand != MASK:
        usual, odd = np.array(usual, np.float64), [*odd, math.nan, math.inf, -math.inf, 0.5]
    values: HostArray = rng.choice(usual, samples)
    if odd and samples > 2 and not (operand == GROUP and samples < _FEWEST_SAMPLES):
        places = rng.choice(samples, samples // 8 + 1)
        values[places] = np.resize(np.array(odd).astype(values.dtype), places.size)
    return values if access.is_float else values.astype(np.int64)


def _rows(rng: np.random.Generator, operand: int, access: Access, number: int) -> HostArray:
    """Most have one largest value, some two; where the dtype allows, some have NaN or infinity."""
    rows = np.zeros((number, access.classes), np.float32)
    if operand == PREDS:
        rows[:] = np.resize(rng.integers(16, size=4099, dtype=np.uint8) / 16, rows.shape)

    def put(chosen: slice, value: float) -> None:
        which = np.arange(number)[chosen]
        rows[which, rng.integers(access.classes, size=which.size)] = value

    put(slice(None), 1)
    put(slice(1, None, 3 if operand == PREDS else 9), 1)
    rows[2::13], rows[3::13, -1] = 0, 2
    if access.is_float:
        put(slice(4, None, 11), math.nan)
        put(slice(5, None, 17), math.inf)
        rows[6::19] = -math.inf
    return rows


def _answer(spec: Spec, form: Form, operands: Sequence[Any]) -> Record:
    ops = NumpyOps(np)
    placements = tuple(
        Placement((PLANE, ROW, COLUMN), CLASS if access.classes else None) if access else None
        for access in form.operands
    )
    dtypes = [None if x is None else ops.dtype_name(x) for x in operands]
    locator = Locator(ops, spec, Arrangement(placements, form.label_axis, None), dtypes)
    with np.errstate(all="ignore"):
        located = locator.locate(operands)
        witness = witness_of(ops, spec, located) if located.suspects else no_witness()
    amounts, scores = [
        None if x is None else np.ravel(x) for x in (located.amounts, located.scores)
    ]
    return Record(np.ravel(located.index), amounts, scores, witness)

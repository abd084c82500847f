"""Describes a batch to the C code, in the fields of csrc/plan.h."""

from __future__ import annotations

import array
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.arrays import Layout
from cmcore._inputs.shapes import (
    GROUP,
    PREDS,
    TARGETS,
    WEIGHTS,
    Arrangement,
    Placement,
    sample_shape,
)
from cmcore._inputs.values import as_signed, integer_range, label_rules
from cmcore._model.axes import LabelAxis, OneVsRestAxis
from cmcore._model.classes import Classes
from cmcore._model.spec import Spec
from cmcore._model.storage import Classwise
from cmcore_backends.kernels.layout import dense_table, label_positions, nested_loops

# These mirror csrc/plan.h.
_MAX_DIMS = _MAX_IGNORED = 8
_OPERAND_FIELDS = 10 + _MAX_IGNORED + _MAX_DIMS
_LABELS, _ARGMAX, _SHARED_CUTS, _GROUP_CUTS = range(4)
_DENSE, _CLASSWISE, _ONE_VS_REST = range(3)
_TYPES = {
    "bool": (1, 1),
    **{f"int{8 * size}": (2, size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": (3, size) for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": (4, size) for size in (2, 4, 8)},
    "bfloat16": (5, 2),
}

_SHORT_ROW = 32
_ONE = np.ones(())


class Plan(NamedTuple):
    fields: bytes
    lookup: bytes
    cuts: bytes
    samples: int
    sample_bytes: int
    own_sources: dict[int, Any]  # operands that the batch implies


def make_plan(spec: Spec, arrangement: Arrangement, given: Sequence[Layout | None]) -> Plan | None:
    """None where only the portable path reads such a batch."""
    layouts, placements = list(given), list(arrangement.placements)
    preds, targets, pred, target = layouts[PREDS], layouts[TARGETS], *placements[:2]
    assert preds and targets and pred and target  # noqa: PT018
    if spec.one_hot or (pred.class_axis is not None and "float" not in preds.dtype_name):
        return None
    shape = [int(size or 0) for size in sample_shape(targets.shape, target)]

    own_sources: dict[int, Any] = {}
    if spec.weighted and layouts[WEIGHTS] is None:
        own_sources[WEIGHTS], placements[WEIGHTS] = _ONE, Placement((None,) * len(shape))
        layouts[WEIGHTS] = Layout(_ONE.dtype, (), (), 1, None)
    if arrangement.label_axis is not None:
        own_sources[GROUP] = np.arange(spec.reported.size, dtype=np.int32)
        layouts[GROUP], placements[GROUP] = label_positions(spec, arrangement)

    loops = nested_loops(shape, layouts, placements)
    if len(loops) > _MAX_DIMS:
        return None
    if loops[-1][0] < _SHORT_ROW:
        loops.sort(key=lambda loop: loop[0])

    operand_fields: list[int] = []
    lookup = array.array("i")
    sample_bytes = 0
    for operand, (layout, placement) in enumerate(zip(layouts, placements, strict=True)):
        if layout is None or placement is None:
            operand_fields += [0] * _OPERAND_FIELDS
            continue
        fields = _operand_fields(spec, operand, layout, placement, lookup)
        if fields is None:
            return None
        operand_fields += fields + _padded([steps[operand] for _, steps in loops], _MAX_DIMS)
        sample_bytes += fields[1] * (1 if placement.class_axis is None else spec.classes.size)

    reading, cuts, cut_step = _reading(spec, pred)
    samples = math.prod(shape)
    header = [
        *(samples, len(loops), *_padded([size for size, _ in loops], _MAX_DIMS)),
        *(reading, _store(spec), spec.streams),
        *(spec.shape[2], spec.shape[1] * spec.shape[2], spec.cells, cut_step, sample_bytes),
    ]
    return Plan(
        array.array("q", header + operand_fields).tobytes(),
        lookup.tobytes(),
        array.array("d", cuts).tobytes(),
        samples,
        sample_bytes,
        own_sources,
    )


def _store(spec: Spec) -> int:
    if spec.has(OneVsRestAxis):
        return _ONE_VS_REST
    return _CLASSWISE if isinstance(spec.storage, Classwise) else _DENSE


def _padded(values: list[int], length: int) -> list[int]:
    return values + [0] * (length - len(values))


def _operand_fields(
    spec: Spec, operand: int, layout: Layout, placement: Placement, lookup: array.array[int]
) -> list[int] | None:
    """An Operand up to its strides. Appends its table of label values to `lookup`."""
    if layout.dtype_name not in _TYPES or layout.strides is None:
        return None
    classes, ignore = label_rules(spec, operand)
    if operand == GROUP and spec.has(LabelAxis):
        classes = Classes(spec.reported.size)
    lowest, highest = integer_range(layout.dtype_name, 64)
    ignored = [as_signed(value, 64) for value in ignore.values if lowest <= value <= highest]
    if len(ignored) > _MAX_IGNORED:
        return None

    start, span, first_value = len(lookup), 0, 0
    holds_labels = operand in (TARGETS, GROUP) or (operand == PREDS and spec.cuts is None)
    if classes.values is not None and holds_labels and placement.class_axis is None:
        if (found := dense_table(classes)) is None:
            return None
        first_value, table = found
        span = table.size
        lookup.frombytes(table.tobytes())

    class_stride = 0 if placement.class_axis is None else layout.strides[placement.class_axis]
    is_swapped = not getattr(layout.dtype, "isnative", True)
    return [
        *(*_TYPES[layout.dtype_name], is_swapped, class_stride * layout.stride_unit),
        *(classes.size, start, span, first_value),
        *(ignore.nan, len(ignored), *_padded(ignored, _MAX_IGNORED)),
    ]


def _reading(spec: Spec, pred: Placement) -> tuple[int, list[float], int]:
    """How to read preds, the cuts, and the first step of a search among them."""
    if spec.cuts is None:
        return _LABELS if pred.class_axis is None else _ARGMAX, [], 0
    if spec.has(LabelAxis) and len(spec.cuts) > 1:
        return _GROUP_CUTS, list(spec.cuts), 0
    step = 1 << (len(spec.cuts).bit_length() - 1)
    cuts = [*spec.cuts, *[math.nan] * (2 * step - 1 - len(spec.cuts))]
    return _SHARED_CUTS if pred.class_axis is None else _ARGMAX, cuts, step

"""Describes a batch to the C code, in the fields of csrc/plan.h."""

from __future__ import annotations

import array
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arguments import Ignore
from cmcore._core.spec import Spec
from cmcore._engine.backend import Layout
from cmcore._engine.shapes import PREDS, TARGETS, WEIGHTS, Arrangement, Placement, sample_shape
from cmcore._engine.values import FLOAT32_OVERFLOW, as_signed, integer_range, label_rules
from cmcore_backends.kernels.cpu.tables import (
    BAD_CODES,
    Span,
    cut_table,
    label_tables,
    whole_lookup,
)
from cmcore_backends.kernels.layout import label_positions, nested_loops

# These mirror csrc/plan.h and csrc/read.h.
_MAX_DIMS = _MAX_IGNORED = 8
_OPERAND_FIELDS = 14 + _MAX_IGNORED + _MAX_DIMS
_LABEL = 5  # the operand after a batch's own
_DENSE, _CLASSWISE, _ONE_VS_REST = range(3)
_TYPES = {
    "bool": (1, 1),
    **{f"int{8 * size}": (2, size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": (3, size) for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": (4, size) for size in (2, 4, 8)},
    "bfloat16": (5, 2),
}
_NO_LABELS = [0] * 6

_SHORT_ROW = 32


class Plan(NamedTuple):
    fields: bytes
    lookup: bytes
    cuts: bytes
    shape: tuple[int, ...]  # of the samples
    sample_bytes: int


def make_plan(
    spec: Spec, arrangement: Arrangement, given: Sequence[Layout | None], in_order: bool
) -> Plan | None:
    """None where only the portable path reads such a batch. A record needs it `in_order`."""
    layouts, placements = [*given, None], [*arrangement.placements, None]
    preds, targets = layouts[PREDS], layouts[TARGETS]
    assert preds and targets  # noqa: PT018
    shape = tuple(int(size or 0) for size in sample_shape(targets.shape, arrangement.target))

    if spec.weighted and layouts[WEIGHTS] is None:  # without data, each weighs 1
        layouts[WEIGHTS] = Layout(np.dtype(np.float64), (), (), 1, None)
        placements[WEIGHTS] = Placement((None,) * len(shape))
    loops, periods = nested_loops(shape, layouts, placements, in_order), [0] * len(layouts)
    if arrangement.label_axis is not None:
        layouts[_LABEL], placements[_LABEL] = label_positions(spec, arrangement)
        by_label = nested_loops(shape, layouts, placements, in_order)
        step = by_label[-1][1][_LABEL]
        if step and loops[-1][0] >= _SHORT_ROW:  # one loop may run through many rows of labels
            periods[_LABEL], loops[-1][1][_LABEL] = spec.tables, step
        else:
            loops = by_label
    if len(loops) > _MAX_DIMS:
        return None
    if loops[-1][0] < _SHORT_ROW and not in_order:
        loops.sort(key=lambda loop: loop[0])

    operand_fields: list[int] = []
    sample_bytes = 0
    for operand, (layout, placement) in enumerate(zip(layouts, placements, strict=True)):
        if layout is None or placement is None:
            operand_fields += [0] * _OPERAND_FIELDS
            continue
        fields = _operand_fields(spec, operand, layout, placement.class_axis, periods[operand])
        if fields is None:
            return None
        operand_fields += fields + _padded([steps[operand] for _, steps in loops], _MAX_DIMS)
        sample_bytes += fields[1] * (1 if placement.class_axis is None else spec.classes.size)

    fits_float = preds.dtype_name in ("float16", "bfloat16", "float32")
    cut_kind, cuts = spec.derived(cut_table, fits_float)
    lookup, start, width = spec.derived(whole_lookup)
    store = _CLASSWISE if spec.is_classwise else _DENSE
    store = _ONE_VS_REST if spec.table_for_each == "classes" else store
    table = spec.shape[1] * spec.shape[2]
    is_flipped = spec.positive == 0 and spec.thresholds is not None
    header = [math.prod(shape), len(loops), *_padded([size for size, _ in loops], _MAX_DIMS)]
    header += [store, spec.streams, spec.shape[2], table, spec.tables * table, spec.cells]
    header += [cut_kind, len(spec.thresholds or ()), spec.checks_range, is_flipped]
    header += [spec.catch_all or 0, spec.most_rank or 0, start if width else 0, width, start]
    header += [sample_bytes]
    packed = array.array("q", header + operand_fields).tobytes()
    return Plan(packed, lookup, cuts, shape, sample_bytes)


def _padded(values: list[int], length: int) -> list[int]:
    return values + [0] * (length - len(values))


def _operand_fields(
    spec: Spec, operand: int, layout: Layout, class_axis: int | None, period: int
) -> list[int] | None:
    """An Operand up to its strides."""
    dtype = layout.dtype_name
    if dtype not in _TYPES or layout.strides is None:
        return None
    ignore = label_rules(spec, operand)[1]
    along_classes, labels, ignored = [0, 0], _NO_LABELS, []
    if class_axis is not None:
        if dtype == "uint64":  # which the portable path compares as floats
            return None
        along_classes = [spec.classes.size, layout.strides[class_axis] * layout.stride_unit]
        ignored = list(spec.ignored_positions) if operand == TARGETS else []
    elif operand in BAD_CODES and not (operand == PREDS and spec.thresholds is not None):
        span = spec.derived(label_tables)[0].get(operand)
        if span is None or ("float" in dtype and max(-span.lowest, span.highest) >= 2**31):
            return None
        labels = _label_fields(span, dtype, BAD_CODES[operand])
        ignored = _ignored(ignore, dtype)
    if len(ignored) > _MAX_IGNORED:
        return None
    is_swapped = not getattr(layout.dtype, "isnative", True)
    return [
        *(*_TYPES[dtype], is_swapped, period, *along_classes, *labels),
        *(ignore.nan, len(ignored), *_padded(ignored, _MAX_IGNORED)),
    ]


def _label_fields(span: Span, dtype: str, bad: int) -> list[int]:
    """The span, as far as the dtype reaches."""
    least, most = integer_range(dtype, 64)
    lowest, highest = max(span.lowest, least), min(span.highest, most)
    if lowest > highest:
        return [0, 0, bad, 0, 0, 0]
    return [lowest, highest - lowest, lowest - span.lowest, *span[2:]]


def _ignored(ignore: Ignore, dtype: str) -> list[int]:
    """Those that the dtype can hold."""
    least, most = integer_range(dtype, 64)
    values = [value for value in ignore.values if least <= value <= most]
    if "float" not in dtype:
        return [as_signed(value, 64) for value in values]
    compared = np.float64 if dtype == "float64" else np.float32
    held: list[Any] = [value for value in values if int(compared(value)) == value]
    held += [compared(x) for x in ignore.reals if dtype == "float64" or abs(x) < FLOAT32_OVERFLOW]
    return list(np.array(held, np.float64).view(np.int64))

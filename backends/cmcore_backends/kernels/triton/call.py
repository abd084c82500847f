"""Whether the Triton kernel can read a batch, and with what arguments. It needs no Triton."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from cmcore._core import limits
from cmcore._core.spec import Spec, changed
from cmcore._engine.backend import Layout
from cmcore._engine.shapes import GROUP, PREDS, TARGETS, Arrangement, Placement, sample_shape
from cmcore_backends.kernels.layout import label_positions, nested_loops
from cmcore_backends.kernels.triton import lookups, tuning
from cmcore_backends.kernels.triton.form import (
    CLASS,
    COLUMN,
    ITEM_SIZES,
    PLANE,
    ROW,
    VECTOR_BYTES,
    Access,
    Form,
    Labels,
)
from cmcore_backends.kernels.triton.lookups import Lookup

RECORD, _LABEL = 5, 6  # after a batch's own operands
Strides: TypeAlias = tuple[int, ...]  # of planes, rows, columns and classes, in elements


@dataclass(frozen=True)
class Call:
    """A launch, but for its addresses."""

    spec: Spec
    form: Form
    sizes: tuple[int, int, int]  # planes, rows and columns
    strides: tuple[Strides, ...]  # of each operand, and of the record
    tables: tuple[Lookup | None, ...]

    @property
    def entries(self) -> int:
        return math.prod(self.sizes) * self.spec.streams

    def extents(self) -> tuple[int, ...]:
        """The kernel's `sizes`."""
        planes, rows, columns = self.sizes
        tiles_in_plane = -(-rows * columns // self.form.tiles.samples)
        groups, unused = self.spec.shape[0] // self.spec.tables, self.form.cells - self.spec.cells
        return rows * columns, columns, tiles_in_plane, planes * tiles_in_plane, groups, unused

    def programs(self, processors: int) -> int:
        """As many as run at once, or more if a private counter could overflow."""
        at_once = processors * self.form.tiles.at_once
        return min(self.extents()[3], max(at_once, self.entries // 2**30))


def describe(
    spec: Spec,
    arrangement: Arrangement,
    given: Sequence[Layout | None],
    records: bool = False,
    is_aligned: bool = True,
) -> Call | None:
    """None where only the portable path reads such a batch."""
    if not all(map(_is_readable, given, arrangement.placements)):
        return None
    loops = _loops(spec, arrangement, given, records)
    if loops is None:
        return None
    sizes = loops[PLANE][0], loops[ROW][0], loops[COLUMN][0]
    strides, operands = [], []
    for operand, (layout, placement) in enumerate(zip(given, arrangement.placements, strict=True)):
        axis = placement and placement.class_axis
        along_classes = 0 if axis is None else layout.strides[axis]  # type: ignore[union-attr,index]
        strides.append((*(steps[operand] for _, steps in loops), along_classes))
        classes = 0 if axis is None else spec.classes.size
        operands.append(
            layout and _access(layout.dtype_name, classes, strides[-1], sizes, is_aligned)
        )
    strides.append((*(steps[RECORD] for _, steps in loops), 1))
    record = _access("int64", 0, strides[RECORD], sizes, False) if records else None
    label_axis = next((axis for axis, (_, steps) in enumerate(loops) if steps[_LABEL]), None)
    found = _form(
        spec.derived(_with_round_groups), [*operands, record], label_axis, sizes[PLANE] > 1
    )
    return found and Call(spec, found[0], sizes, tuple(strides), found[1])


def _with_round_groups(spec: Spec) -> Spec:
    """One variant serves any number of groups up to a power of two. A launch says how many."""
    if spec.groups is None or spec.groups.values is not None or 2 * spec.cells > limits.MAX_CELLS:
        return spec
    return changed(spec, groups=1 << (spec.groups.size - 1).bit_length())


def _is_readable(layout: Layout | None, placement: Placement | None) -> bool:
    if layout is None or placement is None:
        return True
    is_compared_as_float = layout.dtype_name == "uint64" and placement.class_axis is not None
    return not (layout.strides is None or is_compared_as_float) and layout.dtype_name in ITEM_SIZES


def _loops(
    spec: Spec, arrangement: Arrangement, given: Sequence[Any], records: bool
) -> list[tuple[int, list[int]]] | None:
    """Over planes, rows and columns."""
    shape: Any = sample_shape(given[TARGETS].shape, arrangement.target)
    layouts = [x and x._replace(stride_unit=1) for x in given] + [None, None]
    placements = [*arrangement.placements, None, None]
    if records:
        layouts[RECORD], placements[RECORD] = _record_layout(spec, shape, arrangement.label_axis)
    if arrangement.label_axis is not None:
        layouts[_LABEL], placements[_LABEL] = label_positions(spec, arrangement)
    loops = nested_loops(shape, layouts, placements)
    single = (1, [0] * len(layouts))
    if len(loops) == 2 and loops[1][0] >= tuning.LARGEST_TILE:
        loops.insert(ROW, single)
    if len(loops) > 3:
        return None
    loops = [single] * (3 - len(loops)) + loops
    is_too_long = loops[ROW][0] > 1 and loops[ROW][0] * loops[COLUMN][0] >= 2**31 - 2**16
    return None if is_too_long else loops


def _record_layout(
    spec: Spec, shape: Sequence[int], label_axis: int | None
) -> tuple[Layout, Placement]:
    """In C order, but that each sample's entries lie side by side."""
    strides, stride = [0] * len(shape), spec.streams
    for axis in sorted(range(len(shape)), key=lambda axis: (axis != label_axis, -axis)):
        strides[axis], stride = stride, stride * shape[axis]
    return Layout(None, tuple(shape), tuple(strides), 1, None), Placement(tuple(range(len(shape))))


def _access(
    dtype: str, classes: int, strides: Strides, sizes: Sequence[int], is_aligned: bool
) -> Access:
    step, adjoin = strides[COLUMN], classes > 0 and strides[CLASS] == 1
    is_split = sizes[ROW] > 1 and strides[ROW] != step * sizes[COLUMN]
    vector = 1
    if is_aligned and (adjoin or (step == 1 and not is_split)):
        others = strides[:CLASS] if adjoin else (strides[PLANE], strides[CLASS])
        vector = math.gcd(VECTOR_BYTES // ITEM_SIZES[dtype], *others)
    is_usual = not is_split and step in (0, classes if adjoin else 1)
    return Access(dtype, step if is_usual else None, is_split, vector, classes, adjoin)


def _form(
    spec: Spec, operands: Sequence[Any], label_axis: int | None, has_planes: bool
) -> tuple[Form, tuple[Lookup | None, ...]] | None:
    preds, targets, mask, weights, group, record = operands
    labels: dict[int, Any] = dict.fromkeys((PREDS, TARGETS, GROUP), (None, None))
    for operand in labels:
        access = operands[operand]
        if access and not (access.classes or (operand == PREDS and spec.thresholds is not None)):
            labels[operand] = spec.derived(lookups.labels_of, operand, access.dtype)
    if targets.classes:
        ignored, ignores_nan = spec.ignored_positions, spec.ignore.nan
        labels[TARGETS] = Labels(32, 0, 0, ignored=ignored, ignores_nan=ignores_nan), None
    if None in labels.values():
        return None
    cuts = cut_table = private = tags = None
    if spec.thresholds is not None:
        cuts, cut_table = spec.derived(lookups.cuts_of, preds.is_float and preds.item_size < 8)
    tiles = tuning.tiles_for([x for x in operands[:RECORD] if x], record is not None)
    if record is None:
        private, tags = spec.derived(
            lookups.private_counters, tiles.samples == 1 and not spec.table_for_each
        )
    has_scores = bool(preds.classes) or cuts is not None
    form = Form(
        spec.shape,
        spec.tables,
        "each class"
        if spec.table_for_each == "classes"
        else "classwise"
        if spec.is_classwise
        else "one",
        *(preds, targets, mask, weights, group, record),
        *(labels[PREDS][0], labels[TARGETS][0], labels[GROUP][0]),
        cuts=cuts,
        most_rank=spec.most_rank,
        catch_all=spec.catch_all,
        is_weighted=spec.weighted,
        keeps_scores=bool(record and has_scores and spec.keep_samples and not spec.is_multilabel),
        label_axis=label_axis,
        has_planes=has_planes,
        tiles=tiles,
        private=private,
    )
    return form, (labels[PREDS][1], labels[TARGETS][1], labels[GROUP][1], cut_table, tags)

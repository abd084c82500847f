"""Whether the Triton kernel can read a batch, and with what arguments. It needs no Triton."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import torch

from cmcore._backend.arrays import Layout
from cmcore._inputs.shapes import GROUP, MASK, PREDS, TARGETS, Arrangement, sample_shape
from cmcore._inputs.values import round_up_to_float32
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes
from cmcore._model.spec import Spec
from cmcore_backends.kernels.layout import dense_table, label_positions, nested_loops

OPERANDS = (PREDS, TARGETS, MASK, GROUP)  # those that the kernel takes, in its order

_INTEGERS = ("bool", "uint8", "int8", "int16", "int32", "int64")
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_MOST_BINS = 2**24  # the self-check needs a table of its own; and so many cells hardly contend
_MOST_PRIVATE_BINS = 1024
_TILE = 2048  # values that a program loads at a time
_MOST_PROGRAMS = 2048  # enough to fill a large GPU several times

Strides: TypeAlias = tuple[int, int, int]  # of planes, rows and columns, in elements


class Lookup(NamedTuple):
    values: tuple[float, ...]
    dtype: Any


@dataclass(frozen=True)
class Call:
    """A launch, but for its tensors. Fields with an entry for each operand follow OPERANDS."""

    spec: Spec
    dtypes: tuple[str | None, ...]
    sizes: tuple[int, int, int]  # planes, rows and columns
    strides: tuple[Strides, ...]
    class_stride: int
    tables: tuple[Lookup | None, ...]  # classes, groups and cuts
    constants: Mapping[str, Any]
    most_programs: int = _MOST_PROGRAMS

    @cached_property
    def _tiles(self) -> tuple[int, int, int]:
        """Along rows, along columns, and in all."""
        planes, rows, columns = self.sizes
        down = -(-rows // self.constants["TILE_ROWS"])
        across = -(-columns // self.constants["TILE_COLUMNS"])
        return down, across, planes * down * across

    @property
    def grid(self) -> tuple[int]:
        return (min(self._tiles[2], self.most_programs),)

    def arguments(
        self, state: Sequence[Array], operands: Sequence[Any], tables: Sequence[Any]
    ) -> list[Any]:
        """All but the constants. `state` is the counts and the witness."""
        addressable = [
            x.view(torch.uint8) if x is not None and x.dtype == torch.bool else x for x in operands
        ]
        return [
            *state,
            *addressable,
            *tables,
            *self.strides,
            self.class_stride,
            *self.sizes[1:],
            *self._tiles,
        ]

    def variant(self) -> Hashable:
        """With the operands' alignment, all that Triton compiles a kernel for."""
        numbers = [
            *(stride for strides in self.strides for stride in strides),
            self.class_stride,
            self.sizes[2],
        ]
        kinds = tuple((number == 1, number % 16 == 0) for number in numbers)
        table_types = tuple(table and table.dtype for table in self.tables)
        return self.dtypes, kinds, table_types, tuple(self.constants.items())


def describe(spec: Spec, arrangement: Arrangement, given: Sequence[Layout | None]) -> Call | None:
    """None where only the portable path reads such a batch."""
    if spec.streams > 1 or spec.weighted or spec.one_hot or spec.bins > _MOST_BINS:
        return None
    if spec.most_rank or (spec.is_multilabel and (spec.is_sweep or spec.groups)):
        return None
    has_fractions = spec.ignore.reals or not (
        spec.classes.is_whole and (spec.groups or spec.classes).is_whole
    )
    if has_fractions or spec.catch_all is not None or (spec.cuts and spec.positive == 0):
        return None
    layouts, placements = list(given), list(arrangement.placements)
    if arrangement.label_axis is not None:
        positions, placements[GROUP] = label_positions(spec, arrangement)
        layouts[GROUP] = positions._replace(strides=(1,))
    layouts = [layout and layout._replace(stride_unit=1) for layout in layouts]
    preds, targets, class_axis = layouts[PREDS], layouts[TARGETS], arrangement.pred.class_axis
    assert preds and targets  # noqa: PT018
    has_scores = class_axis is not None or spec.cuts is not None
    is_plain = all(
        x is None or (x.strides is not None and x.dtype_name in _INTEGERS + _FLOATS)
        for x in layouts
    )
    if not is_plain or preds.strides is None or (has_scores and preds.dtype_name not in _FLOATS):
        return None

    shape: Any = sample_shape(targets.shape, arrangement.target)
    loops = nested_loops(shape, layouts, placements)
    class_stride = 0 if class_axis is None else preds.strides[class_axis]
    if len(loops) > 3 or max(class_stride, *(max(steps) for _, steps in loops)) >= 2**31:
        return None
    (planes, by_plane), (rows, by_row), (columns, by_column) = [(1, [0] * len(layouts))] * (
        3 - len(loops)
    ) + loops

    classes, class_table = spec.derived(_labels, TARGETS)
    groups, group_table = spec.derived(_labels, GROUP)
    class_block = 0
    if class_axis is not None:  # a tile lies along whichever axis is contiguous
        class_block = min(_power_of_two(spec.classes.size), 256) if class_stride == 1 else 2
    block = _TILE // max(class_block, 1)
    tile_columns = block if rows == 1 else min(_power_of_two(columns), block)
    constants = {
        "SHAPE": spec.shape,
        "CLASSES": classes,
        "GROUPS": groups,
        "IGNORED_VALUES": tuple(value for value in spec.ignore.values if value < 2**63),
        "IGNORES_NAN": spec.ignore.nan and targets.dtype_name in _FLOATS,
        "CUT_STEPS": 0 if spec.has_cut_for_each_label else len(spec.cuts or ()).bit_length(),
        "CLASS_BLOCK": class_block,
        "HISTOGRAM": max(_power_of_two(spec.bins), 32) if spec.bins <= _MOST_PRIVATE_BINS else 0,
        "TILE_ROWS": block // tile_columns,
        "TILE_COLUMNS": tile_columns,
    }
    return Call(
        spec,
        tuple(
            None if (layout := layouts[operand]) is None else layout.dtype_name
            for operand in OPERANDS
        ),
        (planes, rows, columns),
        tuple((by_plane[operand], by_row[operand], by_column[operand]) for operand in OPERANDS),
        class_stride,
        (class_table, group_table, _cuts(spec, preds.dtype_name)),
        constants,
    )


def _labels(spec: Spec, operand: int) -> tuple[tuple[int, int, int, int], Lookup | None]:
    """(size, lowest value, highest value, steps of a search), and a table unless values are 0..K-1.

    Without steps, the table has a position for each value from the lowest on. With them, it has
    the sorted values and then their positions.
    """
    classes = spec.classes if operand == TARGETS else spec.groups or Classes(spec.shape[0])
    if classes.values is None:
        return (classes.size, 0, classes.size - 1, 0), None
    ends = classes.size, min(classes.values), max(classes.values)
    if (dense := dense_table(classes)) is not None:
        return (*ends, 0), Lookup(tuple(dense[1].tolist()), torch.int32)
    order = sorted(range(classes.size), key=classes.value)
    return (*ends, classes.size.bit_length()), Lookup(
        (*sorted(classes.values), *order), torch.int64
    )


def _cuts(spec: Spec, dtype: str) -> Lookup | None:
    if spec.cuts is None:
        return None
    if dtype == "float64":
        return Lookup(spec.cuts, torch.float64)
    return Lookup(tuple(map(round_up_to_float32, spec.cuts)), torch.float32)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()

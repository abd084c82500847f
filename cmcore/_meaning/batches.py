"""From a batch as a user gave it to plain arrays, which a kernel can read."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.registry import host_tools
from cmcore._containers.columns import Frame, encode_array, library_of, name_of_column
from cmcore._containers.ragged import AxisHints, flatten
from cmcore._containers.unpack import Pieces, is_plain, unpack
from cmcore._inputs.coded import AMBIGUOUS_CODE, IGNORED_CODE, UNKNOWN_CODE, Coded, positions_of
from cmcore._inputs.host_values import as_numbers, holds_labels
from cmcore._inputs.shapes import GROUP, MASK, OPERAND_NAMES, PREDS, TARGETS
from cmcore._inputs.values import label_rules
from cmcore._meaning.crossing import crossed_if_several
from cmcore._meaning.misuse import (
    Looks,
    check_digit_names,
    check_not_one_hot,
)
from cmcore._meaning.named_axes import (
    align_rasters,
    check_same_rows,
    class_order,
    in_one_order,
)
from cmcore._meaning.positive import check_column_fits
from cmcore._meaning.tag_sets import as_indicators
from cmcore._model.arrays import HostArray
from cmcore._model.classes import Classes, parse_classes
from cmcore._model.spec import Spec
from cmcore._model.threads import side_by_side, threads_for


def plain_batch(spec: Spec, batch: Sequence[Any]) -> Sequence[Any]:
    """`batch` itself, if it is plain already."""
    looks = spec.derived(Looks)
    if not all(map(is_plain, batch)):
        check_same_rows(**dict(zip(OPERAND_NAMES, batch, strict=True)))
        if looks.are_due:
            check_column_fits(spec, name_of_column(batch[PREDS]))
        if spec.is_multilabel:
            batch = with_indicators(spec.reported, spec.class_axis, batch)
        hints = AxisHints(spec.reported.proper, spec.class_axis, spec.one_hot, spec.is_multilabel)
        batch = resolve(spec, gather(batch, hints, _across(spec)))
    if looks.are_due:
        check_not_one_hot(spec, batch)
        looks.are_due = 0 in getattr(batch[TARGETS], "shape", (0,))
    return batch


def with_indicators(tags: Classes, class_axis: int | None, batch: Sequence[Any]) -> list[Any]:
    sides = zip(OPERAND_NAMES, batch[:2], strict=False)
    return [*(as_indicators(tags, class_axis, *side) for side in sides), *batch[2:]]


def _across(spec: Spec) -> Classes:
    """What runs along a class axis."""
    if spec.is_sweep and spec.asks is None:  # whose own classes have the positive one last
        return parse_classes(2, spec.arguments["labels"], "num_classes")
    return spec.reported if spec.is_multilabel else spec.classes


def gather(batch: Sequence[Any], hints: AxisHints, classes: Classes | None) -> list[Any]:
    """Each operand as an array, `Coded` or a `Frame`."""
    if batch[PREDS] is None or batch[TARGETS] is None:
        raise TypeError("preds and targets must be arrays, not None")
    batch = [*batch[:GROUP], crossed_if_several(batch[GROUP], batch[TARGETS], hints.is_multilabel)]
    batch = align_rasters(batch, classes, hints.class_axis)
    targets = batch[TARGETS]
    size = (
        len(targets) if library_of(targets) else targets.size if type(targets) is np.ndarray else 0
    )
    operands = side_by_side(unpack, batch, threads_for(size))
    return flatten(operands, hints) if any(isinstance(x, Pieces) for x in operands) else operands


def resolve(spec: Spec, operands: Sequence[Any]) -> list[Any]:
    """What `gather` gave, as plain arrays under this spec."""
    operands = _without_frames(spec, list(operands))
    if spec.derived(Looks).are_due:
        check_digit_names(spec, operands)
    rank = len(operands[TARGETS].shape)
    has_class_axis = [
        len(operands[PREDS].shape) > rank - spec.one_hot and operands[PREDS].shape[-1] != 1,
        spec.one_hot,
    ]
    hidden: list[HostArray] = []

    def plain(operand: int) -> Any:
        x = operands[operand]
        if not isinstance(x, Coded) or (operand == GROUP and spec.finds_groups):
            return x
        if holds_labels(spec, operand) and not (operand <= TARGETS and has_class_axis[operand]):
            return _class_values(spec, operand, x, hidden if operands[MASK] is None else None)
        return _numbers(operand, x)

    coded = [x.codes.size for x in operands if isinstance(x, Coded)]
    resolved = side_by_side(plain, range(len(operands)), threads_for(max(coded, default=0)))
    if hidden:
        resolved[MASK] = ~hidden[0]
    return resolved


def _without_frames(spec: Spec, operands: list[Any]) -> list[Any]:
    preds, targets = operands[:2]
    orders: list[list[int] | None] = [None] * len(operands)
    by_class = spec.one_hot or spec.is_multilabel
    if isinstance(preds, Frame) and (by_class or preds.shape[1:] not in ((1,), targets.shape[1:])):
        orders[PREDS] = class_order("preds", preds.names, _across(spec))
    if isinstance(targets, Frame) and by_class:
        orders[TARGETS] = class_order("targets", targets.names, _across(spec))
    if isinstance(targets, Frame):
        for operand, x in enumerate(operands):
            if (
                isinstance(x, Frame)
                and orders[operand] is None
                and (same := in_one_order(x, targets))
            ):
                orders[operand] = [same[i] for i in orders[TARGETS] or range(len(same))]
    arrays = [
        x.array(order) if isinstance(x, Frame) else x
        for x, order in zip(operands, orders, strict=True)
    ]
    return [
        encode_array(x) if type(x) is np.ndarray and x.dtype.kind in "OM" else x for x in arrays
    ]


def _numbers(operand: int, x: Coded) -> HostArray:
    name, is_used = OPERAND_NAMES[operand], x.used()
    categories = [c if used else 0 for c, used in zip(x.categories, is_used, strict=True)]
    if any(isinstance(category, (str, bytes)) for category in categories):
        raise TypeError(f"{name} must be numbers here, not text")
    table = as_numbers(np.fromiter(categories, object, len(categories)), name)
    if operand == MASK and np.isnan(table).any():
        raise ValueError("mask has missing entries; fill them with True or False")
    return x.translate(table)


def _class_values(spec: Spec, operand: int, x: Coded, hidden: list[HostArray] | None) -> HostArray:
    """Numbers for a kernel; or the objects themselves, if an error may have to quote one."""
    positions = positions_of(spec, operand, x.categories)
    is_lenient = spec.on_invalid == "skip" or (operand == PREDS and spec.catch_all is not None)
    if x.uses(positions == AMBIGUOUS_CODE if is_lenient else positions <= UNKNOWN_CODE):
        return x.decode()
    values, stray = spec.derived(_value_table, operand)
    table = np.where(positions < 0, stray, values[np.maximum(positions, 0)])
    if x.uses(is_ignored := positions == IGNORED_CODE):
        if hidden is None:
            return x.decode()
        hidden.append(x.translate(is_ignored))
    is_identity = (positions >= 0).all() and np.array_equal(table, np.arange(table.size))
    found = x.codes if is_identity else host_tools().look_up(x.codes, table)
    return x.translate(table) if found is None else found


def _value_table(spec: Spec, operand: int) -> tuple[HostArray, Any]:
    """The classes' values in a narrow dtype, and one that is neither a class nor ignored."""
    classes, ignore = label_rules(spec, operand)
    values = classes.values or range(classes.size)
    taken = {*values, *ignore.values}
    stray = next(value for value in itertools.count() if value not in taken)
    table = np.array([*values, stray])
    if table.dtype.kind == "i":
        ends = int(table.min()), int(table.max())
        fits = (
            kind
            for kind in (np.uint8, np.int16, np.int32)
            if all(np.iinfo(kind).min <= end <= np.iinfo(kind).max for end in ends)
        )
        table = table.astype(next(fits, np.int64))
    return table[:-1], table[-1]

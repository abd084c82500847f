"""From a batch as a user gave it to plain arrays, which a kernel can read."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import Classes, parse_classes
from cmcore._core.positive import check_column_fits
from cmcore._core.samples import TEXT
from cmcore._core.spec import Spec
from cmcore._core.threads import side_by_side, threads_for
from cmcore._core.tracing import python_is_traced
from cmcore._data.columns import Frame, encode_array, library_of, name_of_column
from cmcore._data.crossing import crossed_if_several
from cmcore._data.discovery import groups_as_labels
from cmcore._data.misuse import FirstLook, check_digit_names, check_not_one_hot
from cmcore._data.named_axes import (
    align_rasters,
    check_same_rows,
    class_order,
    in_one_order,
    paired_by_key,
)
from cmcore._data.tag_sets import as_indicators, of_each_label
from cmcore._data.unpack import AxisHints, Pieces, as_array, concatenated, flatten, is_plain, unpack
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import (
    AMBIGUOUS_CODE,
    IGNORED_CODE,
    UNKNOWN_CODE,
    Coded,
    as_numbers,
    holds_labels,
    positions_of,
)
from cmcore._engine.records import Notes
from cmcore._engine.registry import backend_for, host_tools, is_on_host, on_host
from cmcore._engine.shapes import GROUP, MASK, OPERAND_NAMES, PREDS, TARGETS, Batch
from cmcore._engine.values import label_rules


def count_batch(holder: Holder, batch: Batch, ids: Any = None, notes: Notes | None = None) -> None:
    if ids is not None:
        if not holder.options.keep_samples:
            raise ValueError("ids need keep_samples=True in the constructor")
        if not python_is_traced():  # where the holder refuses to keep samples
            if library_of(ids):
                check_same_rows(preds=batch.preds, targets=batch.targets, ids=ids)
            notes = (notes or Notes())._replace(ids=_as_ids(ids))
    holder.update(batch, notes, plain_batch)
    if type(batch.targets) is list and not (holder.options.one_hot or holder.options.is_multilabel):
        holder.router.is_nested = is_list_of_arrays(batch.targets) or holder.router.is_nested


def is_list_of_arrays(targets: Any) -> bool:
    """As sentences or images of several sizes are, which reach the router as one flat array."""
    if type(targets) is not list:
        return False
    return any(
        len(x) > 1 if isinstance(x, (list, tuple)) else math.prod(getattr(x, "shape", ())) > 1
        for x in targets[:2]
    )


def _as_ids(given: Any) -> Array:
    """A flat copy: integers where they are, or text on the host."""
    if type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind in "iUT":
        return given.astype(np.int64 if given.dtype.kind == "i" else TEXT)
    ids = unpack(given)
    if isinstance(ids, Pieces):
        ids = concatenated([backend_for(x).ops.xp.reshape(x, (-1,)) for x in ids.arrays])
    ids = as_array(ids)
    backend = backend_for(ids)
    if backend.arrays.place(ids).residence != "host" and "int" in backend.ops.dtype_name(ids):
        return backend.ops.xp.reshape(ids, (-1,)) + 0
    ids = np.ravel(on_host(ids))
    if not ids.size:
        return ids
    if ids.dtype == object:
        entries = [x.decode() if isinstance(x, bytes) else x for x in ids.tolist()]
        if all(isinstance(entry, str) for entry in entries):
            return np.array(entries, TEXT)
        ids = np.array(entries)
    if ids.dtype.kind not in "iu" or int(ids.max(initial=0)) >= 2**63:
        raise TypeError("ids must all be 64-bit integers or all be text, and none may be missing")
    return ids.astype(np.int64)


def plain_batch(spec: Spec, batch: Batch) -> Batch:
    """`batch` itself, if it is plain already."""
    spec = spec.of_batches or spec
    first_look = spec.derived(FirstLook)
    if not all(map(is_plain, batch)):
        batch = paired_by_key(batch)
        check_same_rows(**batch._asdict())
        if first_look.is_due:
            check_column_fits(spec, name_of_column(batch.preds))
        if spec.is_multilabel:
            batch = with_indicators(spec.reported, spec.class_axis, batch)
        hints = AxisHints(spec.reported.proper, spec.class_axis, spec.one_hot, spec.is_multilabel)
        batch = as_plain_arrays(spec, gather(batch, hints, _across(spec)))
    if first_look.is_due:
        check_not_one_hot(spec, batch)
        first_look.is_due = 0 in getattr(batch.targets, "shape", (0,))
    if spec.finds_groups and batch.group is not None:
        batch = batch._replace(group=_as_labels(batch.group))
    return batch


def _as_labels(group: Any) -> Any:
    """A traced one stays, for the holder to refuse."""
    if backend_for(group).arrays.place(group).residence == "traced":
        return group
    if not is_on_host(group):
        raise ValueError(
            'groups="auto" needs group= on the host, as a list or a NumPy array; for groups '
            "on a device, give their number or labels to the constructor"
        )
    return groups_as_labels(group)


def with_indicators(tags: Classes, class_axis: int | None, batch: Batch) -> Batch:
    return batch._replace(
        preds=as_indicators(tags, class_axis, "preds", of_each_label(batch.preds, batch.targets)),
        targets=as_indicators(tags, class_axis, "targets", batch.targets),
    )


def _across(spec: Spec) -> Classes:
    """What runs along a class axis."""
    if spec.takes_one_score:  # a sweep's own classes have the positive one last
        return parse_classes(2, spec.arguments["labels"], "num_classes")
    return spec.reported if spec.is_multilabel else spec.classes


def gather(batch: Batch, hints: AxisHints, classes: Classes | None) -> Batch:
    """Each operand as an array, `Coded` or a `Frame`."""
    targets = batch.targets
    if batch.preds is None or targets is None:
        raise TypeError("preds and targets must be arrays, not None")
    batch = batch._replace(group=crossed_if_several(batch.group, targets, hints.is_multilabel))
    size = targets.size if type(targets) is np.ndarray else 0
    if library_of(targets) not in (None, "xarray"):
        size = len(targets)
    operands = align_rasters(batch, classes, hints.class_axis)
    operands = side_by_side(unpack, operands, threads_for(size))
    if any(isinstance(x, Pieces) for x in operands):
        operands = flatten(operands, hints)
    return Batch(*operands)


def as_plain_arrays(spec: Spec, batch: Batch) -> Batch:
    """What `gather` gave, as plain arrays under this spec."""
    operands = Batch(*_without_frames(spec, list(batch)))
    if spec.derived(FirstLook).is_due:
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
    return Batch(*resolved)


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
            is_open = isinstance(x, Frame) and orders[operand] is None
            if is_open and (same := in_one_order(x, targets)):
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
        narrow = [np.iinfo(name) for name in ("uint8", "int16", "int32")]
        fits = (x.dtype for x in narrow if x.min <= ends[0] and ends[1] <= x.max)
        table = table.astype(next(fits, np.int64))
    return table[:-1], table[-1]

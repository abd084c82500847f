"""Honours the labels on a frame's rows and columns, and on a raster's coordinates."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._core.classes import Classes, as_number_if_spelt, loosely
from cmcore._core.errors import InputError
from cmcore._data.columns import Frame, is_numbered, labels_of_index, library_of
from cmcore._engine.shapes import OPERAND_NAMES, PREDS, TARGETS, Batch


def without_affixes(names: Sequence[Any]) -> tuple[list[Any], str]:
    """ "p_cat" and "p_dog" as "cat" and "dog", and the words that they shared."""
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        return list(names), ""
    prefix, suffix = _shared_words(names), _shared_words([name[::-1] for name in names])[::-1]
    stripped = [name[len(prefix) : len(name) - len(suffix)] for name in names]
    return (stripped, prefix + suffix) if all(stripped) else (list(names), "")


def _shared_words(names: Sequence[str]) -> str:
    first, last = min(names), max(names)
    length = next(
        (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
    )
    return re.sub(r"[^\W_]*$", "", first[:length])


def positions_among(names: Sequence[Any], classes: Classes) -> list[int | None]:
    """The class that each name stands for, under the reading that explains the most of them."""
    labels = classes.distinct_labels()
    values = classes.values or range(classes.proper)
    readings = []
    for given in (list(names), without_affixes(names)[0]):
        for keys, key_of in ((labels, str), (labels, loosely), (values, as_number_if_spelt)):
            book = {key_of(key): position for position, key in enumerate(keys)}
            if len(book) == len(keys):
                readings.append([None if x is None else book.get(key_of(x)) for x in given])
                if None not in readings[-1]:
                    return readings[-1]
    return min(readings, key=lambda found: found.count(None))


def class_order(name: str, names: Sequence[Any] | None, classes: Classes) -> list[int] | None:
    """The column of each class. None where the names say nothing, so that positions decide."""
    if names is None:
        return None
    found = positions_among(names, classes)
    if sorted(x for x in found if x is not None) == list(range(classes.size)):
        return sorted(
            (i for i, x in enumerate(found) if x is not None), key=lambda i: found[i] or 0
        )
    labels = {loosely(label) for label in classes.names or ()}
    for column, (given, position) in enumerate(zip(names, found, strict=True)):
        is_misplaced = position not in (None, column) and loosely(given) in labels
        if is_misplaced and len(names) == classes.size:
            raise ValueError(
                f"the column {given!r} of {name} is not in its class's place, and not all columns "
                f"are named after the classes {classes.describe()}; rename them, or pass an array"
            )
    return None


def align_rasters(batch: Batch, classes: Classes | None, class_axis: int | None) -> list[Any]:
    """xarray operands with their dimensions in the targets' order, and their classes in order."""
    aligned = list(batch)
    targets = batch.targets if library_of(batch.targets) == "xarray" else None
    for operand, x in enumerate(batch):
        if library_of(x) != "xarray":
            continue
        name = OPERAND_NAMES[operand]
        for dim in x.dims:
            is_shared = targets is not None and operand != TARGETS and dim in targets.dims
            if dim not in x.indexes:
                continue
            if _may_hold_classes(x, dim, classes) and classes is not None:
                names = labels_of_index(x.indexes[dim])
                if operand in (PREDS, TARGETS) and (order := class_order(name, names, classes)):
                    x = x.isel({dim: order})
                    continue
            if is_shared and targets is not None and dim in targets.indexes:
                _check_coordinates(name, dim, x[dim].values, targets[dim].values)
        if targets is not None and operand != TARGETS:
            x = _in_order_of(x, targets.dims, operand, class_axis)
        aligned[operand] = x.values
    return aligned


def _may_hold_classes(x: Any, dim: Any, classes: Classes | None) -> bool:
    if classes is None or x.sizes[dim] != classes.size:
        return False
    return isinstance(x.indexes[dim][0], str) or bool(
        re.search("class|label|categor", str(dim).lower())
    )


def _check_coordinates(name: str, dim: Any, mine: Any, theirs: Any) -> None:
    is_same = mine.shape == theirs.shape
    if is_same and mine.dtype.kind == theirs.dtype.kind == "f" and mine.size > 1:
        is_same = np.allclose(mine, theirs, rtol=0, atol=np.abs(np.diff(theirs)).min() / 100)
    elif is_same:
        is_same = bool(np.all(mine == theirs))
    if not is_same:
        raise ValueError(
            f"{name} and targets differ in their coordinates along {dim!r}; line them up first, as "
            "with reindex_like, or pass .values to pair them by position"
        )


def _in_order_of(x: Any, dims: Sequence[Any], operand: int, class_axis: int | None) -> Any:
    if operand != PREDS and set(x.dims) < set(dims):
        x = x.expand_dims([dim for dim in dims if dim not in x.dims])
    shared = iter([dim for dim in dims if dim in x.dims])
    order = [next(shared) if dim in dims else dim for dim in x.dims]
    own = [dim for dim in order if dim not in dims]
    if class_axis is None and len(own) == 1 == len(order) - len(dims) and order.index(own[0]) != 1:
        order = [*dims, *own]
    return x.transpose(*order)


def in_one_order(preds: Frame, targets: Frame) -> list[int] | None:
    """The columns of preds in the order of those of targets, if both have the same names."""
    mine, theirs = preds.names or [], targets.names or []
    if len(set(mine)) == len(mine) == len(theirs) and set(mine) == set(theirs):
        return [mine.index(name) for name in theirs] or None
    return None


def paired_by_key(batch: Batch) -> Batch:
    """Dicts from each sample's id to its value, as lists in the order of the targets'."""
    targets = batch.targets
    if not isinstance(targets, dict) or not isinstance(batch.preds, dict):
        return batch
    if any(
        np.ndim(x) and np.asarray(x).dtype.kind in "biuf" and len(x)
        for x in itertools.islice(targets.values(), 1)
    ):
        return batch  # of columns, perhaps
    if only := sorted(batch.preds.keys() ^ targets.keys(), key=repr):
        raise InputError(
            f"{len(only):,} ids are in only one of preds and targets, such as {only[0]!r}"
        )
    is_keyed = [isinstance(x, dict) and x.keys() == targets.keys() for x in batch]
    pairs = zip(batch, is_keyed, strict=True)
    return Batch(*([x[key] for key in targets] if is_so else x for x, is_so in pairs))


def check_same_rows(**operands: Any) -> None:
    """Rows pair by position, so it raises if pandas indexes would pair them in another way."""
    indexes = [(name, index) for name, x in operands.items() for index in _indexes_in(x)]
    for (name, index), (other_name, other) in itertools.combinations(indexes, 2):
        if len(index) == len(other) and not index.equals(other) and _are_keys(index, other):
            raise InputError(
                f"{name} and {other_name} have different indexes; to pair their rows by index, "
                f"pass {name}.reindex({other_name}.index), and to pair them by position, "
                f"{name}.to_numpy()"
            )


def _indexes_in(x: Any) -> list[Any]:
    """Also those of a dict of columns."""
    columns = list(x.values()) if isinstance(x, dict) else [x]
    return [c.index for c in columns if library_of(c) == "pandas" and hasattr(c, "iloc")]


def _are_keys(index: Any, other: Any) -> bool:
    """A default index says nothing, as of new predictions beside a sample of a table's rows.

    But beside all the rows of a table in another order, it may well be that table's.
    """
    if not (is_numbered(index) or is_numbered(other)):
        return True
    keys = other if is_numbered(index) else index
    is_whole_table = keys.dtype.kind in "iu" and keys.max() - keys.min() == len(keys) - 1
    return bool(is_whole_table and keys.is_unique and not keys.is_monotonic_increasing)

"""A frame or files as counts, with each sample's cell and its slice in each column."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._analyses.slices.columns import SlicedColumn, check_sliceable, sliced, values_of_cells
from cmcore._analyses.slices.search import SlicedSamples
from cmcore._core.arrays import HostArray
from cmcore._core.kind import Options
from cmcore._core.options import check_options
from cmcore._core.spec import changed
from cmcore._core.tally import Tally
from cmcore._data.columns import Frame, as_frame, encode_array, library_of, read_column
from cmcore._data.crossing import compacted
from cmcore._data.from_data import as_sample_counts
from cmcore._data.named_axes import check_same_rows
from cmcore._data.unpack import as_array, unpack
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded
from cmcore._engine.records import tally_of_codes
from cmcore._engine.registry import on_host
from cmcore._engine.shapes import Batch
from cmcore._files.batches import batch_of
from cmcore._files.cells import label_reader
from cmcore._files.opening import with_left_out
from cmcore._files.source import place_of_column
from cmcore._files.tables import HEAD_ROWS, Tables
from cmcore._kinds.matrix.from_data import counted_with_codes, matrix_from_data, read_labels
from cmcore._kinds.sweep.from_data import sweep_from_data
from cmcore._kinds.sweep.kind import SWEEP

_MANY_NUMBERS = 1000


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or as_frame(data) is not None


def of_frame(
    data: Any, roles: Mapping[str, Any], by: Sequence[str], options: Options, group: str | None
) -> tuple[Tally, SlicedSamples]:
    frame = as_frame(data)
    if frame is None:
        frame = Frame(list(data), list(data.values()))
    names, every = frame.names or range(len(frame.columns)), frame.columns

    def column(name: Any) -> Any:
        try:
            return every[place_of_column(str(name), list(map(str, names)))]
        except ValueError as error:
            raise ValueError(f"cannot read the frame: {error}") from None

    preds, targets = column(roles["pred"] or roles["score"]), column(roles["true"])
    columns = list(map(column, by))
    if preds is targets:
        raise ValueError(
            f"the column {roles['true']!r} cannot be both the predictions and the truth"
        )
    if any(len(x) != len(targets) for x in columns):
        raise ValueError("the columns differ in length")
    check_same_rows(true=targets, by=dict(enumerate(columns)))
    for name, x in zip(by, columns, strict=True) if len(targets) > HEAD_ROWS else ():
        if isinstance(head := _plain(name, getattr(x, "iloc", x)[:HEAD_ROWS]), Coded):
            check_sliceable(str(name), head, HEAD_ROWS)
    repeats = None
    if roles["count"] is not None:
        repeats = as_sample_counts(as_array(unpack(column(roles["count"]))))
    columns = [
        sliced(str(name), _plain(name, x), repeats) for name, x in zip(by, columns, strict=True)
    ]
    groups = None
    if group is not None:
        check_same_rows(true=targets, group=column(group))
        groups = _codes_of_groups(group, _plain(group, column(group)))
    if roles["score"] is None:
        holder = matrix_from_data(Batch(preds, targets), options | {"keep_samples": True})
    else:
        holder = _binary_sweep(Frame([roles["score"]], [preds]), targets, options)
    return _together(*_with_cells(holder), columns, repeats, groups)


def _binary_sweep(scores: Frame, targets: Any, options: Options) -> Holder:
    check_options("slices of scores", options, [*SWEEP.defaults])
    return sweep_from_data(Batch(scores, targets), options | {"keep_samples": True})


def _with_cells(holder: Holder) -> tuple[Tally, HostArray, HostArray]:
    """The counts, which rows reach a cell, and the code of that cell."""
    with holder.reading() as tally:
        assert tally.samples is not None
        return tally, tally.samples.ids, tally.samples.cells[:, 0]


def _plain(name: str, given: Any) -> HostArray | Coded:
    if getattr(getattr(given, "dtype", None), "tz", None) is not None:  # or each becomes an object
        given = given.dt.tz_localize(None)
    x = read_column(given) if library_of(given) else unpack(given)
    x = x if isinstance(x, (Coded, list, tuple)) else on_host(x)
    if isinstance(x, (list, tuple)) or len(x.shape) != 1:
        raise ValueError(f"the column {name!r} must hold one value for each sample")
    if isinstance(x, Coded):  # a categorical's numbers are no measurements
        is_categorical = str(getattr(given, "dtype", "")) == "category"
        are_few = len(x.categories) < HEAD_ROWS / 2
        return replace(x, is_ordered=True) if is_categorical and are_few else x
    return x if x.dtype.kind in "biufMm" else encode_array(x)


def _codes_of_groups(name: str, column: HostArray | Coded) -> HostArray:
    coded = column if isinstance(column, Coded) else encode_array(column.astype(object))
    if coded.uses(np.array([x in (None, "") or x != x for x in coded.categories])):
        raise ValueError(f"the column {name!r} has samples without a group")
    return coded.codes.astype(np.int64)


def by_group(tally: Tally, samples: SlicedSamples, rows: Any = slice(None)) -> Tally:
    """The counts of some rows, in their groups."""
    assert samples.group is not None
    spec = changed(tally.spec, groups=int(samples.group.max()) + 1)
    cells = tally.cells.gathered().codes(tally.spec.shape)[samples.cells[rows]]
    repeats = None if samples.repeats is None else samples.repeats[rows]
    codes = samples.group[rows] * tally.spec.cells + cells
    return spec.kind.derived(tally_of_codes(spec, codes, repeats).with_sides_of(tally), [tally])


def of_files(tables: Tables, options: Options, has_group: bool) -> tuple[Tally, SlicedSamples]:
    """If there is a column of groups, it is the last of the role "by"."""
    names = {role: tables.wanted[role].name for role in tables.roles("by")}
    group = names.popitem() if has_group else None

    with tables.source(0) as source:
        has_decimal_commas = source.has_decimal_commas

    def values(name: str, cells: Any) -> Any:
        if not isinstance(cells, Coded):
            return cells
        read = functools.partial(label_reader, cells.categories, None)
        return values_of_cells(name, cells, read, has_decimal_commas)

    if (head := tables.head()) is not None:
        for role, name in names.items():
            check_sliceable(name, first := values(name, head.columns[role]), int(head.counts.sum()))
            if sum(type(x) is float for x in first.categories) > _MANY_NUMBERS:
                tables.read_as_numbers(role)
    rows = read_labels(tables, options)
    batch = batch_of(tables, rows, options)
    if len(tables.roles("score")) > 1:
        raise ValueError("slices take one score for each sample, that of the positive class")
    repeats = as_sample_counts(batch.counts)
    columns = [
        sliced(name, values(name, rows.columns[role]), repeats) for role, name in names.items()
    ]
    groups = group and _codes_of_groups(group[1], rows.columns[group[0]])
    if "score" in rows.columns:
        scores = Frame([tables.wanted["score"].name], [rows.columns["score"]])
        counted = _with_cells(_binary_sweep(scores, batch.operands.targets, options))
    else:
        counted = counted_with_codes(batch, options)
    tally, samples = _together(*counted, columns, repeats, groups)
    return with_left_out(tally, tables), samples


def _together(
    counted: Tally,
    rows: HostArray,
    codes: HostArray,
    columns: list[SlicedColumn],
    repeats: HostArray | None,
    groups: HostArray | None,
) -> tuple[Tally, SlicedSamples]:
    """`rows` are those that reached a cell, and `codes` their cells."""
    spec, codes = changed(counted.spec, keep_samples=False, store="sparse"), codes.astype(np.int64)
    if repeats is not None:
        codes, rows = codes[repeats[rows] > 0], rows[repeats[rows] > 0]
        repeats = repeats[rows]
    if not rows.size:
        raise ValueError("there are no samples to slice")
    if rows.size < columns[0].codes.size:
        columns = [x._replace(codes=x.codes[rows]) for x in columns]
    cells = compacted(codes, spec.cells)[1]
    tally = tally_of_codes(spec, codes, repeats).with_sides_of(counted)
    samples = SlicedSamples(columns, cells, repeats, None if groups is None else groups[rows])
    return spec.kind.derived(tally, [counted]), samples

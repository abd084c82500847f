"""Columns and frames of pandas, Polars and Arrow, read through their own codes and buffers.

None of those libraries is imported here unless one of its objects has arrived.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import label_or_none
from cmcore._engine.host_values import Coded, encode_objects
from cmcore._engine.registry import host_tools

Column = HostArray | Coded | list[Any]  # a list holds vectors that differ in length, or are missing


_TYPES = {
    "pandas": ("Series", "Index", "Categorical", "DataFrame"),
    "pandas.api.extensions": ("ExtensionArray",),
    "polars": ("Series", "DataFrame"),
    "pyarrow": ("Array", "ChunkedArray", "Table", "RecordBatch"),
    "xarray": ("DataArray",),
}


def library_of(x: Any) -> str | None:
    for name, types in _TYPES.items():
        module = sys.modules.get(name)
        if isinstance(x, tuple(getattr(module, kind, ()) for kind in types)):
            return name
    return None


class Frame(NamedTuple):
    names: list[Any] | None  # None if the columns are only numbered
    columns: Sequence[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)

    def array(self, order: Sequence[int] | None = None) -> HostArray | Coded:
        chosen = self.columns if order is None else [self.columns[i] for i in order]
        read = [read_column(column) for column in chosen]
        if len(read) == 1 and isinstance(read[0], Coded):
            return read[0].reshape(-1, 1)
        plain = [x.decode() if isinstance(x, Coded) else np.asarray(x) for x in read]
        return np.stack(plain).T if plain else np.zeros((0, 0))


def as_frame(x: Any) -> Frame | None:
    if isinstance(x, Frame):
        return x
    library = library_of(x)
    if library == "pandas" and hasattr(x, "columns"):
        names = None if is_numbered(x.columns) else labels_of_index(x.columns)
        return Frame(names, [column for _, column in x.items()])
    if library == "polars" and hasattr(x, "columns"):
        return Frame(list(x.columns), x.get_columns())
    if library == "pyarrow" and hasattr(x, "columns"):
        return Frame(list(x.column_names), x.columns)
    return None


def name_of_column(x: Any) -> Any:
    """Of a series, or of a frame with one column; otherwise None."""
    if (frame := as_frame(x)) is not None:
        return frame.names[0] if frame.names and len(frame.names) == 1 else None
    return getattr(x, "name", None) if library_of(x) else None


def is_numbered(index: Any) -> bool:
    """Whether a pandas axis has the labels that it gets when nobody gives any."""
    is_range = isinstance(index, sys.modules["pandas"].RangeIndex)
    return bool(is_range and index.name is None and (index.start, index.step) == (0, 1))


def labels_of_index(index: Any) -> list[Any]:
    if index.nlevels > 1:  # as unstacking leaves it, with one level that says something
        varied = [level for level in range(index.nlevels) if index.unique(level).size > 1]
        if len(varied) > 1:
            return [str(entry) for entry in index]
        index = index.get_level_values(varied[0] if varied else -1)
    return [label_or_none(entry) for entry in index]


def read_column(x: Any) -> Column:
    library = library_of(x)
    if library == "polars":
        return _of_polars(x)
    if library == "pyarrow":
        return _of_arrow(x)
    return np.asarray(x) if library is None else _of_pandas(x)


def encode_array(x: HostArray) -> Coded:
    """Text, objects or dates."""
    if x.dtype.kind in "Mm":
        categories, codes = np.unique(x, return_inverse=True)
        return Coded(codes.reshape(x.shape), list(categories))
    if x.dtype.kind in "SU" and x.dtype.itemsize:
        codes = np.empty(x.shape, np.uint16)
        texts = host_tools().encode_text(
            np.ascontiguousarray(x).reshape(-1).view(np.uint8), codes.reshape(-1)
        )
        if texts is not None:
            return Coded(codes, np.frombuffer(b"".join(filter(None, texts)), x.dtype).tolist())
    return encode_objects(x.astype(object, copy=False).flat, x.shape)


def _of_text_stream(column: Any) -> Coded | None:
    codes = np.empty(len(column), np.uint16)
    texts = host_tools().encode_text(column.__arrow_c_stream__(), codes)
    return None if texts is None else Coded(codes, [x if x is None else x.decode() for x in texts])


def _with_missing(codes: HostArray, categories: list[Any], is_ordered: bool = False) -> Coded:
    """From pandas' codes, where -1 is missing."""
    if codes.size and codes.min() < 0:
        return Coded(
            np.where(codes < 0, np.int64(len(categories)), codes), [*categories, None], is_ordered
        )
    return Coded(codes, categories, is_ordered)


def _of_pandas(x: Any) -> Column:
    pandas, values = sys.modules["pandas"], getattr(x, "array", x)
    if isinstance(values, pandas.Categorical):
        coded = _with_missing(values.codes, list(values.categories), bool(values.ordered))
        return replace(coded, is_declared=True)
    if getattr(values.dtype, "storage", "").startswith("pyarrow"):
        return _of_arrow(sys.modules["pyarrow"].array(values))
    if isinstance(x.dtype, np.dtype) or isinstance(values, pandas.arrays.NumpyExtensionArray):
        return np.asarray(values)
    if values.dtype.kind in "biuf" and not values.isna().any():
        return np.asarray(values, getattr(values.dtype, "numpy_dtype", None))
    if values.dtype.kind == "f":
        return np.asarray(
            values.to_numpy(getattr(values.dtype, "numpy_dtype", None), na_value=np.nan)
        )
    codes, categories = pandas.factorize(values)
    return _with_missing(codes, list(categories))


def _of_polars(x: Any) -> Column:
    pl = sys.modules["polars"]
    if x.dtype in (pl.List, pl.Array):
        lengths = x.list.len() if x.dtype == pl.List else None
        is_ragged = lengths is not None and lengths.n_unique() != 1
        if x.null_count() or not x.dtype.inner.is_numeric() or is_ragged:
            return list(x.to_list())
        return np.asarray((x if lengths is None else x.list.to_array(lengths[0])).to_numpy())
    if x.dtype.is_float() or (
        (x.dtype.is_integer() or x.dtype == pl.Boolean) and not x.null_count()
    ):
        return np.asarray(x.to_numpy())
    if x.dtype == pl.Object:
        return encode_objects(x.to_list(), (len(x),))
    if x.dtype == pl.String and (coded := _of_text_stream(x)) is not None:
        return coded
    if x.dtype == pl.String:
        x = x.cast(pl.Enum(x.drop_nulls().unique().sort()))
        return _with_nulls(x.to_physical(), x.dtype.categories.to_list())
    if x.dtype == pl.Enum:
        return _with_nulls(x.to_physical(), x.dtype.categories.to_list(), is_ordered=True)
    if x.dtype == pl.Categorical:
        shared = getattr(x.dtype, "categories", None)  # before Polars 1.32, each column has its own
        names = x.cat.get_categories() if shared is None else shared.to_series()
        return _with_nulls(x.to_physical(), names.head((x.to_physical().max() or 0) + 1).to_list())
    categories = x.drop_nulls().unique().sort()
    if x.dtype == pl.Null or categories.is_empty():
        return Coded(np.zeros(len(x), np.uint8), [None])
    return _with_nulls(x.rank("dense") - 1, categories.to_list())


def _with_nulls(codes: Any, categories: list[Any], is_ordered: bool = False) -> Coded:
    if codes.null_count():
        codes, categories = codes.cast(int).fill_null(len(categories)), [*categories, None]
    return Coded(codes.to_numpy(), categories, is_ordered)


def _of_arrow(x: Any) -> Column:
    pa = sys.modules["pyarrow"]
    x, kind = pa.chunked_array([x]) if isinstance(x, pa.Array) else x, pa.types
    if hasattr(x.type, "value_field"):
        return _of_arrow_lists(x)
    is_exact = (kind.is_integer(x.type) or kind.is_boolean(x.type)) and not x.null_count
    if is_exact or kind.is_floating(x.type):
        return np.asarray(x.to_numpy())
    if (coded := _of_text_stream(x)) is not None:
        return coded
    if kind.is_null(x.type) or not len(x):
        return Coded(np.zeros(len(x), np.uint8), [None])
    whole = x.dictionary_encode().unify_dictionaries()
    codes = [chunk.indices for chunk in whole.chunks]
    categories = whole.chunk(0).dictionary.to_pylist()
    if whole.null_count:
        codes = [chunk.cast(pa.int64()).fill_null(len(categories)) for chunk in codes]
        categories.append(None)
    return Coded(pa.chunked_array(codes).to_numpy(), categories, whole.type.ordered)


def _of_arrow_lists(x: Any) -> Column:
    import pyarrow.compute as compute

    lengths = compute.list_value_length(x).unique()
    values = _of_arrow(compute.list_flatten(x)) if len(lengths) == 1 and not x.null_count else None
    if isinstance(values, np.ndarray):
        return values.reshape(len(x), lengths[0].as_py(), *values.shape[1:])
    return list(x.to_pylist())

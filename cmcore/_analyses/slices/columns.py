"""Cuts a column into a few named slices: by its values, or for numbers and dates into bins."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import label_or_none, one_spelling
from cmcore._core.errors import InputError
from cmcore._data.crossing import named_value
from cmcore._engine.host_values import Coded
from cmcore._files.cells import UNCLEAR_COMMA

_BINS, _MOST_UNBINNED = 4, 12
_MOST_VALUES, _FEWEST_IDS = 10_000, 20
_MOST_SHIFT = 0.05  # of the samples, that an edge may pass to become a round number
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?(Z|\+00(:00)?)?")
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-"}


class SlicedColumn(NamedTuple):
    codes: HostArray
    names: list[str]


def sliced(name: str, column: HostArray | Coded, repeats: HostArray | None = None) -> SlicedColumn:
    """`repeats` says how many samples each entry stands for."""
    if isinstance(column, Coded):
        values = None if column.is_ordered else _as_measurements(column.categories)
        if values is None:
            return _by_value(name, column, repeats)
        column = column.translate(values)
    is_missing = column != column
    known = column[~is_missing] if is_missing.any() else column
    are_whole = known.dtype.kind in "biu" and known.size > 0
    if are_whole and int(known.max()) - int(known.min()) < _MOST_UNBINNED:
        least = int(known.min())
        every = [column.dtype.type(x).item() for x in range(least, int(known.max()) + 1)]
        return _by_value(name, Coded(known.astype(np.int64) - least, every), repeats)
    ascending = np.sort(known)
    values = ascending[np.r_[True, ascending[1:] != ascending[:-1]][: known.size]]
    if values.size <= _MOST_UNBINNED:
        codes = np.where(is_missing, values.size, np.searchsorted(values, column))
        return _by_value(name, Coded(codes, [*values, None]), repeats)
    samples = known.size if repeats is None else int(repeats[~is_missing].sum())
    if values.dtype.kind in "iuf" and values.size == samples > _FEWEST_IDS:
        is_dense = float(values[-1]) - float(values[0]) < 4 * samples
        if (is_dense or re.search(r"(\b|_)id$", name.lower())) and (values % 1 == 0).all():
            raise _ids(name, values.size, samples)
    up_to = np.arange(1, known.size + 1)
    if repeats is not None:
        up_to = repeats[~is_missing][np.argsort(known)].cumsum()
    edges, texts = _edges(ascending, values, up_to)
    codes = np.where(is_missing, edges.size + 1, sum((column >= x).view(np.uint8) for x in edges))
    between = [f"{name}=[{low}, {high})" for low, high in itertools.pairwise(texts)]
    return SlicedColumn(
        codes, [f"{name}<{texts[0]}", *between, f"{name}>={texts[-1]}", named_value(name, None)]
    )


def _ids(name: str, values: int, samples: int) -> InputError:
    return InputError(
        f"the column {name!r} has {values:,} distinct values in {samples:,} samples, so it looks "
        f"like ids or free text, which cannot be sliced; the limit is {_MOST_VALUES:,}"
    )


def check_sliceable(name: str, head: Coded, samples: int) -> None:
    """From the first rows alone, so that a long column of ids is not read."""
    distinct = len(head.categories)
    if distinct > max(_MOST_VALUES, 0.9 * samples) and _as_measurements(head.categories) is None:
        raise _ids(name, distinct, samples)


def _by_value(name: str, column: Coded, repeats: HostArray | None) -> SlicedColumn:
    used = np.flatnonzero(column.used())
    samples = column.codes.size if repeats is None else int(repeats.sum())
    if used.size > _MOST_VALUES or used.size > max(samples / 2, _FEWEST_IDS):
        raise _ids(name, used.size, samples)
    values = [column.categories[code] for code in used.tolist()]
    is_word = [isinstance(x, (bool, np.bool_)) or x in (np.inf, -np.inf) for x in values]
    labels = [str(x) if it else label_or_none(x) for x, it in zip(values, is_word, strict=True)]
    spell = one_spelling([x for x in labels if x is not None])
    texts = [named_value(name, spell(x)) for x in labels]
    places = {text: place for place, text in enumerate(sorted(set(texts)))}
    table = np.zeros(len(column.categories), np.min_scalar_type(len(places)))
    table[used] = [places[text] for text in texts]
    return SlicedColumn(column.translate(table), list(places))


def _as_measurements(categories: Any) -> HostArray | None:
    """Numbers or dates with NaN or NaT where they are missing, if that is what many values are."""
    if len(categories) <= _MOST_UNBINNED:
        return None
    kind = next(type(x) for x in categories if x is not None)
    if issubclass(kind, str):
        if not all(x is None or (isinstance(x, str) and _DATE.fullmatch(x)) for x in categories):
            return None
        categories = [x and x.partition("+")[0].rstrip("Z") for x in categories]
    elif issubclass(kind, datetime.datetime):
        categories = [x and x.replace(tzinfo=None) for x in categories]
    with contextlib.suppress(ValueError, TypeError):
        return np.array(
            categories, "M8[us]" if issubclass(kind, (str, datetime.date, np.datetime64)) else float
        )
    return None


def values_of_cells(
    name: str, cells: Coded, read: Callable[[], Callable[[str], Any]], has_decimal_commas: bool
) -> Coded:
    """A file's cells as numbers if all are, and otherwise as labels by what `read` gives."""
    texts = [cell[1:].strip() for cell in cells.categories]
    is_coded = any(
        cell[:1] == "s" or re.match(r"0\d", cell[1:]) for cell in cells.categories[:_MOST_VALUES]
    )
    if len(texts) > _MOST_UNBINNED and not is_coded:
        unclear = next(filter(UNCLEAR_COMMA.fullmatch, texts), None)
        if unclear and not has_decimal_commas:
            raise InputError(
                f"the comma in {unclear!r}, of the column {name!r}, may mark decimals or "
                "thousands; write numbers with a point, and without commas"
            )
        with contextlib.suppress(ValueError):
            numbers = [
                None if x.lower() in _NO_NUMBER else float(x.replace(",", ".")) for x in texts
            ]
            return Coded(cells.codes, numbers)
    if len(texts) > _MOST_VALUES:  # dates, or too many
        return Coded(cells.codes, [text or None for text in texts])
    return Coded(cells.codes, list(map(read(), cells.categories)))


def _edges(
    ascending: HostArray, values: HostArray, up_to: HostArray
) -> tuple[HostArray, list[str]]:
    """Near the quantiles, and as round as they can be."""
    quantiles = ascending[np.searchsorted(up_to, up_to[-1] * np.arange(1, _BINS) / _BINS)]
    exact = np.unique(values.take(np.searchsorted(values, quantiles, "right"), mode="clip"))
    wanted = np.searchsorted(ascending, exact)
    for edges, texts in _roundings(exact):
        places = np.searchsorted(ascending, edges)
        is_near = abs(up_to[places - 1] - up_to[wanted - 1]) <= _MOST_SHIFT * up_to[-1]
        if is_near.all() and (np.diff([0, *places, ascending.size]) > 0).all():
            return edges, texts
    return exact, list(map(str, exact))


def _roundings(exact: HostArray) -> Iterator[tuple[HostArray, list[str]]]:
    if exact.dtype.kind in "Mm":
        for unit in "YMDhms"[2 * (exact.dtype.kind == "m") :]:
            edges = exact.astype(f"{exact.dtype.kind}8[{unit}]")
            edges += exact - edges > (edges + 1) - exact  # to the nearer
            yield edges.astype(exact.dtype), list(map(str, edges))
    for digits in range(1, 16) if exact.dtype.kind not in "Mm" else ():
        edges = np.array([float(f"{x:.{digits}g}") for x in exact.tolist()])
        yield edges, [f"{x:.15g}" for x in edges]

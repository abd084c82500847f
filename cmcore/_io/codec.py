"""A tally as a header and named arrays, and back. See docs/file-format.md.

Each version only adds options, so one codec serves them all. Reading runs no code from a file.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from cmcore._model.arguments import MAX_THRESHOLDS
from cmcore._model.arrays import HostArray
from cmcore._model.cells import SparseCells
from cmcore._model.errors import FormatError
from cmcore._model.presets import changed, spec_from_text
from cmcore._model.samples import (
    MAX_SAMPLES,
    TEXT,
    Samples,
    cell_dtype,
    no_samples,
    packed,
    table_of,
    unpacked_cells,
)
from cmcore._model.spec import MAX_CELLS, SIDE_BINS, Spec
from cmcore._model.state import no_witness
from cmcore._model.tally import Tally, check_total, tally_dtype

FORMAT, NEWEST = "cmcore", 3
MAX_ID_BYTES = 2**33
_MOST_LISTED = 2**22  # thresholds in a header; more are an array
COUNTS = "counts"  # the one array that every version has

Arrays: TypeAlias = dict[str, list[HostArray]]  # each in parts, which need not be joined in memory
Fetch: TypeAlias = Callable[[str, int, np.dtype[Any]], HostArray]  # by name, length and dtype


def version_for(spec: Spec) -> int:
    """The oldest that holds it, so that older releases open what they can."""
    needed = [v for v, options in spec.kind.versions.items() if spec.stored.keys() & options.keys()]
    sets = [spec.classes, spec.reported, spec.groups or spec.classes]
    has_fractions = spec.ignore.reals or not all(classes.is_whole for classes in sets)
    is_larger = spec.is_sparse or len(spec.cuts or ()) > 2**20
    is_newest = spec.finds_groups or len(spec.cuts or ()) > _MOST_LISTED
    return max(*needed, 3 if is_newest else 2 if has_fractions or is_larger else 1)


def encode(tally: Tally) -> tuple[dict[str, Any], Arrays]:
    spec = tally.spec
    tally = tally.as_sparse() if spec.is_sparse else tally
    header: dict[str, Any] = {"format": FORMAT, "version": version_for(spec)}
    arrays = {COUNTS: [tally.counts[:-SIDE_BINS], tally.sides]}
    if len(spec.cuts or ()) > _MOST_LISTED:
        header["thresholds"], arrays["threshold_values"] = (
            spec.shape[1] - 1,
            [np.asarray(spec.cuts)],
        )
        spec = changed(spec, thresholds=[0])
    header["options"] = json.loads(spec.text)
    header["witness"] = [None if value == -np.inf else value for value in tally.witness.tolist()]
    if spec.reported.by_alphabet:  # not an option, so that older releases pass over it
        header["by_alphabet"] = True
    if (cells := tally.sparse) is not None:
        header["cells"] = _size(cells.codes.size, "cells", MAX_CELLS, ValueError)
        arrays |= {"cell_codes": [cells.codes], "cell_counts": [cells.amounts]}
    if (kept := tally.samples) is not None:
        header |= {"samples": kept.ids.size, "seen": kept.seen}
        header["ids"] = "positions" if kept.are_numbered else "integers"
        arrays |= {name: [x.ravel()] for name, x in _sample_arrays(spec, kept).items()}
        if kept.ids.dtype == TEXT:
            texts = [text.encode() for text in kept.ids.tolist()]
            arrays["sample_ids"] = [np.cumsum(list(map(len, texts)), dtype=np.int64)]
            arrays["id_text"] = [np.frombuffer(b"".join(texts), np.uint8)]
            size = _size(arrays["id_text"][0].size, "id_bytes", MAX_ID_BYTES, ValueError)
            header |= {"ids": "text", "id_bytes": size}
    return header, arrays


def _sample_arrays(spec: Spec, kept: Samples) -> dict[str, HostArray]:
    arrays, (rows, columns) = {"sample_ids": kept.ids}, table_of(spec)
    if spec.asks is None:
        arrays["sample_codes"] = kept.groups.astype(np.int64) * (rows * columns) + kept.cells[:, 0]
    else:
        arrays |= {"sample_groups": kept.groups, "sample_cells": unpacked_cells(spec, kept)}
    optional = {"sample_scores": kept.scores, "sample_details": kept.details}
    return arrays | {name: x for name, x in optional.items() if x.shape[1]}


def decode(header: Any, fetch: Fetch) -> Tally:
    spec, witness = _parse_header(header)
    if spec.is_sweep and "thresholds" in header:
        size = _size(header["thresholds"], "thresholds", MAX_THRESHOLDS)
        cuts = fetch("threshold_values", size, np.dtype(np.float64))
        try:
            spec = changed(spec, thresholds=cuts)
        except ValueError as error:
            raise FormatError(f"the stored thresholds cannot be used: {error}") from None
    dtype, sparse = np.dtype(tally_dtype(spec)), None
    counts = fetch(COUNTS, SIDE_BINS if spec.is_sparse else spec.bins, dtype)
    if not 0 <= counts.min() <= counts.max() < np.inf:
        raise FormatError("some stored counts are negative or not finite")
    if spec.is_sparse:
        size = _size(header.get("cells"), "cells", MAX_CELLS)
        codes, amounts = (
            fetch("cell_codes", size, np.dtype(np.int64)),
            fetch("cell_counts", size, dtype),
        )
        is_ascending = (codes[1:] > codes[:-1]).all() and _are_within(codes, 0, spec.cells)
        if not is_ascending or not ((amounts > 0) & (amounts < np.inf)).all():
            raise FormatError("the stored cells are out of order, out of range or not positive")
        sparse = SparseCells(spec.shape, codes, amounts)
    tally = Tally(spec, counts, witness, sparse)
    try:
        if not spec.weighted:
            check_total(tally.cells.amounts)
    except OverflowError as error:
        raise FormatError(str(error)) from None
    return tally._replace(samples=_samples(tally, header, fetch)) if spec.keep_samples else tally


def _parse_header(header: Any) -> tuple[Spec, HostArray]:
    if not isinstance(header, Mapping) or header.get("format") != FORMAT:
        raise FormatError("these are not counts that cmcore stored")
    version = header.get("version")
    if type(version) is int and abs(version) > 10**9:
        raise FormatError("the stored version is damaged")
    if type(version) is int and version > NEWEST:
        raise FormatError(
            f"the format is version {version}, which is newer than this cmcore's {NEWEST}; "
            "upgrade cmcore"
        )
    try:
        if version not in range(1, NEWEST + 1):
            raise ValueError(f"version {version!r}")
        spec = spec_from_text(json.dumps(header["options"]))
        spec = changed(spec, by_alphabet=True) if header.get("by_alphabet") else spec
        if spec.kind.name == "hits" or (version == 1 and spec.growing_option):
            raise ValueError(f"version {version} has no such counts")
        witness = np.array([-np.inf if v is None else v for v in header["witness"]], np.float64)
        return spec, witness.reshape(no_witness().shape)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the stored options cannot be used: {error}") from None


def _samples(tally: Tally, header: Mapping[str, Any], fetch: Fetch) -> Samples:
    spec, (rows, columns) = tally.spec, table_of(tally.spec)
    size, seen = (_size(header.get(name), name, MAX_SAMPLES) for name in ("samples", "seen"))
    found = {
        name: fetch(name, size * np.prod(x.shape[1:], dtype=int), x.dtype).reshape(
            size, *x.shape[1:]
        )
        for name, x in _sample_arrays(spec, no_samples(spec)).items()
    }
    ids = found["sample_ids"]
    if header.get("ids") == "text":
        length = _size(header.get("id_bytes"), "id_bytes", MAX_ID_BYTES)
        ids = _texts(ids, fetch("id_text", length, np.dtype(np.uint8)).tobytes())
    if spec.asks is None:
        groups, cells = np.divmod(found["sample_codes"][:, None], rows * columns)
    else:
        groups, cells = found["sample_groups"], found["sample_cells"]
    amounts = tally.cells.amounts[:, ::2] if spec.is_classwise else tally.cells.amounts
    is_whole = amounts.sum() == np.count_nonzero(cells >= 0) and (
        size <= seen or spec.has_background
    )
    is_placed = _are_within(groups, 0, spec.shape[0] // spec.tables)
    if not (is_whole and is_placed and _are_within(cells, -1, rows * columns)):
        raise FormatError("the stored samples do not fit the counts")
    scores = found.get("sample_scores", np.zeros((size, 0), np.float32))
    details, are_numbered = (
        found.get("sample_details", np.zeros((size, 0))),
        header.get("ids") == "positions",
    )
    groups, cells = groups.ravel().astype(np.int32), packed(spec, cells.astype(cell_dtype(spec)))
    return Samples(ids, groups, cells, scores, details, seen, are_numbered)


def _are_within(x: HostArray, least: int, end: int) -> bool:
    return not x.size or least <= int(x.min()) <= int(x.max()) < end


def _size(size: Any, name: str, most: int, error: type[ValueError] = FormatError) -> int:
    if type(size) is not int or not 0 <= size <= most:
        raise error(f"the number of {name} must be within the limit of {most:,}")
    return size


def _texts(ends: HostArray, text: bytes) -> HostArray:
    bounds = [0, *ends.tolist()]
    try:
        if bounds != sorted(bounds) or bounds[-1] != len(text):
            raise ValueError("they do not fill their text")
        return np.array([text[a:b].decode() for a, b in itertools.pairwise(bounds)], TEXT)
    except ValueError as error:
        raise FormatError(f"the stored ids are damaged ({error})") from None

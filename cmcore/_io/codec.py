"""A tally as a header and named arrays, and back. See docs/file-format.md.

Each version only adds options, so one codec serves them all. Reading runs no code from a file.
"""

from __future__ import annotations

import itertools
import json
import math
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
    as_ranked,
    cell_dtype,
    no_samples,
    packed,
    table_of,
    unpacked_cells,
)
from cmcore._model.spec import MAX_CELLS, SIDE_BINS, Spec
from cmcore._model.state import no_witness
from cmcore._model.tally import Tally, check_total, tally_dtype

FORMAT, NEWEST = "cmcore", 4
MAX_ID_BYTES = 2**33
_MOST_LISTED = 2**22  # thresholds in a header; more are an array
_RANKED = "ranked_"  # before the names that belong to a detector's ranked detections
COUNTS = "counts"  # the one array that every version has

Arrays: TypeAlias = dict[str, list[HostArray]]  # each in parts, which need not be joined in memory
Fetch: TypeAlias = Callable[[str, int, np.dtype[Any]], HostArray]  # by name, length and dtype


def encode(tally: Tally) -> tuple[dict[str, Any], Arrays]:
    spec = tally.spec
    tally = tally.as_sparse() if spec.is_sparse else tally
    header: dict[str, Any] = {"format": FORMAT, "version": NEWEST}
    arrays = {COUNTS: [tally.counts[:-SIDE_BINS], tally.sides]}
    if len(spec.cuts or ()) > _MOST_LISTED:
        header["thresholds"], arrays["threshold_values"] = (
            spec.shape[1] - 1,
            [np.asarray(spec.arguments["thresholds"])],
        )
        spec = changed(spec, thresholds=[0])
    header["options"] = json.loads(spec.text)
    header["witness"] = [None if value == -np.inf else value for value in tally.witness.tolist()]
    if (cells := tally.sparse) is not None:
        header["cells"] = _size(cells.codes.size, "cells", MAX_CELLS, ValueError)
        arrays |= {"cell_codes": [cells.codes], "cell_counts": [cells.amounts]}
    if (kept := tally.samples) is not None:
        header["seen"] = kept.seen
        for prefix, samples in {"": kept, _RANKED: kept.ranked}.items():
            if samples is not None:
                fields, columns = _encoded_samples(spec, samples)
                header |= {prefix + name: x for name, x in fields.items()}
                arrays |= {prefix + name: [x.ravel()] for name, x in columns.items()}
    return header, arrays


def _encoded_samples(spec: Spec, kept: Samples) -> tuple[dict[str, Any], dict[str, HostArray]]:
    """Fields of the header, and arrays."""
    fields = {"samples": kept.ids.size, "ids": "positions" if kept.are_numbered else "integers"}
    arrays = _sample_arrays(spec, kept)
    if kept.ids.dtype == TEXT:
        texts = [text.encode() for text in kept.ids.tolist()]
        arrays["sample_ids"] = np.cumsum(list(map(len, texts)), dtype=np.int64)
        arrays["id_text"] = np.frombuffer(b"".join(texts), np.uint8)
        size = _size(arrays["id_text"].size, "id_bytes", MAX_ID_BYTES, ValueError)
        fields |= {"ids": "text", "id_bytes": size}
    return fields, arrays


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
        if header.get("by_alphabet") and "is_found" in spec.arguments:  # up to version 3
            spec = changed(spec, is_found=True)
        if spec.kind.name == "hits" or (version == 1 and spec.growing_option):
            raise ValueError(f"version {version} has no such counts")
        witness = np.array([-np.inf if v is None else v for v in header["witness"]], np.float64)
        return spec, witness.reshape(no_witness().shape)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the stored options cannot be used: {error}") from None


def _samples(tally: Tally, header: Mapping[str, Any], fetch: Fetch) -> Samples:
    spec, none = tally.spec, no_samples(tally.spec)
    kept, entries = _decoded_samples(spec, none, "", header, fetch)
    amounts = tally.cells.amounts[:, ::2] if spec.is_classwise else tally.cells.amounts
    if amounts.sum() != entries or (kept.ids.size > kept.seen and not spec.has_background):
        raise FormatError("the stored samples do not fit the counts")
    if none.ranked is None:
        return kept
    if header["version"] < 4:  # which kept only the detections in the matrix
        is_detection = kept.cells[:, 0] // spec.reported.size < spec.reported.proper
        return kept._replace(ranked=as_ranked(kept.at(is_detection)))
    return kept._replace(ranked=_decoded_samples(spec, none.ranked, _RANKED, header, fetch)[0])


def _decoded_samples(
    spec: Spec, like: Samples, prefix: str, header: Mapping[str, Any], fetch: Fetch
) -> tuple[Samples, int]:
    """And how many of their entries are in a cell."""
    (rows, columns), id_kind = table_of(spec), header.get(prefix + "ids")
    size = _size(header.get(prefix + "samples"), "samples", MAX_SAMPLES)
    found = {}
    for name, x in _sample_arrays(spec, like).items():
        shape = size, *x.shape[1:]
        found[name] = fetch(prefix + name, math.prod(shape), x.dtype).reshape(shape)
    ids = found["sample_ids"]
    if id_kind == "text":
        length = _size(header.get(prefix + "id_bytes"), "id_bytes", MAX_ID_BYTES)
        ids = _texts(ids, fetch(prefix + "id_text", length, np.dtype(np.uint8)).tobytes())
    if spec.asks is None:
        groups, cells = np.divmod(found["sample_codes"][:, None], rows * columns)
    else:
        groups, cells = found["sample_groups"], found["sample_cells"]
    is_placed = _are_within(groups, 0, spec.shape[0] // spec.tables)
    if not (is_placed and _are_within(cells, -1, rows * columns)):
        raise FormatError("the stored samples do not fit the counts")
    kept = Samples(
        ids,
        groups.ravel().astype(np.int32),
        packed(spec, cells.astype(cell_dtype(spec))),
        found.get("sample_scores", np.zeros((size, 0), np.float32)),
        found.get("sample_details", np.zeros((size, 0))),
        seen=_size(header.get("seen"), "seen", MAX_SAMPLES),
        are_numbered=id_kind == "positions",
    )
    return kept, int(np.count_nonzero(cells >= 0))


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

"""A tally as a header and named arrays, in a zip archive or a dict. See docs/file-format.md.

Each version only adds options, so one codec serves them all. Reading runs no code from a file.
"""

from __future__ import annotations

import io
import itertools
import json
import lzma
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import MAX_THRESHOLDS
from cmcore._core.arrays import HostArray
from cmcore._core.cells import SparseCells
from cmcore._core.errors import FormatError
from cmcore._core.options import FilePath
from cmcore._core.samples import (
    TEXT,
    Samples,
    as_ranked,
    cell_dtype,
    no_samples,
    table_of,
    unpacked_cells,
)
from cmcore._core.spec import SIDE_COUNTERS, Spec, changed, spec_from_text
from cmcore._core.tally import Tally, check_total, no_witness, tally_dtype
from cmcore._core.writing import COUNTS_FILE, replacing

FORMAT, NEWEST = "cmcore", 4
_NESTED = (False, True, None)  # as a digit, so that the header keeps its length
MAX_ID_BYTES = 2**33
_RANKED = "ranked_"  # before the names that belong to a detector's ranked detections
COUNTS_ARRAY = "counts"  # the one array that every version has

Arrays: TypeAlias = dict[str, list[HostArray]]  # each in parts, which need not be joined in memory
Fetch: TypeAlias = Callable[[str, int, np.dtype[Any]], HostArray]  # by name, length and dtype

MAX_HEADER_BYTES = 2**27
_HEADER = "header.json"
_CHUNK_BYTES = 2**22
_WITNESS_BYTES = 128  # padded to this, since a checkpoint may be loaded into one of a fixed size
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def encode(tally: Tally) -> tuple[dict[str, Any], Arrays]:
    spec = tally.spec
    tally = tally.as_sparse() if spec.is_sparse else tally
    header: dict[str, Any] = {"format": FORMAT, "version": NEWEST}
    header["nested"] = _NESTED.index(tally.is_nested)
    arrays = {COUNTS_ARRAY: [tally.counts[:-SIDE_COUNTERS], tally.sides]}
    if len(spec.thresholds or ()) > limits.THRESHOLDS_IN_A_HEADER:
        header["thresholds"] = spec.shape[1] - 1
        arrays["threshold_values"] = [np.asarray(spec.arguments["thresholds"])]
        spec = changed(spec, thresholds=[0])
    header["options"] = json.loads(spec.text)
    header["witness"] = [None if value == -np.inf else value for value in tally.witness.tolist()]
    if (cells := tally.sparse) is not None:
        header["cells"] = _size(cells.codes.size, "cells", limits.MAX_CELLS, ValueError)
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
    if spec.table_for_each is None:
        arrays["sample_codes"] = kept.groups.astype(np.int64) * (rows * columns) + kept.cells[:, 0]
    else:
        arrays |= {"sample_groups": kept.groups, "sample_cells": unpacked_cells(spec, kept)}
    optional = {"sample_scores": kept.scores, "sample_details": kept.details}
    return arrays | {name: x for name, x in optional.items() if x.shape[1]}


def decode(header: Any, fetch: Fetch) -> Tally:
    spec, witness = _parse_header(header)
    if "thresholds" in header and "thresholds" in spec.arguments:
        size = _size(header["thresholds"], "thresholds", MAX_THRESHOLDS)
        thresholds = fetch("threshold_values", size, np.dtype(np.float64))
        try:
            spec = changed(spec, thresholds=thresholds)
        except ValueError as error:
            raise FormatError(f"the stored thresholds cannot be used: {error}") from None
    dtype, sparse = np.dtype(tally_dtype(spec)), None
    counts = fetch(COUNTS_ARRAY, SIDE_COUNTERS if spec.is_sparse else spec.counters, dtype)
    if not 0 <= counts.min() <= counts.max() < np.inf:
        raise FormatError("some stored counts are negative or not finite")
    if spec.is_sparse:
        size = _size(header.get("cells"), "cells", limits.MAX_CELLS)
        codes = fetch("cell_codes", size, np.dtype(np.int64))
        amounts = fetch("cell_counts", size, dtype)
        is_ascending = (codes[1:] > codes[:-1]).all() and _are_within(codes, 0, spec.cells)
        if not is_ascending or not ((amounts > 0) & (amounts < np.inf)).all():
            raise FormatError("the stored cells are out of order, out of range or not positive")
        sparse = SparseCells(spec.shape, codes, amounts)
    is_nested = _NESTED[_size(header.get("nested", 2), "nested", 2)]
    tally = Tally(spec, counts, witness, sparse, is_nested=is_nested)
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
        if version == 1 and spec.growing_option:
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
    size = _size(header.get(prefix + "samples"), "samples", limits.MAX_SAMPLES)
    found = {}
    for name, x in _sample_arrays(spec, like).items():
        shape = size, *x.shape[1:]
        found[name] = fetch(prefix + name, math.prod(shape), x.dtype).reshape(shape)
    ids = found["sample_ids"]
    if id_kind == "text":
        length = _size(header.get(prefix + "id_bytes"), "id_bytes", MAX_ID_BYTES)
        ids = _texts(ids, fetch(prefix + "id_text", length, np.dtype(np.uint8)).tobytes())
    if spec.table_for_each is None:
        groups, cells = np.divmod(found["sample_codes"][:, None], rows * columns)
    else:
        groups, cells = found["sample_groups"], found["sample_cells"]
    is_placed = _are_within(groups, 0, spec.shape[0] // spec.tables)
    if not (is_placed and _are_within(cells, -1, rows * columns)):
        raise FormatError("the stored samples do not fit the counts")
    kept = Samples(
        ids,
        groups.ravel().astype(np.int32),
        spec.kind.packed(cells.astype(cell_dtype(spec))),
        found.get("sample_scores", np.zeros((size, 0), np.float32)),
        found.get("sample_details", np.zeros((size, 0))),
        seen=_size(header.get("seen"), "seen", limits.MAX_SAMPLES),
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


def save(tally: Tally, path: FilePath) -> None:
    with replacing(path, COUNTS_FILE) as file:
        _write(tally, file)


def load(path: FilePath) -> Tally:
    with Path(path).open("rb") as file:
        try:
            return _read(file)
        except FormatError as error:
            raise FormatError(f"cannot load {path}: {error}", file=path) from None


def to_bytes(tally: Tally, is_compressed: bool = True) -> bytes:
    buffer = io.BytesIO()
    _write(tally, buffer, is_compressed)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Tally:
    return _read(io.BytesIO(data))


def to_dict(tally: Tally) -> dict[str, Any]:
    header, arrays = encode(tally)
    cells, sides = arrays.pop(COUNTS_ARRAY)
    used, aside = np.flatnonzero(cells), np.flatnonzero(sides)
    header["indices"] = [*used.tolist(), *(aside + cells.size).tolist()]
    header[COUNTS_ARRAY] = [*cells[used].tolist(), *sides[aside].tolist()]
    listed = {name: array.tolist() for name, [array] in arrays.items()}
    for name in listed:
        if name.endswith("sample_scores"):  # as text, since JSON has neither NaN nor infinity
            listed[name] = [x if math.isfinite(x) else str(x) for x in listed[name]]
    return header | listed


def from_dict(stored: Mapping[str, Any]) -> Tally:
    def fetch(name: str, length: int, dtype: np.dtype[Any]) -> HostArray:
        try:
            if name == COUNTS_ARRAY:
                return _scattered(stored["indices"], stored[COUNTS_ARRAY], np.zeros(length, dtype))
            array = np.array(stored[name], dtype).reshape(length)
            if dtype.kind != "f" and array.tolist() != stored[name]:
                raise ValueError(f"{name} must be integers")
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"the stored counts are damaged ({error})") from None
        return array

    return decode(stored, fetch)


def _scattered(indices: Any, values: Any, counts: HostArray) -> HostArray:
    used = np.array(indices or np.zeros(0, int)).astype(np.intp, casting="safe")
    values = np.array(values or np.zeros(0, int)).astype(counts.dtype, casting="safe")
    if used.shape != values.shape or (used < 0).any() or np.unique(used).size < used.size:
        raise ValueError("indices and counts do not pair up")
    counts[used] = values
    return counts


def _write(tally: Tally, file: IO[bytes], is_compressed: bool = True) -> None:
    fields, arrays = encode(tally)
    header = json.dumps(fields, allow_nan=False).encode()
    header += b" " * (_WITNESS_BYTES - len(json.dumps(fields["witness"])))
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"the names take more than the limit of {MAX_HEADER_BYTES:,} bytes")
    method = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(header)
        for name, parts in arrays.items():
            with archive.open(f"{name}.bin", "w", force_zip64=parts[0].nbytes > 2**30) as member:
                for part in parts:
                    raw = np.ascontiguousarray(part, part.dtype.newbyteorder("<")).view(np.uint8)
                    for start in range(0, raw.size, _CHUNK_BYTES):
                        member.write(raw[start : start + _CHUNK_BYTES].data)


def _read(file: IO[bytes]) -> Tally:
    try:
        with zipfile.ZipFile(file) as archive:
            return decode(_read_header(archive), lambda *wanted: _read_array(archive, *wanted))
    except FormatError:
        raise
    except (*_DAMAGE, OSError, ValueError, OverflowError, struct.error, lzma.LZMAError) as error:
        raise FormatError(f"it is cut off or damaged, or is not a cmcore file ({error})") from None


def _read_header(archive: zipfile.ZipFile) -> Any:
    if _HEADER not in archive.namelist():
        raise FormatError("it is a zip archive, but not a cmcore file")
    size = archive.getinfo(_HEADER).file_size
    if size > MAX_HEADER_BYTES:
        raise FormatError(f"its header is larger than the limit of {MAX_HEADER_BYTES:,} bytes")
    with archive.open(_HEADER) as member:
        return json.loads(member.read(size + 1))


def _read_array(
    archive: zipfile.ZipFile, name: str, length: int, dtype: np.dtype[Any]
) -> HostArray:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if (size := sizes.get(f"{name}.bin")) != (expected := length * dtype.itemsize):
        raise FormatError(
            f"it holds {size or 0:,} bytes of {name}, but its options call for {expected:,}"
        )
    array = np.empty(length, dtype.newbyteorder("<"))
    raw = array.view(np.uint8)
    with archive.open(f"{name}.bin") as member:
        for start in range(0, raw.size, _CHUNK_BYTES):
            chunk = member.read(_CHUNK_BYTES)
            if len(chunk) < min(_CHUNK_BYTES, raw.size - start):
                raise EOFError("the counts end early")
            raw[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
    return array.astype(dtype, copy=False)

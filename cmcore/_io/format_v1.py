"""Version 1 of the stored form: a spec, and every counter. See docs/file-format.md."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.errors import FormatError
from cmcore._model.presets import spec_from_text
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, check_total, empty_tally, no_witness, tally_dtype

_COUNTS = "counts.bin"
_CHUNK_BYTES = 2**24


def to_dict(tally: Tally) -> dict[str, Any]:
    used = np.flatnonzero(tally.counts)
    return header(tally) | {"indices": used.tolist(), "counts": tally.counts[used].tolist()}


def from_dict(stored: Mapping[str, Any]) -> Tally:
    spec, witness = _parse_header(stored)
    counts = empty_tally(spec).counts
    try:
        used = np.array(stored["indices"] or np.zeros(0, int)).astype(np.intp, casting="safe")
        values = np.array(stored["counts"] or np.zeros(0, int)).astype(counts.dtype, casting="safe")
        if used.shape != values.shape or (used < 0).any() or np.unique(used).size < used.size:
            raise ValueError("indices and counts do not pair up")
        counts[used] = values
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"the stored counts are damaged ({error})") from None
    return _verified(Tally(spec, counts, witness))


def header(tally: Tally) -> dict[str, Any]:
    return {
        "options": json.loads(tally.spec.text),
        "witness": [None if value == -np.inf else value for value in tally.witness.tolist()],
    }


def _parse_header(stored: Mapping[str, Any]) -> tuple[Spec, Array]:
    try:
        spec = spec_from_text(json.dumps(stored["options"]))
        witness = np.array([-np.inf if v is None else v for v in stored["witness"]], np.float64)
        return spec, witness.reshape(no_witness().shape)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the stored options cannot be used: {error}") from None


def write_members(tally: Tally, archive: zipfile.ZipFile) -> None:
    counts = np.ascontiguousarray(tally.counts, _stored_dtype(tally.spec)).view(np.uint8)
    with archive.open(_COUNTS, "w", force_zip64=counts.size > 2**30) as member:
        for start in range(0, counts.size, _CHUNK_BYTES):
            member.write(counts[start : start + _CHUNK_BYTES].data)


def read_members(stored_header: Mapping[str, Any], archive: zipfile.ZipFile) -> Tally:
    spec, witness = _parse_header(stored_header)
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if sizes.get(_COUNTS) != 8 * spec.bins:
        raise FormatError(
            f"it holds {sizes.get(_COUNTS, 0):,} bytes of counts, but its options call for "
            f"{8 * spec.bins:,}"
        )
    counts = np.empty(spec.bins, _stored_dtype(spec))
    raw = counts.view(np.uint8)
    with archive.open(_COUNTS) as member:
        for start in range(0, raw.size, _CHUNK_BYTES):
            chunk = member.read(_CHUNK_BYTES)
            if len(chunk) < min(_CHUNK_BYTES, raw.size - start):
                raise EOFError("the counts end early")
            raw[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
    return _verified(Tally(spec, counts.astype(tally_dtype(spec), copy=False), witness))


def _stored_dtype(spec: Spec) -> str:
    return "<f8" if spec.weighted else "<i8"


def _verified(tally: Tally) -> Tally:
    if not 0 <= tally.counts.min() <= tally.counts.max() < np.inf:
        raise FormatError("some stored counts are negative or not finite")
    try:
        if not tally.spec.weighted:
            check_total(tally.cells)
    except OverflowError as error:
        raise FormatError(str(error)) from None
    return tally

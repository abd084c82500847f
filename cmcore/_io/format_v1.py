"""Version 1 of the stored form: a spec, and every counter. See docs/file-format.md."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.errors import FormatError
from cmcore._model.presets import spec_from_text
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, check_total, empty_tally, no_witness

_COUNTS = "counts.bin"
_CHUNK_BYTES = 2**22


def to_dict(tally: Tally) -> dict[str, Any]:
    cells, sides = tally.counts[: tally.spec.cells], tally.sides
    used, aside = np.flatnonzero(cells), np.flatnonzero(sides)
    return header(tally) | {
        "indices": [*used.tolist(), *(aside + cells.size).tolist()],
        "counts": [*cells[used].tolist(), *sides[aside].tolist()],
    }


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
    parts = [tally.counts[: tally.spec.cells], tally.sides]
    write_array(archive, _COUNTS, parts, _stored_dtype(tally.spec))


def write_array(archive: zipfile.ZipFile, name: str, parts: Sequence[Array], dtype: str) -> None:
    with archive.open(name, "w", force_zip64=parts[0].nbytes > 2**30) as member:
        for part in parts:
            raw = np.ascontiguousarray(part, dtype).view(np.uint8)
            for start in range(0, raw.size, _CHUNK_BYTES):
                member.write(raw[start : start + _CHUNK_BYTES].data)


def read_members(stored_header: Mapping[str, Any], archive: zipfile.ZipFile) -> Tally:
    spec, witness = _parse_header(stored_header)
    counts = read_array(archive, _COUNTS, spec.bins, _stored_dtype(spec))
    return _verified(Tally(spec, counts, witness))


def read_array(archive: zipfile.ZipFile, name: str, length: int, dtype: str) -> Array:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if sizes.get(name) != (expected := length * np.dtype(dtype).itemsize):
        raise FormatError(
            f"it holds {sizes.get(name, 0):,} bytes of {name.partition('.')[0]}, but its options "
            f"call for {expected:,}"
        )
    array = np.empty(length, dtype)
    raw = array.view(np.uint8)
    with archive.open(name) as member:
        for start in range(0, raw.size, _CHUNK_BYTES):
            chunk = member.read(_CHUNK_BYTES)
            if len(chunk) < min(_CHUNK_BYTES, raw.size - start):
                raise EOFError("the counts end early")
            raw[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _stored_dtype(spec: Spec) -> str:
    return "<f8" if spec.weighted else "<i8"


def _verified(tally: Tally) -> Tally:
    if not 0 <= tally.counts.min() <= tally.counts.max() < np.inf:
        raise FormatError("some stored counts are negative or not finite")
    try:
        if not tally.spec.weighted:
            check_total(tally.counts[: tally.spec.cells])
    except OverflowError as error:
        raise FormatError(str(error)) from None
    return tally

"""What the codec gives, as a zip archive or as a dict of plain values."""

from __future__ import annotations

import io
import json
import lzma
import math
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from cmcore._io.atomic import COUNTS_FILE, replacing
from cmcore._io.codec import COUNTS, decode, encode
from cmcore._model.arrays import HostArray
from cmcore._model.errors import FormatError
from cmcore._model.messages import file_named
from cmcore._model.options import FilePath
from cmcore._model.tally import Tally

MAX_HEADER_BYTES = 2**27
_HEADER = "header.json"
_CHUNK_BYTES = 2**22
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def save(tally: Tally, path: FilePath) -> None:
    with replacing(path, COUNTS_FILE) as file:
        _write(tally, file)


def load(path: FilePath) -> Tally:
    with Path(path).open("rb") as file:
        try:
            return _read(file)
        except FormatError as error:
            raise FormatError("cannot load " + file_named(path) + f": {error}") from None


def to_bytes(tally: Tally) -> bytes:
    buffer = io.BytesIO()
    _write(tally, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Tally:
    return _read(io.BytesIO(data))


def to_dict(tally: Tally) -> dict[str, Any]:
    header, arrays = encode(tally)
    cells, sides = arrays.pop(COUNTS)
    used, aside = np.flatnonzero(cells), np.flatnonzero(sides)
    header["indices"] = [*used.tolist(), *(aside + cells.size).tolist()]
    header[COUNTS] = [*cells[used].tolist(), *sides[aside].tolist()]
    listed = {name: array.tolist() for name, [array] in arrays.items()}
    for name in listed:
        if name.endswith("sample_scores"):  # as text, since JSON has neither NaN nor infinity
            listed[name] = [x if math.isfinite(x) else str(x) for x in listed[name]]
    return header | listed


def from_dict(stored: Mapping[str, Any]) -> Tally:
    def fetch(name: str, length: int, dtype: np.dtype[Any]) -> HostArray:
        try:
            if name == COUNTS:
                return _scattered(stored["indices"], stored[COUNTS], np.zeros(length, dtype))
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


def _write(tally: Tally, file: IO[bytes]) -> None:
    fields, arrays = encode(tally)
    header = json.dumps(fields, allow_nan=False).encode()
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"the names take more than the limit of {MAX_HEADER_BYTES:,} bytes")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(header)
        for name, parts in arrays.items():
            with archive.open(f"{name}.bin", "w", force_zip64=parts[0].nbytes > 2**30) as member:
                for part in parts:
                    raw = np.ascontiguousarray(part, part.dtype.newbyteorder("<")).view(np.uint8)
                    for start in range(0, raw.size, _CHUNK_BYTES):
                        member.write(raw[start : start + _CHUNK_BYTES].data)


def _read(file: IO[bytes]) -> Tally:
    start = file.read(4)
    if len(start) < 4:
        raise FormatError("the file is empty or cut off")
    if start != b"PK\x03\x04":
        raise FormatError("it is not a cmcore file")
    try:
        with zipfile.ZipFile(file) as archive:
            return decode(_read_header(archive), lambda *wanted: _read_array(archive, *wanted))
    except FormatError:
        raise
    except (*_DAMAGE, OSError, ValueError, OverflowError, struct.error, lzma.LZMAError) as error:
        raise FormatError(f"the file is cut off or damaged ({error})") from None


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

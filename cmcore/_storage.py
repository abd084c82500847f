"""The stored form of counts, described in docs/file-format.md. Loading runs no code."""

from __future__ import annotations

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from cmcore._arrays import Array
from cmcore._spec import Spec, spec_from_text
from cmcore._state import Tally, check_total, empty_tally, no_witness, tally_dtype

FORMAT = "cmcore"
VERSION = 1
MAX_HEADER_BYTES = 2**27
_HEADER, _COUNTS = "header.json", "counts.bin"
_CHUNK_BYTES = 2**24
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


class FormatError(ValueError):
    """Stored counts are damaged, foreign, too large, or from a newer cmcore."""

    __module__ = "cmcore"


def save(tally: Tally, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    draft = target.with_name(f".cmcore-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            _write(tally, file)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Tally:
    with Path(path).open("rb") as file:
        try:
            return _read(file)
        except FormatError as error:
            raise FormatError(f"cannot load {path}: {error}") from None


def to_bytes(tally: Tally) -> bytes:
    buffer = io.BytesIO()
    _write(tally, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Tally:
    return _read(io.BytesIO(data))


def to_dict(tally: Tally) -> dict[str, Any]:
    used = np.flatnonzero(tally.counts)
    return _header(tally) | {"indices": used.tolist(), "counts": tally.counts[used].tolist()}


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


def _header(tally: Tally) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "options": json.loads(tally.spec.text),
        "witness": [None if value == -np.inf else value for value in tally.witness.tolist()],
    }


def _parse_header(header: Any) -> tuple[Spec, Array]:
    if not isinstance(header, Mapping) or header.get("format") != FORMAT:
        raise FormatError("these are not counts that cmcore stored")
    version = header.get("version")
    if type(version) is int and version > VERSION:
        raise FormatError(
            f"the format is version {version}, which is newer than this cmcore's {VERSION}; "
            "upgrade cmcore"
        )
    try:
        if version != VERSION:
            raise ValueError(f"version {version!r}")
        spec = spec_from_text(json.dumps(header["options"]))
        witness = np.array([-np.inf if v is None else v for v in header["witness"]], np.float64)
        return spec, witness.reshape(no_witness().shape)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the stored options cannot be used: {error}") from None


def _write(tally: Tally, file: IO[bytes]) -> None:
    header = json.dumps(_header(tally), allow_nan=False).encode()
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"the names take more than the limit of {MAX_HEADER_BYTES:,} bytes")
    counts = np.ascontiguousarray(tally.counts, _stored_dtype(tally.spec)).view(np.uint8)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(header)
        with archive.open(_COUNTS, "w", force_zip64=counts.size > 2**30) as member:
            for start in range(0, counts.size, _CHUNK_BYTES):
                member.write(counts[start : start + _CHUNK_BYTES].data)


def _read(file: IO[bytes]) -> Tally:
    start = file.read(4)
    if len(start) < 4:
        raise FormatError("the file is empty or cut off")
    if start != b"PK\x03\x04":
        raise FormatError("it is not a cmcore file")
    try:
        with zipfile.ZipFile(file) as archive:
            return _read_archive(archive)
    except (*_DAMAGE, OSError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise FormatError(f"the file is cut off or damaged ({error})") from None


def _read_archive(archive: zipfile.ZipFile) -> Tally:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if _HEADER not in sizes:
        raise FormatError("it is a zip archive, but not a cmcore file")
    if sizes[_HEADER] > MAX_HEADER_BYTES:
        raise FormatError(f"its header is larger than the limit of {MAX_HEADER_BYTES:,} bytes")
    with archive.open(_HEADER) as member:
        spec, witness = _parse_header(json.loads(member.read(sizes[_HEADER] + 1)))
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

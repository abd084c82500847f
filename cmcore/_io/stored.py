"""Counts as files, bytes and dicts. A header names the version, whose codec does the rest."""

from __future__ import annotations

import io
import json
import lzma
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, Protocol, cast

from cmcore._io import format_v1, format_v2
from cmcore._io.atomic import replacing
from cmcore._model.errors import FormatError
from cmcore._model.options import FilePath
from cmcore._model.spec import LATER_OPTIONS, Spec
from cmcore._model.state import Tally

FORMAT = "cmcore"
MAX_HEADER_BYTES = 2**27
_HEADER = "header.json"
_FIRST_KINDS = ("matrix", "multilabel", "sweep")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


class Codec(Protocol):
    """Reading runs no code from the file."""

    def header(self, tally: Tally) -> dict[str, Any]: ...
    def write_members(self, tally: Tally, archive: zipfile.ZipFile) -> None: ...
    def read_members(self, stored_header: Mapping[str, Any], archive: zipfile.ZipFile) -> Tally: ...
    def to_dict(self, tally: Tally) -> dict[str, Any]: ...
    def from_dict(self, stored: Mapping[str, Any]) -> Tally: ...


_CODECS: dict[int, Codec] = {1: format_v1, 2: format_v2}


def _version_for(spec: Spec) -> int:
    """The oldest that holds it, so that older releases open what they can."""
    has_later_options = LATER_OPTIONS.keys() & json.loads(spec.text).keys()
    sets = [spec.classes, spec.reported, spec.groups or spec.classes]
    has_fractions = spec.ignore.reals or not all(classes.is_whole for classes in sets)
    is_larger = spec.is_sparse or len(spec.cuts or ()) > 2**20
    return (
        2 if has_later_options or has_fractions or is_larger or spec.kind not in _FIRST_KINDS else 1
    )


def save(tally: Tally, path: FilePath) -> None:
    with replacing(path) as file:
        _write(tally, file)


def load(path: FilePath) -> Tally:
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
    version = _version_for(tally.spec)
    return {"format": FORMAT, "version": version, **_CODECS[version].to_dict(tally)}


def from_dict(stored: Mapping[str, Any]) -> Tally:
    return _checked_version(_codec_for(stored).from_dict(stored), stored)


def _codec_for(header: Any) -> Codec:
    if not isinstance(header, Mapping) or header.get("format") != FORMAT:
        raise FormatError("these are not counts that cmcore stored")
    version = header.get("version")
    if type(version) is int and abs(version) > 10**9:
        raise FormatError("the stored version is damaged")
    if type(version) is int and version > max(_CODECS):
        raise FormatError(
            f"the format is version {version}, which is newer than this cmcore's {max(_CODECS)}; "
            "upgrade cmcore"
        )
    if version not in tuple(_CODECS):
        raise FormatError(f"the stored options cannot be used: version {version!r}")
    return _CODECS[cast(int, version)]


def _write(tally: Tally, file: IO[bytes]) -> None:
    version = _version_for(tally.spec)
    fields = {"format": FORMAT, "version": version, **_CODECS[version].header(tally)}
    header = json.dumps(fields, allow_nan=False).encode()
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"the names take more than the limit of {MAX_HEADER_BYTES:,} bytes")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(header)
        _CODECS[version].write_members(tally, archive)


def _read(file: IO[bytes]) -> Tally:
    start = file.read(4)
    if len(start) < 4:
        raise FormatError("the file is empty or cut off")
    if start != b"PK\x03\x04":
        raise FormatError("it is not a cmcore file")
    try:
        with zipfile.ZipFile(file) as archive:
            return _read_archive(archive)
    except FormatError:
        raise
    except (*_DAMAGE, OSError, ValueError, OverflowError, struct.error, lzma.LZMAError) as error:
        raise FormatError(f"the file is cut off or damaged ({error})") from None


def _read_archive(archive: zipfile.ZipFile) -> Tally:
    if _HEADER not in archive.namelist():
        raise FormatError("it is a zip archive, but not a cmcore file")
    size = archive.getinfo(_HEADER).file_size
    if size > MAX_HEADER_BYTES:
        raise FormatError(f"its header is larger than the limit of {MAX_HEADER_BYTES:,} bytes")
    with archive.open(_HEADER) as member:
        header = json.loads(member.read(size + 1))
    return _checked_version(_codec_for(header).read_members(header, archive), header)


def _checked_version(tally: Tally, header: Mapping[str, Any]) -> Tally:
    if header["version"] == 1 and (tally.spec.is_sparse or tally.spec.keeps_samples):
        raise FormatError("the stored options cannot be used: version 1 has no such counts")
    return tally

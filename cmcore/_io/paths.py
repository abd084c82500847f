"""Finds the files that paths and patterns name, and unpacks them."""

from __future__ import annotations

import glob
import importlib
import os
import shutil
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from cmcore._model.options import FilePath

_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_UNPACKERS[".zst"] = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


def extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f'reading files needs {name}; install the extra "files"') from error


def find_files(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    """A name that exists is never a pattern. A folder stands for its files.

    A file that is named several times is listed once.
    """
    found: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
        name = os.path.expanduser(os.fspath(given))
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        files = [file for match in matches for file in _files_in(Path(match))]
        if not files:
            raise FileNotFoundError(f"there is no file {name}")
        for file in files:
            found.setdefault(file.resolve(), file)
    if not found:
        raise ValueError("no file was given")
    return list(found.values())


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    return [file for entry in entries for file in _files_in(entry)]


def format_of(path: Path) -> str:
    """Its suffix, under that of any compression."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    return next((s for s in reversed(suffixes) if s not in (*_UNPACKERS, ".zip")), "")


def folder_keys(path: Path) -> dict[str, str | None]:
    """What folders such as site=north say of every row below them."""
    pairs = [name.split("=", 1) for name in path.absolute().parent.parts if "=" in name]
    nothing = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == nothing else unquote(value) for key, value in pairs}


def unpacked(path: Path, folder: Path) -> Path:
    """A plain file that can be read more than once: this one, or a copy in `folder`."""
    suffix = path.suffix.lower()
    if suffix not in (*_UNPACKERS, ".zip"):
        return path if path.is_file() else copied(path.open("rb"), folder / f"pipe{suffix}")
    module = zipfile if suffix == ".zip" else extra(_UNPACKERS[suffix])
    try:
        if suffix != ".zip":
            return copied(module.open(path), folder / f"unpacked{format_of(path)}")
        with zipfile.ZipFile(path) as archive:
            members = [
                n
                for n in archive.namelist()
                if not n.endswith("/") and not n.startswith("__MACOSX")
            ]
            if len(members) == 1:
                return copied(
                    archive.open(members[0]), folder / f"unpacked{Path(members[0]).suffix}"
                )
    except Exception as error:  # each library has errors of its own
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"it is cut off or damaged ({error})") from None
    raise ValueError(f"it holds {len(members)} files, not one; unpack it first")


def copied(stream: IO[bytes], path: Path) -> Path:
    with stream, path.open("wb") as file:
        shutil.copyfileobj(stream, file, 2**20)
    return path

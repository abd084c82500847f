"""Finds the files that paths and patterns name, and unpacks those that the engine cannot."""

from __future__ import annotations

import bz2
import contextlib
import glob
import gzip
import lzma
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from cmcore._model.options import FilePath

_STREAMED = (".gz", ".zst")  # by DuckDB, for text
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
BINARY_FORMATS = (".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def find_files(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    """A name that exists is never a pattern. A folder stands for its files."""
    found: list[Path] = []
    for given in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
        name = os.path.expanduser(os.fspath(given))
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        files = [file for match in matches for file in _files_in(Path(match))]
        if not files:
            raise FileNotFoundError(f"there is no file {name}")
        found += dict.fromkeys(files)
    if not found:
        raise ValueError("no file was given")
    return found


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    return [file for entry in entries for file in _files_in(entry)]


def format_of(path: Path) -> str:
    """Its suffix, under that of any compression."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    return next((s for s in reversed(suffixes) if s not in (*_STREAMED, *_OPENERS, ".zip")), "")


@contextlib.contextmanager
def readable(path: Path) -> Iterator[Path]:
    """A file that can be read more than once, and is at most compressed as DuckDB can stream."""
    suffix = path.suffix.lower()
    is_streamed = path.suffix in _STREAMED and format_of(path) not in BINARY_FORMATS
    try:
        with contextlib.ExitStack() as stack:
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                member = _only_member(path, archive)
                path = stack.enter_context(copied(archive.open(member), Path(member).suffix))
            elif suffix in _OPENERS and not is_streamed:
                path = stack.enter_context(copied(_OPENERS[suffix](path), format_of(path)))
            elif not path.is_file():  # a pipe
                path = stack.enter_context(copied(path.open("rb"), suffix))
            yield path
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise ValueError(f"it is cut off or damaged ({error})") from None


def _only_member(path: Path, archive: zipfile.ZipFile) -> str:
    members = [
        n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise ValueError(f"it holds {len(members)} files, not one; unpack it first")
    return members[0]


@contextlib.contextmanager
def copied(stream: IO[bytes], suffix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
        path = Path(folder, f"data{suffix}")
        with stream, path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield path

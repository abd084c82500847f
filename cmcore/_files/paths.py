"""Finds the files that paths and patterns name, and opens them as bytes, text or fields."""

from __future__ import annotations

import codecs
import contextlib
import glob
import importlib
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from cmcore._core.errors import FileRow, Hint, InputError, unreadable
from cmcore._core.options import FilePath

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_FIELD = re.compile(r"[^ \t\n]+")  # other kinds of space can be words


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
    return next((s for s in reversed(suffixes) if s not in _COMPRESSED), "")


def folder_keys(path: Path) -> dict[str, str | None]:
    """What folders such as site=north say of every row below them."""
    pairs = [name.split("=", 1) for name in path.absolute().parent.parts if "=" in name]
    nothing = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == nothing else unquote(value) for key, value in pairs}


def unpacked(path: Path, folder: Path) -> Path:
    """A plain file that can be read more than once: this one, or a copy in `folder`."""
    suffix = path.suffix.lower()
    if suffix not in _COMPRESSED:
        return path if path.is_file() else copied(path.open("rb"), folder / f"pipe{suffix}")
    xopen = extra("xopen").xopen
    try:
        if suffix != ".zip":
            return copied(xopen(path, "rb", threads=0), folder / f"unpacked{format_of(path)}")
        with zipfile.ZipFile(path) as archive:
            names = [x for x in archive.namelist() if not re.search("^__MACOSX|/$", x)]
            if len(names) == 1:
                return copied(archive.open(names[0]), folder / f"unpacked{Path(names[0]).suffix}")
    except Exception as error:  # each library has errors of its own
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"it is cut off or damaged ({error})") from None
    raise ValueError(f"it holds {len(names)} files, not one; unpack it first")


def copied(stream: IO[bytes], path: Path) -> Path:
    with stream, path.open("wb") as file:
        shutil.copyfileobj(stream, file, 2**20)
    return path


class FileOptions(NamedTuple):
    encoding: str = "utf-8"
    sheet: str | None = None


@contextlib.contextmanager
def opened_as_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """In the user's encoding, and with every line ending alike."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def file_options(encoding: str, sheet: str | None) -> FileOptions:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Python has no text encoding {encoding!r}") from None
    return FileOptions(codecs.lookup(encoding).name, sheet)


def wrong_encoding(encoding: str) -> InputError:
    return InputError(
        f"it is not in {encoding}; give the encoding that it has",
        Hint(", such as {} for Western Windows", 'encoding="cp1252"', "cp1252"),
        Hint(", or {} for Excel's Unicode text", 'encoding="utf-16"', "utf-16"),
        ". A file that is no text needs its suffix, such as .parquet or .xlsx",
    )


def numbered_fields(
    path: Path, encoding: str, name: Path | None = None
) -> Iterator[tuple[int, list[str]]]:
    try:
        with opened_as_text(path, encoding) as file:
            yield from enumerate(map(_FIELD.findall, file), 1)
    except ValueError as error:
        raise unreadable(name or path, error) from None


def bad_line(path: Any, number: int, *cause: str | Hint) -> InputError:
    return FileRow(path, number, f"line {number}").error(*cause)

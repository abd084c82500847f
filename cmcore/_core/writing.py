"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from cmcore._core.options import FilePath


class FileType(NamedTuple):
    noun: str
    suffixes: tuple[str, ...]
    start: bytes | None = None  # a pattern for how cmcore's own files of this type begin


COUNTS_FILE = FileType("saved counts", (".cmcore",), rb"PK\x03\x04.{26}header\.json")
PAGE = FileType("a web page", (".html", ".htm"), rb"<!DOCTYPE html>")
TABLE = FileType("a table", (".csv",), rb"\xef\xbb\xbf(class|label|group|metric|slice|figure),")


def check_replaceable(path: FilePath, written: FileType) -> None:
    """Raises if the path holds another type of file, which a slip of the hand would destroy."""
    path = Path(path)
    if not path.is_file() or path.resolve().suffix.lower() in written.suffixes:
        return
    with path.open("rb") as file:
        start = file.read(64)
    if start and not (written.start and re.match(written.start, start, re.DOTALL)):
        raise FileExistsError(
            errno.EEXIST,
            f"it exists and is not {written.noun}; give another path, or remove it",
            os.fspath(path),
        )


@contextlib.contextmanager
def replacing(path: FilePath, written: FileType) -> Iterator[IO[bytes]]:
    """A draft beside `path`, which takes its place once the block has ended well.

    A pipe or a device is written to instead, all at the end.
    """
    try:
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        if mode is not None and not (mode & 0o222 and os.access(path, os.W_OK)):
            raise PermissionError(errno.EACCES, "it is write-protected")
        check_replaceable(path, written)
        with _draft(path, mode) if mode is None or stat.S_ISREG(mode) else _stream(path) as file:
            yield file
    except OSError as error:
        cause = "nothing reads from it" if error.errno == errno.ENXIO else error.strerror or error
        raise type(error)(error.errno, f"cannot save: {cause}", os.fspath(path)) from None


@contextlib.contextmanager
def _draft(path: FilePath, mode: int | None) -> Iterator[IO[bytes]]:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"there is no folder {target.parent}")
    draft = target.with_name(f".cmcore-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if mode is not None:
                draft.chmod(stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _stream(path: FilePath) -> Iterator[IO[bytes]]:
    buffer = io.BytesIO()
    yield buffer
    with open(os.open(path, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)), "wb") as file:
        if hasattr(os, "O_NONBLOCK"):  # which only kept it from waiting for a reader
            os.set_blocking(file.fileno(), True)
        file.write(buffer.getvalue())

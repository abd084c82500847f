"""Text files whose lines are fields between spaces or tabs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cmcore._io.tables.source import opened_as_text
from cmcore._model.errors import InputError
from cmcore._model.messages import file_named, message_of, row_named

_FIELD = re.compile(r"[^ \t\n]+")  # other kinds of space can be words


def numbered_fields(
    path: Path, encoding: str, name: Path | None = None
) -> Iterator[tuple[int, list[str]]]:
    try:
        with opened_as_text(path, encoding) as file:
            yield from enumerate(map(_FIELD.findall, file), 1)
    except ValueError as error:
        raise InputError(
            "cannot read " + file_named(name or path) + ": " + message_of(error)
        ) from None


def bad_line(path: Any, number: int, cause: str) -> InputError:
    return InputError(file_named(path) + ", " + row_named(number, f"line {number}") + ": " + cause)

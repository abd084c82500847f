"""cmcore's own exceptions and warnings."""

from __future__ import annotations

import sys
import warnings
from typing import Any, NamedTuple, TypeAlias

from cmcore._core.pickling import exported_from

_OURS = ("cmcore", "cmcore_backends", "contextlib")


class Hint:
    """A clause of an error that names an option. The command words that as its own flag.

    For example `Hint("; give {}", "ignore_index=255", 255)`, where the values are the flag's.
    """

    def __init__(self, clause: str, words: str, *values: object, in_python: bool = True) -> None:
        self.clause, self.values = clause, values
        self.option = words.partition("=")[0]
        self._text = clause.format(words) if in_python else ""

    def __str__(self) -> str:
        return self._text


Parts: TypeAlias = list[str | Hint]  # of a message


@exported_from("cmcore")
class InputError(ValueError):
    """Data or a file cannot be counted as it is. A field that does not apply is None.

    Attributes:
        option: the name of the first option that the message points to.
        file: the path of the file that holds the fault.
        row: the number of its row, line, image or sentence, as the message gives it.
    """

    def __init__(self, *parts: str | Hint, file: Any = None, row: int | None = None) -> None:
        super().__init__("".join(map(str, parts)))
        self.option = next((x.option for x in parts if isinstance(x, Hint)), None)
        self.file, self.row, self._parts = file, row, list(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the hints, so that a pickle names no private class."""
        return type(self), self.args, {n: x for n, x in vars(self).items() if n != "_parts"}


@exported_from("cmcore")
class InvalidLabelError(InputError):
    """Some samples had a label outside the classes, a NaN score or an unusable weight."""


@exported_from("cmcore")
class FormatError(InputError):
    """Stored counts are damaged, foreign, too large, or from a newer cmcore."""


@exported_from("cmcore")
class CmcoreWarning(UserWarning):
    """The input is very probably a mistake, an interval is unsure, or a slow path is taken."""


class FileRow(NamedTuple):
    """Where a fault is."""

    file: Any
    row: int | None
    words: str  # such as "line 3"

    def error(self, *cause: str | Hint, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{self.file}, {self.words}: ", *cause, file=self.file, row=self.row)


def parts_of(error: BaseException) -> Parts:
    return error._parts if isinstance(error, InputError) else [str(error) or type(error).__name__]


def unreadable(path: Any, cause: Exception) -> InputError:
    row = getattr(cause, "row", None)
    return InputError(f"cannot read {path}: ", *parts_of(cause), file=path, row=row)


def warn(message: str, category: type[Warning] = CmcoreWarning) -> None:
    """At the line that called cmcore, however deep in it this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)

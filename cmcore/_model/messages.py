"""Messages that know which option, file and row they name, so that the command can word them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple


class Mention(NamedTuple):
    field: Literal["option", "file", "row"]
    value: Any  # the option's name, the file's path or the row's number
    words: str  # for someone who writes Python
    setting: tuple[object, ...] = ()  # what the option would be set to
    clause: str = "{}"  # around the words; it makes no sense without them


class Message(str):
    """Join messages and texts with `+`. An f-string would keep only the words."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Message:
        flat = tuple(x for part in parts for x in getattr(part, "parts", [part]))
        words = (x if isinstance(x, str) else x.words and x.clause.format(x.words) for x in flat)
        new = super().__new__(cls, "".join(words))
        new.parts = flat
        return new

    def __add__(self, other: str) -> Message:
        return Message(self, other)

    def __radd__(self, other: str) -> Message:
        return Message(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str.__str__(self),)

    def first(self, field: str) -> Any:
        found = (x.value for x in self.parts if isinstance(x, Mention) and x.field == field)
        return next(found, None)

    def worded(self, word: Callable[[Mention], str | None]) -> str:
        """With other words for what it mentions. None leaves that clause out."""

        def said(part: str | Mention) -> str:
            if isinstance(part, str):
                return part
            return "" if (words := word(part)) is None else part.clause.format(words)

        return "".join(map(said, self.parts))


def advice(clause: str, words: str, *setting: object) -> Message:
    """As in `advice("; give {}", "ignore_index=255", 255)`. `clause` must be cmcore's own text."""
    return Message(Mention("option", words.partition("=")[0], words, setting, clause))


def advice_for_command(clause: str, option: str) -> Message:
    """For a flag that Python's calls do not have, whose messages leave it out."""
    return Message(Mention("option", option, "", (), clause))


def file_named(path: object) -> Message:
    return Message(Mention("file", path, str(path)))


def row_named(number: int, words: str) -> Message:
    return Message(Mention("row", number, words))


def message_of(error: BaseException) -> Message:
    said = error.args[0] if error.args else None
    return said if isinstance(said, Message) else Message(str(error) or type(error).__name__)

"""What the text of a file's cell stands for as a label."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence, Set
from typing import Any

from cmcore._model.errors import warn
from cmcore._model.labels import number_in

_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|-?inf(inity)?|#.*", re.IGNORECASE)


def label_reader(texts: Set[str | None], names: Sequence[str]) -> Callable[[str | None], Any]:
    """From the texts of columns that share their labels. A number is one however it is written."""
    spelt = {text for text in texts if text is not None and text not in names}
    plain = {str(number_in(text)) if number_in(text) is not None else text for text in spelt}
    if {x.lower() for x in plain} <= _TRUTHS.keys() and len(plain) > len(
        {_TRUTHS[x.lower()] for x in plain}
    ):
        return lambda text: (
            text if text not in spelt else _TRUTHS.get(str(text).lower(), number_in(str(text)))
        )

    words = {text for text in spelt if number_in(text.strip()) is None}
    if words and len(words) < len(spelt) and all(map(_NO_NUMBER.fullmatch, words)):
        warn(
            f"{min(words)!r} stands among numbers and is read as a label; only an empty cell is "
            f"missing"
        )

    def read(text: str | None) -> Any:
        number = None if text not in spelt else number_in(str(text).strip())
        if number is None:
            return text
        return str(number) if str(number) in names else number

    return read

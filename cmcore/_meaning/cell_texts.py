"""What a file's cell stands for as a label.

A cell is empty, or its text follows a letter for its type: u for none, as in CSV, s for a string,
n for a number, and j for a list or an object in JSON.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from cmcore._meaning.identity import truth_of
from cmcore._model.classes import Classes
from cmcore._model.errors import warn
from cmcore._model.labels import label_or_none, number_in
from cmcore._model.messages import advice

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|-?inf(inity)?|#.*", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!)")
_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]""")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|all", re.IGNORECASE)


def label_reader(
    cells: Collection[str], given: Classes | None, texts: Iterable[str] = ()
) -> Callable[[str], Any]:
    """From the cells that say what the classes are. `texts` stay texts, as the user has them so.

    A number is one however it is written, but typed strings are numbers only if all are integers.
    """
    names = {*((given and given.names) or ()), *texts}
    strings = [cell[1:] for cell in cells if cell[:1] == "s"]
    are_numbers = (given is not None and not given.names) or all(map(_INTEGER.fullmatch, strings))
    loose = {x[1:] for x in cells if x[:1] in ("u", "n") or (x[:1] == "s" and are_numbers)} - names
    truths = {text: truth_of(text.strip()) for text in loose} if len(loose) < 20 else {"": None}
    spellings = {number_in(text) if number_in(text) is not None else text for text in truths}
    are_truths = None not in truths.values() and (
        len(spellings) > len(set(truths.values())) or (given is not None and not given.names)
    )
    _warn_of_strays({x[1:] for x in cells if x[:1] == "u"} - names)

    def read(cell: str) -> Any:
        kind, text = cell[:1], cell[1:]
        if not cell or text in names or (kind == "s" and not are_numbers):
            return text or None
        if are_truths and (truth := truth_of(text.strip())) is not None:
            return truth
        if kind == "n":
            number = int(text) if text.lstrip("-").isdecimal() else label_or_none(float(text))
        elif (number := number_in(text.strip())) is None:
            return text
        return str(number) if str(number) in names else number

    return read


def _warn_of_strays(texts: set[str]) -> None:
    words = {text.strip() for text in texts if number_in(text.strip()) is None}
    is_among_numbers = 0 < len(words) < min(len(texts), 4)
    if is_among_numbers and all(map(_TOTAL.fullmatch, words)):
        warn(
            f"{min(words)!r} stands among numbers and is read as a label; if that row holds "
            "totals, drop it"
        )
    elif is_among_numbers and all(map(_NO_NUMBER.fullmatch, words)):
        warn(
            f"{min(words)!r} stands among numbers and is read as a label; only an empty cell "
            "is missing"
        )
    elif listed := sorted(filter(_LIST.fullmatch, words)):
        warn(
            f"{listed[0][:60]!r} is read as one label"
            + advice("; for lists of tags give {}", "multilabel=True")
        )
    elif errors := sorted(filter(_SHEET_ERROR.fullmatch, words)):
        warn(
            f"{errors[0]!r} is a spreadsheet's error, and is read as a label; only an empty "
            "cell is missing"
        )

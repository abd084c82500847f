"""What a file's cell stands for as a label.

A cell is empty, or its text follows a letter for its type: u for none, as in CSV, s for a string,
n for a number, and j for a list or an object in JSON.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from cmcore._meaning.identity import missing_among, truth_of
from cmcore._model.classes import Classes
from cmcore._model.errors import InputError
from cmcore._model.labels import label_or_none, number_in
from cmcore._model.messages import advice

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]""")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|all", re.IGNORECASE)


def label_reader(
    cells: Collection[str], given: Classes | None, texts: Iterable[str] = ()
) -> Callable[[str], Any]:
    """From the cells that say what the classes are. `texts` stay texts, as the user has them so.

    A number is one however it is written, but typed strings are numbers only if all are integers.
    """
    names = {*((given and given.names) or ()), *texts}
    missing = missing_among({cell[1:] for cell in cells if cell}) - names
    cells = [cell for cell in cells if cell[1:] not in missing]
    strings = [cell[1:] for cell in cells if cell[:1] == "s"]
    are_numbers = (given is not None and not given.names) or all(map(_INTEGER.fullmatch, strings))
    loose = {x[1:] for x in cells if x[:1] in ("u", "n") or (x[:1] == "s" and are_numbers)} - names
    truths = {text: truth_of(text.strip()) for text in loose} if len(loose) < 20 else {"": None}
    spellings = {number_in(text) if number_in(text) is not None else text for text in truths}
    are_truths = None not in truths.values() and (
        len(spellings) > len(set(truths.values())) or (given is not None and not given.names)
    )

    def read(cell: str) -> Any:
        kind, text = cell[:1], cell[1:]
        if text in missing:
            return None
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


def check_are_classes(cells: Collection[str]) -> None:
    """For the cells in which classes are to be found."""
    texts = {cell[1:].strip() for cell in cells if cell[:1] == "u"}
    words = {text for text in texts if number_in(text) is None}
    if_meant = advice(", and if it is a class, give {}", "labels=[...]")
    if 0 < len(words) < len(texts) and all(map(_TOTAL.fullmatch, words)):
        raise InputError(
            f"{min(words)!r} stands among numbered classes; if its row holds totals, drop it"
            + if_meant
        )
    if listed := sorted(filter(_LIST.fullmatch, words)):
        raise InputError(
            f"{listed[0][:60]!r} is a list, not one label"
            + advice("; for lists of tags give {}", "multilabel=True")
            + if_meant
        )

"""What a file's cell stands for: in SQL as a label, an id or a score, and then as a class.

A label's cell is empty, or its text follows a letter for its type: u for none, as in CSV, s for a
string, n for a number, and j for a list or an object in JSON.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from cmcore._core.classes import Classes, label_or_none, missing_among, number_in, truth_of
from cmcore._core.errors import Hint, InputError
from cmcore._files.source import Cell, Source

_NO_SCORE = r"|n/?a|<na>|null|none|missing|[-.?]|#.*"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]""")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|all", re.IGNORECASE)
UNCLEAR_COMMA = re.compile(r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+\s*")


class Rewrite(NamedTuple):
    """From an answer to a label."""

    pattern: str | None
    replacements: Mapping[str, str]


class Wanted(NamedTuple):
    name: str
    form: Literal["label", "score", "id"] = "label"
    threshold: float | None = None  # of scores: only the side matters, so distinct rows stay few
    checks_range: bool = False  # with a threshold: whether scores outside 0 to 1 must show too
    among: tuple[str, ...] = ()  # if any, its cell is empty unless it holds one of these
    rewrite: Rewrite | None = None
    indicators: tuple[str, ...] = ()  # columns of 0 and 1, whose names are its labels
    is_multilabel: bool = False  # whether several of those may be 1

    @property
    def columns(self) -> tuple[str, ...]:
        return self.indicators or (self.name,)


def soundness_sql(score: str) -> str:
    """0 for any number. NaN and NULL stay."""
    return f"CASE WHEN NOT isnan({score}) THEN 0 ELSE {score} END"


def label_sql(cell: Cell, source: Source) -> str:
    """Its text after a letter for its type, or nothing if it is empty."""
    if cell.form == "ready":
        return cell.sql
    text, kind = cell.as_text(), f"'{cell.form[0]}'"
    text = f"trim({text})" if source.is_padded else text
    if source.has_decimal_commas:
        text = rf"regexp_replace({text}, '^(-?\d+),(\d\d?|\d{{4,}})$', '\1.\2')"
    if cell.form == "json":
        first = f"left({cell.sql}::VARCHAR, 1)"
        kind = (
            f"CASE WHEN {first} = '\"' THEN 's' WHEN {first} IN ('[', "
            f"'{{') THEN 'j' WHEN {first} IN ('t', 'f') THEN 'u' ELSE 'n' END"
        )
    return f"CASE WHEN trim({text}) <> '' THEN {kind} || {text} ELSE '' END"


def id_sql(cell: Cell, source: Source) -> str:
    """A float that is a whole number is that number."""
    if cell.form == "ready":
        return cell.sql
    return rf"substr(regexp_replace({label_sql(cell, source)}, '^(n-?\d+)\.0$', '\1'), 2)"


def score_sql(wanted: Wanted, cell: Cell, source: Source) -> str:
    """A double: NaN if the cell says that it is missing, and NULL if it holds no clear number."""
    if cell.form == "ready":
        return cell.sql
    if cell.form == "number":
        score = f"coalesce({cell.sql}::DOUBLE, 'nan')"
    else:
        text = cell.as_text()
        is_clear = rf"NOT regexp_matches({text}, '^\s*[-+]?[1-9]\d?\d?,\d\d\d\s*$')"
        is_clear = "true" if source.has_decimal_commas else is_clear
        is_absent = f"regexp_full_match(lower(coalesce(trim({text}), '')), '{_NO_SCORE}')"
        score = (
            f"coalesce(TRY_CAST({text} AS DOUBLE), CASE WHEN {is_absent} THEN 'nan'::DOUBLE "
            f"WHEN {is_clear} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END)"
        )
    if wanted.threshold is None:
        return score
    is_flagged = f"{score} >= '{wanted.threshold!r}'::DOUBLE"
    sides = f"WHEN {is_flagged} THEN 'inf' WHEN {score} IS NOT NULL THEN '-inf'"
    if wanted.checks_range:
        sides = f"WHEN {score} NOT BETWEEN 0 AND 1 THEN 'inf' ELSE ({is_flagged})::DOUBLE"
    return f"CASE WHEN isnan({score}) THEN 'nan'::DOUBLE {sides} END"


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
    if_meant = Hint(", and if it is a class, give {}", "labels=[...]")
    if 0 < len(words) < len(texts) and all(map(_TOTAL.fullmatch, words)):
        raise InputError(
            f"{min(words)!r} stands among numbered classes; if its row holds totals, drop it",
            if_meant,
        )
    if listed := sorted(filter(_LIST.fullmatch, words)):
        raise InputError(
            f"{listed[0][:60]!r} is a list, not one label",
            Hint("; for lists of tags give {}", "multilabel=True"),
            if_meant,
        )

"""The SQL that reads a cell as a label, an id or a score."""

from __future__ import annotations

from typing import Literal, NamedTuple

from cmcore._io.tables.source import Cell, Source

_NO_SCORE = r"|n/?a|<na>|null|none|missing|[-.?]|#.*"


class Wanted(NamedTuple):
    name: str
    form: Literal["label", "score", "id"] = "label"
    threshold: float | None = None  # of scores: only the side matters, so distinct rows stay few
    checks_range: bool = False  # with a threshold: whether scores outside 0 to 1 must show too


def soundness_sql(score: str) -> str:
    """0 for any number. NaN and NULL stay."""
    return f"CASE WHEN NOT isnan({score}) THEN 0 ELSE {score} END"


def _text(cell: Cell) -> str:
    return f"({cell.sql} ->> '$')" if cell.form == "json" else f"{cell.sql}::VARCHAR"


def label_sql(cell: Cell, source: Source) -> str:
    """Its text after a letter for its type, or nothing if it is empty."""
    if cell.form == "ready":
        return cell.sql
    text, kind = _text(cell), f"'{cell.form[0]}'"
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
        text = _text(cell)
        is_clear = (
            "true"
            if source.has_decimal_commas
            else rf"NOT regexp_matches({text}, '^\s*[-+]?[1-9]\d?\d?,\d\d\d\s*$')"
        )
        score = (
            f"coalesce(TRY_CAST({text} AS DOUBLE), CASE WHEN "
            f"regexp_full_match(lower(coalesce(trim({text}), '')), '{_NO_SCORE}') THEN "
            "'nan'::DOUBLE "
            f"WHEN {is_clear} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END)"
        )
    if wanted.threshold is None:
        return score
    is_flagged = f"{score} >= '{wanted.threshold!r}'::DOUBLE"
    sides = f"WHEN {is_flagged} THEN 'inf' WHEN {score} IS NOT NULL THEN '-inf'"
    if wanted.checks_range:
        sides = f"WHEN {score} NOT BETWEEN 0 AND 1 THEN 'inf' ELSE ({is_flagged})::DOUBLE"
    return f"CASE WHEN isnan({score}) THEN 'nan'::DOUBLE {sides} END"

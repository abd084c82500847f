"""Cells that are worked out from a file's own: filters, extracted answers and one-hot columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cmcore._core.errors import Hint, InputError
from cmcore._core.options import one_or_several
from cmcore._files.cells import Rewrite, Wanted
from cmcore._files.source import Cell, Engine


def filters(where: Mapping[str, Any] | None) -> dict[str, Wanted]:
    if not isinstance(where or {}, Mapping):
        raise TypeError(f'where is a dict such as {{"split": "test"}}, not {where!r}')
    found = {}
    for number, (name, given) in enumerate((where or {}).items()):
        if not (values := tuple(map(_written, one_or_several(given)))):
            raise ValueError(f"where lists no value for {name!r}")
        found[f"where {number}"] = Wanted(name, among=values)
    return found


def rewrite_of(pattern: str | None, replacements: Mapping[Any, Any] | None) -> Rewrite | None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise InputError(Hint("{}", "extract="), f" takes a regular expression: {error}") from None
    if not isinstance(replacements or {}, Mapping):
        raise TypeError(f'map is a dict such as {{"a": "A"}}, not {replacements!r}')
    written = {_written(old): _written(new) for old, new in (replacements or {}).items()}
    return Rewrite(pattern, written) if pattern or written else None


def _written(value: Any) -> str:
    return "" if value is None else str(value)


def derived_cell(wanted: Wanted, cells: Sequence[Cell], engine: Engine) -> Cell:
    """From the cells of its `columns`."""
    if wanted.indicators:
        return _of_indicators(wanted, cells, engine)
    [cell] = cells
    if wanted.among:
        return _if_among(cell, wanted.among, engine)
    return cell if wanted.rewrite is None else _rewritten(cell, wanted.rewrite, engine)


def _if_among(cell: Cell, values: Sequence[str], engine: Engine) -> Cell:
    """1.0 is 1, and true is True."""

    def spelt(text: str) -> str:
        whole = rf"regexp_replace(trim({text}), '^(-?\d+)\.0+$', '\1')"
        return f"CASE WHEN lower({whole}) IN ('true', 'false') THEN lower({whole}) ELSE {whole} END"

    listed = ", ".join(spelt(f"{engine.bind(x)}::VARCHAR") for x in values)
    is_among = f"coalesce({spelt(cell.as_text())}, '') IN ({listed})"
    return Cell(f"CASE WHEN {is_among} THEN 'yes' END", "untyped")


def _rewritten(cell: Cell, rewrite: Rewrite, engine: Engine) -> Cell:
    """An answer that the pattern does not find, or that is not listed, stays as it is."""
    text = cell.as_text()
    if rewrite.pattern:
        pattern, group = engine.bind(rewrite.pattern), min(re.compile(rewrite.pattern).groups, 1)
        text = f"coalesce(nullif(regexp_extract({text}, {pattern}, {group}), ''), {text})"
    if rewrite.replacements:
        old = engine.bind(list(rewrite.replacements))
        new = engine.bind(list(rewrite.replacements.values()))
        text = f"coalesce(list_extract({new}, list_position({old}, trim({text}))), {text})"
    return Cell(text, "string" if cell.form in ("string", "json") else "untyped")


def _of_indicators(wanted: Wanted, cells: Sequence[Cell], engine: Engine) -> Cell:
    """A row of anything but 0 and 1, or of classes without a single 1, has no label."""
    texts = [f"lower(trim({cell.as_text()}))" for cell in cells]
    flags = [
        rf"CASE WHEN regexp_full_match({x}, '1(\.0*)?|true') THEN true "
        rf"WHEN regexp_full_match({x}, '0(\.0*)?|false') THEN false END"
        for x in texts
    ]
    row, names = f"[{', '.join(flags)}]", engine.bind(list(wanted.indicators))
    is_sound = f"list_count({row}) = {len(cells)}"
    labels = f"list_where({names}, {row})"
    if wanted.is_multilabel:
        return Cell(f"CASE WHEN {is_sound} THEN to_json({labels}) END", "json")
    return Cell(
        f"CASE WHEN {is_sound} THEN CASE WHEN len({labels}) = 1 THEN {labels}[1] END END", "untyped"
    )

"""From the arguments of `read` to the tables that they ask for."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import Options
from cmcore._core.options import check_choice, one_or_several
from cmcore._core.spec import IGNORED, SIDE_COUNTERS, matrix_spec
from cmcore._core.tally import Tally
from cmcore._files.batches import given_classes
from cmcore._files.cells import Wanted
from cmcore._files.derived import filters, rewrite_of
from cmcore._files.joined import Join, JoinedTables, Unpaired
from cmcore._files.paths import file_options, find_files
from cmcore._files.tables import Tables


class ReadingOptions(NamedTuple):
    """The options of `read` that say how files are read."""

    encoding: str = "utf-8"
    sheet: str | None = None
    truth: Any = None
    on: str | Sequence[str] | None = None
    skip_unpaired: Unpaired = None
    where: Mapping[str, Any] | None = None
    extract: str | None = None
    map: Mapping[Any, Any] | None = None


@contextlib.contextmanager
def open_files(
    path: Any, roles: Mapping[str, Any], options: Options, reading: ReadingOptions
) -> Iterator[Tables]:
    """Each role has a column's name, several, or None. One-hot columns give `options` labels."""
    wanted = _wanted(roles, options, reading)
    if wanted["true"].indicators and given_classes(options) is None:
        options["labels"] = list(wanted["true"].indicators)
    paths = find_files(path)
    with contextlib.closing(_tables(paths, wanted, options, reading)) as tables:
        if "score" not in wanted or not (items := _items_of_scores(tables)):
            yield tables
            return
    del wanted["score"]
    with contextlib.closing(_tables(paths, wanted | items, options, reading)) as tables:
        yield tables


def _wanted(
    roles: Mapping[str, Any], options: Options, reading: ReadingOptions
) -> dict[str, Wanted]:
    wanted, rewrite = dict[str, Wanted](), rewrite_of(reading.extract, reading.map)
    for role, given in roles.items():
        names = [] if given is None and role != "true" else one_or_several(given)
        if not all(isinstance(name, str) for name in names) or (given is not None and not names):
            raise TypeError("columns are given by their names, as text")
        if len(names) > 1 and role in ("count", "id"):
            raise TypeError(f"{role} is the name of one column")
        like = Wanted("", {"id": "id", "score": "score"}.get(role, "label"))  # type: ignore[arg-type]
        if role == "pred" and options.get("threshold") is not None:
            like = Wanted("", "score") if roles.get("id") else _at_threshold(options)
        if role in ("pred", "score"):
            like = like._replace(rewrite=rewrite)
        if role == "true" and len(names) > 1:
            is_multilabel = bool(options.get("multilabel"))
            like, names = (
                Wanted("", indicators=tuple(names), is_multilabel=is_multilabel),
                names[:1],
            )
        for number, name in enumerate(names):
            wanted[f"{role} {number}" if len(names) > 1 else role] = like._replace(name=name)
    if "id" in wanted and "count" in wanted:
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")
    return wanted | filters(reading.where)


def _tables(
    paths: list[Path], wanted: Mapping[str, Wanted], options: Options, reading: ReadingOptions
) -> Tables:
    given = file_options(reading.encoding, reading.sheet)
    check_choice("skip_unpaired", reading.skip_unpaired, (None, "answers", "truth", "both"))
    if reading.truth is None:
        if reading.on is not None or reading.skip_unpaired is not None:
            raise InputError("rows are paired only with another file", Hint("; give {}", "truth="))
        return Tables(paths, wanted, given)
    keys, on = find_files(reading.truth), one_or_several(reading.on or "id")
    if any(x.samefile(y) for x in paths for y in keys):
        raise InputError("one file is given as both the predictions and the truth")
    join = Join(keys, on, options.get("catch_all") is not None, reading.skip_unpaired)
    return JoinedTables(paths, wanted, given, join)


def _items_of_scores(tables: Tables) -> dict[str, Wanted]:
    """If a cell holds the scores of all classes: a role for each, and one for any surplus."""
    text, like = tables.first_text("score"), tables.wanted["score"]
    if text.startswith("{") and text.endswith("}"):
        keys = re.findall(r'"((?:[^"\\]|\\.)*)"\s*:', text)
        return {f"score {n}": like._replace(name=f"{like.name}.{x}") for n, x in enumerate(keys)}
    size = len(re.findall(r"[^\s,\[\]]+", text)) if text.startswith("[") else 0
    items = {f"score {n}": like._replace(name=f"{like.name}.{n}") for n in range(size)}
    return items and items | {"score_surplus": Wanted(f"{like.name}.{size}")}


def with_left_out(tally: Tally, tables: Tables) -> Tally:
    """Rows that were filtered out, or had no partner, count as ignored. It works in place."""
    entries = tally.spec.tables if tally.spec.is_multilabel else 1
    tally.counts[IGNORED - SIDE_COUNTERS] += tables.left_out * entries
    return tally


def _at_threshold(options: Options) -> Wanted:
    spec = matrix_spec(2, threshold=options["threshold"], score_type=options.get("score_type"))
    [threshold] = spec.score_thresholds or ()
    return Wanted("", "score", threshold, spec.checks_range)

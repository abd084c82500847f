"""Parquet, JSON and workbooks, whose values have types."""

from __future__ import annotations

import csv
import itertools
import json
import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cmcore._core.errors import FileRow, Hint, InputError
from cmcore._files.paths import extra
from cmcore._files.source import (
    MOST_TITLE_ROWS,
    Cell,
    Source,
    as_pointer,
    columns_named,
    find_header,
    has_all,
)

_NUMBERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_LONGEST_RECORD = 2**24
_SAMPLED, _DEEPEST, _MOST_ITEMS = 1000, 8, 4  # where names are looked for: rows, levels, list items

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Parquet(Source):
    def open(self, wanted: Sequence[str]) -> None:
        path = self.engine.bind_path(self.path)
        self.table = f"read_parquet({path}, hive_partitioning = false)"
        self._types = [row[1] for row in self.engine.rows(f"DESCRIBE SELECT * FROM {self.table}")]
        # DuckDB renames columns that differ only in case.
        schema = self.engine.rows(f"SELECT name, num_children FROM parquet_schema({path})")
        self.names = list(_children(iter(schema), 1, is_root=True))
        self._nested: list[tuple[int, str]] = []
        for place, kind in enumerate(self._types):
            if "STRUCT" in kind or "MAP" in kind:
                found = self.engine.rows(
                    f"SELECT to_json(#{place + 1}) FROM {self.table} LIMIT {_SAMPLED}"
                )
                fields = _fields([json.loads(x or "null") for (x,) in found], self.names[place], "")
                fields = {name: x for name, x in fields.items() if name not in self.names}
                self.names = [*self.names, *fields]
                self._nested += [(place, pointer) for pointer in fields.values()]

    def cell(self, place: int) -> Cell:
        if place >= len(self._types):
            place, pointer = self._nested[place - len(self._types)]
            return Cell(f"json_extract(to_json(#{place + 1}), {self.engine.bind(pointer)})", "json")
        kind, column = self._types[place], f"#{place + 1}"
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            return Cell(f"to_json({column})", "json")
        if _NUMBERS.fullmatch(kind):
            return Cell(column, "number")
        return Cell(column, "string" if kind == "VARCHAR" else "untyped")


def _children(schema: Iterator[Any], count: int, is_root: bool = False) -> Iterator[str]:
    """The schema lists each field before its own."""
    for _ in range(count):
        name, children = next(schema)
        own = list(_children(schema, children or 0))
        yield from own if is_root else [name]


def _fields(values: list[Any], name: str | None, pointer: str, depth: int = 0) -> dict[str, str]:
    """The dotted name and the JSON pointer of all that lies in some values, the outermost first."""
    inner: dict[str, list[Any]] = {}
    for value in values if depth < _DEEPEST else ():
        if isinstance(value, list) and any(isinstance(x, dict) for x in value[:1]):
            value = dict(enumerate(value[:_MOST_ITEMS]))
        for key, x in value.items() if isinstance(value, dict) else ():
            inner.setdefault(str(key), []).append(x)
    dotted = {key: key if name is None else f"{name}.{key}" for key in inner}
    found = {dotted[key]: f"{pointer}/{as_pointer(key)}" for key in inner}
    for key, own in inner.items():
        for below, x in _fields(
            own, dotted[key], f"{pointer}/{as_pointer(key)}", depth + 1
        ).items():
            found.setdefault(below, x)
    return found


class Json(Source):
    def open(self, wanted: Sequence[str]) -> None:
        self._pointers: dict[str, str] = {}  # of the wanted fields, and what stands for each in SQL
        path = self.engine.folder / "text.json"
        with self.text() as file, path.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(file, copy)
        self._is_lines = is_lines = self.path.suffix.lower() != ".json"
        self._records = self._reading(path, is_lines)
        found = self.engine.rows(f"SELECT json FROM {self._records} LIMIT {_SAMPLED}")
        self._check_records(_SAMPLED)
        sample = [json.loads(text) for (text,) in found]
        if len(sample) == 1 and not is_lines and (records := _as_records(found[0][0], wanted)):
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
            self._records, sample = self._reading(path, is_lines=True), records[:_SAMPLED]
        self._fields = _fields(sample, None, "")
        self.names = list(self._fields)

    def _reading(self, path: Path, is_lines: bool) -> str:
        """A line that is no JSON gives NULL."""
        layout = "'newline_delimited', ignore_errors = true" if is_lines else "'auto'"
        return (
            f"read_json_objects({self.engine.bind_path(path)}, format = {layout}, "
            f"maximum_object_size = {_LONGEST_RECORD}, hive_partitioning = false)"
        )

    def cell(self, place: int) -> Cell:
        pointer = self._fields[self.names[place]]
        self._pointers.setdefault(pointer, self.engine.bind(pointer))
        wanted = ", ".join(self._pointers.values())
        self.table = f"(SELECT json_extract(json, [{wanted}]) AS v FROM {self._records})"
        return Cell(f"v[{list(self._pointers).index(pointer) + 1}]", "json")

    def check(self, rows: int, has_empty_rows: bool) -> None:
        if has_empty_rows:
            self._check_records(rows)

    def _check_records(self, most: int) -> None:
        numbered = f"SELECT json, row_number() OVER () AS n FROM {self._records} LIMIT {most}"
        is_odd = "json IS NULL OR ltrim(json) NOT LIKE '{%'"
        if odd := self.engine.rows(f"SELECT n, json FROM ({numbered}) WHERE {is_odd} LIMIT 1"):
            [[number, text]] = odd
            noun, cause = "record", "a record must be an object with named fields"
            if self._is_lines:  # of which DuckDB passes over the blank ones
                with self.text() as file:
                    filled = (line for line, text in enumerate(file, 1) if text.strip())
                    noun, number = "line", next(itertools.islice(filled, number - 1, None))
            cause = "it is not JSON" if text is None else cause
            raise InputError(f"{noun} {number:,}: {cause}", row=number)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return found


def _as_records(text: str, wanted: Sequence[str]) -> list[dict[str, Any]]:
    """From one object that holds a whole table: by id, or in any of the ways that pandas has."""
    whole = json.loads(text, object_pairs_hook=_without_repeats)
    data = whole.get("data")
    if isinstance(data, list) and "columns" in whole:
        return [dict(zip(whole["columns"], row, strict=True)) for row in data]
    if isinstance(data, list) and "schema" in whole:
        return data
    if (
        not any(
            columns_named(x, list(whole)) for name in wanted for x in (name, name.partition(".")[0])
        )
        and wanted
    ):
        return [
            {"id": key} | (x if isinstance(x, dict) else {"label": x}) for key, x in whole.items()
        ]
    columns = {n: dict(enumerate(x)) if isinstance(x, list) else x for n, x in whole.items()}
    columns = {name: x for name, x in columns.items() if isinstance(x, dict)}
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    return [{name: column.get(row) for name, column in columns.items()} for row in rows]


class Workbook(Source):
    numbering = "number"

    def open(self, wanted: Sequence[str]) -> None:
        sheets = sheets_of(self.path, self.options.sheet)
        heads = {
            name: list(itertools.islice(rows_of(x), MOST_TITLE_ROWS)) for name, x in sheets.items()
        }
        fitting = [
            name for name, head in heads.items() if wanted and any(has_all(wanted, x) for x in head)
        ]
        if len(fitting) > 1:
            raise InputError(
                f"its sheets {fitting} all have these columns", Hint("; give {}", "sheet=")
            )
        self._name = fitting[0] if fitting else max(sheets, key=lambda name: sheets[name].height)
        header = find_header(heads[self._name], wanted)
        self.names = heads[self._name][header] if heads[self._name] else []
        path = self.engine.folder / "sheet.csv"
        with_errors = _rows_with_errors(self.path, self._name)
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = itertools.islice(enumerate(rows_of(sheets[self._name]), 1), header + 1, None)
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(
                [*row, n] for n, row in rows if "".join(row).strip() or n in with_errors
            )
        columns = {f"f{i}": "VARCHAR" for i in range(len(self.names))} | {"number": "BIGINT"}
        layout = "auto_detect = false, header = false, new_line = '\\n', hive_partitioning = false"
        fields = f"quote = '\"', escape = '\"', columns = {self.engine.bind(columns)}"
        self.table = f"read_csv({self.engine.bind_path(path)}, {layout}, {fields})"

    def place(self, path: Path, number: Any) -> FileRow:
        return FileRow(path, number, f"row {number:,} of sheet {self._name!r}")


def sheets_of(path: Path, wanted: str | None) -> dict[str, Any]:
    calamine = extra("python_calamine")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            if wanted not in (None, *book.sheet_names):
                raise ValueError(f"it has no sheet {wanted!r}; its sheets are {book.sheet_names}")
            return {x: book.get_sheet_by_name(x) for x in book.sheet_names if wanted in (None, x)}
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook that can be read ({error})") from None


def rows_of(sheet: Any) -> Iterator[list[str]]:
    for row in sheet.iter_rows() if sheet.height else ():
        yield [
            x if type(x) is str else str(x).removesuffix(".0").removesuffix(" 00:00:00")
            for x in row
        ]


def _rows_with_errors(path: Path, sheet: str) -> set[int]:
    """calamine gives a cell such as #N/A as an empty one."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return set()
    with zipfile.ZipFile(path) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{x}"))
            for x in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(x.attrib for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = re.findall(rb'c r="[A-Z]+(\d+)"[^>]* t="e"', content) if b't="e"' in content else ()
    return set(map(int, cells))

"""Parquet and JSON, whose values have types."""

from __future__ import annotations

import codecs
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cmcore._io.tables.engine import EngineError
from cmcore._io.tables.source import Cell, Source
from cmcore._model.messages import row_named

_NUMBERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_LONGEST_RECORD = 2**24
_SAMPLED, _DEEPEST, _MOST_ITEMS = 1000, 8, 4  # where names are looked for: rows, levels, list items


class Parquet(Source):
    def open(self, wanted: Sequence[str]) -> None:
        path = self.engine.bind_path(self.path)
        self.table = f"read_parquet({path}, hive_partitioning = false)"
        try:
            self._types = [
                row[1] for row in self.engine.rows(f"DESCRIBE SELECT * FROM {self.table}")
            ]
            # DuckDB renames columns that differ only in case.
            schema = self.engine.rows(f"SELECT name, num_children FROM parquet_schema({path})")
        except EngineError as error:
            self.mend(error)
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
        return Cell(
            column,
            "number" if _NUMBERS.fullmatch(kind) else "string" if kind == "VARCHAR" else "untyped",
        )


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
        is_nest = isinstance(value, list) and any(isinstance(x, dict) for x in value[:1])
        items = (
            enumerate(value[:_MOST_ITEMS])
            if is_nest
            else value.items()
            if isinstance(value, dict)
            else ()
        )
        for key, x in items:
            inner.setdefault(str(key), []).append(x)
    dotted = {key: key if name is None else f"{name}.{key}" for key in inner}
    found = {dotted[key]: f"{pointer}/{_escaped(key)}" for key in inner}
    for key, own in inner.items():
        for below, x in _fields(own, dotted[key], f"{pointer}/{_escaped(key)}", depth + 1).items():
            found.setdefault(below, x)
    return found


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


class Json(Source):
    def open(self, wanted: Sequence[str]) -> None:
        self._is_lines, self._is_copy, self._pointers = (
            self.path.suffix.lower() != ".json",
            False,
            list[str](),
        )
        self._bound: dict[str, int] = {}
        with self.path.open("rb") as file:
            is_marked = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8  # DuckDB finds no rows
        if self.is_utf_8 and not is_marked:
            self._use(self.path)
        else:
            self._copy()
        while True:
            try:
                found = self.engine.rows(f"SELECT json FROM {self._records} LIMIT {_SAMPLED}")
                sample = [json.loads(text) for (text,) in found]
                break
            except EngineError as error:
                self.mend(error)
        if len(found) == 1 and not self._is_lines and (records := self._as_records()):
            path, self._is_lines = self.engine.folder / "records.jsonl", True
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
            sample = records[:_SAMPLED]
            self._use(path)
        self._fields = _fields([x for x in sample if isinstance(x, dict)], None, "")
        self.names = list(self._fields)

    def _use(self, path: Path) -> None:
        self._path, layout = path, "newline_delimited" if self._is_lines else "auto"
        self._records = (
            f"read_json_objects({self.engine.bind_path(path)}, format = '{layout}', "
            f"maximum_object_size = {_LONGEST_RECORD}, hive_partitioning = false)"
        )
        values = f"json_extract(json, [{', '.join(self._pointers)}])"
        self.table = (
            "(SELECT CASE WHEN ltrim(json) LIKE "
            f"'{{%' THEN {values} ELSE error('a record is no object') END "
            f"AS v FROM {self._records})"
        )

    def _copy(self) -> None:
        path, self._is_copy = self.engine.folder / "text.json", True
        with self.text() as file, path.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(file, copy)
        self._use(path)

    def _as_records(self) -> list[dict[str, Any]] | None:
        """From one object that holds a whole table, in any of the ways that pandas has."""
        whole = json.loads(self.engine.rows(f"SELECT json FROM {self._records}")[0][0])
        if not isinstance(whole, dict):
            return None
        if isinstance(data := whole.get("data"), list) and whole.keys() & {"columns", "schema"}:
            return (
                [dict(zip(whole["columns"], row, strict=True)) for row in data]
                if "columns" in whole
                else data
            )
        columns = {n: dict(enumerate(x)) if isinstance(x, list) else x for n, x in whole.items()}
        columns = {name: x for name, x in columns.items() if isinstance(x, dict)}
        rows = dict.fromkeys(row for column in columns.values() for row in column)
        return [{name: column.get(row) for name, column in columns.items()} for row in rows]

    def cell(self, place: int) -> Cell:
        pointer = self._fields[self.names[place]]
        if not (bound := self._bound.get(pointer)):
            self._pointers.append(self.engine.bind(pointer))
            bound = self._bound[pointer] = len(self._pointers)
            self._use(self._path)
        return Cell(f"v[{bound}]", "json")

    def mend(self, error: EngineError) -> None:
        if "maximum_object_size" in str(error):
            raise ValueError(f"a record is longer than the limit of {_LONGEST_RECORD:,} bytes")
        if not self._is_copy:  # which names a wrong encoding
            return self._copy()
        with self.text() as file:  # DuckDB's own line numbers may be one off
            for number, line in enumerate(file if self._is_lines else (), 1):
                try:
                    if line.strip() and not isinstance(json.loads(line), dict):
                        raise ValueError("a record must be an object with named fields")
                except ValueError as fault:
                    cause = f"it is not JSON ({fault.msg})" if hasattr(fault, "msg") else str(fault)
                    raise ValueError(row_named(number, f"line {number}") + ": " + cause) from None
        return super().mend(EngineError(re.sub(r' in file ".*?"', "", str(error))))

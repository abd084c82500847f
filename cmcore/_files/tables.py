"""The wanted columns of users' files, as arrays: of distinct rows with their counts, or of each."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.errors import FileRow, InputError, unreadable
from cmcore._core.progress import showing_progress
from cmcore._core.samples import TEXT
from cmcore._engine.host_values import Codebook, Coded
from cmcore._files.cells import Wanted, id_sql, label_sql, score_sql, soundness_sql
from cmcore._files.delimited import Delimited
from cmcore._files.derived import derived_cell
from cmcore._files.paths import FileOptions, folder_keys, format_of, unpacked
from cmcore._files.source import Cell, Engine, Source
from cmcore._files.typed import WORKBOOKS, Json, Parquet, Workbook

HEAD_ROWS = 20_000
_MOST_DISTINCT_SHARE = 0.98  # of the head's scores, which half a million distinct ones give
_FORMATS: dict[str, type[Source]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Json),
    **dict.fromkeys(WORKBOOKS, Workbook),
}


class FileRows(NamedTuple):
    """Labels are `Coded`, as `cells.py` reads them."""

    columns: dict[str, Any]  # by role
    counts: HostArray
    files: HostArray
    is_unreadable: dict[str, HostArray]  # where a score is text that is no number


class Tables:
    """Some files as one table in DuckDB, with a column for each role that is wanted."""

    def __init__(
        self,
        paths: Sequence[Path],
        wanted: Mapping[str, Wanted],
        options: FileOptions,
        engine: Engine | None = None,
        table: str = "found",
    ) -> None:
        self.paths, self.wanted, self.options = paths, wanted, options
        self.engine, self.table = engine or Engine(), table
        self._open: tuple[int, Source] | None = None
        self._names = [f"c{number}" for number in range(len(wanted))]
        self._are_distinct = all(x.form != "id" for x in wanted.values())
        # A distinct row holds its scores as a list, and in their column only their soundness.
        # Slices need each score beside its own row.
        self._listed = {
            role: self.column(role)
            for role, x in wanted.items()
            if x.form == "score"
            and x.threshold is None
            and self._are_distinct
            and not self.roles("by")
        }
        self._scores_repeat = True
        self.left_out = 0  # rows that were filtered out, or that had no partner

    def close(self) -> None:
        self.engine.close()

    @contextlib.contextmanager
    def source(self, file: int) -> Iterator[Source]:
        path = self.paths[file]
        try:
            if self._open is None or self._open[0] != file:
                self._open = file, self._opened(file)
            yield self._open[1]
        except ValueError as error:
            if getattr(error, "file", None) is not None:
                raise
            raise unreadable(path, error) from None

    def _opened(self, file: int) -> Source:
        path, names = self.paths[file], [name for x in self.wanted.values() for name in x.columns]
        plain = unpacked(path, self.engine.folder)
        form = _FORMATS.get(format_of(plain), Delimited)
        source = form(self.engine, plain, names, folder_keys(path), self.options)
        cells = iter(source.cells)
        source.cells = [
            derived_cell(x, [next(cells) for _ in x.columns], self.engine)
            for x in self.wanted.values()
        ]
        return source

    def first_text(self, role: str) -> str:
        """The first cell of a column that is not empty, unless the column holds only numbers."""
        with self.source(0) as source:
            cell = source.cells[list(self.wanted).index(role)]
            cells = f"SELECT trim({cell.text or cell.as_text()}) AS x FROM {source.table}"
            if cell.form == "number":
                return ""
            found = self.engine.rows(f"SELECT x FROM ({cells}) WHERE x <> '' LIMIT 1")
        return found[0][0] if found else ""

    @property
    def _is_wanted(self) -> str:
        """Whether a loaded row passes the filters."""
        return " AND ".join(f"{self.column(x)} <> ''" for x in self.roles("where")) or "true"

    def roles(self, kind: str) -> list[str]:
        """Such as "group", or "group 0" and "group 1"."""
        return [role for role in self.wanted if role.partition(" ")[0] == kind]

    def head(self) -> FileRows | None:
        """Of the first rows of the first file, if it is so large that a look at them pays."""
        with self.source(0) as source:
            if source.size > limits.LARGE_FILE:
                self.engine.rows(
                    f"CREATE OR REPLACE TABLE head AS {self._query(source, 0, limit=HEAD_ROWS)}"
                )
                if self._listed:  # counting each distinct score pays only if there are few
                    [[share]] = self.engine.rows("SELECT sum(len(repeats)) / sum(n) FROM head")
                    self._scores_repeat = (share or 0) < _MOST_DISTINCT_SHARE
                return self._fetch(f"head WHERE {self._is_wanted}")
        return None

    def read_as_numbers(self, role: str) -> None:
        """Which is quicker than as labels, if they are many."""
        with self.source(0) as source:
            if source.cells[list(self.wanted).index(role)].form != "ready":
                self.wanted = {**self.wanted, role: self.wanted[role]._replace(form="score")}

    def load(self) -> tuple[int, int]:
        """Reads all files. Gives the number of rows, and that of those which `fetch` would give."""
        with showing_progress("Reading", len(self.paths)) as show:
            for file in range(len(self.paths)):
                self.engine.show_share_done = lambda share: show(file + share)  # noqa: B023
                with self.source(file) as source:
                    self._load_part(source, file)
                if file == 0:
                    self.engine.rows(f"ALTER TABLE part RENAME TO {self.table}")
                else:
                    self.engine.rows(f"INSERT INTO {self.table} FROM part")
        self.engine.show_share_done = lambda share: None
        [[rows, size]] = self.engine.rows(f"SELECT coalesce(sum(n), 0), count(*) FROM {self.table}")
        if not rows:
            others = ", nor have the other files" if len(self.paths) > 1 else ""
            raise InputError(
                f"{self.paths[0]} has no rows{others}, so there are no samples", file=self.paths[0]
            )
        if self.roles("where"):
            rows, size = self._filter(rows)
        self._size = size
        return rows, size

    def _filter(self, before: int) -> tuple[int, int]:
        """The rows that it leaves out stay in a table whose name ends in _out."""
        table, run = self.table, self.engine.rows
        run(f"CREATE TABLE {table}_out AS FROM {table} WHERE NOT ({self._is_wanted})")
        run(f"CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE {self._is_wanted}")
        [[rows, size]] = run(f"SELECT coalesce(sum(n), 0), count(*) FROM {table}")
        if not rows:
            filters = (self.wanted[role] for role in self.roles("where"))
            said = " and ".join(f"{x.name}={' or '.join(x.among)}" for x in filters)
            raise InputError(f"no row of {self.paths[0]} has {said}", file=self.paths[0])
        self.left_out = before - rows
        return rows, size

    def _load_part(self, source: Source, file: int) -> None:
        engine, cells = self.engine, zip(self._names, self.wanted.values(), strict=True)
        is_empty = " AND ".join(
            f"coalesce(isnan({c}), false)" if x.form == "score" else f"{c} = ''" for c, x in cells
        )
        engine.rows(f"CREATE OR REPLACE TABLE part AS {self._query(source, file)}")
        [[rows, has_empty]] = engine.rows(
            f"SELECT coalesce(sum(n), 0), bool_or({is_empty}) FROM part"
        )
        source.check(rows, has_empty)
        if has_empty and source.blank() != "false":  # only now are the other columns read
            engine.rows(
                f"CREATE OR REPLACE TABLE part AS {self._query(source, file, drops_blanks=True)}"
            )

    def _query(self, source: Source, file: int, limit: int = 0, drops_blanks: bool = False) -> str:
        """Cells become text after they are counted, when they are few."""
        rows = f"SELECT {self._picked(source)} FROM {source.table}"
        if drops_blanks:
            rows += f" WHERE NOT {source.blank()}"
        if limit:
            rows += f" LIMIT {limit}"
        counted = f"SELECT *, 1 AS n FROM ({rows})"
        if self._are_distinct and self._scores_repeat:
            counted = f"SELECT *, count(*) AS n FROM ({rows}) GROUP BY ALL"
        lists = {f"all_{c}": f"list(coalesce({c}, 'nan'))" for c in self._listed.values()}
        lists |= {"repeats": "list(n)"} if lists and self._scores_repeat else {}
        if lists:
            keys = [
                soundness_sql(c) + f" AS {c}" if c in self._listed.values() else c
                for c in self._names
            ]
            sums = [f"{x} AS {name}" for name, x in (lists | {"n": "sum(n)::BIGINT"}).items()]
            counted = f"SELECT {', '.join(keys + sums)} FROM ({counted}) GROUP BY ALL"
        kept = ", ".join([self._converted(source), "n", f"{file} AS file", *lists])
        return f"SELECT {kept} FROM ({counted})"

    def _picked(self, source: Source) -> str:
        cells = zip(self._names, self.wanted.values(), source.cells, strict=True)
        return ", ".join(
            f"{score_sql(x, cell, source) if x.form == 'score' else cell.sql} AS {c}"
            for c, x, cell in cells
        )

    def _converted(self, source: Source) -> str:
        def score(cell: Cell, _: Source) -> str:
            return soundness_sql(cell.sql) if self._listed else cell.sql

        forms = {"score": score, "label": label_sql, "id": id_sql}
        cells = zip(self._names, self.wanted.values(), source.cells, strict=True)
        return ", ".join(
            f"{forms[x.form](cell._replace(sql=c), source)} AS {c}" for c, x, cell in cells
        )

    def distinct_values(self, roles: Sequence[str]) -> list[int]:
        counts = (f"count(DISTINCT {self.column(role)})" for role in roles)
        return list(self.engine.rows(f"SELECT {', '.join(counts)} FROM found")[0])

    def column(self, role: str) -> str:
        return self._names[list(self.wanted).index(role)]

    def fetch(self) -> FileRows:
        """What was loaded. Rows with ids are in the order of those."""
        if "id" in self.wanted:
            column = self.column("id")
            is_integer = (
                f"TRY_CAST({column} AS BIGINT)::VARCHAR IS NOT DISTINCT FROM {column} AND "
                f"length(ltrim({column}, '-')) < 19"
            )
            [[are_integers]] = self.engine.rows(f"SELECT bool_and({is_integer}) FROM found")
            ids = f"{column}::BIGINT" if are_integers else column
            self.engine.rows(
                f"CREATE OR REPLACE TABLE found AS SELECT * REPLACE ({ids} AS {column}) FROM "
                f"found ORDER BY {ids}, rowid"
            )
        starts = range(0, max(self._size, 1), limits.ROWS_AT_ONCE)
        return self._fetch(
            *(f"found WHERE rowid >= {x} AND rowid < {x + limits.ROWS_AT_ONCE}" for x in starts)
        )

    def _fetch(self, *parts: str) -> FileRows:
        """A part at a time, since each text is an object until it has a code."""
        books = {role: Codebook() for role, x in self.wanted.items() if x.form == "label"}
        chunks = []
        for part in parts:
            *columns, counts, files = self.engine.columns(
                f"SELECT {', '.join(self._names)}, n, file FROM {part}"
            )
            for place, (role, x) in enumerate(zip(self.wanted, columns, strict=True)):
                if role in books:
                    columns[place] = books[role].codes(x)
                elif x.dtype == object:
                    columns[place] = x.astype(TEXT)
            chunks.append([*columns, counts, files])
        *columns, counts, files = (
            (np.ma if any(map(np.ma.isMaskedArray, x)) else np).concatenate(x)
            for x in zip(*chunks, strict=True)
        )
        found, is_unreadable = dict(zip(self.wanted, columns, strict=True)), {}
        for role, x in self.wanted.items():
            if x.form == "score":
                is_unreadable[role] = np.ma.getmaskarray(found[role])
                found[role] = np.ma.filled(found[role], np.nan)
            elif x.form == "label":
                found[role] = Coded(found[role], list(books[role]))
        return FileRows(found, counts.astype(np.int64), files, is_unreadable)

    def listed_scores(self) -> tuple[dict[str, HostArray], HostArray, HostArray | None]:
        """Those of each fetched row in turn, how many each row has, and how often each occurs."""
        lists = [f"all_{c}" for c in self._listed.values()]
        lists += ["repeats"] if self._scores_repeat else []
        [lengths] = self.engine.columns(f"SELECT len({lists[0]}) FROM found")
        found = [self.engine.columns(f"SELECT unnest({x}) FROM found")[0] for x in lists]
        repeats = found.pop() if self._scores_repeat else None
        return dict(zip(self._listed, found, strict=True)), lengths, repeats

    def place_of(self, rows: FileRows, row: int) -> FileRow:
        return self.first_like(rows, row)[0]

    def first_like(self, rows: FileRows, row: int) -> tuple[FileRow, dict[str, str | None]]:
        """Where the first such row is in its file, and its cells as they are written there."""
        file, bind, conditions = int(rows.files[row]), self.engine.bind, []
        for c, (role, x) in zip(self._names, rows.columns.items(), strict=True):
            value = (
                x.categories[x.codes[row]] if isinstance(x, Coded) else x[row : row + 1].tolist()[0]
            )
            if role in rows.is_unreadable:
                is_null = rows.is_unreadable[role][row]
                conditions.append(
                    f"{c} IS NULL" if is_null else f"{c} = {bind(repr(value))}::DOUBLE"
                )
            else:
                conditions.append(f"{c} = {bind(str(value))}")
        return self.first_where(file, " AND ".join(conditions))

    def first_where(self, file: int, condition: str) -> tuple[FileRow, dict[str, str | None]]:
        with self.source(file) as source:
            written = [cell.text or f"{cell.sql}::VARCHAR" for cell in source.cells]
            texts = f"[{', '.join(written)}] AS texts"
            numbered = (
                f"SELECT {self._picked(source)}, {texts}, {source.numbering} AS place, "
                f"{source.blank()} AS blank FROM {source.table}"
            )
            converted = (
                f"SELECT {self._converted(source)}, texts, place FROM ({numbered}) WHERE NOT blank"
            )
            [[number, cells]] = self.engine.rows(
                f"SELECT place, texts FROM ({converted}) WHERE {condition} LIMIT 1"
            )
            place = source.place(self.paths[file], number)
        return place, dict(zip(self.wanted, cells, strict=True))

"""Predictions and their truth from different files, as one table with a row for each id."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cmcore._core.errors import FileRow, Hint, InputError
from cmcore._files.cells import Wanted
from cmcore._files.paths import FileOptions
from cmcore._files.source import Cell, Engine, Source
from cmcore._files.tables import Tables


class Join(NamedTuple):
    truth: Sequence[Path]
    on: str
    may_lack_answers: bool


class JoinedTables(Tables):
    """Ids pair by their text. A column that both sides may have is taken from the truth."""

    def __init__(
        self, paths: Sequence[Path], wanted: Mapping[str, Wanted], options: FileOptions, join: Join
    ) -> None:
        super().__init__(paths[:1], wanted, options)
        self._answers, self._join = paths, join

    def _opened(self, file: int) -> Source:
        key = {"key": Wanted(self._join.on, "id")}
        own = {role: x for role, x in self.wanted.items() if role == "true"}
        with self._side(self._join.truth, key | own, "probe").source(0) as source:
            shared = [x for x in self.wanted if not x.startswith(("pred", "score"))]
            own |= {x: self.wanted[x] for x in shared if source.has(self.wanted[x].name)}
        others = {role: x for role, x in self.wanted.items() if role not in own}
        others |= {
            f"text of {role}": Wanted(x.name) for role, x in others.items() if x.form == "score"
        }
        truth = self._side(self._join.truth, key | own, "truth")
        answers = self._side(self._answers, key | others, "answers")
        for side in (truth, answers):
            side.load()
            self._check_ids(side)
        self._check_pairs(truth, answers)

        def column(role: str) -> str:
            side = truth if role in own else answers
            found = f"{side.table}.{side.column(role)}"
            none = "'nan'::DOUBLE" if side.wanted[role].form == "score" else "''"
            return f"CASE WHEN {side.table}.c0 IS NULL THEN {none} ELSE {found} END"

        cells = []
        for role, x in self.wanted.items():
            text = f"substr({column(f'text of {role}')}, 2)" if x.form == "score" else None
            cells.append(Cell(column(role), "ready", text))
        return _Pairs(self.engine, self.paths[0], cells, self._join.truth[0])

    def _side(self, paths: Sequence[Path], wanted: Mapping[str, Wanted], table: str) -> Tables:
        return Tables(paths, wanted, self.options, self.engine, table)

    def _check_ids(self, side: Tables) -> None:
        if found := self.engine.rows(f"SELECT file FROM {side.table} WHERE c0 = '' LIMIT 1"):
            raise side.first_where(found[0][0], "c0 = ''")[0].error("the id is missing")
        repeated = f"SELECT c0 FROM {side.table} GROUP BY c0 HAVING count(*) > 1"
        if fault := self._described(repeated, "repeated", side):
            raise InputError(fault, file=side.paths[0])

    def _check_pairs(self, truth: Tables, answers: Tables) -> None:
        unasked, unanswered = (
            self._described(f"SELECT c0 FROM {a.table} ANTI JOIN {b.table} USING (c0)", "only", a)
            for a, b in ((answers, truth), (truth, answers))
        )
        if unasked and unanswered:
            unasked += f", and {unanswered}; ids must be written alike"
        if unasked:
            raise InputError(unasked, file=answers.paths[0])
        if unanswered and not self._join.may_lack_answers:
            clause = "; with {}, an id without an answer counts as wrong"
            raise InputError(
                unanswered, Hint(clause, 'catch_all="other"', "other"), file=truth.paths[0]
            )

    def _described(self, query: str, fault: str, side: Tables) -> str | None:
        """In words, the ids that a query finds, if there are any."""
        [[count, example]] = self.engine.rows(f"SELECT count(*), min(c0) FROM ({query})")
        if not count:
            return None
        ids = "1 id is" if count == 1 else f"{count:,} ids are"
        others = " and the files beside it" if len(side.paths) > 1 else ""
        return f"{ids} {fault} in {side.paths[0]}{others}, such as {example!r}"


class _Pairs(Source):
    table, numbering = "truth LEFT JOIN answers USING (c0)", "truth.c0"

    def __init__(self, engine: Engine, path: Path, cells: list[Cell], truth: Path) -> None:
        self.engine, self.path, self.cells, self._truth = engine, path, cells, truth
        self.size = path.stat().st_size if path.is_file() else 0

    def place(self, path: Path, number: Any) -> FileRow:
        return FileRow(path, None, f"with {self._truth}, the id {number!r}")

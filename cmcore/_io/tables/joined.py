"""Predictions and their truth from different files, as one table with a row for each id."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cmcore._io.tables.cells import Wanted
from cmcore._io.tables.engine import Engine
from cmcore._io.tables.rows import Tables
from cmcore._io.tables.source import Cell, FileOptions, Source
from cmcore._model.errors import InputError
from cmcore._model.messages import Message, advice, file_named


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
        self._sides: list[Tables] = []

    def progress(self) -> float:
        return sum(side.progress() for side in self._sides) / 2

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
            self._sides.append(side)
            side.load()
            self._check_ids(side)
        self._check_pairs(truth, answers)

        def column(role: str) -> str:
            side = truth if role in own else answers
            found = f"{side.table}.{side.column(role)}"
            none = "'nan'::DOUBLE" if side.wanted[role].form == "score" else "''"
            return f"CASE WHEN {side.table}.c0 IS NULL THEN {none} ELSE {found} END"

        cells = [
            Cell(
                column(role),
                "ready",
                f"substr({column(f'text of {role}')}, 2)" if x.form == "score" else None,
            )
            for role, x in self.wanted.items()
        ]
        return _Pairs(self.engine, self.paths[0], cells, self._join.truth[0])

    def _side(self, paths: Sequence[Path], wanted: Mapping[str, Wanted], table: str) -> Tables:
        return Tables(paths, wanted, self.options, self.engine, table)

    def _check_ids(self, side: Tables) -> None:
        for [file] in self.engine.rows(f"SELECT file FROM {side.table} WHERE c0 = '' LIMIT 1"):
            raise InputError(side.first_where(file, "c0 = ''")[0] + ": the id is missing")
        count, example = self._counted(
            f"SELECT c0 FROM {side.table} GROUP BY c0 HAVING count(*) > 1"
        )
        if count:
            raise InputError(
                f"{_ids(count)} repeated in " + _named(side) + f", such as {example!r}"
            )

    def _check_pairs(self, truth: Tables, answers: Tables) -> None:
        faults: list[str] = []
        for side, other in ((answers, truth), (truth, answers)):
            count, example = self._counted(
                f"SELECT c0 FROM {side.table} ANTI JOIN {other.table} USING (c0)"
            )
            if count and (side is answers or faults or not self._join.may_lack_answers):
                faults.append(f"{_ids(count)} only in " + _named(side) + f", such as {example!r}")
                is_unanswered = side is truth
        if len(faults) > 1:
            raise InputError(faults[0] + ", and " + faults[1] + "; ids must be written alike")
        if faults:
            cure = advice(
                "; with {}, an id without an answer counts as wrong", 'catch_all="other"', "other"
            )
            raise InputError(faults[0] + (cure if is_unanswered else ""))

    def _counted(self, ids: str) -> Any:
        return self.engine.rows(f"SELECT count(*), min(c0) FROM ({ids})")[0]


def _ids(count: int) -> str:
    return "1 id is" if count == 1 else f"{count:,} ids are"


def _named(side: Tables) -> Message:
    return file_named(side.paths[0]) + " and the files beside it" * (len(side.paths) > 1)


class _Pairs(Source):
    table, numbering = "truth LEFT JOIN answers USING (c0)", "truth.c0"

    def __init__(self, engine: Engine, path: Path, cells: list[Cell], truth: Path) -> None:
        self.engine, self.path, self.cells, self._truth = engine, path, cells, truth
        self.size = path.stat().st_size if path.is_file() else 0

    def row_words(self, number: Any) -> Message:
        return "with " + file_named(self._truth) + f", the id {number!r}"

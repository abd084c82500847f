"""Predictions and their truth from different files, as one table with a row for each id."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from cmcore._core.errors import FileRow, Hint, InputError
from cmcore._files.cells import Wanted
from cmcore._files.paths import FileOptions
from cmcore._files.source import Cell, Engine, Source
from cmcore._files.tables import Tables

Unpaired: TypeAlias = Literal["answers", "truth", "both"] | None


class Join(NamedTuple):
    truth: Sequence[Path]
    on: Sequence[str]  # a column of both sides, or "own=theirs"
    may_lack_answers: bool
    skipped: Unpaired  # whose rows are left out if they have no partner


class JoinedTables(Tables):
    """Ids pair by their text. A column that both sides may have is taken from the truth."""

    def __init__(
        self, paths: Sequence[Path], wanted: Mapping[str, Wanted], options: FileOptions, join: Join
    ) -> None:
        super().__init__(paths[:1], {r: x for r, x in wanted.items() if not x.among}, options)
        self._filters = {role: x for role, x in wanted.items() if x.among}
        self._answers, self._join = paths, join

    def _opened(self, file: int) -> Source:
        own, others = self._keys(-1) | {"true": self.wanted["true"]}, self._keys(0)
        with self._side(self._join.truth, own, "probe").source(0) as source:
            shared = {r: x for r, x in self.wanted.items() if not r.startswith(("pred", "score"))}
            own |= {r: x for r, x in (shared | self._filters).items() if source.has(x.name)}
        others |= {r: x for r, x in (dict(self.wanted) | self._filters).items() if r not in own}
        if own.keys() & self._filters.keys():  # a filter holds for each side that has its column
            with self._side(self._answers, others, "probe").source(0) as source:
                others |= {r: x for r, x in self._filters.items() if source.has(x.name)}
        others |= {
            f"text of {role}": Wanted(x.name) for role, x in others.items() if x.form == "score"
        }
        truth = self._side(self._join.truth, own, "truth")
        answers = self._side(self._answers, others, "answers")
        for side in (truth, answers):
            side.load()
            self._settle_ids(side)
        self.left_out = answers.left_out
        self._drop_filtered(answers, by=truth)
        self._drop_filtered(truth, by=answers)
        self._settle_pairs(truth, answers)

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

    def _keys(self, side: int) -> dict[str, Wanted]:
        """Of the answers, 0, or of the truth, -1."""
        names = [on.split("=", 1)[side] for on in self._join.on]
        return {f"key {number}": Wanted(name, "id") for number, name in enumerate(names)}

    def _side(self, paths: Sequence[Path], wanted: Mapping[str, Wanted], table: str) -> Tables:
        return Tables(paths, wanted, self.options, self.engine, table)

    def _settle_ids(self, side: Tables) -> None:
        """The first column then holds a row's whole id, even if that has several parts."""
        keys = list(map(side.column, side.roles("key")))
        is_missing = " OR ".join(f"{key} = ''" for key in keys)
        if found := self.engine.rows(f"SELECT file FROM {side.table} WHERE {is_missing} LIMIT 1"):
            raise side.first_where(found[0][0], is_missing)[0].error("the id is missing")
        if len(keys) > 1:
            for table in [side.table, f"{side.table}_out"] if side.roles("where") else [side.table]:
                self.engine.rows(f"UPDATE {table} SET c0 = to_json([{', '.join(keys)}])::VARCHAR")
        repeated = f"SELECT c0 FROM {side.table} GROUP BY c0 HAVING count(*) > 1"
        if fault := self._described(repeated, "repeated", side):
            raise InputError(fault, Hint("; {} can pick some rows", "where="), file=side.paths[0])

    def _drop_filtered(self, side: Tables, by: Tables) -> None:
        """The ids that one side's filters have left out altogether go on the other side too."""
        if by.left_out:
            gone = f"SELECT c0 FROM {by.table}_out EXCEPT SELECT c0 FROM {by.table}"
            [[rows]] = self.engine.rows(f"DELETE FROM {side.table} WHERE c0 IN ({gone})")
            self.left_out += rows if side.table == "answers" else 0

    def _settle_pairs(self, truth: Tables, answers: Tables) -> None:
        def alone(side: Tables, other: Tables) -> str:
            return f"SELECT c0 FROM {side.table} ANTI JOIN {other.table} USING (c0)"

        unasked = self._described(alone(answers, truth), "only", answers)
        unanswered = self._described(alone(truth, answers), "only", truth)
        [[pairs]] = self.engine.rows("SELECT count(*) FROM truth JOIN answers USING (c0)")
        skipped = self._join.skipped
        if unasked and unanswered and (skipped is None or not pairs):
            cure = _skipping("; if they are, {} leaves out the others", "both") if pairs else ""
            fault = f"{unasked}, and {unanswered}; ids must be written alike"
            raise InputError(fault, cure, file=answers.paths[0])
        if unasked and skipped not in ("answers", "both"):
            cure = _skipping("; {} leaves them out", "answers" if skipped is None else "both")
            raise InputError(unasked, cure, file=answers.paths[0])
        if unanswered and skipped not in ("truth", "both") and not self._join.may_lack_answers:
            raise InputError(
                unanswered,
                Hint(
                    "; with {}, an id without an answer counts as wrong",
                    'catch_all="other"',
                    "other",
                ),
                _skipping(", and {} leaves it out", "truth" if skipped is None else "both"),
                file=truth.paths[0],
            )
        for side, other in ((answers, truth), (truth, answers)):
            if skipped in (side.table, "both"):
                [[rows]] = self.engine.rows(
                    f"DELETE FROM {side.table} WHERE c0 IN ({alone(side, other)})"
                )
                self.left_out += rows

    def _described(self, query: str, fault: str, side: Tables) -> str | None:
        """In words, the ids that a query finds, if there are any."""
        [[count, example]] = self.engine.rows(f"SELECT count(*), min(c0) FROM ({query})")
        if not count:
            return None
        ids = "1 id is" if count == 1 else f"{count:,} ids are"
        others = " and the files beside it" if len(side.paths) > 1 else ""
        return f"{ids} {fault} in {side.paths[0]}{others}, such as {example!r}"


def _skipping(clause: str, side: str) -> Hint:
    return Hint(clause, f'skip_unpaired="{side}"', side)


class _Pairs(Source):
    table, numbering = "truth LEFT JOIN answers USING (c0)", "truth.c0"

    def __init__(self, engine: Engine, path: Path, cells: list[Cell], truth: Path) -> None:
        self.engine, self.path, self.cells, self._truth = engine, path, cells, truth
        self.size = path.stat().st_size if path.is_file() else 0

    def place(self, path: Path, number: Any) -> FileRow:
        return FileRow(path, None, f"with {self._truth}, the id {number!r}")

"""Counts and their samples, with classes, groups or thresholds moved, merged or picked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.cells import Chunk, DenseCells
from cmcore._core.classes import Label
from cmcore._core.samples import LEFT_OUT, Samples, cell_dtype, unpacked_cells
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import Tally, empty_tally

# From the question, row and column of cells to their new row and column.
CellMap: TypeAlias = Callable[[HostArray, HostArray, HostArray], tuple[HostArray, HostArray]]
Positions: TypeAlias = Sequence[int] | HostArray

# Those that stay when counts become another kind's.
CARRIED_OPTIONS = ("groups", "weighted", "on_invalid", "keep_samples", "exclude")


def moved(
    tally: Tally,
    spec: Spec,
    groups: Positions | None = None,
    questions: Positions | None = None,
    cell: CellMap | None = None,
) -> Tally:
    """Each group, question and cell at its new position. A group at -1 is dropped."""
    old, cells = tally.spec, tally.cells
    to_group = np.arange(old.shape[0] // old.tables) if groups is None else np.array(groups, int)
    to_question = np.arange(old.tables) if questions is None else np.asarray(questions)
    to_table = np.add.outer(to_group * spec.tables, to_question).ravel()

    def move(chunk: Chunk) -> Chunk:
        table, row, column, amount = (part[to_table[chunk.table] >= 0] for part in chunk)
        if cell is not None and old.is_classwise:  # whose rows are TP, FP and FN
            column = cell(0 * table, column, column)[1]
        elif cell is not None:
            row, column = cell(table % old.tables, row, column)
        return Chunk(to_table[table], row, column, amount)

    stay = np.flatnonzero(to_table >= 0)
    are_whole_tables = cell is None and np.unique(to_table[stay]).size == stay.size
    if are_whole_tables and isinstance(cells, DenseCells) and not spec.is_sparse:  # a quicker way
        new = empty_tally(spec)
        new.cells.dense()[to_table[stay]] = cells.dense()[stay]
    else:
        new = empty_tally(spec).with_chunks(map(move, cells.chunks()))
    if new.samples is not None and tally.samples is not None:
        width = new.samples.scores.shape[1]

        def move_samples(kept: Samples) -> Samples:
            kept = kept._replace(groups=to_group[kept.groups].astype(np.int32))
            kept = kept.at(kept.groups >= 0)._replace(
                ranked=kept.ranked and move_samples(kept.ranked)
            )
            return _moved_samples(kept, old, spec, width, to_question, cell)

        new = new._replace(samples=move_samples(tally.samples))
    return new.with_sides_of(tally)


def _moved_samples(
    kept: Samples, old: Spec, spec: Spec, width: int, to_question: HostArray, cell: CellMap | None
) -> Samples:
    """`width` is how many scores a sample has under `spec`."""
    if cell is None and old.tables == spec.tables and (np.diff(to_question) == 1).all():
        return kept
    before = unpacked_cells(old, kept)
    row, column = np.divmod(before.astype(np.int64), old.shape[2])
    if cell is not None:
        row, column = cell(np.arange(old.tables), row, column)
    cells = np.full((len(row), spec.tables), LEFT_OUT, cell_dtype(spec))
    cells[:, to_question] = np.where(before < 0, LEFT_OUT, row * spec.shape[2] + column)
    scores = np.full((len(row), width), -np.inf, spec.kind.score_dtype)
    if width:
        scores[:, to_question] = kept.scores
    return kept._replace(cells=spec.kind.packed(cells), scores=scores)


def to_classes(places: Positions, rows_too: bool = True) -> CellMap:
    to = np.asarray(places)
    return lambda _, row, column: (to[row] if rows_too else row, to[column])


def one_group(tally: Tally, label: Label) -> Tally:
    """Ignored and invalid samples stay with the whole."""
    if (named := tally.spec.groups) is None:
        raise ValueError("group() needs groups=... in the constructor")
    groups, spec = np.full(named.size, -1), changed(tally.spec, groups=None)
    groups[named.position(label, "group")] = 0
    own = moved(tally, spec, groups).with_sides_of(empty_tally(spec, is_sparse=True))
    return spec.kind.derived(own, [tally])


def anonymous(tally: Tally) -> Tally:
    """All groups together, without their names or any sample's id."""
    spec = changed(tally.spec, groups=None, keep_samples=False)
    return moved(tally, spec, np.zeros(tally.spec.shape[0] // spec.tables, int))

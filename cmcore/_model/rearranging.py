"""Counts and their samples, with classes, groups or thresholds moved, merged or picked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.cells import LARGE, Chunk, DenseCells
from cmcore._model.classes import Label
from cmcore._model.kinds import HITS, MULTILABEL
from cmcore._model.presets import changed, make_spec, matrix_spec
from cmcore._model.samples import LEFT_OUT, Samples, cell_dtype, packed, score_dtype, unpacked_cells
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally, empty_tally, tally_of_cells

# From the question, row and column of cells to their new row and column.
CellMap: TypeAlias = Callable[[HostArray, HostArray, HostArray], tuple[HostArray, HostArray]]
Positions: TypeAlias = Sequence[int] | HostArray

_KEPT_OPTIONS = ("groups", "weighted", "on_invalid", "keep_samples")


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
    scores = np.full((len(row), width), -np.inf, score_dtype(spec))
    if width:
        scores[:, to_question] = kept.scores
    return kept._replace(cells=packed(spec, cells), scores=scores)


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
    return own.under(changed(spec, exact_for=own.scored)) if tally.is_exact_sweep else own


def anonymous(tally: Tally) -> Tally:
    """All groups together, without their names or any sample's id."""
    spec = changed(tally.spec, groups=None, keep_samples=False)
    return moved(tally, spec, np.zeros(tally.spec.shape[0] // spec.tables, int))


def collapsed(tally: Tally, merged: Mapping[str, Label | Iterable[Label]]) -> Tally:
    old, classes = tally.spec, tally.spec.reported
    members = [classes.positions(labels) for labels in merged.values()]
    names = [str(name) for name in merged]
    places: dict[int, int] = {}
    for place, (name, positions) in enumerate(zip(names, members, strict=True)):
        if not positions:
            raise ValueError(f"{name!r} has no classes")
        for position in positions:
            if position in places:
                raise ValueError(f"the class {classes.label(position)!r} is listed more than once")
            if position == classes.proper:
                raise ValueError(f"{classes.extra!r} is no class, and stays as it is")
            places[position] = place
    for position in sorted(set(range(classes.proper)) - places.keys()):
        name = str(classes.label(position))
        if name in merged:
            raise ValueError(f"{name!r} is the name of a class that it does not include")
        places[position] = len(names)
        names.append(name)
        members.append([position])
    left_out = set(old.ignored_positions)
    ignored = [i for i, group in enumerate(members) if set(group) <= left_out]
    to_class = [places.get(position, len(names)) for position in range(classes.size)]
    spec = _with_classes(old, names, ignored, is_found=len(names) > len(merged))
    return moved(tally, spec, cell=to_classes(to_class))


def one_vs_rest(tally: Tally, position: int) -> Tally:
    old = tally.spec
    name, ignored = str(old.classes.label(position)), [1] * (position in old.ignored_positions)
    spec = _with_classes(
        changed(old, catch_all=None), [f"not {name}", name], ignored, store="dense"
    )
    if not old.is_classwise:
        return moved(tally, spec, cell=to_classes((np.arange(old.shape[2]) == position) * 1))
    margins = tally.cells.dense()
    (tp, fp, fn), others = margins[..., position].T, np.delete(margins, position, -1)
    tn = np.maximum(others[:, ::2].sum((1, 2)) - fp, 0)
    cells = np.stack([tn, fn, fp, tp], -1).reshape(-1, 2, 2)
    return tally_of_cells(changed(spec, keep_samples=False), cells).with_sides_of(tally)


def _with_classes(spec: Spec, names: list[str], ignored: list[int], **others: Any) -> Spec:
    changes = dict.fromkeys(("num_classes", "threshold", "positive", "tags"))
    changes |= {"labels": names, "is_found": False, **others}
    changes |= {} if spec.has_background else {"ignore_index": ignored}
    return changed(spec, **{name: x for name, x in changes.items() if name in spec.arguments})


def hits_at(tally: Tally, k: int) -> Tally:
    """Top-k counts as a matrix, with misses in a catch-all."""
    names = (*_KEPT_OPTIONS, "num_classes", "labels", "ignore_index")
    given = {name: tally.spec.arguments[name] for name in names}
    spec = make_spec(HITS, **given, store="sparse", catch_all=f"not in the top {k}")
    return moved(
        tally, spec, cell=lambda _, rank, true: (np.where(rank < k, true, spec.classes.size), true)
    )


def decided_at(tally: Tally, rows: HostArray, cuts: list[float]) -> Tally:
    """A sweep as the matrix, or the multilabel one. `rows` are each question's first to flag."""
    old = tally.spec
    given = {name: old.arguments[name] for name in (*_KEPT_OPTIONS, "labels", "store", "rows")}
    if old.asks != "classes":  # whose ignored values are classes, not answers
        given["ignore_index"] = old.arguments["ignore_index"]
        given["score_type"] = old.arguments["score_type"]
    if old.asks is None:
        spec = matrix_spec(2, threshold=cuts[0], positive=old.classes.value(1), **given)
    else:
        spec = make_spec(MULTILABEL, num_labels=old.tables, threshold=cuts, **given)
    turn = int(spec.positive == 0)
    if old.shape[1] > LARGE and old.shape[0] == 1 and tally.samples is None:  # a quicker way
        sides = np.split(tally.cells.dense()[0], rows)
        cells = np.array([np.einsum("rc->c", side) for side in sides])
        whole = tally_of_cells(spec, cells[::-1, ::-1] if turn else cells)
        return whole.with_sides_of(tally).under(spec)
    return moved(
        tally, spec, cell=lambda asked, row, true: ((row >= rows[asked]) ^ turn, true ^ turn)
    )

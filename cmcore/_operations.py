"""Operations on a matrix's cells: taking them in, ranking errors and merging classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._arrays import Array, ArrayOps
from cmcore._classes import Classes, Label, Labels, as_count
from cmcore._invalid import side_counts
from cmcore._outcomes import in_layout, outcomes_of_cells
from cmcore._shapes import GROUP
from cmcore._spec import Rows, Spec, matrix_spec
from cmcore._state import State, Tally, check_total, empty_tally
from cmcore_backends import adapter_named


class Confusion(NamedTuple):
    """How often samples of the class `true` were taken for `predicted`."""

    true: Label
    predicted: Label
    count: Any


def as_counts(matrix: Array) -> Array:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a confusion matrix is square, not of shape {matrix.shape}")
    if np.ma.is_masked(matrix) or not np.can_cast(matrix.dtype, np.longdouble):
        raise TypeError(f"counts must be plain numbers below 2^63, not of dtype {matrix.dtype}")
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise ValueError("counts must be finite and not negative")
    return matrix


def spec_for_counts(
    counts: Array, labels: Labels | None, rows: Rows, options: dict[str, Any]
) -> Spec:
    for name in options.keys() & {"groups", "store"}:
        raise TypeError(f"from_matrix makes one dense matrix, so it takes no {name}=")
    is_whole = counts.dtype.kind in "biu" or bool((counts == np.floor(counts)).all())
    spec = matrix_spec(len(counts), labels, rows=rows, **{"weighted": not is_whole, **options})
    if not spec.weighted and not is_whole:
        raise ValueError("fractional counts need weighted=True")
    if not spec.weighted:
        check_total(counts)
    return spec


def group_values(spec: Spec, group: Any) -> Any:
    """Group names as their values, which the tuned kernels can read. Anything else as it is."""
    first = group[0] if isinstance(group, list | tuple) and group else group
    if not isinstance(first, str) or spec.groups is None:
        return group
    host = adapter_named("numpy")
    position, valid, _, _ = host.read(spec, GROUP, np.asarray(group, dtype=object), None)
    if not np.all(valid):
        return np.asarray(group, dtype=object)
    return position if spec.groups.values is None else np.array(spec.groups.values)[position]


def largest_errors(by_true: Array, n: int) -> list[tuple[int, int]]:
    """(true, predicted) positions, by falling count and then in class order."""
    true, predicted = np.nonzero(by_true)
    true, predicted = true[true != predicted], predicted[true != predicted]
    order = np.argsort(-by_true[true, predicted], kind="stable")[: as_count(n, "n", least=0)]
    return list(zip(true[order].tolist(), predicted[order].tolist(), strict=True))


def most_confused(classes: Classes, by_true: Array, n: int) -> list[Confusion]:
    return [
        Confusion(classes.label(true), classes.label(predicted), by_true[true, predicted].item())
        for true, predicted in largest_errors(by_true, n)
    ]


def collapse(tally: Tally, merged: Mapping[str, Label | Iterable[Label]]) -> Tally:
    old, classes = tally.spec, tally.spec.classes
    members = [classes.positions(labels) for labels in merged.values()]
    names = [str(name) for name in merged]
    taken: set[int] = set()
    for name, positions in zip(names, members, strict=True):
        if not positions:
            raise ValueError(f"{name!r} has no classes")
        for position in positions:
            if position in taken:
                raise ValueError(f"the class {classes.label(position)!r} is listed more than once")
            taken.add(position)
    for position in sorted(set(range(classes.size)) - taken):
        name = str(classes.label(position))
        if name in merged:
            raise ValueError(f"{name!r} is the name of a class that it does not include")
        names.append(name)
        members.append([position])

    ignored = [i for i, group in enumerate(members) if set(group) <= set(old.ignored_positions)]
    new = empty_tally(_derived_spec(old, names, ignored))
    order = np.concatenate(members)
    starts = np.cumsum([0, *map(len, members[:-1])])
    by_row = np.add.reduceat(tally.cells[:, order], starts, axis=1)
    new.cells[...] = np.add.reduceat(by_row[:, :, order], starts, axis=2)
    new.counts[new.spec.cells :] = tally.counts[old.cells :]
    return new._replace(witness=tally.witness)


def one_vs_rest_spec(spec: Spec, position: int) -> Spec:
    name = str(spec.classes.label(position))
    return _derived_spec(spec, [f"not {name}", name], [1] * (position in spec.ignored_positions))


def one_vs_rest(ops: ArrayOps, spec: Spec, cells: Array, position: int) -> Array:
    outcomes = outcomes_of_cells(ops, spec, cells, by_group=spec.groups is not None)
    matrices: Array = outcomes.each_against_rest().matrix
    return in_layout(ops, matrices[..., position, :, :], spec.rows)


def with_sides_of(state: State, tally: Tally) -> Tally:
    tally.counts[tally.spec.cells :] = side_counts(state)
    return tally._replace(witness=np.array(state.adapter.to_numpy(state.witness), np.float64))


def _derived_spec(spec: Spec, names: list[str], ignored: list[int]) -> Spec:
    return spec.changed(
        num_classes=None, labels=names, ignore_index=ignored, threshold=None, store="dense"
    )

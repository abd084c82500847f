"""The counts of a matrix with some classes merged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from cmcore._accumulators.holder import Holder
from cmcore._backend.registry import on_host
from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.classes import Label
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, empty_tally, tally_of_cells
from cmcore.metrics._cells import in_layout, outcomes_of_cells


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
    new = empty_tally(_derived_spec(old, names, ignored, old.reported.extra))
    members += [[position] for position in range(classes.size, old.reported.size)]
    order = np.concatenate(members)
    starts = np.cumsum([0, *map(len, members[:-1])])
    by_row = np.add.reduceat(tally.cells[:, order], starts, axis=1)
    new.cells[...] = np.add.reduceat(by_row[:, :, order], starts, axis=2)
    new.counts[new.spec.cells :] = tally.counts[old.cells :]
    return new._replace(witness=tally.witness)


def one_vs_rest(holder: Holder, position: int) -> Tally:
    old = holder.spec

    def pick(ops: ArrayOps, cells: Array) -> Array:
        outcomes = outcomes_of_cells(ops, old, cells, by_group=old.groups is not None)
        matrices: Array = outcomes.each_against_rest().matrix
        return in_layout(ops, matrices[..., position, :, :], old.rows)

    name = str(old.classes.label(position))
    ignored = [1] if position in old.ignored_positions else []
    spec = _derived_spec(old, [f"not {name}", name], ignored)
    with holder.guard():
        tally = tally_of_cells(spec, holder.exact(pick, to_host=True))
        tally.counts[spec.cells :] = holder.sides()
        return tally._replace(witness=np.array(on_host(holder.state().witness), np.float64))


def _derived_spec(
    spec: Spec, names: list[str], ignored: list[int], catch_all: str | None = None
) -> Spec:
    classes = {
        "num_classes": None,
        "labels": names,
        "ignore_index": ignored,
        "catch_all": catch_all,
    }
    return changed(spec, **classes, threshold=None, positive=None, store="dense")

"""The counts of a matrix with its classes or groups moved, merged or picked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cmcore._model.cells import Chunk
from cmcore._model.classes import Label
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, empty_tally, no_witness, tally_of_cells, with_chunks
from cmcore._model.storage import Classwise
from cmcore.metrics._cells import outcomes_of_tally
from cmcore.metrics._outcomes import Outcomes


def moved(tally: Tally, spec: Spec, classes: Sequence[int], groups: Sequence[int]) -> Tally:
    """Each class and group at a new position. A group at -1 is dropped."""
    old, new = tally.spec, empty_tally(spec)
    to_class, to_group = np.asarray(classes), np.asarray(groups)

    def move(chunk: Chunk) -> Chunk:
        kept = to_group[chunk.group] >= 0
        group, pred, true, amount = (part[kept] for part in chunk)
        return Chunk(to_group[group], to_class[pred], to_class[true], amount)

    if isinstance(old.storage, Classwise):
        new.cells[np.ix_(to_group[to_group >= 0], np.arange(3), to_class)] = tally.cells[
            to_group >= 0
        ]
    else:
        new = with_chunks(new, map(move, tally.whole("this").chunks()))
    if new.samples is not None and (kept := tally.samples) is not None:
        size, width = old.shape[2], spec.shape[2]
        group, pred, true = np.unravel_index(kept.codes, (old.shape[0], size, size))
        codes, stays = (
            (to_group[group] * width + to_class[pred]) * width + to_class[true],
            to_group[group] >= 0,
        )
        samples = kept._replace(ids=kept.ids[stays], codes=codes[stays], scores=kept.scores[stays])
        new = new._replace(samples=samples)
    new.counts[spec.cells :], new.witness[:] = tally.sides, tally.witness
    return new


def one_group(tally: Tally, position: int) -> Tally:
    old, spec = tally.spec, changed(tally.spec, groups=None)
    if not (old.is_sparse or old.keeps_samples):
        return tally_of_cells(spec, tally.cells[position])
    groups = [0 if other == position else -1 for other in range(old.shape[0])]
    new = moved(tally, spec, range(old.shape[2]), groups)
    new.counts[spec.cells :], new.witness[:] = 0, no_witness()  # those stay with the whole
    return new


def collapse(tally: Tally, merged: Mapping[str, Label | Iterable[Label]]) -> Tally:
    old, classes = tally.spec, tally.spec.classes
    members = [classes.positions(labels) for labels in merged.values()]
    names = [str(name) for name in merged]
    places: dict[int, int] = {}
    for place, (name, positions) in enumerate(zip(names, members, strict=True)):
        if not positions:
            raise ValueError(f"{name!r} has no classes")
        for position in positions:
            if position in places:
                raise ValueError(f"the class {classes.label(position)!r} is listed more than once")
            places[position] = place
    for position in sorted(set(range(classes.size)) - places.keys()):
        name = str(classes.label(position))
        if name in merged:
            raise ValueError(f"{name!r} is the name of a class that it does not include")
        places[position] = len(names)
        names.append(name)
        members.append([position])

    left_out = set(old.ignored_positions)
    ignored = [i for i, group in enumerate(members) if set(group) <= left_out]
    spec = _derived_spec(old, names, ignored, catch_all=old.reported.extra)
    to_class = [places.get(position, len(names)) for position in range(old.reported.size)]
    return moved(tally, spec, to_class, range(old.shape[0]))


def one_vs_rest(tally: Tally, position: int) -> Tally:
    old = tally.spec
    name = str(old.classes.label(position))
    ignored = [1] if position in old.ignored_positions else []
    spec = _derived_spec(old, [f"not {name}", name], ignored, catch_all=None, store="dense")
    if not isinstance(old.storage, Classwise):
        is_it = [int(other == position) for other in range(old.shape[2])]
        return moved(tally, spec, is_it, range(old.shape[0]))
    found = outcomes_of_tally(tally, by_group=old.groups is not None)
    own = Outcomes(*(x[..., position] for x in (found.tp, found.fp, found.fn, found.tn)))
    new = tally_of_cells(changed(spec, keep_samples=False), own.each_against_rest().matrix)
    new.counts[spec.cells :], new.witness[:] = tally.sides, tally.witness
    return new


def _derived_spec(spec: Spec, names: list[str], ignored: list[int], **more: object) -> Spec:
    classes = {"num_classes": None, "labels": names, "ignore_index": ignored}
    return changed(spec, **classes, threshold=None, positive=None, **more)

"""Lines up counts whose classes, groups or thresholds differ, by their labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._meaning.identity import is_word, one_spelling
from cmcore._model.arrays import HostArray
from cmcore._model.cells import Chunk
from cmcore._model.classes import Classes
from cmcore._model.combining import meaning
from cmcore._model.presets import changed
from cmcore._model.rearranging import CellMap, moved, to_classes
from cmcore._model.samples import packed, unpacked_cells
from cmcore._model.spec import MAX_CELLS, FoundGroups, Spec
from cmcore._model.tally import Tally


def lined_up(parts: Sequence[Tally]) -> list[Tally]:
    """Each with the classes and groups of them all, and otherwise the options of the first."""
    specs = [part.spec for part in parts]
    first = specs[0]
    for rule in ("keep_samples", "k", "multilabel", *first.kind.must_agree):
        if len({spec.arguments.get(rule) for spec in specs}) > 1:
            raise _unmergeable(f"their {rule} differs")
    if len({meaning(spec)["max_detections"] for spec in specs}) > 1:
        raise _unmergeable("their max_detections differs")
    changes = _groups(specs) | _classes(specs) | (_thresholds(parts) if first.is_sweep else {})
    whole = _changed_where_known(first, changes | {"store": "sparse"})
    is_sparse = any(spec.is_sparse for spec in specs) or whole.cells > MAX_CELLS
    return [_under_union(part, whole, "sparse" if is_sparse else "dense") for part in parts]


def with_groups_lined_up(parts: Sequence[Tally]) -> list[Tally]:
    """Their other options stay."""
    groups = _groups([part.spec for part in parts])
    specs = [changed(part.spec, **groups) for part in parts]
    return [
        moved(x, spec, _group_places(x.spec, spec)) for x, spec in zip(parts, specs, strict=True)
    ]


def with_classes_lined_up(parts: list[Tally]) -> list[Tally]:
    """Matrices of one kind, of which some lack classes. Any others stay as they are."""
    specs = [part.spec for part in parts]
    is_needed = len({spec.reported for spec in specs}) > 1 and not specs[0].is_sweep
    if not is_needed or len({(spec.kind, spec.most_rank) for spec in specs}) > 1:
        return parts
    classes = _classes(specs) | {"store": "sparse"}
    return [_under_union(x, _changed_where_known(x.spec, classes), "sparse") for x in parts]


def _unmergeable(cause: str) -> ValueError:
    return ValueError(f"these counts cannot be merged: {cause}")


def _groups(specs: Sequence[Spec]) -> dict[str, Any]:
    sets = [spec.groups for spec in specs if spec.groups is not None]
    if 0 < len(sets) < len(specs):
        raise _unmergeable("only some of them have groups")
    union = _union([x for x in sets if x.size], "groups") if sets else None
    if specs[0].finds_groups:
        union = FoundGroups(union.values() if isinstance(union, dict) else union or ())
    return {"groups": union}


def _classes(specs: Sequence[Spec]) -> dict[str, Any]:
    first = specs[0]
    if first.is_sweep and len({(x.asks, x.asks or x.classes) for x in specs}) > 1:
        raise _unmergeable("their scores are about different classes")
    if len({spec.has_logits for spec in specs}) > 1 and first.is_sweep:
        raise _unmergeable("their score_type differs")
    if first.is_sweep and not first.asks:
        return {}
    labels = _union([spec.reported for spec in specs], "classes")
    changes: dict[str, Any] = {"num_labels": None, "labels": labels, "positive": None}
    changes |= {"num_classes": len(labels), "is_found": _is_found(specs, list(labels))}
    if first.is_multilabel:
        return changes | {"threshold": None if first.has_cut_for_each_label else first.cuts}
    extras = {spec.reported.extra for spec in specs} - {None}
    if len(extras) > 1 and not first.has_background:
        raise _unmergeable(f"their catch_all differs ({extras})")
    changes["catch_all"] = next(iter(extras), None)
    if len(labels) != 2 or list(labels) != list(first.classes.as_argument() or range(2)):
        changes["threshold"] = None
    if first.has_background:
        return changes
    bare = changes | {"ignore_index": None, "store": "sparse"}
    classes = _changed_where_known(first, bare).classes
    values = [[classes.value(i) for i in _places(spec.classes, classes)] for spec in specs]
    own = [{x[i] for i in spec.ignored_positions} for x, spec in zip(values, specs, strict=True)]
    ignored = set().union(*own)
    if any(ignored.intersection(x) - mine for x, mine in zip(values, own, strict=True)):
        raise _unmergeable("they have different ignored classes")
    known = {*(classes.values or range(classes.size)), *(classes.names or ())}
    given = first.arguments["ignore_index"]
    markers = [x for x in given if x not in known and first.classes.find(x) is None]
    if first.positive is not None and classes.size == 2:
        changes["positive"] = values[0][first.positive]
    return changes | {"ignore_index": [*markers, *ignored]}


def _is_found(specs: Sequence[Spec], union: list[Any]) -> bool:
    """Of all their classes together, whose order is declared only if one of them has it."""
    declared = [spec.reported for spec in specs if not spec.reported.is_found]
    if specs[0].is_multilabel:
        return not declared
    return not any(list(x.as_argument() or range(x.proper)) == union for x in declared)


def _thresholds(parts: Sequence[Tally]) -> dict[str, Any]:
    """Exact sweeps know every score, so they can take each other's thresholds."""
    if all(part.is_exact_sweep for part in parts):
        cuts = np.unique(np.concatenate([part.spec.score_cuts or () for part in parts]))
        return {"thresholds": cuts, "thresholds_are_scores": True}
    if len({part.spec.score_cuts for part in parts}) > 1:
        raise _unmergeable("they have different thresholds")
    return {}


def _changed_where_known(spec: Spec, changes: dict[str, Any]) -> Spec:
    return changed(spec, **{name: x for name, x in changes.items() if name in spec.arguments})


def _own_labels(classes: Classes) -> list[Any]:
    return classes.distinct_labels()[: classes.proper]


def _union(sets: Sequence[Classes], plural: str) -> Any:
    """As a constructor takes it: sorted if each set is, and otherwise in the order of arrival."""
    given = [_own_labels(classes) for classes in sets]
    spell = one_spelling([label for labels in given for label in labels])
    names = [label for x, labels in zip(sets, given, strict=True) if x.names for label in labels]
    are_all_named = all(classes.names for classes in sets)
    if names and not are_all_named and all(map(is_word, names)):
        raise _unmergeable(f"only some of them have names for their {plural}")
    orders = [list(map(spell, labels)) for labels in given]
    union = list(dict.fromkeys(label for labels in orders for label in labels))
    if all(labels == sorted(labels) for labels in orders):
        union.sort()
    if not (are_all_named and any(classes.values for classes in sets)):
        return union
    pairs = zip(sets, orders, strict=True)
    valued = {(x.value(i), name) for x, labels in pairs for i, name in enumerate(labels)}
    return dict(valued) if len(valued) == len(dict(valued)) == len(union) else union


def _places(classes: Classes, among: Classes) -> list[int]:
    mine, theirs = _own_labels(classes), _own_labels(among)
    spell = one_spelling([*mine, *theirs])
    places = {spell(label): place for place, label in enumerate(theirs)}
    return [places[spell(x)] for x in mine] + [among.proper] * (classes.extra is not None)


def places_by_label(mine: Classes | None, theirs: Classes | None) -> HostArray:
    """Of each of mine among theirs, or -1."""
    labels, others = (_own_labels(x) if x else [] for x in (mine, theirs))
    spell = one_spelling([*labels, *others])
    places = {spell(label): place for place, label in enumerate(others)}
    return np.array([places.get(spell(label), -1) for label in labels], np.int64)


def _group_places(old: Spec, new: Spec) -> list[int] | None:
    return _places(old.groups, new.groups) if old.groups and new.groups else None


def _under_union(tally: Tally, whole: Spec, store: str) -> Tally:
    old = tally.spec
    own = {"weighted": old.weighted, "on_invalid": old.on_invalid}
    spec = _changed_where_known(whole, own | {"store": old.store if old.is_classwise else store})
    groups, places = _group_places(old, spec), _places(old.reported, spec.reported)
    if not old.asks and not old.is_sweep:
        return moved(tally, spec, groups, cell=to_classes(places, rows_too=old.is_square))
    rows = np.r_[0, np.searchsorted(spec.score_cuts or (), old.score_cuts or ()) + 1]
    cell: CellMap | None = (lambda _, row, true: (rows[row], true)) if old.is_sweep else None
    new = moved(tally, spec, groups, places if old.asks else None, cell)
    if old.asks == "classes" or (old.asks and old.reported.is_found):
        new = _with_absent(new, places)
    if not old.is_sweep:
        return new
    return new.under(changed(spec, exact_for=new.scored if tally.is_exact_sweep else None))


def _with_absent(tally: Tally, present: list[int]) -> Tally:
    """A class without scores, or a tag that never occurred, makes each sample a true negative."""
    spec, (table, _, _, amount) = tally.spec, tally.cells.gathered()
    absent, is_first = np.setdiff1d(range(spec.tables), present), table % spec.tables == present[0]
    table, amount = table[is_first] - present[0], amount[is_first]
    if (kept := tally.samples) is not None:
        cells = unpacked_cells(spec, kept)
        cells[:, absent] = np.minimum(cells[:, present[:1]], 0)
        tally = tally._replace(samples=kept._replace(cells=packed(spec, cells)))
    return tally.with_chunks(Chunk(table + x, 0 * table, 0 * table, amount) for x in absent)

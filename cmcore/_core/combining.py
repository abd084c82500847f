"""Which counts may be combined, and how those with other classes or groups are lined up.

The rule is the same for `+`, `merge` and `all_reduce`: their cells must mean the same. How they are
stored, and how batches were read (layout, decision thresholds, class axis), does not matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import FoundGroups
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Chunk
from cmcore._core.classes import Classes, Labels, is_word, one_spelling, parse_classes
from cmcore._core.kind import Options
from cmcore._core.rearranging import moved
from cmcore._core.samples import unpacked_cells
from cmcore._core.spec import Spec, changed, changed_where_known
from cmcore._core.tally import Tally

# What may differ between counts that are compared, and not added.
OWN_SETTINGS = ("keep_samples", "min_score", "max_detections")

_LINED_UP = ("classes", "groups", "ignored classes", "thresholds")


class Traits(NamedTuple):
    """What a sum takes from any of its parts. The rest it takes from the first."""

    is_weighted: bool
    skips: bool
    is_classwise: bool

    @classmethod
    def of(cls, spec: Spec) -> Traits:
        return cls(spec.weighted, spec.on_invalid == "skip", spec.is_classwise)


def meaning(spec: Spec) -> dict[str, object]:
    """All that must agree, under the words that an error has for it."""
    return {
        "kinds": spec.kind.name,
        "classes": spec.reported,
        "groups": spec.groups,
        "keep_samples": spec.keep_samples,
        **spec.kind.agreed(spec),
        "ignored classes": spec.ignored_positions,
    }


def first_difference(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> str | None:
    if a is b:
        return None
    mine, theirs = meaning(a), meaning(b)
    for topic, x in mine.items():
        if topic not in apart_from and x != (y := theirs.get(topic)):
            if isinstance(x, Classes) and isinstance(y, Classes):
                x, y = x.describe(), y.describe()
            return f"{topic} ({x} and {y})" if isinstance(x, (str, float)) else topic
    return None


def check_combinable(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> None:
    if difference := first_difference(a, b, apart_from):
        raise ValueError(f"these counts cannot be combined: they have different {difference}")


def spec_for_loading(spec: Spec, stored: Spec) -> Spec:
    """`spec`, with those settings of stored counts that must come along with them.

    Counts that were made with an earlier release's defaults keep those, in place of today's.
    """
    if stored.kind is not spec.kind:
        return spec
    taken = [*spec.kind.lapsing_options, *spec.kind.taken_on_loading(spec, stored)]
    changes = {x: stored.arguments[x] for x in taken if stored.arguments[x] != spec.arguments[x]}
    return changed(spec, **changes) if changes else spec


def spec_of_sum(first: Spec, parts: Sequence[Traits]) -> Spec:
    """So that skipping hides nothing, the caller checks first those parts that would raise."""
    own = Traits.of(first)
    changes: dict[str, Any] = {}
    if not own.is_weighted and any(part.is_weighted for part in parts):
        changes["weighted"] = True
    if not own.skips and any(part.skips for part in parts):
        changes["on_invalid"] = "skip"
    if not own.is_classwise and any(part.is_classwise for part in parts):
        changes["store"] = "classwise"
    return changed(first, **changes) if changes else first


def lined_up(parts: Sequence[Tally]) -> list[Tally]:
    """Each with the classes and groups of them all, and otherwise the options of the first."""
    whole = spec_of_union(parts)
    return [under_union(part, whole) for part in parts]


def spec_of_union(parts: Sequence[Tally]) -> Spec:
    specs = [part.spec for part in parts]
    first = specs[0]
    for spec in specs:
        if difference := first_difference(first, spec, _LINED_UP):
            raise unmergeable(f"they have different {difference}")
    changes = _groups(specs) | first.kind.united(parts)
    whole = changed_where_known(first, changes | {"store": "sparse"})
    is_sparse = any(spec.is_sparse for spec in specs) or whole.cells > limits.MAX_CELLS
    return whole if is_sparse else changed(whole, store="dense")


def with_groups_lined_up(parts: Sequence[Tally]) -> list[Tally]:
    """Their other options stay."""
    groups = _groups([part.spec for part in parts])
    specs = [changed(part.spec, **groups) for part in parts]
    return [
        moved(x, spec, group_places(x.spec, spec)) for x, spec in zip(parts, specs, strict=True)
    ]


def with_classes_lined_up(parts: list[Tally]) -> list[Tally]:
    """Counts of one kind, of which some lack classes. Any others stay as they are."""
    specs = [part.spec for part in parts]
    if len({spec.reported for spec in specs}) == 1 or len({spec.kind for spec in specs}) > 1:
        return parts
    changes = specs[0].kind.united(parts) | {"store": "sparse"}
    return [under_union(x, changed_where_known(x.spec, changes)) for x in parts]


def unmergeable(cause: str) -> ValueError:
    return ValueError(f"these counts cannot be merged: {cause}")


def _groups(specs: Sequence[Spec]) -> dict[str, Any]:
    sets = [spec.groups for spec in specs if spec.groups is not None]
    if 0 < len(sets) < len(specs):
        raise unmergeable("only some of them have groups")
    union = _union([x for x in sets if x.size], "groups") if sets else None
    if specs[0].finds_groups:
        union = FoundGroups(union.values() if isinstance(union, dict) else union or ())
    return {"groups": union}


def united_classes(specs: Sequence[Spec]) -> Options:
    """The options for the classes of them all."""
    labels = _union([spec.reported for spec in specs], "classes")
    # Their order is declared only if one of the parts has declared just that.
    declared = [x.reported for x in specs if not x.reported.is_found]
    is_declared = any(list(x.as_argument() or range(x.proper)) == list(labels) for x in declared)
    return {"num_classes": len(labels), "labels": labels, "is_found": not is_declared}


def united_ignore_index(specs: Sequence[Spec], labels: Labels) -> list[Any]:
    """With the values that ignored classes have among `labels`. All must ignore the same."""
    classes, first = parse_classes(None, labels, "num_classes"), specs[0]
    values = [[classes.value(i) for i in places_among(spec.classes, classes)] for spec in specs]
    own = [{x[i] for i in spec.ignored_positions} for x, spec in zip(values, specs, strict=True)]
    ignored = set().union(*own)
    if any(ignored.intersection(x) - mine for x, mine in zip(values, own, strict=True)):
        raise unmergeable("they have different ignored classes")
    known = {*(classes.values or range(classes.size)), *(classes.names or ())}
    given = first.arguments["ignore_index"]
    markers = [x for x in given if x not in known and first.classes.find(x) is None]
    return [*markers, *ignored]


def _own_labels(classes: Classes) -> list[Any]:
    return classes.distinct_labels()[: classes.proper]


def _union(sets: Sequence[Classes], plural: str) -> Any:
    """As a constructor takes it: sorted if each set is, and otherwise in the order of arrival."""
    given = [_own_labels(classes) for classes in sets]
    spell = one_spelling([label for labels in given for label in labels])
    names = [label for x, labels in zip(sets, given, strict=True) if x.names for label in labels]
    are_all_named = all(classes.names for classes in sets)
    if names and not are_all_named and all(map(is_word, names)):
        raise unmergeable(f"only some of them have names for their {plural}")
    orders = [list(map(spell, labels)) for labels in given]
    union = list(dict.fromkeys(label for labels in orders for label in labels))
    if all(labels == sorted(labels) for labels in orders):
        union.sort()
    if not (are_all_named and any(classes.values for classes in sets)):
        return union
    pairs = zip(sets, orders, strict=True)
    valued = {(x.value(i), name) for x, labels in pairs for i, name in enumerate(labels)}
    return dict(valued) if len(valued) == len(dict(valued)) == len(union) else union


def places_among(classes: Classes, united: Classes) -> list[int]:
    """The position of each class, and of any extra one, among classes that include them."""
    places: list[int] = places_by_label(classes, united).tolist()
    return places if classes.extra is None else [*places, united.proper]


def places_by_label(mine: Classes | None, theirs: Classes | None) -> HostArray:
    """Of each of mine among theirs, or -1."""
    labels, others = (_own_labels(x) if x else [] for x in (mine, theirs))
    spell = one_spelling([*labels, *others])
    places = {spell(label): place for place, label in enumerate(others)}
    return np.array([places.get(spell(label), -1) for label in labels], np.int64)


def group_places(old: Spec, new: Spec) -> list[int] | None:
    return places_among(old.groups, new.groups) if old.groups and new.groups else None


def under_union(tally: Tally, whole: Spec) -> Tally:
    old = tally.spec
    own = {"weighted": old.weighted, "on_invalid": old.on_invalid}
    spec = changed_where_known(
        whole, own | {"store": old.store if old.is_classwise else whole.store}
    )
    return spec.kind.moved_under(tally, spec)


def with_absent(tally: Tally, present: list[int]) -> Tally:
    """A class without scores, or a tag that never occurred, makes each sample a true negative."""
    spec, (table, _, _, amount) = tally.spec, tally.cells.gathered()
    absent, is_first = np.setdiff1d(range(spec.tables), present), table % spec.tables == present[0]
    table, amount = table[is_first] - present[0], amount[is_first]
    if (kept := tally.samples) is not None:
        cells = unpacked_cells(spec, kept)
        cells[:, absent] = np.minimum(cells[:, present[:1]], 0)
        tally = tally._replace(samples=kept._replace(cells=spec.kind.packed(cells)))
    return tally.with_chunks(Chunk(table + x, 0 * table, 0 * table, amount) for x in absent)

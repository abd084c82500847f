"""Adds up counts whose classes or groups differ, by their labels."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from cmcore._accumulators.counts import Counts
from cmcore._accumulators.derived import moved
from cmcore._accumulators.holder import Holder
from cmcore._accumulators.holders import beside
from cmcore._model.axes import LabelAxis, PredictedAxis
from cmcore._model.classes import Classes
from cmcore._model.combining import first_difference
from cmcore._model.labels import as_number_if_spelt
from cmcore._model.naming import exported_from
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, empty_tally
from cmcore._model.storage import DENSE, MAX_CELLS, Classwise

_A = TypeVar("_A", bound=Counts)


@exported_from("cmcore")
def merge(accumulators: Iterable[_A]) -> _A:
    """The sum of accumulators, with their classes and groups lined up by label.

    It has the options and the place of the first. Unlike with `+`, each may lack some classes or
    have them in another order.

    >>> a = ConfusionMatrix.from_data(preds=["cat", "dog"], targets=["cat", "cat"])
    >>> b = ConfusionMatrix.from_data(preds=["pig"], targets=["pig"])
    >>> merge([a, b]).labels
    ['cat', 'dog', 'pig']
    """
    if isinstance(accumulators, Counts):
        raise TypeError("merge takes a list of accumulators, as in merge([a, b])")
    parts = list(accumulators)
    if not parts:
        raise ValueError("merge needs at least one accumulator")
    if not all(isinstance(part, Counts) and part._kind == parts[0]._kind for part in parts):
        raise TypeError("merge takes accumulators of one kind")
    specs, holders = [part._spec for part in parts], [part._holder for part in parts]
    holders[0] = holders[0].copy(specs[0])
    if specs[0].has(PredictedAxis) and any(first_difference(specs[0], spec) for spec in specs):
        whole = _spec_of_union(specs)
        lined_up = (beside(part, _lined_up(part.tally(), whole)) for part in holders)
        return parts[0]._over(functools.reduce(_plus, lined_up))
    return parts[0]._over(functools.reduce(_plus, holders))


def _plus(a: Holder, b: Holder) -> Holder:
    return a.plus(b)


def _spec_of_union(specs: Sequence[Spec]) -> Spec:
    first = specs[0]
    if len({(isinstance(spec.storage, Classwise), spec.keeps_samples) for spec in specs}) > 1:
        raise ValueError("these counts cannot be merged: they differ in store or in keep_samples")
    for rule in ("iou", "scheme"):
        if len({spec.arguments.get(rule) for spec in specs}) > 1:
            raise ValueError(f"these counts cannot be merged: their {rule} differs")
    labels = _union([spec.reported for spec in specs], "classes")
    if first.has(LabelAxis):
        cuts = first.cuts if len(first.cuts or ()) == 1 else None
        return changed(first, num_labels=None, labels=labels, threshold=cuts)

    groups = [spec.groups for spec in specs if spec.groups is not None]
    if 0 < len(groups) < len(specs):
        raise ValueError("these counts cannot be merged: only some of them have groups")
    extras = {spec.reported.extra for spec in specs} - {None}
    if len(extras) > 1:
        raise ValueError(f"these counts cannot be merged: their catch_all differs ({extras})")
    changes: dict[str, Any] = {"num_classes": None, "labels": labels, "positive": None}
    changes |= {"groups": _union(groups, "groups") if groups else None, "ignore_index": None}
    cells = (len(labels) + len(extras)) ** 2 * len(changes["groups"] or [0])
    if any(spec.is_sparse for spec in specs) or (first.storage is DENSE and cells > MAX_CELLS):
        changes["store"] = "sparse"
    if len(labels) != 2 or list(labels) != list(first.classes.as_argument() or range(2)):
        changes["threshold"] = None
    if "catch_all" in first.arguments:
        changes["catch_all"] = next(iter(extras), None)
    if first.has_background:
        return _changed_where_known(
            first, {n: x for n, x in changes.items() if n != "ignore_index"}
        )
    classes = _changed_where_known(first, changes).classes

    def value(spec: Spec, position: int) -> Any:
        return classes.value(_places(spec.classes, classes)[position])

    ignored = {value(spec, position) for spec in specs for position in spec.ignored_positions}
    for spec in specs:
        counted = set(range(spec.classes.size)) - set(spec.ignored_positions)
        if ignored and ignored & {
            classes.value(_places(spec.classes, classes)[i]) for i in counted
        }:
            raise ValueError("these counts cannot be merged: they have different ignored classes")
    known = {*(classes.values or range(classes.size)), *(classes.names or ())}
    markers = [
        x
        for x in first.arguments["ignore_index"]
        if x not in known and first.classes.find(x) is None
    ]
    changes["ignore_index"] = [*markers, *ignored]
    if first.positive is not None and classes.size == 2:
        changes["positive"] = value(first, first.positive)
    return _changed_where_known(first, changes)


def _changed_where_known(spec: Spec, changes: dict[str, Any]) -> Spec:
    return changed(spec, **{name: x for name, x in changes.items() if name in spec.arguments})


def _keys(classes: Classes, as_text: bool) -> list[Any]:
    labels = classes.distinct_labels()[: classes.proper]
    return [str(label) if as_text else as_number_if_spelt(label) for label in labels]


def _union(sets: Sequence[Classes], plural: str) -> Any:
    """As a constructor takes it: sorted if each set is, and otherwise in the order of arrival."""
    is_named = [classes.names is not None for classes in sets]
    has_words = any(isinstance(x, str) for classes in sets for x in _keys(classes, False))
    as_text = has_words or all(is_named)
    orders = [_keys(classes, as_text) for classes in sets]
    spelt = {label for keys, named in zip(orders, is_named, strict=True) if named for label in keys}
    if has_words and not all(is_named) and not any(as_number_if_spelt(x) != x for x in spelt):
        raise ValueError(
            f"these counts cannot be merged: only some of them have names for their {plural}"
        )
    union = list(dict.fromkeys(label for keys in orders for label in keys))
    if all(keys == sorted(keys) for keys in orders):
        union.sort()
    valued = {
        (c.value(i), name)
        for c, keys in zip(sets, orders, strict=True)
        for i, name in enumerate(keys)
    }
    has_values = all(is_named) and any(classes.values for classes in sets)
    return dict(valued) if has_values and len(valued) == len(dict(valued)) == len(union) else union


def _places(classes: Classes, among: Classes) -> list[int]:
    as_text = among.names is not None
    places = {label: place for place, label in enumerate(_keys(among, as_text))}
    return [places[label] for label in _keys(classes, as_text)] + [among.proper] * (
        classes.extra is not None
    )


def _lined_up(tally: Tally, whole: Spec) -> Tally:
    old = tally.spec
    spec = _changed_where_known(whole, {"weighted": old.weighted, "on_invalid": old.on_invalid})
    places = _places(old.reported, whole.reported)
    if not old.has(LabelAxis):
        groups = (
            [0] if old.groups is None or whole.groups is None else _places(old.groups, whole.groups)
        )
        return moved(tally, spec, places, groups)
    new = empty_tally(spec)
    new.cells[places], new.counts[spec.cells :], new.witness[:] = (
        tally.cells,
        tally.sides,
        tally.witness,
    )
    return new

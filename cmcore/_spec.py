"""The static options of an accumulator, and the layout of the counters that follows from them.

Every accumulator counts into cells (group, row, column), followed by a few side bins. A row is
what was predicted and a column what was true; the kinds differ only in how a batch gives them.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cmcore._classes import (
    Classes,
    Label,
    Labels,
    as_count,
    as_label,
    one_or_several,
    parse_classes,
)

Rows: TypeAlias = Literal["pred", "true"]
OnInvalid: TypeAlias = Literal["raise", "skip"]
IgnoreIndex: TypeAlias = Label | float | Iterable[Label | float] | None

MAX_CELLS = 2**30
MAX_THRESHOLDS = 2**20

# The side bins. A sample with several faults goes to the first that applies. Where a sample
# adds to several counters, SPARE takes the additions that mean nothing.
IGNORED, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT, SPARE = range(6)
SIDE_BINS = 6
INVALID_BINS = (BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT)

BINARY = Classes(2)


@dataclass(frozen=True)
class Ignore:
    values: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    nan: bool = False


NOTHING_IGNORED = Ignore()


@dataclass(frozen=True, eq=False)
class Spec:
    kind: Literal["matrix", "multilabel", "sweep"]
    classes: Classes
    groups: Classes | None = None  # for multilabel data, the labels
    store: Literal["dense", "classwise", "one_vs_rest"] = "dense"
    cuts: tuple[float, ...] | None = None  # ascending; for multilabel data, one for each label
    rows: Rows = "pred"
    ignore: Ignore = NOTHING_IGNORED
    class_axis: int | None = None
    one_hot: bool = False
    weighted: bool = False
    on_invalid: OnInvalid = "raise"
    shape: tuple[int, int, int] = field(init=False)
    cells: int = field(init=False)

    def __post_init__(self) -> None:
        check_choice("rows", self.rows, ("pred", "true"))
        check_choice("on_invalid", self.on_invalid, ("raise", "skip"))
        check_choice("one_hot", self.one_hot, (False, True))
        check_choice("weighted", self.weighted, (False, True))
        groups, size = self.groups.size if self.groups else 1, self.classes.size
        if self.kind == "sweep":
            shape = (size if self.store == "one_vs_rest" else 1, len(self.cuts or ()) + 1, 2)
        else:
            shape = (groups, 3 if self.store == "classwise" else size, size)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "cells", math.prod(shape))
        if self.cells > MAX_CELLS:
            is_dense = self.kind == "matrix" and self.store == "dense"
            raise ValueError(
                f"these options need {self.cells:,} counters, and the limit is {MAX_CELLS:,} "
                "(8 GiB, or one dense matrix of 32,768 classes)"
                + ('; store="classwise" keeps 3 counters for each class' if is_dense else "")
            )

    @property
    def bins(self) -> int:
        return self.cells + SIDE_BINS

    @property
    def streams(self) -> int:
        """How many counters one sample adds to."""
        return {"dense": 1, "classwise": 2, "one_vs_rest": self.classes.size}[self.store]

    @property
    def reported(self) -> Classes:
        """What per-class results run over."""
        return self.groups if self.kind == "multilabel" and self.groups else self.classes

    @property
    def ignored_positions(self) -> tuple[int, ...]:
        """The classes that `ignore_index` names, which averages leave out."""
        if self.kind == "multilabel":
            return ()
        found = [self.classes.find(value) for value in self.ignore.values]
        return tuple(sorted(position for position in found if position is not None))

    def arguments(self) -> dict[str, Any]:
        """Arguments for this kind's builder that give this spec again."""
        ignored = [*self.ignore.values, *self.ignore.names, *([math.nan] * self.ignore.nan)]
        arguments = {
            "labels": self.reported.as_argument(),
            "ignore_index": ignored,
            "class_axis": self.class_axis,
            "weighted": self.weighted,
            "on_invalid": self.on_invalid,
        }
        if self.kind == "sweep":
            count = self.classes.size if self.store == "one_vs_rest" else None
            return arguments | {
                "num_classes": count,
                "thresholds": self.cuts,
                "one_hot": self.one_hot,
            }
        if self.kind == "multilabel":
            return arguments | {
                "num_labels": self.reported.size,
                "threshold": self.cuts,
                "rows": self.rows,
            }
        return arguments | {
            "num_classes": self.classes.size,
            "threshold": self.cuts and self.cuts[0],
            "rows": self.rows,
            "one_hot": self.one_hot,
            "groups": self.groups and (self.groups.as_argument() or self.groups.size),
            "store": self.store,
        }

    def changed(self, **changes: Any) -> Spec:
        arguments = self.arguments()
        for name in changes.keys() - arguments.keys():
            raise TypeError(f"unknown option {name!r}")
        spec: Spec = _BUILDERS[self.kind](**arguments | changes)
        return spec

    @cached_property
    def text(self) -> str:
        """The spec as strict JSON: its identity, and how it is stored."""
        arguments = self.arguments()
        arguments["ignore_index"] = [None if v != v else v for v in arguments["ignore_index"]]
        for name in ("labels", "groups"):
            if isinstance(mapping := arguments.get(name), dict):
                arguments[name] = {"values": list(mapping), "names": list(mapping.values())}
        return json.dumps({"kind": self.kind, **arguments}, sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Spec) and self.text == other.text)

    def __hash__(self) -> int:
        return hash(self.text)


def spec_from_text(text: str) -> Spec:
    arguments = dict(json.loads(text))
    arguments["ignore_index"] = [math.nan if v is None else v for v in arguments["ignore_index"]]
    for name in ("labels", "groups"):
        if isinstance(mapping := arguments.get(name), dict):
            arguments[name] = dict(zip(mapping["values"], mapping["names"], strict=True))
    spec: Spec = _BUILDERS[arguments.pop("kind")](**arguments)
    return spec


def matrix_spec(
    num_classes: int | None = None,
    labels: Labels | None = None,
    *,
    rows: Rows = "pred",
    ignore_index: IgnoreIndex = None,
    class_axis: int | None = None,
    threshold: float | None = None,
    one_hot: bool = False,
    weighted: bool = False,
    on_invalid: OnInvalid = "raise",
    groups: int | Labels | None = None,
    store: Literal["dense", "classwise"] = "dense",
) -> Spec:
    check_choice("store", store, ("dense", "classwise"))
    classes = parse_classes(num_classes, labels, "num_classes")
    cuts = None if threshold is None else _parse_cuts(threshold, "threshold")
    if cuts is not None and (classes.size != 2 or len(cuts) != 1):
        raise ValueError(
            f"threshold is one number, for exactly 2 classes, and there are {classes.size}; "
            "see MultilabelConfusionMatrix and ThresholdSweep"
        )
    return Spec(
        "matrix",
        classes,
        groups=_parse_groups(groups),
        store=store,
        cuts=cuts,
        rows=rows,
        ignore=_parse_ignore(ignore_index, classes),
        class_axis=_parse_axis(class_axis),
        one_hot=one_hot,
        weighted=weighted,
        on_invalid=on_invalid,
    )


def multilabel_spec(
    num_labels: int | None,
    labels: Labels | None,
    threshold: float | Iterable[float] | None,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    **options: Any,
) -> Spec:
    groups = parse_classes(num_labels, labels, "num_labels")
    cuts = None if threshold is None else _parse_cuts(threshold, "threshold")
    if cuts is not None and len(cuts) not in (1, groups.size):
        raise ValueError(f"give one threshold or {groups.size}, not {len(cuts)}")
    return Spec(
        "multilabel",
        BINARY,
        groups=groups,
        cuts=cuts,
        ignore=_parse_ignore(ignore_index, BINARY),
        class_axis=_parse_axis(class_axis),
        **options,
    )


def sweep_spec(
    thresholds: int | Iterable[float],
    num_classes: int | None,
    labels: Labels | None,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    **options: Any,
) -> Spec:
    if num_classes is None and labels is None:
        classes = BINARY
    else:
        classes = parse_classes(num_classes, labels, "num_classes")
    if classes.size < 2:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")

    is_count = not isinstance(thresholds, Iterable)
    cuts = () if is_count else tuple(sorted(_parse_cuts(thresholds, "thresholds")))
    count = as_count(thresholds, "thresholds", least=2) if is_count else len(cuts)
    if count > MAX_THRESHOLDS:
        raise ValueError(f"{count:,} thresholds are more than the limit of {MAX_THRESHOLDS:,}")
    if len(set(cuts)) < len(cuts):
        raise ValueError("thresholds holds a value more than once")
    return Spec(
        "sweep",
        classes,
        store="dense" if num_classes is None and classes.size == 2 else "one_vs_rest",
        cuts=cuts or tuple(step / (count - 1) for step in range(count)),
        ignore=_parse_ignore(ignore_index, classes),
        class_axis=_parse_axis(class_axis),
        **options,
    )


_BUILDERS: dict[str, Any] = {
    "matrix": matrix_spec,
    "multilabel": multilabel_spec,
    "sweep": sweep_spec,
}


def check_choice(name: str, given: object, choices: tuple[object, ...]) -> None:
    if not any(type(given) is type(choice) and given == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def check_addable(a: Spec, b: Spec) -> None:
    """Refuses counts whose sum would mean nothing."""
    if difference := first_difference(a, b):
        raise ValueError(f"these counts cannot be combined: they have different {difference}")


def first_difference(a: Spec, b: Spec) -> str | None:
    if a.kind != b.kind:
        return f"kinds ({a.kind} and {b.kind})"
    if a.reported != b.reported:
        return f"classes ({a.reported.describe()} and {b.reported.describe()})"
    if a.groups != b.groups:
        return "groups"
    if a.store != b.store:
        return f"stores ({a.store} and {b.store})"
    if a.kind == "sweep" and a.cuts != b.cuts:
        return "thresholds"
    if a.ignored_positions != b.ignored_positions:
        return "ignored classes"
    return None


def _parse_groups(groups: Any) -> Classes | None:
    if groups is None:
        return None
    if isinstance(groups, Iterable):
        return parse_classes(None, groups, "groups", "groups")
    return Classes(as_count(groups, "groups"))


def _parse_axis(class_axis: int | None) -> int | None:
    return None if class_axis is None else as_count(class_axis, "class_axis", least=-64)


def _parse_cuts(given: Any, what: str) -> tuple[float, ...]:
    entries = one_or_several(given)
    if any(isinstance(entry, str | bytes) or not hasattr(entry, "__float__") for entry in entries):
        raise TypeError(f"{what} must hold numbers, not {given!r}")
    cuts = tuple(float(entry) for entry in entries)
    if not cuts or not all(math.isfinite(cut) for cut in cuts):
        raise ValueError(f"{what} must hold one or more finite numbers")
    return cuts


def _parse_ignore(given: IgnoreIndex, classes: Classes) -> Ignore:
    if given is None:
        return NOTHING_IGNORED
    entries = one_or_several(given)
    labels = [as_label(entry, "ignore_index") for entry in entries if entry == entry]
    values, names = set(), set()
    for label in labels:
        if isinstance(label, int):
            values.add(label)
        elif (position := classes.find(label)) is None:
            names.add(label)
        else:
            values.add(classes.value(position))
    if any(not -(2**63) <= value < 2**64 for value in values):
        raise ValueError("ignore_index must fit in a 64-bit integer")
    return Ignore(tuple(sorted(values)), tuple(sorted(names)), nan=len(labels) < len(entries))

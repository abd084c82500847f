"""A fixed, ordered set of classes (or groups, or labels): their values in data, and their names."""

from __future__ import annotations

import enum
import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cmcore._model.labels import Label, as_label, as_number_if_spelt
from cmcore._model.options import as_count, one_or_several

__all__ = ["Classes", "Label", "Labels", "parse_classes"]

# Numbers or names; Enum members, bins and dates, which stand for their names; or a mapping.
Labels: TypeAlias = Iterable[Any] | Mapping[Any, Any]


@dataclass(frozen=True)
class Classes:
    size: int
    values: tuple[Any, ...] | None = None  # None stands for 0..size-1
    names: tuple[str, ...] | None = None
    extra: str | None = None  # the name of a last class, which has no value and is never averaged
    is_found: bool = field(default=False, compare=False)  # in data, so nobody declared their order

    @property
    def proper(self) -> int:
        """How many classes there are without the extra one."""
        return self.size if self.extra is None else self.size - 1

    @property
    def is_whole(self) -> bool:
        return self.values is None or float not in set(map(type, self.values))

    def with_extra(self, name: str) -> Classes:
        if self.find(name) is not None:
            raise ValueError(f"{name!r} is added as a last class, so it cannot be among the labels")
        return Classes(self.size + 1, self.values, self.names, name)

    def value(self, position: int) -> Any:
        return position if self.values is None else self.values[position]

    def label(self, position: int) -> Label:
        if self.extra is not None and position == self.proper:
            return self.extra
        return self.value(position) if self.names is None else self.names[position]

    def labels(self) -> list[Any]:
        proper: list[Any] = list(self.names or self.values or range(self.proper))
        return proper if self.extra is None else [*proper, self.extra]

    def distinct_labels(self) -> list[Any]:
        return self.labels() if self.names is None else self.distinct_names()

    def distinct_names(self, reserved: Iterable[str] = ()) -> list[str]:
        """Text for each class, where a repeated or reserved name is told apart by its value."""
        names = [str(label) for label in self.labels()]
        while clashes := {name for name, uses in Counter([*names, *reserved]).items() if uses > 1}:
            names = [
                f"{name} ({self.value(position) if position < self.proper else 'last'})"
                if name in clashes
                else name
                for position, name in enumerate(names)
            ]
        return names

    def distinct_at(self, positions: Iterable[int]) -> list[Label]:
        """Without names, it costs nothing for the classes that are not asked for."""
        label = self.label if self.names is None else self.distinct_names().__getitem__
        return [label(position) for position in positions]

    def find(self, label: Label) -> int | None:
        """The position of a value or a name, if it has one."""
        if isinstance(label, str):
            if label == self.extra:
                return self.proper
            if self.names is None:
                return None
            if label not in self.names:
                told_apart = self.distinct_names() if label.endswith(")") else []
                return told_apart.index(label) if label in told_apart else None
            if self.names.count(label) > 1:
                raise ValueError(f"{label!r} names several classes; give its integer value instead")
            return self.names.index(label)
        if self.values is None:
            return label if isinstance(label, int) and 0 <= label < self.proper else None
        return self.values.index(label) if label in self.values else None

    def position(self, label: Any, noun: str = "class") -> int:
        found = self.find(as_label(label, noun))
        if found is None:
            raise ValueError(f"there is no {noun} {label!r}; the choices are {self.describe()}")
        return found

    def positions(self, labels: Any) -> list[int]:
        return [self.position(label) for label in one_or_several(labels)]

    def describe(self) -> str:
        if self.names is None and self.values is None and self.extra is None:
            return f"0..{self.size - 1}"
        shown = ", ".join(repr(self.label(position)) for position in range(min(self.size, 6)))
        return f"[{shown}, ...]" if self.size > 6 else f"[{shown}]"

    def as_argument(self) -> Any:
        """What to pass as `labels` to get these classes again."""
        if self.names is not None and self.values is not None:
            return dict(zip(self.values, self.names, strict=True))
        return self.names or self.values


def parse_classes(
    count: int | None, labels: Labels | None, count_name: str, labels_name: str = "labels"
) -> Classes:
    """Classes from a constructor's count and labels, of which one may be missing."""
    if count is not None:
        if isinstance(count, (list, tuple, dict)):
            raise TypeError(f"{count_name} must be an integer; pass a list as {labels_name}=...")
        count = as_count(count, count_name)
    if labels is None:
        if count is None:
            raise ValueError(
                f"give {count_name} or {labels_name}; only from_data takes them from data"
            )
        return Classes(count)

    values, names = _values_and_names(labels, labels_name)
    size = len(values or names)
    if size == 0:
        raise ValueError(f"{labels_name} is empty")
    if count is not None and count != size:
        raise ValueError(f"{count_name} is {count}, but {labels_name} has {size} entries")
    if len(set(values)) < len(values):
        [(repeated, _)] = Counter(values).most_common(1)
        raise ValueError(f"{labels_name} holds the value {repeated} more than once")
    if any(not -(2**63) <= value < 2**63 for value in values):
        raise ValueError(f"the values in {labels_name} must fit in a signed 64-bit integer")
    is_plain = not values or values == list(range(size))
    return Classes(size, None if is_plain else tuple(values), tuple(names) or None)


def _values_and_names(labels: Labels, what: str) -> tuple[list[Any], list[str]]:
    if isinstance(labels, Mapping):
        return _of_mapping(labels, what)
    is_unordered = isinstance(labels, Set) and not hasattr(labels, "mapping")  # not a dict's keys
    if is_unordered or isinstance(labels, (str, bytes, int)):
        raise TypeError(f"{what} must be an ordered collection, not a {type(labels).__name__}")
    given = one_or_several(labels)
    if given and all(_is_numbered_member(entry) for entry in given):
        return _of_mapping({member.value: member.name for member in given}, what)
    entries = [as_label(entry, f"each entry of {what}") for entry in given]
    values = [entry for entry in entries if not isinstance(entry, str)]
    names = [entry for entry in entries if isinstance(entry, str)]
    if values and names:
        raise TypeError(f"{what} mixes integers and strings; a mapping gives values and names")
    return values, names


def _is_numbered_member(entry: Any) -> bool:
    return isinstance(entry, enum.Enum) and not isinstance(entry, int) and type(entry.value) is int


def _of_mapping(labels: Mapping[Any, Any], what: str) -> tuple[list[Any], list[str]]:
    """Values to names, also with the values as text, as JSON has them; or names to values."""
    pairs = [
        [as_label(x, f"each key and entry of {what}") for x in pair] for pair in labels.items()
    ]
    for candidates in ([[as_number_if_spelt(a), b] for a, b in pairs], [x[::-1] for x in pairs]):
        if all(not isinstance(v, str) and isinstance(n, str) for v, n in candidates):
            return [v for v, _ in sorted(candidates)], [str(n) for _, n in sorted(candidates)]
    raise TypeError(f"a mapping given as {what} must map integers to names, or names to integers")


def as_constant(number: Any) -> Any:
    """The same number. torch.compile may hold it as a symbol until then, and cannot sort those."""
    return operator.index(number) if isinstance(number, int) else math.ldexp(*math.frexp(number))

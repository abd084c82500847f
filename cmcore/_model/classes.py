"""A fixed, ordered set of classes (or groups, or labels): their values in data, and their names."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

from cmcore._model.options import as_count, one_or_several

Label: TypeAlias = int | str
Labels: TypeAlias = Iterable[Label] | Mapping[int, str]


@dataclass(frozen=True)
class Classes:
    size: int
    values: tuple[int, ...] | None = None  # None stands for 0..size-1
    names: tuple[str, ...] | None = None

    def value(self, position: int) -> int:
        return position if self.values is None else self.values[position]

    def label(self, position: int) -> Label:
        return self.value(position) if self.names is None else self.names[position]

    def labels(self) -> list[Any]:
        return list(self.names or self.values or range(self.size))

    def distinct_names(self, reserved: Iterable[str] = ()) -> list[str]:
        """Text for each class, where a repeated or reserved name is told apart by its value."""
        names = [str(label) for label in self.labels()]
        while clashes := {name for name, uses in Counter([*names, *reserved]).items() if uses > 1}:
            names = [
                f"{name} ({self.value(position)})" if name in clashes else name
                for position, name in enumerate(names)
            ]
        return names

    def find(self, label: Label) -> int | None:
        """The position of a value or a name, if it has one."""
        if isinstance(label, str):
            if self.names is None or label not in self.names:
                return None
            if self.names.count(label) > 1:
                raise ValueError(f"{label!r} names several classes; give its integer value instead")
            return self.names.index(label)
        if self.values is None:
            return label if 0 <= label < self.size else None
        return self.values.index(label) if label in self.values else None

    def position(self, label: Any, noun: str = "class") -> int:
        found = self.find(as_label(label, noun))
        if found is None:
            raise ValueError(f"there is no {noun} {label!r}; the choices are {self.describe()}")
        return found

    def positions(self, labels: Any) -> list[int]:
        return [self.position(label) for label in one_or_several(labels)]

    def describe(self) -> str:
        if self.names is None and self.values is None:
            return f"0..{self.size - 1}"
        shown = ", ".join(repr(self.label(position)) for position in range(min(self.size, 6)))
        return f"[{shown}, ...]" if self.size > 6 else f"[{shown}]"

    def as_argument(self) -> Any:
        """What to pass as `labels` to get these classes again."""
        if self.names is not None and self.values is not None:
            return dict(zip(self.values, self.names, strict=True))
        return self.names or self.values


def as_label(given: Any, what: str) -> Label:
    if isinstance(given, str):
        return str.__str__(given)
    if isinstance(given, int):
        return int(given)
    if hasattr(given, "numpy"):
        given = given.numpy()
    if hasattr(given, "item"):
        given = given.item()
    if isinstance(given, bytes):
        return given.decode()
    if isinstance(given, float) and given.is_integer():
        return int(given)
    try:
        return int(operator.index(given))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a string, not {given!r}") from None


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
            raise ValueError(f"give {count_name} or {labels_name}; they are never taken from data")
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


def _values_and_names(labels: Labels, what: str) -> tuple[list[int], list[str]]:
    if isinstance(labels, Mapping):
        pairs = [(as_label(key, f"each key of {what}"), name) for key, name in labels.items()]
        named = sorted((v, n) for v, n in pairs if isinstance(v, int) and isinstance(n, str))
        if len(named) < len(pairs):
            raise TypeError(f"a mapping given as {what} must map integers to names")
        return [value for value, _ in named], [str.__str__(name) for _, name in named]
    is_unordered = isinstance(labels, Set) and not hasattr(labels, "mapping")  # not a dict's keys
    if is_unordered or isinstance(labels, (str, bytes, int)):
        raise TypeError(f"{what} must be an ordered collection, not a {type(labels).__name__}")
    entries = [as_label(entry, f"each entry of {what}") for entry in one_or_several(labels)]
    values = [entry for entry in entries if isinstance(entry, int)]
    names = [entry for entry in entries if isinstance(entry, str)]
    if values and names:
        raise TypeError(f"{what} mixes integers and strings; a mapping gives values and names")
    return values, names

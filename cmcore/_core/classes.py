"""What a user's object stands for as a label, and a fixed, ordered set of classes or groups."""

from __future__ import annotations

import datetime
import enum
import math
import numbers
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from cmcore._core.options import as_count, one_or_several, shortened

Label: TypeAlias = int | float | str  # a float is never whole, unless it is past 64 bits

_PLAIN_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(\.[0-9]+)?")
_WITH_EXPONENT = re.compile(
    r"-?[0-9](\.[0-9]+)?[eE](\+0[0-9]|\+1[0-4]|-0[0-9])"
)  # as C and NumPy write

# Of pandas and the standard library. They are told by name, so that neither need be imported.
_KNOWN_BY_TEXT = ("Interval", "Period", "Timedelta", "timedelta", "timedelta64", "time", "UUID")

TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}
_SHEET_ERROR = re.compile(r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)")
_NO_NUMBER = re.compile(rf"n/?a|<na>|nan|null|none|-?inf(inity)?|{_SHEET_ERROR.pattern}", re.I)

# Numbers or names; Enum members, bins and dates, which stand for their names; or a mapping.
Labels: TypeAlias = Iterable[Any] | Mapping[Any, Any]


def is_missing(given: Any) -> bool:
    """pandas' NA and NaT are told by their type's name, so that it need not be imported."""
    if given is None or type(given).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(given, (numbers.Number, np.datetime64, np.timedelta64)) and bool(
        given != given
    )


def as_label(given: Any, what: str) -> Label:
    if isinstance(given, str):
        return str.__str__(given)
    if isinstance(given, int):
        return int(given)
    if (label := label_or_none(given)) is None:
        raise TypeError(f"{what} must be a number or a string, not {given!r}")
    return label


def label_or_none(given: Any) -> Label | None:
    if isinstance(given, (str, int)):
        return as_label(given, "")
    if is_missing(given):
        return None
    if isinstance(given, enum.Enum):
        return given.name
    if isinstance(given, (datetime.date, np.datetime64)):
        return _date_text(given)
    if type(given).__name__ in _KNOWN_BY_TEXT:
        return str(given)
    if hasattr(given, "numpy"):
        given = given.numpy()
    if isinstance(given, np.ndarray) and given.size == 1:
        return label_or_none(given.reshape(())[()])
    if isinstance(given, bytes):
        return given.decode(errors="surrogateescape")
    if isinstance(given, (np.bool_, np.integer)) or hasattr(given, "as_integer_ratio"):
        return _number(given)
    if getattr(given, "shape", None) == () and not isinstance(given, np.generic):
        return label_or_none(given.item())
    try:
        return operator.index(given)
    except TypeError:
        return None


def is_single_label(given: Any) -> bool:
    """Whether it is one text, or one object that stands for a text."""
    is_text = isinstance(given, (str, bytes, datetime.date, enum.Enum))
    return (is_text and not isinstance(given, int)) or type(given).__name__ in _KNOWN_BY_TEXT


def _number(given: Any) -> int | float | None:
    if not math.isfinite(given):
        return None
    if given == int(given) and -(2**63) <= int(given) < 2**64:
        return int(given)
    # As its own dtype prints it: 0.1, not 0.10000000149.
    near = float(str(given)) if isinstance(given, np.floating) else float(given)
    return None if near.is_integer() and given != int(given) else near


def _date_text(given: Any) -> str:
    if isinstance(given, np.datetime64):
        given = given.astype("datetime64[us]").item()
    return str(given).removesuffix(" 00:00:00")


def number_in(text: str) -> int | float | None:
    """The number that a text spells, if nothing else does so but for a ".0": not 007 or 1.10."""
    if _WITH_EXPONENT.fullmatch(text):
        return _number(float(text))
    if (found := _PLAIN_NUMBER.fullmatch(text)) is None:
        return None
    if not (found[2] or "").strip(".0"):
        return int(found[1])
    return float(text) if str(float(text)) == text else None


def as_number_if_spelt(label: Any) -> Any:
    number = number_in(label) if isinstance(label, str) else None
    return label if number is None else number


def one_spelling(labels: Collection[Any]) -> Callable[[Any], Any]:
    """How labels that belong together are written, so that one class is one value.

    They are text if all are text or any is a word, and otherwise numbers. So "1" is 1 beside
    numbers, and 1 is "1" beside words. Among nothing but truth values, "True" is 1. What is no
    label, such as None, stays as it is.
    """
    are_truths = 0 < len(labels) <= 12 and all(truth_of(label) is not None for label in labels)
    words = {truth_of(x): x for x in labels if is_word(x)} if are_truths else {}
    are_texts = all(isinstance(label, str) for label in labels) or any(map(is_word, labels))
    if words and not all(map(is_word, labels)):
        words, are_texts = {}, False

    def spell(label: Any) -> Any:
        if are_truths and (truth := truth_of(label)) is not None:
            if not are_texts:
                return truth
            return label if is_word(label) else words.get(truth, str(truth))
        return str(label) if are_texts else as_number_if_spelt(label)

    return lambda label: spell(label) if is_label(label) else label


def truth_of(label: Any) -> int | None:
    return TRUTHS.get(str(as_number_if_spelt(label)).lower())


def is_label(x: Any) -> bool:
    return type(x) in (int, str) or (type(x) is float and math.isfinite(x))


def missing_among(labels: Collection[Any]) -> set[str]:
    """The texts that stand for no class: a spreadsheet's errors, and "NA" among numbers."""
    texts = {label for label in labels if isinstance(label, str)}
    words = {text for text in texts if is_word(text.strip())}
    if len(words) < len(labels) and all(_NO_NUMBER.fullmatch(x.strip()) for x in words):
        return words
    return {word for word in words if _SHEET_ERROR.fullmatch(word.strip())}


def is_word(label: Any) -> bool:
    """Whether it is a text that spells no number."""
    return isinstance(as_number_if_spelt(label), str)


def loosely(label: Label) -> str:
    """Equal for labels that differ only in case, spaces, end marks or Unicode's forms.

    That makes headings the same class. Labels in data stay apart.
    """
    text = str(label)
    if not text.isascii():
        letters = unicodedata.normalize("NFKC", text)
        text = "".join(c for c in letters if unicodedata.category(c) != "Cf")
    text = " ".join(text.casefold().split())
    text = text.strip("\"'").rstrip(".,;!") or text
    return str(float(text)) if re.fullmatch(r"[-+]?[0-9]{1,15}(\.[0-9]*)?", text) else text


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
            for position, name in enumerate(names):
                if name in clashes:
                    value = self.value(position) if position < self.proper else "last"
                    names[position] = f"{name} ({value})"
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
        shown = ", ".join(
            shortened(repr(self.label(position))) for position in range(min(self.size, 6))
        )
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


def classes_in(options: dict[str, Any], count: str = "num_classes") -> Classes:
    """From a constructor's options, whose count and labels then get their plain form."""
    classes = parse_classes(options.get(count), options.get("labels"), count)
    options[count], options["labels"] = classes.size, classes.as_argument()
    return classes


BINARY = Classes(2)

"""The constructors' arguments that several kinds share, and their plain forms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from cmcore._core.arrays import Device
from cmcore._core.classes import Classes, Label, Labels, as_label, is_missing, parse_classes
from cmcore._core.options import (
    Framework,
    OnInvalid,
    Rows,
    ScoreType,
    Store,
    as_count,
    check_choice,
    one_or_several,
)
from cmcore._core.thresholds import (
    ManyThresholds,
    are_auto,
    as_thresholds,
    thresholds_for_any_scale,
    thresholds_for_probabilities,
)

IgnoreIndex: TypeAlias = Label | Iterable[Label | None] | None
Thresholds: TypeAlias = int | Iterable[float] | Literal["auto"]

Groups: TypeAlias = int | Labels | Literal["auto"] | None

MAX_THRESHOLDS, MAX_EVEN_THRESHOLDS = 2**27, 2**22


@dataclass(frozen=True)
class Ignore:
    values: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    nan: bool = False
    reals: tuple[float, ...] = ()  # fractional, or past 64 bits


NOTHING_IGNORED = Ignore()


class FoundGroups(tuple[Any, ...]):
    """The `groups` argument of counts with groups="auto": the labels that have come so far."""


class MatrixOptions(TypedDict, total=False):
    """The keyword options of `ConfusionMatrix`, besides `rows` and where its counts live."""

    ignore_index: IgnoreIndex
    class_axis: int | None
    threshold: float | None
    score_type: ScoreType
    one_hot: bool | None
    weighted: bool
    on_invalid: OnInvalid
    groups: Groups
    store: Store
    positive: Label | None
    catch_all: str | None
    keep_samples: bool


class StateOptions(MatrixOptions, total=False):
    rows: Rows


class PlacedOptions(MatrixOptions, total=False):
    framework: Framework | None
    device: Device


class DataOptions(PlacedOptions, StateOptions, total=False):
    num_classes: int | None
    labels: Labels | None


def ignore_argument(ignore: Ignore) -> list[Any]:
    listed = [*ignore.values, *ignore.reals, *ignore.names]
    return [*listed, math.nan] if ignore.nan else listed


def groups_argument(groups: Classes | None, given: Any) -> Any:
    if groups is not None and isinstance(given, (str, FoundGroups)):
        return FoundGroups(groups.labels())
    return None if groups is None else groups.as_argument() or groups.size


def parse_thresholds(thresholds: Thresholds, are_probabilities: bool) -> Sequence[float]:
    if isinstance(thresholds, ManyThresholds) or (
        isinstance(thresholds, tuple) and are_auto(thresholds)
    ):
        return thresholds
    if isinstance(thresholds, str):
        check_choice("thresholds", thresholds, ("auto",))
        return thresholds_for_probabilities() if are_probabilities else thresholds_for_any_scale()
    if not isinstance(thresholds, Iterable):
        count = as_count(thresholds, "thresholds", least=2)
        _check_thresholds(count, MAX_EVEN_THRESHOLDS)
        return as_thresholds(np.arange(count) / (count - 1))
    is_plain = type(thresholds) is np.ndarray and thresholds.dtype.kind == "f"
    if is_plain and (ascending := np.array(thresholds, np.float64).ravel()).size:
        parse_numbers([ascending.min(), ascending.max()], "thresholds")
    else:
        ascending = np.array(parse_numbers(thresholds, "thresholds"))
    _check_thresholds(ascending.size, MAX_THRESHOLDS)
    ascending.sort()
    if (ascending[1:] == ascending[:-1]).any():
        raise ValueError("thresholds holds a value more than once")
    return as_thresholds(ascending)


def _check_thresholds(count: int, most: int) -> None:
    if count > most:
        raise ValueError(f"{count:,} thresholds are more than the limit of {most:,}")


def parse_positive(positive: Label | None, classes: Classes) -> int | None:
    if positive is None:
        return None
    if classes.size != 2:
        raise ValueError(
            f"positive names one of 2 classes, and there are {classes.size}; see one_vs_rest"
        )
    return classes.position(positive)


def parse_groups(groups: Any) -> Classes | None:
    if groups is None:
        return None
    if isinstance(groups, str) and groups != "auto":
        raise TypeError(f'groups must be a number, an ordered collection or "auto", not {groups!r}')
    if isinstance(groups, str) or (isinstance(groups, FoundGroups) and not groups):
        return Classes(0)
    if isinstance(groups, Iterable):
        return parse_classes(None, groups, "groups", "groups")
    return Classes(as_count(groups, "groups"))


def parse_numbers(given: Any, what: str) -> tuple[float, ...]:
    entries = one_or_several(given)
    if any(isinstance(entry, (str, bytes)) or not hasattr(entry, "__float__") for entry in entries):
        raise TypeError(f"{what} must hold numbers, not {given!r}")
    thresholds = tuple(float(entry) for entry in entries)
    if not thresholds or not all(math.isfinite(threshold) for threshold in thresholds):
        raise ValueError(f"{what} must hold one or more finite numbers")
    return thresholds


def parse_ignore(given: IgnoreIndex, classes: Classes) -> Ignore:
    if given is None:
        return NOTHING_IGNORED
    entries = one_or_several(given)
    labels = [as_label(entry, "ignore_index") for entry in entries if not is_missing(entry)]
    numbers, names = set(), set()
    for label in labels:
        if not isinstance(label, str):
            numbers.add(label)
        elif (position := classes.find(label)) is None:
            names.add(label)
        else:
            numbers.add(classes.value(position))
    values = sorted(number for number in numbers if isinstance(number, int))
    if any(not -(2**63) <= value < 2**64 for value in values):
        raise ValueError("ignore_index must fit in a 64-bit integer")
    reals = tuple(sorted(numbers.difference(values)))
    return Ignore(tuple(values), tuple(sorted(names)), len(labels) < len(entries), reals)

"""Conditions such as "recall>=0.8", and the gate that holds a report against them."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from cmcore._core.options import nearest
from cmcore.metrics._define import DEFINITIONS

_HOLDS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
# The last sign counts, as a class may be called ">50K".
_FORM = re.compile(rf"\s*(.*?)\s*({'|'.join(_HOLDS)})\s*([^<>=]+?)\s*", re.DOTALL)

_OF_ALL = " avg"
_NO_METRIC = re.compile(r"(support|[^/]*_low|[^/]*_high)/")


class Condition(NamedTuple):
    key: str
    sign: str
    bound: float

    def holds_for(self, figure: float) -> bool:
        return _HOLDS[self.sign](figure, self.bound)

    def __str__(self) -> str:
        return f"{self.key} {self.sign} {self.bound:.15g}"


def condition(text: str, flag: str) -> Condition:
    found = _FORM.fullmatch(text)
    try:
        bound = float(found[3]) if found and found[1] else math.nan
    except ValueError:
        bound = math.nan
    if found is None or math.isnan(bound):
        raise ValueError(f'{flag} takes a condition in quotes, such as "recall>=0.8", not {text!r}')
    return Condition(found[1], found[2], bound)


def check_unambiguous(conditions: Sequence[Condition], figures: Mapping[str, float]) -> None:
    """A class or group that is named like an average has a key such as "recall/macro (0)"."""
    for asked in conditions:
        namesakes = [x for x in figures if re.fullmatch(rf"{re.escape(asked.key)} \(.*\)", x)]
        if namesakes and asked.key in figures:
            raise ValueError(
                f"the key {asked.key!r} is ambiguous; require {namesakes[0]!r} for the class or "
                f"group of that name, or {asked.key + _OF_ALL!r} for the figure of them all"
            )


def spelt_out(
    conditions: Sequence[Condition], keys: Collection[str], below: Collection[str]
) -> list[Condition]:
    """One for each key that a `*` matches. One that matches none stays, and so fails.

    A last `*` stands for classes or groups, and not for the averages that are `below` the table. A
    first one stands for metrics, and not for their intervals' ends or the support.
    """
    found = []
    for asked in conditions:
        pattern = re.compile(".*".join(map(re.escape, asked.key.split("*"))), re.DOTALL)
        matches = [
            key
            for key in keys
            if pattern.fullmatch(key)
            and not (asked.key.endswith("*") and key in below)
            and not (asked.key.startswith("*/") and _NO_METRIC.match(key))
        ]
        found += [asked._replace(key=key) for key in matches] or [asked]
    return found


def failures(
    conditions: Sequence[Condition], figures: Mapping[str, float], strict: Mapping[str, float]
) -> list[str]:
    """A line for each. `strict` has NaN where `figures` has a value that stands for 0/0."""
    lines = []
    for asked in conditions:
        if asked.key not in figures:
            asked = asked._replace(key=asked.key.removesuffix(_OF_ALL))
        estimate = re.sub(r"^([^/]*)_(low|high)(?=/|$)", r"\1", asked.key)
        figure = figures.get(asked.key)
        # A p-value is no more defined than its difference.
        sources = asked.key, estimate, re.sub("^p/", "difference/", asked.key)
        is_undefined = figures.get("total") == 0 or any(
            math.isnan(strict.get(x, 0)) for x in sources
        )
        if figure is None:
            lines.append(f"{asked}: there is no such figure{_hint(asked.key, estimate, figures)}")
        elif (is_undefined and asked.key != "total") or not math.isfinite(figure):
            lines.append(f"{asked}: it is {'infinite' if math.isinf(figure) else 'undefined'}")
        elif not asked.holds_for(figure):
            short = f"{figure:.6g}"
            lines.append(f"{asked}: it is {figure if asked.holds_for(float(short)) else short}")
    return lines


def _hint(key: str, estimate: str, figures: Mapping[str, float]) -> str:
    if estimate in figures:
        return "; intervals come with --intervals"
    shown = {part for name in figures for part in name.split("/")}
    for metric in (x for x in estimate.split("/")[:2] if x in DEFINITIONS and x not in shown):
        return f"; name {metric} among the metrics"
    return nearest(key, figures) or "; --format json lists the keys"

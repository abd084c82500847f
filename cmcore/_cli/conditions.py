"""Conditions such as "recall>=0.8", as flags give them."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import NamedTuple

_HOLDS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
# The last sign counts, as a class may be called ">50K".
_FORM = re.compile(rf"\s*(.*?)\s*({'|'.join(_HOLDS)})\s*([^<>=]+?)\s*", re.DOTALL)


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

"""What a user's object stands for as a label: a number, a text, or nothing."""

from __future__ import annotations

import datetime
import enum
import math
import numbers
import operator
import re
from typing import Any, TypeAlias

import numpy as np

Label: TypeAlias = int | float | str  # a float is never whole, unless it is past 64 bits

_PLAIN_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(\.[0-9]+)?")
_WITH_EXPONENT = re.compile(
    r"-?[0-9](\.[0-9]+)?[eE](\+0[0-9]|\+1[0-4]|-0[0-9])"
)  # as C and NumPy write

# Of pandas and the standard library. They are told by name, so that neither need be imported.
_KNOWN_BY_TEXT = ("Interval", "Period", "Timedelta", "timedelta", "timedelta64", "time", "UUID")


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

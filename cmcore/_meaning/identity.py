"""The one rule for whether two labels are the same class."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any

from cmcore._model.labels import Label, as_number_if_spelt

TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}
_SHEET_ERROR = re.compile(r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)")
_NO_NUMBER = re.compile(rf"n/?a|<na>|nan|null|none|-?inf(inity)?|{_SHEET_ERROR.pattern}", re.I)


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
            return (
                (label if is_word(label) else words.get(truth, str(truth))) if are_texts else truth
            )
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

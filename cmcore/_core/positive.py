"""Which of two classes is the positive one, and whether several have an order."""

from __future__ import annotations

import re
from typing import Any

from cmcore._core.classes import Classes, loosely
from cmcore._core.errors import Hint, InputError
from cmcore._core.spec import Spec

# Pairs of which everyone takes the second for the positive one.
_EVIDENT = (
    ("0", "1"),
    ("-1", "1"),
    ("-1", "+1"),
    ("-", "+"),
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("absent", "present"),
    ("inactive", "active"),
    ("benign", "malignant"),
    ("benign", "malicious"),
    ("ham", "spam"),
    ("control", "case"),
    ("healthy", "diseased"),
    ("healthy", "sick"),
    ("normal", "abnormal"),
    ("normal", "anomaly"),
    ("normal", "anomalous"),
    ("inlier", "outlier"),
    ("background", "foreground"),
)
_NEGATIONS = ("no", "non", "not")
# What the name of a score column may hold beside that of its class, as in "p_cat" or ".pred_no".
_SCORE_WORDS = re.compile(
    r"p|pr|probs?|probas?|probability|pred|predicted|prediction|scores?|logits?|conf|confidence|"
    r"class|label|of|is"
)


def positive_class(
    classes: Classes, said: int | None, *, is_scored: bool = False, column: Any = None
) -> int:
    """The position of the positive one of two classes. It raises where that would be a guess.

    Args:
        said: the position that `positive=` names.
        is_scored: whether a single score for each sample is to be about that class.
        column: the name of the column of those scores.
    """
    if said is not None:
        return said
    if (named := class_named_by(column, classes)) is not None:
        return named
    evident = evident_positive(classes)
    if evident is None and classes.is_found:
        raise _unsaid(classes, f"nothing says which of {classes.describe()} is the positive class")
    if evident == 0 and is_scored and not classes.is_found:
        raise _unsaid(
            classes,
            f"by its name {classes.label(0)!r} is the positive class, but by the order of the "
            f"labels a score is about {classes.label(1)!r}",
        )
    return 1 if evident is None else evident


def _unsaid(classes: Classes, cause: str) -> InputError:
    first, second = classes.label(0), classes.label(1)
    return InputError(
        cause,
        Hint("; give {}", f"positive={first!r}", first),
        Hint(" or {}", f"positive={second!r}", second),
    )


def evident_positive(classes: Classes) -> int | None:
    """In plain operations on text, which torch.compile can follow."""
    names = [str(classes.label(x)).strip().lower().removesuffix(".0") for x in (0, 1)]
    for position in (0, 1):
        negative, positive = names[1 - position], names[position]
        negated = [no + mark + positive for no in _NEGATIONS for mark in ("", " ", "_", "-")]
        if (negative, positive) in _EVIDENT or negative in negated:
            return position
    return None


def class_named_by(column: Any, classes: Classes) -> int | None:
    """The class that a score column is named after, if any."""
    if not isinstance(column, str) or column.isdecimal():  # a bare number is only its place
        return None
    words = _words(column)
    for position in range(classes.proper):
        label = str(classes.label(position))
        own = _words(label)
        if all(map(_SCORE_WORDS.fullmatch, own)):
            continue
        for start in range(len(words)):
            others = words[:start] + words[start + len(own) :]
            if words[start : start + len(own)] == own and all(map(_SCORE_WORDS.fullmatch, others)):
                return position
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+|[<>]", loosely(text).removesuffix(".0"))


def said_positive(spec: Spec) -> int | None:
    """For `positive_class`. Scores have been counted for one class, which settles it."""
    if spec.positive is None and spec.takes_one_score:
        return 1
    return spec.positive


def check_thresholds_are_clear(spec: Spec) -> None:
    """For a constructor: what its thresholds are about, and on which scale."""
    if spec.takes_one_score and spec.arguments["positive"] is None and not spec.top_label:
        positive_class(spec.reported, None, is_scored=True)
    is_decided = spec.arguments.get("threshold") is not None
    if spec.has_logits and is_decided and not all(0 < x < 1 for x in spec.thresholds or ()):
        raise InputError(
            "with ",
            Hint("{}", 'score_type="logit"', "logit"),
            ", a threshold is a probability between 0 and 1; 0.5 stands for a logit of 0",
        )


def check_column_fits(spec: Spec, column: Any) -> None:
    """For a batch whose scores come in a named column, once the positive class is settled."""
    is_unsaid = spec.takes_one_score and spec.arguments["positive"] is None
    if is_unsaid and class_named_by(column, spec.reported) == 0:
        cause = f"the column {column!r} is named after the class that is not the positive one"
        raise _unsaid(spec.reported, cause)


def check_ordered(classes: Classes | None, what: str) -> None:
    if classes is None or not classes.is_found or classes.proper <= 2:
        return
    if _is_by_alphabet(classes.labels()[: classes.proper]):
        raise InputError(
            f"{what} goes by the order of the classes, and {classes.describe()} are only in "
            "that of the alphabet",
            Hint("; give {} from the lowest grade to the highest", "labels=[...]"),
        )


def _is_by_alphabet(labels: list[Any]) -> bool:
    """Whether they are sorted texts, and not numbered in that order as "G1" and "G2" are."""
    if not isinstance(labels[0], str) or labels != sorted(labels):
        return False
    parts = [re.fullmatch(r"(\D*?)(-?\d+)(\D*)", text) for text in labels[:1000]]
    numbers = [int(found[2]) for found in parts if found]
    is_one_word = len({found and found[1] for found in parts}) == 1
    return not (is_one_word and len(numbers) == len(parts) and numbers == sorted(set(numbers)))

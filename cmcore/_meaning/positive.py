"""Which of two classes is the positive one, and whether several have an order."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from cmcore._backend.tracing import python_is_traced
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import TARGETS
from cmcore._meaning.discovery import find_classes, holds_scores
from cmcore._meaning.identity import loosely
from cmcore._model.classes import Classes, Label, parse_classes
from cmcore._model.errors import InputError, warn, warn_once
from cmcore._model.messages import advice
from cmcore._model.spec import Spec

# Pairs of which everyone takes the second for the positive one.
_EVIDENT = re.compile(
    r"0\.0 1\.0|-1\.0 1\.0|false true|f t|no yes|n y|negative positive|neg pos|absent present|"
    r"(?:no|non|not)[ _-]?(.+) \1"
)


def positive_among(classes: Classes, said: int | None) -> int:
    """Its position: the second, unless another was said."""
    if said is not None:
        return said
    if not python_is_traced() and _is_unclear(classes):
        first, second = (advice("{}", f"positive={x!r}", x) for x in map(classes.label, (0, 1)))
        order = "in the alphabet" if classes.by_alphabet else "of the labels"
        warn_once(
            classes,
            "positive",
            f"the positive class is the second {order}, which here is {classes.label(1)!r}; "
            "give " + first + " or " + second + " to say which you mean",
        )
    return 1


def said_positive(spec: Spec) -> int | None:
    """For `positive_among`. A sweep has put its positive class second, and has warned already."""
    if not (spec.is_sweep and spec.asks is None):
        return spec.positive
    return 1 if not python_is_traced() and _is_unclear(spec.reported) else None


def _is_unclear(classes: Classes) -> bool:
    if classes.by_alphabet:
        return not _EVIDENT.fullmatch(" ".join(map(loosely, classes.labels()[:2])))
    return classes.values is not None and classes.values[0] == 1 > classes.values[1]


def takes_one_score(spec: Spec) -> bool:
    return spec.cuts is not None and spec.asks is None


def warn_if_scores_are_unclear(spec: Spec, given: Label | None) -> None:
    if takes_one_score(spec) and given is None:
        positive_among(spec.reported, None)


def warn_if_unordered(classes: Classes | None, what: str) -> None:
    if classes is not None and classes.by_alphabet and classes.proper > 2:
        warn_once(
            classes,
            "order",
            f"{what} goes by the order of the classes, and {classes.describe()} are in that of the "
            "alphabet" + advice("; give {} from the lowest grade to the highest", "labels=[...]"),
        )


def warn_of_unsaid_average(spec: Spec) -> None:
    """Someone who names a positive class hardly means the mean of it and the other."""
    if spec.positive is not None:
        name = spec.classes.label(spec.positive)
        warn(
            "metrics by class are macro averages of both classes here"
            + advice("; give {}", 'average="binary"', "binary")
            + f" for those of the positive class, {name!r}"
        )


def classes_of_sweep(
    operands: Sequence[Any], options: dict[str, Any], has_classes: bool
) -> tuple[list[Any], dict[str, Any]]:
    """As `find_classes`. A single score is about the second class, so `positive` goes there."""
    if options.get("multilabel"):
        return list(operands), options
    has_class_axis = holds_scores(operands, options)
    found: dict[str, Any] = options | {"threshold": None if has_class_axis else 0}
    if not has_classes:
        operands, found = find_classes(operands, found, math.prod(operands[TARGETS].shape))
    del found["threshold"]
    classes = parse_classes(found.get("num_classes"), found["labels"], "num_classes")
    positive, labels = found.pop("positive", None), classes.as_argument()
    if classes.size != 2 and (positive is not None or not has_class_axis):
        raise InputError(
            f"one score for each sample is about one of 2 classes, and the targets have "
            f"{classes.describe()}"
            + (advice("; name both with {}", "labels=[...]") if classes.size == 1 else "")
        )
    if positive is not None and classes.position(positive) == 0:
        targets = operands[TARGETS]
        is_text = isinstance(targets, Coded) and all(isinstance(x, str) for x in targets.categories)
        if has_class_axis:
            raise ValueError("scores with a class axis are about each class; leave positive out")
        if classes.names and (classes.values or not is_text):  # names must keep their values
            found["positive"] = positive
        else:
            labels = (classes.values or classes.names or (0, 1))[::-1]
    return list(operands), found | {
        "num_classes": classes.size if has_class_axis else None,
        "labels": labels,
    }

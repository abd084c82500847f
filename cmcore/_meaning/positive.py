"""Which of two classes is the positive one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cmcore._backend.tracing import python_is_traced
from cmcore._inputs.shapes import TARGETS
from cmcore._meaning.discovery import find_classes, holds_scores
from cmcore._model.classes import Classes, Label, parse_classes
from cmcore._model.errors import warn
from cmcore._model.messages import advice
from cmcore._model.spec import Spec


def positive_among(classes: Classes, said: int | None) -> int:
    """Its position: the second, unless another was said."""
    if said is not None:
        return said
    if not python_is_traced() and _starts_with_one(classes):
        first, second = (advice("{}", f"positive={x!r}", x) for x in map(classes.label, (0, 1)))
        warn(
            f"the positive class is the second of the labels, which here is {classes.label(1)!r}; "
            "give " + first + " or " + second + " to say which you mean"
        )
    return 1


def warn_if_scores_are_unclear(spec: Spec) -> None:
    """For new counts that take one score for each sample."""
    if spec.cuts is None or spec.asks is not None:
        return
    if not spec.is_sweep:
        positive_among(spec.classes, spec.positive)
    elif _starts_with_one(spec.classes):
        warn("scores are about the second of the labels, which here is not 1; check their order")


def classes_of_sweep(
    operands: Sequence[Any], options: dict[str, Any], positive: Label | None, has_classes: bool
) -> tuple[list[Any], dict[str, Any]]:
    """As `find_classes`. A single score is about the second class, so `positive` goes there."""
    if options.get("multilabel"):
        if positive is not None:
            raise ValueError(
                "multilabel scores are about each label's presence; leave positive out"
            )
        return list(operands), options
    has_class_axis = holds_scores(operands, options)
    found: dict[str, Any] = options | {
        "positive": positive,
        "threshold": None if has_class_axis else 0,
    }
    if not has_classes:
        operands, found = find_classes(operands, found, math.prod(operands[TARGETS].shape))
    classes = parse_classes(found.get("num_classes"), found["labels"], "num_classes")
    if classes.size != 2 and (positive is not None or not has_class_axis):
        raise ValueError(
            f"one score for each sample is about one of 2 classes, and the targets have "
            f"{classes.describe()}"
        )
    labels = classes.as_argument()
    if positive is not None and classes.position(found["positive"]) == 0:
        labels = (classes.values or classes.names or (0, 1))[::-1]
        if has_class_axis or (classes.values and classes.names):
            raise ValueError(
                "here the scores are about the second class; reorder the labels in place of "
                "giving positive"
            )
    named = {"num_classes": classes.size if has_class_axis else None, "labels": labels}
    return list(operands), options | named | {"ignore_index": found.get("ignore_index")}


def _starts_with_one(classes: Classes) -> bool:
    return classes.values is not None and classes.values[0] == 1 > classes.values[1]

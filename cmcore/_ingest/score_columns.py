"""What the scores that a sweep is made from are about: one class, or each of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._containers.columns import Frame
from cmcore._containers.unpack import as_array
from cmcore._counting.class_scores import with_swept_scores
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import PREDS, TARGETS
from cmcore._meaning.batches import resolve
from cmcore._meaning.discovery import find_classes, holds_scores
from cmcore._meaning.positive import class_named_by, positive_class
from cmcore._model.arguments import parse_positive
from cmcore._model.classes import Classes, parse_classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import SWEEP
from cmcore._model.messages import advice
from cmcore._model.presets import Options, make_spec

_ROUNDING = 0.005  # of a probability that was written with two decimals
_ROWS_LOOKED_AT = 1000


def with_positive(options: Options, column: Any) -> Options:
    """Settles which class a single score is about. `column` is the name of the scores' column."""
    classes = _classes_in(options)
    if classes.size != 2:  # which the spec refuses
        return options
    said = parse_positive(options.get("positive"), classes)
    position = positive_class(classes, said, is_scored=True, column=column)
    return options | {"positive": classes.value(position)}


def _classes_in(options: Options) -> Classes:
    classes = parse_classes(options.get("num_classes"), options.get("labels"), "num_classes")
    return replace(classes, is_found=bool(options.get("is_found")))


def classes_of_sweep(
    operands: Sequence[Any], options: Options, has_classes: bool, column: Any
) -> tuple[list[Any], Options]:
    """As `find_classes`. `column` is the name of a lone column of scores."""
    operands = list(operands)
    if options.get("multilabel"):
        return operands, options
    has_class_axis = holds_scores(operands, options)
    if not has_classes:
        options = options | {"threshold": None if has_class_axis else 0}
        operands, options = find_classes(operands, options, math.prod(operands[TARGETS].shape))
        del options["threshold"]
    classes = _classes_in(options)
    if has_class_axis:
        _check_one_model(operands[PREDS], classes, options)
        if options.get("positive") is None:
            return operands, options | {"num_classes": classes.size}
    if classes.size != 2:
        raise InputError(
            f"one score for each sample is about one of 2 classes, and the targets have "
            f"{classes.describe()}"
            + (advice("; name both with {}", "labels=[...]") if classes.size == 1 else "")
        )
    options = with_positive(options, column) | {"num_classes": None}
    options["labels"] = classes.as_argument()
    if has_class_axis:
        spec = make_spec(SWEEP, **options)
        operands[PREDS] = with_swept_scores(spec, resolve(spec, operands), lambda: None)[0][PREDS]
    if classes.position(options["positive"]) == 1:
        return operands, options
    targets = operands[TARGETS]
    is_text = isinstance(targets, Coded) and all(isinstance(x, str) for x in targets.categories)
    if options.get("one_hot") or (classes.names and (classes.values or not is_text)):
        return operands, options  # where the classes' own positions or values matter
    turned = (classes.values or classes.names or (0, 1))[::-1]
    return operands, options | {"labels": turned, "positive": turned[1]}


def _check_one_model(scores: Any, classes: Classes, options: Options) -> None:
    """Refuses named columns that are more likely the scores of several models."""
    if not isinstance(scores, Frame) or not scores.names or options.get("score_type"):
        return
    if all(class_named_by(str(name), classes) is not None for name in scores.names):
        return
    sums = np.asarray(as_array(scores)[:_ROWS_LOOKED_AT], np.float64).sum(axis=1)
    if (abs(sums - 1) > _ROUNDING * (len(scores.names) + 1)).any():
        raise InputError(
            f"the columns {scores.names[:6]} do not add up to 1, so they are not one model's "
            "probabilities; if each is a model, use compare"
            + advice(", and if each is a class, give {}", 'score_type="logit"', "logit")
            + advice(" or {}", 'score_type="raw"', "raw")
        )

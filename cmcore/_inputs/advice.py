"""The error for invalid samples: how many, on which side, one such value and the likely cure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._model.errors import InvalidLabelError
from cmcore._model.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, BAD_WEIGHT, INVALID_BINS, Spec
from cmcore._model.state import WITNESS_LIMIT, WITNESS_NAN

UNRECORDED = object()
_NOUNS = {BAD_TARGET: "target", BAD_PRED: "prediction", BAD_GROUP: "group", BAD_WEIGHT: "weight"}


def batch_error(spec: Spec, sides: Sequence[int], examples: dict[int, Any]) -> InvalidLabelError:
    return InvalidLabelError(
        f"{_describe(spec, sides, examples)} Nothing from this batch was counted; "
        'on_invalid="skip" would count its valid samples.'
    )


def late_error(spec: Spec, sides: Sequence[int], witness: Sequence[float]) -> InvalidLabelError:
    examples = dict(zip(INVALID_BINS, map(_decode, witness), strict=True))
    return InvalidLabelError(
        f"{_describe(spec, sides, examples)} They came in earlier updates "
        'and are in no cell; copy(on_invalid="skip") reads the valid counts.'
    )


def _decode(witness: float) -> Any:
    if witness == -math.inf:
        return UNRECORDED
    if witness == WITNESS_NAN:
        return math.nan
    if abs(witness) >= WITNESS_LIMIT:
        return math.copysign(math.inf, witness)
    if witness.is_integer():
        return int(witness)
    narrow = np.float32(witness)
    return float(str(narrow)) if float(narrow) == witness else witness  # 0.9, not 0.89999998


def _describe(spec: Spec, sides: Sequence[int], examples: dict[int, Any]) -> str:
    sentences = []
    for side in INVALID_BINS:
        if count := sides[side]:
            example = examples.get(side, UNRECORDED)
            quoted = "" if example is UNRECORDED else f", such as {example!r}"
            sentences.append(
                f"{count:,} invalid {_NOUNS[side]}{'s' * (count != 1)}{quoted}: "
                f"{_cure(spec, side, example)}."
            )
    return " ".join(sentences)


def _cure(spec: Spec, side: int, example: Any) -> str:
    if side == BAD_WEIGHT:
        return "weights must be finite and not negative"
    if side == BAD_GROUP and spec.groups is not None:
        return f"the groups are {spec.groups.describe()}"
    if side == BAD_TARGET and spec.one_hot:
        return "a one-hot row needs a single positive maximum; leave padding out with mask="

    classes = f"the classes are {spec.classes.describe()}"
    if spec.classes.names is not None and not isinstance(example, (str, bytes)):
        classes += f", with the values {replace(spec.classes, names=None).describe()}"
    if example is UNRECORDED and side == BAD_TARGET:
        return classes
    is_number = isinstance(example, (int, float))
    is_missing = not isinstance(example, (str, bytes)) and (not is_number or example != example)
    if is_missing and side == BAD_PRED:
        return "a score is NaN, or a label is missing or unknown; check the model's output"
    if is_missing:
        return "a label is missing or unknown; ignore_index=float('nan') drops missing targets"
    if is_number and math.isfinite(example) and example != int(example):
        if side == BAD_TARGET:
            return "labels are whole numbers; the order is (preds, targets), and see one_hot=True"
        if spec.classes.size == 2:
            return "labels are whole numbers; for scores give threshold=0.5, or 0 for logits"
        return (
            "labels are whole numbers; scores need a class axis, and one-hot targets one_hot=True"
        )
    if isinstance(example, (str, bytes)) and spec.classes.names is None:
        return f"{classes}; give labels=[...] to match text to them"
    if side == BAD_TARGET:
        return f"{classes}; if it marks samples to drop, give ignore_index={example!r}"
    return f"{classes}; check num_classes and labels (ignore_index applies to targets only)"

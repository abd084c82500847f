"""The error for invalid samples: how many, on which side, one such value and the likely cure."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore._model.errors import InvalidLabelError
from cmcore._model.labels import is_missing, label_or_none
from cmcore._model.messages import Message, advice
from cmcore._model.score_types import SAYING_THE_TYPE
from cmcore._model.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, BAD_WEIGHT, INVALID_BINS, Spec
from cmcore._model.state import WITNESS_LIMIT, WITNESS_NAN

UNRECORDED = object()
SKIPPING = advice("; {} would count its valid samples", 'on_invalid="skip"')
_MATCHING_TEXT = advice("; give {} to match text to them", "labels=[...]")
_NOUNS = {BAD_TARGET: "target", BAD_PRED: "prediction", BAD_GROUP: "group", BAD_WEIGHT: "weight"}


# What people write for a sample that has no class. Anything else may be a class that is missing.
_MARKERS = (99, 255, 999, 9999, 65535)
_MARKER_WORDS = re.compile(r"|-|\?|n/?a|none|null|unknown|unlabell?ed|void|ignore")


class Clues(NamedTuple):
    """What a whole batch shows. An error that comes later has none."""

    preds: Set[float] = frozenset()  # distinct numbers, if they are few
    targets: Set[float] = frozenset()
    looks_one_hot: bool = False


def batch_error(
    spec: Spec, sides: Sequence[int], examples: dict[int, Any], clues: Clues
) -> InvalidLabelError:
    faults, example = _describe(spec, sides, examples, clues), examples.get(BAD_TARGET)
    # Skipping a model's failures would flatter it, and so would skipping a whole class.
    is_class = isinstance(label := label_or_none(example), int) and _renumbering(spec, label, clues)
    skipping = "" if sides[BAD_PRED] or is_class else SKIPPING
    return InvalidLabelError(faults + "Nothing from this batch was counted" + skipping + ".")


def late_error(spec: Spec, sides: Sequence[int], witness: Sequence[float]) -> InvalidLabelError:
    examples = dict(zip(INVALID_BINS, map(_decode, witness), strict=True))
    if spec.is_sweep or spec.checks_range:  # every invalid score is kept as NaN
        examples[BAD_PRED] = UNRECORDED
    return InvalidLabelError(
        _describe(spec, sides, examples, Clues()) + "They came in earlier updates "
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


def _describe(spec: Spec, sides: Sequence[int], examples: dict[int, Any], clues: Clues) -> Message:
    sentences = Message()
    for side in INVALID_BINS:
        if count := sides[side]:
            example = examples.get(side, UNRECORDED)
            quoted = "" if example is UNRECORDED else f", such as {example!r}"
            sentences += f"{count:,} invalid {_NOUNS[side]}{'s' * (count != 1)}{quoted}: "
            sentences += _cure(spec, side, example, clues) + ". "
    return sentences


def _cure(spec: Spec, side: int, example: Any, clues: Clues) -> str:
    if side == BAD_WEIGHT:
        return "weights must be finite and not negative"
    if side == BAD_GROUP and example is not UNRECORDED and is_missing(example):
        return "a sample that counts needs a group"
    if side == BAD_GROUP and spec.groups is not None:
        return f"the groups are {spec.groups.describe()}"
    if side == BAD_TARGET and spec.one_hot:
        return "a one-hot row needs a single positive maximum; leave padding out with mask="
    classes = f"the classes are {spec.classes.describe()}"
    if spec.classes.names is not None and not isinstance(example, (str, bytes)):
        classes += f", with the values {replace(spec.classes, names=None).describe()}"
    if example is UNRECORDED and side == BAD_TARGET:
        return classes
    catching = ""
    if "catch_all" in spec.arguments:
        catching = advice("; {} counts such answers as wrong", 'catch_all="other"', "other")
    if side == BAD_PRED and spec.cuts is not None:
        if example is not UNRECORDED and not is_missing(example):
            return "these scores are taken as probabilities, from 0 to 1" + SAYING_THE_TYPE
        is_of_two_columns = spec.is_sweep and spec.asks is None and not spec.has_logits
        if is_of_two_columns or (spec.checks_range and example is UNRECORDED):
            return "a score is NaN, or a probability is outside 0 to 1" + SAYING_THE_TYPE
    if example is UNRECORDED or is_missing(example):
        if side == BAD_PRED:
            cause = "a score is NaN, or a label is missing or unknown; check the model's output"
            return cause + catching
        dropping = advice("; {} drops missing targets", "ignore_index=float('nan')", "")
        return "a label is missing or unknown" + dropping
    label = label_or_none(example)
    if isinstance(label, float) and label % 1 and spec.classes.is_whole:
        return "labels are whole numbers; " + _cure_for_fraction(spec, side, clues)
    if side == BAD_PRED and (positions := _as_positions(spec, label, clues)):
        return classes + "; " + positions
    if isinstance(label, int) and (renumbering := _renumbering(spec, label, clues)):
        return classes + "; " + renumbering
    is_unnamed_text = isinstance(label, str) and spec.classes.names is None
    if side == BAD_PRED:
        return classes + (_MATCHING_TEXT if is_unnamed_text else "; check the labels") + catching
    if _is_marker(label):
        dropping = advice(
            "; if it marks samples to drop, give {}", f"ignore_index={label!r}", label
        )
        if spec.classes.size == 2 and isinstance(label, int) and len(clues.targets) < 3:
            dropping = "; if it is one of the two, map it to that" + dropping
        return classes + dropping
    if spec.is_multilabel:
        return "multilabel targets hold 0 or 1 for each label"
    if is_unnamed_text:
        return classes + _MATCHING_TEXT
    counted = advice("{} or ", "num_classes")
    return classes + "; if it is a class too, add it to " + counted + advice("{}", "labels")


def _cure_for_fraction(spec: Spec, side: int, clues: Clues) -> str:
    if side == BAD_TARGET:
        return "the order is (preds, targets), and see one_hot=True"
    if clues.looks_one_hot and not spec.is_multilabel:
        return "these are scores beside one-hot targets, so give one_hot=True"
    if spec.classes.size == 1:
        return "one output channel decides between 2 classes, so give num_classes=2 and threshold="
    if spec.classes.size > 2:
        return "scores need a class axis, and one-hot targets one_hot=True"
    unless = "" if clues.targets or spec.is_multilabel else "; for two columns, one_hot=True"
    return advice("for scores give {}", "threshold=0.5", 0.5) + unless


def _as_positions(spec: Spec, label: Any, clues: Clues) -> str | None:
    """The cure if predictions come from an argmax, and the classes are not 0..K-1."""
    values, positions = spec.classes.values, range(spec.classes.size)
    if (
        values is None
        or not isinstance(label, int)
        or not all(x in positions for x in {label, *clues.preds})
    ):
        return None
    is_run = list(values) == [values[0] + i for i in positions]
    mapping = f"add {values[0]}" if is_run else "look them up in the labels"
    return f"if these are positions from an argmax, pass the scores, or {mapping}"


def _renumbering(spec: Spec, label: int, clues: Clues) -> str | None:
    """The cure if the data numbers its classes in another way."""
    size, ignored = spec.classes.size, set(spec.ignore.values)
    if spec.classes.values is not None:
        return None
    seen = sorted(int(x) for x in (clues.preds | clues.targets) - ignored if float(x).is_integer())
    pair = sorted(clues.targets - ignored)
    if size == 2 and pair in ([0, 255], [-1, 1]) and label in pair:
        mapping = f"map them to 0 and 1, as in targets == {pair[1]:g}"
        said = f"the targets hold only {pair[0]:g} and {pair[1]:g}, so those are the classes: "
        if len(seen) > 2 or spec.is_multilabel:
            return said + mapping
        return said + advice("give {}, or ", f"labels={seen}", *seen) + mapping
    if spec.is_multilabel:
        return None
    if label == size and all(1 <= x <= size for x in seen):
        few = list(range(1, size + 1)) if size <= 10 else []
        words = f"labels={few or f'range(1, {size + 1})'}"
        return advice("if they are numbered from 1, give {}", words, *few)
    if len(seen) == size <= 10 and label in clues.preds & clues.targets:
        return advice("if they have other values, give {}", f"labels={seen}", *seen)
    strays = [x for x in seen if x in clues.targets and not 0 <= x < size and not _is_marker(x)]
    if len(strays) > 1:
        return (
            f"the targets hold many distinct values outside them, from {strays[0]} to {strays[-1]}"
        ) + advice("; map the values to classes with {}", "labels={value: name, ...}")
    return None


def _is_marker(label: Any) -> bool:
    if isinstance(label, str):
        return bool(_MARKER_WORDS.fullmatch(label.strip().casefold()))
    return label is not None and (label < 0 or label in _MARKERS or label >= 2**31 - 1)

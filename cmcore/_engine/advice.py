"""The error for invalid samples: how many, on which side, one such value and the likely cure."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.classes import is_missing, label_or_none
from cmcore._core.errors import Hint, InvalidLabelError, Parts
from cmcore._core.options import shortened
from cmcore._core.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, BAD_WEIGHT, INVALID_SIDES, Spec
from cmcore._core.tally import WITNESS_LIMIT, WITNESS_NAN
from cmcore._core.thresholds import SAYING_THE_TYPE

UNRECORDED = object()
_SKIPPING = Hint("; {} would count its valid samples", 'on_invalid="skip"')
_MATCHING_TEXT = Hint("; give {} to match text to them", "labels=[...]")
_CATCHING = Hint("; {} counts such answers as wrong", 'catch_all="other"', "other")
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
    # Skipping a model's failures would flatter it, and so would skipping a whole class.
    label = label_or_none(examples.get(BAD_TARGET))
    is_class = isinstance(label, int) and _renumbering(spec, label, clues)
    skipping = "" if sides[BAD_PRED] or is_class else _SKIPPING
    faults = _describe(spec, sides, examples, clues)
    return InvalidLabelError(*faults, "Nothing from this batch was counted", skipping, ".")


def late_error(spec: Spec, sides: Sequence[int], witness: Sequence[float]) -> InvalidLabelError:
    examples = dict(zip(INVALID_SIDES, map(_decode, witness), strict=True))
    if spec.is_sweep or spec.checks_range:  # every invalid score is kept as NaN
        examples[BAD_PRED] = UNRECORDED
    faults = _describe(spec, sides, examples, Clues())
    cure = 'copy(on_invalid="skip") reads the valid counts.'
    return InvalidLabelError(*faults, f"They came in earlier updates and are in no cell; {cure}")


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


def _describe(spec: Spec, sides: Sequence[int], examples: dict[int, Any], clues: Clues) -> Parts:
    parts: Parts = []
    for side in INVALID_SIDES:
        if count := sides[side]:
            example = examples.get(side, UNRECORDED)
            quoted = "" if example is UNRECORDED else f", such as {shortened(repr(example))}"
            parts += [f"{counted(count, 'invalid ' + _NOUNS[side])}{quoted}: "]
            parts += [*_cure(spec, side, example, clues), ". "]
    return parts


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _cure(spec: Spec, side: int, example: Any, clues: Clues) -> Parts:
    if side == BAD_TARGET:
        return _cure_for_target(spec, example, clues)
    if side == BAD_PRED:
        return _cure_for_prediction(spec, example, clues)
    if side == BAD_WEIGHT:
        return ["weights must be finite and not negative"]
    if spec.groups is None or is_missing(example):
        return ["a sample that counts needs a group"]
    return [f"the groups are {spec.groups.describe()}"]


def _listed_classes(spec: Spec, example: Any) -> str:
    listed = f"the classes are {spec.classes.describe()}"
    if spec.classes.names is None or isinstance(example, (str, bytes)):
        return listed
    return f"{listed}, with the values {replace(spec.classes, names=None).describe()}"


def _is_fraction(spec: Spec, label: Any) -> bool:
    return isinstance(label, float) and bool(label % 1) and spec.classes.is_whole


def _cure_for_target(spec: Spec, example: Any, clues: Clues) -> Parts:
    if spec.one_hot:
        return ["a one-hot row needs a single positive maximum; leave padding out with mask="]
    classes = _listed_classes(spec, example)
    if example is UNRECORDED:
        return [classes]
    if is_missing(example):
        dropping = Hint("; {} drops missing targets", "ignore_index=float('nan')", "")
        return ["a label is missing or unknown", dropping]
    label = label_or_none(example)
    if _is_fraction(spec, label):
        return ["labels are whole numbers; the order is (preds, targets), and see one_hot=True"]
    if isinstance(label, int) and (renumbering := _renumbering(spec, label, clues)):
        return [f"{classes}; ", *renumbering]
    if _is_marker(label):
        if spec.classes.size == 2 and isinstance(label, int) and len(clues.targets) < 3:
            classes += "; if it is one of the two, map it to that"
        return [
            classes,
            Hint("; if it marks samples to drop, give {}", f"ignore_index={label!r}", label),
        ]
    if spec.is_multilabel:
        return ["multilabel targets hold 0 or 1 for each label"]
    if isinstance(label, str) and spec.classes.names is None:
        return [classes, _MATCHING_TEXT]
    adding = Hint("{} or ", "num_classes"), Hint("{}", "labels")
    return [f"{classes}; if it is a class too, add it to ", *adding]


def _cure_for_prediction(spec: Spec, example: Any, clues: Clues) -> Parts:
    is_unknown = example is UNRECORDED or is_missing(example)
    if spec.thresholds is not None:
        if not is_unknown:
            return ["these scores are taken as probabilities, from 0 to 1", *SAYING_THE_TYPE]
        is_of_two_columns = spec.is_sweep and spec.table_for_each is None and not spec.has_logits
        if is_of_two_columns or (spec.checks_range and example is UNRECORDED):
            return ["a score is NaN, or a probability is outside 0 to 1", *SAYING_THE_TYPE]
    catching = _CATCHING if "catch_all" in spec.arguments else ""
    if is_unknown:
        cause = "a score is NaN, or a label is missing or unknown; check the model's output"
        return [cause, catching]
    label, classes = label_or_none(example), _listed_classes(spec, example)
    if _is_fraction(spec, label):
        return ["labels are whole numbers; ", *_cure_for_scores(spec, clues)]
    if positions := _as_positions(spec, label, clues):
        return [f"{classes}; {positions}"]
    if isinstance(label, int) and (renumbering := _renumbering(spec, label, clues)):
        return [f"{classes}; ", *renumbering]
    if isinstance(label, str) and spec.classes.names is None:
        return [classes, _MATCHING_TEXT, catching]
    return [f"{classes}; check the labels", catching]


def _cure_for_scores(spec: Spec, clues: Clues) -> Parts:
    """Where labels were expected."""
    if clues.looks_one_hot and not spec.is_multilabel:
        return ["these are scores beside one-hot targets, so give one_hot=True"]
    if spec.classes.size == 1:
        return [
            "one output channel decides between 2 classes, so give num_classes=2 and threshold="
        ]
    if spec.classes.size > 2:
        return ["scores need a class axis, and one-hot targets one_hot=True"]
    unless = "" if clues.targets or spec.is_multilabel else "; for two columns, one_hot=True"
    return [Hint("for scores give {}", "threshold=0.5", 0.5), unless]


def _as_positions(spec: Spec, label: Any, clues: Clues) -> str | None:
    """The cure if predictions come from an argmax, and the classes are not 0..K-1."""
    values, positions = spec.classes.values, range(spec.classes.size)
    are_positions = isinstance(label, int) and all(x in positions for x in {label, *clues.preds})
    if values is None or not are_positions:
        return None
    is_run = list(values) == [values[0] + i for i in positions]
    mapping = f"add {values[0]}" if is_run else "look them up in the labels"
    return f"if these are positions from an argmax, pass the scores, or {mapping}"


def _renumbering(spec: Spec, label: int, clues: Clues) -> Parts:
    """The cure if the data numbers its classes in another way; otherwise it is empty."""
    size, ignored = spec.classes.size, set(spec.ignore.values)
    if spec.classes.values is not None:
        return []
    seen = sorted(int(x) for x in (clues.preds | clues.targets) - ignored if float(x).is_integer())
    pair = sorted(clues.targets - ignored)
    if size == 2 and pair in ([0, 255], [-1, 1]) and label in pair:
        mapping = f"map them to 0 and 1, as in targets == {pair[1]:g}"
        said = f"the targets hold only {pair[0]:g} and {pair[1]:g}, so those are the classes: "
        if len(seen) > 2 or spec.is_multilabel:
            return [said, mapping]
        return [said, Hint("give {}, or ", f"labels={seen}", *seen), mapping]
    if spec.is_multilabel:
        return []
    if label == size and all(1 <= x <= size for x in seen):
        few = list(range(1, size + 1)) if size <= 10 else []
        words = f"labels={few or f'range(1, {size + 1})'}"
        return [Hint("if they are numbered from 1, give {}", words, *few)]
    if len(seen) == size <= 10 and label in clues.preds & clues.targets:
        return [Hint("if they have other values, give {}", f"labels={seen}", *seen)]
    strays = [x for x in seen if x in clues.targets and not 0 <= x < size and not _is_marker(x)]
    if len(strays) > 1:
        return [
            f"the targets hold many distinct values outside them, from {strays[0]} to {strays[-1]}",
            Hint("; map the values to classes with {}", "labels={value: name, ...}"),
        ]
    return []


def _is_marker(label: Any) -> bool:
    if isinstance(label, str):
        return bool(_MARKER_WORDS.fullmatch(label.strip().casefold()))
    return label is not None and (label < 0 or label in _MARKERS or label >= 2**31 - 1)

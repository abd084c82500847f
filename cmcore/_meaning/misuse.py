"""Looks at the start of an accumulator's first batch for uses that are valid but hardly meant."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.registry import holds_numbers, is_on_host, on_host
from cmcore._containers.columns import Frame
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import PREDS, TARGETS
from cmcore._meaning.identity import loosely
from cmcore._model.arrays import HostArray
from cmcore._model.errors import warn, warn_once
from cmcore._model.kinds import MATRIX, SWEEP, TOP_K, Kind
from cmcore._model.labels import label_or_none, number_in
from cmcore._model.options import one_or_several
from cmcore._model.spec import Spec

_LOOKED_AT = 2**14
_MOST_LABELS = 101  # wider rows are more likely pixels or tokens


class Looks:
    """Whether a spec has yet to see a batch with samples."""

    def __init__(self, spec: Spec) -> None:
        self.are_due = True


def warn_of_misuse(spec: Spec, batch: Sequence[Any]) -> None:
    if spec.kind.row != "class" or batch[PREDS] is None or batch[TARGETS] is None:
        return
    if spec.cuts is not None:
        scores = _start_of(batch[PREDS]) if all(0 < cut < 1 for cut in spec.cuts) else None
        if scores is not None and (scores < 0).any():
            warn(
                "some scores are below 0, so they are not probabilities, and no sigmoid is "
                "applied; pass probabilities, or for logits a threshold such as 0"
            )
    elif spec.arguments.get("one_hot") is False and all(looks_one_hot(spec, x) for x in batch[:2]):
        warn(
            "preds and targets both look like one-hot rows, but each entry is counted as a "
            "label; give one_hot=True to count a sample for each row"
        )


def warn_of_pooling(kind: Kind, operands: Sequence[Any], options: dict[str, Any]) -> None:
    """For data at hand, whose last axis may run over colours or labels and not over samples."""
    preds, targets = (x.array() if isinstance(x, Frame) else x for x in operands[:2])
    shape = tuple(targets.shape)
    if len(shape) < 2 or shape != tuple(preds.shape) or isinstance(targets, Coded) or kind is TOP_K:
        return
    if {"one_hot", "multilabel"} & options.keys() or (start := _start_of(targets)) is None:
        return
    is_narrow = len(shape) == 2 and 1 < shape[1] < min(shape[0], _MOST_LABELS)
    if is_narrow and np.isin(start, (0, 1)).all():
        has_scores = kind is SWEEP or options.get("threshold") is not None
        if has_scores or (start.sum(1) != 1).any():  # one-hot rows have a warning of their own
            cure = "give multilabel=True" if kind is SWEEP else "use MultilabelConfusionMatrix"
            warn(
                f"all entries of these {shape[1]} columns are counted together; if each column is "
                f"a label, {cure}, and if not, flatten them"
            )
    elif len(shape) > 2 and shape[-1] in (3, 4) and kind is MATRIX and _are_colours(start, options):
        warn(
            f"masks of shape {shape} look like pictures in colour, and each channel is "
            "counted as a "
            "sample; map the colours to classes first, or flatten the masks if they are not"
        )


def _are_colours(start: HostArray, options: dict[str, Any]) -> bool:
    """A palette has few, large values, and far from every combination of them."""
    colours = np.unique(start.reshape(-1, start.shape[-1])[: 4 * _LOOKED_AT], axis=0)
    values = set(colours.ravel().tolist()) - set(one_or_several(options.get("ignore_index")))
    is_spread = len(values) > 1 and 64 <= max(values) <= 255 and 4 * len(values) < max(values)
    has_classes = {0, 1} <= values  # beside a 255 that marks what to leave out
    return is_spread and not has_classes and len(colours) < len(values) ** 3 - 1


def warn_of_near_misses(spec: Spec, preds: Coded, is_stray: HostArray) -> None:
    """Answers that a catch-all takes, though they differ from a class only in their spelling."""
    names = spec.derived(_loose_names)
    for code in np.flatnonzero(is_stray & preds.used())[:_LOOKED_AT].tolist():
        answer = preds.categories[code]
        if isinstance(answer, str) and (name := names.get(loosely(answer))) is not None:
            warn_once(
                spec.reported,
                "counts",
                f"{answer!r} is not the class {name!r}, so it counts as {spec.reported.extra!r}; "
                "if they are one, clean the data first",
            )
            return


def _loose_names(spec: Spec) -> dict[str, Any]:
    return {loosely(label): label for label in spec.classes.labels()}


def looks_one_hot(spec: Spec, x: Any) -> bool:
    shape, size = tuple(x.shape) if is_on_host(x) else (), spec.classes.size
    axes = [axis for axis in (1, -1) if len(shape) > 1 and shape[axis] == size > 1]
    start = _start_of(x) if axes and shape[0] != 1 else None
    if start is None or not start.size or not ((start == 0) | (start == 1)).all():
        return False
    return any((start.sum(axis) == 1).all() for axis in axes)


def _start_of(x: Any) -> HostArray | None:
    """Its first few entries along the first axis, if they are numbers on the host."""
    if not (is_on_host(x) and holds_numbers(x)):
        return None
    array = np.atleast_1d(on_host(x))
    start: HostArray = array[: _LOOKED_AT // max(math.prod(array.shape[1:]), 1) + 1]
    return start.astype(np.float32) if start.dtype.kind == "V" else start


def check_digit_names(spec: Spec, operands: Sequence[Any]) -> None:
    """Numbers are values, but beside names such as "1" and "2" they may be meant as names."""
    names, sides = spec.classes.names, operands[:2]
    texts = [isinstance(x, Coded) and any(isinstance(c, str) for c in x.categories) for x in sides]
    if names is None or texts[PREDS] == texts[TARGETS] or sides[0].shape != sides[1].shape:
        return
    text, numbers = sides if texts[PREDS] else sides[::-1]
    if not isinstance(numbers, Coded) and _start_of(numbers) is None:
        return
    spelt = {number_in(name): name for name in names}
    valued = {spec.classes.value(position): name for position, name in enumerate(names)}
    pairs = list(zip(_first_labels(text), _first_labels(numbers), strict=True))
    pairs = [(name, number) for name, number in pairs if number not in (None, *spec.ignore.values)]
    as_names, as_values = (
        sum(book.get(x) == name for name, x in pairs) for book in (spelt, valued)
    )
    if as_names > as_values and all(number in spelt for _, number in pairs):
        side = "targets" if texts[PREDS] else "preds"
        message = (
            f"{side} are numbers, which stand for the classes' values and not for the names "
            f"{spec.classes.describe()} that they spell; if they are those names, pass them as "
            "text or use from_data, and if not, pass the other side as numbers too"
        )
        # A model's class numbers beside text targets are ordinary, and it may just be wrong.
        if texts[PREDS] or (as_values == 0 and as_names > 1):
            raise ValueError(message)
        warn(message)


def _first_labels(x: Any) -> list[Any]:
    if isinstance(x, Coded):
        return [label_or_none(x.categories[code]) for code in x.codes.flat[:1000]]
    return [label_or_none(value) for value in np.asarray(on_host(x)).flat[:1000]]

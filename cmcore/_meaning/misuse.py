"""Looks at the start of an accumulator's first batch for uses that are valid but hardly meant."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for, is_on_host, on_host
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import PREDS, TARGETS
from cmcore._model.arrays import HostArray
from cmcore._model.errors import warn
from cmcore._model.labels import label_or_none, number_in
from cmcore._model.spec import Spec

_LOOKED_AT = 2**14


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


def looks_one_hot(spec: Spec, x: Any) -> bool:
    shape, size = tuple(x.shape) if is_on_host(x) else (), spec.classes.size
    axes = [axis for axis in (1, -1) if len(shape) > 1 and shape[axis] == size > 1]
    start = _start_of(x) if axes and shape[0] != 1 else None
    if start is None or not start.size or not ((start == 0) | (start == 1)).all():
        return False
    return any((start.sum(axis) == 1).all() for axis in axes)


def _start_of(x: Any) -> HostArray | None:
    """Its first few entries along the first axis, if they are numbers on the host."""
    dtype = backend_for(x).ops.dtype_name(x)
    if not is_on_host(x) or not dtype.startswith(("bool", "int", "uint", "float", "bfloat")):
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

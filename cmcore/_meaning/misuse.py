"""Looks at the start of a first batch, and refuses uses that are valid but hardly meant."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.registry import holds_numbers, is_on_host, on_host
from cmcore._containers.unpack import as_array
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import PREDS, SAYING_ONE_HOT, TARGETS, one_hot_axes
from cmcore._model.arrays import HostArray
from cmcore._model.errors import InputError
from cmcore._model.kinds import MATRIX, SWEEP, TOP_K, Kind
from cmcore._model.labels import label_or_none, number_in
from cmcore._model.messages import advice
from cmcore._model.options import one_or_several
from cmcore._model.spec import Spec

_LOOKED_AT = 2**14
_FEWEST_ONE_HOT = 6  # entries; fewer integers look like one-hot rows by chance
_MOST_LABELS = 100  # wider rows are more likely pixels or tokens


class Looks:
    """Whether a spec has yet to see a batch with samples."""

    def __init__(self, spec: Spec) -> None:
        self.are_due = True


def check_not_one_hot(spec: Spec, batch: Sequence[Any]) -> None:
    """For a batch on the host. Elsewhere only its dtype can tell."""
    shape = tuple(getattr(batch[TARGETS], "shape", ()))
    axes = one_hot_axes(spec, shape) if shape == tuple(getattr(batch[PREDS], "shape", ())) else []
    if axes and all(_is_one_hot(_start_of(x), axes) for x in batch[:2]):
        raise InputError("preds and targets both look like one-hot rows" + SAYING_ONE_HOT)


def check_entries_are_samples(kind: Kind, operands: Sequence[Any], options: dict[str, Any]) -> None:
    """For data at hand without classes, where an axis may run over classes, labels or colours."""
    shape = tuple(operands[TARGETS].shape)
    if len(shape) < 2 or shape != tuple(operands[PREDS].shape) or kind is TOP_K:
        return
    if options.get("one_hot") is not None or options.get("multilabel") is not None:
        return
    preds, targets = (_start_of(on_host(as_array(x))) for x in operands[:2])
    if targets is None:
        return
    axes = [axis for axis in (1, -1) if shape[axis] > 1]
    has_scores = kind is SWEEP or options.get("threshold") is not None
    are_scores = has_scores or (preds is not None and (preds % 1 > 0).any())
    if _is_one_hot(targets, axes) and (are_scores or _is_one_hot(preds, axes)):
        raise InputError("the targets look like one-hot rows" + SAYING_ONE_HOT)
    is_narrow = len(shape) == 2 and 1 < shape[1] <= min(shape[0] / 2, _MOST_LABELS)
    if is_narrow and np.isin(targets, (0, 1)).all():
        cure = "give multilabel=True" if kind is SWEEP else "use MultilabelConfusionMatrix"
        raise InputError(
            f"the targets are {shape[1]} columns of 0 and 1; if each column is a label, {cure}"
            + advice(", and if each entry is a sample, give {}", "labels=[0, 1]")
        )
    if len(shape) > 2 and shape[-1] in (3, 4) and kind is MATRIX and _are_colours(targets, options):
        raise InputError(
            f"masks of shape {shape} look like pictures in colour; map the colours to classes "
            "first" + advice(", or if each entry is a sample, give {}", "labels=[...]")
        )


def _are_colours(start: HostArray, options: dict[str, Any]) -> bool:
    """A palette has few, large values, and far from every combination of them."""
    colours = np.unique(start.reshape(-1, start.shape[-1])[: 4 * _LOOKED_AT], axis=0)
    values = set(colours.ravel().tolist()) - set(one_or_several(options.get("ignore_index")))
    is_spread = len(values) > 1 and 64 <= max(values) <= 255 and 4 * len(values) < max(values)
    has_classes = {0, 1} <= values  # beside a 255 that marks what to leave out
    return is_spread and not has_classes and len(colours) < len(values) ** 3 - 1


def looks_one_hot(spec: Spec, x: Any) -> bool:
    shape = tuple(x.shape)
    axes = [axis for axis in (1, -1) if len(shape) > 1 and shape[axis] == spec.classes.size > 1]
    return _is_one_hot(_start_of(x), axes, fewest=0)


def _is_one_hot(
    start: HostArray | None, axes: Sequence[int], fewest: int = _FEWEST_ONE_HOT
) -> bool:
    if start is None or not ((start == 0) | (start == 1)).all():
        return False
    if start.size < fewest:
        axes = [axis for axis in axes if start.dtype.kind == "f" and start.shape[axis] > 2]
    return start.size > 0 and any((start.sum(axis) == 1).all() for axis in axes)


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
    # A model's class numbers beside text targets are ordinary, and it may just be wrong.
    is_clear = texts[PREDS] or (as_values == 0 and as_names > 1)
    if is_clear and as_names > as_values and all(number in spelt for _, number in pairs):
        raise ValueError(
            f"{'targets' if texts[PREDS] else 'preds'} are numbers, which stand for the classes' "
            f"values and not for the names {spec.classes.describe()} that they spell; if they are "
            "those names, pass them as text or use from_data, and if not, pass the other side as "
            "numbers too"
        )


def _first_labels(x: Any) -> list[Any]:
    if isinstance(x, Coded):
        return [label_or_none(x.categories[code]) for code in x.codes.flat[:1000]]
    return [label_or_none(value) for value in np.asarray(on_host(x)).flat[:1000]]

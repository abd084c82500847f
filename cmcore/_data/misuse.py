"""Looks at the start of a first batch, and refuses uses that are valid but hardly meant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._core.classes import label_or_none, number_in
from cmcore._core.errors import Hint, InputError
from cmcore._core.options import one_or_several
from cmcore._core.spec import Spec
from cmcore._data.unpack import as_array
from cmcore._engine.host_values import Coded
from cmcore._engine.on_host import is_one_hot, start_of
from cmcore._engine.registry import on_host
from cmcore._engine.shapes import PREDS, SAYING_ONE_HOT, TARGETS, Batch, one_hot_axes

_MOST_LABELS = 100  # wider rows are more likely pixels or tokens


class FirstLook:
    """Says whether a check that is made once for a spec is still to be made."""

    def __init__(self, spec: Spec, topic: str = "batch") -> None:
        self.is_due = True


def check_not_one_hot(spec: Spec, batch: Batch) -> None:
    """For a batch on the host. Elsewhere only its dtype can tell."""
    shape = tuple(getattr(batch.targets, "shape", ()))
    axes = one_hot_axes(spec, shape) if shape == tuple(getattr(batch.preds, "shape", ())) else []
    if axes and all(is_one_hot(start_of(x), axes) for x in batch[:2]):
        raise InputError("preds and targets both look like one-hot rows" + SAYING_ONE_HOT)


def check_entries_are_samples(batch: Batch, has_scores: bool, multilabel_cure: str) -> None:
    """For data at hand without classes, where an axis may run over classes or labels."""
    shape = tuple(batch.targets.shape)
    if len(shape) < 2 or shape != tuple(batch.preds.shape):
        return
    preds, targets = (start_of(on_host(as_array(x))) for x in (batch.preds, batch.targets))
    if targets is None:
        return
    axes = [axis for axis in (1, -1) if shape[axis] > 1]
    are_scores = has_scores or (preds is not None and (preds % 1 > 0).any())
    if is_one_hot(targets, axes) and (are_scores or is_one_hot(preds, axes)):
        raise InputError("the targets look like one-hot rows" + SAYING_ONE_HOT)
    is_narrow = len(shape) == 2 and 1 < shape[1] <= min(shape[0] / 2, _MOST_LABELS)
    if is_narrow and np.isin(targets, (0, 1)).all():
        raise InputError(
            f"the targets are {shape[1]} columns of 0 and 1; if each column is a label, "
            f"{multilabel_cure}",
            Hint(", and if each entry is a sample, give {}", "labels=[0, 1]"),
        )


def check_not_colours(masks: Any, ignore_index: Any) -> None:
    """A palette has few, large values, and far from every combination of them."""
    shape = tuple(masks.shape)
    if len(shape) < 3 or shape[-1] not in (3, 4):
        return
    if (start := start_of(on_host(as_array(masks)))) is None:
        return
    colours = np.unique(start.reshape(-1, shape[-1])[: 2**16], axis=0)
    values = set(colours.ravel().tolist()) - set(one_or_several(ignore_index))
    is_spread = len(values) > 1 and 64 <= max(values) <= 255 and 4 * len(values) < max(values)
    has_classes = {0, 1} <= values  # beside a 255 that marks what to leave out
    if is_spread and not has_classes and len(colours) < len(values) ** 3 - 1:
        raise InputError(
            f"masks of shape {shape} look like pictures in colour; map the colours to classes "
            "first",
            Hint(", or if each entry is a sample, give {}", "labels=[...]"),
        )


def check_digit_names(spec: Spec, operands: Sequence[Any]) -> None:
    """Numbers are values, but beside names such as "1" and "2" they may be meant as names."""
    names, sides = spec.classes.names, operands[:2]
    texts = [isinstance(x, Coded) and any(isinstance(c, str) for c in x.categories) for x in sides]
    if names is None or texts[PREDS] == texts[TARGETS] or sides[0].shape != sides[1].shape:
        return
    text, numbers = sides if texts[PREDS] else sides[::-1]
    if not isinstance(numbers, Coded) and start_of(numbers) is None:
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

"""Counts that no model would give, unless the two sides mean different things by their labels."""

from __future__ import annotations

import itertools

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.cells import Cells
from cmcore._model.errors import InputError
from cmcore._model.messages import advice
from cmcore._model.spec import Spec

_NEARLY_ALL = 0.9
_FEWEST_RENAMED = 5  # samples
_FEW_CLASSES = 100  # among more, few samples pair up by chance
_IF_MEANT = advice(", and if they are different classes, give {}", "labels=[...]")


def check_found_classes(spec: Spec, cells: Cells) -> None:
    """For classes that came from the data itself, where any stray value becomes one."""
    pooled = cells.pooled()
    tp, fp, fn = (pooled.dense() if spec.is_classwise else pooled.margins())[0]
    fault = _of_numbering(spec, tp + fp, tp + fn) or _of_renaming(spec, pooled, tp + fp, tp + fn)
    if fault:
        raise InputError(fault + _IF_MEANT)


def _of_numbering(spec: Spec, predicted: HostArray, support: HostArray) -> str | None:
    classes = spec.classes
    if classes.names is not None or classes.size > 2**12 or spec.catch_all is not None:
        return None
    preds, targets = (
        {classes.value(i) for i in np.flatnonzero(x).tolist()} for x in (predicted, support)
    )
    if len(preds) < 2 or len(preds) != len(targets) or preds == targets:
        return None
    sides = {"preds": preds, "targets": targets}
    for (lower, low), (higher, high) in itertools.permutations(sides.items()):
        if low == set(range(len(low))) and high == {x + 1 for x in low}:
            return (
                f"{higher} are numbered from 1 and {lower} from 0, so their classes may be one "
                f"apart; if so, add 1 to {lower}"
            )
        if low == {0, 1} and high in ({0, 255}, {-1, 1}):
            return (
                f"{lower} hold 0 and 1, and {higher} {min(high)} and {max(high)}, which makes 3 "
                f"classes; if they are two, map one side, as in {higher} == {max(high)}"
            )
    return None


def _of_renaming(spec: Spec, cells: Cells, predicted: HostArray, support: HostArray) -> str | None:
    """A model may never predict some classes, but then it has none of its own in their place."""
    only_predicted, only_true = (predicted > 0) & (support == 0), (support > 0) & (predicted == 0)
    only_predicted[spec.classes.size :] = False
    if spec.is_classwise or np.count_nonzero(support) < 2 or not only_predicted.any():
        return None
    _, pred, true, amount = cells.gathered()
    # One class under two names: nearly all of either is the other.
    is_renamed = only_predicted[pred] & only_true[true]
    is_renamed &= amount >= _NEARLY_ALL * np.maximum(support[true], predicted[pred])
    is_most = amount[is_renamed].sum() > amount.sum() / 2 and spec.classes.size <= _FEW_CLASSES
    is_most = is_most and np.count_nonzero(is_renamed) > 1
    is_apart = spec.classes.names is not None and not (predicted * support).any()
    if is_apart and np.count_nonzero(predicted) > 1:
        return "preds and targets have no class in common; give both sides the same labels"
    if not (is_most or (amount[is_renamed] >= _FEWEST_RENAMED).any()):
        return None
    largest = np.flatnonzero(is_renamed)[amount[is_renamed].argmax()]
    said, meant = (spec.reported.label(int(x[largest])) for x in (pred, true))
    return (
        f"only the predictions have {said!r}, where only the targets have {meant!r}; if those are "
        "the same, give both sides the same labels"
    )

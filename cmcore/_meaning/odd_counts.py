"""Counts that no model would give, unless the two sides mean different things by their labels."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.cells import Cells
from cmcore._model.errors import warn_once, was_said
from cmcore._model.kinds import HITS
from cmcore._model.messages import advice
from cmcore._model.spec import Spec

_NEARLY_ALL = 0.9
_FEWEST_SHIFTED = 20  # samples; a few can be one class off by chance
_PADDING = -100


def warn_of_found_classes(spec: Spec, cells: Cells) -> None:
    """For classes that came from the data itself, where any stray value becomes one."""
    tp, fp, fn = _margins(spec, cells.pooled())
    message = _of_numbering(spec, tp + fp, tp + fn) or _of_one_sided(spec, cells, tp + fp, tp + fn)
    if message or (message := _of_catch_all(spec, fp, tp + fn)):
        warn_once(spec.reported, "counts", message)


def has_room_for_doubt(spec: Spec) -> bool:
    """Once is enough: one cause often shows in several ways."""
    is_single = spec.is_square or (spec.is_sweep and spec.asks is None)
    return is_single and spec.kind is not HITS and not was_said(spec.reported, "counts")


def warn_of_read_counts(spec: Spec, cells: Cells, ignored: int) -> None:
    """They must stay quiet after any ordinary batch, as a training loop reads after each."""
    if spec.is_sweep:
        support = cells.pooled().dense()[0].sum(0)
        message = _of_ignoring(spec, support, ignored)
    else:
        pooled = cells.pooled()
        tp, fp, fn = _margins(spec, pooled)
        message = (
            _of_ignoring(spec, tp + fn, ignored)
            or _of_catch_all(spec, fp, tp + fn)
            or _of_shift(spec, pooled, tp.sum(), fn.sum())
        )
    if message:
        warn_once(spec.reported, "counts", message)


def _margins(spec: Spec, pooled: Cells) -> HostArray:
    margins: HostArray = (pooled.dense() if spec.is_classwise else pooled.margins())[0]
    return margins


def _of_numbering(spec: Spec, predicted: HostArray, support: HostArray) -> str | None:
    classes = spec.classes
    if classes.names is not None or classes.size > 2**12 or spec.catch_all is not None:
        return None
    preds, targets = (
        {classes.value(i) for i in np.flatnonzero(x).tolist()} for x in (predicted, support)
    )
    if len(preds) < 2 or len(preds) != len(targets) or preds == targets:
        return None
    for low, high, sides in ((preds, targets, "preds targets"), (targets, preds, "targets preds")):
        lower, higher = sides.split()
        if low == set(range(len(low))) and high == {x + 1 for x in low}:
            return (
                f"{higher} are numbered from 1 and {lower} from 0, so their classes may be one "
                f"apart; if so, add 1 to {lower}"
            )
        if low == {0, 1} and (high & low) and high != {0, 2}:
            return (
                f"{lower} hold 0 and 1, and {higher} {min(high)} and {max(high)}, which makes 3 "
                f"classes; if they are two, map one side, as in {higher} == {max(high)}"
            )
    return None


def _of_one_sided(spec: Spec, cells: Cells, predicted: HostArray, support: HostArray) -> str | None:
    """A model may never predict some classes, but then it has none of its own in their place."""
    only_predicted, only_true = (predicted > 0) & (support == 0), (support > 0) & (predicted == 0)
    only_predicted[spec.classes.size :] = False
    if spec.is_classwise or not (only_predicted.any() and only_true.any()):
        return None
    _, pred, true, amount = cells.pooled().gathered()
    is_between = only_predicted[pred] & only_true[true]
    if not is_between.any():
        return None
    largest = np.flatnonzero(is_between)[amount[is_between].argmax()]
    said, meant = (spec.reported.label(int(x[largest])) for x in (pred, true))
    # One class under two names: nearly all of either is the other.
    is_renamed = amount[largest] >= max(
        5, _NEARLY_ALL * max(support[true[largest]], predicted[pred[largest]])
    )
    is_most = amount[is_between].sum() > amount.sum() / 2 and spec.classes.size > 2
    if not (is_most or is_renamed):
        return None
    which = "most samples are in classes" if is_most else "there are classes"
    if amount[is_between].sum() == amount.sum():
        which = "preds and targets have no class in common, so all samples are in classes"
    return (
        f"{which} that only one side has, such as {said!r}, which is only predicted, and "
        f"{meant!r}, which never is; if they are the same, give both sides the same labels"
    )


def _of_catch_all(spec: Spec, fp: HostArray, support: HostArray) -> str | None:
    if (
        spec.catch_all is None
        or fp[-1] <= _NEARLY_ALL * support.sum()
        or np.count_nonzero(support) < 2
    ):
        return None
    return (
        f"nearly all predictions are outside the classes {spec.classes.describe()}, and count as "
        f"{spec.reported.extra!r}; if they are numbers or other spellings of those, map them first"
        + advice(", or name the numbers with {}", "labels=[...]")
    )


def _of_ignoring(spec: Spec, support: HostArray, ignored: int) -> str | None:
    strays = [x for x in spec.ignore.values if x != _PADDING and spec.classes.find(x) is None]
    if not (strays and ignored and spec.classes.size <= 2 and np.count_nonzero(support) == 1):
        return None
    seen = int(support.argmax())
    other = spec.classes.value(1 - seen) if spec.classes.size == 2 else 1
    return (
        f"every target that was counted is {spec.reported.label(seen)!r}, and the "
        f"rest were ignored; if {strays[0]} is the other class, map it to {other}"
        + advice(" and leave out {}", f"ignore_index={strays[0]}", strays[0])
    )


def _of_shift(spec: Spec, cells: Cells, hits: float, errors: float) -> str | None:
    if spec.is_classwise or hits > (1 - _NEARLY_ALL) * errors or spec.reported.proper < 3:
        return None
    _, pred, true, amount = cells.gathered()
    if spec.has_background:
        is_pair = np.maximum(pred, true) < spec.reported.proper
        pred, true, amount = pred[is_pair], true[is_pair], amount[is_pair]
    elif amount.sum() < _FEWEST_SHIFTED:
        return None
    for step, word in ((-1, "lower"), (1, "higher")):
        is_off = pred == true + step
        if is_off.sum() > 1 and amount[is_off].sum() >= 0.6 * amount.sum() > 6 * hits:
            return (
                f"most predictions are one class {word} than the truth, as when one side is "
                f"numbered from 0 and the other from 1; if so, add {-step} to the predicted labels"
            )
    return None

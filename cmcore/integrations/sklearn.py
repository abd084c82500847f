"""A scorer, and scikit-learn's confusion matrix functions for native tensors.

cmcore condenses the samples, where they are, to one for each pair of labels that occurs, weighted
by its count. scikit-learn makes its result from those, so layouts, warnings and errors are its own.
Indicator matrices, and labels that are missing or of mixed types, go to it whole.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import sklearn.metrics

from cmcore._core.arrays import Array
from cmcore._data.columns import Frame
from cmcore._data.from_data import condense
from cmcore._data.unpack import Pieces, unpack
from cmcore._engine.host_values import Coded
from cmcore._engine.registry import backend_for, holds_numbers, on_host
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore.integrations._scorer import scorer

__all__ = ["classification_report", "confusion_matrix", "multilabel_confusion_matrix", "scorer"]

_FIRST_GUESS = 32  # most label sets fit, and then no pass is spent on finding them
_MOST_CLASSES = 4096

_Pairs = tuple[Array, Array, Array]  # the true and the predicted label of each, and its total


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
) -> Array:
    """`sklearn.metrics.confusion_matrix`: a NumPy array with the truth along its rows."""
    samples, _ = _condense(y_true, y_pred, sample_weight)
    matrix = sklearn.metrics.confusion_matrix(
        **samples, labels=on_host(labels), normalize=normalize
    )
    return matrix.astype(np.int64) if sample_weight is None and normalize is None else matrix


def multilabel_confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    samplewise: bool = False,
) -> Array:
    """`sklearn.metrics.multilabel_confusion_matrix`: a 2x2 matrix for each class or sample."""
    samples, are_counts = _condense(y_true, y_pred, sample_weight)
    matrices = sklearn.metrics.multilabel_confusion_matrix(
        **samples, labels=on_host(labels), samplewise=samplewise
    )
    return matrices.astype(np.int64) if are_counts else matrices


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
) -> Any:
    """`sklearn.metrics.classification_report`: text, or a dict with `output_dict`."""
    samples, are_counts = _condense(y_true, y_pred, sample_weight)
    report = sklearn.metrics.classification_report(
        **samples,
        labels=on_host(labels),
        target_names=target_names,
        digits=digits,
        output_dict=output_dict,
        zero_division=zero_division,
    )
    if output_dict or not are_counts:
        return report
    # Counts that were passed as weights have made each line's support a float.
    return re.sub(r" +(\d+)\.0$", lambda support: f" {support[1]:>9}", report, flags=re.MULTILINE)


def _condense(y_true: Any, y_pred: Any, weights: Any) -> tuple[dict[str, Any], bool]:
    """Arguments for scikit-learn, and whether its counts must be made integers again."""
    given = [y_true, y_pred] if weights is None else [y_true, y_pred, weights]
    columns = [_as_column(x) for x in given]
    found = None
    if all(x is not None for x in columns) and len({x.shape[0] for x in columns}) == 1:
        vectors = [x.reshape(-1) if isinstance(x, Coded) else _flat(x) for x in columns]
        is_text = [isinstance(x, Coded) for x in vectors]
        if not any(is_text) or is_text == [True, True, False][: len(given)]:
            found = (_text_pairs if any(is_text) else _number_pairs)(*vectors)
    are_whole = (
        weights is not None and found is not None and on_host(columns[2][:1]).dtype.kind in "biu"
    )
    if found is None or (are_whole and found[2].sum() >= 2**53):  # where floats would round them
        whole = {"y_true": y_true, "y_pred": y_pred, "sample_weight": weights}
        return {name: on_host(x) for name, x in whole.items()}, False

    true, predicted, totals = found
    has_hit = bool((true == predicted).any())  # without one it gives floats anyway
    samples = {
        "y_true": true.reshape(-1, *columns[0].shape[1:]),
        "y_pred": predicted.reshape(-1, *columns[1].shape[1:]),
        "sample_weight": totals.astype(np.int64) if are_whole else totals,
    }
    return samples, weights is None and has_hit


def _as_column(x: Any) -> Any:
    """Plain numbers in their framework, or coded text, of shape (N,) or (N, 1). Else None."""
    try:
        x = unpack(x)
        x = x.array() if isinstance(x, Frame) and x.shape[1] == 1 else x
        if isinstance(x, (Frame, Pieces, np.ma.MaskedArray)) or x is None:
            return None
        x = x if isinstance(x, Coded) else backend_for(x).arrays.prepare(x)
    except (TypeError, ValueError):  # scikit-learn will read it, or say what is wrong with it
        return None
    if not (tuple(x.shape[1:]) in ((), (1,)) and len(x.shape) and x.shape[0]):
        return None
    if isinstance(x, Coded):
        return None if x.uses(np.array([not isinstance(c, str) for c in x.categories])) else x
    return x if holds_numbers(x) else None


def _flat(x: Array) -> Array:
    return x if len(x.shape) == 1 else x[:, 0]


def _text_pairs(targets: Coded, preds: Coded, weights: Array = None) -> _Pairs | None:
    weights = on_host(weights)
    # A pair whose weights are all 0 still names its classes.
    found = condense([preds, targets], weights) if weights is None or weights.all() else None
    if found is None:
        return None
    (predicted, true), totals = found
    return true.decode(), predicted.decode(), totals


def _number_pairs(targets: Array, preds: Array, weights: Array = None) -> _Pairs | None:
    sums = found = _count_pairs(preds, targets)
    if found is not None and weights is not None:
        sums = ConfusionMatrix(labels=found.labels, weighted=True, on_invalid="skip")
        sums.update(preds, targets, weights=weights)
    if found is None or sums is None or sums.invalid:
        return None
    true, predicted = np.nonzero(found.to_numpy("true"))
    values = np.array(found.labels)
    targets, preds = (on_host(x[:1]) for x in (targets, preds))  # for their dtypes
    totals = sums.to_numpy("true")[true, predicted]
    return values[true].astype(targets.dtype), values[predicted].astype(preds.dtype), totals


def _count_pairs(preds: Array, targets: Array) -> ConfusionMatrix | None:
    """A matrix that holds every sample, if their labels are few enough whole numbers."""
    if len({backend_for(x).arrays.place(x).residence for x in (preds, targets)}) > 1:
        preds, targets = on_host(preds), on_host(targets)

    def count(labels: Any) -> ConfusionMatrix | None:
        matrix = ConfusionMatrix(labels=labels, on_invalid="skip")
        matrix.update(preds, targets)
        return None if matrix.invalid else matrix

    if (matrix := count(range(_FIRST_GUESS))) is not None:
        return matrix
    sides = [on_host(preds), on_host(targets)]
    ends = [end.item() for x in sides for end in (x.min(), x.max())]
    if not all(abs(end) < 2**53 for end in ends):
        return None
    low, high = int(min(ends)), int(max(ends))
    low = 0 if 0 < low <= high / 2 else low  # the kernel reads labels from 0 without a table
    if high - low < min(_MOST_CLASSES, 2 * len(sides[0]) ** 0.5):
        return count(range(low, high + 1))
    labels = np.unique(np.concatenate([np.unique(x) for x in sides]).astype(np.int64))
    return count(labels) if len(labels) <= _MOST_CLASSES else None

"""scikit-learn's confusion matrix functions, for native tensors and at cmcore's speed.

cmcore condenses the samples, where they are, to one for each pair of labels that occurs, weighted
by its count. scikit-learn makes its result from those, so layouts, warnings and errors are its own.
Text labels and indicator matrices go to it whole.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import sklearn.metrics

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._backend.registry import backend_for, on_host
from cmcore._model.arrays import Array

__all__ = ["classification_report", "confusion_matrix", "multilabel_confusion_matrix"]

_FIRST_GUESS = 32  # most label sets fit, and then no pass is spent on finding them
_MOST_CLASSES = 4096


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
    targets, preds, amounts = (_as_vector(x) for x in (y_true, y_pred, weights))
    given = [targets, preds] if weights is None else [targets, preds, amounts]
    is_countable = all(x is not None for x in given) and len({x.shape[0] for x in given}) == 1
    found = _count_pairs(preds, targets) if is_countable else None
    sums = found
    if found is not None and weights is not None:
        sums = ConfusionMatrix(labels=found.labels, weighted=True, on_invalid="skip")
        sums.update(preds, targets, weights=amounts)
    if found is None or sums is None or sums.invalid:
        whole = {"y_true": y_true, "y_pred": y_pred, "sample_weight": weights}
        return {name: on_host(x) for name, x in whole.items()}, False

    true, predicted = np.nonzero(found.to_numpy("true"))
    values, totals = np.array(found.labels), sums.to_numpy("true")[true, predicted]
    if weights is not None and on_host(amounts[:1]).dtype.kind in "biu":
        totals = totals.astype(np.int64)
    return {
        "y_true": values[true].astype(on_host(targets[:1]).dtype),
        "y_pred": values[predicted].astype(on_host(preds[:1]).dtype),
        "sample_weight": totals,
    }, weights is None and bool((true == predicted).any())  # without a hit it gives floats anyway


def _as_vector(x: Any) -> Array:
    """`x` as an array of its framework if it is one or more plain numbers in a row, else None."""
    backend = backend_for(x)
    try:
        x = backend.arrays.prepare(x)
    except (TypeError, ValueError):  # scikit-learn will read it, or say what is wrong with it
        return None
    is_numeric = backend.ops.dtype_name(x).startswith(("bool", "int", "uint", "float", "bfloat"))
    is_plain = is_numeric and not isinstance(x, np.ma.MaskedArray)
    return x if is_plain and len(x.shape) == 1 and x.shape[0] > 0 else None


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

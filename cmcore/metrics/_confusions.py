"""The largest errors of a matrix."""

from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.classes import Classes, Label
from cmcore._model.naming import exported_from
from cmcore._model.options import as_count


@exported_from("cmcore")
class Confusion(NamedTuple):
    """How often samples of the class `true` were taken for `predicted`."""

    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]  # an int unless weighted


def largest_errors(by_true: Array, n: int) -> list[tuple[int, int]]:
    """(true, predicted) positions, by falling count and then in class order."""
    true, predicted = np.nonzero(by_true)
    true, predicted = true[true != predicted], predicted[true != predicted]
    order = np.argsort(-by_true[true, predicted], kind="stable")[: as_count(n, "n", least=0)]
    return list(zip(true[order].tolist(), predicted[order].tolist(), strict=True))


def most_confused(classes: Classes, by_true: Array, n: int) -> list[Confusion]:
    labels = classes.distinct_labels()
    return [
        Confusion(labels[true], labels[predicted], by_true[true, predicted].item())
        for true, predicted in largest_errors(by_true, n)
    ]

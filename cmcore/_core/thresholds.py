"""Thresholds: those of "auto", very many of them, and their meaning for each type of score."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.errors import Hint

_MOST_IN_A_TUPLE = 2**14  # which compilers can follow

# (from, to, ratio between neighbours): finest where scores usually lie.
_ODDS = [(1e-300, 1e-45, 60), (1e-45, 1e-9, 1.3), (1e-9, 0.043, 1.025)]
_ODDS_OF_NEARLY_ONE = [(2e-16, 4e-8, 1.11), (4e-8, 0.043, 1.025)]
_ABOVE_ONE = [(1, 128, 1.0025), (128, 1024, 1.0033), (1024, 1e7, 1.012), (1e7, 1e38, 1.35)]
_BELOW_ZERO = [
    (1e-12, 1e-3, 1.11),
    (1e-3, 1, 1.02),
    (1, 128, 1.006),
    (128, 1e7, 1.05),
    (1e7, 1e38, 2.7),
]

SAYING_THE_TYPE = (
    Hint("; for logits give {}", 'score_type="logit"', "logit"),
    Hint(", and for scores on another scale {}", 'score_type="raw"', "raw"),
)


class ManyThresholds(Sequence[float]):
    """Ascending float64 values that never change."""

    def __init__(self, values: HostArray) -> None:
        self._values = values
        values.flags.writeable = False

    def __len__(self) -> int:
        return self._values.size

    def __getitem__(self, index: Any) -> Any:
        return self._values[index].tolist()

    def __iter__(self) -> Iterator[float]:
        yield from self._values.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self._values, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ManyThresholds) and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash((len(self), self[0], self[-1]))


def as_thresholds(ascending: HostArray) -> Sequence[float]:
    """It may keep the array."""
    return (
        ManyThresholds(ascending)
        if ascending.size > _MOST_IN_A_TUPLE
        else tuple(ascending.tolist())
    )


@functools.cache
def thresholds_for_probabilities() -> tuple[float, ...]:
    """Every thousandth, and finer steps towards 0 and 1."""
    small = [_short(odds / (1 + odds)) for odds in _steps(_ODDS)]
    gaps_to_one = [_short(odds / (1 + odds)) for odds in _steps(_ODDS_OF_NEARLY_ONE)]
    # Rounded, so that none lies a rounding error away from a thousandth.
    large = [round(1 - gap, 12) if gap > 1e-6 else 1 - gap for gap in gaps_to_one]
    return tuple(sorted({*small, *large, *(x / 1000 for x in range(1001))}))


@functools.cache
def thresholds_for_any_scale() -> tuple[float, ...]:
    outside = [*map(_short, _steps(_ABOVE_ONE)), *(-_short(x) for x in _steps(_BELOW_ZERO))]
    return tuple(sorted({*thresholds_for_probabilities(), *outside}))


def are_auto(thresholds: object) -> bool:
    return thresholds in (thresholds_for_probabilities(), thresholds_for_any_scale())


def _steps(ranges: list[tuple[float, float, float]]) -> Iterator[float]:
    """By multiplication alone, which every machine rounds alike."""
    for value, end, ratio in ranges:
        while value < end:
            yield value
            value *= ratio


def _short(x: float) -> float:
    return float(f"{x:.4g}")


def logit(probability: float) -> float:
    if not 0 < probability < 1:
        return math.inf if probability >= 1 else -math.inf
    return math.log(probability / (1 - probability))


def sigmoid(logits: Any) -> HostArray:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-np.asarray(logits, np.float64))))


def are_like_probabilities(thresholds: Sequence[float]) -> bool:
    """Whether someone who chose these thresholds had probabilities in mind."""
    lowest, highest = (
        (min(thresholds), max(thresholds))
        if isinstance(thresholds, tuple)
        else (thresholds[0], thresholds[-1])
    )
    return lowest >= 0 and highest <= 1 and lowest < 1 and highest > 0


def score_fields(
    thresholds: Sequence[float] | None, options: dict[str, Any], are_exclusive: bool = False
) -> dict[str, Any]:
    """A spec's `thresholds`, `score_thresholds` and `checks_range`."""
    if thresholds is None:
        return {}
    score_type, are_scores = options["score_type"], options.get("thresholds_are_scores")
    if score_type == "logit" and are_scores:
        return {"thresholds": as_thresholds(sigmoid(thresholds)), "score_thresholds": thresholds}
    if score_type == "logit":
        logits = [logit(threshold) for threshold in thresholds]
        is_tuple = isinstance(thresholds, tuple)
        return {
            "thresholds": thresholds,
            "score_thresholds": tuple(logits) if is_tuple else as_thresholds(np.array(logits)),
        }
    checks_range = score_type == "probability"
    if score_type is None:
        checks_range = are_exclusive or (not are_scores and are_like_probabilities(thresholds))
    return {"thresholds": thresholds, "score_thresholds": thresholds, "checks_range": checks_range}

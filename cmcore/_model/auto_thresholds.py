"""The thresholds of a sweep with "auto". They are fixed, so that such sweeps merge and trace."""

from __future__ import annotations

import functools
from collections.abc import Iterator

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


@functools.cache
def cuts_for_probabilities() -> tuple[float, ...]:
    """Every thousandth, and finer steps towards 0 and 1."""
    small = [_short(odds / (1 + odds)) for odds in _steps(_ODDS)]
    gaps_to_one = [_short(odds / (1 + odds)) for odds in _steps(_ODDS_OF_NEARLY_ONE)]
    # Rounded, so that none lies a rounding error away from a thousandth.
    large = [round(1 - gap, 12) if gap > 1e-6 else 1 - gap for gap in gaps_to_one]
    return tuple(sorted({*small, *large, *(x / 1000 for x in range(1001))}))


@functools.cache
def cuts_for_any_scale() -> tuple[float, ...]:
    outside = [*map(_short, _steps(_ABOVE_ONE)), *(-_short(x) for x in _steps(_BELOW_ZERO))]
    return tuple(sorted({*cuts_for_probabilities(), *outside}))


def are_auto(cuts: object) -> bool:
    return cuts in (cuts_for_probabilities(), cuts_for_any_scale())


def _steps(ranges: list[tuple[float, float, float]]) -> Iterator[float]:
    """By multiplication alone, which every machine rounds alike."""
    for value, end, ratio in ranges:
        while value < end:
            yield value
            value *= ratio


def _short(x: float) -> float:
    return float(f"{x:.4g}")

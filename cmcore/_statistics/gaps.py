"""The largest gap in a metric between any two groups."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.tally import Tally
from cmcore._statistics.distributions import normal_quantile
from cmcore._statistics.intervals import Request, interval
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._resolve import MetricCall

_CANDIDATES = 500  # groups at either end


def gap_interval(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, figures: HostArray, request: Request
) -> tuple[float, float]:
    """`figures` are each group's value and interval, with NaN for one that has no part in it.

    Each pair gets Newcombe's interval. Chance alone makes some pair differ, so the lower end has
    Bonferroni's correction for their number.
    """
    is_in = np.isfinite(figures[:, 0])
    value, low, high = figures[is_in].T
    tail = 2 * request.tail / (value.size * (value.size - 1))
    wide = interval(tally, outcomes, metric, request._replace(level=1 - 2 * tail, shared=None))
    # A bootstrap has too few draws for so small a tail.
    scale = normal_quantile(tail) / normal_quantile(request.tail)
    below = np.maximum(value - wide.low[is_in], scale * (value - low))
    above = np.maximum(wide.high[is_in] - value, scale * (high - value))
    return max(_furthest(value, below, above, -1), 0), _furthest(
        value, high - value, value - low, 1
    )


def _furthest(value: HostArray, of_upper: HostArray, of_lower: HostArray, sign: int) -> float:
    upper = np.argsort(value + sign * of_upper)[-_CANDIDATES:, None]
    lower = np.argsort(value - sign * of_lower)[:_CANDIDATES]
    ends = value[upper] - value[lower] + sign * np.hypot(of_upper[upper], of_lower[lower])
    return float(ends[upper != lower].max())

"""How far the areas under a sweep's curves can be trusted. Histograms are (..., bins, 2)."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._statistics.distributions import normal_quantile
from cmcore._statistics.intervals import Interval
from cmcore.metrics._outcomes import sums_to_end

MOST_BINNING_ERROR = 0.005
_FEWEST_OF_A_CLASS = 30


def binning_bound(histogram: HostArray, curve: str) -> Array:
    """How far any order of the scores within their bins could move the area. NaN if it has none."""
    negatives, positives = np.moveaxis(histogram.astype(np.float64), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if curve == "roc":
            return (negatives * positives).sum(-1) / (2 * negatives.sum(-1) * positives.sum(-1))
        tp, fp = sums_to_end(HOST_OPS, positives), sums_to_end(HOST_OPS, negatives)

        def precisions(wrong: HostArray) -> Array:
            """Their sum over a bin's positives, if so many negatives come before them."""
            start = tp - positives + wrong + 0.5
            return (positives - wrong * np.log1p(positives / start)).sum(-1)

        counted = np.where(positives > 0, positives * tp / (tp + fp), 0).sum(-1)
        furthest = np.maximum(precisions(fp - negatives) - counted, counted - precisions(fp))
        return furthest / positives.sum(-1)


def delong_interval(histogram: HostArray, tail: float) -> Interval:
    negatives, positives = np.moveaxis(histogram.astype(np.float64), -1, 0)
    others, trues = negatives.sum(-1, keepdims=True), positives.sum(-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        beats = (negatives.cumsum(-1) - negatives / 2) / others  # by a positive in each bin
        beaten = (sums_to_end(HOST_OPS, positives) - positives / 2) / trues
        auc = (positives * beats).sum(-1, keepdims=True) / trues
        variance = sum(
            (counts * (placement - auc) ** 2).sum(-1, keepdims=True) / (total * (total - 1))
            for counts, placement, total in ((positives, beats, trues), (negatives, beaten, others))
        )
        fewer, reach = np.minimum(trues, others), normal_quantile(tail) * np.sqrt(variance)
        # Without any spread: so large a share of pairs could differ and still go unseen.
        unseen = 1 - tail ** (1 / fewer)
        has_spread = reach > 1e-12
        low = np.where(has_spread, np.maximum(auc - reach, 0), auc * (1 - unseen))
        high = np.where(has_spread, np.minimum(auc + reach, 1), auc + (1 - auc) * unseen)
        is_doubtful = has_spread & (
            (fewer < _FEWEST_OF_A_CLASS) | (np.minimum(auc, 1 - auc) * fewer < 2)
        )
    doubt = "few positives and negatives overlap, so DeLong's interval may be too narrow"
    return Interval(low[..., 0], high[..., 0], "DeLong's", doubt if is_doubtful.any() else None)

"""How far the areas under a sweep's curves can be trusted. Histograms are (..., bins, 2)."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.errors import warn
from cmcore._model.tally import Tally
from cmcore._statistics.distributions import normal_quantile
from cmcore.metrics._define import Exclude
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._outcomes import sums_to_end

_MOST_BINNING_ERROR = 0.005
_FEWEST_OF_A_CLASS = 30


def warn_of_binning(
    tally: Tally, area: str, average: str | None = None, exclude: Exclude = ()
) -> None:
    if doubt := doubt_of_binning(tally, area, average, exclude):
        warn(doubt)


def doubt_of_binning(tally: Tally, area: str, average: str | None, exclude: Exclude) -> str | None:
    spec, cuts = tally.spec, tally.spec.cuts or ()
    if tally.is_exact_sweep:
        return None
    cells = tables_of(spec, tally.cells)
    cure = 'give thresholds="auto", or for an exact area use ThresholdSweep.from_data'
    if (cuts[0], cuts[-1]) == (0, 1) and cells[:, 0].any():
        return (
            f"some scores are below 0, where no threshold tells them apart; pass "
            f"probabilities, {cure}"
        )
    is_kept = cells[..., 1].any(axis=-1) | (average == "micro" and spec.is_multilabel)
    if average is not None and spec.asks is not None:
        is_kept[[*spec.ignored_positions, *spec.reported.positions(exclude)]] = False
    cells = cells[is_kept].sum(0, keepdims=True) if average == "micro" else cells[is_kept]
    bounds = np.nan_to_num(binning_bound(cells, area))
    weights = cells[..., 1].sum(-1) if average == "weighted" else None
    bound = (
        np.average(bounds, weights=weights) if average and bounds.size else bounds.max(initial=0)
    )
    if bound > _MOST_BINNING_ERROR:
        if len(cuts) > 7000:
            cure = "unless they are truly tied, use ThresholdSweep.from_data"
        return (
            f"this area may be off by up to {bound:.3f}, since many positives and negatives "
            f"lie between the same thresholds; {cure}"
        )
    return None


def warn_of_coarse_grid(tally: Tally) -> None:
    """For a choice among even steps from 0 to 1. Thresholds that a user listed are the choices."""
    cuts = tally.spec.cuts or ()
    if (cuts[0], cuts[-1]) == (0, 1) and len(cuts) > 20:
        warn_of_binning(tally, "roc_auc")


def binning_bound(histogram: HostArray, area: str) -> Array:
    """How far any order of the scores within their bins could move the area. NaN if it has none."""
    negatives, positives = np.moveaxis(histogram.astype(np.float64), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if area == "roc_auc":
            return (negatives * positives).sum(-1) / (2 * negatives.sum(-1) * positives.sum(-1))
        tp, fp = sums_to_end(HOST_OPS, positives), sums_to_end(HOST_OPS, negatives)

        def precisions(wrong: HostArray) -> Array:
            """Their sum over a bin's positives, if so many negatives come before them."""
            start = tp - positives + wrong + 0.5
            return (positives - wrong * np.log1p(positives / start)).sum(-1)

        counted = np.where(positives > 0, positives * tp / (tp + fp), 0).sum(-1)
        furthest = np.maximum(precisions(fp - negatives) - counted, counted - precisions(fp))
        return furthest / positives.sum(-1)


def delong_interval(histogram: HostArray, tail: float) -> tuple[Array, Array, str | None]:
    """Its ends, and any doubt."""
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
    return low[..., 0], high[..., 0], doubt if is_doubtful.any() else None

"""What a sweep loses by knowing only which thresholds each score reached."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array, HostArray
from cmcore._model.errors import warn
from cmcore._model.tally import Tally
from cmcore._statistics.calibration import doubt_of_calibration, scores_of_rows
from cmcore.metrics._define import Exclude
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._of_scores import AREAS, CALIBRATION
from cmcore.metrics._outcomes import sums_to_end
from cmcore.metrics._resolve import MetricCall

_MOST_BINNING_ERROR = 0.005


def for_counts(tally: Tally, metric: MetricCall) -> MetricCall:
    """With what a metric of scores must know of these counts. It warns if they are too coarse."""
    if not (metric.is_of_scores and tally.spec.is_sweep):
        return metric
    doubt = None
    if metric.name in CALIBRATION:
        metric = metric.given(scores=scores_of_rows(tally))
        doubt = doubt_of_calibration(tally, metric)
    elif metric.name in AREAS:
        doubt = doubt_of_binning(tally, metric.name, metric.average, metric.options.get("exclude"))
    else:
        warn_of_coarse_grid(tally)
    if doubt:
        warn(doubt)
    return metric


def doubt_of_binning(
    tally: Tally, area: str, average: str | None = None, exclude: Exclude | None = ()
) -> str | None:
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
        is_kept[
            [*spec.ignored_positions, *spec.reported.positions(() if exclude is None else exclude)]
        ] = False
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
    is_grid = (cuts[0], cuts[-1]) == (0, 1) and len(cuts) > 20
    if is_grid and (doubt := doubt_of_binning(tally, "roc_auc")):
        warn(doubt)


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

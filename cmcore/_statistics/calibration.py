"""The probabilities that a sweep's rows stand for, and how well they are known."""

from __future__ import annotations

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.auto_thresholds import are_auto
from cmcore._model.errors import InputError
from cmcore._model.messages import advice
from cmcore._model.tally import Tally
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._of_scores import sums_in_bins, whole_outcomes
from cmcore.metrics._resolve import MetricCall

_MOST_ERROR, _MOST_SHARE_OF_VALUE, _LEAST_ERROR = 0.005, 0.1, 1e-6
_CURE = 'give thresholds="auto", or for an exact figure use ThresholdSweep.from_data'


def _bounds(tally: Tally) -> tuple[HostArray, HostArray]:
    """Of the scores in each row."""
    edges = np.concatenate([[-np.inf], np.asarray(tally.spec.cuts), [np.inf]])
    return edges[:-1], edges[:-1] if tally.is_exact_sweep else np.nextafter(edges[1:], -np.inf)


def scores_of_rows(tally: Tally) -> HostArray:
    """In ascending order. It refuses scores that are no probabilities."""
    (low, high), tables = _bounds(tally), tables_of(tally.spec, tally.cells)
    kept = np.zeros(0) if tally.samples is None or tally.spec.has_logits else tally.samples.scores
    for words, is_outside in (
        ("below 0", tables[:, high < 0].any() or (kept < 0).any()),
        ("above 1", tables[:, low > 1].any() or (kept > 1).any()),
    ):
        if is_outside:
            raise InputError(
                f"calibration is of probabilities, and some scores are {words}"
                + advice(
                    "; for logits, which need a sigmoid, give {}", 'score_type="logit"', "logit"
                )
            )
    middles: HostArray = (low.clip(0, 1) + high.clip(0, 1)) / 2
    return middles


def check_scores_are_known(tally: Tally, metric: MetricCall) -> None:
    """Each score is taken to lie midway between two thresholds. It raises where that matters."""
    tables = tables_of(tally.spec, tally.cells)
    if tally.is_exact_sweep or are_auto(tally.spec.cuts) or not tables.any():
        return
    (low, high), scores = _bounds(tally), metric.options["scores"]
    tables = tables[is_used := tables.any(axis=(1, 2))]
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    slopes = 2 * abs(scores[:, None] - [0, 1]) if metric.name == "brier" else 1
    errors = (shares * slopes).sum(-1) * (high.clip(0, 1) - low.clip(0, 1)) / 2
    # Errors of rows mostly cancel, unless a few rows hold most of the samples.
    likely = np.sqrt((errors**2).sum(-1))
    values = metric.given(average=None, exclude=()).of(whole_outcomes(tally))[is_used]
    is_doubtful = (errors.sum(-1) > _MOST_ERROR) | (
        likely > np.maximum(_MOST_SHARE_OF_VALUE * values, _LEAST_ERROR)
    )
    if is_doubtful.any():
        raise InputError(
            f"{metric.name} could be off by up to {errors.sum(-1).max():.2g}, since the "
            f"thresholds say only roughly what the scores were; {_CURE}"
        )


def reliability(histograms: HostArray, scores: HostArray, bins: int) -> HostArray:
    """Stacked: each bin's mean score, share of positives and samples. Empty bins have NaN."""
    samples = histograms.sum(-1)
    sums = sums_in_bins(np.stack([samples * scores, histograms[..., 1], samples]), scores, bins)
    with np.errstate(invalid="ignore"):
        sums[:2] /= sums[2]
    return sums

"""The thresholds of an exact sweep."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmcore._backend.registry import on_host
from cmcore._model.arguments import MAX_THRESHOLDS


def distinct_scores(given: Any) -> list[float]:
    scores = np.asarray(on_host(given))
    cuts: Any = np.unique(scores[~np.isnan(scores)]).astype(np.float64)
    if cuts.size > MAX_THRESHOLDS:
        raise ValueError(
            f"{cuts.size:,} distinct scores are more than the limit of {MAX_THRESHOLDS:,}; "
            f'count with ThresholdSweep("auto")'
        )
    # Only a score of infinity reaches the largest float, and one of -infinity reaches nothing.
    return np.unique(np.minimum(cuts[cuts > -np.inf], np.finfo(np.float64).max)).tolist() or [0.0]

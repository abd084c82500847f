"""What scores are: probabilities, logits, or raw numbers on any scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.cuts import as_cuts
from cmcore._model.messages import advice

SAYING_THE_TYPE = advice("; for logits give {}", 'score_type="logit"', "logit") + advice(
    ", and for scores on another scale {}", 'score_type="raw"', "raw"
)


def logit(probability: float) -> float:
    if not 0 < probability < 1:
        return math.inf if probability >= 1 else -math.inf
    return math.log(probability / (1 - probability))


def sigmoid(logits: Any) -> HostArray:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-np.asarray(logits, np.float64))))


def are_like_probabilities(cuts: Sequence[float]) -> bool:
    """Whether someone who chose these thresholds had probabilities in mind."""
    lowest, highest = (min(cuts), max(cuts)) if isinstance(cuts, tuple) else (cuts[0], cuts[-1])
    return lowest >= 0 and highest <= 1 and lowest < 1 and highest > 0


def score_fields(
    cuts: Sequence[float] | None, options: dict[str, Any], are_exclusive: bool = False
) -> dict[str, Any]:
    """A spec's `cuts`, `score_cuts` and `checks_range`, from the thresholds in its options."""
    if cuts is None:
        return {}
    score_type, are_scores = options["score_type"], options.get("thresholds_are_scores")
    if score_type == "logit" and are_scores:
        return {"cuts": as_cuts(sigmoid(cuts)), "score_cuts": cuts}
    if score_type == "logit":
        logits = [logit(cut) for cut in cuts]
        is_tuple = isinstance(cuts, tuple)
        return {
            "cuts": cuts,
            "score_cuts": tuple(logits) if is_tuple else as_cuts(np.array(logits)),
        }
    checks_range = score_type == "probability"
    if score_type is None:
        checks_range = are_exclusive or (not are_scores and are_like_probabilities(cuts))
    return {"cuts": cuts, "score_cuts": cuts, "checks_range": checks_range}

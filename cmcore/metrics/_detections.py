"""What the scores of kept detections say. A lower `min_score` never undoes a surer hit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cmcore._model.arrays import HostArray
from cmcore._model.tally import Tally

_RECALLS = np.linspace(0, 1, 101)
_MOST_CELLS = 2**23


class Detections(NamedTuple):
    """By falling score, and as COCO has equal ones: by their images' ids, and then as given."""

    label: HostArray
    score: HostArray
    is_hit: HostArray
    truths: HostArray  # of each class


def detections_of(tally: Tally) -> Detections:
    if tally.samples is None or (ranked := tally.samples.ranked) is None:
        raise ValueError("figures over scores need each detection; count with keep_samples=True")
    size = tally.spec.reported.size
    order = np.argsort(ranked.ids, kind="stable")
    order = order[np.argsort(-ranked.scores[order, 0], kind="stable")]
    pred, true = np.divmod(ranked.cells[order, 0].astype(np.int64), size)
    truths = np.bincount(tally.samples.cells[:, 0].astype(np.int64) % size, minlength=size)
    return Detections(pred, ranked.scores[order, 0], pred == true, truths[:-1])


def average_precisions(tally: Tally) -> HostArray:
    """COCO's, for each class: NaN for one without truths, and for the background."""
    found = detections_of(tally)
    order = np.argsort(found.label.astype(np.min_scalar_type(found.truths.size)), kind="stable")
    ends = np.bincount(found.label, minlength=found.truths.size).cumsum()
    areas = np.full(found.truths.size + 1, np.nan)
    for label, is_hit in enumerate(np.split(found.is_hit[order], ends[:-1])):
        if found.truths[label]:
            hits = np.arange(1, np.count_nonzero(is_hit) + 1)
            precision = np.append(hits / (np.flatnonzero(is_hit) + 1), 0)
            best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
            areas[label] = best_from_here[
                np.searchsorted(hits / found.truths[label], _RECALLS)
            ].mean()
    return areas


def histograms_of_detections(found: Detections) -> tuple[HostArray, HostArray]:
    """The thresholds, and as a sweep has them each class's false alarms and hits between those.

    Missed truths are in the first row. Of too many scores, only hits' are thresholds.
    """
    size, cuts = found.truths.size, np.unique(found.score)
    if cuts.size * size > _MOST_CELLS:
        cuts = np.unique(np.append(found.score[found.is_hit], cuts[0]))
        cuts = cuts[:: -(-cuts.size * size // _MOST_CELLS)]
    codes = (found.label * (cuts.size + 1) + np.searchsorted(cuts, found.score, "right")) * 2
    histograms = np.bincount(codes + found.is_hit, minlength=size * (cuts.size + 1) * 2).reshape(
        size, -1, 2
    )
    histograms[:, 0, 1] = found.truths - np.bincount(found.label[found.is_hit], minlength=size)
    return cuts, histograms

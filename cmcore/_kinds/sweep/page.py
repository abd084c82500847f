"""The explorer of a sweep: the stops of its slider, and its areas."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.options import FilePath
from cmcore._core.tally import Tally
from cmcore._display.explorer.labels import Slider, most_stops
from cmcore._display.explorer.page import Page, PageOptions, labels_page
from cmcore._kinds.sweep.decisions import placed
from cmcore._kinds.sweep.resolution import all_scores, check_ranking, is_exact
from cmcore.metrics._calls import resolve
from cmcore.metrics._of_scores import AREAS
from cmcore.metrics._outcomes import summary_of

_MOST_STOPS = 1000
_HUNDREDTHS = np.arange(1, 100) / 100  # which people type

CHOSEN_HERE = "The threshold was chosen on these samples, so the figures there flatter the model."


def sweep_page(tally: Tally, threshold: Any, options: PageOptions, path: FilePath | None) -> Page:
    slider = _slider(tally, threshold)
    check_ranking(tally)
    return labels_page(tally, slider, _areas, options, path)


def _areas(tally: Tally, by_group: bool) -> dict[str, Array]:
    outcomes = summary_of(tally, by_group)
    return {"areas": np.stack([resolve(name).of(outcomes) for name in AREAS], axis=-2)}


def _slider(tally: Tally, threshold: Any) -> Slider:
    thresholds, are_scores = np.asarray(tally.spec.thresholds), is_exact(tally)
    most = min(_MOST_STOPS, most_stops(tally))
    typed = _HUNDREDTHS if are_scores else _HUNDREDTHS[np.isin(_HUNDREDTHS, thresholds)]
    typed = typed[9::10] if most < 2 * typed.size else typed
    rows = _even_rows(tally, most - typed.size)
    stops = dict(
        zip((np.searchsorted(thresholds, typed) + 1).tolist(), typed.tolist(), strict=True)
    )
    stops |= dict(zip(rows.tolist(), thresholds[rows - 1].tolist(), strict=True))
    stops |= {0: -math.inf, thresholds.size + 1: math.inf}
    if threshold is None:
        is_within = thresholds[rows[0] - 1] <= 0.5 <= thresholds[rows[-1] - 1]
        middle = 0.5 if is_within else thresholds[rows[rows.size // 2] - 1]
        threshold = middle if are_scores else thresholds[abs(thresholds - middle).argmin()]
    given = np.asarray(threshold, np.float64)  # a matrix holds infinity as the largest float
    wanted, firsts = placed(tally, np.where(abs(given) > 1e308, np.copysign(np.inf, given), given))
    stops |= dict(zip(firsts.tolist(), wanted.tolist(), strict=True))
    starts = np.array(sorted(stops))
    start = np.searchsorted(starts, firsts).tolist()
    texts = [_text(stops[x]) for x in starts.tolist()]
    edges = np.r_[-np.inf, -np.inf, thresholds, np.inf]
    spans = [[_text(edges[x]), _text(edges[x + 1])] for x in starts] if are_scores else None
    return Slider(starts, texts, start if len(set(start)) > 1 else start[0], spans)


def _even_rows(tally: Tally, most: int) -> HostArray:
    """All rows, or else even steps among the negatives, and among the positives."""
    size = tally.spec.shape[1] - 1
    if size <= most:
        return np.arange(1, size + 1)
    up_to = all_scores(tally).T.cumsum(1)
    found = np.concatenate(
        [np.searchsorted(x, np.linspace(0, x[-1], most // 2)[1:]) for x in up_to]
    )
    return np.unique(np.append(found, np.argmax(up_to.any(axis=0))).clip(1, size))


def _text(threshold: float) -> str:
    """As JavaScript reads it back."""
    return repr(float(threshold)).replace("inf", "Infinity").removesuffix(".0")

"""The data of the page for multilabel counts and sweeps, which have a 2 by 2 matrix for each label.

Each label has the negatives and the positives of some rows. Multilabel counts have two rows, and a
sweep has one for each stop of the slider. The page flags the rows from the slider's on.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cmcore._display.assumptions import number_text
from cmcore._display.explorer.examples import Candidates, PageSamples, most_confident
from cmcore._display.explorer.views import (
    MOST_CELLS,
    check_size,
    listed_rates,
    shown_names,
    view_numbers,
    worst_groups,
)
from cmcore._model.arrays import HostArray
from cmcore._model.cells import DenseCells
from cmcore._model.rearranging import one_group
from cmcore._model.samples import unpacked_cells
from cmcore._model.score_types import sigmoid
from cmcore._model.tally import Tally
from cmcore._statistics.binning import for_counts
from cmcore._statistics.by_sample import EXACT_MATCH, mean_of_samples
from cmcore._statistics.thresholds import placed
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._of_scores import AREAS, histograms_of
from cmcore.metrics._resolve import resolve

_MOST_STOPS, _FEWEST_STOPS = 1000, 50


def label_data(tally: Tally, threshold: float | None) -> tuple[dict[str, Any], PageSamples | None]:
    spec, pooled = tally.spec, tables_of(tally.spec, tally.cells)
    check_size(spec.tables, MOST_CELLS // (2 * _FEWEST_STOPS), "labels")
    starts, cuts, start = (
        _stops(tally, pooled, threshold) if spec.is_sweep else (np.arange(2), None, 1)
    )
    room = max(MOST_CELLS // (2 * spec.tables * starts.size) - 1, 0)
    groups = worst_groups(tally, lambda row, true: (row >= starts[start]) != true, room)
    for name in AREAS if spec.is_sweep else ():
        for_counts(tally, resolve(name))
    views = [_view(tally, starts) | {"name": "All groups" if spec.groups else ""}]
    notes = []
    if spec.groups is not None:
        for place, name in zip(groups.tolist(), shown_names(spec.groups, groups), strict=True):
            views.append(
                _view(one_group(tally, spec.groups.distinct_at([place])[0]), starts)
                | {"name": name}
            )
        if groups.size < spec.groups.size:
            notes.append(
                f"Of {spec.groups.size:,} groups, the page has the {groups.size} with the highest "
                "error rates."
            )
    answers = None if spec.asks else shown_names(spec.reported, np.arange(2))
    data = {
        "names": answers[1:] if answers else shown_names(spec.reported, np.arange(spec.tables)),
        "answers": answers,
        "noun": spec.asks,
        "rowsAreTrue": spec.rows == "true",
        "unit": "weight" if spec.weighted else "sample",
        "cuts": cuts,
        "start": start,
        "views": views,
        "notes": notes,
    }
    return data, tally.samples and _samples(tally, starts, groups)


def _stops(
    tally: Tally, pooled: HostArray, threshold: float | None
) -> tuple[HostArray, list[str], int]:
    """The first row that each stop flags, its threshold as text, and the stop to start at."""
    cuts, up_to = np.asarray(tally.spec.cuts), np.einsum("trc->cr", pooled).cumsum(1)
    most = max(min(_MOST_STOPS, MOST_CELLS // (20 * tally.spec.tables)), _FEWEST_STOPS)
    rows = np.arange(1, cuts.size + 1)
    if rows.size > most:  # even steps among the negatives, and among the positives
        found = np.concatenate(
            [np.searchsorted(x, np.linspace(0, x[-1], most // 2)[1:]) for x in up_to]
        )
        rows = np.unique(np.append(found, np.argmax(up_to.any(axis=0))).clip(1, cuts.size))
    stops = dict(zip(rows.tolist(), cuts[rows - 1].tolist(), strict=True)) | {
        0: -math.inf,
        cuts.size + 1: math.inf,
    }
    if threshold is None:
        middle = (
            0.5
            if cuts[rows[0] - 1] <= 0.5 <= cuts[rows[-1] - 1]
            else cuts[rows[rows.size // 2] - 1]
        )
        threshold = middle if tally.is_exact_sweep else cuts[abs(cuts - middle).argmin()]
    if np.size(threshold) != 1:
        raise ValueError(
            "the page has one threshold for all classes; for several, see at(...).to_html"
        )
    wanted = float(np.ravel(threshold)[0])
    first = int(placed(tally, wanted if abs(wanted) < 1e308 else wanted * math.inf)[1][0])
    stops[first] = wanted
    return (
        np.array(sorted(stops)),
        [number_text(stops[x]) for x in sorted(stops)],
        sorted(stops).index(first),
    )


def _view(tally: Tally, starts: HostArray) -> dict[str, Any]:
    spec, tables = tally.spec, tables_of(tally.spec, tally.cells)
    joined = np.add.reduceat(tables, starts[starts < spec.shape[1]], axis=1)
    view: dict[str, Any] = {
        "negatives": joined[..., 0].tolist(),
        "positives": joined[..., 1].tolist(),
    }
    if spec.is_sweep:
        scored = histograms_of(spec, DenseCells(tables))
        view["areas"] = [listed_rates(resolve(name).of(scored)) for name in AREAS]
    elif tally.samples is not None:
        view["exactMatch"] = listed_rates(mean_of_samples(tally, EXACT_MATCH))
    return view


def _samples(tally: Tally, starts: HostArray, groups: HostArray) -> PageSamples:
    """A code is twice the page's row, plus the truth. A cell is 4 times the label, plus 0 to 3."""
    spec, kept = tally.spec, tally.samples
    assert kept is not None
    cells, views = unpacked_cells(spec, kept), view_numbers(kept.groups, groups)
    codes, parts = np.empty(cells.shape, np.int16), []
    for table, own in enumerate(cells.T):
        row, true = np.divmod(own.astype(np.int64), 2)
        codes[:, table] = np.where(
            own < 0, -1, 2 * (np.searchsorted(starts, row, "right") - 1) + true
        )
        scores = kept.scores[:, table] if kept.scores.shape[1] else np.full(row.size, np.nan)
        scores = sigmoid(scores) if spec.has_logits else scores  # as the thresholds are
        ascending = np.lexsort((scores, row)) if spec.is_sweep else np.arange(row.size)
        # At any threshold, a cell's most confident are the highest or the lowest of their side.
        for pred, order in ((0, ascending), (1, ascending[::-1] if spec.is_sweep else ascending)):
            order = order[(own[order] >= 0) & (spec.is_sweep | (row[order] == pred))]
            keys = 4 * table + 2 * pred + true[order]
            parts.append(
                most_confident(order, keys, views[order], true[order] == pred, scores[order])
            )
    is_wrong = ((codes == 1) | (codes == 2)).any(axis=1) & (not spec.is_sweep)
    return PageSamples(
        kept,
        views,
        codes,
        is_wrong,
        Candidates(*map(np.concatenate, zip(*parts, strict=True))),
        True,
    )

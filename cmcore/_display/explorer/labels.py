"""The data of the page for multilabel counts and sweeps, which have a 2 by 2 matrix for each label.

Each label has the negatives and the positives of some rows. Multilabel counts have two rows, and a
sweep has one for each stop of the slider. The page flags the rows from the slider's on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.rearranging import one_group
from cmcore._core.samples import unpacked_cells
from cmcore._core.tally import Tally
from cmcore._core.thresholds import sigmoid
from cmcore._display.explorer.examples import Candidates, PageSamples, most_confident
from cmcore._display.explorer.views import check_size, shown_names, view_numbers, worst_groups

FEWEST_STOPS = 50


class Slider(NamedTuple):
    starts: HostArray  # the first row that each stop flags
    texts: list[str] | None  # each one's threshold; None where the rows are no thresholds
    start: int  # the stop to start at


NO_SLIDER = Slider(np.arange(2), None, 1)


def label_data(
    tally: Tally, slider: Slider, figures_of: Callable[[Tally], dict[str, Any]]
) -> tuple[dict[str, Any], PageSamples | None]:
    """`figures_of` gives the kind's own figures, for all samples and for each group."""
    spec, (starts, thresholds, start) = tally.spec, slider
    check_size(spec.tables, limits.PAGE_CELLS // (2 * FEWEST_STOPS), "labels")
    room = max(limits.PAGE_CELLS // (2 * spec.tables * starts.size) - 1, 0)
    groups = worst_groups(tally, lambda row, true: (row >= starts[start]) != true, room)

    def view(counts: Tally, name: str) -> dict[str, Any]:
        joined = counts.cells.pooled(spec.tables).with_rows_joined(starts[starts < spec.shape[1]])
        negatives, positives = joined[..., 0].tolist(), joined[..., 1].tolist()
        return {"name": name, "negatives": negatives, "positives": positives, **figures_of(counts)}

    views = [view(tally, "All groups" if spec.groups else "")]
    notes = []
    if spec.groups is not None:
        for place, name in zip(groups.tolist(), shown_names(spec.groups, groups), strict=True):
            views.append(view(one_group(tally, spec.groups.distinct_at([place])[0]), name))
        if groups.size < spec.groups.size:
            notes.append(
                f"Of {spec.groups.size:,} groups, the page has the {groups.size} with the highest "
                "error rates."
            )
    answers = None if spec.table_for_each else shown_names(spec.reported, np.arange(2))
    data = {
        "names": answers[1:] if answers else shown_names(spec.reported, np.arange(spec.tables)),
        "answers": answers,
        "noun": spec.table_for_each,
        "rowsAreTrue": spec.rows == "true",
        "unit": "weight" if spec.weighted else "sample",
        "cuts": thresholds,
        "start": start,
        "views": views,
        "notes": notes,
    }
    return data, tally.samples and _samples(tally, slider, groups)


def _samples(tally: Tally, slider: Slider, groups: HostArray) -> PageSamples:
    """A code is twice the page's row, plus the truth. A cell is 4 times the label, plus 0 to 3."""
    spec, kept = tally.spec, tally.samples
    assert kept is not None
    starts, slides = slider.starts, slider.texts is not None
    cells, views = unpacked_cells(spec, kept), view_numbers(kept.groups, groups)
    codes, parts = np.empty(cells.shape, np.int16), []
    for table, own in enumerate(cells.T):
        row, true = np.divmod(own.astype(np.int64), 2)
        codes[:, table] = np.where(
            own < 0, -1, 2 * (np.searchsorted(starts, row, "right") - 1) + true
        )
        scores = kept.scores[:, table] if kept.scores.shape[1] else np.full(row.size, np.nan)
        scores = sigmoid(scores) if spec.has_logits else scores  # as the thresholds are
        ascending = np.lexsort((scores, row)) if slides else np.arange(row.size)
        # At any threshold, a cell's most confident are the highest or the lowest of their side.
        for pred, order in ((0, ascending), (1, ascending[::-1] if slides else ascending)):
            order = order[(own[order] >= 0) & (slides | (row[order] == pred))]
            keys = 4 * table + 2 * pred + true[order]
            parts.append(
                most_confident(order, keys, views[order], true[order] == pred, scores[order])
            )
    is_wrong = ((codes == 1) | (codes == 2)).any(axis=1) & (not slides)
    return PageSamples(
        kept,
        views,
        codes,
        is_wrong,
        Candidates(*map(np.concatenate, zip(*parts, strict=True))),
        True,
    )

"""The data of the page for multilabel counts and sweeps, which have a 2 by 2 matrix for each label.

Each label has the negatives and the positives of some rows. Multilabel counts have two rows, and a
sweep has one for each stop of the slider. The page flags the rows from the slider's on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.rearranging import moved
from cmcore._core.samples import unpacked_cells
from cmcore._core.spec import changed
from cmcore._core.tally import Tally
from cmcore._core.thresholds import sigmoid
from cmcore._display.explorer.examples import Candidates, PageSamples, most_confident
from cmcore._display.explorer.views import (
    check_size,
    groups_in_use,
    listed_rates,
    note_on_groups,
    shown_names,
    view_numbers,
    worst_groups,
)

FEWEST_STOPS = 50


FiguresOf: TypeAlias = Callable[[Tally, bool], dict[str, Array]]  # of all samples, or by group


class Slider(NamedTuple):
    starts: HostArray  # the first row that each stop flags
    texts: list[str] | None  # each one's threshold; None where the rows are no thresholds
    start: int | list[int]  # the stop to start at, or each label's own
    # For each stop, the thresholds that give its counts: above the first, and up to the second.
    spans: list[list[str]] | None = None


NO_SLIDER = Slider(np.arange(2), None, 1)


def most_stops(tally: Tally) -> int:
    """As many as leave room for all groups."""
    views = max(min(groups_in_use(tally).size, limits.PAGE_GROUPS) + 1, 10)
    return max(limits.PAGE_CELLS // (2 * views * tally.spec.tables), FEWEST_STOPS)


def label_data(
    tally: Tally, slider: Slider, figures_of: FiguresOf
) -> tuple[dict[str, Any], PageSamples | None]:
    spec, used = tally.spec, groups_in_use(tally)
    check_size(
        spec.tables, limits.PAGE_CELLS // max(2 * FEWEST_STOPS, slider.starts.size), "labels"
    )
    room = min(
        limits.PAGE_CELLS * 5 // 4 // (2 * spec.tables * slider.starts.size), limits.PAGE_GROUPS
    )
    groups = worst_groups(used, _f1_by_group(tally, slider) if used.size > room else None, room)
    ranked_by = "Micro F1" if spec.table_for_each else "F1"
    starts = slider.starts[slider.starts < spec.shape[1]]

    def view(name: str, joined: HostArray, figures: dict[str, Array]) -> dict[str, Any]:
        sides = {"negatives": joined[..., 0].tolist(), "positives": joined[..., 1].tolist()}
        return {"name": name, **sides, **{key: listed_rates(x) for key, x in figures.items()}}

    pooled = tally.cells.pooled(spec.tables).with_rows_joined(starts)
    views = [view("All groups" if spec.groups else "", pooled, figures_of(tally, False))]
    if spec.groups is not None and groups.size:
        places = np.full(spec.groups.size, -1)
        places[groups] = np.arange(groups.size)
        shown = moved(tally, changed(spec, groups=groups.size, store="sparse"), places)
        each = shown.cells.with_rows_joined(starts).reshape(groups.size, spec.tables, -1, 2)
        figures = figures_of(shown, True)
        for place, name in enumerate(shown_names(spec.groups, groups)):
            views.append(view(name, each[place], {key: x[place] for key, x in figures.items()}))
    answers = None if spec.table_for_each else shown_names(spec.reported, np.arange(2))
    data = {
        "names": answers[1:] if answers else shown_names(spec.reported, np.arange(spec.tables)),
        "answers": answers,
        "noun": spec.table_for_each,
        "rowsAreTrue": spec.rows == "true",
        "unit": "weight" if spec.weighted else "sample",
        "cuts": slider.texts,
        "spans": slider.spans,
        "start": slider.start,
        "areAreasRough": bool(spec.kind.notes(tally)),
        "rankedBy": ranked_by,
        "views": views,
        "notes": note_on_groups(groups.size, used.size, ranked_by),
    }
    return data, tally.samples and _samples(tally, slider, groups)


def _f1_by_group(tally: Tally, slider: Slider) -> HostArray:
    """Of all labels together, where the slider starts. It is NaN without positives."""
    size = tally.spec.tables
    first_rows = np.broadcast_to(slider.starts[slider.start], size)
    counts = np.zeros((tally.spec.shape[0] // size, 2, 2))
    for table, row, true, amount in tally.cells.chunks():
        np.add.at(counts, (table // size, (row >= first_rows[table % size]) * 1, true), amount)
    (_, fn), (fp, tp) = counts.transpose(1, 2, 0)
    return np.asarray(HOST_OPS.quotient(2 * tp, (2 * tp + fp + fn) * (tp + fn > 0), np.nan))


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
        has_labels=True,
        lowest_start=int(np.min(slider.start)) if slides else None,
    )

"""Chooses the samples that the page can show behind each cell, within its limits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cmcore._display.explorer import Preview
from cmcore._display.explorer.previews import preview_of
from cmcore._display.explorer.views import Selection
from cmcore._display.text_table import visible
from cmcore._model.arrays import HostArray
from cmcore._model.samples import Samples, by_confidence
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally

MOST_IN_A_CELL, ID_BYTES = 12, 1_000_000
_BYTES_BESIDE_AN_ID = 20
_LONGEST_ID = 200


def examples_of(
    tally: Tally, selection: Selection, preview: Preview | None, room: int
) -> tuple[dict[str, Any] | None, list[str]]:
    """Lists with an entry for each sample, the most confident first, and notes on limits."""
    spec, kept = tally.spec, tally.samples
    if kept is None:
        return None, []
    size, notes = spec.reported.size, []
    wanted = _by_priority(spec, kept, selection)
    ids, spent = [], 0
    for given in kept.ids[wanted[: ID_BYTES // _BYTES_BESIDE_AN_ID]].tolist():
        spent += len(_text(given).encode(errors="replace")) + _BYTES_BESIDE_AN_ID
        if spent > ID_BYTES:
            break
        ids.append(given)
    if len(ids) < wanted.size:
        notes.append(f"To stay small, the page has {len(ids):,} examples; cm.examples() gives all.")

    previews: list[dict[str, str] | None] = [None] * len(ids)
    for number, given in enumerate(ids if preview is not None else ()):
        found = preview_of(preview, given)
        room -= sum(len(x.encode(errors="replace")) + 12 for x in (found or {}).values())
        if room < 0:
            notes.append(
                f"The first {number:,} examples have previews; a larger preview_bytes allows more."
            )
            break
        previews[number] = found

    places = wanted[: len(ids)]
    order = np.argsort(places)
    order = order[by_confidence(kept.scores[places[order], 0], spec.cuts)]
    group, (pred, true) = kept.groups[places[order]], np.divmod(kept.cells[places[order], 0], size)
    view = np.where(
        np.isin(group, selection.groups), np.searchsorted(selection.groups, group) + 1, 0
    )
    scores = [
        float(f"{x:.3g}") if math.isfinite(x) else None
        for x in kept.scores[places[order], 0].tolist()
    ]
    return {
        "most": MOST_IN_A_CELL,
        "view": view.tolist() if spec.groups else None,
        "pred": np.searchsorted(selection.classes, pred).tolist(),
        "true": np.searchsorted(selection.classes, true).tolist(),
        "id": [_text(ids[number]) for number in order.tolist()],
        "score": scores if any(x is not None for x in scores) else None,
        "preview": None if preview is None else [previews[number] for number in order.tolist()],
    }, notes


def _text(given: int | str) -> str:
    text = visible(str(given))
    return text if len(text) <= _LONGEST_ID else f"…{text[-_LONGEST_ID:]}"


def _by_priority(spec: Spec, kept: Samples, selection: Selection) -> HostArray:
    """The most confident of each cell, in the order in which they get room."""
    size = spec.reported.size
    own, is_listed = kept.cells[:, 0].astype(np.int64), np.isin(kept.groups, selection.groups)
    cells = own + np.where(is_listed, kept.groups, np.int64(-1)) * size**2  # other groups are one
    order = by_confidence(kept.scores[:, 0], spec.cuts)
    order = order[np.argsort(cells[order], kind="stable")]
    _, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    rank = np.arange(order.size) - np.repeat(starts, counts)
    is_first = rank < MOST_IN_A_CELL
    order, rank, counts = order[is_first], rank[is_first], np.repeat(counts, counts)[is_first]
    is_hit = own[order] // size == own[order] % size
    # The examples of a large confusion are worth more than the only one of a small one.
    worth = np.where(is_hit, 1, counts) / (rank + 1)
    ranked: HostArray = order[np.lexsort((is_hit, -worth))]
    return ranked

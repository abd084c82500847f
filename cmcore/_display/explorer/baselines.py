"""Lines a page's counts up with its baseline."""

from __future__ import annotations

import numpy as np

from cmcore._display.assumptions import assumptions
from cmcore._meaning.lining_up import places_by_label, with_classes_lined_up
from cmcore._model.classes import Classes
from cmcore._model.tally import Tally

_MOST_NAMED = 8


def lined_up_with_baseline(tally: Tally, baseline: Tally) -> tuple[Tally, Tally, list[str]]:
    """And notes that name what only one of them has."""
    mine, theirs = tally.spec, baseline.spec
    shared = np.count_nonzero(places_by_label(mine.reported, theirs.reported) >= 0)
    if 2 * shared < max(mine.reported.proper, theirs.reported.proper):
        raise ValueError(
            f"these counts and the baseline have mostly different classes "
            f"({mine.reported.describe()} and {theirs.reported.describe()}); count both with the "
            "same labels=, or rename some with collapse"
        )
    notes = [
        f"The baseline's settings: {x}" for x in assumptions(theirs) if x not in assumptions(mine)
    ]
    for plural, own, other in (
        ("Classes", mine.reported, theirs.reported),
        ("Groups", mine.groups, theirs.groups),
    ):
        notes += _only_in(f"{plural} that the baseline lacks", own, other)
        notes += _only_in(f"{plural} that only the baseline has", other, own)
    tally, baseline = with_classes_lined_up([tally, baseline])
    return tally, baseline, notes


def _only_in(words: str, own: Classes | None, other: Classes | None) -> list[str]:
    lone = np.flatnonzero(places_by_label(own, other) < 0).tolist()
    if own is None or not lone:
        return []
    more = f", and {len(lone) - _MOST_NAMED:,} more" * (len(lone) > _MOST_NAMED)
    return [f"{words}: {', '.join(map(str, own.distinct_at(lone[:_MOST_NAMED])))}{more}."]

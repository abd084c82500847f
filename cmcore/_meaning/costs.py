"""Costs that are given by name, so that they cannot be transposed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cmcore._meaning.named_axes import positions_among
from cmcore._meaning.sheets import OUTCOMES, named_outcomes, rows_by_titles, sheet_of
from cmcore._model.classes import Classes
from cmcore._model.options import Rows


def read_costs(
    given: Any, classes: Classes, positive: Callable[[], int]
) -> tuple[list[list[Any]], Rows | None]:
    """As nested lists in the order of the classes, and what their rows are, if they say."""
    if (named := named_outcomes(given)) is not None:
        if classes.size != 2:
            raise ValueError(f"fp and fn are costs of 2 classes, not {classes.size}; give a table")
        step = 1 if positive() else -1
        return [[named.get(name, 0) for name in line[::step]] for line in OUTCOMES[::step]], "pred"
    sheet = sheet_of(given)
    cells = sheet.cells
    for axis, labels in enumerate((sheet.rows, sheet.columns)):
        places: list[Any] = positions_among(labels or [], classes)
        if places and set(places) == set(range(classes.size)) and len(places) == classes.size:
            cells = cells.take(np.argsort(places), axis)
        elif any(place not in (None, own) for own, place in enumerate(places)):
            raise ValueError(
                f"the costs are labelled {(labels or [])[:6]}, and the classes are "
                f"{classes.describe()}; rename them, or pass an array"
            )
    return cells.tolist(), rows_by_titles(sheet.titles)

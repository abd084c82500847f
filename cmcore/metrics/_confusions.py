"""The largest errors of a matrix."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cmcore._model.cells import Cells, Chunk, of_chunks
from cmcore._model.classes import Classes, Label
from cmcore._model.options import as_count
from cmcore._model.public_paths import exported_from


@exported_from("cmcore")
class Confusion(NamedTuple):
    """How often samples of the class `true` were taken for `predicted`."""

    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]  # an int unless weighted


def largest_errors(cells: Cells, n: int, chunks: Iterable[Chunk] | None = None) -> Chunk:
    """Of one table, or of `chunks` made from it: by falling count, and then by class."""
    n, best = as_count(n, "n", least=0), of_chunks(cells.shape, cells.dtype, ()).gathered()
    for chunk in cells.chunks() if chunks is None else chunks:
        is_wanted = chunk.pred != chunk.true
        if 0 < n == best.amount.size:
            is_wanted &= chunk.amount >= best.amount[-1]
        if 0 < n < np.count_nonzero(is_wanted):  # which saves sorting them all
            is_wanted &= chunk.amount >= np.partition(chunk.amount[is_wanted], -n)[-n]
        both = Chunk(*(np.concatenate([a, b[is_wanted]]) for a, b in zip(best, chunk, strict=True)))
        order = np.lexsort((both.pred, both.true, -both.amount))[:n]
        best = Chunk(*(part[order] for part in both))
    return best


def most_confused(classes: Classes, cells: Cells, n: int) -> list[Confusion]:
    _, preds, trues, counts = (part.tolist() for part in largest_errors(cells.pooled(), n))
    return list(map(Confusion, classes.distinct_at(trues), classes.distinct_at(preds), counts))

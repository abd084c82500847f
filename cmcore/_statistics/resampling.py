"""Redraws the samples behind counts, at a cost that follows the non-empty cells."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cmcore._model.arrays import HOST_OPS, Array
from cmcore._model.storage import needs_every_cell
from cmcore.metrics._outcomes import Outcomes, true_negatives
from cmcore.metrics._resolve import Metric

_ENTRIES_AT_ONCE = 2**21


def bootstrap(outcomes: Outcomes, metric: Metric, draws: int, rng: np.random.Generator) -> Array:
    """The metric's value in each draw, along the first axis."""
    definition = metric.definition
    if outcomes.matrix is not None:
        needs_matrix = definition is None or definition.needs_matrix or "weights" in metric.options
        batches = _redraw_cells(outcomes, draws, rng, needs_matrix)
    elif is_of_one_class(metric, outcomes):
        batches = _redraw_each_class(outcomes, draws, rng)
    elif outcomes.exclusive:
        raise needs_every_cell("a bootstrap across classes")
    else:
        raise ValueError(
            "a bootstrap across labels needs to know which of them occur together, and these "
            "counts do not keep that; ask for a named metric with average=None"
        )
    if definition is not None:
        return np.concatenate([metric.of(batch) for batch in batches])
    # A user's function need not handle a leading axis.
    singles = (_one_draw(batch, draw) for batch in batches for draw in range(len(batch.tp)))
    return np.array([metric.of(single) for single in singles], np.float64)


def is_of_one_class(metric: Metric, outcomes: Outcomes) -> bool:
    if metric.definition is None:
        return False
    has_class_axis = metric.definition.by_class or not outcomes.exclusive
    return has_class_axis and metric.average in (None, "binary")


def _batch_sizes(draws: int, entries: int) -> Iterator[int]:
    step = max(_ENTRIES_AT_ONCE // max(entries, 1), 1)
    return (min(step, draws - done) for done in range(0, draws, step))


def _multinomial(counts: Array, draws: int, rng: np.random.Generator) -> Array:
    """Redraws the samples behind the last axis of `counts`."""
    total = counts.sum(axis=-1)
    shares = counts / np.maximum(total, 1)[..., None]
    return rng.multinomial(total, shares, size=(draws, *total.shape))


def _redraw_cells(
    outcomes: Outcomes, draws: int, rng: np.random.Generator, with_matrix: bool
) -> Iterator[Outcomes]:
    """Only non-empty cells are drawn, so the cost follows neither the samples nor K²."""
    matrix: Array = outcomes.matrix
    *leading, size, _ = matrix.shape
    flat = matrix.reshape(*leading, size * size)
    cells = np.flatnonzero(flat.reshape(-1, size * size).any(axis=0))
    cells = cells if cells.size else np.zeros(1, np.intp)
    row, column = np.divmod(cells, size)
    pred, true = (row, column) if outcomes.rows == "pred" else (column, row)

    entries = math.prod(leading) * (size * size if with_matrix else cells.size + size)
    for count in _batch_sizes(draws, entries):
        drawn = _multinomial(flat[..., cells], count, rng)
        tp = _sum_by_class(drawn[..., pred == true], pred[pred == true], size)
        fp, fn = _sum_by_class(drawn, pred, size) - tp, _sum_by_class(drawn, true, size) - tp
        full = None
        if with_matrix:
            full = np.zeros((count, *matrix.shape), np.int64)
            full[..., row, column] = drawn
        tn = true_negatives(HOST_OPS, tp, fp, fn)
        yield replace(outcomes, tp=tp, fp=fp, fn=fn, tn=tn, matrix=full)


def _sum_by_class(drawn: Array, classes: Array, size: int) -> Array:
    order = np.argsort(classes, kind="stable")
    present, starts = np.unique(classes[order], return_index=True)
    sums = np.zeros((*drawn.shape[:-1], size), np.int64)
    if present.size:
        sums[..., present] = np.add.reduceat(drawn[..., order], starts, axis=-1)
    return sums


def _redraw_each_class(
    outcomes: Outcomes, draws: int, rng: np.random.Generator
) -> Iterator[Outcomes]:
    counts = np.stack([outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn], axis=-1)
    for count in _batch_sizes(draws, counts.size):
        tp, fp, fn, tn = np.moveaxis(_multinomial(counts, count, rng), -1, 0)
        yield replace(outcomes, tp=tp, fp=fp, fn=fn, tn=tn)


def _one_draw(batch: Outcomes, draw: int) -> Outcomes:
    fields = ("tp", "fp", "fn", "tn", "matrix")
    return replace(batch, **{field: getattr(batch, field)[draw] for field in fields})

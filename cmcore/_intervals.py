"""Confidence intervals for metrics, from exact counts on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from cmcore._arrays import Array
from cmcore._classes import as_count
from cmcore._outcomes import Outcomes, true_negatives
from cmcore._spec import Spec, check_choice
from cmcore.metrics._define import Definition, definition_of, evaluate, needs_dense_store
from cmcore_backends import adapter_named

_ENTRIES_AT_ONCE = 2**21


def check_unweighted(spec: Spec) -> None:
    if spec.weighted:
        raise ValueError("an interval needs the number of samples, which weighted counts have lost")


def interval(
    outcomes: Outcomes,
    metric: str | Callable[..., Any],
    level: float,
    method: str | None,
    seed: int | None,
    draws: int,
    options: dict[str, Any],
) -> tuple[Any, Any]:
    check_choice("method", method, (None, "wilson", "exact", "bootstrap"))
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    definition = definition_of(metric)
    evaluate(metric, outcomes, **options)  # so that bad options raise their own errors
    tail, average = (1 - level) / 2, options.get("average")

    if definition and _is_proportion(definition, outcomes, average) and method != "bootstrap":
        successes, trials = definition.terms(outcomes, average, options.get("exclude", ()), (), {})
        low, high = (_exact if method == "exact" else _wilson)(successes, trials, tail)
    elif method in ("wilson", "exact"):
        raise ValueError(
            f'method="{method}" is for proportions of samples, and this metric, with '
            f'average={average!r}, is not one; use method="bootstrap"'
        )
    else:
        rng = np.random.default_rng(seed)
        values = _bootstrap(outcomes, metric, options, as_count(draws, "draws", least=2), rng)
        low, high = _quantile(values, tail, np.floor), _quantile(values, 1 - tail, np.ceil)
    return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)


def is_possible(outcomes: Outcomes, metric: Any, options: dict[str, Any]) -> bool:
    """Without the matrix, only proportions and the metrics of one class have an interval."""
    definition = definition_of(metric)
    if outcomes.matrix is not None or definition is None:
        return outcomes.matrix is not None
    is_proportion = _is_proportion(definition, outcomes, options.get("average"))
    return is_proportion or _is_of_one_class(definition, outcomes, options)


def _is_proportion(definition: Definition, outcomes: Outcomes, average: str | None) -> bool:
    pools_samples = average == "micro" and definition.disjoint and outcomes.exclusive
    return definition.proportion and (average in (None, "binary") or pools_samples)


def _wilson(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    z = -NormalDist().inv_cdf(tail)
    spread = z * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + z * z / 4)
    low, high = ((successes + z * z / 2 + sign * spread) / (trials + z * z) for sign in (-1, 1))
    return np.where(successes == 0, 0.0, low), np.where(successes == trials, 1.0, high)


def _exact(successes: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    """Clopper and Pearson's interval."""
    try:
        from scipy.special import betaincinv
    except ImportError as error:
        raise ImportError('method="exact" needs SciPy; install the extra "scipy"') from error
    failures = trials - successes
    low = betaincinv(np.maximum(successes, 1), failures + 1, tail)
    high = betaincinv(successes + 1, np.maximum(failures, 1), 1 - tail)
    return np.where(successes == 0, 0.0, low), np.where(failures == 0, 1.0, high)


def _quantile(values: Array, share: float, outwards: Callable[[Array], Array]) -> Array:
    """Of the draws that are not NaN. It picks one, as interpolating next to infinity would fail."""
    last = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)
    place = np.asarray(outwards(share * last)).astype(np.intp)
    return np.take_along_axis(np.sort(values, axis=0), place[None], axis=0)[0]


def _bootstrap(
    outcomes: Outcomes,
    metric: str | Callable[..., Any],
    options: dict[str, Any],
    draws: int,
    rng: np.random.Generator,
) -> Array:
    definition = definition_of(metric)
    if outcomes.matrix is not None:
        needs_matrix = definition is None or definition.needs_matrix or "weights" in options
        batches = _redraw_cells(outcomes, draws, rng, needs_matrix)
    elif definition is not None and _is_of_one_class(definition, outcomes, options):
        batches = _redraw_each_class(outcomes, draws, rng)
    elif outcomes.exclusive:
        raise needs_dense_store("a bootstrap across classes")
    else:
        raise ValueError(
            "a bootstrap across labels needs to know which of them occur together, and these "
            "counts do not keep that; ask for a named metric with average=None"
        )
    if definition is not None:
        return np.concatenate([definition.evaluate(batch, **options) for batch in batches])
    # A user's function need not handle a leading axis.
    singles = (_one_draw(batch, draw) for batch in batches for draw in range(len(batch.tp)))
    return np.array([evaluate(metric, single, **options) for single in singles], np.float64)


def _is_of_one_class(definition: Definition, outcomes: Outcomes, options: dict[str, Any]) -> bool:
    has_class_axis = definition.by_class or not outcomes.exclusive
    return has_class_axis and options.get("average") in (None, "binary")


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
        tn = true_negatives(adapter_named("numpy"), tp, fp, fn)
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

"""Chooses a sweep's threshold, and gives its counts there."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cmcore._backend.registry import on_host
from cmcore._model.cells import DenseCells
from cmcore._model.errors import warn
from cmcore._model.rearranging import decided_at
from cmcore._model.tally import Tally
from cmcore._statistics.areas import warn_of_coarse_grid
from cmcore._statistics.intervals import Bound
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._resolve import MetricLike, resolve, resolve_for


def decided(tally: Tally, given: Any) -> Tally:
    spec, cuts = tally.spec, np.array(tally.spec.cuts)
    wanted = np.asarray(on_host(given), np.float64).ravel()
    if wanted.size not in (1, spec.tables) or np.isnan(wanted).any():
        several = f", or one for each of the {spec.tables} {spec.asks}" if spec.asks else ""
        raise ValueError(f"give one threshold{several}, and no NaN")
    wanted = np.broadcast_to(wanted, spec.tables)
    places = np.searchsorted(cuts, wanted)
    is_between = (cuts.take(places, mode="clip") != wanted) & np.isfinite(wanted)
    is_unclear = is_between & tables_of(spec, tally.cells)[np.arange(spec.tables), places].any(-1)
    if is_unclear.any() and not tally.is_exact_sweep:
        odd = wanted[is_unclear][0].item()
        raise ValueError(
            f"{odd!r} is not one of the sweep's thresholds, so its counts would not be exact; the "
            f"nearest is {cuts[abs(cuts - odd).argmin()].item()!r}"
        )
    places = np.where(wanted == -np.inf, -1, places)
    return decided_at(tally, places, np.nan_to_num(wanted).tolist())


def threshold_at(tally: Tally, rates: Mapping[str, float]) -> Bound:
    if len(rates) != 1 or not all(0 <= rate <= 1 for rate in rates.values()):
        raise ValueError("give one of recall, specificity and precision, between 0 and 1")
    [(name, rate)], spec = rates.items(), tally.spec
    step = -1 if name == "recall" else 1
    warn_of_coarse_grid(tally)
    is_enough = resolve_for(spec, name, zero_division=math.nan).on(spec, tally.cells) >= rate
    found = np.array(spec.cuts)[::step][np.argmax(is_enough[::step], axis=0)]
    return _plain(np.where(is_enough.any(axis=0), found, np.nan))


def best_threshold(tally: Tally, metric: MetricLike, options: dict[str, Any]) -> Bound:
    spec, cuts = tally.spec, np.array([*(tally.spec.cuts or ()), -np.inf, np.inf])
    found, given = resolve_for(spec, metric, **options), resolve(metric, **options)
    if found.definition is not None and not given.options.keys() & {"average", "zero_division"}:
        found = found.given(zero_division=math.nan)  # an undefined value is never best
    tables = tables_of(spec, tally.cells)
    with_ends = DenseCells(np.pad(tables, ((0, 0), (1, 1), (0, 0))))  # flagging all, and none
    values = np.array(found.on(spec, with_ends), np.float64)
    if found.is_area or values.shape[:1] != cuts.shape:
        raise ValueError("the metric must give a value for each threshold, on its first axis")
    warn_of_coarse_grid(tally)
    # The ends come last, so that they win only where they are better.
    values = np.concatenate([values[1:-1], values[:1], values[-1:]])
    values = -values if found.lower_is_better else values
    is_undefined = np.isnan(values)
    best = cuts[np.argmax(np.where(is_undefined, -np.inf, values), axis=0)]
    has_none = is_undefined.all(axis=0)
    if found.definition and found.definition.by_class and given.average in (None, "binary"):
        has_none |= ~tables[..., 1].any(axis=-1).reshape(has_none.shape)
    if has_none.any():
        lacking = spec.reported.distinct_at(np.flatnonzero(has_none)[:6].tolist())
        where = f" for {lacking}" if has_none.ndim else ""
        warn(f"no threshold is best{where}: there are no positives, or {found.name} is undefined")
    return _plain(np.where(has_none, np.nan, best))


def _plain(found: Any) -> Bound:
    return found if found.ndim else float(found)

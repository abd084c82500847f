"""Chooses a sweep's threshold, and gives its counts there."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells, DenseCells
from cmcore._core.errors import Hint, InputError
from cmcore._core.rearranging import CARRIED_OPTIONS, moved
from cmcore._core.spec import Spec, make_spec, matrix_spec
from cmcore._core.tally import Tally, tables_of, tally_of_cells
from cmcore._core.threads import side_by_side, threads_for
from cmcore._core.thresholds import SAYING_THE_TYPE, are_auto
from cmcore._engine.registry import on_host
from cmcore._kinds.multilabel.kind import MULTILABEL
from cmcore._kinds.sweep.resolution import (
    all_scores,
    check_has_room,
    each_table,
    is_exact,
)
from cmcore._stats.intervals import Bound
from cmcore.metrics._calls import MetricCall, MetricReader, resolve


def placed(tally: Tally, given: Any) -> tuple[HostArray, HostArray]:
    """For each table: its threshold, and the first row that reaches it."""
    spec, thresholds = tally.spec, np.asarray(tally.spec.thresholds)
    wanted = np.asarray(on_host(given), np.float64).ravel()
    if wanted.size not in (1, spec.tables):
        several = (
            f", or one for each of the {spec.tables} {spec.table_for_each}"
            if spec.table_for_each
            else ""
        )
        raise ValueError(f"give one threshold{several}")
    if np.isnan(wanted).any():
        raise ValueError(
            "a threshold is NaN, as from best_threshold or threshold_at where none will do; give "
            "math.inf there to flag nothing"
        )
    wanted = np.broadcast_to(wanted, spec.tables)
    places = np.searchsorted(thresholds, wanted)
    is_between = (thresholds.take(places, mode="clip") != wanted) & np.isfinite(wanted)
    if not is_between.any() or is_exact(tally):
        return wanted, np.where(wanted == -np.inf, 0, places + 1)
    is_used = [
        x.counts[x.rows == row].any() for x, row in zip(each_table(tally), places, strict=True)
    ]
    if (is_unclear := is_between & is_used).any():
        odd = wanted[is_unclear][0].item()
        raise ValueError(
            f"{odd!r} is not one of the sweep's thresholds, so its counts would not be exact; the "
            f"nearest is {thresholds[abs(thresholds - odd).argmin()].item()!r}"
        )
    return wanted, np.where(wanted == -np.inf, 0, places + 1)


def check_scale(tally: Tally, given: Any, chosen: Collection[float] = ()) -> None:
    """Refuses a threshold that was meant as a probability, if the scores are none.

    Thresholds that the sweep has `chosen` are on the scores' scale, and so are those with many
    decimals, which nobody types.
    """
    spec, thresholds = tally.spec, np.asarray(tally.spec.thresholds)
    wanted = np.asarray(on_host(given), np.float64).ravel()
    is_typed = (
        (wanted > 0) & (wanted < 1) & (wanted.round(3) == wanted) & ~np.isin(wanted, [*chosen])
    )
    if spec.arguments["score_type"] is not None or not is_typed.any():
        return
    if not spec.arguments["thresholds_are_scores"] and not are_auto(spec.thresholds):
        return  # whoever listed the thresholds knew the scale
    rows = np.flatnonzero(all_scores(tally).any(axis=1))
    lowest_scores = np.append(-np.inf, thresholds)[rows]
    if ((lowest_scores < 0) | (lowest_scores > 1)).any():
        raise InputError(
            f"the threshold {wanted[is_typed][0]:g} is taken as a probability, and some scores are "
            "outside 0 to 1",
            *SAYING_THE_TYPE,
        )


def decided(tally: Tally, given: Any) -> Tally:
    wanted, rows = placed(tally, given)
    return decided_at(tally, rows, np.nan_to_num(wanted).tolist())


def at_each_threshold(spec: Spec, cells: Cells, metric: MetricCall) -> HostArray:
    """NaN where it is undefined. It goes a piece at a time, whose temporaries stay in the cache."""
    found = spec.kind.adapted(spec, metric)
    if found.definition is not None and not metric.options.keys() & {"average", "zero_division"}:
        found = found.given(zero_division=math.nan)
    check_has_room(spec, cells)
    tables = tables_of(spec, cells)
    thresholds = tables.shape[1] - 1
    goes_at_once = found.definition is None or spec.weighted
    step = thresholds if goes_at_once else max(limits.THRESHOLDS_AT_ONCE // spec.tables, 64)
    starts = range(0, thresholds, step)
    up_to = np.add.reduceat(tables, starts, axis=1).cumsum(1)

    def piece(start: int) -> HostArray:
        own = tables[:, start : start + step + 1].copy()
        if step < thresholds:  # its first and last rows take all the scores beyond them
            own[:, 0] += up_to[:, start // step - 1] if start else 0
            own[:, -1] += up_to[:, -1] - np.einsum("trc->tc", own)
        values = np.asarray(MetricReader(found, False)(spec, DenseCells(own)), np.float64)
        if found.is_of_scores or values.shape[:1] != (own.shape[1] - 1,):
            raise ValueError("the metric must give a value for each threshold, on its first axis")
        return values

    return np.concatenate(
        side_by_side(piece, starts, threads_for(thresholds) if step < thresholds else 1)
    )


def threshold_at(tally: Tally, rates: Mapping[str, float]) -> Bound:
    if len(rates) != 1 or not all(0 <= rate <= 1 for rate in rates.values()):
        raise ValueError("give one of recall, specificity and precision, between 0 and 1")
    [(name, rate)] = rates.items()
    found = []
    for spec, tables, lowest, highest in _choices(tally, is_by_class=True):
        step, thresholds = (-1, highest) if name == "recall" else (1, lowest)
        is_enough = at_each_threshold(spec, DenseCells(tables), resolve(name)) >= rate
        first = thresholds[::step][np.argmax(is_enough[::step], axis=0)]
        found.append(np.where(is_enough.any(axis=0), first, np.nan))
    return _as_chosen(tally.spec, found)


def or_else_an_end(found: Bound, rates: Collection[str]) -> Bound:
    """Where no threshold will do, flagging everything holds a recall, and otherwise nothing is."""
    return np.where(np.isnan(found), -np.inf if "recall" in rates else np.inf, found)


class _Choices(NamedTuple):
    """Dense tables, and between each two rows the lowest and the highest threshold."""

    spec: Spec
    tables: HostArray
    lowest: HostArray
    highest: HostArray


def _choices(tally: Tally, is_by_class: bool) -> Iterator[_Choices]:
    """All classes at once; or if they are sparse and can be taken alone, each on its own rows."""
    spec = tally.spec
    thresholds = np.asarray(spec.score_thresholds if _has_own_logits(spec) else spec.thresholds)
    if tally.sparse is None or spec.tables == 1 or not is_by_class:
        check_has_room(spec, tally.cells)
        yield _Choices(spec, tables_of(spec, tally.cells), thresholds, thresholds)
        return
    alone = make_spec(
        spec.kind,
        num_classes=1,
        multilabel=True,
        thresholds=[0],
        weighted=spec.weighted,
        rows=spec.rows,
    )
    for rows, counts in each_table(tally):
        yield _Choices(alone, counts[None], thresholds[rows[:-1]], thresholds[rows[1:] - 1])


def best_threshold(tally: Tally, given: MetricCall, tries_ends: bool = True) -> Bound:
    """With `tries_ends`, flagging everything or nothing may be best."""
    is_by_class = given.definition is not None and not given.options.get("exclude")
    is_by_class = is_by_class and given.average is None
    found = [_best(x, given, tries_ends) for x in _choices(tally, is_by_class)]
    return _as_chosen(tally.spec, found)


def _best(choices: _Choices, given: MetricCall, tries_ends: bool) -> HostArray:
    (spec, tables, thresholds, _), sign = choices, -1 if given.lower_is_better else 1
    if (
        spec.tables == 1
        and thresholds.size > limits.THRESHOLDS_AT_ONCE
        and _likes_fewer_errors(given)
    ):
        corners = _corners(tables[0])
        tables, thresholds = (
            np.add.reduceat(tables, np.r_[0, corners + 1], axis=1),
            thresholds[corners],
        )
    values = at_each_threshold(spec, DenseCells(tables), given)
    totals = np.einsum("trc->tc", tables)[:, None]
    if tries_ends:  # which come last, so that they win only where they are better
        ends = at_each_threshold(spec, DenseCells(np.pad(totals, ((0, 0), (1, 1), (0, 0)))), given)
        values, thresholds = (
            np.concatenate([values, ends]),
            np.append(thresholds, [-np.inf, np.inf]),
        )
    is_undefined = np.isnan(values)
    best = thresholds[np.argmax(np.where(is_undefined, -np.inf, sign * values), axis=0)]
    has_none = is_undefined.all(axis=0)
    if given.definition and given.definition.by_class and given.average in (None, "binary"):
        has_none |= totals[..., 1].reshape(has_none.shape) == 0
    return np.where(has_none, np.nan, best)


def _likes_fewer_errors(metric: MetricCall) -> bool:
    costs = metric.options.get("costs", {})
    are_plain = (
        isinstance(costs, dict) and costs.keys() <= {"fp", "fn"} and min([0, *costs.values()]) == 0
    )
    is_convex = metric.definition is not None and metric.definition.convex
    return is_convex and metric.average is None and are_plain


def _corners(histogram: HostArray) -> HostArray:
    """The places of the thresholds that cannot move past a row to be rid of errors for free."""
    has_negatives, has_positives = (histogram > 0).T
    is_corner = has_negatives[:-1] & (has_positives[1:] | ~has_negatives[1:])
    is_corner[0] = True
    return np.flatnonzero(is_corner)


def _has_own_logits(spec: Spec) -> bool:
    """Whether the thresholds came from logits, of which large ones round to one probability."""
    return bool(spec.has_logits and spec.arguments["thresholds_are_scores"])


def _as_chosen(spec: Spec, parts: list[HostArray]) -> Bound:
    """From thresholds of `_choices` to those that `at` takes."""
    found = np.concatenate(parts) if parts[0].ndim else parts[0]
    if _has_own_logits(spec):
        chances, is_finite = np.asarray(spec.thresholds), np.isfinite(found)
        places = np.searchsorted(np.asarray(spec.score_thresholds), np.where(is_finite, found, 0))
        chosen = chances.take(places, mode="clip")
        if (is_lost := is_finite & (np.searchsorted(chances, chosen) < places)).any():
            raise InputError(
                f"the threshold would be a logit of {found[is_lost][0]:g}, which as a probability "
                "cannot be told from lower ones",
                Hint("; to choose among the logits, give {}", 'score_type="raw"', "raw"),
            )
        found = np.where(is_finite, chosen, found)
    return found if found.ndim else float(found)


def decided_at(tally: Tally, rows: HostArray, thresholds: list[float]) -> Tally:
    """A sweep as the matrix, or the multilabel one. `rows` are each question's first to flag."""
    old = tally.spec
    given = {name: old.arguments[name] for name in (*CARRIED_OPTIONS, "labels", "store", "rows")}
    if old.top_label:
        given |= {"labels": old.classes.as_argument(), "score_type": old.arguments["score_type"]}
    elif old.table_for_each != "classes":  # whose ignored values are classes, not answers
        given["ignore_index"] = old.arguments["ignore_index"]
        given["score_type"] = old.arguments["score_type"]
    if old.table_for_each is None:
        spec = matrix_spec(2, threshold=thresholds[0], positive=old.classes.value(1), **given)
    else:
        spec = make_spec(MULTILABEL, num_labels=old.tables, threshold=thresholds, **given)
    turn = int(spec.positive == 0)
    if (
        old.shape[1] > limits.LARGE_MATRIX and old.shape[0] == 1 and tally.samples is None
    ):  # a quicker way
        sides = np.split(tally.cells.dense()[0], rows)
        cells = np.array([np.einsum("rc->c", side) for side in sides])
        whole = tally_of_cells(spec, cells[::-1, ::-1] if turn else cells)
        return whole.with_sides_of(tally).under(spec)
    return moved(
        tally, spec, cell=lambda asked, row, true: ((row >= rows[asked]) ^ turn, true ^ turn)
    )

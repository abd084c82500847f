"""Chooses and computes a metric's confidence interval, from exact counts on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import as_cells
from cmcore._core.options import Resampled, as_count, check_choice
from cmcore._core.spec import Spec, needs_every_cell
from cmcore._core.tally import Tally
from cmcore._stats import doubts
from cmcore._stats.evaluators import one_table
from cmcore._stats.formulas import (
    clopper_pearson,
    kappa_error,
    log_interval,
    normal_quantile,
    small_sample_stretch,
    tail_of,
    wilson,
)
from cmcore._stats.resampling import (
    Drawn,
    Draws,
    Units,
    four_cell_interval,
    group_units,
    resampled,
    sample_units,
)
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import positive_position
from cmcore.metrics._outcomes import Outcomes, with_fields

Bound: TypeAlias = float | NDArray[np.float64]  # one number, or one for each class
Method: TypeAlias = Literal["wilson", "exact", "bootstrap"] | None

_FEWEST_DISAGREEMENTS = 10  # for kappa's normal approximation
_FOR_KINKS = 1.2  # a metric with a kink or a floor near the truth needs so much more width

ONE_GROUP = 'one group cannot be resampled over="groups"; leave out by_group, or over'

_CANDIDATES = 500  # groups at either end


class Request(NamedTuple):
    level: float = 0.95
    over: Resampled = "samples"
    method: Method = None
    seed: int | None = 0
    draws: int = 1000
    units: str | None = None  # what notes call the groups, if they are not the user's own
    # Lets the intervals of one report share their draws: by the outcomes' identity and by `over`.
    shared: dict[tuple[Outcomes, str], Units] | None = None

    @property
    def tail(self) -> float:
        return tail_of(self.level)

    def check(self, spec: Spec) -> None:
        if spec.weighted:
            raise ValueError(
                "an interval needs the number of samples, which weighted counts have lost; count "
                "without weights, or for sampled strata see cmcore.stratified"
            )
        check_choice("method", self.method, (None, "wilson", "exact", "bootstrap"))
        check_choice("over", self.over, ("samples", "groups"))
        as_count(self.draws, "draws", least=2)
        tail_of(self.level)


class Interval(NamedTuple):
    low: Array
    high: Array
    method: str
    doubt: str | None = None  # why it may not cover the truth


def interval(tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request) -> Interval:
    """`outcomes` are the tally's, pooled or by group. It contains the estimate."""
    statistics = tally.spec.kind.statistics
    estimate = statistics.estimate(tally, outcomes, metric)
    found = statistics.interval(tally, outcomes, metric, estimate, request)
    return bounded(found, metric.limits, estimate)


def bounded(found: Interval, limits: tuple[float, float], estimate: Array) -> Interval:
    low, high = np.clip(found.low, *limits), np.clip(found.high, *limits)
    if limits[0] > -np.inf:  # no width then says only that the samples cannot tell
        low, high = np.where(low < high, low, limits[0]), np.where(low < high, high, limits[1])
    return found._replace(low=np.fmin(low, estimate), high=np.fmax(high, estimate))


def is_proportion(metric: MetricCall, outcomes: Outcomes) -> bool:
    if metric.definition is None or not metric.definition.proportion:
        return False
    pools_samples = metric.average == "micro" and metric.definition.disjoint and outcomes.exclusive
    return metric.average in (None, "binary") or pools_samples


def is_of_one_class(metric: MetricCall, outcomes: Outcomes) -> bool:
    if metric.definition is None:
        return False
    has_class_axis = metric.definition.by_class or not outcomes.exclusive
    return has_class_axis and metric.average in (None, "binary")


def over_samples(
    outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    tail, method, definition = request.tail, request.method, metric.definition
    if definition and is_proportion(metric, outcomes) and method != "bootstrap":
        counts = metric.terms(outcomes)
        if method == "exact":
            return Interval(*clopper_pearson(*counts, tail), "Clopper and Pearson's")
        return Interval(*wilson(*counts, tail), "Wilson's")
    if method in ("wilson", "exact"):
        raise ValueError(
            f'method="{method}" is for proportions of samples, and this metric, with '
            f'average={metric.average!r}, is not one; use method="bootstrap"'
        )
    is_of_one = is_of_one_class(metric, outcomes)
    if outcomes.matrix is None and not is_of_one:
        if outcomes.exclusive:
            raise needs_every_cell("a bootstrap across classes")
        raise ValueError(
            "a bootstrap across labels needs to know which of them occur together, and these "
            "counts do not keep that; ask for a named metric with average=None, or count with "
            "keep_samples=True"
        )
    formula = definition.formula if definition and method is None else None
    if formula == "kappa":
        if metric.average is None:
            return _of_kappa(outcomes, metric, estimate, request)
    elif formula is not None and is_of_one:
        cells = _four_cells(outcomes, metric)
        return Interval(
            *log_interval(formula, cells, tail), "the log method", doubts.of_ratio(cells)
        )
    return _bootstrap(outcomes, metric, estimate, request)


def _four_cells(outcomes: Outcomes, metric: MetricCall) -> Array:
    counts = np.nan_to_num(np.stack([outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn]) * 1.0)
    return counts[..., positive_position(outcomes)] if metric.average == "binary" else counts


def _of_kappa(
    outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    tables = outcomes if outcomes.exclusive else outcomes.each_against_rest()
    error, disagreements = kappa_error(tables, estimate, metric.options.get("weights"))
    reach = normal_quantile(request.tail) * error
    found = Interval(estimate - reach, estimate + reach, "Fleiss, Cohen and Everitt's")
    if not (has_width := error > 1e-12).all():
        other = _bootstrap(outcomes, metric, estimate, request)
        if not has_width.any():
            return other
        found = found._replace(
            low=np.where(has_width, found.low, other.low),
            high=np.where(has_width, found.high, other.high),
        )
    agreements = tables.tp.sum(-1) - tables.tp.max(-1)
    if (has_width & (np.minimum(disagreements, 2 * agreements) < _FEWEST_DISAGREEMENTS)).any():
        return found._replace(doubt=doubts.FEW_FOR_KAPPA)
    return found


def _bootstrap(
    outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    tail, rng = request.tail, np.random.default_rng(request.seed)
    definition, is_pair = metric.definition, outcomes.exclusive and outcomes.tp.shape[-1] == 2
    if definition and is_of_one_class(metric, outcomes):
        alone = metric.given(average=None, exclude=())

        def of_class(*counts: Array) -> Array:
            tp, fp, fn, tn = (x[..., None] for x in counts)
            one = Outcomes(tp, fp, fn, tn, exclusive=False, rows=outcomes.rows)
            return alone.of(one)[..., 0]

        ends = four_cell_interval(_four_cells(outcomes, metric), of_class, tail, request.draws, rng)
        return Interval(*ends, "a bootstrap")
    if definition and is_pair and not definition.biased and outcomes.origin is None:

        def of_pair(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
            pair = Outcomes(tp, fp, fn, tn, rows=outcomes.rows).each_against_rest()
            return metric.of(
                with_fields(pair, included=outcomes.included, classes=outcomes.classes)
            )

        counts = _four_cells(outcomes, metric)[..., 1]
        return Interval(
            *four_cell_interval(counts, of_pair, tail, request.draws, rng), "a bootstrap"
        )

    low, high, doubt = np.empty(estimate.shape), np.empty(estimate.shape), None
    for index in np.ndindex(outcomes.tp.shape[:-1]):
        table = one_table(outcomes, index)
        make = functools.partial(_units_of_table, table, metric)
        units = make() if index else _shared_units(outcomes, "samples", metric, request, make)
        found = resampled_interval(units, metric, estimate[index], request, rng)
        low[index], high[index] = found[:2]
        doubt = doubt or found.doubt or doubts.of_rarity(table, metric)
    return Interval(low, high, "a bootstrap", doubt)


def _units_of_table(outcomes: Outcomes, metric: MetricCall) -> Units:
    _, pred, true, counts = as_cells(cast(Any, outcomes.matrix), outcomes.rows).gathered()
    return sample_units(outcomes, true, [pred], counts, [metric])


def _shared_units(
    outcomes: Outcomes, over: str, metric: MetricCall, request: Request, make: Callable[[], Units]
) -> Units:
    if request.shared is None or metric.needs_matrix:
        return make()
    if (outcomes, over) not in request.shared:
        request.shared[outcomes, over] = make()._replace(kept={})
    return request.shared[outcomes, over]


def resampled_interval(
    units: Units, metric: MetricCall, estimate: Array, request: Request, rng: np.random.Generator
) -> Interval:
    [[drawn]] = resampled(units, [metric], request.draws, request.tail, rng)
    return of_draws(drawn, metric, estimate, request)


def doubt_of_draws(
    drawn: Drawn, metric: MetricCall, estimate: Array, request: Request
) -> str | None:
    few = doubts.of_few_groups(drawn.units) if request.over == "groups" else None
    return few or drawn.doubt or doubts.of_bias(metric, estimate, drawn.values)


def of_draws(drawn: Drawn, metric: MetricCall, estimate: Array, request: Request) -> Interval:
    doubt = doubt_of_draws(drawn, metric, estimate, request)
    wider = stretch(drawn.units, metric, request)
    ends = Draws(drawn.values).interval(estimate, drawn.nudged, request.tail, wider)
    return Interval(*ends, "a bootstrap", doubt)


def stretch(units: int, metric: MetricCall, request: Request) -> float:
    """How much wider than its draws an interval must be."""
    for_kinks = _FOR_KINKS if metric.definition is not None and metric.definition.biased else 1.0
    if request.over == "samples":
        return for_kinks
    return for_kinks * small_sample_stretch(units, request.tail)


def over_groups(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    if request.method in ("wilson", "exact"):
        raise ValueError(
            f'method="{request.method}" takes samples as independent; over="groups" is a bootstrap'
        )
    units = _shared_units(
        outcomes, "groups", metric, request, lambda: group_units([tally], [metric])
    )
    if outcomes.tp.ndim > units.evaluator.like.tp.ndim:
        raise ValueError(ONE_GROUP)
    found = resampled_interval(
        units, metric, estimate, request, np.random.default_rng(request.seed)
    )
    if not is_of_one_class(metric, outcomes):
        return found
    # A rare class may show no spread between groups, and samples then say more.
    least = over_samples(outcomes, metric, estimate, request._replace(method=None))
    return found._replace(low=np.fmin(found.low, least.low), high=np.fmax(found.high, least.high))


def gap_interval(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, figures: HostArray, request: Request
) -> tuple[float, float]:
    """`figures` are each group's value and interval, with NaN for one that has no part in it.

    Each pair gets Newcombe's interval. Chance alone makes some pair differ, so the lower end has
    Bonferroni's correction for their number.
    """
    is_in = np.isfinite(figures[:, 0])
    value, low, high = figures[is_in].T
    tail = 2 * request.tail / (value.size * (value.size - 1))
    wide = interval(tally, outcomes, metric, request._replace(level=1 - 2 * tail, shared=None))
    # A bootstrap has too few draws for so small a tail.
    scale = normal_quantile(tail) / normal_quantile(request.tail)
    below = np.maximum(value - wide.low[is_in], scale * (value - low))
    above = np.maximum(wide.high[is_in] - value, scale * (high - value))
    return max(_furthest(value, below, above, -1), 0), _furthest(
        value, high - value, value - low, 1
    )


def _furthest(value: HostArray, of_upper: HostArray, of_lower: HostArray, sign: int) -> float:
    upper = np.argsort(value + sign * of_upper)[-_CANDIDATES:, None]
    lower = np.argsort(value - sign * of_lower)[:_CANDIDATES]
    ends = value[upper] - value[lower] + sign * np.hypot(of_upper[upper], of_lower[lower])
    return float(ends[upper != lower].max())

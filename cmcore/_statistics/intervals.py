"""Chooses and computes a metric's confidence interval, from exact counts on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from cmcore._model.arrays import Array, HostArray
from cmcore._model.cells import as_cells
from cmcore._model.options import Resampled, as_count, check_choice
from cmcore._model.samples import unpacked_cells
from cmcore._model.spec import Spec, needs_every_cell
from cmcore._model.tally import Tally
from cmcore._statistics import closed_forms, doubts
from cmcore._statistics.binning import for_counts
from cmcore._statistics.by_sample import interval_of_samples, mean_of_samples
from cmcore._statistics.delong import delong_interval
from cmcore._statistics.distributions import normal_quantile, small_sample_stretch, tail_of
from cmcore._statistics.reckoners import one_table
from cmcore._statistics.resampling import (
    Drawn,
    Draws,
    Units,
    four_cell_interval,
    group_units,
    kept_units,
    resampled,
    sample_units,
)
from cmcore._statistics.score_draws import (
    drawn_from_counts,
    drawn_from_units,
    held_rate_interval,
    units_of_groups,
    units_of_samples,
)
from cmcore.metrics._define import positive_position
from cmcore.metrics._of_scores import HELD_RATES
from cmcore.metrics._outcomes import Outcomes, with_fields
from cmcore.metrics._resolve import MetricCall, MetricLike, resolve_for

Bound: TypeAlias = float | NDArray[np.float64]  # one number, or one for each class
Method: TypeAlias = Literal["wilson", "exact", "bootstrap"] | None

_FEWEST_DISAGREEMENTS = 10  # for kappa's normal approximation
_FOR_KINKS = 1.2  # a metric with a kink or a floor near the truth needs so much more width
_WORST_CASE = "a bootstrap of the worst case (kept samples would narrow it)"
_ONE_GROUP = 'one group cannot be resampled over="groups"; leave out by_group, or over'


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


def interval_of(
    tally: Tally, given: MetricLike, request: Request, /, by_group: bool = False, **options: Any
) -> Interval:
    metric = for_counts(tally, resolve_for(tally.spec, given, **options))
    return interval(tally, metric.outcomes(tally.spec, tally.cells, by_group), metric, request)


def estimate_of(tally: Tally, outcomes: Outcomes, metric: MetricCall) -> HostArray:
    if metric.average == "samples":
        return np.asarray(mean_of_samples(tally, metric, outcomes.tp.ndim > 1))
    return np.asarray(metric.of(outcomes), np.float64)


def interval(tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request) -> Interval:
    """`outcomes` are the tally's, pooled or by group. It contains the estimate."""
    estimate = estimate_of(tally, outcomes, metric)
    if metric.average == "samples":
        if request.over != "samples" or request.method is not None:
            raise ValueError('with average="samples", leave out over and method')
        found = Interval(
            *interval_of_samples(tally, metric, outcomes.tp.ndim > 1, request.tail), "Wilson's"
        )
    elif metric.is_of_scores:
        found = _of_scores(tally, outcomes, metric, estimate, request)
    elif request.over == "groups":
        found = _over_groups(tally, outcomes, metric, estimate, request)
    elif _needs_samples(tally, outcomes, metric) and request.method in (None, "bootstrap"):
        assert tally.samples is not None
        units = kept_units(outcomes, tally.spec, [unpacked_cells(tally.spec, tally.samples)])
        found = _resampled(units, metric, estimate, request, np.random.default_rng(request.seed))
        found = found._replace(doubt=found.doubt or doubts.of_rarity(outcomes, metric))
    else:
        found = _over_samples(outcomes, metric, estimate, request)
    return bounded(found, metric.limits, estimate)


def bounded(found: Interval, limits: tuple[float, float], estimate: Array) -> Interval:
    low, high = np.clip(found.low, *limits), np.clip(found.high, *limits)
    if limits[0] > -np.inf:  # no width then says only that the samples cannot tell
        low, high = np.where(low < high, low, limits[0]), np.where(low < high, high, limits[1])
    return found._replace(low=np.fmin(low, estimate), high=np.fmax(high, estimate))


def has_interval(tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request) -> bool:
    """Without the matrix, only proportions and the metrics of one class have one over samples."""
    if metric.average == "samples":
        return request.over == "samples" and not (metric.definition and metric.definition.unbounded)
    if metric.is_of_scores:
        return _lack_of_scores(tally, outcomes, metric, request) is None
    if request.over == "groups":
        return np.ndim(outcomes.tp) == 1  # a single group has none
    is_known = outcomes.matrix is not None or _needs_samples(tally, outcomes, metric)
    return is_known or _is_proportion(metric, outcomes) or _is_of_one_class(metric, outcomes)


def _needs_samples(tally: Tally, outcomes: Outcomes, metric: MetricCall) -> bool:
    """Whether it goes across labels, and the samples are there to say which occur together."""
    are_kept = tally.samples is not None and tally.spec.is_multilabel and outcomes.tp.ndim == 1
    return are_kept and not _is_of_one_class(metric, outcomes)


def _is_of_each_table(metric: MetricCall, outcomes: Outcomes) -> bool:
    return metric.average is None or outcomes.tp.shape[-1] == 1


def has_formula(metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
    """Of a metric of scores."""
    is_usual = request.method is None and request.over == "samples"
    return (
        is_usual and metric.name in ("roc_auc", *HELD_RATES) and _is_of_each_table(metric, outcomes)
    )


def _lack_of_scores(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
) -> str | None:
    """Why a metric of scores has no interval."""
    if metric.name == "calibration_error":
        return "chance alone raises calibration_error, so it has no interval or test; see brier"
    if request.method in ("wilson", "exact"):
        return f'method="{request.method}" is for proportions, and {metric.name} is not one'
    if request.over == "groups":
        return _ONE_GROUP if outcomes.tp.ndim > 1 else None
    is_pool = metric.average == "micro" and not _is_of_each_table(metric, outcomes)
    if is_pool and tally.samples is None:
        return (
            "a micro average pools each sample's scores, which these counts do not keep together; "
            "count with keep_samples=True"
        )
    return None


def check_has_interval(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request
) -> None:
    if lack := _lack_of_scores(tally, outcomes, metric, request):
        raise ValueError(lack)


def _of_scores(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    check_has_interval(tally, outcomes, metric, request)
    rng, tail, kept = np.random.default_rng(request.seed), request.tail, tally.samples
    if has_formula(metric, outcomes, request):
        histograms = np.reshape(cast(Any, outcomes.matrix), (*estimate.shape, -1, 2))
        if metric.name == "roc_auc":
            low, high, doubt = delong_interval(histograms, tail)
            return Interval(low, high, "DeLong's", doubt)
        ends = held_rate_interval(histograms, metric, request.draws, tail, rng)
        return Interval(*ends, "one that allows for the choice of threshold")
    found, method = [], "a bootstrap"
    for index in np.ndindex(outcomes.tp.shape[:-1]):  # of a group
        own, units = one_table(outcomes, index), None
        if request.over == "groups":
            units = units_of_groups([tally], request.draws, rng)
        elif kept is not None and not _is_of_each_table(metric, outcomes):
            cells = kept.cells[kept.groups == index[0]] if index else kept.cells
            units = units_of_samples([cells], request.draws, rng)
        if units is None:
            drawn = drawn_from_counts(own, metric, request.draws, tail, rng)
            method = method if _is_of_each_table(metric, outcomes) else _WORST_CASE
        else:
            drawn = drawn_from_units(own, metric, units, tail)
        found.append(of_draws(drawn, metric, estimate[index], request))
    low, high = (np.reshape([x[end] for x in found], estimate.shape) for end in (0, 1))
    by_samples = request._replace(over="samples", method=None)
    if request.over == "groups" and has_formula(metric, outcomes, by_samples):
        least = _of_scores(tally, outcomes, metric, estimate, by_samples)  # as in `_over_groups`
        low, high = np.fmin(low, least.low), np.fmax(high, least.high)
    return Interval(low, high, method, next((x.doubt for x in found if x.doubt), None))


def _is_proportion(metric: MetricCall, outcomes: Outcomes) -> bool:
    if metric.definition is None or not metric.definition.proportion:
        return False
    pools_samples = metric.average == "micro" and metric.definition.disjoint and outcomes.exclusive
    return metric.average in (None, "binary") or pools_samples


def _is_of_one_class(metric: MetricCall, outcomes: Outcomes) -> bool:
    if metric.definition is None:
        return False
    has_class_axis = metric.definition.by_class or not outcomes.exclusive
    return has_class_axis and metric.average in (None, "binary")


def _over_samples(
    outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    tail, method, definition = request.tail, request.method, metric.definition
    if definition and _is_proportion(metric, outcomes) and method != "bootstrap":
        counts = definition.terms(outcomes, metric.average, metric.options.get("exclude", ()))
        if method == "exact":
            return Interval(*closed_forms.clopper_pearson(*counts, tail), "Clopper and Pearson's")
        return Interval(*closed_forms.wilson(*counts, tail), "Wilson's")
    if method in ("wilson", "exact"):
        raise ValueError(
            f'method="{method}" is for proportions of samples, and this metric, with '
            f'average={metric.average!r}, is not one; use method="bootstrap"'
        )
    is_of_one_class = _is_of_one_class(metric, outcomes)
    if outcomes.matrix is None and not is_of_one_class:
        if outcomes.exclusive:
            raise needs_every_cell("a bootstrap across classes")
        raise ValueError(
            "a bootstrap across labels needs to know which of them occur together, and these "
            "counts do not keep that; ask for a named metric with average=None, or count with "
            "keep_samples=True"
        )
    if definition and method is None:
        if definition.name in closed_forms.RATIOS and is_of_one_class:
            cells = _four_cells(outcomes, metric)
            ends = closed_forms.log_interval(definition.name, cells, tail)
            return Interval(*ends, "the log method", doubts.of_ratio(cells))
        if definition.name == "kappa" and metric.average is None:
            return _of_kappa(outcomes, metric, estimate, request)
    return _bootstrap(outcomes, metric, estimate, request)


def _four_cells(outcomes: Outcomes, metric: MetricCall) -> Array:
    counts = np.nan_to_num(np.stack([outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn]) * 1.0)
    return counts[..., positive_position(outcomes)] if metric.average == "binary" else counts


def _of_kappa(
    outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    tables = outcomes if outcomes.exclusive else outcomes.each_against_rest()
    error, disagreements = closed_forms.kappa_error(tables, estimate, metric.options.get("weights"))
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
    if definition and _is_of_one_class(metric, outcomes):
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
        found = _resampled(units, metric, estimate[index], request, rng)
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


def _resampled(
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
    ends = Draws(drawn.values).hull(estimate, drawn.nudged, request.tail, wider)
    return Interval(*ends, "a bootstrap", doubt)


def stretch(units: int, metric: MetricCall, request: Request) -> float:
    """How much wider than its draws an interval must be."""
    for_kinks = _FOR_KINKS if metric.definition is not None and metric.definition.biased else 1.0
    if request.over == "samples":
        return for_kinks
    return for_kinks * small_sample_stretch(units, request.tail)


def _over_groups(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    if request.method in ("wilson", "exact"):
        raise ValueError(
            f'method="{request.method}" takes samples as independent; over="groups" is a bootstrap'
        )
    units = _shared_units(
        outcomes, "groups", metric, request, lambda: group_units([tally], [metric])
    )
    if outcomes.tp.ndim > units.reckoner.like.tp.ndim:
        raise ValueError(_ONE_GROUP)
    found = _resampled(units, metric, estimate, request, np.random.default_rng(request.seed))
    if not _is_of_one_class(metric, outcomes):
        return found
    # A rare class may show no spread between groups, and samples then say more.
    least = _over_samples(outcomes, metric, estimate, request._replace(method=None))
    return found._replace(low=np.fmin(found.low, least.low), high=np.fmax(found.high, least.high))

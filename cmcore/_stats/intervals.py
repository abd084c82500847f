"""Chooses and computes a metric's confidence interval, from exact counts on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from cmcore._core.arrays import Array, HostArray
from cmcore._core.cells import as_cells
from cmcore._core.errors import Hint, InputError
from cmcore._core.options import Resampled, Skip, as_count, check_choice
from cmcore._core.spec import Spec, needs_every_cell
from cmcore._core.tally import Tally
from cmcore._stats.evaluators import one_table
from cmcore._stats.formulas import (
    clopper_pearson,
    kappa_error,
    log_interval,
    normal_quantile,
    score_interval,
    small_sample_stretch,
    tail_of,
    wilson,
)
from cmcore._stats.resampling import (
    Drawn,
    Draws,
    Units,
    count_of_groups,
    four_cell_interval,
    group_units,
    resampled,
    sample_units,
)
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._define import positive_position
from cmcore.metrics._outcomes import Outcomes, with_fields

Bound: TypeAlias = float | NDArray[np.float64]  # one number, or one for each class
Method: TypeAlias = Literal["wilson", "exact", "bootstrap", "normal"] | None

FEWEST_GROUPS = 10  # that are resampled by default; fewer are fixed categories, such as two sexes
_FEWEST_IN_A_CELL = 5  # on average, for a metric that empty cells bias
_MOST_RARE_CLASSES = 20  # whose bias stays small beside the width of their average's interval
_FOR_KINKS = 1.2  # a metric with a kink or a floor near the truth needs so much more width
_CANDIDATES = 500  # groups at either end


class NoIntervalError(InputError):
    """No method holds for this figure. A report shows a dash in its place, and this reason."""


class Request(NamedTuple):
    level: float = 0.95
    over: Resampled = None
    method: Method = None
    seed: int | None = 0
    draws: int = 1000
    group_mean: Skip = None  # if figures are means over groups, which groups those leave out
    units: str | None = None  # images or sentences, if those stand in for the user's own groups
    is_plain_within: bool = False  # whether a single group's figure may take its samples as units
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
        check_choice("method", self.method, (None, "wilson", "exact", "bootstrap", "normal"))
        as_count(self.draws, "draws", least=2)
        tail_of(self.level)

    def settled(self, tally: Tally) -> Request:
        """Checked, and with what is to be resampled."""
        if self.group_mean is not None:
            if self.over == "samples":
                raise ValueError("a mean over groups resamples those groups; leave over out")
            return self._replace(over="groups")
        self.check(tally.spec)
        request = self.resampling(tally)
        if request.over == "groups" and self.method not in (None, "bootstrap"):
            raise ValueError(
                f'method="{self.method}" takes samples as independent, and whole groups need a '
                'bootstrap; leave it out, or give over="samples"'
            )
        return request

    def resampling(self, tally: Tally) -> Request:
        """With `over` said, for counts as their holder gives them."""
        check_choice("over", self.over, (None, "samples", "groups"))
        if self.over == "groups" and self.units is None:
            count_of_groups(tally)
        if self.over is not None:
            return self
        statistics, groups = tally.spec.kind.statistics, groups_with_samples(tally)
        is_nested = statistics.owners is not None or tally.is_nested
        if groups >= FEWEST_GROUPS:
            return self._replace(over="groups", is_plain_within=is_nested is False)
        if statistics.owners is not None and tally.samples is not None:
            return self._replace(over="groups", units=statistics.owners)
        if is_nested is False:
            return self._replace(over="samples")
        if is_nested and groups > 1:
            return self._replace(over="groups")
        raise _not_independent(statistics.owners, tally)

    def of_one_group(self) -> Request:
        if self.over == "samples" or self.is_plain_within:
            return self._replace(over="samples")
        raise NoIntervalError("one group alone cannot be resampled as a whole")

    def in_words(self) -> str:
        if self.over == "samples":
            return "taking samples as independent"
        return f"resampling whole {self.units or 'groups'}"


def skip_of(group_mean: bool | Skip) -> Skip:
    """From the option of reports. None says that figures are no means over groups."""
    check_choice("group_mean", group_mean, (False, True, "undefined", "absent", "monai", None))
    return "undefined" if group_mean is True else group_mean or None


def groups_with_samples(tally: Tally) -> int:
    spec = tally.spec
    if spec.groups is None:
        return 0
    each = spec.tables * spec.shape[1] * spec.shape[2]
    if tally.sparse is None:
        return int(tally.cells.amounts.reshape(-1, each).any(axis=1).sum())
    starts = np.arange(spec.groups.size + 1) * each
    return int(np.count_nonzero(np.diff(np.searchsorted(tally.sparse.codes, starts))))


def _not_independent(owners: str | None, tally: Tally) -> InputError:
    if owners is not None:
        cause = (
            f"{tally.spec.kind.units} are resampled by their {owners}, so count with "
            "keep_samples=True or with groups"
        )
    elif tally.is_nested:
        cause = (
            "these samples came several to an entry of the batch, as an image's pixels or a "
            "sentence's tokens do, so count with a group for each entry"
        )
    else:
        cause = (
            "a state, or counts of an earlier release, do not say whether their samples are "
            "independent; pixels or tokens need a group for each image or sentence"
        )
    return InputError(
        cause, Hint("; if they are independent, give {}", 'over="samples"', "samples")
    )


class Interval(NamedTuple):
    low: Array
    high: Array
    method: str


def interval(tally: Tally, outcomes: Outcomes, metric: MetricCall, request: Request) -> Interval:
    """`outcomes` are the tally's, pooled or by group. It contains the estimate."""
    statistics = tally.spec.kind.statistics
    estimate = statistics.estimate(tally, outcomes, metric)
    check_some_method_holds(outcomes, metric)
    found = statistics.interval(tally, outcomes, metric, estimate, request)
    return bounded(found, metric.limits, estimate)


def check_some_method_holds(outcomes: Outcomes, metric: MetricCall) -> None:
    """The coverage benchmarks show where these begin to fail."""
    definition = metric.definition
    if definition is None:
        return
    if definition.no_interval is not None:
        raise NoIntervalError(
            f"{metric.name} has no interval or test, since {definition.no_interval}"
        )
    is_ratio = definition.by_class and definition.unbounded and not metric.is_of_scores
    if is_ratio and metric.average in ("macro", "weighted"):
        raise NoIntervalError(
            f"an average of {metric.name} has no interval or test, since one class can make it "
            "infinite; take each class's"
        )
    if definition.by_class and not definition.proportion and metric.average == "macro":
        is_rare = (outcomes.support > 0) & (outcomes.support < _FEWEST_IN_A_CELL)
        rare, seen = is_rare.sum(-1), np.count_nonzero(outcomes.support, axis=-1)
        if ((rare > _MOST_RARE_CLASSES) & (2 * rare > seen)).any():
            raise NoIntervalError(
                f"a macro average of {metric.name} is biased where most classes have under "
                f"{_FEWEST_IN_A_CELL} samples, so it has no interval or test"
            )
    if definition.biased and outcomes.exclusive:
        cells = np.count_nonzero(outcomes.support + outcomes.fp, axis=-1) ** 2
        if (outcomes.support.sum(-1) < _FEWEST_IN_A_CELL * cells).any():
            raise NoIntervalError(
                f"{metric.name} is biased with under {_FEWEST_IN_A_CELL} samples for each cell, so "
                "it has no interval or test"
            )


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
            raise NoIntervalError(str(needs_every_cell("a bootstrap across classes")))
        raise NoIntervalError(
            "a bootstrap across labels needs to know which of them occur together, and these "
            "counts do not keep that; count with keep_samples=True"
        )
    formula = definition.formula if definition and method != "bootstrap" else None
    if formula == "kappa" and method == "normal" and metric.average is None:
        tables = outcomes if outcomes.exclusive else outcomes.each_against_rest()
        reach = normal_quantile(tail) * kappa_error(tables, estimate, metric.options.get("weights"))
        return Interval(estimate - reach, estimate + reach, "Fleiss, Cohen and Everitt's")
    if formula not in (None, "kappa") and is_of_one:
        cells = _four_cells(outcomes, metric)
        if method == "normal":
            return Interval(*log_interval(str(formula), cells, tail), "the log method")
        return Interval(*score_interval(str(formula), cells, tail), "Miettinen and Nurminen's")
    if method == "normal":
        raise ValueError(f'method="normal" has no formula for this {metric.name}; leave it out')
    return _bootstrap(outcomes, metric, estimate, request)


def _four_cells(outcomes: Outcomes, metric: MetricCall) -> Array:
    counts = np.nan_to_num(np.stack([outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn]) * 1.0)
    return counts[..., positive_position(outcomes)] if metric.average == "binary" else counts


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

    low, high = np.empty(estimate.shape), np.empty(estimate.shape)
    for index in np.ndindex(outcomes.tp.shape[:-1]):
        table = one_table(outcomes, index)
        make = functools.partial(_units_of_table, table, metric)
        units = make() if index else _shared_units(outcomes, "samples", metric, request, make)
        found = resampled_interval(units, metric, estimate[index], request, rng)
        low[index], high[index] = found[:2]
    return Interval(low, high, "a bootstrap")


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


def of_draws(drawn: Drawn, metric: MetricCall, estimate: Array, request: Request) -> Interval:
    wider = stretch(drawn.units, metric, request)
    ends = Draws(drawn.values).interval(estimate, drawn.nudged, request.tail, wider)
    return Interval(*ends, "a bootstrap")


def stretch(units: int, metric: MetricCall, request: Request) -> float:
    """How much wider than its draws an interval must be."""
    for_kinks = _FOR_KINKS if metric.definition is not None and metric.definition.biased else 1.0
    if request.over == "samples":
        return for_kinks
    return for_kinks * small_sample_stretch(units, request.tail)


def over_groups(
    tally: Tally, outcomes: Outcomes, metric: MetricCall, estimate: Array, request: Request
) -> Interval:
    units = _shared_units(
        outcomes, "groups", metric, request, lambda: group_units([tally], [metric])
    )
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

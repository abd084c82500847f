"""Metrics with one value for the whole matrix; for multilabel data, one for each label.

They are written without differences of large sums, which float32 would get wrong.
"""

from __future__ import annotations

from typing import Any, Generic, TypeVar, Unpack

from cmcore._core.arrays import Array
from cmcore._core.options import Rows, check_choice
from cmcore._core.positive import check_ordered
from cmcore._core.tracing import python_is_traced
from cmcore._engine.registry import ops_for
from cmcore.metrics._costs import cost_table
from cmcore.metrics._define import (
    DEFINITIONS,
    OF_TARGETS,
    Average,
    Exclude,
    Fraction,
    KappaWeights,
    Measured,
    MetricOptions,
    options_by_name,
    overall,
    written_out,
)
from cmcore.metrics._outcomes import Outcomes, proper_classes, sum_of_others
from cmcore.metrics._over_cells import distance, mean_distances, share, table_of


@overall(proportion=True, uses=OF_TARGETS, convex=True, counts_hits=True)
def accuracy(o: Outcomes) -> Fraction:
    """The share of samples that are predicted right."""
    return _sum(o.tp), _sum(o.support)


@overall(proportion=True, lower_is_better=True, uses=OF_TARGETS, counts_hits=True)
def error_rate(o: Outcomes) -> Fraction:
    """The share of samples that are predicted wrong: 1 - accuracy."""
    return _sum(o.fn), _sum(o.support)


@overall(uses=OF_TARGETS, convex=True, evens_classes=True)
def balanced_accuracy(o: Outcomes) -> Fraction:
    """The mean recall of the classes that occur in the targets."""
    return _sum(share(o.tp, o.support)), _occupied(o.support)


@overall("No-information rate", biased=True)
def no_information_rate(o: Outcomes) -> Fraction:
    """The accuracy of always predicting the most common class."""
    return ops_for(o.tp).xp.max(o.support, axis=-1), _sum(o.support)


def _kappa(o: Outcomes, weights: KappaWeights) -> Fraction:
    check_choice("weights", weights, (None, "linear", "quadratic"))
    if weights is None:
        return _covariance(o), _sum((o.tp + o.fp) * (o.tn + o.fp))
    if not python_is_traced():
        check_ordered(o.classes, "weighted kappa")
    table = table_of(o, "weighted kappa")
    total = _sum(o.support)[..., None]
    grades = proper_classes(o)
    apart = mean_distances(share(o.support, total), weights, grades)
    by_chance = _sum(share(o.tp + o.fp, total) * apart)
    return by_chance - table.sum(lambda c: c.share * distance(c, weights, grades)), by_chance


@written_out(_kappa, signed=True, formula="kappa")
def kappa(
    outcomes: Outcomes,
    weights: KappaWeights = None,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
) -> Array:
    """Cohen's kappa: 1 - disagreement / the disagreement that the margins give by chance.

    With `weights`, a disagreement counts by the distance between the classes' positions, or by
    its square. A catch-all is as far from every class as the lowest is from the highest.
    """
    return DEFINITIONS["kappa"].evaluate(
        outcomes, average=average, exclude=exclude, zero_division=zero_division, weights=weights
    )


@overall("MCC", signed=True)
def mcc(o: Outcomes) -> Fraction:
    """Matthews' correlation between predictions and targets, each taken as one-hot vectors."""
    of_preds, of_targets = (o.tp + o.fp) * (o.tn + o.fn), (o.tp + o.fn) * (o.tn + o.fp)
    return _covariance(o), _sum(of_preds) ** 0.5 * _sum(of_targets) ** 0.5


@overall("Scott's pi", signed=True)
def scott_pi(o: Outcomes) -> Fraction:
    """1 - disagreement / Σ π(1 - π), where π is a class's share of both sides together."""
    by_chance = _pooled_disagreement(o)
    return by_chance - share(_sum(o.fn), _sum(o.support)), by_chance


@overall("Gwet's AC1", signed=True)
def gwet_ac1(o: Outcomes) -> Fraction:
    """(accuracy - c) / (1 - c), where c = Σ π(1 - π) / (K - 1) and π is as in `scott_pi`."""
    total = _sum(o.support)
    used_catch_all = _occupied(o.fp[..., proper_classes(o) :])
    others = proper_classes(o) - 1 + used_catch_all
    by_chance = total * share(_pooled_disagreement(o), others)
    return _sum(o.tp) - by_chance, total - by_chance


@overall("Krippendorff's alpha", signed=True)
def krippendorff_alpha(o: Outcomes) -> Fraction:
    """Nominal alpha for two raters: `scott_pi`, its disagreement scaled by 1 - 1 / (2 N)."""
    total, by_chance = _sum(o.support), _pooled_disagreement(o)
    return by_chance - share(_sum(o.fn), total) * share(total - 0.5, total), by_chance


@overall("Cramér's V", needs_matrix=True, biased=True)
def cramers_v(o: Outcomes) -> Fraction:
    """√(χ² / (N (m - 1))), where m is the smaller number of non-empty rows or columns."""
    xp, table = ops_for(o.tp).xp, table_of(o, "cramers_v")
    squared = table.sum(
        lambda c: share(c.share - c.row * c.column, c.row**0.5 * c.column**0.5) ** 2
    )
    of_preds, of_targets = _occupied(o.tp + o.fp), _occupied(o.support)
    freedom = xp.where(of_preds < of_targets, of_preds, of_targets) - 1
    squared, freedom = squared + table.chance_of_the_rest(), xp.where(freedom > 0, freedom, 0.0)
    return xp.sqrt(xp.where(squared > freedom, freedom, squared)), xp.sqrt(freedom)


@overall(needs_matrix=True, unbounded=True, biased=True)
def mutual_information(o: Outcomes) -> Fraction:
    """Σ p log(p / (p_row · p_column)) over the cells' shares p, in nats."""
    return _information(o, "mutual_information"), ops_for(o.tp).as_float(_sum(o.support) > 0)


@overall("Adjusted Rand", needs_matrix=True, signed=True)
def adjusted_rand(o: Outcomes) -> Fraction:
    """How far both sides agree on which pairs of samples share a class, beyond chance."""
    table = table_of(o, "adjusted_rand")
    both = table.sum(lambda c: c.share * share(c.amount - 1, c.total))
    row_only = table.sum(lambda c: c.share * c.rest_of_row)
    column_only = table.sum(lambda c: c.share * c.rest_of_column)
    neither = table.sum(lambda c: c.share * c.rest)
    spread = (both + row_only) * (row_only + neither)
    spread = spread + (both + column_only) * (column_only + neither)
    return 2 * (both * neither - row_only * column_only), spread


def _expected_cost(o: Outcomes, costs: Any, rows: Rows | None = None) -> Fraction:
    table, by_pred = table_of(o, "expected_cost"), cost_table(o, costs, rows)
    return table.sum(lambda c: c.amount * c.entry_of(by_pred)), _sum(o.support)


@written_out(
    _expected_cost,
    needs_matrix=True,
    lower_is_better=True,
    signed=True,
    unbounded=True,
    convex=True,
)
def expected_cost(
    outcomes: Outcomes,
    costs: Any,
    *,
    rows: Rows | None = None,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
) -> Array:
    """The mean cost of a sample.

    `costs` is K x K, and `rows` says what its rows are. That is not needed if it is symmetric, if
    its axes are named, or if the counts have rows="true". Of two classes it may be a dict, such
    as `{"fp": 1, "fn": 5}`.
    """
    definition = DEFINITIONS["expected_cost"]
    shared: dict[str, Any] = {
        "average": average,
        "exclude": exclude,
        "zero_division": zero_division,
    }
    return definition.evaluate(outcomes, costs=costs, rows=rows, **shared)


@overall("Bennett's S", signed=True)
def bennett_s(o: Outcomes) -> Fraction:
    """(K · accuracy - 1) / (K - 1): agreement beyond guessing evenly among the K classes."""
    size, total = proper_classes(o), _sum(o.support)
    return (size - 1) * _sum(o.tp) - _sum(o.fn) * min(size - 1, 1), (size - 1) * total


@overall("Normalised mutual information", needs_matrix=True, no_interval="chance raises it")
def normalized_mutual_information(o: Outcomes) -> Fraction:
    """Mutual information over the mean of the two sides' entropies."""
    mean = (_entropy(o.tp + o.fp) + _entropy(o.support)) / 2
    return ops_for(mean).xp.where(
        mean > 0, _information(o, "normalized_mutual_information"), 0.0
    ), mean


@overall(lower_is_better=True, no_interval="chance raises it")
def quantity_disagreement(o: Outcomes) -> Fraction:
    """Σ abs(FP - FN) / 2 N: the part of the error that lies in the classes' totals."""
    return _sum(abs(o.fp - o.fn)) / 2, _sum(o.support)


@overall(lower_is_better=True, no_interval="chance lowers it")
def allocation_disagreement(o: Outcomes) -> Fraction:
    """Σ min(FP, FN) / N: the part of the error that swapping predictions could mend."""
    return _sum(ops_for(o.tp).xp.where(o.fp < o.fn, o.fp, o.fn)), _sum(o.support)


def _sum(x: Array) -> Array:
    return ops_for(x).sum(x)


def _occupied(x: Array) -> Array:
    return _sum(ops_for(x).as_float(x > 0))


def _covariance(o: Outcomes) -> Array:
    return _sum(o.tp * o.tn - o.fp * o.fn)


def _pooled_disagreement(o: Outcomes) -> Array:
    total, errors = _sum(o.support)[..., None], (o.fp + o.fn) / 2
    return _sum(share(o.tp + errors, total) * share(o.tn + errors, total))


def _information(o: Outcomes, purpose: str) -> Array:
    """The truth's entropy, less what is left of it once the prediction is known."""
    left = table_of(o, purpose).sum(lambda c: c.share * _surprise(c.share, c.rest_of_row))
    information = _entropy(o.support) - left
    return ops_for(o.tp).xp.where(information > 0, information, 0.0)


def _entropy(amounts: Array) -> Array:
    shares = share(amounts, _sum(amounts)[..., None])
    return _sum(shares * _surprise(shares, sum_of_others(ops_for(shares), shares)))


def _surprise(part: Array, rest: Array) -> Array:
    """-log(part / (part + rest)). Beside one huge class it is tiny, and right in its own digits."""
    return ops_for(part).xp.log1p(share(rest, part))


_Average = TypeVar("_Average")  # None for a matrix, which has one value of each


class OverallMetrics(Measured, Generic[_Average]):
    """As methods, the metrics of the whole matrix. `cmcore.metrics` explains their options."""

    @options_by_name
    def accuracy(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """The share of samples that are predicted right."""
        return self._measure(accuracy, average=average, **options)

    @options_by_name
    def error_rate(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """The share of samples that are predicted wrong: 1 - accuracy."""
        return self._measure(error_rate, average=average, **options)

    @options_by_name
    def balanced_accuracy(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """The mean recall of the classes that occur in the targets."""
        return self._measure(balanced_accuracy, average=average, **options)

    @options_by_name
    def no_information_rate(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """The accuracy of always predicting the most common class."""
        return self._measure(no_information_rate, average=average, **options)

    @options_by_name
    def kappa(
        self,
        weights: KappaWeights = None,
        *,
        average: _Average | None = None,
        **options: Unpack[MetricOptions],
    ) -> Array:
        """Cohen's kappa. `weights` make a disagreement count by the distance between classes."""
        return self._measure(kappa, weights=weights, average=average, **options)

    @options_by_name
    def mcc(self, *, average: _Average | None = None, **options: Unpack[MetricOptions]) -> Array:
        """Matthews' correlation between predictions and targets, each taken as one-hot vectors."""
        return self._measure(mcc, average=average, **options)

    @options_by_name
    def scott_pi(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """1 - disagreement / Σ π(1 - π), where π is a class's share of both sides together."""
        return self._measure(scott_pi, average=average, **options)

    @options_by_name
    def gwet_ac1(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """(accuracy - c) / (1 - c), where c = Σ π(1 - π) / (K - 1) and π is as in `scott_pi`."""
        return self._measure(gwet_ac1, average=average, **options)

    @options_by_name
    def krippendorff_alpha(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Nominal alpha for two raters: `scott_pi`, its disagreement scaled by 1 - 1 / (2 N)."""
        return self._measure(krippendorff_alpha, average=average, **options)

    @options_by_name
    def cramers_v(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """√(χ² / (N (m - 1))), where m is the smaller number of non-empty rows or columns."""
        return self._measure(cramers_v, average=average, **options)

    @options_by_name
    def mutual_information(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Σ p log(p / (p_row · p_column)) over the cells' shares p, in nats."""
        return self._measure(mutual_information, average=average, **options)

    @options_by_name
    def normalized_mutual_information(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Mutual information over the mean of the two sides' entropies."""
        return self._measure(normalized_mutual_information, average=average, **options)

    @options_by_name
    def adjusted_rand(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """How far both sides agree on which pairs of samples share a class, beyond chance."""
        return self._measure(adjusted_rand, average=average, **options)

    @options_by_name
    def expected_cost(
        self,
        costs: Any,
        *,
        rows: Rows | None = None,
        average: _Average | None = None,
        **options: Unpack[MetricOptions],
    ) -> Array:
        """The mean cost of a sample. `rows` says what the rows of a table of `costs` are."""
        return self._measure(expected_cost, costs=costs, rows=rows, average=average, **options)

    @options_by_name
    def bennett_s(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """(K · accuracy - 1) / (K - 1): agreement beyond guessing evenly among the K classes."""
        return self._measure(bennett_s, average=average, **options)

    @options_by_name
    def quantity_disagreement(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Σ abs(FP - FN) / 2 N: the part of the error that lies in the classes' totals."""
        return self._measure(quantity_disagreement, average=average, **options)

    @options_by_name
    def allocation_disagreement(
        self, *, average: _Average | None = None, **options: Unpack[MetricOptions]
    ) -> Array:
        """Σ min(FP, FN) / N: the part of the error that swapping predictions could mend."""
        return self._measure(allocation_disagreement, average=average, **options)

"""The metrics as methods, for counts that have all four outcomes."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import numpy as np

from cmcore._accumulators.counts import Counts
from cmcore._model.arrays import Array
from cmcore._model.errors import warn
from cmcore._model.options import Resampled
from cmcore._model.state import Tally
from cmcore._statistics.intervals import Bound, Interval, Method, Request, interval
from cmcore.metrics._cells import outcomes_of_cells, outcomes_of_tally
from cmcore.metrics._define import Average, Exclude, KappaWeights, options_by_name
from cmcore.metrics._resolve import Metric, MetricLike, resolve

# What overall metrics take as `average` and `exclude`: nothing, unless they have a value by label.
_ByLabel = TypeVar("_ByLabel", bound=Average)
_Labels = TypeVar("_Labels", bound=Exclude)


class Accumulator(Counts, Generic[_ByLabel, _Labels]):
    @property
    def tp(self) -> Array:
        """True positives by class."""
        return self._outcome("tp")

    @property
    def fp(self) -> Array:
        """False positives by class."""
        return self._outcome("fp")

    @property
    def fn(self) -> Array:
        """False negatives by class."""
        return self._outcome("fn")

    @property
    def tn(self) -> Array:
        """True negatives by class."""
        return self._outcome("tn")

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self._outcome("support")

    def _outcome(self, name: str) -> Array:
        return self._holder.exact(
            lambda ops, spec, cells: getattr(outcomes_of_cells(ops, spec, cells), name)
        )

    # Metrics. `cmcore.metrics` explains their options.

    def _resolve(self, metric: MetricLike, /, **options: Any) -> Metric:
        return resolve(metric, **options)

    def _measure(
        self,
        name: str,
        average: Average,
        exclude: Exclude,
        zero_division: float,
        by_group: bool,
        **parameters: Any,
    ) -> Array:
        metric = self._resolve(
            name, average=average, exclude=exclude, zero_division=zero_division, **parameters
        )
        return self._holder.measure(metric.of, by_group)

    def interval(
        self,
        metric: MetricLike,
        level: float = 0.95,
        method: Method = None,
        seed: int | None = 0,
        *,
        draws: int = 1000,
        over: Resampled = "samples",
        **metric_options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval `(low, high)`: floats, or NumPy arrays by class.

        `metric` is a name, a function of `Outcomes`, or a `partial` of one. By default the method
        is the metric's standard formula, or else a bootstrap; it warns where it may not cover.
        Samples are taken as independent, unless `over="groups"` resamples whole groups.
        """
        request = Request(level, over, method, seed, draws)
        request.check(self._spec)
        with self._holder.reading() as tally:
            low, high, _, doubt = self._interval(tally, metric, request, metric_options)
        if doubt is not None:
            warn(doubt)
        return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)

    def _interval(
        self, tally: Tally, metric: MetricLike, request: Request, options: dict[str, Any]
    ) -> Interval:
        outcomes = outcomes_of_tally(tally, options.pop("by_group", False))
        return interval(tally, outcomes, self._resolve(metric, **options), request)

    @options_by_name
    def precision(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FP): the share of a class's predictions that are right.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.precision().round(3))
        [0.889 0.667]
        """
        return self._measure("precision", average, exclude, zero_division, by_group)

    @options_by_name
    def recall(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FN): the share of a class's samples that are found.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.recall().round(3))
        [0.8 0.8]
        """
        return self._measure("recall", average, exclude, zero_division, by_group)

    @options_by_name
    def specificity(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TN / (TN + FP): the share of other classes' samples that are not taken for this one.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.specificity().round(3))
        [0.8 0.8]
        """
        return self._measure("specificity", average, exclude, zero_division, by_group)

    @options_by_name
    def npv(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Negative predictive value, TN / (TN + FN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.npv().round(3))
        [0.667 0.889]
        """
        return self._measure("npv", average, exclude, zero_division, by_group)

    @options_by_name
    def fpr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False positive rate, FP / (FP + TN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fpr().round(3))
        [0.2 0.2]
        """
        return self._measure("fpr", average, exclude, zero_division, by_group)

    @options_by_name
    def fnr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False negative rate, FN / (FN + TP).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fnr().round(3))
        [0.2 0.2]
        """
        return self._measure("fnr", average, exclude, zero_division, by_group)

    @options_by_name
    def fdr(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """False discovery rate, FP / (FP + TP).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fdr().round(3))
        [0.111 0.333]
        """
        return self._measure("fdr", average, exclude, zero_division, by_group)

    @options_by_name
    def false_omission_rate(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """FN / (FN + TN): the share of negative predictions that miss the class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.false_omission_rate().round(3))
        [0.333 0.111]
        """
        return self._measure("false_omission_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def f1(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.f1().round(3))
        [0.842 0.727]
        """
        return self._measure("f1", average, exclude, zero_division, by_group)

    @options_by_name
    def fbeta(
        self,
        beta: float,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(1 + β²) TP / ((1 + β²) TP + FP + β² FN): recall matters β times as much as precision.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fbeta(2).round(3))
        [0.816 0.769]
        """
        return self._measure("fbeta", average, exclude, zero_division, by_group, beta=beta)

    @options_by_name
    def dice(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """2 TP / (2 TP + FP + FN): the overlap of a predicted and a true region. It equals F1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.dice().round(3))
        [0.842 0.727]
        """
        return self._measure("dice", average, exclude, zero_division, by_group)

    @options_by_name
    def iou(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Intersection over union, TP / (TP + FP + FN).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.iou().round(3))
        [0.727 0.571]
        """
        return self._measure("iou", average, exclude, zero_division, by_group)

    @options_by_name
    def prevalence(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP + FN) / total: the share of samples that are truly of the class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.prevalence().round(3))
        [0.667 0.333]
        """
        return self._measure("prevalence", average, exclude, zero_division, by_group)

    @options_by_name
    def informedness(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Recall + specificity - 1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.informedness().round(3))
        [0.6 0.6]
        """
        return self._measure("informedness", average, exclude, zero_division, by_group)

    @options_by_name
    def markedness(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Precision + NPV - 1.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.markedness().round(3))
        [0.556 0.556]
        """
        return self._measure("markedness", average, exclude, zero_division, by_group)

    @options_by_name
    def g_mean(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(recall · specificity).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.g_mean().round(3))
        [0.8 0.8]
        """
        return self._measure("g_mean", average, exclude, zero_division, by_group)

    @options_by_name
    def fowlkes_mallows(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(precision · recall).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.fowlkes_mallows().round(3))
        [0.843 0.73 ]
        """
        return self._measure("fowlkes_mallows", average, exclude, zero_division, by_group)

    @options_by_name
    def positive_likelihood_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Recall / FPR. It is infinite where only the FPR is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.positive_likelihood_ratio().round(3))
        [4. 4.]
        """
        return self._measure("positive_likelihood_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def negative_likelihood_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """FNR / specificity. It is infinite where only the specificity is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.negative_likelihood_ratio().round(3))
        [0.25 0.25]
        """
        return self._measure("negative_likelihood_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def diagnostic_odds_ratio(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP · TN) / (FP · FN). It is infinite where only the denominator is 0.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.diagnostic_odds_ratio().round(3))
        [16. 16.]
        """
        return self._measure("diagnostic_odds_ratio", average, exclude, zero_division, by_group)

    @options_by_name
    def one_vs_rest_mcc(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(TP · TN - FP · FN) / √((TP + FP)(TN + FN)(TP + FN)(TN + FP)).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.one_vs_rest_mcc().round(3))
        [0.577 0.577]
        """
        return self._measure("one_vs_rest_mcc", average, exclude, zero_division, by_group)

    @options_by_name
    def accuracy(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The share of samples that are predicted right.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.accuracy().round(3))
        0.8
        """
        return self._measure("accuracy", average, exclude, zero_division, by_group)

    @options_by_name
    def error_rate(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The share of samples that are predicted wrong: 1 - accuracy.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.error_rate().round(3))
        0.2
        """
        return self._measure("error_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def balanced_accuracy(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The mean recall of the classes that occur in the targets.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.balanced_accuracy().round(3))
        0.8
        """
        return self._measure("balanced_accuracy", average, exclude, zero_division, by_group)

    @options_by_name
    def no_information_rate(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The accuracy of always predicting the most common class.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.no_information_rate().round(3))
        0.667
        """
        return self._measure("no_information_rate", average, exclude, zero_division, by_group)

    @options_by_name
    def kappa(
        self,
        weights: KappaWeights = None,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Cohen's kappa: 1 - disagreement / the disagreement that the margins give by chance.

        With `weights`, a disagreement counts by the distance between the classes' positions, or by
        its square.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.kappa().round(3))
        0.571
        """
        return self._measure("kappa", average, exclude, zero_division, by_group, weights=weights)

    @options_by_name
    def mcc(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Matthews' correlation between predictions and targets, each taken as one-hot vectors.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.mcc().round(3))
        0.577
        """
        return self._measure("mcc", average, exclude, zero_division, by_group)

    @options_by_name
    def scott_pi(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """1 - disagreement / Σ π(1 - π), where π is a class's share of both sides together.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.scott_pi().round(3))
        0.569
        """
        return self._measure("scott_pi", average, exclude, zero_division, by_group)

    @options_by_name
    def gwet_ac1(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(accuracy - c) / (1 - c), where c = Σ π(1 - π) / (K - 1) and π is as in `scott_pi`.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.gwet_ac1().round(3))
        0.627
        """
        return self._measure("gwet_ac1", average, exclude, zero_division, by_group)

    @options_by_name
    def krippendorff_alpha(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Nominal alpha for two raters: `scott_pi` with its disagreement scaled by 1 - 1 / (2 N).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.krippendorff_alpha().round(3))
        0.584
        """
        return self._measure("krippendorff_alpha", average, exclude, zero_division, by_group)

    @options_by_name
    def cramers_v(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """√(χ² / (N (m - 1))), where m is the smaller number of non-empty rows or columns.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.cramers_v().round(3))
        0.577
        """
        return self._measure("cramers_v", average, exclude, zero_division, by_group)

    @options_by_name
    def mutual_information(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ p log(p / (p_row · p_column)) over the cells' shares p, in nats.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.mutual_information().round(3))
        0.173
        """
        return self._measure("mutual_information", average, exclude, zero_division, by_group)

    @options_by_name
    def adjusted_rand(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """How far both sides agree on which pairs of samples share a class, corrected for chance.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.adjusted_rand().round(3))
        0.315
        """
        return self._measure("adjusted_rand", average, exclude, zero_division, by_group)

    @options_by_name
    def expected_cost(
        self,
        costs: Any,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """The mean cost of a sample. `costs` is K x K, laid out like the matrix (see `rows`).

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.expected_cost([[0, 1], [5, 0]]).round(3))
        0.467
        """
        return self._measure(
            "expected_cost", average, exclude, zero_division, by_group, costs=costs
        )

    @options_by_name
    def sensitivity(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """TP / (TP + FN), as medicine calls recall.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.sensitivity().round(3))
        [0.8 0.8]
        """
        return self._measure("sensitivity", average, exclude, zero_division, by_group)

    @options_by_name
    def ppv(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Positive predictive value, TP / (TP + FP), as medicine calls precision.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.ppv().round(3))
        [0.889 0.667]
        """
        return self._measure("ppv", average, exclude, zero_division, by_group)

    @options_by_name
    def bennett_s(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """(K · accuracy - 1) / (K - 1): agreement beyond guessing evenly among the K classes.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.bennett_s().round(3))
        0.6
        """
        return self._measure("bennett_s", average, exclude, zero_division, by_group)

    @options_by_name
    def normalized_mutual_information(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Mutual information over the mean of the two sides' entropies.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.normalized_mutual_information().round(3))
        0.264
        """
        return self._measure(
            "normalized_mutual_information", average, exclude, zero_division, by_group
        )

    @options_by_name
    def quantity_disagreement(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ abs(FP - FN) / 2 N: the part of the error that lies in the classes' totals.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.quantity_disagreement().round(3))
        0.067
        """
        return self._measure("quantity_disagreement", average, exclude, zero_division, by_group)

    @options_by_name
    def allocation_disagreement(
        self,
        *,
        average: _ByLabel | None = None,
        exclude: _Labels | tuple[()] = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """Σ min(FP, FN) / N: the part of the error that swapping predictions could mend.

        >>> cm = ConfusionMatrix.from_matrix([[8, 2], [1, 4]], rows="true")
        >>> print(cm.allocation_disagreement().round(3))
        0.133
        """
        return self._measure("allocation_disagreement", average, exclude, zero_division, by_group)

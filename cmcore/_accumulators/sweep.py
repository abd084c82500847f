"""Outcomes at many thresholds from one pass over the scores, and the curves that they draw."""

from __future__ import annotations

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from cmcore import metrics
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._backend.tracing import runs_as_written
from cmcore._counting.checks import is_readable
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._ingest.from_data import holder_from_data
from cmcore._methods import of_batches, of_curves, of_metrics, of_tables
from cmcore._methods.base import Accumulator
from cmcore._methods.of_metrics import by_class
from cmcore._model.arguments import Groups, IgnoreIndex, Thresholds
from cmcore._model.arrays import Array, Device
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import SWEEP
from cmcore._model.options import FilePath, Framework, OnInvalid, Rows, ScoreType
from cmcore._model.public_paths import exported_from
from cmcore._statistics.binning import check_ranking, for_counts
from cmcore._statistics.calibration import reliability
from cmcore._statistics.intervals import Bound
from cmcore._statistics.thresholds import best_threshold, check_scale, decided, threshold_at
from cmcore.metrics._define import Exclude
from cmcore.metrics._from_counts import tables_of
from cmcore.metrics._resolve import MetricLike, resolve, resolve_for


@exported_from("cmcore")
class ThresholdSweep(Accumulator):
    """Counts scores against targets at every threshold at once; `score >= threshold` is positive.

    Each metric method gives an array over thresholds: of shape (thresholds,) for binary scores,
    where it describes the second class, and (thresholds, classes) for one against the rest.

    Args:
        thresholds: "auto" is a fixed grid that suits scores of any scale, and holds every
            thousandth from 0 to 1. A number gives so many even steps from 0 to 1, and a list the
            thresholds themselves.
        num_classes: None for one score for each sample; else scores have a class axis.
        labels: as in `ConfusionMatrix`. More than two imply `num_classes`.
        multilabel: whether targets hold 0 or 1 for each class, as in `MultilabelConfusionMatrix`.
        positive: the class that binary scores are about. It comes second in the sweep's `labels`.
            With it, scores may also have a column for each of the two classes.
        score_type: as in `ConfusionMatrix`. The logits of exclusive classes take a softmax.
        rows: the layout of `at`'s matrices.

    The other arguments are as in `ConfusionMatrix`.

    >>> sweep = ThresholdSweep([0.25, 0.5])
    >>> sweep.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> sweep.recall()
    array([1. , 0.5])
    """

    _kind = SWEEP
    _chosen: frozenset[float] = frozenset()  # by `best_threshold` and `threshold_at`

    def __init__(
        self,
        thresholds: Thresholds = "auto",
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        score_type: ScoreType = None,
        one_hot: bool | None = None,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        multilabel: bool = False,
        positive: Label | None = None,
        rows: Rows = "pred",
        groups: Groups = None,
        store: Literal["dense", "sparse"] = "dense",
        keep_samples: bool = False,
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        self._start(locals())

    @classmethod
    def from_data(
        cls,
        *,
        scores: Any,
        targets: Any,
        group: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        positive: Label | None = None,
        **options: Any,
    ) -> Self:
        """A sweep in which every distinct score is a threshold, so that its areas are exact.

        It finds classes as `ConfusionMatrix.from_data` does. `positive` is the class that binary
        scores are about, unless their column's name or the classes' names say it.
        `options` are the constructor's.

        >>> sweep = ThresholdSweep.from_data(scores=[10, 20, 15, 30], targets=[0, 0, 1, 1])
        >>> print(sweep.roc_auc(), sweep.threshold_at(recall=1))
        0.75 15.0
        """
        batch = scores, targets, mask, weights, group
        return cls._over(holder_from_data(SWEEP, batch, options | {"positive": positive}, ids))

    update = of_batches.update

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """The thresholds in ascending order, which is that of every result."""
        return np.array(self._spec.cuts)

    @property
    def num_classes(self) -> int:
        """How many classes there are: 2 for binary scores."""
        return self._spec.reported.size

    def at(self, threshold: Any) -> ConfusionMatrix | MultilabelConfusionMatrix:
        """The counts at one threshold, or at one for each class, with their groups and samples.

        Binary scores give a `ConfusionMatrix`, and others a `MultilabelConfusionMatrix`. It raises
        for a threshold at which the counts cannot be exact.

        >>> sweep = ThresholdSweep.from_data(scores=[10, 20, 15, 30], targets=[0, 0, 1, 1])
        >>> sweep.at(12).to_numpy().tolist()
        [[1, 0], [1, 2]]
        """
        with self._holder.reading() as tally:
            check_scale(tally, threshold, self._chosen)
            holder = self._holder.beside(decided(tally, threshold))
        return (MultilabelConfusionMatrix if self._spec.asks else ConfusionMatrix)._over(holder)

    def examples(
        self,
        label: Label | None = None,
        *,
        true: Label | None = None,
        predicted: Label | None = None,
        threshold: Any = None,
        n: int | None = 20,
    ) -> list[int | str]:
        """The ids of a class's samples, the worst scored first. It needs `keep_samples`.

        With several scores for each sample, `label` says whose are meant, and `true` is then True
        or False. Without `true`, the highest scores come first. With a `threshold`, it gives
        `at(threshold).examples(...)`.

        >>> sweep = ThresholdSweep.from_data(scores=[2, 1, 3], targets=[1, 1, 0], ids=list("abc"))
        >>> sweep.examples(true=1), sweep.examples(true=0, predicted=1, threshold=2)
        (['b', 'a'], ['c'])
        """
        spec, kept = self._spec, of_tables.kept_samples(self)
        if spec.asks is None and label is not None:
            raise ValueError("binary scores are about one class; leave label out")
        if threshold is not None:
            cell: Any = {"true": true, "predicted": predicted} | (
                {"label": label} if spec.asks else {}
            )
            return self.at(threshold).examples(**cell, n=n)
        if predicted is not None or (spec.asks and label is None and true is None):
            raise ValueError(
                "a sweep predicts only at a threshold=; without one, give true= or label="
            )
        table, answer = 0, None if true is None or spec.asks else spec.classes.position(true)
        if spec.asks:
            table, answer = of_tables.answer_asked(self, label, 1 if true is None else true)
        row, is_true = np.divmod(kept.cells[:, table], 2)
        is_wanted = (row >= 0) & (true is None or is_true == answer)
        scores = row.astype(np.float32) if spec.is_multilabel else kept.scores[:, table]
        return of_tables.listed(
            kept, is_wanted, -scores if true is not None and answer else scores, n
        )

    @runs_as_written
    def roc_auc(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        zero_division: float = math.nan,
        by_group: bool = False,
    ) -> Array:
        """The area under the ROC curve. Scores between the same two thresholds count as ties.

        Without both positive and negative samples it is `zero_division`.
        """
        return self._area("roc_auc", average, exclude, zero_division, by_group)

    @runs_as_written
    def average_precision(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        zero_division: float = math.nan,
        by_group: bool = False,
    ) -> Array:
        """The sum over thresholds of the precision times the recall gained there."""
        return self._area("average_precision", average, exclude, zero_division, by_group)

    def _area(
        self, name: str, average: Any, exclude: Exclude, undefined: float, by_group: bool
    ) -> Array:
        holder = self._holder
        with holder.guard():
            value = self._measure(
                name, by_group, average=average, exclude=exclude, zero_division=undefined
            )
            if holder.store.is_read_on_host() or is_readable(holder.store.state()):
                with holder.reading() as tally:
                    check_ranking(tally)
            return value

    def threshold_at(
        self,
        *,
        recall: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
    ) -> float | NDArray[np.float64]:
        """The highest threshold with at least this recall, or the lowest with this other rate.

        The result is a float, or a NumPy array by class; it is NaN where no threshold is enough.
        Other samples may miss the rate. `interval("recall", at_specificity=0.9)` and
        `interval("specificity", at_recall=0.9)` allow for the choice.
        """
        rates = {"recall": recall, "specificity": specificity, "precision": precision}
        with self._holder.reading() as tally:
            wanted = {name: x for name, x in rates.items() if x is not None}
            return self._noted(threshold_at(tally, wanted))

    def best_threshold(
        self, metric: MetricLike = "f1", **metric_options: Any
    ) -> float | NDArray[np.float64]:
        """The threshold with the best value of `metric`, and of equally good ones the lowest.

        For "expected_cost", costs may be given by name, as in `costs={"fp": 1, "fn": 5}`.
        Best is lowest for error rates and costs, and highest otherwise. The result is a float,
        or a NumPy array by class. It is infinity if flagging nothing is best, and NaN for a class
        without positives. Figures at a threshold that was chosen on the same samples are
        optimistic, so report those of other samples.
        """
        with self._holder.reading() as tally:
            return self._noted(best_threshold(tally, metric, metric_options))

    def _noted(self, chosen: Bound) -> Bound:
        self._chosen |= {x for x in np.ravel(chosen).tolist() if round(x, 3) == x and 0 < x < 1}
        return chosen

    def brier(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        by_group: bool = False,
    ) -> Array:
        """The mean squared gap between a probability and its answer, 0 or 1. Lower is better.

        Of several classes it is each one's against the rest. It raises for scores outside 0 to 1,
        and where the thresholds are too coarse to say what the scores were.

        >>> sweep = ThresholdSweep.from_data(scores=[0.1, 0.9, 0.8, 0.3], targets=[0, 1, 1, 0])
        >>> print(sweep.brier().round(4))
        0.0375
        """
        return self._calibration("brier", by_group, average=average, exclude=exclude)

    def calibration_error(
        self,
        bins: int = 15,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        by_group: bool = False,
    ) -> Array:
        """The mean gap between score and share of positives, over the samples in each of `bins`.

        Of several classes it is each one's against the rest, not that of the top class. It
        raises as `brier` does.

        >>> sweep = ThresholdSweep.from_data(scores=[0.25, 0.25, 0.75], targets=[0, 1, 1])
        >>> print(sweep.calibration_error(bins=2))
        0.25
        """
        options: Any = {"bins": bins, "average": average, "exclude": exclude}
        return self._calibration("calibration_error", by_group, **options)

    def _calibration(self, name: str, by_group: bool, **options: Any) -> Array:
        with self._holder.reading() as tally:
            metric = for_counts(tally, resolve_for(tally.spec, name, **options))
            return self._holder.native(metric.on(tally.spec, tally.cells, by_group))

    def calibration_curve(
        self, bins: int = 15
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """The reliability curve: each bin's mean score, share of positives and number of samples.

        Bins have equal widths, and each holds its lower end. An empty one has NaN. With several
        scores for each sample, the arrays have the shape (bins, classes).
        """
        with self._holder.reading() as tally:
            metric = for_counts(tally, resolve("calibration_error", bins=bins))
            curve = reliability(tables_of(tally.spec, tally.cells), **metric.parameters)
        score, share, samples = curve.mT if self._spec.asks else curve[:, 0]
        return score, share, samples

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        threshold: float | None = None,
        preview: Preview | None = None,
        title: str = "Thresholds",
        preview_bytes: int = PREVIEW_BYTES,
    ) -> str:
        """An explorer as one page, with a slider that starts at `threshold`, or else near 0.5.

        The other arguments are as in `ConfusionMatrix.to_html`.
        """
        from cmcore._display.explorer.page import PageWishes, labels_page

        with self._holder.reading() as tally:
            if threshold is not None:
                check_scale(tally, threshold, self._chosen)
            return labels_page(tally, threshold, PageWishes(title, preview, preview_bytes), path)

    def __repr__(self) -> str:
        spec = self._spec
        kind = f"{spec.tables} {spec.asks}" if spec.asks else "binary"
        kind += "" if spec.asks else f", positive class {spec.classes.label(1)!r}"
        return f"<ThresholdSweep: {kind}, {len(spec.cuts or ())} thresholds>"

    to_pandas = of_tables.to_pandas
    plot_roc = of_curves.plot_roc
    plot_precision_recall = of_curves.plot_precision_recall
    plot_calibration = of_curves.plot_calibration
    plot_thresholds = of_curves.plot_thresholds

    tp, fp, fn, tn = of_metrics.tp, of_metrics.fp, of_metrics.fn, of_metrics.tn
    support = of_metrics.support
    precision = by_class(metrics.precision)
    recall = by_class(metrics.recall)
    specificity = by_class(metrics.specificity)
    npv = by_class(metrics.npv)
    fpr = by_class(metrics.fpr)
    fnr = by_class(metrics.fnr)
    fdr = by_class(metrics.fdr)
    false_omission_rate = by_class(metrics.false_omission_rate)
    f1 = by_class(metrics.f1)
    dice = by_class(metrics.dice)
    iou = by_class(metrics.iou)
    prevalence = by_class(metrics.prevalence)
    informedness = by_class(metrics.informedness)
    markedness = by_class(metrics.markedness)
    g_mean = by_class(metrics.g_mean)
    fowlkes_mallows = by_class(metrics.fowlkes_mallows)
    positive_likelihood_ratio = by_class(metrics.positive_likelihood_ratio)
    negative_likelihood_ratio = by_class(metrics.negative_likelihood_ratio)
    diagnostic_odds_ratio = by_class(metrics.diagnostic_odds_ratio)
    one_vs_rest_mcc = by_class(metrics.one_vs_rest_mcc)
    sensitivity = by_class(metrics.sensitivity)
    ppv = by_class(metrics.ppv)
    accuracy = by_class(metrics.accuracy)
    error_rate = by_class(metrics.error_rate)
    balanced_accuracy = by_class(metrics.balanced_accuracy)
    no_information_rate = by_class(metrics.no_information_rate)
    mcc = by_class(metrics.mcc)
    scott_pi = by_class(metrics.scott_pi)
    gwet_ac1 = by_class(metrics.gwet_ac1)
    krippendorff_alpha = by_class(metrics.krippendorff_alpha)
    cramers_v = by_class(metrics.cramers_v)
    mutual_information = by_class(metrics.mutual_information)
    normalized_mutual_information = by_class(metrics.normalized_mutual_information)
    adjusted_rand = by_class(metrics.adjusted_rand)
    bennett_s = by_class(metrics.bennett_s)
    quantity_disagreement = by_class(metrics.quantity_disagreement)
    allocation_disagreement = by_class(metrics.allocation_disagreement)
    fbeta = of_metrics.fbeta
    kappa = of_metrics.kappa
    expected_cost = of_metrics.expected_cost

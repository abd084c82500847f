"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from typing import Any, Self, Unpack, cast

from cmcore import metrics
from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._backend.tracing import runs_as_written
from cmcore._display.reports.diagnostic import diagnostic_report
from cmcore._display.reports.report import Report
from cmcore._ingest.from_data import holder_from_data
from cmcore._ingest.stored_matrix import holder_of_matrix
from cmcore._methods import of_batches, of_matrices, of_metrics, of_tables
from cmcore._methods.base import Accumulator
from cmcore._methods.of_metrics import by_class, overall
from cmcore._model.arguments import DataOptions, Groups, IgnoreIndex, PlacedOptions
from cmcore._model.arrays import Array, Device
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import MATRIX
from cmcore._model.options import Framework, OnInvalid, Resampled, Rows, ScoreType, Store
from cmcore._model.public_paths import exported_from
from cmcore._model.rearranging import one_vs_rest
from cmcore._statistics.intervals import Request
from cmcore.metrics._define import coverage


@exported_from("cmcore")
class ConfusionMatrix(Accumulator):
    """Counts predictions against the truth, where the tensors are, and derives metrics.

    Args:
        num_classes: how many classes there are, unless `labels` says so.
        labels: names for classes 0..K-1, or the integers found in the data, or a mapping from
            those integers to names.
        rows: "pred" for `matrix[pred, true]`; "true" for scikit-learn's layout.
        ignore_index: targets to drop: integers, names or NaN.
        class_axis: where scores hold their classes. By default axis 1 or -1, whichever fits.
        threshold: with two classes, `preds` are scores, and `score >= threshold` is positive.
        score_type: "probability", "logit" or "raw". At a threshold between 0 and 1, scores must
            by default be probabilities. Of logits, the threshold is still a probability.
        one_hot: whether targets have a class axis too. By default they have none, and a batch
            that looks as if they had is refused.
        weighted: allows `weights=`, and makes the counts floats.
        on_invalid: "raise" or "skip", for labels outside the classes and NaN scores.
        groups: a number of groups, or their labels, to keep a matrix for each. With "auto" they
            are found as they come, from values on the host, and are listed in sorted order.
        store: in place of all K x K cells, "sparse" keeps those that occur, and "classwise" keeps
            3 counters for each class.
        positive: of two classes, the one that `threshold` and `average="binary"` are about. By
            default that of an evident pair such as no and yes, or else the second.
        catch_all: the name of a last class, which takes every prediction outside the classes.
        keep_samples: also keeps each sample's id and pair, for `examples` and `cmcore.compare`.
            It is eager only.
        framework: where to create the counts. By default, where the first `preds` are.
        device: a device of that framework.

    >>> cm = ConfusionMatrix(labels=["cat", "dog"])
    >>> cm.update([0, 1, 1, 1], [0, 0, 1, 1])
    >>> cm.recall()
    array([0.5, 1. ])
    """

    _kind = MATRIX

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        rows: Rows = "pred",
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        score_type: ScoreType = None,
        threshold: float | None = None,
        one_hot: bool | None = None,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        groups: Groups = None,
        store: Store = "dense",
        positive: Label | None = None,
        catch_all: str | None = None,
        keep_samples: bool = False,
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        self._start(locals())

    @classmethod
    def from_data(
        cls,
        *,
        preds: Any,
        targets: Any,
        group: Any = None,
        counts: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Unpack[DataOptions],
    ) -> Self:
        """Counts data that is all at hand, and finds the classes and groups that are not given.

        Classes are the sorted union of both sides, or an ordered categorical's own; with
        `catch_all`, those of the targets. Scores declare them by their width. `counts` says how
        many samples each row stands for, and `ids` imply `keep_samples`. A frame or a dict of
        several columns as `group` gives a group for each combination, such as "site=north & sex=f".
        `options` are the constructor's; the store is sparse where a dense one would be wasteful.

        >>> cm = ConfusionMatrix.from_data(preds=["b", "a", "b"], targets=["a", "a", "b"])
        >>> cm.labels, cm.total
        (['a', 'b'], 3)
        """
        batch = preds, targets, mask, weights, group
        return cls._over(holder_from_data(MATRIX, batch, options, ids, counts))

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        rows: Rows | None = None,
        labels: Labels | None = None,
        background: bool | None = None,
        **options: Unpack[PlacedOptions],
    ) -> Self:
        """A matrix with stored counts, whose rows are `rows`. `options` are the constructor's.

        A labelled table (a frame, or a dict of dicts) keeps its labels, need not be square, and
        loses its totals. A dict or a row of TP, FP, FN and TN needs no `rows`. The matrix is
        weighted if a count is fractional, unless `weighted` says otherwise.

        `background=True` says that it is a detector's, whose class "background" holds what found
        no match. The result is then a `BoxConfusionMatrix`.
        """
        holder = holder_of_matrix(matrix, rows, labels, dict(options), background)
        return cast(Self, (BoxConfusionMatrix if background else cls)._over(holder))

    update = of_batches.update

    @runs_as_written
    def coverage(self, *, by_group: bool = False) -> Array:
        """The share of samples whose prediction is one of the classes, not the catch-all."""
        return self._measure(coverage, by_group)

    def examples(
        self, *, true: Label | None = None, predicted: Label | None = None, n: int | None = 20
    ) -> list[int | str]:
        """The ids behind a cell, or without one side a row or column. It needs `keep_samples`.

        The most confident come first: those with the highest winning score, or the furthest from
        `threshold`. Predictions without scores keep their order. `n=None` gives them all.

        >>> cm = ConfusionMatrix(2, keep_samples=True)
        >>> cm.update([[0.4, 0.6], [0.9, 0.1], [0.2, 0.8]], [0, 0, 0], ids=["a", "b", "c"])
        >>> cm.examples(true=0, predicted=1)
        ['c', 'a']
        """
        return list(of_matrices.samples_behind(self, true, predicted, n).ids.tolist())

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        position = self._spec.classes.position(label)
        return self._over(self._rearranged(lambda tally: one_vs_rest(tally, position)))

    def diagnostic_report(
        self,
        prevalence: float | None = None,
        level: float = 0.95,
        *,
        over: Resampled = "samples",
        digits: int = 3,
    ) -> Report:
        """What a clinical paper prints of a test for the positive class, each with its interval.

        With `prevalence`, the predictive values are those in a population that has it.

        >>> cm = ConfusionMatrix.from_matrix([[54, 32], [27, 231]], rows="true")
        >>> round(cm.diagnostic_report(prevalence=0.25).to_dict()["ppv"], 3)
        0.445
        """
        with self._holder.reading() as tally:
            return diagnostic_report(tally, prevalence, Request(level, over), digits)

    num_classes: int = of_matrices.num_classes
    rows: Rows = of_matrices.rows
    matrix = of_matrices.matrix
    normalized = of_matrices.normalized
    most_confused = of_matrices.most_confused
    collapse = of_matrices.collapse
    to_numpy = of_matrices.to_numpy
    to_scipy = of_matrices.to_scipy
    to_pandas = of_matrices.to_pandas
    plot = of_matrices.plot
    plot_errors = of_matrices.plot_errors
    to_html = of_matrices.to_html
    to_image = of_tables.to_image
    __repr__ = of_tables.as_text
    _repr_html_ = of_tables.as_html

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
    accuracy = overall(metrics.accuracy)
    error_rate = overall(metrics.error_rate)
    balanced_accuracy = overall(metrics.balanced_accuracy)
    no_information_rate = overall(metrics.no_information_rate)
    mcc = overall(metrics.mcc)
    scott_pi = overall(metrics.scott_pi)
    gwet_ac1 = overall(metrics.gwet_ac1)
    krippendorff_alpha = overall(metrics.krippendorff_alpha)
    cramers_v = overall(metrics.cramers_v)
    mutual_information = overall(metrics.mutual_information)
    normalized_mutual_information = overall(metrics.normalized_mutual_information)
    adjusted_rand = overall(metrics.adjusted_rand)
    bennett_s = overall(metrics.bennett_s)
    quantity_disagreement = overall(metrics.quantity_disagreement)
    allocation_disagreement = overall(metrics.allocation_disagreement)
    fbeta = of_metrics.fbeta
    kappa = of_metrics.kappa
    expected_cost = of_metrics.expected_cost

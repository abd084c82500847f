"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from typing import Any, Self, Unpack, cast

from cmcore._core.arguments import DataOptions, Groups, IgnoreIndex, PlacedOptions
from cmcore._core.arrays import Array, Device
from cmcore._core.classes import Label, Labels
from cmcore._core.options import Framework, OnInvalid, Resampled, Rows, ScoreType, Store
from cmcore._core.tracing import runs_as_written
from cmcore._display.report import Report
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import ArrayAccumulator, accumulator_over
from cmcore._kinds.matrix.diagnostic import diagnostic_report
from cmcore._kinds.matrix.from_data import matrix_from_data
from cmcore._kinds.matrix.from_matrix import holder_of_matrix
from cmcore._kinds.matrix.kind import MATRIX, one_vs_rest
from cmcore._kinds.matrix.views import SquareAccumulator
from cmcore._stats.intervals import Request
from cmcore.metrics._by_class import ClassMetrics
from cmcore.metrics._define import coverage
from cmcore.metrics._overall import OverallMetrics


class ConfusionMatrix(ArrayAccumulator, SquareAccumulator, ClassMetrics, OverallMetrics[None]):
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
        self._start(
            num_classes=num_classes,
            labels=labels,
            rows=rows,
            ignore_index=ignore_index,
            class_axis=class_axis,
            score_type=score_type,
            threshold=threshold,
            one_hot=one_hot,
            weighted=weighted,
            on_invalid=on_invalid,
            groups=groups,
            store=store,
            positive=positive,
            catch_all=catch_all,
            keep_samples=keep_samples,
            framework=framework,
            device=device,
        )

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
        batch = Batch(preds, targets, mask, weights, group)
        return cls._over(matrix_from_data(batch, options, ids, counts))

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
        weighted if a count is fractional; shares of each class need `weighted=True`.

        `background=True` says that it is a detector's, whose class "background" holds what found
        no match. The result is then a `BoxConfusionMatrix`.
        """
        holder = holder_of_matrix(matrix, rows, labels, dict(options), background)
        return cast(Self, accumulator_over(holder)) if background else cls._over(holder)

    @runs_as_written
    def coverage(self, *, by_group: bool = False) -> Array:
        """The share of samples whose prediction is one of the classes, not the catch-all."""
        return self._measure(coverage, by_group=by_group)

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
        return list(self._samples_behind(true, predicted, n).ids.tolist())

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        position = self._spec.classes.position(label)
        return self._over(self._rearranged(lambda tally: one_vs_rest(tally, position)))

    def diagnostic_report(
        self,
        prevalence: float | None = None,
        level: float = 0.95,
        *,
        over: Resampled = None,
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

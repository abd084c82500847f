"""Outcomes at many thresholds from one pass over the scores, and the curves that they draw."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmcore._core.arguments import Groups, IgnoreIndex, Thresholds
from cmcore._core.arrays import Array, Device
from cmcore._core.classes import Label, Labels
from cmcore._core.kind import COUNTS
from cmcore._core.options import (
    FilePath,
    Framework,
    OnInvalid,
    Resampled,
    Rows,
    ScoreType,
    as_count,
)
from cmcore._core.tally import Tally
from cmcore._core.tracing import runs_as_written
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._display.explorer.page import PageOptions
from cmcore._engine.reads import is_readable
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import ArrayAccumulator, answer_asked, listed_ids, outcomes_as_frame
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.multilabel.accumulator import MultilabelConfusionMatrix
from cmcore._kinds.sweep.cross_fitting import cross_fitted
from cmcore._kinds.sweep.curves import (
    PRECISION_RECALL,
    RELIABILITY,
    ROC,
    CurveOptions,
    Curves,
    CurveType,
    curves_of,
    lines_by_threshold,
)
from cmcore._kinds.sweep.decisions import (
    best_threshold,
    check_scale,
    decided,
    or_else_an_end,
    threshold_at,
)
from cmcore._kinds.sweep.from_data import sweep_from_data
from cmcore._kinds.sweep.kind import SWEEP
from cmcore._kinds.sweep.page import CHOSEN_HERE, sweep_page
from cmcore._kinds.sweep.resolution import check_ranking, each_table, reliability
from cmcore._stats.intervals import Bound, Request
from cmcore.metrics._by_class import ClassMetrics
from cmcore.metrics._calls import MetricCall, MetricLike, Metrics, resolve, resolve_for
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._outcomes import outcomes_of, summary_of
from cmcore.metrics._overall import OverallMetrics

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

Binning: TypeAlias = Literal["uniform", "quantile"]


class ThresholdSweep(ArrayAccumulator, ClassMetrics, OverallMetrics[Average]):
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
        top_label: sweeps each sample's highest score against whether its class is right. The
            sweep's own `labels` are then "wrong" and "right".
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
        top_label: bool = False,
        positive: Label | None = None,
        rows: Rows = "pred",
        groups: Groups = None,
        store: Literal["dense", "sparse"] = "dense",
        keep_samples: bool = False,
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        self._start(
            thresholds=thresholds,
            num_classes=num_classes,
            labels=labels,
            ignore_index=ignore_index,
            class_axis=class_axis,
            score_type=score_type,
            one_hot=one_hot,
            weighted=weighted,
            on_invalid=on_invalid,
            multilabel=multilabel,
            top_label=top_label,
            positive=positive,
            rows=rows,
            groups=groups,
            store=store,
            keep_samples=keep_samples,
            framework=framework,
            device=device,
        )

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
        batch = Batch(scores, targets, mask, weights, group)
        return cls._over(sweep_from_data(batch, options | {"positive": positive}, ids))

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """The thresholds in ascending order, which is that of every result."""
        return np.array(self._spec.thresholds)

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
            return self._decided(decided(tally, threshold))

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
        spec, kept = self._spec, self._kept_samples()
        if spec.table_for_each is None and label is not None:
            raise ValueError("binary scores are about one class; leave label out")
        if threshold is not None:
            matrix: Any = self.at(threshold)
            which = [label] if spec.table_for_each else []
            return list(matrix.examples(*which, true=true, predicted=predicted, n=n))
        if predicted is not None or (spec.table_for_each and label is None and true is None):
            raise ValueError(
                "a sweep predicts only at a threshold=; without one, give true= or label="
            )
        table, answer = (
            0,
            None if true is None or spec.table_for_each else spec.classes.position(true),
        )
        if spec.table_for_each:
            table, answer = answer_asked(spec.reported, label, 1 if true is None else true)
        row, is_true = np.divmod(kept.cells[:, table], 2)
        is_wanted = (row >= 0) & (true is None or is_true == answer)
        scores = row.astype(np.float32) if spec.is_multilabel else kept.scores[:, table]
        return listed_ids(kept, is_wanted, -scores if true is not None and answer else scores, n)

    @runs_as_written
    def roc_auc(
        self,
        *,
        max_fpr: float | None = None,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        zero_division: float = math.nan,
        by_group: bool = False,
    ) -> Array:
        """The area under the ROC curve. Scores between the same two thresholds count as ties.

        Without both positive and negative samples it is `zero_division`. With `max_fpr` it is the
        partial area up to that rate of false alarms, standardised as in scikit-learn.
        """
        partial = {} if max_fpr is None else {"max_fpr": max_fpr}
        return self._area("roc_auc", average, exclude, zero_division, by_group, **partial)

    @runs_as_written
    def equal_error_rate(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        by_group: bool = False,
    ) -> Array:
        """The rate of false alarms at the point of the ROC curve where it equals that of misses."""
        return self._area("equal_error_rate", average, exclude, math.nan, by_group)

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
        self,
        name: str,
        average: Any,
        exclude: Exclude,
        undefined: float,
        by_group: bool,
        **own: Any,
    ) -> Array:
        holder = self._holder
        with holder.guard():
            value = self._measure(
                name,
                by_group=by_group,
                average=average,
                exclude=exclude,
                zero_division=undefined,
                **own,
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
            check_ranking(tally)
            return self._noted(threshold_at(tally, wanted))

    def best_threshold(
        self, metric: MetricLike = "f1", **metric_options: Any
    ) -> float | NDArray[np.float64]:
        """The threshold with the best value of `metric`, and of equally good ones the lowest.

        For "expected_cost", costs may be given by name, as in `costs={"fp": 1, "fn": 5}`.
        Best is lowest for error rates and costs, and highest otherwise. The result is a float,
        or a NumPy array by class. It is infinity if flagging nothing is best, and NaN for a class
        without positives. Figures at a threshold that was chosen on the same samples are
        optimistic, so report those of other samples, or of `cross_fitted`.
        """
        with self._holder.reading() as tally:
            check_ranking(tally)
            return self._noted(best_threshold(tally, resolve(metric, **metric_options)))

    def cross_fitted(
        self,
        metric: MetricLike | None = None,
        *,
        recall: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
        folds: int = 10,
        over: Resampled = None,
        seed: int | None = 0,
        **metric_options: Any,
    ) -> ConfusionMatrix | MultilabelConfusionMatrix:
        """The counts that a chosen threshold can be expected to give on new samples.

        The samples, or with `over` as in `interval` their groups, are dealt into `folds`. Each fold
        is decided at the threshold that the others give: `best_threshold` of `metric`, which by
        default is F1, or `threshold_at` of a rate.

        >>> sweep = ThresholdSweep.from_data(scores=range(40), targets=[0] * 20 + [1] * 20)
        >>> print(sweep.at(sweep.best_threshold()).fn[1], sweep.cross_fitted().fn[1] > 0)
        0 True
        """
        given = {"recall": recall, "specificity": specificity, "precision": precision}
        rates = {name: x for name, x in given.items() if x is not None}
        if rates and (metric is not None or metric_options):
            raise ValueError("give a metric or a rate to hold, not both")
        best = resolve(metric or "f1", **metric_options)

        def choose(tally: Tally) -> Bound:
            found = threshold_at(tally, rates) if rates else best_threshold(tally, best)
            return or_else_an_end(found, rates)

        with self._holder.reading() as tally:
            check_ranking(tally)
            request = Request(over=over, seed=seed).resampling(tally)
            if tally.spec.weighted and request.over == "samples":
                raise ValueError("weighted counts have lost their samples, so folds need groups")
            counts = cross_fitted(tally, choose, as_count(folds, "folds", least=2), request)
            return self._decided(counts)

    def _decided(self, counts: Tally) -> ConfusionMatrix | MultilabelConfusionMatrix:
        kind = MultilabelConfusionMatrix if counts.spec.is_multilabel else ConfusionMatrix
        return kind._over(self._holder.beside(counts))

    def _noted(self, chosen: Bound) -> Bound:
        self._chosen |= set(np.ravel(chosen).tolist())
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

    def log_loss(
        self,
        *,
        average: Literal["micro", "macro", "weighted"] | None = "micro",
        exclude: Exclude = (),
        by_group: bool = False,
    ) -> Array:
        """The mean of minus the logarithm of the probability that the truth got. Lower is better.

        Of exclusive classes it is the cross-entropy, and `average=None` gives that of each class's
        own samples. As in scikit-learn, one sample adds at most 36. It raises as `brier` does.
        """
        return self._calibration("log_loss", by_group, average=average, exclude=exclude)

    def calibration_error(
        self,
        bins: int = 15,
        *,
        strategy: Binning = "uniform",
        average: Literal["micro", "macro", "weighted"] | None = None,
        exclude: Exclude = (),
        by_group: bool = False,
    ) -> Array:
        """The mean gap between score and share of positives, over the samples in each of `bins`.

        Bins have equal widths, or with "quantile" equal numbers of samples. Of several classes it
        is each one's against the rest; for the ECE of papers, count with `top_label=True`. It
        raises as `brier` does.

        >>> sweep = ThresholdSweep.from_data(scores=[0.25, 0.25, 0.75], targets=[0, 1, 1])
        >>> print(sweep.calibration_error(bins=2))
        0.25
        """
        options: Any = {"bins": bins, "strategy": strategy, "average": average, "exclude": exclude}
        return self._calibration("calibration_error", by_group, **options)

    def _calibration(self, name: str, by_group: bool, **options: Any) -> Array:
        with self._holder.reading() as tally:
            metric = SWEEP.prepared(tally, resolve_for(tally.spec, name, **options))
            return self._holder.native(metric.of(summary_of(tally, by_group)))

    def calibration_curve(
        self, bins: int = 15, *, strategy: Binning = "uniform"
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """The reliability curve: each bin's mean score, share of positives and number of samples.

        Bins are as in `calibration_error`, and an empty one has NaN. With several scores for each
        sample, the arrays have the shape (bins, classes).
        """
        with self._holder.reading() as tally:
            metric = SWEEP.prepared(
                tally, resolve("calibration_error", bins=bins, strategy=strategy)
            )
            curves = [reliability(x, **metric.parameters) for x in each_table(tally)]
        score, share, samples = np.stack(curves, -1) if self._spec.table_for_each else curves[0]
        return score, share, samples

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        threshold: Any = None,
        preview: Preview | None = None,
        title: str = "Thresholds",
        preview_bytes: int = PREVIEW_BYTES,
    ) -> str:
        """An explorer as one page, with a slider that starts at `threshold`, or else near 0.5.

        With a threshold for each class, the slider moves that of the class which is open. The
        other arguments are as in `ConfusionMatrix.to_html`.
        """
        is_chosen = threshold is not None and self._chosen.issuperset(np.ravel(threshold).tolist())
        options = PageOptions(
            title, preview, preview_bytes, caveats=[CHOSEN_HERE] if is_chosen else []
        )
        return self._page(threshold, options, path)

    def _page(self, threshold: Any, options: PageOptions, path: FilePath | None) -> str:
        with self._holder.reading() as tally:
            if threshold is not None:
                check_scale(tally, threshold, self._chosen)
            return sweep_page(tally, threshold, options, path)

    def plot_roc(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        threshold: Any = None,
        by_group: bool = False,
    ) -> Axes:
        """Draws the ROC curve of each class, with its area, after any `label`, in the legend.

        A dot marks `threshold`, which is as in `at`. `by_group` draws a curve for each group.
        """
        from cmcore._kinds.sweep.plots import draw_curves

        curves = self._curves(ROC, resolve("roc_auc"), threshold, by_group)
        return draw_curves(curves, CurveOptions(label, title), (ax, path, show))

    def plot_precision_recall(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        threshold: Any = None,
        by_group: bool = False,
    ) -> Axes:
        """Draws precision against recall for each class, with the options of `plot_roc`."""
        from cmcore._kinds.sweep.plots import draw_curves

        curves = self._curves(PRECISION_RECALL, resolve("average_precision"), threshold, by_group)
        return draw_curves(curves, CurveOptions(label, title), (ax, path, show))

    def plot_calibration(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        bins: int = 15,
        strategy: Binning = "uniform",
        by_group: bool = False,
    ) -> Axes:
        """Draws `calibration_curve` for each class against the rest, with its error."""
        from cmcore._kinds.sweep.plots import draw_curves

        metric = resolve("calibration_error", bins=bins, strategy=strategy)
        curves = self._curves(RELIABILITY, metric, None, by_group)
        return draw_curves(curves, CurveOptions(label, title), (ax, path, show))

    def plot_thresholds(
        self,
        metrics: Metrics = ("precision", "recall", "f1"),
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        label: Label | None = None,
        title: str | None = None,
        threshold: float | None = None,
    ) -> Axes:
        """Draws metrics, given as in `ConfusionMatrix.report`, against the threshold.

        With several scores for each sample, `label` picks a class; without it, the lines are macro
        averages. A dashed line marks `threshold`.
        """
        from cmcore._kinds.sweep.plots import draw_against_thresholds

        with self._holder.reading() as tally:
            thresholds, values = lines_by_threshold(tally, metrics, label, "macro")
            check_ranking(tally)
        of_all = "macro averages" if self._spec.table_for_each else None
        options = CurveOptions(of_all if label is None else str(label), title, threshold)
        return draw_against_thresholds(self._spec, values, thresholds, options, (ax, path, show))

    def _curves(
        self, form: CurveType, metric: MetricCall, threshold: Any, by_group: bool
    ) -> Curves:
        with self._holder.reading() as tally:
            return curves_of(tally, form, metric, threshold, by_group)

    def to_pandas(self) -> pandas.DataFrame:
        """A DataFrame of "tp", "fp", "fn" and "tn", with a row for each threshold and class."""
        spec = self._spec
        axes: dict[str, Any] = {"threshold": spec.thresholds}
        if spec.table_for_each is not None:
            axes["label" if spec.is_multilabel else "class"] = self.labels
        with self._holder.reading() as tally:
            outcomes = outcomes_of(tally)
        counts = {x: getattr(outcomes, x) for x in COUNTS}
        return outcomes_as_frame(
            counts if spec.table_for_each else {n: x[..., 1] for n, x in counts.items()}, axes
        )

    def _count_by_class(self, name: str) -> Array:
        counts = super()._count_by_class(name)
        return counts if self._holder.options.table_for_each else counts[..., 1]

    def __repr__(self) -> str:
        spec = self._spec
        kind = f"{spec.tables} {spec.table_for_each}" if spec.table_for_each else "binary"
        kind += "" if spec.table_for_each else f", positive class {spec.classes.label(1)!r}"
        return f"<ThresholdSweep: {kind}, {len(spec.thresholds or ())} thresholds>"

"""Confusion matrices for samples that may have several labels at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmcore import metrics
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._ingest.from_data import holder_from_data
from cmcore._methods import of_batches, of_metrics, of_tables
from cmcore._methods.base import Accumulator
from cmcore._methods.of_metrics import by_class
from cmcore._model.arguments import Groups, IgnoreIndex
from cmcore._model.arrays import HOST_OPS, Array, Device, HostArray
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import MULTILABEL
from cmcore._model.options import FilePath, Framework, OnInvalid, Rows, ScoreType, check_choice
from cmcore._model.public_paths import exported_from
from cmcore._model.samples import unpacked_cells
from cmcore._statistics.by_sample import exact_match, mean_of_samples
from cmcore.metrics._define import Exclude
from cmcore.metrics._from_counts import in_layout, tables_of
from cmcore.metrics._resolve import MetricLike, resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@exported_from("cmcore")
class MultilabelConfusionMatrix(Accumulator):
    """One 2x2 matrix for each label, with "absent" first and "present" second.

    `targets` hold 0 or 1 for each label, on axis 1 or the last axis. So do `preds`, unless
    `threshold` (one number, or one for each label) makes them scores. Each entry is counted,
    ignored or refused by itself, and `total`, `ignored` and `invalid` count entries. The other
    arguments are as in `ConfusionMatrix`; `rows="true"` gives scikit-learn's layout.

    >>> tags = MultilabelConfusionMatrix(labels=["sea", "sky"], threshold=0.5)
    >>> tags.update([[0.9, 0.8], [0.2, 0.1]], [[1, 0], [1, 0]])
    >>> tags.tp, tags.fp
    (array([1, 0]), array([0, 1]))
    """

    _kind = MULTILABEL

    def __init__(
        self,
        num_labels: int | None = None,
        labels: Labels | None = None,
        threshold: float | Iterable[float] | None = None,
        *,
        rows: Rows = "pred",
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        score_type: ScoreType = None,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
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
        preds: Any,
        targets: Any,
        group: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Any,
    ) -> Self:
        """Counts data that is all at hand, as `ConfusionMatrix.from_data` does.

        The labels are a frame's columns, the sorted tags of both sides, or an array's positions.

        >>> tags = MultilabelConfusionMatrix.from_data(preds=[{"sky"}], targets=[{"sea", "sky"}])
        >>> tags.labels, tags.recall()
        (['sea', 'sky'], array([0., 1.]))
        """
        batch = preds, targets, mask, weights, group
        return cls._over(holder_from_data(MULTILABEL, batch, options, ids))

    update = of_batches.update

    @property
    def num_labels(self) -> int:
        """How many labels there are."""
        return self._spec.reported.size

    @property
    def matrix(self) -> Array:
        """A snapshot of shape (labels, 2, 2), as an array of the counts' framework."""
        return self._holder.exact(lambda spec, x: in_layout(x.ops, tables_of(spec, x), spec.rows))

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of `matrix`: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            tables = tables_of(tally.spec, tally.cells)
            return np.array(in_layout(HOST_OPS, tables, rows or tally.spec.rows), order="C")

    def exact_match(self, *, exclude: Exclude = (), by_group: bool = False) -> Array:
        """The share of samples whose labels are all right. It needs `keep_samples`.

        So does `average="samples"`, which takes a metric of each sample's labels, and then the
        mean. Entries that were ignored count neither way.

        >>> given = {"preds": [[1, 1], [0, 1]], "targets": [[1, 0], [0, 1]], "keep_samples": True}
        >>> tags = MultilabelConfusionMatrix.from_data(**given)
        >>> print(tags.exact_match(), tags.precision(average="samples"))
        0.5 0.75
        """
        return self._measure(exact_match, by_group, average="samples", exclude=exclude)

    def _measure(self, metric: MetricLike, by_group: bool, /, **options: Any) -> Array:
        if options.get("average") != "samples":
            return super()._measure(metric, by_group, **options)
        with self._holder.reading() as tally:
            return self._holder.native(mean_of_samples(tally, resolve(metric, **options), by_group))

    def examples(
        self,
        label: Label | None = None,
        *,
        true: Label | None = None,
        predicted: Label | None = None,
        n: int | None = 20,
    ) -> list[int | str]:
        """The ids behind a cell of a label's matrix, in their order. It needs `keep_samples`.

        Without `label`, `true` and `predicted` each name a label that is on that side.

        >>> tags = MultilabelConfusionMatrix(labels=["sea", "sky"], keep_samples=True)
        >>> tags.update([[1, 1], [0, 1]], [[1, 0], [1, 0]], ids=["a", "b"])
        >>> tags.examples("sea", true=True, predicted=False), tags.examples(predicted="sky")
        (['b'], ['a', 'b'])
        """
        kept = of_tables.kept_samples(self)
        is_wanted, every = np.ones(kept.ids.size, bool), unpacked_cells(self._spec, kept)
        if label is not None:
            is_wanted &= every[:, self._spec.reported.position(label, "label")] >= 0
        for given, step in ((true, 1), (predicted, 2)):
            if given is not None:
                position, answer = of_tables.answer_asked(self, label, given)
                cells = every[:, position]
                is_wanted &= (cells >= 0) & (cells // step % 2 == answer)
        return of_tables.listed(kept, is_wanted, None, n)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        top: int | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws each label's hits, misses and false alarms as a bar, and returns the axes.

        Of more than `top` labels, by default 40, it shows those with the most errors. The other
        arguments are as in `ConfusionMatrix.plot`.
        """
        from cmcore._display.plots.labels import draw_labels

        return draw_labels(self._spec, self.to_numpy("pred"), top, title, (ax, path, show))

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        preview: Preview | None = None,
        title: str = "Labels",
        preview_bytes: int = PREVIEW_BYTES,
    ) -> str:
        """An explorer as one page, with a table of the labels and each one's matrix.

        The other arguments are as in `ConfusionMatrix.to_html`.
        """
        from cmcore._display.explorer.page import PageWishes, labels_page

        with self._holder.reading() as tally:
            return labels_page(tally, None, PageWishes(title, preview, preview_bytes), path)

    to_pandas = of_tables.to_pandas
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

"""Confusion matrices for samples that may have several labels at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmcore._core.arguments import Groups, IgnoreIndex
from cmcore._core.arrays import HOST_OPS, Array, Device, HostArray
from cmcore._core.classes import Label, Labels
from cmcore._core.kind import COUNTS
from cmcore._core.options import FilePath, Framework, OnInvalid, Rows, ScoreType, Skip, check_choice
from cmcore._core.samples import unpacked_cells
from cmcore._core.tally import Tally, in_layout, tables_of
from cmcore._display.explorer import PREVIEW_BYTES, Preview
from cmcore._display.explorer.labels import NO_SLIDER
from cmcore._display.explorer.page import PageOptions, labels_page
from cmcore._display.text import TextTable
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import ArrayAccumulator, answer_asked, listed_ids, outcomes_as_frame
from cmcore._kinds.matrix.views import DrawnAccumulator, table_of_columns
from cmcore._kinds.multilabel.kind import (
    EXACT_MATCH,
    MULTILABEL,
    exact_match,
    mean_of_samples,
    tags_from_data,
)
from cmcore.metrics._by_class import ClassMetrics
from cmcore.metrics._calls import MetricLike, resolve
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._outcomes import outcomes_of
from cmcore.metrics._overall import OverallMetrics

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


class MultilabelConfusionMatrix(
    ArrayAccumulator, DrawnAccumulator, ClassMetrics, OverallMetrics[Average]
):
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
        self._start(
            num_labels=num_labels,
            labels=labels,
            threshold=threshold,
            rows=rows,
            ignore_index=ignore_index,
            class_axis=class_axis,
            score_type=score_type,
            weighted=weighted,
            on_invalid=on_invalid,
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
        return cls._over(tags_from_data(Batch(preds, targets, mask, weights, group), options, ids))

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
        return self._measure(exact_match, by_group=by_group, average="samples", exclude=exclude)

    def _measure(self, metric: MetricLike, /, by_group: bool = False, **options: Any) -> Array:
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
        kept = self._kept_samples()
        is_wanted, every = np.ones(kept.ids.size, bool), unpacked_cells(self._spec, kept)
        if label is not None:
            is_wanted &= every[:, self._spec.reported.position(label, "label")] >= 0
        for given, step in ((true, 1), (predicted, 2)):
            if given is not None:
                position, answer = answer_asked(self._spec.reported, label, given)
                cells = every[:, position]
                is_wanted &= (cells >= 0) & (cells // step % 2 == answer)
        return listed_ids(kept, is_wanted, None, n)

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
        from cmcore._kinds.multilabel.plot import draw_labels

        return draw_labels(self._spec, self.to_numpy("pred"), top, title, (ax, path, show))

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        preview: Preview | None = None,
        title: str = "Labels",
        preview_bytes: int = PREVIEW_BYTES,
        group_mean: bool | Skip = False,
    ) -> str:
        """An explorer as one page, with a table of the labels and each one's matrix.

        The other arguments are as in `ConfusionMatrix.to_html`.
        """
        with self._holder.reading() as tally:
            return labels_page(
                tally,
                NO_SLIDER,
                _exact_match,
                PageOptions(title, preview, preview_bytes, group_mean),
                path,
            )

    def to_pandas(self) -> pandas.DataFrame:
        """A DataFrame with a row for each label, and the columns "tp", "fp", "fn" and "tn"."""
        with self._holder.reading() as tally:
            outcomes = outcomes_of(tally)
            return outcomes_as_frame(
                {x: getattr(outcomes, x) for x in COUNTS}, {"label": self.labels}
            )

    def _table_of(self, corner: HostArray) -> TextTable:
        (tn, fn), (fp, tp) = corner.transpose(1, 2, 0)
        return table_of_columns(
            self._spec.reported, "Label", {"TP": tp, "FP": fp, "FN": fn, "TN": tn}
        )


def _exact_match(tally: Tally, by_group: bool) -> dict[str, Array]:
    """For the explorer."""
    if tally.samples is None:
        return {}
    return {"exactMatch": mean_of_samples(tally, EXACT_MATCH, by_group)}

"""The confusion matrix of an object detector."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmcore import metrics
from cmcore._accumulators.box_sweep import BoxSweep
from cmcore._backend.tracing import runs_as_written
from cmcore._display.reports.extra_columns import extra_column
from cmcore._ingest.matches import count_pairs, holder_of_matches
from cmcore._matching.boxes import match_boxes
from cmcore._meaning.named_axes import check_same_rows
from cmcore._methods import of_matrices, of_metrics, of_tables
from cmcore._methods.base import Accumulator
from cmcore._methods.of_metrics import by_class
from cmcore._model.arguments import Groups
from cmcore._model.arrays import Array
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import BOXES
from cmcore._model.options import BoxFormat, OnInvalid, Rows, check_choice
from cmcore._model.public_paths import exported_from
from cmcore.metrics._define import Exclude
from cmcore.metrics._from_counts import outcomes_of_tally


@exported_from("cmcore")
class BoxConfusionMatrix(Accumulator):
    """A detector's matrix, in which each class's TP, FP and FN are COCO's. It matches on the host.

    What finds no match pairs with a last class, "background", or "unmatched" if that name is taken.
    It is in no average, and its entries in `fp` and `fn` are 0. A class that is only predicted
    has a recall of 0 in the macro average; with `zero_division=math.nan` it is left out, as in
    COCO. Metrics that need true negatives raise. The other arguments are as in `ConfusionMatrix`.

    Args:
        iou: the least overlap of a match.
        min_score: the matrix counts detections from this score on. `average_precision` and
            `sweep` use all of them.
        max_detections: those two take so many of each class in an image, as COCO does.
        box_format: corners; a corner and the size; or the centre and the size.

    >>> cm = BoxConfusionMatrix(labels=["cat", "dog"])
    >>> found = {"boxes": [[0, 0, 9, 9], [20, 0, 29, 9]], "labels": [0, 1], "scores": [0.9, 0.8]}
    >>> cm.update([found], [{"boxes": [[0, 0, 9, 8]], "labels": [0]}])
    >>> cm.most_confused()
    [Confusion(true='background', predicted='dog', count=1)]
    """

    _kind = BOXES

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        iou: float = 0.5,
        min_score: float = 0.25,
        max_detections: int | None = 100,
        box_format: BoxFormat = "xyxy",
        rows: Rows = "pred",
        on_invalid: OnInvalid = "raise",
        groups: Groups = None,
        store: Literal["dense", "sparse"] = "dense",
        keep_samples: bool = False,
    ) -> None:
        self._start(locals())

    @classmethod
    def from_data(
        cls, *, preds: Any, targets: Any, group: Any = None, ids: Any = None, **options: Any
    ) -> Self:
        """Counts images that are all at hand, and finds the classes and groups that are not given.

        >>> truth = {"boxes": [[0, 0, 9, 8]], "labels": ["cat"]}
        >>> cm = BoxConfusionMatrix.from_data(preds=[{}], targets=[truth], ids=["a.jpg"])
        >>> cm.examples(predicted="background")
        [('a.jpg', (0.0, 0.0, 9.0, 8.0))]
        """
        return cls._over(
            holder_of_matches(
                BOXES,
                (preds, targets),
                lambda x: match_boxes(x, preds, targets),
                group,
                ids,
                options,
            )
        )

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, group: Any = None, ids: Any = None) -> None:
        """Counts some images.

        Args:
            preds: a dict for each image, of "boxes", "labels" and "scores". In place of boxes it
                may have "overlaps", a matrix of detections by truths.
            targets: a dict for each image, of "boxes", "labels" and perhaps "iscrowd". On either
                side, one dict may hold a padded batch of shape (B, N, 4), and "mask" is true for
                the boxes that count. Images pair by "image_id" or "file_name", if all have it.
            group: one for each image, or one for all.
            ids: with `keep_samples`, one for each image. By default, its running position.
        """
        check_same_rows(preds=preds, targets=targets, group=group, ids=ids)
        count_pairs(self._holder, match_boxes(self._holder.options, preds, targets), group, ids)

    def examples(
        self, *, true: Label | None = None, predicted: Label | None = None, n: int | None = 20
    ) -> list[tuple[int | str, tuple[float, ...]]]:
        """The image's id and the box, for each box behind a cell. It needs `keep_samples`.

        A box is the detection's, or that of a truth that was missed, in `box_format`. Those with
        the highest scores come first.
        """
        kept = of_matrices.samples_behind(self, true, predicted, n)
        return list(zip(kept.ids.tolist(), map(tuple, kept.details.tolist()), strict=True))

    def average_precision(
        self, *, average: Literal["macro", "weighted"] | None = None, exclude: Exclude = ()
    ) -> Array:
        """COCO's, at this matrix's IoU. It needs `keep_samples`.

        It is the mean, over 101 recalls, of the best precision at that recall or above. A class
        without truths has NaN, as has the background, and is in no average.

        >>> found = {"boxes": [[9, 0, 19, 9], [0, 0, 9, 9]], "labels": [0, 0], "scores": [0.9, 0.8]}
        >>> truth = {"boxes": [[0, 0, 9, 8]], "labels": [0]}
        >>> cm = BoxConfusionMatrix.from_data(preds=[found], targets=[truth], keep_samples=True)
        >>> print(cm.average_precision(average="macro"), cm.sweep().best_threshold(average="micro"))
        0.5 0.8
        """
        check_choice("average", average, (None, "macro", "weighted"))
        with self._holder.reading() as tally:
            whole = outcomes_of_tally(tally)
            _, areas, means = extra_column(
                "average_precision", tally, whole, whole, "macro", exclude
            )
        return areas if average is None else np.float64(means[average][0])

    def sweep(self) -> BoxSweep:
        """Precision, recall and F1 at every `min_score`. It needs `keep_samples`."""
        with self._holder.reading() as tally:
            return BoxSweep(tally.copy())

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

    tp, fp, fn, support = of_metrics.tp, of_metrics.fp, of_metrics.fn, of_metrics.support
    precision = by_class(metrics.precision)
    recall = by_class(metrics.recall)
    f1 = by_class(metrics.f1)
    dice = by_class(metrics.dice)
    iou = by_class(metrics.iou)
    fdr = by_class(metrics.fdr)
    fnr = by_class(metrics.fnr)
    fowlkes_mallows = by_class(metrics.fowlkes_mallows)
    sensitivity = by_class(metrics.sensitivity)
    ppv = by_class(metrics.ppv)
    fbeta = of_metrics.fbeta
    if not TYPE_CHECKING:
        __getattr__ = of_metrics.lacking

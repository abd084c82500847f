"""The confusion matrix of an object detector."""

from __future__ import annotations

import functools
from typing import Any, Literal, Self, get_args

import numpy as np

from cmcore._core.arguments import Groups, parse_numbers
from cmcore._core.arrays import Array
from cmcore._core.classes import Label, Labels, classes_in
from cmcore._core.kind import KEEPING, Options
from cmcore._core.options import BoxFormat, OnInvalid, Rows, as_count, check_choice
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._core.tracing import runs_as_written
from cmcore._data.discovery import find_labels
from cmcore._data.named_axes import check_same_rows
from cmcore._display.text import number_text
from cmcore._kinds.boxes.coco import ImageFiles
from cmcore._kinds.boxes.files import read_images
from cmcore._kinds.boxes.images import labels_of_images
from cmcore._kinds.boxes.matching import match_boxes
from cmcore._kinds.boxes.ranking import BoxSweep, average_precisions
from cmcore._kinds.boxes.statistics import BoxStatistics, as_cocos, is_cocos
from cmcore._kinds.matches import MatchKind, count_pairs, holder_of_matches
from cmcore._kinds.matrix.views import SquareAccumulator
from cmcore.metrics._by_class import OverlapMetrics
from cmcore.metrics._calls import MetricCall, resolve_for
from cmcore.metrics._define import Exclude
from cmcore.metrics._outcomes import outcomes_of


class BoxKind(MatchKind):
    name = "boxes"
    defaults = KEEPING | {
        "num_classes": None,
        "labels": None,
        "rows": "pred",
        "iou": 0.5,
        "min_score": 0.25,
        "max_detections": 100,
        "box_format": "xyxy",
        "ranked_from": None,  # of counts stored before version 4: the least score that was kept
    }
    inner_options = (*MatchKind.inner_options, "ranked_from")
    unit, units = "box", "boxes"
    statistics = BoxStatistics("images")
    mismatches = "box_format, units"
    details, keeps_ranked = 4, True
    score_dtype = np.float64  # since the scores decide an order and thresholds

    def fields(self, options: Options) -> Options:
        check_choice("box_format", options["box_format"], get_args(BoxFormat))
        for name in ("iou", "min_score"):
            if options[name] is not None:  # which they are for a matrix that was counted elsewhere
                options[name], *others = parse_numbers(options[name], name)
                if others:
                    raise ValueError(f"{name} must be one number")
        if options["iou"] is not None and not 0 < options["iou"] <= 1:
            raise ValueError(
                f"iou must be one number above 0 and at most 1, not {options['iou']!r}"
            )
        if options["max_detections"] is not None:
            options["max_detections"] = as_count(options["max_detections"], "max_detections")
        return self.fields_for(classes_in(options))

    def found_labels(self, preds: Any, targets: Any) -> list[Any]:
        labels = labels_of_images(preds, targets)
        if not labels.size:
            raise ValueError("there are no boxes to find classes in; give labels=[...]")
        return find_labels(labels, "classes")[1]

    def upgraded(self, stored: Options) -> Options:
        if "max_detections" in stored:
            return stored
        return stored | {"max_detections": None, "ranked_from": stored["min_score"]}

    def taken_on_loading(self, spec: Spec, stored: Spec) -> list[str]:
        if stored.arguments["ranked_from"] is None:
            return []
        names = ("min_score", "max_detections", "ranked_from")
        return [x for x in names if spec.arguments[x] == self.defaults[x]]

    def settings(self, spec: Spec) -> list[str]:
        iou, least = spec.arguments["iou"], spec.arguments["min_score"]
        if iou is None:
            return []
        return [f"IoU: {number_text(iou)}", f"least score: {number_text(least)}"]

    def agreed(self, spec: Spec) -> dict[str, object]:
        ranking = spec.arguments["max_detections"], spec.arguments["ranked_from"]
        return {
            "IoU thresholds": spec.arguments["iou"],
            "min_score": spec.arguments["min_score"],
            "max_detections": ranking if spec.keep_samples else None,
        }

    def adapted(self, spec: Spec, metric: MetricCall) -> MetricCall:
        is_ap = metric.is_of_scores and metric.name == "average_precision"
        return as_cocos(metric, spec.arguments["iou"]) if is_ap else metric

    def prepared(self, tally: Tally, metric: MetricCall) -> MetricCall:
        return metric.given(areas=average_precisions(tally)) if is_cocos(metric) else metric


BOXES = BoxKind()


class BoxConfusionMatrix(SquareAccumulator, OverlapMetrics):
    """A detector's matrix, in which each class's TP, FP and FN are COCO's. It matches on the host.

    What finds no match pairs with a last class, "background", or "unmatched" if that name is taken.
    It is in no average, and its entries in `fp` and `fn` are 0. A class that is only predicted
    has a recall of 0 in the macro average; with `zero_division=math.nan` it is left out, as in
    COCO. It has no metrics that need true negatives. Other arguments are as in `ConfusionMatrix`.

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
        self._start(
            num_classes=num_classes,
            labels=labels,
            iou=iou,
            min_score=min_score,
            max_detections=max_detections,
            box_format=box_format,
            rows=rows,
            on_invalid=on_invalid,
            groups=groups,
            store=store,
            keep_samples=keep_samples,
        )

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
        match = functools.partial(match_boxes, preds=preds, targets=targets)
        return cls._over(holder_of_matches(BOXES, (preds, targets), match, group, ids, options))

    @classmethod
    def from_files(
        cls, *, preds: Any, targets: Any, encoding: str = "utf-8", **options: Any
    ) -> Self:
        """Counts COCO's results and annotations, as paths or loaded, or two folders of YOLO's.

        It keeps the samples, with the images' ids. `options` are the constructor's.
        """
        return cls._of_files(read_images(preds, targets, options, encoding))

    @classmethod
    def _of_files(cls, files: ImageFiles) -> Self:
        options: Options = {"keep_samples": True} | files.options
        if options["keep_samples"]:
            are_numbers = all(isinstance(x, int) for x in files.ids)
            options["ids"] = files.ids if are_numbers else list(map(str, files.ids))
        return cls.from_data(preds=files.preds, targets=files.targets, **options)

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
        kept = self._samples_behind(true, predicted, n)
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
            metric = resolve_for(tally.spec, "average_precision", average=average, exclude=exclude)
            return BOXES.prepared(tally, metric).of(outcomes_of(tally))

    def sweep(self) -> BoxSweep:
        """Precision, recall and F1 at every `min_score`. It needs `keep_samples`."""
        with self._holder.reading() as tally:
            return BoxSweep(tally.copy())

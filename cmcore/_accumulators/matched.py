"""Confusion matrices of things that must first be matched: detected boxes, and tagged spans."""

from __future__ import annotations

from typing import Any, Literal

from cmcore._accumulators.holders import empty_holder
from cmcore._accumulators.square import Square
from cmcore._backend.tracing import runs_as_written
from cmcore._matching.boxes import match_boxes
from cmcore._matching.spans import match_spans
from cmcore._model.arguments import IgnoreIndex
from cmcore._model.arrays import Array
from cmcore._model.classes import Labels
from cmcore._model.naming import exported_from
from cmcore._model.options import BoxFormat, OnInvalid, Rows, Scheme
from cmcore._model.presets import boxes_spec, spans_spec
from cmcore.metrics._define import check_defined


class _Matched(Square):
    @property
    def tn(self) -> Array:
        """It raises: nothing counts what is neither there nor found."""
        return check_defined("tn", "matches")


@exported_from("cmcore")
class BoxConfusionMatrix(_Matched):
    """A detector's matrix, in which each class's TP, FP and FN are COCO's. It matches on the host.

    What finds no match pairs with a last class, "background", which is in no average. Metrics
    that need true negatives raise. The other arguments are as in `ConfusionMatrix`.

    Args:
        iou: the least overlap of a match.
        min_score: detections with a lower score are dropped.
        box_format: corners; a corner and the size; or the centre and the size.

    >>> cm = BoxConfusionMatrix(labels=["cat", "dog"])
    >>> found = {"boxes": [[0, 0, 9, 9], [20, 0, 29, 9]], "labels": [0, 1], "scores": [0.9, 0.8]}
    >>> cm.update([found], [{"boxes": [[0, 0, 9, 8]], "labels": [0]}])
    >>> cm.most_confused()
    [Confusion(true='background', predicted='dog', count=1)]
    """

    _kind = "boxes"

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        iou: float = 0.5,
        min_score: float = 0.0,
        box_format: BoxFormat = "xyxy",
        rows: Rows = "pred",
        on_invalid: OnInvalid = "raise",
        groups: int | Labels | None = None,
        store: Literal["dense", "sparse"] = "dense",
    ) -> None:
        options = {"rows": rows, "on_invalid": on_invalid, "groups": groups, "store": store}
        spec = boxes_spec(num_classes, labels, iou, min_score, box_format, **options)
        self._holder = empty_holder(spec, None, None)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, group: Any = None) -> None:
        """Counts some images.

        Args:
            preds: a dict for each image, of "boxes", "labels" and "scores". In place of boxes it
                may have "overlaps", a matrix of detections by truths.
            targets: a dict for each image, of "boxes", "labels" and perhaps "iscrowd".
            group: one for each image, or one for all.
        """
        self._holder.update(match_boxes(self._spec, preds, targets).as_batch(group, "images"))


@exported_from("cmcore")
class SpanConfusionMatrix(_Matched):
    """A tagger's matrix of whole spans. Those with the same boundaries pair up, on the host.

    The rest pair with a last class, "background", which is in no average. Metrics that need true
    negatives raise. The other arguments are as in `ConfusionMatrix`.

    Args:
        labels: the types of span, such as "PER". By default those in `tags`.
        scheme: drops spans that are ill-formed in it. Without one, a stray "I-" opens a span.
        tags: the tag of each id, such as a model's `id2label`.
        ignore_index: targets whose positions are passed over, such as sub-words and padding.
        on_invalid: "skip" leaves out each sentence that has an invalid tag.

    >>> cm = SpanConfusionMatrix(["PER", "LOC"])
    >>> cm.update([["B-LOC", "I-LOC", "O"]], [["B-PER", "I-PER", "O"]])
    >>> cm.most_confused()
    [Confusion(true='PER', predicted='LOC', count=1)]
    """

    _kind = "spans"

    def __init__(
        self,
        labels: Labels | None = None,
        *,
        scheme: Scheme = None,
        tags: Labels | None = None,
        ignore_index: IgnoreIndex = -100,
        rows: Rows = "pred",
        on_invalid: OnInvalid = "raise",
        groups: int | Labels | None = None,
        store: Literal["dense", "sparse"] = "dense",
    ) -> None:
        options = {"rows": rows, "on_invalid": on_invalid, "groups": groups, "store": store}
        spec = spans_spec(labels, scheme, tags, ignore_index, **options)
        self._holder = empty_holder(spec, None, None)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, mask: Any = None, group: Any = None) -> None:
        """Counts some sentences.

        Args:
            preds: a list of tags for each sentence; with `tags`, ids or scores, ragged or padded.
            targets: tags or ids, as many as in `preds`.
            mask: true where a token counts, shaped like `targets`.
            group: one for each sentence, or one for all.
        """
        pairs = match_spans(self._spec, preds, targets, mask)
        self._holder.update(pairs.as_batch(group, "sentences"))

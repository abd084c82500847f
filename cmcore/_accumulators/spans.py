"""The confusion matrix of a tagger's spans."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

from cmcore import metrics
from cmcore._backend.tracing import runs_as_written
from cmcore._ingest.matches import count_pairs, holder_of_matches
from cmcore._matching.spans import match_spans
from cmcore._meaning.named_axes import check_same_rows
from cmcore._methods import of_matrices, of_metrics, of_tables
from cmcore._methods.base import Accumulator
from cmcore._methods.of_metrics import by_class
from cmcore._model.arguments import Groups, IgnoreIndex
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import SPANS
from cmcore._model.options import OnInvalid, Rows, Scheme
from cmcore._model.public_paths import exported_from


@exported_from("cmcore")
class SpanConfusionMatrix(Accumulator):
    """A tagger's matrix of whole spans. Those with the same boundaries pair up, on the host.

    The rest pair with a last class, "background", which is in no average, and has 0 in `fp` and
    `fn`. Metrics that need true negatives raise. The other arguments are as in
    `ConfusionMatrix`.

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

    _kind = SPANS

    def __init__(
        self,
        labels: Labels | None = None,
        *,
        scheme: Scheme = None,
        tags: Labels | None = None,
        ignore_index: IgnoreIndex = -100,
        rows: Rows = "pred",
        on_invalid: OnInvalid = "raise",
        groups: Groups = None,
        store: Literal["dense", "sparse"] = "dense",
        keep_samples: bool = False,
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
        **options: Any,
    ) -> Self:
        """Counts sentences that are all at hand, and finds the types and groups that are not given.

        >>> truth = [["O", "B-PER", "I-PER"]]
        >>> cm = SpanConfusionMatrix.from_data(preds=[["O", "O", "O"]], targets=truth, ids=["s1"])
        >>> cm.examples(true="PER")
        [('s1', 1, 3)]
        """
        sides = preds, targets
        return cls._over(
            holder_of_matches(
                SPANS, sides, lambda x: match_spans(x, *sides, mask), group, ids, options
            )
        )

    @runs_as_written
    def update(
        self, preds: Any, targets: Any, *, mask: Any = None, group: Any = None, ids: Any = None
    ) -> None:
        """Counts some sentences.

        Args:
            preds: a list of tags for each sentence; with `tags`, ids or scores, ragged or padded.
                Or each sentence's spans: as `(start, end, label)`, as the dicts of Transformers'
                pipelines, or as spaCy's documents or spans.
            targets: tags or ids, as many as in `preds`; or spans, if those are.
            mask: true where a token counts, shaped like `targets`.
            group: one for each sentence, or one for all.
            ids: with `keep_samples`, one for each sentence. By default, its running position.
        """
        check_same_rows(preds=preds, targets=targets, mask=mask, group=group, ids=ids)
        pairs = match_spans(self._holder.options, preds, targets, mask)
        count_pairs(self._holder, pairs, group, ids)

    def examples(
        self, *, true: Label | None = None, predicted: Label | None = None, n: int | None = 20
    ) -> list[tuple[int | str, int, int]]:
        """(sentence's id, start, end) for each span behind a cell. It needs `keep_samples`.

        The span is `sentence[start:end]`, in tokens or in the offsets that were given.
        """
        kept = of_matrices.samples_behind(self, true, predicted, n)
        return list(zip(kept.ids.tolist(), *kept.details.astype(int).T.tolist(), strict=True))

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

"""The confusion matrix of a tagger's spans."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Literal, Self

from cmcore._core.arguments import Groups, IgnoreIndex, ignore_argument, parse_ignore
from cmcore._core.classes import Classes, Label, Labels, parse_classes
from cmcore._core.kind import KEEPING, Options
from cmcore._core.options import FilePath, OnInvalid, Rows, Scheme, check_choice
from cmcore._core.spec import Spec
from cmcore._core.tracing import runs_as_written
from cmcore._data.named_axes import check_same_rows
from cmcore._files.paths import file_options, find_files
from cmcore._kinds.matches import MatchKind, MatchStatistics, count_pairs, holder_of_matches
from cmcore._kinds.matrix.views import SquareAccumulator
from cmcore._kinds.spans.matching import match_spans
from cmcore._kinds.spans.offsets import are_offsets, types_of_offsets
from cmcore._kinds.spans.tags import (
    PREFIXES,
    check_are_types,
    is_one_sentence,
    read_conll,
    read_tokens,
    types_among,
)
from cmcore.metrics._by_class import OverlapMetrics


class SpanKind(MatchKind):
    name = "spans"
    defaults = KEEPING | {"labels": None, "tags": None, "scheme": None}
    defaults |= {"ignore_index": -100, "rows": "pred"}
    unit, units = "span", "spans"
    statistics = MatchStatistics("sentences")
    mismatches = "units of the ends"
    details = 2

    def fields(self, options: Options) -> Options:
        check_choice("scheme", options["scheme"], tuple(PREFIXES))
        labels, tags = options["labels"], options["tags"]
        known = None if tags is None else parse_classes(None, tags, "tags", "tags")
        if known is not None and known.names is None:
            raise TypeError("tags must give a text such as 'B-PER' for each id")
        if labels is None:
            if known is None:
                raise ValueError(
                    "give labels, the types of span such as ['PER', 'LOC'], or tags=id2label"
                )
            if not (labels := types_among(known.labels())):
                raise ValueError(
                    f"none of the tags {known.describe()} has a prefix and a type, as 'B-PER' has"
                )
        classes = parse_classes(None, labels, "labels")
        check_are_types(classes)
        options["labels"], options["tags"] = classes.as_argument(), known and known.as_argument()
        options["ignore_index"] = ignore_argument(parse_ignore(options["ignore_index"], Classes(0)))
        return self.fields_for(classes)

    def found_labels(self, preds: Any, targets: Any) -> list[Any]:
        if are_offsets(preds, targets):
            return types_of_offsets(preds, targets) or ["span"]
        is_single, sides = is_one_sentence(targets), {"preds": preds, "targets": targets}
        tags = [read_tokens(name, x, None, is_single).tags.categories for name, x in sides.items()]
        if not (types := types_among(x for side in tags for x in side if isinstance(x, str))):
            raise ValueError(
                "no tag has a prefix and a type, as 'B-PER' has; give labels, the types of span, "
                "or for ids tags=id2label"
            )
        return types

    def settings(self, spec: Spec) -> list[str]:
        return [f"scheme: {spec.arguments['scheme']}"] if spec.arguments["scheme"] else []

    def agreed(self, spec: Spec) -> dict[str, object]:
        return {"schemes": spec.arguments["scheme"]}


SPANS = SpanKind()


class SpanConfusionMatrix(SquareAccumulator, OverlapMetrics):
    """A tagger's matrix of whole spans. Those with the same boundaries pair up, on the host.

    The rest pair with a last class, "background", which is in no average, and has 0 in `fp` and
    `fn`. It has no metrics that need true negatives. The other arguments are as in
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
        self._start(
            labels=labels,
            scheme=scheme,
            tags=tags,
            ignore_index=ignore_index,
            rows=rows,
            on_invalid=on_invalid,
            groups=groups,
            store=store,
            keep_samples=keep_samples,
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
        **options: Any,
    ) -> Self:
        """Counts sentences that are all at hand, and finds the types and groups that are not given.

        >>> truth = [["O", "B-PER", "I-PER"]]
        >>> cm = SpanConfusionMatrix.from_data(preds=[["O", "O", "O"]], targets=truth, ids=["s1"])
        >>> cm.examples(true="PER")
        [('s1', 1, 3)]
        """
        match = functools.partial(match_spans, preds=preds, targets=targets, mask=mask)
        return cls._over(holder_of_matches(SPANS, (preds, targets), match, group, ids, options))

    @classmethod
    def from_files(
        cls, path: FilePath | Iterable[FilePath], *, encoding: str = "utf-8", **options: Any
    ) -> Self:
        """Counts CoNLL's files, whose lines end in a true and a predicted tag, and perhaps a score.

        It keeps the samples, with the sentences' positions. `options` are the constructor's.
        """
        preds, targets = read_conll(
            find_files(path),
            file_options(encoding, None).encoding,
            options.get("scheme"),
            options.get("labels"),
            skips=options.get("on_invalid") == "skip",
        )
        options.setdefault("keep_samples", True)
        return cls.from_data(preds=preds, targets=targets, **options)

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
        kept = self._samples_behind(true, predicted, n)
        return list(zip(kept.ids.tolist(), *kept.details.astype(int).T.tolist(), strict=True))

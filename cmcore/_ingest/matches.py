"""Counts what a matcher has paired, and finds the classes of boxes and spans that are at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cmcore._containers.unpack import Pieces, stacked, unpack
from cmcore._counting.holder import Holder
from cmcore._counting.records import Notes
from cmcore._ingest.from_data import with_fitting_store, with_groups
from cmcore._matching.images import labels_of_images
from cmcore._matching.offsets import are_offsets, types_of_offsets
from cmcore._matching.pairs import Pairs
from cmcore._matching.sentences import is_one_sentence, read_tokens
from cmcore._meaning.discovery import find_labels
from cmcore._model.kinds import BOXES, Kind
from cmcore._model.presets import check_known, make_spec
from cmcore._model.span_tags import types_among
from cmcore._model.spec import Spec


def count_pairs(holder: Holder, pairs: Pairs, group: Any, ids: Any) -> None:
    noun = "images" if holder.options.kind is BOXES else "sentences"
    notes = Notes(None, pairs.owners, pairs.owner, pairs.scores, pairs.details)
    holder.update(pairs.as_batch(group, noun), ids, notes if holder.options.keep_samples else None)


def holder_of_matches(
    kind: Kind,
    sides: tuple[Any, Any],
    match: Callable[[Spec], Pairs],
    group: Any,
    ids: Any,
    options: dict[str, Any],
) -> Holder:
    check_known(kind, options, "from_data")
    if ids is not None:
        options.setdefault("keep_samples", True)
    if all(options.get(name) is None for name in ("num_classes", "labels", "tags")):
        options["labels"] = _box_classes(*sides) if kind is BOXES else _span_types(*sides)
    group = unpack(group)
    group, later = with_groups(stacked(group) if isinstance(group, Pieces) else group, options)
    spec = make_spec(kind, **{"store": "sparse", **options})
    pairs = match(spec)
    holder = Holder(spec if "store" in options else with_fitting_store(spec, pairs.owner.size))
    count_pairs(holder, pairs, group, ids)
    return holder.copy(**later) if later else holder


def _box_classes(preds: Any, targets: Any) -> list[Any]:
    labels = labels_of_images(preds, targets)
    if not labels.size:
        raise ValueError("there are no boxes to find classes in; give labels=[...]")
    return find_labels(labels, "classes")[1]


def _span_types(preds: Any, targets: Any) -> list[str]:
    if are_offsets(preds, targets):
        return types_of_offsets(preds, targets) or ["span"]
    is_single, sides = is_one_sentence(targets), {"preds": preds, "targets": targets}
    tags = [read_tokens(name, x, None, is_single).tags.categories for name, x in sides.items()]
    if not (types := types_among(x for side in tags for x in side if isinstance(x, str))):
        raise ValueError(
            "no tag has a prefix and a type, as 'B-PER' has; give labels, the types of span, or "
            "for ids tags=id2label"
        )
    return types

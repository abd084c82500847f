"""Counts what a matcher has paired, and finds the classes of boxes and spans that are at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cmcore._backend.registry import on_host
from cmcore._containers.unpack import Pieces, as_array, stacked, unpack
from cmcore._counting.holder import Holder
from cmcore._counting.records import Notes
from cmcore._ingest.from_data import with_fitting_store, with_groups
from cmcore._matching.images import labels_of_images
from cmcore._matching.offsets import are_offsets, types_of_offsets
from cmcore._matching.pairs import Pairs
from cmcore._matching.sentences import is_one_sentence, read_tokens
from cmcore._meaning.discovery import find_labels
from cmcore._meaning.named_axes import check_same_rows
from cmcore._model.errors import warn
from cmcore._model.kinds import BOXES, Kind
from cmcore._model.presets import check_known, make_spec
from cmcore._model.samples import check_distinct_ids
from cmcore._model.span_tags import types_among
from cmcore._model.spec import Spec

_FEWEST_TO_JUDGE = 5


class MatchLooks:
    """Whether a spec's batches have yet to show that its two sides fit each other."""

    def __init__(self, spec: Spec) -> None:
        self.are_due = True


def count_pairs(holder: Holder, pairs: Pairs, group: Any, ids: Any) -> None:
    noun = "images" if holder.options.kind is BOXES else "sentences"
    _warn_if_nothing_matches(holder.options, pairs)
    notes = Notes(None, pairs.owners, pairs.owner, pairs.scores, pairs.details, pairs.is_ranked)
    holder.update(pairs.as_batch(group, noun), ids, notes if holder.options.keep_samples else None)


def _warn_if_nothing_matches(spec: Spec, pairs: Pairs) -> None:
    """Once, for the first batch that has a hit or enough objects to tell."""
    looks, background = spec.derived(MatchLooks), spec.reported.proper
    if not looks.are_due:
        return
    is_counted = True if pairs.is_ranked is None else ~pairs.is_ranked
    said, true = ((x >= 0) & (x < background) & is_counted for x in (pairs.pred, pairs.true))
    fewer, more = sorted((int(said.sum()), int(true.sum())))
    if (said & (pairs.pred == pairs.true)).any():
        looks.are_due = False
    elif fewer >= _FEWEST_TO_JUDGE and more <= 2 * fewer:
        causes = "box_format, units" if spec.kind is BOXES else "units of the ends"
        warn(
            f"none of {said.sum():,} predicted {spec.kind.units} matches one of {true.sum():,} "
            f"true ones; check that both sides have the same {causes}, classes and order"
        )
        looks.are_due = False


def holder_of_matches(
    kind: Kind,
    sides: tuple[Any, Any],
    match: Callable[[Spec], Pairs],
    group: Any,
    ids: Any,
    options: dict[str, Any],
) -> Holder:
    check_known(kind, options, "from_data")
    check_same_rows(preds=sides[0], targets=sides[1], group=group, ids=ids)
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
    if ids is not None and group is None:
        listed = np.ravel(on_host(as_array(unpack(ids))))
        check_distinct_ids(listed, np.zeros(listed.size))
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

"""A holder for data that is all at hand, whose classes and groups may have to be found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.columns import Frame, name_of_column
from cmcore._containers.ragged import AxisHints
from cmcore._containers.unpack import as_array, unpack
from cmcore._counting.class_scores import with_swept_scores
from cmcore._counting.holder import Holder
from cmcore._counting.rows import PlaceOfRow, as_sample_counts, condense, tally_of_rows
from cmcore._ingest.score_columns import classes_of_sweep, with_positive
from cmcore._ingest.thresholds import can_count_by_sorting, counted_by_sorting, distinct_scores
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import GROUP, MASK, OPERAND_NAMES, PREDS, TARGETS, WEIGHTS
from cmcore._meaning.batches import gather, resolve, with_indicators
from cmcore._meaning.discovery import (
    as_coded,
    find_classes,
    find_labels,
    groups_in_use,
    holds_scores,
)
from cmcore._meaning.misuse import check_entries_are_samples
from cmcore._meaning.named_axes import check_same_rows
from cmcore._meaning.odd_counts import check_found_classes
from cmcore._meaning.positive import check_thresholds_are_clear
from cmcore._meaning.tag_sets import find_tags
from cmcore._model.arguments import Thresholds
from cmcore._model.arrays import HostArray
from cmcore._model.classes import parse_classes
from cmcore._model.kinds import MATRIX, MULTILABEL, SWEEP, Kind
from cmcore._model.presets import Options, changed, check_known, make_spec
from cmcore._model.samples import check_distinct_ids
from cmcore._model.spec import MAX_CELLS, FoundGroups, Spec

_SMALL_TABLE, _WASTE = 2**24, 8  # a larger one is sparse if it has so many cells for each sample


def holder_from_data(
    kind: Kind,
    batch: Sequence[Any],
    given: Any,
    ids: Any = None,
    counts: Any = None,
    place_of: PlaceOfRow | None = None,
    thresholds: Thresholds | None = None,
) -> Holder:
    """Without `thresholds`, a sweep is exact."""
    options = dict(given)
    framework, device = options.pop("framework", None), options.pop("device", None)
    check_known(kind, options, "from_data", ("thresholds",))
    check_same_rows(**dict(zip(OPERAND_NAMES, batch, strict=True)), ids=ids, counts=counts)
    if ids is not None:
        options.setdefault("keep_samples", True)
    if counts is not None and options.get("keep_samples"):
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")

    operands, options, has_classes = _gathered(kind, batch, options)
    home = backend_for(operands[PREDS])
    if framework is None and device is None and home.name != "numpy":
        framework, device = home.name, home.arrays.place(operands[PREDS]).device
    if not has_classes and place_of is None:
        check_entries_are_samples(kind, operands, options)
        shape = tuple(operands[TARGETS].shape)
        if kind is MATRIX and len(shape) > 1 and shape == tuple(operands[PREDS].shape):
            options["one_hot"] = bool(options.get("one_hot"))  # which the values have now settled
    options.setdefault("weighted", operands[WEIGHTS] is not None)
    repeats = None
    if counts is not None:
        repeats = as_sample_counts(on_host(as_array(unpack(counts))))
    elif kind is MATRIX and _are_long_columns(operands, options):
        operands, repeats = _condensed(operands)
    operands[GROUP], later = with_groups(operands[GROUP], options, operands)
    samples = math.prod(operands[TARGETS].shape) if repeats is None else int(repeats.sum())
    column = name_of_column(batch[PREDS])
    if kind is SWEEP:
        operands, options = classes_of_sweep(operands, options, has_classes, column)
    elif not has_classes:
        operands, options = find_classes(operands, options, samples)
    if kind is MATRIX and options.get("threshold") is not None:
        options = with_positive(options, column)
    spec = make_spec(kind, **{"store": "sparse", **options})
    check_thresholds_are_clear(spec)
    plain = resolve(spec, operands)

    is_exact = kind is SWEEP and thresholds is None
    if is_exact and repeats is None and can_count_by_sorting(spec, plain):
        tally = counted_by_sorting(spec, plain)
        exact = changed(tally.spec, exact_for=tally.scored, store=options.get("store", "dense"))
        holder = Holder.of(tally.under(exact), framework, device)
        holder.is_placed = True
        return holder.copy(**later) if later else holder
    if is_exact:
        scores = with_swept_scores(spec, plain, lambda: None)[0][PREDS]
        spec = changed(spec, thresholds=distinct_scores(scores), thresholds_are_scores=True)
    elif kind is SWEEP:
        spec = changed(spec, thresholds=thresholds)
    spec = spec if "store" in options else with_fitting_store(spec, samples)
    if repeats is None:
        holder = Holder(spec, framework, device)
        holder.update(plain, ids)
    else:
        holder = Holder.of(tally_of_rows(spec, plain, repeats, place_of), framework, device)
    if is_exact:
        with holder.reading(checked=False) as tally:
            later["exact_for"] = tally.scored
    holder = holder.copy(**later) if later else holder
    if kind is MATRIX and not has_classes:
        with holder.reading(checked=False) as tally:
            check_found_classes(holder.options, tally.cells)
    if ids is not None:
        with holder.reading(checked=False) as tally:
            assert tally.samples is not None
            check_distinct_ids(tally.samples.ids, tally.samples.groups)
    return holder


def with_groups(
    group: Any, options: Options, operands: Sequence[Any] | None = None
) -> tuple[Any, Options]:
    """Gives `options` any groups that must be found. Also returns what to change after counting.

    Samples that `operands` mask, or whose targets are ignored, bring no group.
    """
    finds_more = isinstance(options.get("groups"), str) and options["groups"] == "auto"
    if group is None or not (finds_more or options.get("groups") is None):
        return group, {}
    kept = None if operands is None else groups_in_use(operands, options)
    group, options["groups"] = find_labels(group, "groups", kept)
    return group, {"groups": FoundGroups(options["groups"])} if finds_more else {}


def with_fitting_store(spec: Spec, samples: int) -> Spec:
    is_wasteful = spec.cells > min(max(_SMALL_TABLE, _WASTE * samples), MAX_CELLS)
    return spec if is_wasteful else changed(spec, store="dense")


def _gathered(
    kind: Kind, batch: Sequence[Any], options: Options
) -> tuple[list[Any], Options, bool]:
    """The operands out of their containers, the options, and whether those have the classes."""
    count = "num_labels" if kind is MULTILABEL else "num_classes"
    is_multilabel, axis = (
        kind is MULTILABEL or bool(options.get("multilabel")),
        options.get("class_axis"),
    )
    has_classes = options.get(count) is not None or options.get("labels") is not None
    if is_multilabel and not has_classes:
        found = find_tags(batch[PREDS], batch[TARGETS], axis)
        options[count], options["labels"], options["is_found"] = found
    if not (has_classes or is_multilabel):
        return (
            gather(batch, AxisHints(None, axis, bool(options.get("one_hot"))), None),
            options,
            False,
        )
    classes = parse_classes(options.get(count), options.get("labels"), count)
    options |= {count: classes.size, "labels": classes.as_argument()}
    if is_multilabel:
        batch = with_indicators(classes, axis, batch)
    hints = AxisHints(classes.size, axis, bool(options.get("one_hot")), is_multilabel)
    return gather(batch, hints, classes), options, True


def _are_long_columns(operands: Sequence[Any], options: Options) -> bool:
    """Whether counting their codes first is quicker than looking for labels in every row."""
    if operands[MASK] is not None or operands[WEIGHTS] is not None:
        return False
    if options.get("one_hot") or options.get("keep_samples"):
        return False
    if options.get("threshold") is not None or holds_scores(operands, options):
        return False
    columns = [x for x in operands if x is not None]
    if any(isinstance(x, Frame) or hasattr(x, "mask") for x in columns):
        return False
    is_coded = any(isinstance(x, Coded) for x in columns)
    must_look = options.get("num_classes") is None
    return (is_coded or must_look) and math.prod(operands[TARGETS].shape) > 2**12


def _condensed(operands: list[Any]) -> tuple[list[Any], HostArray | None]:
    given = [i for i in (PREDS, TARGETS, GROUP) if operands[i] is not None]
    found = condense([as_coded(OPERAND_NAMES[i], operands[i]) for i in given])
    if found is None:
        return operands, None
    (preds, targets, *group), repeats = found
    return [preds, targets, None, None, group[0] if group else None], repeats

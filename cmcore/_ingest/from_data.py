"""A holder for data that is all at hand, whose classes and groups may have to be found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.columns import Frame
from cmcore._containers.ragged import AxisHints
from cmcore._containers.unpack import as_array, unpack
from cmcore._counting.holder import Holder
from cmcore._counting.rows import PlaceOfRow, as_sample_counts, condense, tally_of_rows
from cmcore._ingest.thresholds import can_count_by_sorting, counted_by_sorting, distinct_scores
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import GROUP, MASK, OPERAND_NAMES, PREDS, TARGETS, WEIGHTS
from cmcore._meaning.batches import gather, resolve, with_indicators
from cmcore._meaning.discovery import as_coded, find_classes, find_labels, holds_scores
from cmcore._meaning.misuse import warn_of_misuse, warn_of_pooling
from cmcore._meaning.odd_counts import warn_of_found_classes
from cmcore._meaning.positive import classes_of_sweep, takes_one_score, warn_if_scores_are_unclear
from cmcore._meaning.tag_sets import find_tags
from cmcore._model.arguments import Thresholds
from cmcore._model.arrays import HostArray
from cmcore._model.classes import parse_classes
from cmcore._model.kinds import MATRIX, MULTILABEL, SWEEP, Kind
from cmcore._model.presets import Options, changed, check_known, make_spec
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
    if ids is not None:
        options.setdefault("keep_samples", True)
    if counts is not None and options.get("keep_samples"):
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")

    operands, options, has_classes = _gathered(kind, batch, options)
    home = backend_for(operands[PREDS])
    if framework is None and device is None and home.name != "numpy":
        framework, device = home.name, home.arrays.place(operands[PREDS]).device
    if not has_classes and place_of is None:
        warn_of_pooling(kind, operands, options)
    options.setdefault("weighted", operands[WEIGHTS] is not None)
    repeats = None
    if counts is not None:
        repeats = as_sample_counts(on_host(as_array(unpack(counts))))
    elif kind is MATRIX and _are_long_columns(operands, options):
        operands, repeats = _condensed(operands)
    operands[GROUP], later = with_groups(operands[GROUP], options)
    samples = math.prod(operands[TARGETS].shape) if repeats is None else int(repeats.sum())
    if kind is SWEEP:
        operands, options = classes_of_sweep(operands, options, has_classes)
    elif not has_classes:
        operands, options = find_classes(operands, options, samples)
    spec = make_spec(kind, **{"store": "sparse", **options})
    warn_if_scores_are_unclear(spec, given.get("positive"))
    plain = resolve(spec, operands)
    if takes_one_score(spec):  # which has been warned of, and is settled from here on
        spec = changed(spec, by_alphabet=False)
    is_exact = kind is SWEEP and thresholds is None
    if is_exact and repeats is None and can_count_by_sorting(spec, plain):
        tally = counted_by_sorting(spec, plain)
        exact = changed(tally.spec, exact_for=tally.scored, store=options.get("store", "dense"))
        holder = Holder.of(tally.under(exact), framework, device)
        holder.is_placed = True
        return holder.copy(**later) if later else holder
    if kind is SWEEP:
        spec = changed(spec, thresholds=distinct_scores(plain[PREDS]) if is_exact else thresholds)
    spec = spec if "store" in options else with_fitting_store(spec, samples)
    if repeats is None:
        holder = Holder(spec, framework, device)
        holder.update(plain, ids)
    else:
        warn_of_misuse(spec, plain)
        holder = Holder.of(tally_of_rows(spec, plain, repeats, place_of), framework, device)
    if is_exact:
        with holder.reading(checked=False) as tally:
            later["exact_for"] = tally.scored
    holder = holder.copy(**later) if later else holder
    if kind is MATRIX and not has_classes:
        with holder.reading(checked=False) as tally:
            warn_of_found_classes(holder.options, tally.cells)
    return holder


def with_groups(group: Any, options: Options) -> tuple[Any, Options]:
    """Gives `options` any groups that must be found. Also returns what to change after counting."""
    finds_more = isinstance(options.get("groups"), str) and options["groups"] == "auto"
    if group is None or not (finds_more or options.get("groups") is None):
        return group, {}
    group, options["groups"] = find_labels(group, "groups")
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
        options[count], options["labels"] = find_tags(batch[PREDS], batch[TARGETS], axis)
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

"""A holder for data that is all at hand, whose classes and groups may have to be found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._accumulators.holder import Holder
from cmcore._accumulators.holders import empty_holder, holder_of
from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.batches import gather, plain_batch, resolve
from cmcore._containers.columns import Frame
from cmcore._containers.discovery import as_coded, find_classes, find_groups, holds_scores
from cmcore._containers.misuse import warn_of_misuse
from cmcore._containers.ragged import Reading
from cmcore._containers.unpack import as_array, unpack
from cmcore._counting.rows import as_sample_counts, condense, tally_of_rows
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import GROUP, MASK, PREDS, TARGETS, WEIGHTS
from cmcore._model.arguments import MAX_THRESHOLDS
from cmcore._model.arrays import HostArray
from cmcore._model.classes import parse_classes, warn_if_positive_is_unclear
from cmcore._model.labels import Label
from cmcore._model.presets import changed, matrix_spec, sweep_spec
from cmcore._model.spec import Spec
from cmcore._model.storage import MAX_CELLS

_SMALL_MATRIX, _WASTE = 2**24, 8  # a larger one is sparse if it has so many cells for each sample


def holder_from_data(
    batch: Sequence[Any], counts: Any, ids: Any, options: dict[str, Any]
) -> Holder:
    if ids is not None:
        options.setdefault("keep_samples", True)
    if counts is not None and options.get("keep_samples"):
        raise ValueError("rows with counts are not single samples, so they have no ids to keep")
    framework, device = options.pop("framework", None), options.pop("device", None)
    has_classes = options.get("num_classes") is not None or options.get("labels") is not None
    classes = None
    if has_classes:
        classes = parse_classes(
            options.pop("num_classes", None), options.get("labels"), "num_classes"
        )
        options |= {"num_classes": classes.size, "labels": classes.as_argument()}
    reading = Reading(
        None if classes is None else classes.size,
        options.get("class_axis"),
        bool(options.get("one_hot")),
    )
    operands = gather(batch, reading, classes)
    home = backend_for(operands[PREDS])
    if framework is None and device is None and home.name != "numpy":
        framework, device = home.name, home.arrays.place(operands[PREDS]).device
    options.setdefault("weighted", operands[WEIGHTS] is not None)

    repeats = None
    if counts is not None:
        repeats = as_sample_counts(on_host(as_array(unpack(counts))))
    elif not options.get("keep_samples") and _are_long_columns(operands, options):
        operands, repeats = _condensed(operands)
    if operands[GROUP] is not None and options.get("groups") is None:
        operands[GROUP], options["groups"] = find_groups(as_coded("group", operands[GROUP]))
    samples = math.prod(operands[TARGETS].shape) if repeats is None else int(repeats.sum())
    if not has_classes:
        operands, options = find_classes(operands, options, samples)

    spec = matrix_spec(**{"store": "sparse", **options})
    cells = math.prod(spec.shape)
    if "store" not in options and cells <= min(max(_SMALL_MATRIX, _WASTE * samples), MAX_CELLS):
        spec = matrix_spec(**options)
    if spec.cuts is not None and spec.positive is None:
        warn_if_positive_is_unclear(spec.classes)
    plain = resolve(spec, operands)
    if repeats is None:
        holder = empty_holder(spec, framework, device)
        holder.update(plain, ids)
        return holder
    warn_of_misuse(spec, plain)
    tally = tally_of_rows(spec, plain, repeats)
    return holder_of(tally, framework, device)


def sweep_from_data(
    batch: Sequence[Any], positive: Label | None, options: dict[str, Any]
) -> Holder:
    framework, device = options.pop("framework", None), options.pop("device", None)
    options.setdefault("weighted", batch[WEIGHTS] is not None)
    if options.get("multilabel"):
        if positive is not None:
            raise ValueError(
                "multilabel scores are about each label's presence; leave positive out"
            )
        spec = _multilabel_sweep(batch, options)
        plain = plain_batch(spec, batch)
    else:
        spec, plain = _sweep_of_classes(batch, positive, options)
    spec = changed(spec, thresholds=_distinct(plain[PREDS]))
    holder = Holder(spec, framework, device)
    holder.update(plain)
    with holder.reading(checked=False) as tally:
        return holder.copy(changed(spec, exact_for=tally.cells[0].sum()))


def _multilabel_sweep(batch: Sequence[Any], options: dict[str, Any]) -> Spec:
    given: dict[str, Any] = dict.fromkeys(("num_classes", "labels", "ignore_index", "class_axis"))
    given |= options
    if given["num_classes"] is None and given["labels"] is None:
        scores = unpack(batch[PREDS])
        shape, axis = as_array(scores).shape, given["class_axis"]
        if len(shape) < 2 or (len(shape) > 2 and axis is None):
            raise ValueError(f"scores of shape {tuple(shape)} need num_classes or class_axis")
        given["num_classes"] = shape[1 if axis is None else axis]
        named = [x for x in (unpack(batch[TARGETS]), scores) if isinstance(x, Frame) and x.names]
        given["labels"] = named[0].names if named else None
    return sweep_spec([0], **given)


def _sweep_of_classes(
    batch: Sequence[Any], positive: Label | None, options: dict[str, Any]
) -> tuple[Spec, Sequence[Any]]:
    one_hot, class_axis = options.pop("one_hot", False), options.pop("class_axis", None)
    operands = gather(batch, Reading(None, class_axis, one_hot), None)
    found = {"one_hot": one_hot, "class_axis": class_axis, "positive": positive}
    found |= {name: options.pop(name, None) for name in ("num_classes", "labels", "ignore_index")}
    has_classes = holds_scores(operands, found)
    if found["num_classes"] is None and found["labels"] is None:
        found["threshold"] = None if has_classes else 0
        operands, found = find_classes(operands, found, math.prod(operands[TARGETS].shape))
    classes = parse_classes(found["num_classes"], found["labels"], "num_classes")
    if classes.size != 2 and (positive is not None or not has_classes):
        raise ValueError(
            f"one score for each sample is about one of 2 classes, and the targets have "
            f"{classes.describe()}"
        )
    labels = classes.as_argument()
    if positive is not None and classes.position(found["positive"]) == 0:
        labels = (classes.values or classes.names or (0, 1))[::-1]
        if has_classes or (classes.values and classes.names):
            raise ValueError(
                "here the scores are about the second class; reorder the labels in place of "
                "giving positive"
            )

    size = classes.size if has_classes else None
    spec = sweep_spec(
        [0], size, labels, found["ignore_index"], class_axis, one_hot=one_hot, **options
    )
    return spec, resolve(spec, operands)


def _distinct(given: Any) -> list[float]:
    scores = np.asarray(on_host(given))
    cuts: Any = np.unique(scores[~np.isnan(scores)]).astype(np.float64)
    if cuts.size > MAX_THRESHOLDS:
        raise ValueError(
            f"{cuts.size:,} distinct scores are more than the limit of {MAX_THRESHOLDS:,}; "
            f'count with ThresholdSweep("auto")'
        )
    # Only a score of infinity reaches the largest float, and one of -infinity reaches nothing.
    return np.unique(np.minimum(cuts[cuts > -np.inf], np.finfo(np.float64).max)).tolist() or [0.0]


def _are_long_columns(operands: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether counting their codes first is quicker than looking for labels in every row."""
    if operands[MASK] is not None or operands[WEIGHTS] is not None or options.get("one_hot"):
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
    given = [
        (name, operands[i])
        for i, name in ((PREDS, "preds"), (TARGETS, "targets"), (GROUP, "group"))
    ]
    found = condense([as_coded(name, x) for name, x in given if x is not None])
    if found is None:
        return operands, None
    (preds, targets, *group), repeats = found
    return [preds, targets, None, None, group[0] if group else None], repeats

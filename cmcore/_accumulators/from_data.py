"""A holder for data that is all at hand, whose classes and groups may have to be found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cmcore._accumulators.holder import Holder
from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.batches import gather, resolve
from cmcore._containers.columns import Frame
from cmcore._containers.discovery import as_coded, find_classes, find_groups, holds_scores
from cmcore._containers.misuse import warn_of_misuse
from cmcore._containers.ragged import Reading
from cmcore._containers.unpack import as_array, unpack
from cmcore._counting.rows import as_sample_counts, condense, tally_of_rows
from cmcore._inputs.coded import Coded
from cmcore._inputs.shapes import GROUP, MASK, PREDS, TARGETS, WEIGHTS
from cmcore._model.arrays import HostArray
from cmcore._model.classes import parse_classes, warn_if_positive_is_unclear
from cmcore._model.presets import matrix_spec


def holder_from_data(batch: Sequence[Any], counts: Any, options: dict[str, Any]) -> Holder:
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
    elif _are_long_columns(operands, options):
        operands, repeats = _condensed(operands)
    if operands[GROUP] is not None and options.get("groups") is None:
        operands[GROUP], options["groups"] = find_groups(as_coded("group", operands[GROUP]))
    if not has_classes:
        samples = math.prod(operands[TARGETS].shape) if repeats is None else int(repeats.sum())
        operands, options = find_classes(operands, options, samples)

    spec = matrix_spec(**options)
    if spec.cuts is not None and spec.positive is None:
        warn_if_positive_is_unclear(spec.classes)
    plain = resolve(spec, operands)
    if repeats is None:
        holder = Holder(spec, framework, device)
        holder.update(plain)
        return holder
    warn_of_misuse(spec, plain)
    tally = tally_of_rows(spec, plain, repeats)
    return Holder.of_tally(tally, framework or "numpy", device, is_placed=framework is not None)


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

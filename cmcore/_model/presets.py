"""From a constructor's arguments to a spec: the options of all kinds, and each one's own."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from cmcore._model.arguments import (
    groups_argument,
    ignore_argument,
    parse_cuts,
    parse_groups,
    parse_ignore,
    parse_positive,
    parse_thresholds,
)
from cmcore._model.classes import Classes, parse_classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import BOXES, INNER_OPTIONS, KINDS, MATRIX, Kind
from cmcore._model.messages import advice
from cmcore._model.options import UnsaidNumber, as_count, check_choice, check_options
from cmcore._model.score_types import score_fields
from cmcore._model.span_tags import PREFIXES, check_are_types, types_among
from cmcore._model.spec import MAPPINGS, FoundGroups, Spec

BINARY = Classes(2)

_CHOICES: dict[str, tuple[object, ...]] = {
    "rows": ("pred", "true"),
    "on_invalid": ("raise", "skip"),
    "box_format": ("xyxy", "xywh", "cxcywh"),
    "scheme": tuple(PREFIXES),
    "score_type": (None, "probability", "logit", "raw"),
    "one_hot": (None, False, True),
    **dict.fromkeys(("weighted", "keep_samples", "multilabel"), (False, True)),
}
_SHARED = ("class_axis", "weighted", "on_invalid", "rows", "store", "keep_samples")

Options: TypeAlias = dict[str, Any]


def make_spec(kind: Kind, /, **given: Any) -> Spec:
    check_options(kind.name, given, kind.defaults)
    options = {**kind.defaults, **given}
    for name, choices in _CHOICES.items():
        if name in options:
            check_choice(name, options[name], choices)
    stores = ("dense", "classwise", "sparse") if "catch_all" in options else ("dense", "sparse")
    check_choice("store", options["store"], stores)
    if options["keep_samples"] and options.get("weighted"):
        raise ValueError(
            "keep_samples=True keeps no weights; count a second matrix with weighted=True"
        )
    fields = _OWN_FIELDS[kind.name](options)
    fields["groups"] = parse_groups(options["groups"])
    options["groups"] = groups_argument(fields["groups"], options["groups"])
    if kind.origin != "matches":  # whose matcher does the ignoring
        fields["ignore"] = parse_ignore(options["ignore_index"], fields["classes"])
        options["ignore_index"] = ignore_argument(fields["ignore"])
    if options.get("is_found"):
        fields["reported"] = replace(fields["reported"], is_found=True)
    fields["one_hot"] = bool(options.get("one_hot"))
    if options.get("class_axis") is not None:
        options["class_axis"] = as_count(options["class_axis"], "class_axis", least=-64)
    return Spec(kind, options, **fields, **{n: options[n] for n in _SHARED if n in options})


def matrix_spec(num_classes: int | None = None, labels: Any = None, **options: Any) -> Spec:
    return make_spec(MATRIX, num_classes=num_classes, labels=labels, **options)


def check_known(kind: Kind, given: Options, call: str, taken: tuple[str, ...] = ()) -> None:
    """`taken` are options that the call sets itself."""
    check_options(call, given, [x for x in kind.defaults if x not in (*taken, *INNER_OPTIONS)])


def changed(spec: Spec, **changes: Any) -> Spec:
    return make_spec(spec.kind, **{**spec.arguments, **changes})


def with_every_cell(spec: Spec) -> Spec:
    """Under which a code says both a sample's prediction and its target."""
    return changed(spec, store="sparse") if spec.is_classwise else spec


def spec_from_text(text: str) -> Spec:
    arguments = dict(json.loads(text))
    if "ignore_index" in arguments:
        ignored = arguments["ignore_index"]
        arguments["ignore_index"] = [math.nan if v is None else v for v in ignored]
    for name in MAPPINGS:
        if isinstance(stored := arguments.get(name), dict) and "found" in stored:
            arguments[name] = FoundGroups(stored["found"])
        elif isinstance(stored, dict):
            arguments[name] = dict(zip(stored["values"], stored["names"], strict=True))
    return stored_spec(arguments.pop("kind"), arguments)


def stored_spec(kind_name: str, arguments: Options) -> Spec:
    """From arguments as any release has stored them."""
    kind, arguments = KINDS[kind_name], dict(arguments)
    if "one_hot" in arguments:
        arguments["one_hot"] = (
            False if arguments["one_hot"] == "never" else arguments["one_hot"] or None
        )
    if kind is BOXES and "max_detections" not in arguments:
        arguments |= {"max_detections": None, "ranked_from": arguments["min_score"]}
    if arguments.get("exact_for") is not None:
        arguments.setdefault("thresholds_are_scores", True)
    return make_spec(kind, **arguments)


# Each of these gives its kind's own options their plain form, and returns the spec's own fields.


def _classes(options: Options, count: str = "num_classes") -> Classes:
    classes = parse_classes(options[count], options["labels"], count)
    options[count], options["labels"] = classes.size, classes.as_argument()
    return classes


def _matrix(options: Options) -> Options:
    classes, cuts, catch_all = _classes(options), None, options["catch_all"]
    if options["threshold"] is not None:
        cuts = parse_cuts(options["threshold"], "threshold")
        if classes.size == 1 and classes.as_argument() is None:
            raise ValueError("one output channel decides between 2 classes, so give num_classes=2")
        if classes.size != 2 or len(cuts) != 1:
            cure = "see MultilabelConfusionMatrix and ThresholdSweep"
            raise InputError(
                f"threshold is one number, for exactly 2 classes, and there are {classes.size}"
                + (f": {classes.describe()}" if classes.as_argument() else "")
                + (
                    advice("; name both with {}", "labels=[...]")
                    if classes.size == 1
                    else f"; {cure}"
                )
            )
        options["threshold"] = cuts[0]
    if catch_all is not None and not isinstance(catch_all, str):
        raise TypeError(f"catch_all is the name of a last class, not {catch_all!r}")
    positive = parse_positive(options["positive"], classes)
    options["positive"] = None if positive is None else classes.value(positive)
    reported = classes if catch_all is None else classes.with_extra(catch_all)
    own = {"classes": classes, "reported": reported, "positive": positive}
    return {**own, **score_fields(cuts, options)}


def _multilabel(options: Options) -> Options:
    tags, given = _classes(options, "num_labels"), options["threshold"]
    cuts = options["threshold"] = None if given is None else parse_cuts(given, "threshold")
    if cuts is not None and len(cuts) not in (1, tags.size):
        raise ValueError(f"give one threshold or {tags.size}, not {len(cuts)}")
    return {"classes": BINARY, "reported": tags, "asks": "labels", **score_fields(cuts, options)}


def _sweep(options: Options) -> Options:
    is_multilabel, has_count = options["multilabel"], options["num_classes"] is not None
    if not (is_multilabel or has_count) and options["labels"] is None:
        options["num_classes"] = 2
    named = _classes(options)
    if named.size < 2 and not is_multilabel:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")
    if is_multilabel and options["one_hot"]:
        raise ValueError("multilabel targets hold 0 or 1 for each label already; leave one_hot out")
    is_binary = named.size == 2 and (not has_count or options["positive"] is not None)
    asks = "labels" if is_multilabel else None if is_binary else "classes"
    options["num_classes"] = None if asks is None else named.size
    score_type = options["score_type"] or ("probability" if asks == "classes" else "raw")
    cuts = options["thresholds"] = parse_thresholds(options["thresholds"], score_type != "raw")
    are_scores = options["thresholds_are_scores"]
    if score_type == "logit" and not are_scores and not 0 <= cuts[0] <= cuts[-1] <= 1:
        raise ValueError('with score_type="logit", thresholds are probabilities from 0 to 1')
    if options["exact_for"] is not None:
        options["exact_for"] = float(options["exact_for"])
    if asks and options["positive"] is not None:
        raise ValueError(f"these scores are about each of the {asks}; leave positive out")
    positive = parse_positive(options["positive"], named)
    options["positive"] = None if positive is None else named.value(positive)
    if positive == 0:  # scores are about the second class
        values = named.value(1), named.value(0)
        named = Classes(2, None if values == (0, 1) else values, named.names and named.names[::-1])
    classes = BINARY if is_multilabel else named
    scores = score_fields(cuts, options, are_exclusive=asks == "classes")
    return {"classes": classes, "reported": named, "asks": asks, **scores}


def _top_k(options: Options) -> Options:
    classes = _classes(options)
    most = classes.size if isinstance(options["k"], UnsaidNumber) else math.inf
    k = options["k"] = int(min(as_count(options["k"], "k"), most))
    if k > classes.size:
        raise ValueError(f"k is {k}, but there are only {classes.size} classes; give a smaller k")
    return {"classes": classes, "reported": classes, "most_rank": k}


def _boxes(options: Options) -> Options:
    for name in ("iou", "min_score"):
        if options[name] is not None:  # which they are for a matrix that was counted elsewhere
            options[name], *others = parse_cuts(options[name], name)
            if others:
                raise ValueError(f"{name} must be one number")
    if options["iou"] is not None and not 0 < options["iou"] <= 1:
        raise ValueError(f"iou must be one number above 0 and at most 1, not {options['iou']!r}")
    if options["max_detections"] is not None:
        options["max_detections"] = as_count(options["max_detections"], "max_detections")
    return _of_matches(_classes(options))


def _spans(options: Options) -> Options:
    labels, tags = options["labels"], options["tags"]
    known = None if tags is None else parse_classes(None, tags, "tags", "tags")
    if known is not None and known.names is None:
        raise TypeError("tags must give a text such as 'B-PER' for each id")
    if labels is None and known is None:
        raise ValueError("give labels, the types of span such as ['PER', 'LOC'], or tags=id2label")
    if labels is None and known is not None and not (labels := types_among(known.labels())):
        raise ValueError(
            f"none of the tags {known.describe()} has a prefix and a type, as 'B-PER' has"
        )
    classes = parse_classes(None, labels, "labels")
    check_are_types(classes)
    options["labels"], options["tags"] = classes.as_argument(), known and known.as_argument()
    options["ignore_index"] = ignore_argument(parse_ignore(options["ignore_index"], Classes(0)))
    return _of_matches(classes)


def _of_matches(classes: Classes) -> Options:
    """What is counted are a matcher's pairs, which are positions among the reported classes."""
    name = "background"
    while name in (classes.names or ()):
        name = "unmatched" if name == "background" else f"({name})"
    reported = classes.with_extra(name)
    return {"classes": Classes(reported.size), "reported": reported}


_OWN_FIELDS: dict[str, Callable[[Options], Options]] = {
    "matrix": _matrix,
    "multilabel": _multilabel,
    "sweep": _sweep,
    "top-k": _top_k,
    "hits": _matrix,
    "boxes": _boxes,
    "spans": _spans,
}

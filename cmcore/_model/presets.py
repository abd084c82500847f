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
from cmcore._model.kinds import KINDS, MATRIX, Kind
from cmcore._model.messages import advice
from cmcore._model.options import UnsaidNumber, as_count, check_choice, check_options
from cmcore._model.span_tags import PREFIXES, check_are_types, types_among
from cmcore._model.spec import MAPPINGS, FoundGroups, Spec

BINARY = Classes(2)

_CHOICES: dict[str, tuple[object, ...]] = {
    "rows": ("pred", "true"),
    "on_invalid": ("raise", "skip"),
    "box_format": ("xyxy", "xywh", "cxcywh"),
    "scheme": tuple(PREFIXES),
    **dict.fromkeys(("one_hot", "weighted", "keep_samples", "multilabel"), (False, True)),
}
_SHARED = ("class_axis", "one_hot", "weighted", "on_invalid", "rows", "store", "keep_samples")

Options: TypeAlias = dict[str, Any]


def make_spec(kind: Kind, /, by_alphabet: bool = False, **given: Any) -> Spec:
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
    if by_alphabet:
        fields["reported"] = replace(fields["reported"], by_alphabet=True)
    if options.get("class_axis") is not None:
        options["class_axis"] = as_count(options["class_axis"], "class_axis", least=-64)
    return Spec(kind, options, **fields, **{n: options[n] for n in _SHARED if n in options})


def matrix_spec(num_classes: int | None = None, labels: Any = None, **options: Any) -> Spec:
    return make_spec(MATRIX, num_classes=num_classes, labels=labels, **options)


def check_known(kind: Kind, given: Options, call: str, taken: tuple[str, ...] = ()) -> None:
    """`taken` are options that the call sets itself."""
    check_options(call, given, [x for x in kind.defaults if x not in (*taken, "exact_for")])


def changed(spec: Spec, **changes: Any) -> Spec:
    by_alphabet = changes.pop("by_alphabet", spec.reported.by_alphabet and "labels" not in changes)
    new = make_spec(spec.kind, by_alphabet, **{**spec.arguments, **changes})
    if "labels" not in changes and "_said" in vars(spec.reported):  # it need not be said again
        vars(new.reported)["_said"] = set(vars(spec.reported)["_said"])
    return new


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
    return make_spec(KINDS[arguments.pop("kind")], **arguments)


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
    return {"classes": classes, "reported": reported, "cuts": cuts, "positive": positive}


def _multilabel(options: Options) -> Options:
    tags, given = _classes(options, "num_labels"), options["threshold"]
    cuts = options["threshold"] = None if given is None else parse_cuts(given, "threshold")
    if cuts is not None and len(cuts) not in (1, tags.size):
        raise ValueError(f"give one threshold or {tags.size}, not {len(cuts)}")
    return {"classes": BINARY, "reported": tags, "asks": "labels", "cuts": cuts}


def _sweep(options: Options) -> Options:
    is_multilabel, has_count = options["multilabel"], options["num_classes"] is not None
    if not (is_multilabel or has_count) and options["labels"] is None:
        options["num_classes"] = 2
    named = _classes(options)
    if named.size < 2 and not is_multilabel:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")
    if is_multilabel and options["one_hot"]:
        raise ValueError("multilabel targets hold 0 or 1 for each label already; leave one_hot out")
    asks = "labels" if is_multilabel else "classes" if has_count or named.size > 2 else None
    options["num_classes"] = None if asks is None else named.size
    cuts = options["thresholds"] = parse_thresholds(options["thresholds"])
    if options["exact_for"] is not None:
        options["exact_for"] = float(options["exact_for"])
    if asks and options["positive"] is not None:
        raise ValueError(f"these scores are about each of the {asks}; leave positive out")
    is_turned = parse_positive(options["positive"], named) == 0
    options["positive"] = named.value(0) if is_turned else None
    if is_turned:  # scores are about the second class
        values = named.value(1), named.value(0)
        named = Classes(2, None if values == (0, 1) else values, named.names and named.names[::-1])
    classes = BINARY if is_multilabel else named
    return {"classes": classes, "reported": named, "asks": asks, "cuts": cuts}


def _top_k(options: Options) -> Options:
    classes = _classes(options)
    most = classes.size if isinstance(options["k"], UnsaidNumber) else math.inf
    k = options["k"] = int(min(as_count(options["k"], "k"), most))
    if k > classes.size:
        raise ValueError(f"k is {k}, but there are only {classes.size} classes; give a smaller k")
    return {"classes": classes, "reported": classes, "most_rank": k}


def _boxes(options: Options) -> Options:
    classes, cuts = _classes(options), parse_cuts(options["iou"], "iou")
    if len(cuts) > 1 or not 0 < cuts[0] <= 1:
        raise ValueError(f"iou must be one number above 0 and at most 1, not {options['iou']!r}")
    least, *others = parse_cuts(options["min_score"], "min_score")
    if others:
        raise ValueError("min_score must be one number")
    options["iou"], options["min_score"] = cuts[0], least
    return _of_matches(classes)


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

"""The kinds of count. Each preset checks a constructor's arguments, and picks axes and storage."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from cmcore._model.arguments import (
    IgnoreIndex,
    Thresholds,
    groups_argument,
    ignore_argument,
    parse_axis,
    parse_cuts,
    parse_groups,
    parse_ignore,
    parse_positive,
    parse_thresholds,
)
from cmcore._model.axes import (
    Axes,
    GroupAxis,
    LabelAxis,
    OneVsRestAxis,
    PredictedAxis,
    RankAxis,
    ThresholdAxis,
    TrueAxis,
)
from cmcore._model.classes import Classes, Labels, parse_classes
from cmcore._model.labels import Label
from cmcore._model.options import (
    BoxFormat,
    OnInvalid,
    Rows,
    Scheme,
    Store,
    as_count,
    check_choice,
)
from cmcore._model.spec import MAPPINGS, NOTHING_IGNORED, Spec
from cmcore._model.storage import DENSE, STORAGES, Storage
from cmcore._model.tags import PREFIXES, check_are_types, types_among

BINARY = Classes(2)
BACKGROUND = "background"


class MatrixOptions(TypedDict, total=False):
    """The keyword options of `ConfusionMatrix`, besides `rows` and where its counts live."""

    ignore_index: IgnoreIndex
    class_axis: int | None
    threshold: float | None
    one_hot: bool
    weighted: bool
    on_invalid: OnInvalid
    groups: int | Labels | None
    store: Store
    positive: Label | None
    catch_all: str | None
    keep_samples: bool


class MatrixOptionsWithRows(MatrixOptions, total=False):
    rows: Rows


def matrix_spec(
    num_classes: int | None = None,
    labels: Labels | None = None,
    *,
    rows: Rows = "pred",
    ignore_index: IgnoreIndex = None,
    class_axis: int | None = None,
    threshold: float | None = None,
    one_hot: bool = False,
    weighted: bool = False,
    on_invalid: OnInvalid = "raise",
    groups: int | Labels | None = None,
    store: Store = "dense",
    positive: Label | None = None,
    catch_all: str | None = None,
    keep_samples: bool = False,
) -> Spec:
    check_choice("store", store, tuple(STORAGES))
    check_choice("keep_samples", keep_samples, (False, True))
    if keep_samples and weighted:
        raise ValueError(
            "keep_samples=True keeps no weights; count a second matrix with weighted=True"
        )
    classes = parse_classes(num_classes, labels, "num_classes")
    cuts = None if threshold is None else parse_cuts(threshold, "threshold")
    if cuts is not None and (classes.size != 2 or len(cuts) != 1):
        raise ValueError(
            f"threshold is one number, for exactly 2 classes, and there are {classes.size}; "
            "see MultilabelConfusionMatrix and ThresholdSweep"
        )
    if catch_all is not None and not isinstance(catch_all, str):
        raise TypeError(f"catch_all is the name of a last class, not {catch_all!r}")
    named, favoured = parse_groups(groups), parse_positive(positive, classes)
    reported = classes if catch_all is None else classes.with_extra(catch_all)
    own = {
        "num_classes": classes.size,
        "labels": classes.as_argument(),
        "threshold": None if cuts is None else cuts[0],
        "groups": groups_argument(named),
        "store": store,
        "catch_all": catch_all,
        "keep_samples": keep_samples,
    }
    lead = None if named is None else GroupAxis(named)
    axes = Axes(lead, PredictedAxis(reported, cuts), TrueAxis(reported))
    rules: dict[str, Any] = {"rows": rows, "one_hot": one_hot, "positive": favoured}
    rules |= {"weighted": weighted, "on_invalid": on_invalid}
    return _spec("matrix", own, axes, classes, STORAGES[store], ignore_index, class_axis, **rules)


def multilabel_spec(
    num_labels: int | None,
    labels: Labels | None,
    threshold: float | Iterable[float] | None,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    *,
    rows: Rows = "pred",
    weighted: bool = False,
    on_invalid: OnInvalid = "raise",
) -> Spec:
    tags = parse_classes(num_labels, labels, "num_labels")
    cuts = None if threshold is None else parse_cuts(threshold, "threshold")
    if cuts is not None and len(cuts) not in (1, tags.size):
        raise ValueError(f"give one threshold or {tags.size}, not {len(cuts)}")
    own = {"num_labels": tags.size, "labels": tags.as_argument(), "threshold": cuts}
    axes = Axes(LabelAxis(tags), PredictedAxis(BINARY, cuts), TrueAxis(BINARY))
    rules = {"rows": rows, "weighted": weighted, "on_invalid": on_invalid}
    return _spec("multilabel", own, axes, BINARY, DENSE, ignore_index, class_axis, **rules)


def sweep_spec(
    thresholds: Thresholds,
    num_classes: int | None,
    labels: Labels | None,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    *,
    one_hot: bool = False,
    weighted: bool = False,
    on_invalid: OnInvalid = "raise",
    exact_for: float | None = None,  # the total of the data whose own scores are the thresholds
    multilabel: bool = False,
) -> Spec:
    check_choice("multilabel", multilabel, (False, True))
    if num_classes is None and labels is None and not multilabel:
        classes = BINARY
    else:
        classes = parse_classes(num_classes, labels, "num_classes")
    if classes.size < 2 and not multilabel:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")
    if multilabel and one_hot:
        raise ValueError("multilabel targets hold 0 or 1 for each label already; leave one_hot out")
    is_binary = num_classes is None and classes.size == 2 and not multilabel
    cuts = parse_thresholds(thresholds)
    own = {
        "num_classes": None if is_binary else classes.size,
        "labels": classes.as_argument(),
        "thresholds": cuts,
        "exact_for": None if exact_for is None else float(exact_for),
        "multilabel": multilabel,
    }
    if multilabel:
        axes, classes = Axes(LabelAxis(classes), ThresholdAxis(cuts), TrueAxis(BINARY)), BINARY
    elif is_binary:
        axes = Axes(None, ThresholdAxis(cuts), TrueAxis(classes))
    else:
        axes = Axes(OneVsRestAxis(classes), ThresholdAxis(cuts), TrueAxis(BINARY))
    rules = {"one_hot": one_hot, "weighted": weighted, "on_invalid": on_invalid}
    return _spec("sweep", own, axes, classes, DENSE, ignore_index, class_axis, **rules)


def top_k_spec(
    num_classes: int | None,
    k: int,
    labels: Labels | None,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    groups: int | Labels | None,
    *,
    one_hot: bool = False,
    weighted: bool = False,
    on_invalid: OnInvalid = "raise",
) -> Spec:
    classes, named = parse_classes(num_classes, labels, "num_classes"), parse_groups(groups)
    if (k := as_count(k, "k")) > classes.size:
        raise ValueError(f"k is {k}, but there are only {classes.size} classes; give a smaller k")
    own = {"num_classes": classes.size, "k": k, "labels": classes.as_argument()}
    own["groups"] = groups_argument(named)
    axes = Axes(None if named is None else GroupAxis(named), RankAxis(k), TrueAxis(classes))
    rules = {"one_hot": one_hot, "weighted": weighted, "on_invalid": on_invalid}
    return _spec("top-k", own, axes, classes, DENSE, ignore_index, class_axis, **rules)


def boxes_spec(
    num_classes: int | None,
    labels: Labels | None,
    iou: float,
    min_score: float,
    box_format: BoxFormat,
    **options: Any,
) -> Spec:
    check_choice("box_format", box_format, ("xyxy", "xywh", "cxcywh"))
    classes, cuts = parse_classes(num_classes, labels, "num_classes"), parse_cuts(iou, "iou")
    if len(cuts) > 1 or not 0 < cuts[0] <= 1:
        raise ValueError(f"iou must be one number above 0 and at most 1, not {iou!r}")
    least, *others = parse_cuts(min_score, "min_score")
    if others:
        raise ValueError("min_score must be one number")
    own = {"num_classes": classes.size, "iou": cuts[0], "min_score": least}
    return _matched_spec("boxes", own | {"box_format": box_format}, classes, **options)


def spans_spec(
    labels: Labels | None,
    scheme: Scheme,
    tags: Labels | None,
    ignore_index: IgnoreIndex,
    **options: Any,
) -> Spec:
    check_choice("scheme", scheme, tuple(PREFIXES))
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
    ignore = parse_ignore(ignore_index, Classes(0))
    own = {
        "scheme": scheme,
        "tags": known and known.as_argument(),
        "ignore_index": ignore_argument(ignore),
    }
    return _matched_spec("spans", own, classes, **options)


def _matched_spec(
    kind: str,
    own_arguments: dict[str, Any],
    classes: Classes,
    *,
    rows: Rows = "pred",
    on_invalid: OnInvalid = "raise",
    groups: int | Labels | None = None,
    store: Store = "dense",
) -> Spec:
    """What it counts are a matcher's pairs, which are positions among the reported classes."""
    check_choice("store", store, ("dense", "sparse"))
    reported, named = classes.with_extra(BACKGROUND), parse_groups(groups)
    rules: dict[str, Any] = {"rows": rows, "on_invalid": on_invalid}
    arguments = own_arguments | rules | {"labels": classes.as_argument(), "store": store}
    arguments["groups"] = groups_argument(named)
    lead = None if named is None else GroupAxis(named)
    axes = Axes(lead, PredictedAxis(reported), TrueAxis(reported))
    positions = Classes(reported.size)
    return Spec(kind, arguments, axes, positions, STORAGES[store], NOTHING_IGNORED, **rules)


PRESETS: dict[str, Callable[..., Spec]] = {
    "matrix": matrix_spec,
    "multilabel": multilabel_spec,
    "sweep": sweep_spec,
    "top-k": top_k_spec,
    "boxes": boxes_spec,
    "spans": spans_spec,
}


def changed(spec: Spec, **changes: Any) -> Spec:
    for name in changes.keys() - spec.arguments.keys():
        raise TypeError(f"unknown option {name!r}")
    return PRESETS[spec.kind](**{**spec.arguments, **changes})


def spec_from_text(text: str) -> Spec:
    arguments = dict(json.loads(text))
    if "ignore_index" in arguments:
        ignored = arguments["ignore_index"]
        arguments["ignore_index"] = [math.nan if v is None else v for v in ignored]
    for name in MAPPINGS:
        if isinstance(mapping := arguments.get(name), dict):
            arguments[name] = dict(zip(mapping["values"], mapping["names"], strict=True))
    return PRESETS[arguments.pop("kind")](**arguments)


def _spec(
    kind: str,
    own_arguments: dict[str, Any],
    axes: Axes,
    classes: Classes,
    storage: Storage,
    ignore_index: IgnoreIndex,
    class_axis: int | None,
    **rules: Any,
) -> Spec:
    ignore, rules["class_axis"] = parse_ignore(ignore_index, classes), parse_axis(class_axis)
    arguments = {**own_arguments, **rules, "ignore_index": ignore_argument(ignore)}
    if rules.get("positive") is not None:
        arguments["positive"] = classes.value(rules["positive"])
    return Spec(kind, arguments, axes, classes, storage, ignore=ignore, **rules)

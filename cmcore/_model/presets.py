"""The kinds of count. Each preset checks a constructor's arguments, and picks axes and storage."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias, TypedDict

from cmcore._model.axes import (
    Axes,
    GroupAxis,
    LabelAxis,
    OneVsRestAxis,
    PredictedAxis,
    ThresholdAxis,
    TrueAxis,
)
from cmcore._model.classes import Classes, Labels, parse_classes
from cmcore._model.grid import cuts_for_any_scale
from cmcore._model.labels import Label, as_label, is_missing
from cmcore._model.options import OnInvalid, Rows, Store, as_count, check_choice, one_or_several
from cmcore._model.spec import NOTHING_IGNORED, Ignore, Spec
from cmcore._model.storage import DENSE, STORAGES, Storage

IgnoreIndex: TypeAlias = Label | Iterable[Label | None] | None
Thresholds: TypeAlias = int | Iterable[float] | Literal["auto"]

MAX_THRESHOLDS = 2**22
BINARY = Classes(2)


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
    cuts = None if threshold is None else _parse_cuts(threshold, "threshold")
    if cuts is not None and (classes.size != 2 or len(cuts) != 1):
        raise ValueError(
            f"threshold is one number, for exactly 2 classes, and there are {classes.size}; "
            "see MultilabelConfusionMatrix and ThresholdSweep"
        )
    if catch_all is not None and not isinstance(catch_all, str):
        raise TypeError(f"catch_all is the name of a last class, not {catch_all!r}")
    named, favoured = _parse_groups(groups), _parse_positive(positive, classes)
    reported = classes if catch_all is None else classes.with_extra(catch_all)
    own = {
        "num_classes": classes.size,
        "labels": classes.as_argument(),
        "threshold": None if cuts is None else cuts[0],
        "groups": None if named is None else named.as_argument() or named.size,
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
    cuts = None if threshold is None else _parse_cuts(threshold, "threshold")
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
) -> Spec:
    if num_classes is None and labels is None:
        classes = BINARY
    else:
        classes = parse_classes(num_classes, labels, "num_classes")
    if classes.size < 2:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")
    is_binary = num_classes is None and classes.size == 2
    cuts = _parse_thresholds(thresholds)
    own = {
        "num_classes": None if is_binary else classes.size,
        "labels": classes.as_argument(),
        "thresholds": cuts,
        "exact_for": None if exact_for is None else float(exact_for),
    }
    if is_binary:
        axes = Axes(None, ThresholdAxis(cuts), TrueAxis(classes))
    else:
        axes = Axes(OneVsRestAxis(classes), ThresholdAxis(cuts), TrueAxis(BINARY))
    rules = {"one_hot": one_hot, "weighted": weighted, "on_invalid": on_invalid}
    return _spec("sweep", own, axes, classes, DENSE, ignore_index, class_axis, **rules)


PRESETS: dict[str, Callable[..., Spec]] = {
    "matrix": matrix_spec,
    "multilabel": multilabel_spec,
    "sweep": sweep_spec,
}


def changed(spec: Spec, **changes: Any) -> Spec:
    for name in changes.keys() - spec.arguments.keys():
        raise TypeError(f"unknown option {name!r}")
    return PRESETS[spec.kind](**{**spec.arguments, **changes})


def spec_from_text(text: str) -> Spec:
    arguments = dict(json.loads(text))
    arguments["ignore_index"] = [math.nan if v is None else v for v in arguments["ignore_index"]]
    for name in ("labels", "groups"):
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
    ignore, rules["class_axis"] = _parse_ignore(ignore_index, classes), _parse_axis(class_axis)
    ignored = [*ignore.values, *ignore.reals, *ignore.names]
    if ignore.nan:
        ignored.append(math.nan)
    arguments = {**own_arguments, **rules, "ignore_index": ignored}
    if rules.get("positive") is not None:
        arguments["positive"] = classes.value(rules["positive"])
    return Spec(kind, arguments, axes, classes, storage, ignore=ignore, **rules)


def _parse_thresholds(thresholds: Thresholds) -> tuple[float, ...]:
    if isinstance(thresholds, str):
        check_choice("thresholds", thresholds, ("auto",))
        return cuts_for_any_scale()
    is_count = not isinstance(thresholds, Iterable)
    cuts = () if is_count else tuple(sorted(_parse_cuts(thresholds, "thresholds")))
    count = as_count(thresholds, "thresholds", least=2) if is_count else len(cuts)
    if count > MAX_THRESHOLDS:
        raise ValueError(f"{count:,} thresholds are more than the limit of {MAX_THRESHOLDS:,}")
    if len(set(cuts)) < len(cuts):
        raise ValueError("thresholds holds a value more than once")
    return cuts or tuple(step / (count - 1) for step in range(count))


def _parse_positive(positive: Label | None, classes: Classes) -> int | None:
    if positive is None:
        return None
    if classes.size != 2:
        raise ValueError(
            f"positive names one of 2 classes, and there are {classes.size}; see one_vs_rest"
        )
    return classes.position(positive)


def _parse_groups(groups: Any) -> Classes | None:
    if groups is None:
        return None
    if isinstance(groups, Iterable):
        return parse_classes(None, groups, "groups", "groups")
    return Classes(as_count(groups, "groups"))


def _parse_axis(class_axis: int | None) -> int | None:
    return None if class_axis is None else as_count(class_axis, "class_axis", least=-64)


def _parse_cuts(given: Any, what: str) -> tuple[float, ...]:
    entries = one_or_several(given)
    if any(isinstance(entry, (str, bytes)) or not hasattr(entry, "__float__") for entry in entries):
        raise TypeError(f"{what} must hold numbers, not {given!r}")
    cuts = tuple(float(entry) for entry in entries)
    if not cuts or not all(math.isfinite(cut) for cut in cuts):
        raise ValueError(f"{what} must hold one or more finite numbers")
    return cuts


def _parse_ignore(given: IgnoreIndex, classes: Classes) -> Ignore:
    if given is None:
        return NOTHING_IGNORED
    entries = one_or_several(given)
    labels = [as_label(entry, "ignore_index") for entry in entries if not is_missing(entry)]
    numbers, names = set(), set()
    for label in labels:
        if not isinstance(label, str):
            numbers.add(label)
        elif (position := classes.find(label)) is None:
            names.add(label)
        else:
            numbers.add(classes.value(position))
    values = sorted(number for number in numbers if isinstance(number, int))
    if any(not -(2**63) <= value < 2**64 for value in values):
        raise ValueError("ignore_index must fit in a 64-bit integer")
    reals = tuple(sorted(numbers.difference(values)))
    return Ignore(tuple(values), tuple(sorted(names)), len(labels) < len(entries), reals)

"""The one rule for which counts may be combined, whether by `+`, `merge` or `all_reduce`.

Their cells must mean the same. How they are stored, and how batches were read (layout, decision
thresholds, class axis, ignored values outside the classes), does not matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cmcore._model.auto_thresholds import are_auto
from cmcore._model.classes import Classes
from cmcore._model.presets import changed
from cmcore._model.spec import Spec

_RULES = {"iou": "IoU thresholds", "min_score": "min_score", "scheme": "schemes"}
# What may differ between counts that are compared, and not added.
OWN_SETTINGS = ("keep_samples", "min_score", "max_detections")
_FORMER_GRIDS = (200, 7935)  # how many thresholds the default and "auto" had up to version 3


class Traits(NamedTuple):
    """What a sum takes from any of its parts. The rest it takes from the first."""

    is_weighted: bool
    skips: bool
    is_classwise: bool

    @classmethod
    def of(cls, spec: Spec) -> Traits:
        return cls(spec.weighted, spec.on_invalid == "skip", spec.is_classwise)


def meaning(spec: Spec) -> dict[str, object]:
    """All that must agree, under the words that an error has for it."""
    ranking = spec.arguments.get("max_detections"), spec.arguments.get("ranked_from")
    return {
        "kinds": spec.kind.name,
        "classes": spec.reported,
        "groups": spec.groups,
        "labels": spec.is_multilabel,
        "classes taken against the rest": spec.asks == "classes",
        "score_type": ("logit" if spec.has_logits else "not logit") if spec.is_sweep else None,
        "thresholds": spec.arguments.get("thresholds"),
        "ranks": spec.most_rank,
        "ignored classes": spec.ignored_positions,
        "keep_samples": spec.keep_samples,
        "max_detections": ranking if spec.keep_samples else None,
        **{_RULES[name]: spec.arguments[name] for name in spec.kind.must_agree},
    }


def first_difference(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> str | None:
    if a is b:
        return None
    mine, theirs = meaning(a), meaning(b)
    for topic, x in mine.items():
        if topic not in apart_from and x != (y := theirs.get(topic)):
            if isinstance(x, Classes) and isinstance(y, Classes):
                x, y = x.describe(), y.describe()
            return f"{topic} ({x} and {y})" if isinstance(x, (str, float)) else topic
    return None


def check_combinable(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> None:
    if difference := first_difference(a, b, apart_from):
        raise ValueError(f"these counts cannot be combined: they have different {difference}")


def spec_for_loading(spec: Spec, stored: Spec) -> Spec:
    """`spec`, with those settings of stored counts that must come along with them.

    Counts that were made with an earlier release's defaults keep those, in place of today's.
    """
    if stored.kind is not spec.kind:
        return spec
    taken = []
    if spec.is_sweep:
        taken.append("exact_for")
        if are_auto(spec.cuts) and len(stored.cuts or ()) in _FORMER_GRIDS:
            taken += ["thresholds", "thresholds_are_scores"]
    elif stored.arguments.get("ranked_from") is not None:
        usual = spec.kind.defaults
        taken = [x for x in ("min_score", "max_detections") if spec.arguments[x] == usual[x]]
        taken.append("ranked_from")
    changes = {x: stored.arguments[x] for x in taken if stored.arguments[x] != spec.arguments[x]}
    return changed(spec, **changes) if changes else spec


def spec_of_sum(first: Spec, parts: Sequence[Traits]) -> Spec:
    """So that skipping hides nothing, the caller checks first those parts that would raise."""
    own, whole = Traits.of(first), Traits(*map(any, zip(*parts, strict=True)))
    changes = {"weighted": True, "on_invalid": "skip", "store": "classwise"}.items()
    needed = {n: x for (n, x), has, needs in zip(changes, own, whole, strict=True) if needs > has}
    return changed(first, **needed) if needed else first

"""The one rule for which counts may be combined, whether by `+`, `merge` or `all_reduce`.

Their cells must mean the same. How they are stored, and how batches were read (layout, decision
thresholds, class axis, ignored values outside the classes), does not matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cmcore._model.classes import Classes
from cmcore._model.presets import changed
from cmcore._model.spec import Spec

_RULES = {"iou": "IoU thresholds", "scheme": "schemes"}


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
    return {
        "kinds": spec.kind.name,
        "classes": spec.reported,
        "groups": spec.groups,
        "labels": spec.is_multilabel,
        "classes taken against the rest": spec.asks == "classes",
        "thresholds": spec.cuts if spec.is_sweep else None,
        "ranks": spec.most_rank,
        "ignored classes": spec.ignored_positions,
        "keep_samples": spec.keep_samples,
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
            return f"{topic} ({x} and {y})" if isinstance(x, str) else topic
    return None


def check_combinable(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> None:
    if difference := first_difference(a, b, apart_from):
        raise ValueError(f"these counts cannot be combined: they have different {difference}")


def spec_of_sum(first: Spec, parts: Sequence[Traits]) -> Spec:
    """So that skipping hides nothing, the caller checks first those parts that would raise."""
    own, whole = Traits.of(first), Traits(*map(any, zip(*parts, strict=True)))
    changes = {"weighted": True, "on_invalid": "skip", "store": "classwise"}.items()
    needed = {n: x for (n, x), has, needs in zip(changes, own, whole, strict=True) if needs > has}
    return changed(first, **needed) if needed else first

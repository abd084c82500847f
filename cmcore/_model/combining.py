"""The one rule for which counts may be combined, whether by `+`, `merge` or `all_reduce`.

Their cells must mean the same. How batches were read (layout, decision thresholds, class axis,
ignored values outside the classes) does not matter.
"""

from __future__ import annotations

from cmcore._model.classes import Classes
from cmcore._model.presets import changed
from cmcore._model.spec import Spec


def meaning(spec: Spec) -> dict[str, object]:
    """All that must agree, under the words that an error has for it."""
    return {
        "kinds": spec.kind,
        "classes": spec.reported,
        **{axis.name: axis for axis in spec.axes if axis is not None},
        "stores": spec.storage.name,
        "ignored classes": spec.ignored_positions,
        "keep_samples": spec.keeps_samples,
        "IoU thresholds": spec.arguments.get("iou"),
        "schemes": spec.arguments.get("scheme"),
    }


def first_difference(a: Spec, b: Spec, apart_from: tuple[str, ...] = ()) -> str | None:
    if a is b:
        return None
    mine, theirs = meaning(a), meaning(b)
    for topic in {**mine, **theirs}:
        if topic not in apart_from and (x := mine.get(topic)) != (y := theirs.get(topic)):
            if isinstance(x, Classes) and isinstance(y, Classes):
                x, y = x.describe(), y.describe()
            return f"{topic} ({x} and {y})" if isinstance(x, str) else topic
    return None


def check_combinable(a: Spec, b: Spec) -> None:
    if difference := first_difference(a, b):
        raise ValueError(f"these counts cannot be combined: they have different {difference}")


def spec_of_sum(spec: Spec, any_weighted: bool, any_lenient: bool) -> Spec:
    """A sum has the options of its first part, but is weighted, or skips, if any part does.

    So that skipping hides nothing, the caller checks first those parts that would raise.
    """
    if any_weighted and not spec.weighted:
        spec = changed(spec, weighted=True)
    if any_lenient and spec.on_invalid != "skip":
        spec = changed(spec, on_invalid="skip")
    return spec

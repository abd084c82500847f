"""Opens pickles that name private paths of earlier releases.

pickle takes a module that is already in `sys.modules` once `cmcore` has been imported.
"""

from __future__ import annotations

import functools
import math
import pkgutil
import sys
import types
from typing import Any

from cmcore._core.spec import Spec, stored_spec

_AXES = ("Group", "Label", "OneVsRest", "Predicted", "Threshold", "Rank", "True")
_UNUSED = "cmcore._old_pickles:Unused"
_REPORT = {name: f"cmcore._display.report:{name}" for name in ("Column", "Report", "Row")}
_CLASSES = {"Classes": "cmcore._core.classes:Classes"}
_IGNORE = {"Ignore": "cmcore._core.arguments:Ignore"}
_MOVED = {
    "_classes": _CLASSES,
    "_load": {"load": "cmcore:load"},
    "_matrix": {"ConfusionMatrix": "cmcore:ConfusionMatrix"},
    "_model": {},
    "_model.axes": dict.fromkeys(["Axes", *(f"{name}Axis" for name in _AXES)], _UNUSED),
    "_model.cells": {"SparseCells": "cmcore._core.cells:SparseCells"},
    "_model.classes": _CLASSES,
    "_model.spec": _IGNORE | {"Spec": "cmcore._core.spec:Spec"},
    "_model.storage": dict.fromkeys(["Dense", "Classwise"], _UNUSED),
    "_multilabel": {"MultilabelConfusionMatrix": "cmcore:MultilabelConfusionMatrix"},
    "_operations": {"Confusion": "cmcore:Confusion"},
    "_outcomes": {"Outcomes": "cmcore:Outcomes"},
    "_presentable": {"plot_difference": "cmcore:plot_difference"},
    "_report": _REPORT,
    "_spec": _IGNORE | {"Spec": "cmcore._old_pickles:FirstSpec"},
    "_state": {"State": "cmcore.functional:State"},
    "_sweep": {"ThresholdSweep": "cmcore:ThresholdSweep"},
}


def install() -> None:
    for name, paths in _MOVED.items():
        module = sys.modules[f"cmcore.{name}"] = types.ModuleType(f"cmcore.{name}")
        vars(module)["__getattr__"] = functools.partial(_find, paths)


def _find(paths: dict[str, str], name: str) -> object:
    if name not in paths:
        raise AttributeError(name)
    return pkgutil.resolve_name(paths[name])


class FirstSpec:
    """Takes the fields that a spec had in the first release, and turns into today's."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        classes, groups, ignore = old["classes"], old["groups"], old["ignore"]
        ignored = [*ignore.values, *ignore.names, *([math.nan] if ignore.nan else [])]
        options = {name: old[name] for name in ("class_axis", "weighted", "on_invalid")}
        options |= {"ignore_index": ignored, "labels": classes.as_argument()}
        if old["kind"] == "multilabel":
            options |= {"labels": groups.as_argument(), "num_labels": groups.size}
            options |= {"threshold": old["cuts"], "rows": old["rows"]}
        elif old["kind"] == "sweep":
            options["num_classes"] = None if old["store"] == "dense" else classes.size
            options |= {"thresholds": old["cuts"], "one_hot": old["one_hot"]}
        else:
            options |= {name: old[name] for name in ("rows", "store", "one_hot")}
            options |= {"num_classes": classes.size, "threshold": old["cuts"]}
            options["groups"] = groups and (groups.as_argument() or groups.size)
        vars(self).update(vars(stored_spec(old["kind"], options)))
        self.__class__ = Spec  # type: ignore[assignment]


class Unused:
    """A part of a pickled spec, which is now made from its arguments alone."""

    def __new__(cls, *_: Any) -> Unused:
        return super().__new__(cls)

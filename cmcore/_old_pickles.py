"""Opens pickles that name private paths of earlier releases.

pickle takes a module that is already in `sys.modules` once `cmcore` has been imported.
"""

from __future__ import annotations

import functools
import sys
import types

_AXES = ("Group", "Label", "OneVsRest", "Predicted", "Threshold", "Rank", "True")
_UNUSED = "cmcore._model.old_specs:Unused"
_REPORT = {name: f"cmcore._display.reports.report:{name}" for name in ("Column", "Report", "Row")}
_MOVED = {
    "_classes": {"Classes": "cmcore._model.classes:Classes"},
    "_load": {"load": "cmcore:load"},
    "_matrix": {"ConfusionMatrix": "cmcore:ConfusionMatrix"},
    "_model.axes": dict.fromkeys(["Axes", *(f"{name}Axis" for name in _AXES)], _UNUSED),
    "_model.storage": dict.fromkeys(["Dense", "Classwise"], _UNUSED),
    "_multilabel": {"MultilabelConfusionMatrix": "cmcore:MultilabelConfusionMatrix"},
    "_operations": {"Confusion": "cmcore:Confusion"},
    "_outcomes": {"Outcomes": "cmcore:Outcomes"},
    "_presentable": {"plot_difference": "cmcore:plot_difference"},
    "_report": _REPORT,
    "_spec": {"Ignore": "cmcore._model.spec:Ignore", "Spec": "cmcore._model.old_specs:OldSpec"},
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
    import pkgutil

    return pkgutil.resolve_name(paths[name])

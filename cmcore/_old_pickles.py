"""Opens pickles that name private paths of earlier releases.

pickle takes a module that is already in `sys.modules` once `cmcore` has been imported.
"""

from __future__ import annotations

import math
import sys
import types
from typing import Any

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._display.reports.report import Column, Report, Row
from cmcore._functions.load import load
from cmcore._functions.plot_difference import plot_difference
from cmcore._model.classes import Classes
from cmcore._model.kinds import KINDS
from cmcore._model.presets import make_spec
from cmcore._model.spec import Ignore, Spec
from cmcore._model.state import State
from cmcore.metrics._confusions import Confusion
from cmcore.metrics._outcomes import Outcomes


class _OldSpec:
    """Takes the fields that a spec had, and turns into today's."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        classes, groups, cuts, ignore = old["classes"], old["groups"], old["cuts"], old["ignore"]
        named = groups if old["kind"] == "multilabel" else classes
        candidates: dict[str, Any] = old | {
            "labels": named.as_argument(),
            "num_labels": named.size,
            "num_classes": None
            if (old["kind"], old["store"]) == ("sweep", "dense")
            else named.size,
            "groups": groups and (groups.as_argument() or groups.size),
            "threshold": cuts,
            "thresholds": cuts,
            "ignore_index": [*ignore.values, *ignore.names, *([math.nan] if ignore.nan else [])],
        }
        kind = KINDS[old["kind"]]
        spec = make_spec(kind, **{name: candidates[name] for name in kind.versions[1]})
        vars(self).update(vars(spec))
        self.__class__ = Spec  # type: ignore[assignment]


class _Unused:
    """A part of a pickled spec, which is now made from its arguments alone."""

    def __new__(cls, *_: Any) -> _Unused:
        return super().__new__(cls)


_AXES = ("Group", "Label", "OneVsRest", "Predicted", "Threshold", "Rank", "True")
_MOVED: dict[str, dict[str, Any]] = {
    "_classes": {"Classes": Classes},
    "_load": {"load": load},
    "_matrix": {"ConfusionMatrix": ConfusionMatrix},
    "_model.axes": dict.fromkeys(["Axes", *(f"{name}Axis" for name in _AXES)], _Unused),
    "_model.storage": dict.fromkeys(["Dense", "Classwise"], _Unused),
    "_multilabel": {"MultilabelConfusionMatrix": MultilabelConfusionMatrix},
    "_operations": {"Confusion": Confusion},
    "_outcomes": {"Outcomes": Outcomes},
    "_presentable": {"plot_difference": plot_difference},
    "_report": {"Column": Column, "Report": Report, "Row": Row},
    "_spec": {"Ignore": Ignore, "Spec": _OldSpec},
    "_state": {"State": State},
    "_sweep": {"ThresholdSweep": ThresholdSweep},
}


def install() -> None:
    for name, contents in _MOVED.items():
        module = sys.modules[f"cmcore.{name}"] = types.ModuleType(f"cmcore.{name}")
        vars(module).update(contents)

"""Opens pickles from before they named public paths only.

pickle takes a module that is already in `sys.modules` once `cmcore` has been imported.
"""

from __future__ import annotations

import inspect
import math
import sys
import types
from typing import Any

from cmcore._accumulators.load import load
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.square import plot_difference
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._display.report import Column, Report, Row
from cmcore._model.classes import Classes
from cmcore._model.presets import PRESETS
from cmcore._model.spec import Ignore, Spec
from cmcore._model.state import State
from cmcore.metrics._confusions import Confusion
from cmcore.metrics._outcomes import Outcomes


class _OldSpec:
    """Takes the fields that a spec had, and turns into today's."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        classes, groups, cuts, ignore = old["classes"], old["groups"], old["cuts"], old["ignore"]
        named = groups if old["kind"] == "multilabel" else classes
        candidates = old | {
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
        preset = PRESETS[old["kind"]]
        names = inspect.signature(preset).parameters.keys() & candidates.keys()
        spec = preset(**{name: candidates[name] for name in names})
        vars(self).update(vars(spec))
        self.__class__ = Spec  # type: ignore[assignment]


_MOVED: dict[str, dict[str, Any]] = {
    "_classes": {"Classes": Classes},
    "_load": {"load": load},
    "_matrix": {"ConfusionMatrix": ConfusionMatrix},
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

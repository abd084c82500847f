"""Exact, fast confusion matrices and their metrics for NumPy, PyTorch, TensorFlow and JAX."""

import importlib
from typing import TYPE_CHECKING

from cmcore import _old_pickles

if TYPE_CHECKING:
    from cmcore import functional, metrics
    from cmcore._accumulators.box_sweep import BoxSweep
    from cmcore._accumulators.boxes import BoxConfusionMatrix
    from cmcore._accumulators.matrix import ConfusionMatrix
    from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
    from cmcore._accumulators.spans import SpanConfusionMatrix
    from cmcore._accumulators.sweep import ThresholdSweep
    from cmcore._accumulators.top_k import TopK
    from cmcore._config import __version__, show_config
    from cmcore._display.reports.report import Report
    from cmcore._display.reports.slices import SliceReport
    from cmcore._functions.compare import compare
    from cmcore._functions.load import load
    from cmcore._functions.merge import merge
    from cmcore._functions.plot_difference import plot_difference
    from cmcore._functions.read import read
    from cmcore._functions.slices import slices
    from cmcore._functions.stratified import stratified
    from cmcore._model.errors import CmcoreWarning, FormatError, InputError, InvalidLabelError
    from cmcore.metrics._confusions import Confusion
    from cmcore.metrics._outcomes import Outcomes

_old_pickles.install()

__all__ = [
    "BoxConfusionMatrix",
    "BoxSweep",
    "CmcoreWarning",
    "Confusion",
    "ConfusionMatrix",
    "FormatError",
    "InputError",
    "InvalidLabelError",
    "MultilabelConfusionMatrix",
    "Outcomes",
    "Report",
    "SliceReport",
    "SpanConfusionMatrix",
    "ThresholdSweep",
    "TopK",
    "__version__",
    "compare",
    "functional",
    "load",
    "merge",
    "metrics",
    "plot_difference",
    "read",
    "show_config",
    "slices",
    "stratified",
]

# A name is imported when it is first used, so that a program loads only what it needs.
_HOMES = {
    "BoxConfusionMatrix": "_accumulators.boxes",
    "BoxSweep": "_accumulators.box_sweep",
    "ConfusionMatrix": "_accumulators.matrix",
    "MultilabelConfusionMatrix": "_accumulators.multilabel",
    "SpanConfusionMatrix": "_accumulators.spans",
    "ThresholdSweep": "_accumulators.sweep",
    "TopK": "_accumulators.top_k",
    "__version__": "_config",
    "show_config": "_config",
    "Report": "_display.reports.report",
    "SliceReport": "_display.reports.slices",
    "slices": "_functions.slices",
    "compare": "_functions.compare",
    "load": "_functions.load",
    "merge": "_functions.merge",
    "plot_difference": "_functions.plot_difference",
    "read": "_functions.read",
    "stratified": "_functions.stratified",
    "CmcoreWarning": "_model.errors",
    "FormatError": "_model.errors",
    "InputError": "_model.errors",
    "InvalidLabelError": "_model.errors",
    "Confusion": "metrics._confusions",
    "Outcomes": "metrics._outcomes",
}

if not TYPE_CHECKING:  # or type checkers would pass any misspelt name

    def __getattr__(name: str) -> object:
        if name in ("functional", "metrics"):
            return importlib.import_module(f"cmcore.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'cmcore' has no attribute {name!r}")
        found = getattr(importlib.import_module(f"cmcore.{_HOMES[name]}"), name)
        return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})

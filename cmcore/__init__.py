"""Exact, fast confusion matrices and their metrics for NumPy, PyTorch, TensorFlow and JAX."""

from cmcore import _old_pickles, functional, metrics
from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.spans import SpanConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._accumulators.top_k import TopK
from cmcore._config import __version__, show_config
from cmcore._display.reports.report import Report
from cmcore._functions.compare import compare
from cmcore._functions.load import load
from cmcore._functions.merge import merge
from cmcore._functions.plot_difference import plot_difference
from cmcore._functions.read import read
from cmcore._functions.stratified import stratified
from cmcore._model.errors import CmcoreWarning, FormatError, InputError, InvalidLabelError
from cmcore.metrics._confusions import Confusion
from cmcore.metrics._outcomes import Outcomes

_old_pickles.install()

__all__ = [
    "BoxConfusionMatrix",
    "CmcoreWarning",
    "Confusion",
    "ConfusionMatrix",
    "FormatError",
    "InputError",
    "InvalidLabelError",
    "MultilabelConfusionMatrix",
    "Outcomes",
    "Report",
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
    "stratified",
]

"""Exact, fast confusion matrices and their metrics for NumPy, PyTorch, TensorFlow and JAX."""

from cmcore import _old_pickles, functional, metrics
from cmcore._accumulators.load import load
from cmcore._accumulators.matched import BoxConfusionMatrix, SpanConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.merging import merge
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.read import read
from cmcore._accumulators.square import plot_difference
from cmcore._accumulators.studies import compare, stratified
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._accumulators.top_k import TopK
from cmcore._config import __version__, show_config
from cmcore._display.report import Report
from cmcore._model.errors import FormatError, InvalidLabelError
from cmcore.metrics._confusions import Confusion
from cmcore.metrics._outcomes import Outcomes

_old_pickles.install()

__all__ = [
    "BoxConfusionMatrix",
    "Confusion",
    "ConfusionMatrix",
    "FormatError",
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

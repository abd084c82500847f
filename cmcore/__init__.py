"""Exact, fast confusion matrices and their metrics for NumPy, PyTorch, TensorFlow and JAX."""

from cmcore import functional, metrics
from cmcore._config import __version__, show_config
from cmcore._invalid import InvalidLabelError
from cmcore._load import load
from cmcore._matrix import ConfusionMatrix
from cmcore._multilabel import MultilabelConfusionMatrix
from cmcore._operations import Confusion
from cmcore._outcomes import Outcomes
from cmcore._presentable import plot_difference
from cmcore._report import Report
from cmcore._storage import FormatError
from cmcore._sweep import ThresholdSweep

__all__ = [
    "Confusion",
    "ConfusionMatrix",
    "FormatError",
    "InvalidLabelError",
    "MultilabelConfusionMatrix",
    "Outcomes",
    "Report",
    "ThresholdSweep",
    "__version__",
    "functional",
    "load",
    "metrics",
    "plot_difference",
    "show_config",
]

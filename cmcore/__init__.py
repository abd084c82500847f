"""Exact, fast confusion matrices and their metrics for NumPy, PyTorch, TensorFlow and JAX."""

from cmcore import _old_pickles, functional, metrics
from cmcore._analyses.compare import compare, plot_difference
from cmcore._analyses.read import load, merge, read
from cmcore._analyses.slices.report import SliceReport, slices
from cmcore._analyses.stratified import stratified
from cmcore._config import __version__, show_config
from cmcore._core.errors import CmcoreWarning, FormatError, InputError, InvalidLabelError
from cmcore._core.pickling import restore
from cmcore._display.report import Report
from cmcore._kinds.boxes.accumulator import BoxConfusionMatrix
from cmcore._kinds.boxes.ranking import BoxSweep
from cmcore._kinds.boxes.summary import coco_summary
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.multilabel.accumulator import MultilabelConfusionMatrix
from cmcore._kinds.spans.accumulator import SpanConfusionMatrix
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore._kinds.top_k import TopK
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._over_cells import Confusion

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
    "coco_summary",
    "compare",
    "functional",
    "load",
    "merge",
    "metrics",
    "plot_difference",
    "read",
    "restore",
    "show_config",
    "slices",
    "stratified",
]

"""cmcore's own exceptions and warnings."""

import sys
import warnings

from cmcore._model.naming import exported_from


@exported_from("cmcore")
class InvalidLabelError(ValueError):
    """Some samples had a label outside the classes, a NaN score or an unusable weight."""


@exported_from("cmcore")
class FormatError(ValueError):
    """Stored counts are damaged, foreign, too large, or from a newer cmcore."""


def warn(message: str) -> None:
    """A UserWarning at the line that called cmcore, however deep in it this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "cmcore":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)

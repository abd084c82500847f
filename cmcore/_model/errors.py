"""cmcore's own exceptions and warnings."""

import sys
import warnings
from typing import Any

from cmcore._model.messages import message_of
from cmcore._model.public_paths import exported_from

_OURS = ("cmcore", "cmcore_backends", "contextlib")


@exported_from("cmcore")
class InputError(ValueError):
    """Data or a file cannot be counted as it is. A field that does not apply is None.

    Attributes:
        option: the name of the first option that the message points to.
        file: the path of the file that holds the fault.
        row: the number of its row, line, image or sentence, as the message gives it.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        message = message_of(self)
        self.option: str | None = message.first("option")
        self.file: Any = message.first("file")
        self.row: int | None = message.first("row")


@exported_from("cmcore")
class InvalidLabelError(InputError):
    """Some samples had a label outside the classes, a NaN score or an unusable weight."""


@exported_from("cmcore")
class FormatError(InputError):
    """Stored counts are damaged, foreign, too large, or from a newer cmcore."""


@exported_from("cmcore")
class CmcoreWarning(UserWarning):
    """The input is very probably a mistake, an interval is unsure, or a slow path is taken."""


def warn(message: str, category: type[Warning] = CmcoreWarning) -> None:
    """At the line that called cmcore, however deep in it this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)

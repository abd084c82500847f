"""cmcore's own exceptions."""

from cmcore._model.naming import exported_from


@exported_from("cmcore")
class InvalidLabelError(ValueError):
    """Some samples had a label outside the classes, a NaN score or an unusable weight."""


@exported_from("cmcore")
class FormatError(ValueError):
    """Stored counts are damaged, foreign, too large, or from a newer cmcore."""

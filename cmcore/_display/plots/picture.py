"""What a heat map shows, apart from how it is laid out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.colors import Colormap, Normalize

from cmcore._model.arrays import Array

MOST_WITH_TEXT = 40
MOST_WITH_EVERY_NAME = 120


class Margin(NamedTuple):
    name: str
    texts: Sequence[str]


class Marks(NamedTuple):
    """The largest errors, in falling order, where cells are too small to be seen."""

    rows: Array
    columns: Array
    amounts: Array
    say: Callable[[float], str]


class Picture(NamedTuple):
    colours: Array
    block: int  # how many classes each of its pixels stands for
    norm: Normalize
    cmap: str | Colormap
    names: Sequence[str]
    texts: Sequence[Sequence[str]] | None
    title: str
    rows_are_true: bool
    bar_label: str
    bar_text: Callable[[float], str]
    whole_numbers: bool
    right: Sequence[Margin] = ()
    bottom: Sequence[Margin] = ()
    corner: Sequence[str] = ()  # along the diagonal of the margins
    marks: Marks | None = None

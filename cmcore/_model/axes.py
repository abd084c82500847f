"""The named axes that cells lie along.

Two axes are equal when counts along them mean the same, however a batch was read to get there.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias

from cmcore._model.classes import Classes


@dataclass(frozen=True)
class OverClasses:
    name: ClassVar[str]
    classes: Classes

    @property
    def size(self) -> int:
        return self.classes.size


@dataclass(frozen=True)
class GroupAxis(OverClasses):
    """The group that `update` is told for each sample. Results pool it unless asked not to."""

    name = "groups"


@dataclass(frozen=True)
class LabelAxis(OverClasses):
    """A yes-or-no question for each position along one axis of both predictions and targets."""

    name = "labels"


@dataclass(frozen=True)
class OneVsRestAxis(OverClasses):
    """A yes-or-no question for each class: is it the target, and what is its own score?"""

    name = "classes taken against the rest"


@dataclass(frozen=True)
class PredictedAxis(OverClasses):
    """The predicted class: a label, the largest score, or with `cuts` whether a score is enough."""

    name = "predicted classes"
    # One for all samples, or one for each label.
    cuts: tuple[float, ...] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ThresholdAxis:
    """How many of the ascending `cuts` a score reaches."""

    name: ClassVar[str] = "thresholds"
    cuts: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.cuts) + 1


@dataclass(frozen=True)
class RankAxis:
    """How many classes have a better score than the true one; the last row is `most` or more."""

    name: ClassVar[str] = "ranks"
    cuts: ClassVar[None] = None
    most: int

    @property
    def size(self) -> int:
        return self.most + 1


@dataclass(frozen=True)
class TrueAxis(OverClasses):
    """The true class; or the true answer, where the leading axis asks yes-or-no questions."""

    name = "true classes"


Axis: TypeAlias = OverClasses | ThresholdAxis | RankAxis


class Axes(NamedTuple):
    """A row is what was predicted and a column what was true. `lead` has a table for each entry."""

    lead: GroupAxis | LabelAxis | OneVsRestAxis | None
    row: PredictedAxis | ThresholdAxis | RankAxis
    column: TrueAxis

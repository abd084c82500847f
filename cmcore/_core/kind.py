"""What a kind of count supplies, so that shared code never asks which kind it has.

The kinds themselves are in `cmcore/_kinds`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from cmcore._core.arrays import HostArray

if TYPE_CHECKING:
    from cmcore._core.cells import Cells
    from cmcore._core.spec import Spec
    from cmcore._core.tally import Tally
    from cmcore._display.figures import Measure
    from cmcore._display.report import Column, Figure
    from cmcore._stats.intervals import Request
    from cmcore._stats.statistics import Statistics
    from cmcore.metrics._calls import MetricCall
    from cmcore.metrics._outcomes import Outcomes

Options: TypeAlias = dict[str, Any]
Origin: TypeAlias = Literal["matches", "ranks", "scores"]
COUNTS = ("tp", "fp", "fn", "tn")

# Options that several kinds have, with their defaults.
KEEPING: Options = {"on_invalid": "raise", "groups": None, "store": "dense", "keep_samples": False}
KEEPING |= {"exclude": ()}  # classes that averages leave out
READING = {"ignore_index": None, "class_axis": None, "weighted": False, "is_found": False}
DECIDING = {"labels": None, "rows": "pred", "threshold": None, "score_type": None}

KINDS: dict[str, Kind] = {}


class Kind(ABC):
    """Each kind has one instance, which is found by its name in `KINDS`."""

    name: str  # as files have it
    defaults: Options  # every option that it has
    # Those that cmcore sets itself. `is_found` says that the classes came from the data.
    inner_options: tuple[str, ...] = ("exclude", "is_found")
    lapsing_options: tuple[str, ...] = ()  # those that hold only for the present counts
    stores: tuple[str, ...] = ("dense", "sparse")
    statistics: Statistics

    origin: Origin | None = None  # that of its `summary`, if it has only some metrics
    reported: tuple[str, ...] = ("precision", "recall", "specificity")
    compared: tuple[str, ...] = ("accuracy", "f1")
    logged: tuple[str, ...] = ("accuracy", "f1")
    averages: tuple[str, ...] = ("macro", "weighted")  # that a report shows
    ranked_by = "f1"  # for a report's worst classes
    unit, units = "sample", "samples"  # what a cell counts

    details = 0  # how many numbers say where a kept sample is in its image or sentence
    score_dtype: type[np.floating[Any]] = np.float32  # of kept samples
    keeps_ranked = False  # whether it has `Samples.ranked`

    def __init__(self) -> None:
        KINDS[self.name] = self

    # Options

    @abstractmethod
    def fields(self, options: Options) -> Options:
        """Checks its own options and gives them their plain form. Returns the fields of `Spec`."""

    def upgraded(self, stored: Options) -> Options:
        """Today's options, from those that any release has stored."""
        return stored

    def taken_on_loading(self, spec: Spec, stored: Spec) -> list[str]:
        """The options that stored counts bring along into an accumulator with `spec`."""
        return []

    def settings(self, spec: Spec) -> list[str]:
        """In words, what figures depend on beside the positive class and the thresholds."""
        return []

    # Sums

    def agreed(self, spec: Spec) -> dict[str, object]:
        """What must be the same in all parts of a sum, under the words that an error has for it."""
        return {}

    @abstractmethod
    def united(self, parts: Sequence[Tally]) -> Options:
        """The changes to the first part's options with which the classes of all parts fit."""

    @abstractmethod
    def moved_under(self, tally: Tally, spec: Spec) -> Tally:
        """The counts under a spec from `united`."""

    def derived(self, tally: Tally, sources: Sequence[Tally]) -> Tally:
        """A part or a sum of `sources`, with its `lapsing_options` set."""
        return tally

    # Kept samples

    def packed(self, cells: HostArray) -> HostArray:
        """From each sample's cell in each table to what `Samples.cells` holds."""
        return cells

    def unpacked(self, spec: Spec, cells: HostArray) -> HostArray:
        return cells

    # Figures

    @abstractmethod
    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        """What its metrics take. Counts that are not `needed` may be None."""

    def summary(self, spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
        """What reports and logs take: outcomes without an axis over thresholds or ranks."""
        return self.outcomes(spec, cells, by_group)

    def evaluated(self, tally: Tally) -> Tally:
        """The counts that reports, intervals and comparisons are made from."""
        return tally

    def adapted(self, spec: Spec, metric: MetricCall) -> MetricCall:
        """With any options that this kind implies."""
        return metric

    def prepared(self, tally: Tally, metric: MetricCall) -> MetricCall:
        """With what it must know of these counts. Raises if they cannot give the figure."""
        return metric

    def usual_average(self, spec: Spec) -> Literal["micro", "macro", "binary"]:
        """Where one figure must stand for all classes."""
        return "binary" if spec.reported.proper == 2 else "macro"

    def key_prefix(self, spec: Spec) -> str:
        """What goes before a metric's name in a training log."""
        return ""

    # Reports

    def headline(self, tally: Tally) -> list[Measure]:
        """The figures of the whole that every report has."""
        return []

    def further_figures(self, tally: Tally, request: Request | None) -> dict[Column, Figure]:
        """Those above a report's table that are no metric of the `evaluated` counts."""
        return {}

    def notes(self, tally: Tally) -> list[str]:
        return []

"""What is counted: axes, a storage, and the rules for reading a batch.

The counters are one flat array: the cells, of shape (lead, row, column), then a few side bins.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from cmcore._model.axes import (
    Axes,
    Axis,
    GroupAxis,
    LabelAxis,
    OneVsRestAxis,
    PredictedAxis,
    RankAxis,
)
from cmcore._model.classes import Classes, as_constant
from cmcore._model.options import OnInvalid, Rows, check_choice
from cmcore._model.storage import MAX_CELLS, MAX_SPARSE_AXIS, MAX_SPARSE_CELLS, Sparse, Storage

# The side bins. A sample with several faults goes to the first that applies. Where a sample
# adds to several counters, SPARE takes the additions that mean nothing.
IGNORED, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT, SPARE = range(6)
SIDE_BINS = 6
INVALID_BINS = (BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT)

# Options that version 1 of the stored form lacks, and their defaults, which are not stored.
LATER_OPTIONS: dict[str, Any] = {
    "positive": None,
    "catch_all": None,
    "keep_samples": False,
    "exact_for": None,
    "multilabel": False,
}

MAPPINGS = ("labels", "groups", "tags")  # options that JSON's text keys could not hold

_T = TypeVar("_T")


@dataclass(frozen=True)
class Ignore:
    values: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    nan: bool = False
    reals: tuple[float, ...] = ()  # fractional, or past 64 bits


NOTHING_IGNORED = Ignore()


@dataclass(frozen=True, eq=False)
class Spec:
    kind: str  # the preset that made it
    arguments: Mapping[str, Any]  # what that preset takes to make it again
    axes: Axes
    classes: Classes  # what targets hold
    storage: Storage
    ignore: Ignore
    rows: Rows = "pred"
    class_axis: int | None = None
    one_hot: bool = False
    weighted: bool = False
    on_invalid: OnInvalid = "raise"
    positive: int | None = None  # a position among two classes; None is the second, unsaid
    shape: tuple[int, int, int] = field(init=False)
    cells: int = field(init=False)

    def __post_init__(self) -> None:
        check_choice("rows", self.rows, ("pred", "true"))
        check_choice("on_invalid", self.on_invalid, ("raise", "skip"))
        check_choice("one_hot", self.one_hot, (False, True))
        check_choice("weighted", self.weighted, (False, True))
        lead, row, column = self.axes
        shape = (1 if lead is None else lead.size, *self.storage.table_shape(row.size, column.size))
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "cells", 0 if self.is_sparse else math.prod(shape))
        if self.is_sparse and (max(shape) > MAX_SPARSE_AXIS or math.prod(shape) > MAX_SPARSE_CELLS):
            raise ValueError(
                f"a sparse matrix may have {MAX_SPARSE_AXIS:,} classes or groups, and 2^62 "
                f"possible cells"
            )
        if self.cells > MAX_CELLS:
            could_shrink = math.prod(shape[1:]) > 3 * column.size and self.has(PredictedAxis)
            raise ValueError(
                f"these options need {self.cells:,} counters, and the limit is {MAX_CELLS:,} "
                "(8 GiB, or one dense matrix of 32,768 classes)"
                + (
                    '; store="sparse" keeps only the cells that occur, and store="classwise" 3 '
                    "counters for each class"
                    if could_shrink
                    else ""
                )
            )

    def has(self, axis_type: type[Axis]) -> bool:
        lead, row, _ = self.axes
        return isinstance(lead, axis_type) or isinstance(row, axis_type)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.storage, Sparse)

    @property
    def keeps_samples(self) -> bool:
        return bool(self.arguments.get("keep_samples"))

    def check_fixed_size(self, user: str) -> None:
        if self.is_sparse or self.keeps_samples:
            option = 'store="sparse"' if self.is_sparse else "keep_samples=True"
            raise TypeError(
                f"{option} grows with the data, so it is eager only, and not for {user}"
            )

    @property
    def bins(self) -> int:
        return self.cells + SIDE_BINS

    @property
    def streams(self) -> int:
        """How many counters one sample adds to."""
        return self.storage.streams * (self.shape[0] if self.has(OneVsRestAxis) else 1)

    @property
    def groups(self) -> Classes | None:
        lead = self.axes.lead
        return lead.classes if isinstance(lead, GroupAxis) else None

    @property
    def cuts(self) -> tuple[float, ...] | None:
        """What scores are compared with; None where predictions are labels or the largest score."""
        return self.axes.row.cuts

    @property
    def has_cut_for_each_label(self) -> bool:
        return self.has(PredictedAxis) and len(self.cuts or ()) > 1

    @property
    def most_rank(self) -> int | None:
        row = self.axes.row
        return row.most if isinstance(row, RankAxis) else None

    @property
    def has_background(self) -> bool:
        """Whether a last class, on both sides, takes what found no match."""
        return self.axes.column.classes.extra is not None and self.catch_all is None

    @property
    def reported(self) -> Classes:
        """What results by class run over."""
        lead, _, column = self.axes
        if isinstance(lead, LabelAxis):
            return lead.classes
        return self.classes if column.classes.extra is None else column.classes

    @property
    def catch_all(self) -> int | None:
        """The position that takes predictions outside the classes, which are then not invalid."""
        return None if self.arguments.get("catch_all") is None else self.classes.size

    @property
    def unaveraged(self) -> list[int]:
        return [*self.ignored_positions, *range(self.reported.proper, self.reported.size)]

    @property
    def ignored_positions(self) -> tuple[int, ...]:
        """The reported classes that `ignore_index` names, which averages leave out."""
        if self.has(LabelAxis):
            return ()
        found = [self.classes.find(value) for value in (*self.ignore.values, *self.ignore.reals)]
        return tuple(sorted(as_constant(position) for position in found if position is not None))

    @cached_property
    def text(self) -> str:
        """The preset and its arguments as strict JSON, which `spec_from_text` reads."""
        arguments = {
            name: given
            for name, given in self.arguments.items()
            if name not in LATER_OPTIONS or given is not LATER_OPTIONS[name]
        }
        if "ignore_index" in arguments:
            arguments["ignore_index"] = [None if v != v else v for v in arguments["ignore_index"]]
        for name in MAPPINGS:
            if isinstance(mapping := arguments.get(name), dict):
                arguments[name] = {"values": list(mapping), "names": list(mapping.values())}
        return json.dumps({"kind": self.kind, **arguments}, sort_keys=True)

    @cached_property
    def routes(self) -> dict[Hashable, Any]:
        """The routes chosen so far, for every accumulator and state that shares this spec."""
        return {}

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def derived(self, make: Callable[..., _T], *arguments: Hashable) -> _T:
        """`make(self, *arguments)`, made once: a table may be large, and every batch needs it."""
        key = make, arguments
        if key not in self._derived:
            self._derived[key] = make(self, *arguments)
        return cast(_T, self._derived[key])

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Spec) and self.text == other.text)

    def __hash__(self) -> int:
        return hash(self.text)

    def __getstate__(self) -> dict[str, Any]:
        """JAX pickles specs inside its tree structures. Caches are of this process only."""
        return {name: x for name, x in vars(self).items() if name not in ("routes", "_derived")}

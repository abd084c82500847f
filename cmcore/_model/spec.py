"""What is counted: a kind, its axes, and the rules for reading a batch.

Each group has one table of rows and columns, or one for each yes-or-no question. A counter's
index, its code, runs over all those cells in C order, and then over a few side bins.
"""

from __future__ import annotations

import json
import math
import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from cmcore._model.classes import Classes, as_constant
from cmcore._model.kinds import INNER_OPTIONS, Kind
from cmcore._model.options import OnInvalid, Rows, Store

# The side bins. A sample with several faults goes to the first that applies. Where a sample
# adds to several counters, SPARE takes the additions that mean nothing.
IGNORED, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT, SPARE = range(6)
SIDE_BINS = 6
INVALID_BINS = (BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT)

MAX_CELLS = 2**30
MAX_SPARSE_AXIS, MAX_SPARSE_CELLS = 2**28, 2**62
MAPPINGS = ("labels", "groups", "tags")  # options that JSON's text keys could not hold

_T = TypeVar("_T")


@dataclass(frozen=True)
class Ignore:
    values: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    nan: bool = False
    reals: tuple[float, ...] = ()  # fractional, or past 64 bits


NOTHING_IGNORED = Ignore()


class FoundGroups(tuple[Any, ...]):
    """The `groups` argument of counts with groups="auto": the labels that have come so far."""


@dataclass(frozen=True, eq=False)
class Spec:
    kind: Kind
    arguments: Mapping[str, Any]  # what `make_spec` takes to make it again
    classes: Classes  # what targets hold
    reported: Classes  # what results by class run over
    # What has a 2-column table of its own: each label, or each class against the rest.
    asks: Literal["labels", "classes"] | None = None
    # The thresholds as users see them: a sweep's, or one for all or for each label.
    cuts: Sequence[float] | None = None
    score_cuts: Sequence[float] | None = None  # what scores are compared with: of logits, as logits
    checks_range: bool = False  # whether a score outside 0 to 1 is invalid
    most_rank: int | None = None
    positive: int | None = None  # a position among two classes; None if nobody said
    groups: Classes | None = None
    ignore: Ignore = NOTHING_IGNORED
    class_axis: int | None = None
    one_hot: bool = False
    weighted: bool = False
    on_invalid: OnInvalid = "raise"
    rows: Rows = "pred"
    store: Store = "dense"
    keep_samples: bool = False

    tables: int = field(init=False)  # of one group
    shape: tuple[int, int, int] = field(init=False)  # tables of all groups, rows and columns
    cells: int = field(init=False)

    def __post_init__(self) -> None:
        tables, columns = (self.reported.size, 2) if self.asks else (1, self.reported.size)
        rows = 3 if self.is_classwise else columns  # of TP, FP and FN
        if self.kind.row != "class":
            rows = 1 + (self.most_rank or len(self.cuts or ()))
        shape = (tables * (1 if self.groups is None else self.groups.size), rows, columns)
        object.__setattr__(self, "tables", tables)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "cells", math.prod(shape))
        self._check_size()

    def _check_size(self) -> None:
        if self.is_sparse:
            if max(self.shape) > MAX_SPARSE_AXIS or self.cells > MAX_SPARSE_CELLS:
                raise ValueError(
                    f"a sparse matrix may have {MAX_SPARSE_AXIS:,} classes or groups, and 2^62 "
                    f"possible cells"
                )
        elif (needed := max(self.cells, self.shape[1] * self.shape[2])) > MAX_CELLS:
            cure = '; store="sparse" keeps only the cells that occur'
            if self.is_square and self.shape[1] > 3:
                cure += ', and store="classwise" 3 counters for each class'
            raise ValueError(
                f"these options need {needed:,} counters, and the limit is {MAX_CELLS:,} "
                f"(8 GiB, or one dense matrix of 32,768 classes){cure}"
            )

    @property
    def is_sparse(self) -> bool:
        return self.store == "sparse"

    @property
    def is_classwise(self) -> bool:
        return self.store == "classwise"

    @property
    def is_square(self) -> bool:
        """Whether rows and columns both run over the reported classes."""
        return self.kind.row == "class" and self.asks is None

    @property
    def is_multilabel(self) -> bool:
        return self.asks == "labels"

    @property
    def is_sweep(self) -> bool:
        return self.kind.row == "threshold"

    @property
    def takes_one_score(self) -> bool:
        """Whether each sample has a single score, which is about the positive class."""
        return self.cuts is not None and self.asks is None

    @property
    def has_logits(self) -> bool:
        return self.cuts is not None and self.arguments["score_type"] == "logit"

    @property
    def has_background(self) -> bool:
        """Whether a last class, on both sides, takes what found no match."""
        return self.kind.origin == "matches"

    @property
    def has_cut_for_each_label(self) -> bool:
        return not self.is_sweep and len(self.cuts or ()) > 1

    @property
    def finds_groups(self) -> bool:
        return isinstance(self.arguments["groups"], FoundGroups)

    @property
    def growing_option(self) -> str | None:
        """An option that makes the counts grow with the data, if there is one."""
        if self.is_sparse or self.keep_samples:
            return 'store="sparse"' if self.is_sparse else "keep_samples=True"
        return 'groups="auto"' if self.finds_groups else None

    def check_fixed_size(self, user: str) -> None:
        if (option := self.growing_option) is not None:
            raise TypeError(
                f"{option} grows with the data, so it is eager only, and not for {user}"
            )

    def check_whole(self, purpose: str) -> None:
        if self.is_classwise:
            raise needs_every_cell(purpose)

    @property
    def bins(self) -> int:
        return self.cells + SIDE_BINS

    @property
    def streams(self) -> int:
        """How many counters one sample, or one entry of multilabel data, adds to."""
        return self.tables if self.asks == "classes" else 2 if self.is_classwise else 1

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
        if self.is_multilabel:
            return ()
        found = [self.classes.find(value) for value in (*self.ignore.values, *self.ignore.reals)]
        return tuple(sorted(as_constant(position) for position in found if position is not None))

    @property
    def public_arguments(self) -> dict[str, Any]:
        """What the kind's public class takes to make counts like these."""
        return {name: x for name, x in self.arguments.items() if name not in INNER_OPTIONS}

    @cached_property
    def stored(self) -> dict[str, Any]:
        """The arguments as strict JSON. Those of later versions are left out at their defaults."""
        first, defaults = self.kind.versions[min(self.kind.versions)], self.kind.defaults
        stored = {n: x for n, x in self.arguments.items() if n in first or x != defaults[n]}
        if "max_detections" in self.arguments:  # whose absence marks counts that had no cap
            stored["max_detections"] = self.arguments["max_detections"]
        if "one_hot" in stored:  # false has always been the default
            stored["one_hot"] = {None: False, False: "never", True: True}[stored["one_hot"]]
        if "ignore_index" in stored:
            stored["ignore_index"] = [None if v != v else v for v in stored["ignore_index"]]
        for name in MAPPINGS:
            if isinstance(given := stored.get(name), dict):
                stored[name] = {"values": list(given), "names": list(given.values())}
            elif isinstance(given, FoundGroups):
                stored[name] = {"found": given}
        return {"kind": self.kind.name, **stored}

    @cached_property
    def text(self) -> str:
        return json.dumps(self.stored, sort_keys=True, default=list)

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
        return hash((self.kind.name, self.shape))

    def __getstate__(self) -> dict[str, Any]:
        """JAX pickles specs inside its tree structures."""
        return {"text": self.text}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        presets = pkgutil.resolve_name("cmcore._model.presets")  # which imports this module
        if "text" in pickled:
            spec = presets.spec_from_text(pickled["text"])
        else:
            spec = presets.stored_spec(pickled["kind"], pickled["arguments"])
        vars(self).update(vars(spec))


def needs_every_cell(purpose: str) -> ValueError:
    return ValueError(
        f'{purpose} needs every cell of the matrix, and store="classwise" keeps only the '
        'diagonal and the margins; count with store="dense" or "sparse"'
    )

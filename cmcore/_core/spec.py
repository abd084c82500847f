"""What is counted: a kind, its axes, and the rules for reading a batch.

Each group has one table of rows and columns, or one for each yes-or-no question. A counter's
index, its code, runs over all those cells in C order, and then over a few side counters.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from cmcore._core import limits
from cmcore._core.arguments import (
    FoundGroups,
    Ignore,
    groups_argument,
    ignore_argument,
    parse_groups,
    parse_ignore,
)
from cmcore._core.classes import Classes, as_constant
from cmcore._core.kind import KINDS, Kind, Options
from cmcore._core.options import OnInvalid, Rows, Store, as_count, check_choice, check_options

# The side counters. A sample with several faults goes to the first that applies. Where a sample
# adds to several counters, SPARE takes the additions that mean nothing.
IGNORED, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT, SPARE = range(6)
SIDE_COUNTERS = 6
INVALID_SIDES = (BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT)

MAX_SPARSE_AXIS, MAX_SPARSE_CELLS = 2**28, 2**62
_MAPPINGS = ("labels", "groups", "tags")  # options that JSON's text keys could not hold

_CHOICES: dict[str, tuple[object, ...]] = {
    "rows": ("pred", "true"),
    "on_invalid": ("raise", "skip"),
    "score_type": (None, "probability", "logit", "raw"),
    "one_hot": (None, False, True),
    "weighted": (False, True),
    "keep_samples": (False, True),
}
_PLAIN_FIELDS = ("class_axis", "weighted", "on_invalid", "rows", "store", "keep_samples")

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Spec:
    kind: Kind
    arguments: Mapping[str, Any]  # what `make_spec` takes to make it again
    classes: Classes  # what targets hold
    reported: Classes  # what results by class run over
    ignore: Ignore
    # What has a 2-column table of its own: each label, or each class against the rest.
    table_for_each: Literal["labels", "classes"] | None = None
    # The thresholds as users see them: a sweep's, or one for all or for each label.
    thresholds: Sequence[float] | None = None
    # What scores are compared with: of logits, as logits.
    score_thresholds: Sequence[float] | None = None
    checks_range: bool = False  # whether a score outside 0 to 1 is invalid
    is_sweep: bool = False  # whether a table's row is how many thresholds a score has reached
    # If only each sample's highest score is swept, and whether it is right: what batches hold.
    of_batches: Spec | None = None
    most_rank: int | None = None  # if so, a row is the rank of the true class, up to this
    has_background: bool = False  # whether a last class, on both sides, takes what found no match
    positive: int | None = None  # a position among two classes; None if nobody said
    groups: Classes | None = None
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
    unaveraged: list[int] = field(init=False)  # positions of the classes that averages leave out

    def __post_init__(self) -> None:
        tables, columns = (
            (self.reported.size, 2) if self.table_for_each else (1, self.reported.size)
        )
        rows = 3 if self.is_classwise else columns  # of TP, FP and FN
        if self.is_sweep or self.most_rank:
            rows = 1 + (self.most_rank or len(self.thresholds or ()))
        shape = (tables * (1 if self.groups is None else self.groups.size), rows, columns)
        object.__setattr__(self, "tables", tables)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "cells", math.prod(shape))
        self._check_size()
        extra = range(self.reported.proper, self.reported.size)
        unaveraged = [*self.ignored_positions, *self.excluded_positions, *extra]
        object.__setattr__(self, "unaveraged", unaveraged)

    def _check_size(self) -> None:
        if self.is_sparse:
            if max(self.shape) > MAX_SPARSE_AXIS or self.cells > MAX_SPARSE_CELLS:
                raise ValueError(
                    f"a sparse matrix may have {MAX_SPARSE_AXIS:,} classes or groups, and 2^62 "
                    f"possible cells"
                )
        elif (needed := max(self.cells, self.shape[1] * self.shape[2])) > limits.MAX_CELLS:
            cure = '; store="sparse" keeps only the cells that occur'
            if self.is_square and self.shape[1] > 3:
                cure += ', and store="classwise" 3 counters for each class'
            raise ValueError(
                f"these options need {needed:,} counters, and the limit is {limits.MAX_CELLS:,} "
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
        return not (self.is_sweep or self.most_rank or self.table_for_each)

    @property
    def is_multilabel(self) -> bool:
        return self.table_for_each == "labels"

    @property
    def takes_one_score(self) -> bool:
        """Whether each sample has a single score, which is about the positive class."""
        return self.thresholds is not None and self.table_for_each is None

    @property
    def top_label(self) -> bool:
        return self.of_batches is not None

    @property
    def has_logits(self) -> bool:
        return self.thresholds is not None and self.arguments["score_type"] == "logit"

    @property
    def has_threshold_for_each_label(self) -> bool:
        return not self.is_sweep and len(self.thresholds or ()) > 1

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
    def counters(self) -> int:
        return self.cells + SIDE_COUNTERS

    @property
    def streams(self) -> int:
        """How many counters one sample, or one entry of multilabel data, adds to."""
        if self.table_for_each == "classes":
            return self.tables
        return 2 if self.is_classwise else 1

    @property
    def catch_all(self) -> int | None:
        """The position that takes predictions outside the classes, which are then not invalid."""
        return None if self.arguments.get("catch_all") is None else self.classes.size

    @property
    def ignored_positions(self) -> tuple[int, ...]:
        """The reported classes that `ignore_index` names, which averages leave out."""
        if self.is_multilabel:
            return ()
        found = [self.classes.find(value) for value in (*self.ignore.values, *self.ignore.reals)]
        return tuple(sorted(as_constant(position) for position in found if position is not None))

    @property
    def excluded_positions(self) -> list[int]:
        """The reported classes that `read` was told to leave out of averages."""
        found = [self.reported.find(label) for label in self.arguments["exclude"]]
        return [position for position in found if position is not None]

    @property
    def public_arguments(self) -> dict[str, Any]:
        """What the kind's public class takes to make counts like these."""
        return {
            name: x for name, x in self.arguments.items() if name not in self.kind.inner_options
        }

    @cached_property
    def text(self) -> str:
        """Its kind and arguments as strict JSON."""
        stored = {"kind": self.kind.name, **self.arguments}
        if "one_hot" in stored:  # false has always been the default
            stored["one_hot"] = {None: False, False: "never", True: True}[stored["one_hot"]]
        if "ignore_index" in stored:
            stored["ignore_index"] = [None if v != v else v for v in stored["ignore_index"]]
        for name in _MAPPINGS:
            if isinstance(given := stored.get(name), dict):
                stored[name] = {"values": list(given), "names": list(given.values())}
            elif isinstance(given, FoundGroups):
                stored[name] = {"found": given}
        return json.dumps(stored, sort_keys=True, default=list)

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
        if "text" in pickled:
            spec = spec_from_text(pickled["text"])
        else:
            spec = stored_spec(pickled["kind"], pickled["arguments"])
        vars(self).update(vars(spec))


def needs_every_cell(purpose: str) -> ValueError:
    return ValueError(
        f'{purpose} needs every cell of the matrix, and store="classwise" keeps only the '
        'diagonal and the margins; count with store="dense" or "sparse"'
    )


def make_spec(kind: Kind, /, **given: Any) -> Spec:
    check_options(kind.name, given, kind.defaults)
    options = {**kind.defaults, **given}
    for name, choices in {**_CHOICES, "store": kind.stores}.items():
        if name in options:
            check_choice(name, options[name], choices)
    if options["keep_samples"] and options.get("weighted"):
        raise ValueError(
            "keep_samples=True keeps no weights; count a second matrix with weighted=True"
        )
    fields = kind.fields(options)
    fields["groups"] = parse_groups(options["groups"])
    options["groups"] = groups_argument(fields["groups"], options["groups"])
    if "ignore" not in fields:
        fields["ignore"] = parse_ignore(options["ignore_index"], fields["classes"])
        options["ignore_index"] = ignore_argument(fields["ignore"])
    if options.get("is_found"):
        fields["reported"] = replace(fields["reported"], is_found=True)
    fields.setdefault("one_hot", bool(options.get("one_hot")))
    options["exclude"] = tuple(options["exclude"])
    if options.get("class_axis") is not None:
        options["class_axis"] = as_count(options["class_axis"], "class_axis", least=-64)
    return Spec(kind, options, **fields, **{n: options[n] for n in _PLAIN_FIELDS if n in options})


def matrix_spec(num_classes: int | None = None, labels: Any = None, **options: Any) -> Spec:
    return make_spec(KINDS["matrix"], num_classes=num_classes, labels=labels, **options)


def check_known(kind: Kind, given: Options, call: str, taken: tuple[str, ...] = ()) -> None:
    """Refuses options that a user cannot give. `taken` are those that the call sets itself."""
    check_options(call, given, [x for x in kind.defaults if x not in (*taken, *kind.inner_options)])


def changed(spec: Spec, **changes: Any) -> Spec:
    return make_spec(spec.kind, **{**spec.arguments, **changes})


def excluding(spec: Spec, labels: Any) -> Options:
    """The change after which averages leave out these classes."""
    return {"exclude": [spec.reported.label(x) for x in spec.reported.positions(labels)]}


def changed_where_known(spec: Spec, changes: Options) -> Spec:
    return changed(spec, **{name: x for name, x in changes.items() if name in spec.arguments})


def with_every_cell(spec: Spec) -> Spec:
    """A spec under which a code says both a sample's prediction and its target."""
    return changed(spec, store="sparse") if spec.is_classwise else spec


def spec_from_text(text: str) -> Spec:
    arguments = dict(json.loads(text))
    if "ignore_index" in arguments:
        ignored = arguments["ignore_index"]
        arguments["ignore_index"] = [math.nan if v is None else v for v in ignored]
    for name in _MAPPINGS:
        if isinstance(stored := arguments.get(name), dict) and "found" in stored:
            arguments[name] = FoundGroups(stored["found"])
        elif isinstance(stored, dict):
            arguments[name] = dict(zip(stored["values"], stored["names"], strict=True))
    return stored_spec(arguments.pop("kind"), arguments)


def stored_spec(kind_name: str, stored: Options) -> Spec:
    """From arguments as any release has stored them."""
    kind = KINDS[kind_name]
    if "one_hot" in stored:
        stored = stored | {"one_hot": {False: None, "never": False, True: True}[stored["one_hot"]]}
    return make_spec(kind, **kind.upgraded(stored))

"""The steps that every kind's `from_data` shares, also for rows that stand for many samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import FoundGroups, parse_positive
from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes, classes_in, label_or_none, parse_classes
from cmcore._core.errors import FileRow, InvalidLabelError, parts_of
from cmcore._core.kind import Kind, Options
from cmcore._core.positive import check_thresholds_are_clear, positive_class
from cmcore._core.samples import check_distinct_ids
from cmcore._core.spec import (
    IGNORED,
    Spec,
    changed,
    check_known,
    make_spec,
    matrix_spec,
    with_every_cell,
)
from cmcore._core.tally import Tally, check_total
from cmcore._data.batches import (
    as_plain_arrays,
    count_batch,
    gather,
    is_list_of_arrays,
    with_indicators,
)
from cmcore._data.columns import name_of_column
from cmcore._data.discovery import find_classes, find_labels, groups_in_use
from cmcore._data.named_axes import check_same_rows, paired_by_key
from cmcore._data.tag_sets import find_tags
from cmcore._data.unpack import AxisHints, as_array, unpack
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded, as_numbers
from cmcore._engine.locate import Record
from cmcore._engine.on_host import diagnose
from cmcore._engine.records import tally_of_codes
from cmcore._engine.registry import backend_for, backend_named, on_host
from cmcore._engine.router import Router
from cmcore._engine.shapes import PREDS, Batch, arrange
from cmcore._engine.stores import anchor

_SMALL_TABLE, _WASTE = 2**24, 8  # a larger one is sparse if it has so many cells for each sample

_MOST_COMBINATIONS = 2**24

PlaceOfRow: TypeAlias = Callable[[int], FileRow]


class DataAtHand:
    """A batch out of its containers, and its options, which the steps complete.

    Args:
        counts: how many samples each row stands for.
        place_of: where a row is in its file, for errors.
        tags: the labels, if the data is multilabel.
    """

    def __init__(
        self,
        kind: Kind,
        batch: Batch,
        given: Mapping[str, Any],
        ids: Any = None,
        counts: Any = None,
        place_of: PlaceOfRow | None = None,
        tags: Classes | None = None,
    ) -> None:
        if ids is None and given.get("keep_samples") and isinstance(batch.targets, dict):
            ids = list(batch.targets)
        batch = paired_by_key(batch)
        self.kind, self.ids, self.place_of = kind, ids, place_of
        self.options = options = dict(given)
        self.framework = options.pop("framework", None)
        self.device = options.pop("device", None)
        check_known(kind, options, "from_data", ("thresholds",))
        check_same_rows(**batch._asdict(), ids=ids, counts=counts)
        if ids is not None:
            options.setdefault("keep_samples", True)
        if counts is not None and options.get("keep_samples"):
            raise ValueError("rows with counts are not single samples, so they have no ids to keep")
        options.setdefault("weighted", batch.weights is not None)
        self.score_column = name_of_column(batch.preds)
        self.repeats = (
            None if counts is None else as_sample_counts(on_host(as_array(unpack(counts))))
        )
        self.batch = self._gathered(batch, tags)
        inner = math.prod(self.batch.targets.shape[1:])
        if tags is not None or options.get("one_hot"):
            self._is_nested = len([x for x in self.batch.targets.shape[1:] if x != 1]) > 1
        else:
            self._is_nested = inner > 1 or is_list_of_arrays(batch.targets)
        self._later: Options = {}  # what to change after counting

        home = backend_for(self.batch.preds)
        if self.framework is None and self.device is None and home.name != "numpy":
            self.framework, self.device = home.name, home.arrays.place(self.batch.preds).device

    def _gathered(self, batch: Batch, tags: Classes | None) -> Batch:
        options, classes = self.options, tags
        axis = options.get("class_axis")
        if tags is not None:
            batch = with_indicators(tags, axis, batch)
            options |= {"labels": tags.as_argument(), "is_found": tags.is_found}
        elif options.get("num_classes") is not None or options.get("labels") is not None:
            classes = classes_in(options)
        self.has_classes = classes is not None
        size = None if classes is None else classes.size
        hints = AxisHints(size, axis, bool(options.get("one_hot")), tags is not None)
        return gather(batch, hints, classes)

    @property
    def samples(self) -> int:
        if self.repeats is None:
            return math.prod(self.batch.targets.shape)
        return int(self.repeats.sum())

    def find_groups(self) -> None:
        group, self._later = with_groups(self.batch.group, self.options, self.batch)
        self.batch = self.batch._replace(group=group)

    def find_classes(self) -> None:
        if not self.has_classes:
            self.batch, self.options = find_classes(self.batch, self.options, self.samples)

    def plain(self) -> tuple[Spec, Batch]:
        """Once groups and classes are known: the spec, with a sparse store, and plain arrays."""
        spec = make_spec(self.kind, **{"store": "sparse", **self.options})
        check_thresholds_are_clear(spec)
        return spec, as_plain_arrays(spec, self.batch)

    def counted(self, spec: Spec, plain: Batch) -> Holder:
        spec = spec if "store" in self.options else with_fitting_store(spec, self.samples)
        if self.repeats is not None:
            return self.holding(tally_of_rows(spec, plain, self.repeats, self.place_of))
        holder = Holder(spec, self.framework, self.device)
        holder.router.is_nested = self._is_nested
        count_batch(holder, plain, self.ids)
        if self.ids is not None:
            with holder.reading(checked=False) as tally:
                assert tally.samples is not None
                check_distinct_ids(tally.samples.ids, tally.samples.groups)
        return holder.copy(**self._later) if self._later else holder

    def holding(self, tally: Tally) -> Holder:
        """For counts that were made in another way."""
        holder = Holder.of(tally._replace(is_nested=self._is_nested), self.framework, self.device)
        return holder.copy(**self._later) if self._later else holder


def tags_of(batch: Batch, options: Mapping[str, Any], count: str) -> Classes:
    """The labels of multilabel data: those that are given, or else found. `count` is an option."""
    if options.get(count) is not None or options.get("labels") is not None:
        return parse_classes(options.get(count), options.get("labels"), count)
    batch = paired_by_key(batch)
    size, labels, is_found = find_tags(batch.preds, batch.targets, options.get("class_axis"))
    return replace(parse_classes(size, labels, count), is_found=is_found)


def with_groups(group: Any, options: Options, batch: Batch | None = None) -> tuple[Any, Options]:
    """Gives `options` any groups that must be found. Also returns what to change after counting.

    Samples that the batch masks, or whose targets are ignored, bring no group.
    """
    finds_more = isinstance(options.get("groups"), str) and options["groups"] == "auto"
    if group is None or not (finds_more or options.get("groups") is None):
        return group, {}
    kept = None if batch is None else groups_in_use(batch, options)
    group, options["groups"] = find_labels(group, "groups", kept)
    return group, {"groups": FoundGroups(options["groups"])} if finds_more else {}


def with_fitting_store(spec: Spec, samples: int) -> Spec:
    is_wasteful = spec.cells > min(max(_SMALL_TABLE, _WASTE * samples), limits.MAX_CELLS)
    return spec if is_wasteful else changed(spec, store="dense")


def with_positive(options: Options, column: Any) -> Options:
    """Settles which class a single score is about. `column` is the name of the scores' column."""
    classes = classes_so_far(options)
    if classes.size != 2:  # which the spec refuses
        return options
    said = parse_positive(options.get("positive"), classes)
    position = positive_class(classes, said, is_scored=True, column=column)
    return options | {"positive": classes.value(position)}


def classes_so_far(options: Options) -> Classes:
    classes = parse_classes(options.get("num_classes"), options.get("labels"), "num_classes")
    return replace(classes, is_found=bool(options.get("is_found")))


def condense(columns: Sequence[Coded], weights: Any = None) -> tuple[list[Coded], HostArray] | None:
    """The combinations of preds, targets and perhaps groups that occur, and how often.

    None if they could be too many, or a weight is invalid.
    """
    size = max(len(x.categories) for x in columns[:2])
    groups = len(columns[2].categories) if len(columns) > 2 else None
    room = min(_MOST_COMBINATIONS, max(2**16, 4 * columns[0].codes.size))
    if len({x.shape for x in columns}) > 1 or not 0 < size * size * (groups or 1) <= room:
        return None
    spec = matrix_spec(size, groups=groups, weighted=weights is not None, on_invalid="skip")
    state = backend_named("numpy").counters.empty(spec, "cpu")
    codes = [x.codes for x in columns]
    Router(consume=True).count(
        state, Batch(codes[0], codes[1], weights=weights, group=codes[2] if groups else None)
    )
    if state.words[0][spec.cells :].any():
        return None
    cells = state.words[0][: spec.cells].reshape(spec.shape)
    group, pred, target = np.nonzero(cells)
    rows = [replace(x, codes=c) for x, c in zip(columns, (pred, target, group), strict=False)]
    return rows, cells[group, pred, target]


def as_sample_counts(counts: HostArray) -> HostArray:
    if counts.dtype == object:  # as SQL's decimals are
        exact = [label_or_none(count) for count in counts.flat]
        is_exact = all(isinstance(count, int) and abs(count) < 2**63 for count in exact)
        if is_exact:
            counts = np.array(exact, np.int64).reshape(counts.shape)
        else:
            counts = as_numbers(counts, "counts")
    if counts.dtype.kind not in "biuf":
        raise TypeError(f"counts must be numbers, not of dtype {counts.dtype}")
    with np.errstate(invalid="ignore"):
        is_bad = ~((counts >= 0) & (counts < 2.0**63) & (counts == np.floor(counts)))
    if is_bad.any():
        raise ValueError(
            f"counts must be whole numbers of samples, not {counts[is_bad][0].item()!r}; "
            "for fractions give weights="
        )
    check_total(counts)
    return counts.astype(np.int64)


def record_of_rows(spec: Spec, batch: Batch) -> Record:
    """The codes of a plain batch on the host, among every cell. Invalid rows go aside."""
    lenient = anchor(changed(spec, on_invalid="skip"), backend_named("numpy"), "cpu")
    record = Router(consume=True).count(lenient, Batch(*map(on_host, batch)), records=True)
    return cast(Record, record or Record(np.zeros(0, np.int64)))


def tally_of_rows(
    spec: Spec, batch: Batch, counts: HostArray, place_of: PlaceOfRow | None = None
) -> Tally:
    """Counts a plain batch, each of whose samples stands for so many."""
    whole, (codes, weights, _, _) = with_every_cell(spec), record_of_rows(spec, batch)
    if codes.size != counts.size * spec.tables:
        raise ValueError(
            f"counts of shape {counts.shape} do not fit targets of shape {batch.targets.shape}"
        )
    counts = np.repeat(counts, spec.tables)
    tally = tally_of_codes(whole, codes, counts if weights is None else counts * weights)
    if spec.on_invalid == "raise" and tally.left_out[1]:
        operands = list(map(on_host, batch))
        shapes = [None if x is None else x.shape for x in operands]
        arrangement = arrange(spec, shapes, operands[PREDS].dtype.name, lambda: None)
        error = diagnose(spec, arrangement, operands, tally.sides.astype(int).tolist())
        if place_of is None:
            raise error
        is_invalid = (codes > whole.cells + IGNORED) & (counts > 0)
        place = place_of(int(is_invalid.argmax()) // spec.tables)
        raise place.error(*parts_of(error), kind=InvalidLabelError)
    return tally.under(spec)

"""What multilabel counts supply as a kind, with the metrics of each sample's own labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from cmcore._core.arguments import parse_numbers
from cmcore._core.arrays import HOST_OPS, Array, HostArray
from cmcore._core.cells import Cells
from cmcore._core.classes import BINARY, classes_in
from cmcore._core.combining import group_places, places_among, united_classes, with_absent
from cmcore._core.kind import COUNTS, DECIDING, KEEPING, READING, Kind, Options
from cmcore._core.rearranging import moved
from cmcore._core.samples import Samples, unpacked_cells
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally, tables_of
from cmcore._core.thresholds import score_fields
from cmcore._data.from_data import DataAtHand, tags_of
from cmcore._display.figures import Measure
from cmcore._display.report import Column
from cmcore._engine.holder import Holder
from cmcore._engine.shapes import Batch
from cmcore._stats.formulas import wilson
from cmcore._stats.intervals import (
    Interval,
    NoIntervalError,
    Request,
    is_of_one_class,
    resampled_interval,
)
from cmcore._stats.resampling import kept_units
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import MetricCall, resolve
from cmcore.metrics._outcomes import Outcomes, outcomes_for


def exact_match(outcomes: Outcomes, **_: object) -> Array:
    return (outcomes.fp + outcomes.fn == 0) * 1.0


EXACT_MATCH = resolve(exact_match, average="samples")


def _sums(tally: Tally, metric: MetricCall, by_group: bool) -> HostArray:
    """How many samples have a value, the sum of those values, and that of their squares."""
    spec, kept = tally.spec, tally.samples
    if kept is None:
        raise ValueError(
            "a figure of whole samples needs to know which labels occur together; count with "
            "keep_samples=True"
        )
    if by_group and spec.groups is None:
        raise ValueError("by_group=True needs groups=... in the constructor")
    exclude = metric.options.get("exclude")
    counts = outcomes_by_sample(
        kept, spec.tables, spec.reported.positions(() if exclude is None else exclude)
    )
    own = metric.given(average=None, exclude=())
    tp, fp, fn, tn = counts
    values = np.asarray(
        own.of(Outcomes(tp, fp, fn, tn, exclusive=False, rows=spec.rows)), np.float64
    )
    is_kept = ~np.isnan(values) & counts.any(axis=0)
    groups = kept.groups[is_kept] if by_group else np.zeros(is_kept.sum(), int)
    size = spec.shape[0] // spec.tables if by_group else 1
    sums = np.stack([np.bincount(groups, values[is_kept] ** power, size) for power in range(3)])
    return sums if by_group else sums[:, 0]


def mean_of_samples(tally: Tally, metric: MetricCall, by_group: bool = False) -> Array:
    samples, total, _ = _sums(tally, metric, by_group)
    usual = 0.0 if metric.definition is None else metric.definition.over_zero
    over_zero = metric.options.get("zero_division", usual)
    return np.asarray(HOST_OPS.quotient(total, samples, over_zero))[()]


def interval_of_samples(
    tally: Tally, metric: MetricCall, by_group: bool, tail: float
) -> tuple[Array, Array]:
    """Wilson's, for as many trials as would vary as much, with one more sample at either limit."""
    low, high = (0.0, 1.0) if metric.definition is None else metric.limits
    if high == math.inf:
        raise NoIntervalError(
            f'{metric.name} has no upper limit, and so no interval with average="samples"'
        )
    samples, total, squares = _sums(tally, metric, by_group)
    mean = (total + low + high) / (samples + 2)
    variance = (squares + low**2 + high**2) / (samples + 2) - mean**2
    trials = samples * (mean - low) * (high - mean) / variance
    share = (HOST_OPS.quotient(total, samples, low) - low) / (high - low)
    lower, upper = wilson(share.clip(0, 1) * trials, trials, tail)
    return low + (high - low) * lower, low + (high - low) * upper


def outcomes_by_sample(kept: Samples, labels: int, excluded: Sequence[int]) -> HostArray:
    """Of multilabel samples: how many of each one's labels are TP, FP, FN and TN."""
    (true, pred, *gaps) = bit_planes(kept.cells, labels)
    wanted = np.packbits(~np.isin(range(labels), excluded))
    wanted = wanted & ~gaps[0] if gaps else wanted
    sides = (pred, true), (pred, ~true), (~pred, true), (~pred, ~true)
    return np.stack([np.bitwise_count(a & b & wanted).sum(1, np.int64) for a, b in sides])


def bit_planes(packed: HostArray, labels: int) -> list[HostArray]:
    width = -(-labels // 8)
    return [packed[:, start : start + width] for start in range(0, packed.shape[1], width)]


class MultilabelStatistics(Statistics):
    """Labels occur together, so figures across them need the kept samples."""

    def estimate(self, tally: Tally, outcomes: Outcomes, metric: MetricCall) -> HostArray:
        if metric.average == "samples":
            return np.asarray(mean_of_samples(tally, metric, outcomes.tp.ndim > 1))
        return super().estimate(tally, outcomes, metric)

    def interval(
        self,
        tally: Tally,
        outcomes: Outcomes,
        metric: MetricCall,
        estimate: Array,
        request: Request,
    ) -> Interval:
        if metric.average == "samples":
            if request.over != "samples" or request.method is not None:
                raise NoIntervalError('average="samples" has an interval only over="samples"')
            ends = interval_of_samples(tally, metric, outcomes.tp.ndim > 1, request.tail)
            return Interval(*ends, "Wilson's")
        is_bootstrap = request.over == "samples" and request.method in (None, "bootstrap")
        if (
            is_bootstrap
            and _has_samples_for(tally, outcomes)
            and not is_of_one_class(metric, outcomes)
        ):
            assert tally.samples is not None
            units = kept_units(outcomes, tally.spec, [unpacked_cells(tally.spec, tally.samples)])
            rng = np.random.default_rng(request.seed)
            return resampled_interval(units, metric, estimate, request, rng)
        return super().interval(tally, outcomes, metric, estimate, request)


def _has_samples_for(tally: Tally, outcomes: Outcomes) -> bool:
    return tally.samples is not None and outcomes.tp.ndim == 1


class MultilabelKind(Kind):
    name = "multilabel"
    defaults = KEEPING | READING | DECIDING | {"num_labels": None}
    statistics = MultilabelStatistics()

    def fields(self, options: Options) -> Options:
        tags, given = classes_in(options, "num_labels"), options["threshold"]
        thresholds = options["threshold"] = (
            None if given is None else parse_numbers(given, "threshold")
        )
        if thresholds is not None and len(thresholds) not in (1, tags.size):
            raise ValueError(f"give one threshold or {tags.size}, not {len(thresholds)}")
        scores = score_fields(thresholds, options)
        return {"classes": BINARY, "reported": tags, "table_for_each": "labels", **scores}

    def united(self, parts: Sequence[Tally]) -> Options:
        specs = [part.spec for part in parts]
        return {
            "num_labels": None,
            "labels": united_classes(specs)["labels"],
            "is_found": all(spec.reported.is_found for spec in specs),
            "threshold": None if specs[0].has_threshold_for_each_label else specs[0].thresholds,
        }

    def moved_under(self, tally: Tally, spec: Spec) -> Tally:
        places = places_among(tally.spec.reported, spec.reported)
        new = moved(tally, spec, group_places(tally.spec, spec), places)
        return with_absent(new, places) if tally.spec.reported.is_found else new

    def packed(self, cells: HostArray) -> HostArray:
        """As rows of bits: the truth, the prediction, and only if needed, the entries left out."""
        planes = [cells & 1 == 1, cells >= 2]
        if (is_left_out := cells < 0).any():
            planes = [planes[0] & ~is_left_out, planes[1], is_left_out]
        return np.concatenate([np.packbits(x, axis=1) for x in planes], axis=1)

    def unpacked(self, spec: Spec, cells: HostArray) -> HostArray:
        true, pred, *gaps = (
            np.unpackbits(x, axis=1, count=spec.tables).view(np.int8)
            for x in bit_planes(cells, spec.tables)
        )
        return np.asarray(true + 2 * pred - sum(gaps))

    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        x = tables_of(spec, cells, by_group)
        return outcomes_for(spec, (x[..., 1, 1], x[..., 1, 0], x[..., 0, 1], x[..., 0, 0]))

    def usual_average(self, spec: Spec) -> Literal["macro"]:
        return "macro"

    def headline(self, tally: Tally) -> list[Measure]:
        column = Column("accuracy", "Accuracy over all entries")
        accuracy = Measure(column, resolve("accuracy", average="micro"))
        if tally.samples is None:
            return [accuracy]
        return [accuracy, Measure(Column("exact_match", "Exact match"), EXACT_MATCH)]


MULTILABEL = MultilabelKind()


def tags_from_data(batch: Batch, options: Options, ids: Any = None, counts: Any = None) -> Holder:
    tags = tags_of(batch, options, "num_labels")
    data = DataAtHand(
        MULTILABEL, batch, options | {"num_labels": tags.size}, ids, counts, tags=tags
    )
    data.find_groups()
    return data.counted(*data.plain())

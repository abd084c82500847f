"""What a matrix supplies as a kind of count, and how its classes are joined."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cmcore._core.arguments import parse_numbers, parse_positive
from cmcore._core.cells import Cells, DenseCells
from cmcore._core.classes import Classes, Label, classes_in, parse_classes
from cmcore._core.combining import (
    group_places,
    places_among,
    united_classes,
    united_ignore_index,
    unmergeable,
)
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import COUNTS, DECIDING, KEEPING, READING, Kind, Options
from cmcore._core.rearranging import moved, to_classes
from cmcore._core.spec import Spec, changed, changed_where_known
from cmcore._core.tally import Tally, in_layout, pooled_unless, tables_of, tally_of_cells
from cmcore._core.thresholds import score_fields
from cmcore._display.figures import Measure, measure_of
from cmcore._display.report import Column
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import resolve
from cmcore.metrics._define import coverage
from cmcore.metrics._outcomes import Outcomes, counts_of_matrix, outcomes_for, true_negatives


class SquareKind(Kind):
    """A kind with one table of predicted by true classes for each group."""

    statistics = Statistics()

    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        ops, matrix = cells.ops, None
        if not isinstance(cells, DenseCells):
            matrix = pooled_unless(by_group, spec, cells)
            margins = matrix.margins() if by_group else matrix.margins()[0]
        elif spec.is_classwise:
            margins = tables_of(spec, cells, by_group)[..., 0, :, :]
        else:
            table = in_layout(ops, tables_of(spec, cells, by_group)[..., 0, :, :], spec.rows)
            return outcomes_for(spec, counts_of_matrix(ops, table, spec.rows, needed), table)
        tp, fp, fn = margins[..., 0, :], margins[..., 1, :], margins[..., 2, :]
        tn = true_negatives(ops, tp, fp, fn) if "tn" in needed else None
        return outcomes_for(spec, (tp, fp, fn, tn), matrix)

    def moved_under(self, tally: Tally, spec: Spec) -> Tally:
        places = places_among(tally.spec.reported, spec.reported)
        return moved(tally, spec, group_places(tally.spec, spec), cell=to_classes(places))


class MatrixKind(SquareKind):
    name = "matrix"
    defaults = KEEPING | READING | DECIDING
    defaults |= dict.fromkeys(("num_classes", "one_hot", "positive", "catch_all"))
    stores = ("dense", "classwise", "sparse")

    def fields(self, options: Options) -> Options:
        classes, thresholds, catch_all = classes_in(options), None, options["catch_all"]
        if options["threshold"] is not None:
            thresholds = parse_numbers(options["threshold"], "threshold")
            _check_takes_threshold(classes, thresholds)
            options["threshold"] = thresholds[0]
        if catch_all is not None and not isinstance(catch_all, str):
            raise TypeError(f"catch_all is the name of a last class, not {catch_all!r}")
        positive = parse_positive(options["positive"], classes)
        options["positive"] = None if positive is None else classes.value(positive)
        reported = classes if catch_all is None else classes.with_extra(catch_all)
        own = {"classes": classes, "reported": reported, "positive": positive}
        return {**own, **score_fields(thresholds, options)}

    def united(self, parts: Sequence[Tally]) -> Options:
        specs = [part.spec for part in parts]
        first, changes = specs[0], united_classes(specs)
        classes = parse_classes(None, changes["labels"], "num_classes")
        extras = {spec.reported.extra for spec in specs} - {None}
        if len(extras) > 1:
            raise unmergeable(f"their catch_all differs ({extras})")
        changes |= {"catch_all": next(iter(extras), None), "positive": None}
        if first.positive is not None and classes.size == 2:
            changes["positive"] = classes.value(
                places_among(first.classes, classes)[first.positive]
            )
        if classes != first.classes:
            changes["threshold"] = None
        return changes | {"ignore_index": united_ignore_index(specs, changes["labels"])}

    def headline(self, tally: Tally) -> list[Measure]:
        if tally.spec.catch_all is None:
            return [measure_of("accuracy")]
        return [measure_of("accuracy"), Measure(Column("coverage", "Coverage"), resolve(coverage))]


def _check_takes_threshold(classes: Classes, thresholds: Sequence[float]) -> None:
    if classes.size == 1 and classes.as_argument() is None:
        raise ValueError("one output channel decides between 2 classes, so give num_classes=2")
    if classes.size != 2 or len(thresholds) != 1:
        listed = f": {classes.describe()}" if classes.as_argument() else ""
        cure: str | Hint = "; see MultilabelConfusionMatrix and ThresholdSweep"
        if classes.size == 1:
            cure = Hint("; name both with {}", "labels=[...]")
        cause = f"threshold is one number, for exactly 2 classes, and there are {classes.size}"
        raise InputError(cause, listed, cure)


MATRIX = MatrixKind()


def collapsed(tally: Tally, merged: Mapping[str, Label | Iterable[Label]]) -> Tally:
    old, classes = tally.spec, tally.spec.reported
    members = [classes.positions(labels) for labels in merged.values()]
    names = [str(name) for name in merged]
    places: dict[int, int] = {}
    for place, (name, positions) in enumerate(zip(names, members, strict=True)):
        if not positions:
            raise ValueError(f"{name!r} has no classes")
        for position in positions:
            if position in places:
                raise ValueError(f"the class {classes.label(position)!r} is listed more than once")
            if position == classes.proper:
                raise ValueError(f"{classes.extra!r} is no class, and stays as it is")
            places[position] = place
    for position in sorted(set(range(classes.proper)) - places.keys()):
        name = str(classes.label(position))
        if name in merged:
            raise ValueError(f"{name!r} is the name of a class that it does not include")
        places[position] = len(names)
        names.append(name)
        members.append([position])
    left_out = set(old.ignored_positions)
    ignored = [i for i, group in enumerate(members) if set(group) <= left_out]
    to_class = [places.get(position, len(names)) for position in range(classes.size)]
    spec = _with_classes(old, names, ignored, is_found=len(names) > len(merged))
    return moved(tally, spec, cell=to_classes(to_class))


def one_vs_rest(tally: Tally, position: int) -> Tally:
    old = tally.spec
    name = str(old.classes.label(position))
    ignored = [1] if position in old.ignored_positions else []
    spec = _with_classes(
        changed(old, catch_all=None), [f"not {name}", name], ignored, store="dense"
    )
    if not old.is_classwise:
        return moved(tally, spec, cell=to_classes((np.arange(old.shape[2]) == position) * 1))
    margins = tally.cells.dense()
    (tp, fp, fn), others = margins[..., position].T, np.delete(margins, position, -1)
    tn = np.maximum(others[:, ::2].sum((1, 2)) - fp, 0)
    cells = np.stack([tn, fn, fp, tp], -1).reshape(-1, 2, 2)
    return tally_of_cells(changed(spec, keep_samples=False), cells).with_sides_of(tally)


def _with_classes(spec: Spec, names: list[str], ignored: list[int], **others: Any) -> Spec:
    changes = dict.fromkeys(("num_classes", "threshold", "positive", "tags"))
    changes |= {"labels": names, "is_found": False, **others}
    changes |= {} if spec.has_background else {"ignore_index": ignored}
    return changed_where_known(spec, changes)

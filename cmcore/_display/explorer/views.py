"""The cells and figures of the whole matrix, and of each group."""

from __future__ import annotations

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells, Chunk, SparseCells, of_chunks
from cmcore._core.classes import Classes
from cmcore._core.combining import places_by_label
from cmcore._core.errors import InputError
from cmcore._core.positive import positive_class, said_positive
from cmcore._core.samples import by_confidence
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._display.explorer.examples import PageSamples, most_confident
from cmcore._display.shown_classes import select
from cmcore._display.text import format_count, with_visible_spaces
from cmcore.metrics._calls import MetricCall, resolve
from cmcore.metrics._define import coverage, positive_position
from cmcore.metrics._outcomes import Outcomes, outcomes_of, proper_classes

MOST_CLASSES = 32_768
_COLUMNS = {"Precision": "precision", "Recall": "recall", "F1": "f1"}
_HEADLINE = {
    "Accuracy": resolve("accuracy", zero_division=math.nan),
    "Balanced accuracy": resolve("balanced_accuracy", zero_division=math.nan),
    "Macro F1": resolve("f1", average="macro", zero_division=math.nan),
    "Kappa": resolve("kappa", zero_division=math.nan),
}
_F1_OF_POSITIVE = resolve("f1", average="binary", zero_division=math.nan)
_HEADLINE_OF_MATCHES = {
    **{
        title: resolve(name, average="micro", zero_division=math.nan)
        for title, name in _COLUMNS.items()
    },
    "Macro F1": _HEADLINE["Macro F1"],
}


class Selection(NamedTuple):
    """The positions that the page has, ascending. It numbers them anew."""

    classes: HostArray
    groups: HostArray
    used_groups: int  # with those that it has no room for

    @classmethod
    def of(cls, tally: Tally, baseline: Tally | None) -> Selection:
        spec = tally.spec
        is_used = np.full(spec.reported.size, spec.reported.size <= MOST_CLASSES)
        for counts in [tally] if baseline is None else [tally, baseline]:
            for _, pred, true, _ in _cells(counts).pooled().chunks():
                is_used[pred] = is_used[true] = True
        check_size(int(is_used.sum()), MOST_CLASSES, "classes that occur")
        is_used[0] |= not is_used.any()
        groups, used = np.zeros(0, int), groups_in_use(tally)
        if used.size:
            metric = _headline(spec)[ranked_by(spec)]
            is_many = used.size > limits.PAGE_GROUPS
            figures = _figure(metric, outcomes_of(tally, True)) if is_many else None
            groups = worst_groups(used, figures, limits.PAGE_GROUPS)
        return cls(np.flatnonzero(is_used), groups, used.size)


def groups_in_use(tally: Tally) -> HostArray:
    is_used = np.zeros(tally.spec.shape[0] // tally.spec.tables, bool)
    for table, _, _, _ in tally.cells.chunks() if tally.spec.groups else ():
        is_used[table // tally.spec.tables] = True
    return np.flatnonzero(is_used)


def worst_groups(used: HostArray, figures: HostArray | None, room: int) -> HostArray:
    """Those with the lowest figures, of which NaN is last. Without figures, all must fit."""
    if figures is None:
        return used
    return np.sort(used[np.argsort(figures[used], kind="stable")[:room]])


def note_on_groups(shown: int, used: int, title: str) -> list[str]:
    note = f"Of {used:,} groups, the page has the {shown:,} where {title} is lowest."
    return [note] if shown < used else []


def _headline(spec: Spec) -> dict[str, MetricCall]:
    metrics = _HEADLINE_OF_MATCHES if spec.has_background else _HEADLINE
    if spec.kind.usual_average(spec) == "binary":
        with contextlib.suppress(InputError):  # the page has both classes' figures in any case
            name = spec.reported.label(positive_class(spec.reported, said_positive(spec)))
            metrics = dict(
                (f"F1 of {name}", _F1_OF_POSITIVE) if title == "Macro F1" else (title, metric)
                for title, metric in metrics.items()
            )
    return metrics if spec.catch_all is None else metrics | {"Coverage": resolve(coverage)}


def ranked_by(spec: Spec) -> str:
    """The title of the figure that says which groups are the worst."""
    of_positive = (title for title, x in _headline(spec).items() if x is _F1_OF_POSITIVE)
    return "F1" if spec.has_background else next(of_positive, "Accuracy")


def _figure(metric: MetricCall, outcomes: Outcomes) -> HostArray:
    """Without anything to find, F1 is 0 whatever the model does, so it is left undefined."""
    sought = outcomes.support[..., : proper_classes(outcomes)].sum(-1)
    if metric.average == "binary":
        sought = outcomes.support[..., positive_position(outcomes)]
    return np.where((sought == 0) & (metric.name == "f1"), np.nan, metric.of(outcomes))


def check_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise ValueError(
            f"the explorer holds {most:,} {what} at most; see collapse, group and plot(top=...)"
        )


def _cells(tally: Tally) -> Cells:
    return tally.whole("the explorer")


def page_data(tally: Tally, baseline: Tally | None, selection: Selection) -> dict[str, Any]:
    spec, notes = tally.spec, []
    if spec.has_background:
        notes.append("Precision, recall and F1 at the top are micro averages.")
    if spec.catch_all is not None:
        notes.append(
            f"“{spec.reported.extra}” takes the predictions that are none of the classes. They "
            "count as wrong, and coverage is the share of all the others."
        )
    tables = _tables(tally, selection.groups)
    others: list[SparseCells | None] = [None] * len(tables)
    if baseline is not None:
        theirs = places_by_label(spec.groups, baseline.spec.groups)[selection.groups]
        views_with = [0, *np.flatnonzero(theirs >= 0) + 1]
        for view, table in zip(views_with, _tables(baseline, theirs[theirs >= 0]), strict=True):
            others[view] = table if table.amounts.size else None
    names = ["All groups", *shown_names(spec.groups, selection.groups)] if spec.groups else [""]
    views = [
        {"name": name, **_view(spec, table, other, selection.classes)}
        for name, table, other in zip(names, tables, others, strict=True)
    ]
    notes += note_on_groups(selection.groups.size, selection.used_groups, ranked_by(spec))
    if unused := spec.reported.size - selection.classes.size:
        notes.append(f"{unused:,} classes without samples are left out.")

    _, pred, true, amount = tables[0].gathered()
    places = [np.searchsorted(selection.classes, x) for x in (pred, true)]
    shape = (1, selection.classes.size, selection.classes.size)
    compact = of_chunks(shape, amount.dtype, [Chunk(0 * pred, places[0], places[1], amount)])
    has_extra = selection.classes[-1] == spec.reported.proper
    return {
        "names": shown_names(spec.reported, selection.classes),
        "background": selection.classes.size - 1 if has_extra and spec.has_background else None,
        "classCount": spec.reported.proper,
        "rowsAreTrue": spec.rows == "true",
        "unit": "weight" if spec.weighted else spec.kind.unit,
        "cluster": select(spec, compact, None, "cluster").positions.tolist(),
        "rankedBy": ranked_by(spec),
        "views": views,
        "notes": notes,
    }


def samples_of_cells(tally: Tally, selection: Selection) -> PageSamples:
    spec, kept = tally.spec, tally.samples
    assert kept is not None
    kept = kept.at(by_confidence(kept.scores[:, 0], spec.score_thresholds))
    pred, true = np.divmod(kept.cells[:, 0], spec.reported.size)
    cells, views = _keys(selection.classes, pred, true), view_numbers(kept.groups, selection.groups)
    chosen = most_confident(np.arange(cells.size), cells, views, pred == true, kept.scores[:, 0])
    chosen = chosen._replace(owner=true[chosen.samples])
    return PageSamples(kept, views, cells[:, None].astype(np.int32), pred != true, chosen)


def view_numbers(groups: HostArray, listed: HostArray) -> HostArray:
    """0, which is the view of all, for a group that the page does not list."""
    return np.where(np.isin(groups, listed), np.searchsorted(listed, groups) + 1, 0)


def shown_names(classes: Classes, positions: HostArray) -> list[str]:
    return [with_visible_spaces(str(label)) for label in classes.distinct_at(positions.tolist())]


def _tables(tally: Tally, groups: HostArray) -> list[SparseCells]:
    """The pooled one, and then those of `groups`."""
    cells, room = _cells(tally), limits.PAGE_CELLS

    def gathered(source: Cells, wanted: HostArray) -> SparseCells:
        nonlocal room
        chunks = []
        for chunk in source.chunks() if wanted.size else ():
            is_wanted = np.isin(chunk.table, wanted)
            chunks.append(Chunk(*(part[is_wanted] for part in chunk)))
            room -= chunks[-1].amount.size
            check_size(limits.PAGE_CELLS - room, limits.PAGE_CELLS, "cells that occur")
        return of_chunks(source.shape, source.dtype, chunks)

    pooled, each = gathered(cells.pooled(), np.arange(1)), gathered(cells, groups)
    return [pooled, *map(each.tables, groups.tolist())]


def _view(
    spec: Spec, table: SparseCells, other: SparseCells | None, classes: HostArray
) -> dict[str, Any]:
    now = spec.kind.outcomes(spec, table)
    before = None if other is None else spec.kind.outcomes(spec, other)
    headline: list[dict[str, Any]] = []
    for title, metric in _headline(spec).items():
        value = _figure(metric, now)
        change = before and value - _figure(metric, before)
        headline.append(
            {"title": title, "value": listed_rates(value), "change": listed_rates(change)}
        )
    total = now.support[: spec.reported.proper].sum().item()
    noun = f"True {spec.kind.units}" if spec.has_background else "Samples"
    noun = "Weight" if spec.weighted else noun
    headline.append({"title": noun, "value": total, "text": format_count(total)})

    rows = classes[classes < spec.reported.proper]
    if (
        spec.groups is not None and rows.size > 100
    ):  # so that many groups of many classes stay small
        rows = rows[(now.support + now.fp)[rows] > 0]
    columns = {
        title: resolve(name, zero_division=math.nan).of(now) for title, name in _COLUMNS.items()
    }
    if before is not None:
        changes = columns["F1"] - resolve("f1", zero_division=math.nan).of(before)
        columns["F1 change"] = np.where((now.support > 0) & (before.support > 0), changes, np.nan)
    listed = [
        {"title": t, "kind": "change" if "change" in t else "rate", "values": listed_rates(x[rows])}
        for t, x in columns.items()
    ]
    listed.append({"title": "Support", "kind": "count", "values": now.support[rows].tolist()})
    return {
        "headline": headline,
        "classes": np.searchsorted(classes, rows).tolist(),
        "columns": listed,
        "cells": _cell_lists(table, classes),
        "baseline": other and _cell_lists(other, classes),
    }


def _cell_lists(table: SparseCells, classes: HostArray) -> dict[str, list[float]]:
    _, pred, true, amount = table.gathered()
    keys = _keys(classes, pred, true)
    order = np.argsort(keys)
    order = order[amount[order] != 0]  # weights of 0
    return {"key": keys[order].tolist(), "count": amount[order].tolist()}


def _keys(classes: HostArray, pred: HostArray, true: HostArray) -> HostArray:
    """The page's own numbers for cells."""
    return np.searchsorted(classes, true) * classes.size + np.searchsorted(classes, pred)


def listed_rates(values: Any) -> Any:
    """As JSON has them, with null for what is undefined."""
    if values is None:
        return None
    rounded = np.round(np.asarray(values, np.float64), 10) + 0.0
    return np.where(np.isnan(rounded), np.array(None), rounded).tolist()

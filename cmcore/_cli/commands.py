"""What each subcommand does."""

from __future__ import annotations

import functools
import math
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cmcore
from cmcore._analyses.compare import CompareOptions, Rival, compared, comparison_report
from cmcore._cli.decision import Choice, at_chosen, choice_of, cross_fitted, decided
from cmcore._cli.inputs import (
    check_has_columns,
    check_outputs,
    counted,
    counting_options,
    input_files,
    models_of,
    reading_options,
    with_excluded,
)
from cmcore._core.classes import as_number_if_spelt
from cmcore._core.kind import COUNTS
from cmcore._core.rearranging import anonymous
from cmcore._display.explorer.page import PageOptions
from cmcore._display.report import Column, Report
from cmcore._display.text import listed_thresholds, number_text
from cmcore._engine.holder import Holder
from cmcore._kinds.base import accumulator_over
from cmcore._kinds.boxes.accumulator import BOXES, BoxConfusionMatrix
from cmcore._kinds.boxes.files import read_images
from cmcore._kinds.boxes.summary import TITLES, summary_of_files
from cmcore._kinds.boxes.yolo import files_in
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.spans.accumulator import SPANS, SpanConfusionMatrix
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore._kinds.sweep.page import CHOSEN_HERE
from cmcore._stats.comparison import Paired
from cmcore._stats.intervals import Request
from cmcore.metrics._calls import resolve


class Result(NamedTuple):
    table: Report
    # Makes it again with NaN for 0/0, so that --require can tell what is undefined.
    strict: Callable[[], Report]


def report(arguments: Namespace) -> Result:
    names, choice = _metrics(arguments), choice_of(arguments)
    if len(arguments.models) > 1:
        raise ValueError("each --score is a model; use compare, or list one's columns together")
    with input_files(arguments) as paths:
        are_saved = all(path.suffix == ".cmcore" for path in paths)
        if choice is not None and not (arguments.score or are_saved):
            raise ValueError(
                "--pick and --cost choose among scores; name their column with --score"
            )
        counts = shown = counted(paths, arguments)
    by_group = bool(counts.groups is not None and (arguments.group or are_saved))
    by_group = by_group and (arguments.gap or not arguments.group_mean)
    intervals = arguments.intervals or (arguments.gap and not counts._spec.weighted)
    options = {"by_group": by_group, "gap": arguments.gap, "average": _average(arguments)}
    options |= {"over": arguments.over, "group_mean": arguments.group_mean}
    make: Callable[..., Report] = functools.partial(counts.report, **options)
    if isinstance(counts, ThresholdSweep):
        if choice is not None:
            shown, choice = at_chosen(counts, choice, arguments)
        elif arguments.threshold is not None:
            shown = counts.at([arguments.threshold])
        make = functools.partial(decided, counts, shown, choice, **options)
    elif choice is not None:
        raise ValueError("--pick and --cost choose among scores, and these counts have none")
    table = make(names or None, intervals=intervals)
    _write_files(counts, shown, arguments, choice)
    return Result(table, lambda: make(_strict(names or shown._kind.reported)))


def boxes(arguments: Namespace) -> Result:
    names, options = _metrics(arguments), _matching_options(arguments)
    paths = Path(arguments.truth), Path(arguments.detections)
    check_outputs(
        arguments, [y for x in paths for y in (files_in(x).values() if x.is_dir() else [x])]
    )
    options |= {x: getattr(arguments, x) for x in ("iou", "min_score", "max_detections")}
    files = read_images(paths[1], paths[0], options, arguments.encoding)
    arguments.image_ids = files.ids
    if "average_precision" in names and not files.has_scores:
        raise ValueError("average_precision ranks detections by their scores, and these have none")
    areas = ["average_precision"] if files.has_scores else []
    names = names or [*BOXES.reported, *areas, *COUNTS[:3]]
    table, strict = _of_matches(BoxConfusionMatrix._of_files(files), names, arguments)
    if files.has_scores:
        figures = summary_of_files(files)
        overall = {Column(key, title): (figures[key],) for key, title in TITLES.items()}
        notes = [
            "Above the table: COCO's summary, of all classes at IoU 0.5 to 0.95.",
            *table._notes,
        ]
        table = replace(table, _overall={**table._overall, **overall}, _notes=notes)
    return Result(table, strict)


def spans(arguments: Namespace) -> Result:
    names, options = _metrics(arguments), _matching_options(arguments)
    with input_files(arguments) as paths:
        counts = SpanConfusionMatrix.from_files(
            paths, encoding=arguments.encoding, scheme=arguments.scheme, **options
        )
    return _of_matches(counts, names or [*SPANS.reported, *COUNTS[:3]], arguments)


def _matching_options(arguments: Namespace) -> dict[str, Any]:
    on_invalid = "skip" if arguments.skip_invalid else "raise"
    return {"labels": arguments.labels, "on_invalid": on_invalid, "store": "dense"}


def _of_matches(counts: Any, names: list[str], arguments: Namespace) -> Result:
    counts = with_excluded(counts, arguments)
    table = counts.report(names, intervals=arguments.intervals, average=_average(arguments))
    _write_files(counts._over(counts._holder.copy(keep_samples=False)), counts, arguments)
    return Result(table, lambda: counts.report(_strict(names), average=_average(arguments)))


def compare(arguments: Namespace) -> Result:
    given, choice = _metrics(arguments), choice_of(arguments)
    names, tallies, triples = models_of(arguments)
    notes = []
    if choice is not None:
        sweeps = [accumulator_over(Holder.of(x)) for x in tallies]
        if not isinstance(sweeps[0], ThresholdSweep):
            raise ValueError(
                "--pick and --cost choose among scores; name their columns with --score"
            )
        tallies = [cross_fitted(x, choice, arguments.over)._holder.tally() for x in sweeps]
        listed = [listed_thresholds(x.spec.thresholds or (), number_text) for x in tallies]
        notes = [f"Each model is cross-fitted {choice.words}. From all samples, they would have:"]
        notes += [f"{name}: {text}." for name, text in zip(names, listed, strict=True)]
    if arguments.html and (len(tallies) > 2 or tallies[0].spec.kind is not ConfusionMatrix._kind):
        raise ValueError(
            "--html shows two matrices; for scores, give them as --pred with --threshold"
        )
    average: Any = "auto" if arguments.average is None else _average(arguments)
    request, are_two = (
        Request(over=arguments.over, group_mean=arguments.group_mean),
        len(names) == 2,
    )
    own: list[str | None] = [None] if are_two else list(names[1:])
    titles = names if are_two else (names[0], "other")

    def make(metrics: Any) -> Report:
        options = CompareOptions(metrics, average, request, 3, not arguments.unpaired, titles)
        options = options._replace(notes=notes)
        if triples is None or request.settled(tallies[0]).over == "groups":
            return compared(tallies, own, options)
        options = options._replace(request=request.settled(tallies[0]))
        parts = zip(own, tallies[1:], triples, strict=True)
        return comparison_report(
            tallies[0], [Rival(n, Paired((tallies[0], x), pairs)) for n, x, pairs in parts], options
        )

    table = make(metrics := given or list(tallies[0].spec.kind.compared))
    if arguments.html:
        # Ids and groups served to pair the models, and the page does not show them.
        first, second = (ConfusionMatrix._over(Holder.of(anonymous(x))) for x in tallies)
        second.to_html(arguments.html, baseline=first, title=_title_of(names, arguments))
    return Result(table, lambda: make(_strict(metrics)))


def _title_of(names: list[str], arguments: Namespace) -> str:
    """Without folders, which are nobody else's business."""
    if names is arguments.files:
        names = [Path(name).name for name in names]
    return " against ".join(names[::-1]) if names[0] != names[1] else "Second model against first"


def slices(arguments: Namespace) -> Result:
    names = ("by", "depth", "min_support", "count", "over")
    options = {name: getattr(arguments, name) for name in names} | {"average": _average(arguments)}
    for flag, name in (("group", "group"), ("score", "score"), ("metrics", "metric")):
        if len(given := getattr(arguments, flag) or [None]) > 1:
            raise ValueError(f"slices takes one name after --{flag}")
        options[name] = given[0]
    options["exclude"] = list(map(as_number_if_spelt, arguments.exclude or ()))
    with input_files(arguments) as paths:
        check_has_columns(paths, arguments)
        options |= {"pred": arguments.pred, "true": arguments.true}
        table = cmcore.slices(
            paths, **options, **counting_options(arguments), **reading_options(arguments)
        )
    if arguments.plot:
        table.plot(min(arguments.top, 200), path=arguments.plot)
    is_for_people = arguments.format not in ("json", "csv")
    return Result(
        table._first(arguments.top, "see --top") if is_for_people else table, lambda: table
    )


def _write_files(
    counts: Any, shown: Any, arguments: Namespace, choice: Choice | None = None
) -> None:
    is_sweep = isinstance(shown, ThresholdSweep)
    draw = getattr(shown, "plot_roc" if is_sweep else "plot", None)
    if arguments.plot and draw is None:
        raise ValueError(f"a {type(shown).__name__} has no matrix to plot")
    if arguments.html and not hasattr(shown, "to_html"):
        raise ValueError(f"a {type(shown).__name__} has no explorer")
    if arguments.save:
        counts.save(arguments.save)
    if arguments.plot and draw is not None:
        draw(path=arguments.plot)
    if arguments.html and isinstance(counts, ThresholdSweep):
        caveats = []
        if choice is not None and arguments.pick_on:
            caveats = [choice.words]
        elif choice is not None:
            caveats = [CHOSEN_HERE, "The command's report has cross-fitted ones."]
        options = PageOptions("Thresholds", None, 0, caveats=caveats)
        counts._page(None if is_sweep else shown._spec.thresholds, options, arguments.html)
    elif arguments.html:
        shown.to_html(arguments.html, group_mean=getattr(arguments, "group_mean", None))


def _average(arguments: Namespace) -> Any:
    return None if arguments.average == "none" else arguments.average


def _metrics(arguments: Namespace) -> list[str]:
    names = list(arguments.metrics or ())
    for name in set(names) - {"support", *COUNTS}:
        resolve(name)  # so that a wrong name is told before a long read
    return names


def _strict(names: Any) -> list[Any]:
    return [
        name
        if name in ("support", *COUNTS) or resolve(name).is_of_scores
        else functools.partial(
            resolve(name).function, **resolve(name, zero_division=math.nan).options
        )
        for name in names
    ]

"""What each subcommand does."""

from __future__ import annotations

import functools
import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cmcore
from cmcore._analyses.compare import CompareOptions, Rival, compared, comparison_report
from cmcore._cli.decision import at_chosen, choice_of, cross_fitted, decided
from cmcore._cli.inputs import (
    check_has_columns,
    check_outputs,
    counted,
    counting_options,
    input_files,
    models_of,
    reading_options,
)
from cmcore._core.errors import InputError
from cmcore._core.kind import COUNTS
from cmcore._core.rearranging import anonymous
from cmcore._display.report import Report
from cmcore._display.text import listed_thresholds, number_text
from cmcore._engine.holder import Holder
from cmcore._files.paths import file_options
from cmcore._kinds.base import accumulator_over
from cmcore._kinds.boxes.accumulator import BOXES, BoxConfusionMatrix
from cmcore._kinds.boxes.files import files_in, read_coco, read_yolo
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.spans.accumulator import SPANS, SpanConfusionMatrix
from cmcore._kinds.spans.tags import read_conll
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore._stats.comparison import Paired
from cmcore._stats.intervals import Request
from cmcore.metrics._calls import resolve


class Result(NamedTuple):
    table: Report
    # Makes it again with NaN for 0/0, so that --require can tell what is undefined.
    strict: Callable[[], Report]


def report(arguments: Namespace) -> Result:
    names, choice = _metrics(arguments), choice_of(arguments)
    with input_files(arguments) as paths:
        are_saved = all(path.suffix == ".cmcore" for path in paths)
        if choice is not None and not (arguments.score or are_saved):
            raise ValueError(
                "--pick and --cost choose among scores; name their column with --score"
            )
        counts = shown = counted(paths, arguments)
    by_group = bool(counts.groups is not None and (arguments.group or are_saved))
    intervals = arguments.intervals or (arguments.gap and not counts._spec.weighted)
    options = {"by_group": by_group, "gap": arguments.gap, "average": arguments.average}
    options["over"] = arguments.over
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
    _write_files(counts, shown, arguments)
    return Result(table, lambda: make(_strict(names or shown._kind.reported)))


def boxes(arguments: Namespace) -> Result:
    names, options = _metrics(arguments), _matching_options(arguments)
    truth, found = Path(arguments.truth), Path(arguments.detections)
    if truth.is_dir() != found.is_dir():
        other = found if truth.is_dir() else truth
        cause = "is a file beside a folder" if other.exists() else "does not exist"
        raise InputError(
            f"{other} {cause}; give two folders of YOLO's, or two files of COCO's", file=other
        )
    if truth.is_dir():
        check_outputs(arguments, [*files_in(truth).values(), *files_in(found).values()])
        encoding = file_options(arguments.encoding, None).encoding
        labels, ids, preds, targets, has_scores = read_yolo(
            truth, found, arguments.labels, encoding, arguments.skip_invalid
        )
        options |= {"labels": labels, "box_format": "cxcywh"}
    elif arguments.labels:
        raise ValueError("--labels is for YOLO's folders; COCO's files name their classes")
    else:
        check_outputs(arguments, (truth, found))
        (options["labels"], ids, preds, targets), has_scores = read_coco(truth, found), True
        options["box_format"] = "xywh"
    arguments.image_ids = ids
    if "average_precision" in names and not has_scores:
        raise ValueError("average_precision ranks detections by their scores, and these have none")
    areas = ["average_precision"] if has_scores else []
    names = names or [*BOXES.reported, *areas, *COUNTS[:3]]
    options |= {x: getattr(arguments, x) for x in ("iou", "min_score", "max_detections")}
    if "average_precision" in names:  # for which the images' ids order equal scores
        options |= {"ids": np.argsort(np.argsort(ids, kind="stable")), "keep_samples": True}
    counts = BoxConfusionMatrix.from_data(preds=preds, targets=targets, **options)
    return _of_matches(counts, names, arguments)


def spans(arguments: Namespace) -> Result:
    names, options = _metrics(arguments), _matching_options(arguments)
    reading = file_options(arguments.encoding, None).encoding, arguments.scheme, arguments.labels
    with input_files(arguments) as paths:
        preds, targets = read_conll(paths, *reading, arguments.skip_invalid)
    options |= {"scheme": arguments.scheme, "labels": arguments.labels}
    counts = SpanConfusionMatrix.from_data(preds=preds, targets=targets, **options)
    return _of_matches(counts, names or [*SPANS.reported, *COUNTS[:3]], arguments)


def _matching_options(arguments: Namespace) -> dict[str, Any]:
    """Intervals resample whole images or sentences, which kept samples name."""
    on_invalid = "skip" if arguments.skip_invalid else "raise"
    return {"on_invalid": on_invalid, "keep_samples": arguments.intervals, "store": "dense"}


def _of_matches(counts: Any, names: list[str], arguments: Namespace) -> Result:
    table = counts.report(names, intervals=arguments.intervals, average=arguments.average)
    plain = counts._over(counts._holder.copy(keep_samples=False))
    _write_files(plain, plain, arguments)
    return Result(table, lambda: counts.report(_strict(names), average=arguments.average))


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
    average: Any = {None: "auto", "none": None}.get(arguments.average, arguments.average)
    request, are_two = Request(over=arguments.over), len(names) == 2
    own: list[str | None] = [None] if are_two else list(names[1:])
    titles = names if are_two else (names[0], "other")

    def make(metrics: Any) -> Report:
        options = CompareOptions(metrics, average, request, 3, not arguments.unpaired, titles)
        options = options._replace(notes=notes)
        if triples is None or request.resampling(tallies[0]).over == "groups":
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
    names = ("pred", "true", "by", "metric", "depth", "min_support", "average", "count", "over")
    options = {name: getattr(arguments, name) for name in names}
    if len(arguments.group or ()) > 1:
        raise ValueError("slices takes one column of groups")
    options["group"] = arguments.group and arguments.group[0]
    with input_files(arguments) as paths:
        check_has_columns(paths, arguments)
        table = cmcore.slices(
            paths, **options, **counting_options(arguments), **reading_options(arguments)
        )
    if arguments.plot:
        table.plot(min(arguments.top, 200), path=arguments.plot)
    is_for_people = arguments.format not in ("json", "csv")
    return Result(
        table._first(arguments.top, "see --top") if is_for_people else table, lambda: table
    )


def _write_files(counts: Any, shown: Any, arguments: Namespace) -> None:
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
    # A sweep's page has one slider, so thresholds that differ by class get the matrix's page.
    is_decided = isinstance(counts, ThresholdSweep) and not is_sweep
    if arguments.html and is_decided and len(set(shown._spec.thresholds)) == 1:
        counts.to_html(arguments.html, threshold=shown._spec.thresholds[0])
    elif arguments.html:
        shown.to_html(arguments.html)


def _metrics(arguments: Namespace) -> list[str]:
    names = list(arguments.metrics or ())
    for name in set(names) - {"support", *COUNTS}:
        resolve(name)  # so that a wrong name is told before a long read
    return names


def _strict(names: Any) -> list[Any]:
    return [
        name
        if name in ("support", *COUNTS) or resolve(name).is_of_scores
        else functools.partial(resolve(name).function, zero_division=math.nan)
        for name in names
    ]

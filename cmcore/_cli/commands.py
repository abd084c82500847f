"""What each subcommand does. Each returns the text to print."""

from __future__ import annotations

import json
import math
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._cli.decision import choice_of, decided
from cmcore._cli.inputs import (
    check_outputs,
    counting_options,
    input_files,
    saved_counts,
    score_roles,
    sweep_options,
    tables_of,
)
from cmcore._counting.holder import Holder
from cmcore._display.reports.by_class import DEFAULT_METRICS
from cmcore._display.reports.comparison import comparison_report
from cmcore._display.reports.report import Report
from cmcore._functions.compare import COMPARED, MACRO
from cmcore._functions.merge import merge
from cmcore._ingest.files import count_models, count_rows
from cmcore._ingest.score_files import count_scores
from cmcore._io.coco import read_coco
from cmcore._model.errors import warn
from cmcore._model.kinds import SWEEP
from cmcore._model.messages import file_named
from cmcore._statistics.intervals import Request
from cmcore._statistics.pairing import paired
from cmcore.metrics._resolve import resolve


def report(arguments: Namespace) -> str:
    names, choice = _metrics(arguments), choice_of(arguments)
    with input_files(arguments) as paths:
        saved, others = (
            [x for x in paths if (x.suffix == ".cmcore") == is_it] for is_it in (True, False)
        )
        parts: list[Any] = [saved_counts(path, arguments) for path in saved]
        are_scores = arguments.score if others else isinstance(parts[0], ThresholdSweep)
        if choice is not None and not are_scores:
            raise ValueError(
                "--pick and --cost choose among scores; name their column with --score"
            )
        if unnamed := [x for x in saved if others and x not in map(Path, arguments.files)]:
            warn(
                file_named(unnamed[0])
                + " lies among the predictions, and its counts are added to theirs"
            )
        parts += [_counted(others, arguments)] if others else []
    counts = shown = merge(parts) if len(parts) > 1 else parts[0]
    by_group = bool(counts.groups is not None and (arguments.group or not others))
    if isinstance(counts, ThresholdSweep):
        table, matrix = decided(counts, choice, names, arguments, by_group)
        shown = counts if matrix is None else matrix
    else:
        table = counts.report(
            names or DEFAULT_METRICS,
            intervals=arguments.intervals,
            by_group=by_group,
            average=arguments.average,
        )
    _write_files(counts, shown, arguments)
    return _formatted(table, arguments.format)


def _counted(paths: list[Path], arguments: Namespace) -> ConfusionMatrix | ThresholdSweep:
    roles = {role: getattr(arguments, role) for role in ("true", "group", "count", "id")}
    if not arguments.score:
        with tables_of(paths, {"pred": arguments.pred} | roles, arguments) as tables:
            return ConfusionMatrix._over(count_rows(tables, counting_options(arguments)))
    scores, options = score_roles(arguments), sweep_options(arguments)
    if arguments.intervals and len(scores) > 1 and not arguments.count:  # for their averages
        options["keep_samples"] = True
    with tables_of(paths, scores | roles, arguments) as tables:
        return ThresholdSweep._over(count_scores(tables, options, [list(scores)])[0])


def boxes(arguments: Namespace) -> str:
    metrics = _metrics(arguments) or DEFAULT_METRICS
    check_outputs(arguments, map(Path, (arguments.truth, arguments.detections)))
    labels, image_ids, preds, targets = read_coco(arguments.truth, arguments.detections)
    by_image = arguments.intervals
    counts = BoxConfusionMatrix(
        labels=labels,
        iou=arguments.iou,
        min_score=arguments.min_score,
        box_format="xywh",
        on_invalid="skip" if arguments.skip_invalid else "raise",
        groups=len(targets) if by_image else None,
        store="sparse" if by_image else "dense",
    )
    arguments.row_names = [f"the image {x!r}" for x in image_ids]
    counts.update(preds, targets, group=list(range(len(targets))) if by_image else None)
    over: Any = "groups" if by_image else "samples"
    table = counts.report(metrics, intervals=by_image, over=over, average=arguments.average)
    _write_files(counts, counts, arguments)
    return _formatted(table, arguments.format)


def _compare_scores(arguments: Namespace) -> str:
    scores, options = score_roles(arguments), sweep_options(arguments)
    if arguments.threshold is not None or arguments.html:
        raise ValueError("to compare the matrices at a --threshold, give the scores as --pred")
    roles = {role: getattr(arguments, role) for role in ("true", "group", "count")}
    metrics, over = (
        _metrics(arguments) or SWEEP.compared,
        "groups" if arguments.group else "samples",
    )
    options["keep_samples"] = not arguments.group
    with input_files(arguments) as paths, tables_of(paths, scores | roles, arguments) as tables:
        tallies = [x.tally() for x in count_scores(tables, options, [[role] for role in scores])]
    pairing = None if arguments.group else paired(*tallies)
    request = Request(over=cast(Any, over))
    table = comparison_report(tallies, pairing, metrics, MACRO, request, 3, arguments.score)
    return _formatted(table, arguments.format)


def compare(arguments: Namespace) -> str:
    if len(arguments.score or arguments.pred or ()) != 2:
        raise ValueError(
            "give --pred twice, or --score: for the first model, and then for the second"
        )
    if arguments.score:
        return _compare_scores(arguments)
    roles = dict(zip(("pred", "other"), arguments.pred, strict=True))
    roles |= {role: getattr(arguments, role) for role in ("true", "group", "count")}
    metrics, average = _metrics(arguments) or COMPARED, arguments.average or MACRO
    with input_files(arguments) as paths, tables_of(paths, roles, arguments) as tables:
        tallies, triples = count_models(tables, counting_options(arguments))
    request = Request(over="groups" if arguments.group else "samples")
    pairs = None if arguments.group else triples
    table = comparison_report(tallies, pairs, metrics, average, request, 3, arguments.pred)
    if arguments.html:
        first, second = (ConfusionMatrix._over(Holder.of(tally)) for tally in tallies)
        second.to_html(arguments.html, baseline=first, title=" against ".join(arguments.pred[::-1]))
    return _formatted(table, arguments.format)


def _write_files(counts: Any, shown: Any, arguments: Namespace) -> None:
    draw = getattr(shown, "plot_roc" if isinstance(shown, ThresholdSweep) else "plot", None)
    if arguments.plot and draw is None:
        raise ValueError(f"a {type(shown).__name__} has no matrix to plot")
    if arguments.html and not hasattr(shown, "to_html"):
        raise ValueError(f"a {type(shown).__name__} has no explorer")
    if arguments.save:
        counts.save(arguments.save)
    if arguments.plot and draw is not None:
        draw(path=arguments.plot)
    if arguments.html:
        shown.to_html(arguments.html)


def _metrics(arguments: Namespace) -> list[str]:
    names = [name.strip() for given in arguments.metrics or () for name in given.split(",")]
    for name in set(names) - {"support"}:
        resolve(name)  # so that a wrong name is told before a long read
    return names


def _formatted(table: Report, form: str) -> str:
    if form == "json":  # which has no NaN or infinity
        figures = {key: x if math.isfinite(x) else None for key, x in table.to_dict().items()}
        return json.dumps(figures | table._said(), indent=1)
    return str(table) if form == "text" else str(getattr(table, f"to_{form}")())

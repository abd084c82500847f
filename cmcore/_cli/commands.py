"""What each subcommand does. Each returns the text to print."""

from __future__ import annotations

import contextlib
import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._cli.progress import showing_progress
from cmcore._counting.holder import Holder
from cmcore._display.reports.by_class import DEFAULT_METRICS
from cmcore._display.reports.comparison import comparison_report
from cmcore._display.reports.report import Report
from cmcore._functions.compare import COMPARED
from cmcore._functions.load import load
from cmcore._functions.merge import merge
from cmcore._ingest.files import count_models, count_rows, open_files
from cmcore._io.coco import read_coco
from cmcore._io.paths import copied, find_files
from cmcore._meaning.identity import is_word
from cmcore._model.errors import InputError
from cmcore._model.labels import as_number_if_spelt
from cmcore._model.messages import file_named
from cmcore._statistics.intervals import Request
from cmcore.metrics._resolve import resolve


def report(arguments: Namespace) -> str:
    metrics = _metrics(arguments) or DEFAULT_METRICS
    with _files(arguments) as paths:
        parts: list[Any] = [load(path) for path in paths if path.suffix == ".cmcore"]
        if tables := [path for path in paths if path.suffix != ".cmcore"]:
            parts.append(_read(tables, arguments))
    counts = merge(parts)
    if arguments.plot and not hasattr(counts, "plot"):
        raise ValueError(f"a {type(counts).__name__} has no matrix to plot")
    if arguments.html and not hasattr(counts, "to_html"):
        raise ValueError(f"a {type(counts).__name__} has no explorer")
    by_group = counts.groups is not None and (arguments.group or not tables)
    table = counts.report(metrics, intervals=arguments.intervals, by_group=bool(by_group))
    _write_files(counts, arguments)
    return _formatted(table, arguments.format)


def boxes(arguments: Namespace) -> str:
    metrics = _metrics(arguments) or DEFAULT_METRICS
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
    table = counts.report(metrics, intervals=by_image, over="groups" if by_image else "samples")
    _write_files(counts, arguments)
    return _formatted(table, arguments.format)


def _write_files(counts: Any, arguments: Namespace) -> None:
    if arguments.save:
        counts.save(arguments.save)
    if arguments.plot:
        counts.plot(path=arguments.plot)
    if arguments.html:
        counts.to_html(arguments.html)


def compare(arguments: Namespace) -> str:
    if len(arguments.pred) != 2:
        raise ValueError("give --pred twice: for the first model, and then for the second")
    roles = dict(zip(("pred", "other"), arguments.pred, strict=True))
    roles |= {role: getattr(arguments, role) for role in ("true", "group", "count")}
    metrics = _metrics(arguments) or COMPARED
    with _files(arguments) as paths:
        files = open_files(paths, roles, arguments.encoding, arguments.sheet, None)
        with showing_progress(files.progress):
            tallies, triples = count_models(files, roles, _options(arguments))
    request = Request(over="groups" if arguments.group else "samples")
    pairs = None if arguments.group else triples
    table = comparison_report(tallies, pairs, metrics, "macro", request, 3, arguments.pred)
    if arguments.html:
        first, second = (ConfusionMatrix._over(Holder.of(tally)) for tally in tallies)
        second.to_html(arguments.html, baseline=first, title=" against ".join(arguments.pred[::-1]))
    return _formatted(table, arguments.format)


def _metrics(arguments: Namespace) -> list[str]:
    names = [name.strip() for given in arguments.metrics or () for name in given.split(",")]
    for name in set(names) - {"support"}:
        resolve(name)  # so that a wrong name is told before a long read
    return names


@contextlib.contextmanager
def _files(arguments: Namespace) -> Iterator[list[Path]]:
    others = [name for name in arguments.files if name != "-"]
    paths = find_files(others) if others else []
    if "-" not in arguments.files:
        yield paths
        return
    with copied(sys.stdin.buffer, ".csv") as piped:
        arguments.file_names = {piped: "standard input"}
        yield [*paths, piped]


def _read(paths: list[Path], arguments: Namespace) -> ConfusionMatrix:
    if arguments.pred is None or arguments.true is None:
        raise InputError(
            "to read " + file_named(paths[0]) + ", name its columns with --pred and --true"
        )
    roles = {role: getattr(arguments, role) for role in ("pred", "true", "group", "count", "id")}
    files = open_files(paths, roles, arguments.encoding, arguments.sheet, arguments.threshold)
    with showing_progress(files.progress):
        return ConfusionMatrix._over(count_rows(files, roles, _options(arguments)))


def _options(arguments: Namespace) -> dict[str, Any]:
    names = arguments.labels if any(map(is_word, arguments.labels or ())) else ()

    def label(text: str | None) -> Any:
        return text or None if text in names else as_number_if_spelt(text or None)

    return {
        "labels": arguments.labels and (names or list(map(label, arguments.labels))),
        "catch_all": arguments.catch_all,
        "ignore_index": arguments.ignore and list(map(label, arguments.ignore)),
        "on_invalid": "skip" if getattr(arguments, "skip_invalid", False) else "raise",
        "threshold": arguments.threshold,
        "positive": label(arguments.positive),
    }


def _formatted(table: Report, form: str) -> str:
    if form == "json":  # which has no NaN or infinity
        figures = {key: x if math.isfinite(x) else None for key, x in table.to_dict().items()}
        return json.dumps(figures, indent=1)
    forms = {
        "text": str,
        "csv": Report.to_csv,
        "markdown": Report.to_markdown,
        "latex": Report.to_latex,
    }
    return str(forms[form](table))  # type: ignore[operator]

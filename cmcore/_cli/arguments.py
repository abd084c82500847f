"""What the command takes."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from cmcore._cli import commands
from cmcore._config import __version__


class _Parser(argparse.ArgumentParser):
    def add_argument(self, *names: Any, **options: Any) -> Any:
        if names[0].startswith("--") and names[0] != "--format":
            options.setdefault("action", "extend" if options.get("nargs") else _Once)
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cmcore: error: {message}; see {self.prog} --help\n")


class _Once(argparse.Action):
    """A second value would replace the first without a word."""

    def __call__(self, parser: Any, found: Any, value: Any, flag: str | None = None) -> None:
        if getattr(found, self.dest) not in (self.default, value):
            parser.error(f"{flag} is given twice")
        setattr(found, self.dest, value)


def parser() -> argparse.ArgumentParser:
    top = _Parser("cmcore", description="Evaluates a classifier from files of its predictions.")
    top.add_argument("--version", action="version", version=f"cmcore {__version__}")
    top.set_defaults(file_names={}, row_names=None)  # for errors, where Python's names would not do
    subcommands = top.add_subparsers(required=True, metavar="COMMAND")

    report = subcommands.add_parser("report", help="a table of metrics for each class or group")
    report.set_defaults(run=commands.report)
    add = report.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet, a workbook, or saved .cmcore counts; - is CSV on "
        "standard input",
    )
    add("--pred", metavar="COLUMN", help="the predictions")
    add("--score", nargs="+", metavar="COLUMN", help="scores: of the positive class, or of each")
    add("--pick", metavar="RULE", help='chooses their threshold: f1, or "specificity>=0.9"')
    add("--cost", nargs="+", metavar="NAME=COST", help="chooses it by costs, such as fp=1 fn=5")
    add("--true", metavar="COLUMN", help="the true classes")
    add("--group", metavar="COLUMN", help="gives a row for each group in place of each class")
    add("--count", metavar="COLUMN", help="how many samples each row stands for")
    add("--id", metavar="COLUMN", help="keeps each sample's id, for --html and --save")
    _add_reading(report)
    add("--skip-invalid", action="store_true", help="leaves invalid rows out, and says how many")
    add("--intervals", action="store_true", help="adds 95%% confidence intervals")
    _add_output(report)
    _add_files(report)

    compare = subcommands.add_parser(
        "compare", help="whether a second model is better than a first"
    )
    compare.set_defaults(run=commands.compare)
    add = compare.add_argument
    add("files", nargs="+", metavar="FILE", help="as for report, with a column for each model")
    add("--true", required=True, metavar="COLUMN", help="the true classes")
    add(
        "--pred",
        action="append",
        metavar="COLUMN",
        help="once for each of two models",
    )
    add("--score", nargs="+", metavar="COLUMN", help="in its place, each model's scores")
    add("--group", metavar="COLUMN", help="resamples these whole groups, such as patients")
    add("--count", metavar="COLUMN", help="how many samples each row stands for")
    _add_reading(compare)
    _add_output(compare)
    add("--html", metavar="PATH", help="writes the second model's explorer, with the change")

    boxes = subcommands.add_parser("boxes", help="a detector's matrix, from COCO's files")
    boxes.set_defaults(run=commands.boxes)
    add = boxes.add_argument
    add("truth", metavar="TRUTH.json", help="the annotations")
    add("detections", metavar="DETECTIONS.json", help="the results")
    add("--iou", type=float, default=0.5, help="the least overlap of a match; 0.5 by default")
    add("--min-score", type=float, default=0.0, help="drops detections with a lower score")
    add("--skip-invalid", action="store_true", help="leaves invalid boxes out, and says how many")
    add("--intervals", action="store_true", help="adds 95%% confidence intervals, over images")
    _add_output(boxes)
    _add_files(boxes)
    return top


def _add_files(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--plot", metavar="PATH", help="draws the matrix to this file")
    add("--html", metavar="PATH", help="writes the explorer to this file")
    add("--save", metavar="PATH", help="saves the counts as a .cmcore file")


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--labels", nargs="+", metavar="CLASS", help="the classes in order; by default those found")
    add("--catch-all", metavar="NAME", help="counts predictions outside the true classes as wrong")
    add(
        "--ignore",
        nargs="+",
        metavar="CLASS",
        help="drops rows with these targets; '' is an empty cell",
    )
    add("--threshold", type=float, help="the predictions are scores for the positive class")
    add("--positive", metavar="CLASS", help="of two classes; by default the second")
    add("--encoding", default="utf-8", help="of text files, such as cp1252 or utf-16")
    add("--sheet", help="of a workbook")


def _add_output(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--metrics", nargs="+", metavar="NAME", help="such as precision recall f1 mcc")
    averages = ("binary", "macro", "micro", "weighted")
    add("--average", choices=averages, help="over classes; binary is the positive class alone")
    add("--format", default="text", choices=("text", "json", "csv", "markdown", "latex"))

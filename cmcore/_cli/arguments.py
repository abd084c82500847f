"""What the command takes."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from cmcore._cli import commands
from cmcore._config import __version__

_COLUMN, _PATH = {"metavar": "COLUMN"}, {"metavar": "PATH"}
_SWITCH, _REPEATED = {"action": "store_true"}, {"action": "append"}


class _Once(argparse.Action):
    """A second value would replace the first without a word."""

    def __call__(self, parser: Any, found: Any, value: Any, flag: str | None = None) -> None:
        if getattr(found, self.dest) not in (self.default, value):
            parser.error(f"{flag} is given twice")
        setattr(found, self.dest, value)


class _Scores(argparse.Action):
    """Each use names one model's columns."""

    def __call__(self, parser: Any, found: Any, value: Any, flag: str | None = None) -> None:
        found.score, found.models = [*(found.score or ()), *value], [*found.models, value]


# Each flag once: its help, and what else argparse must know.
_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "--pred": ("the predictions; output.label or resps.0 finds a part", _COLUMN),
    "--score": (
        "or scores: of the positive class, or of each",
        _COLUMN | {"nargs": "+", "action": _Scores},
    ),
    "--true": ("the true classes, or their one-hot columns", _COLUMN | {"nargs": "+"}),
    "--group": ("patients, sites or the like; give it again to cross", _COLUMN | _REPEATED),
    "--count": ("how many samples each row stands for", _COLUMN),
    "--id": ("the samples' ids, to show or to pair them", _COLUMN),
    "--by": ("the columns to slice by", _COLUMN | {"nargs": "+", "required": True}),
    "--truth-file": ("another file, which holds the --true column", _PATH),
    "--on": ("the ids that pair the files' rows; qid=id if they differ", _COLUMN | {"nargs": "+"}),
    "--skip-unpaired": (
        "leaves out those of answers, truth or both",
        {"choices": ("answers", "truth", "both"), "metavar": "SIDE"},
    ),
    "--where": ("takes only such rows", {"nargs": "+", "metavar": "COLUMN=VALUE"}),
    "--extract": ("finds the label in an answer, by its first group", {"metavar": "REGEX"}),
    "--map": ("then replaces answers", {"nargs": "+", "metavar": "OLD=NEW"}),
    "--multilabel": ("samples have lists of tags", _SWITCH),
    "--top-label": ("the highest score against whether it is right", _SWITCH),
    "--exclude": ("leaves these classes out of averages", {"nargs": "+", "metavar": "CLASS"}),
    "--group-mean": (
        "means over groups; monai, or absent for the truth's classes",
        {
            "nargs": "?",
            "const": "undefined",
            "choices": ("undefined", "absent", "monai"),
            "metavar": "RULE",
            "action": "store",
        },
    ),
    "--matrix": ("the file is a matrix, and this is its rows", {"choices": ("true", "pred")}),
    "--background": ("whether that matrix is a detector's", {"choices": ("yes", "no")}),
    "--encoding": ("of text files, such as cp1252", {"default": "utf-8", "metavar": "NAME"}),
    "--sheet": ("of a workbook", {"metavar": "NAME"}),
    "--labels": ("the classes in order", {"nargs": "+", "metavar": "CLASS"}),
    "--positive": ("of two classes, unless their names say it", {"metavar": "CLASS"}),
    "--catch-all": ("counts other answers, or none, as wrong", {"metavar": "NAME"}),
    "--ignore": ("drops these targets; '' is an empty cell", {"nargs": "+", "metavar": "CLASS"}),
    "--skip-invalid": ("leaves invalid ones out, and says how many", _SWITCH),
    "--threshold": ("scores from here up are positive", {"type": float, "metavar": "NUMBER"}),
    "--score-type": (
        "probability, logit or raw",
        {"choices": ("probability", "logit", "raw"), "metavar": "TYPE"},
    ),
    "--pick": ('chooses it: f1, or "specificity>=0.9"', {"metavar": "RULE"}),
    "--pick-on": ("other samples to choose it on; by default it is cross-fitted", _PATH),
    "--cost": ("chooses it by costs: fp=1 fn=5", {"nargs": "+", "metavar": "NAME=COST"}),
    "--iou": ("the least overlap of a match; 0.5 by default", {"type": float, "default": 0.5}),
    "--min-score": (
        "the least score in the matrix; 0.25 by default",
        {"type": float, "default": 0.25},
    ),
    "--max-detections": (
        "that AP takes of a class in an image; 100 by default",
        {"type": int, "default": 100, "metavar": "N"},
    ),
    "--scheme": (
        "drops spans that are ill-formed in it",
        {"choices": ("IOB2", "IOBES", "BILOU", "BMES")},
    ),
    "--unpaired": ("each file has other samples", _SWITCH),
    "--depth": ("columns in a slice; 2 by default", {"type": int, "default": 2, "metavar": "N"}),
    "--min-support": (
        "its fewest samples; 30 by default",
        {"type": int, "default": 30, "metavar": "N"},
    ),
    "--top": (
        "slices in a text table; 20 by default",
        {"type": int, "default": 20, "metavar": "N"},
    ),
    "--metrics": ('such as recall f1 tp "roc_auc(max_fpr=0.1)"', {"nargs": "+", "metavar": "NAME"}),
    "--average": (
        "macro, micro, weighted, samples, binary or none",
        {"choices": ("binary", "macro", "micro", "weighted", "samples", "none"), "metavar": "NAME"},
    ),
    "--intervals": ("adds 95%% confidence intervals", _SWITCH),
    "--over": (
        "what is resampled; by default groups, from 10",
        {"choices": ("samples", "groups"), "metavar": "UNIT"},
    ),
    "--gap": ("adds the gap and ratio between groups, and intervals", _SWITCH),
    "--require": (
        'status 3 unless it holds: "recall/cat>=0.8" or "recall/*>=0.8"',
        _REPEATED | {"metavar": "RULE"},
    ),
    "--format": (
        "text, json, csv, markdown or latex",
        {
            "default": "text",
            "choices": ("text", "json", "csv", "markdown", "latex"),
            "metavar": "NAME",
            "action": "store",
        },
    ),
    "--plot": ("draws it to this file", _PATH),
    "--html": ("writes the explorer to this file", _PATH),
    "--save": ("saves the counts as a .cmcore file", _PATH),
}
_FILES = "--truth-file --on --skip-unpaired --where --extract --map --encoding --sheet"
_CLASSES = "--labels --positive --catch-all --ignore --exclude --skip-invalid"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cmcore: error: {message}; see {self.prog} --help\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser("cmcore", description="Evaluates a classifier from files of its predictions.")
    top.add_argument("--version", action="version", version=f"cmcore {__version__}")
    top.set_defaults(piped=None, image_ids=None)  # for errors, where Python's names would not do
    subcommands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Callable[..., Any],
        purpose: str,
        inputs: dict[str, tuple[str, str]],
        examples: list[str],
        groups: dict[str, str],
        repeated: str = "",
    ) -> None:
        name = run.__name__
        files = " ".join(f"{x}..." if key == "files" else x for key, (x, _) in inputs.items())
        own = subcommands.add_parser(
            name,
            help=purpose,
            usage=f"cmcore {name} {files} [options]",
            prog=f"cmcore {name}",
            add_help=False,
            description="\n  ".join(["examples:", *(f"cmcore {name} {x}" for x in examples)]),
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(
                prog, max_help_position=32, width=100
            ),
        )
        own.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)
        own.set_defaults(run=run, models=[])
        for key, (shown, words) in inputs.items():
            own.add_argument(key, nargs="+" if key == "files" else None, metavar=shown, help=words)
        for title, flags in groups.items():
            add = own.add_argument_group(title).add_argument
            for flag in flags.split():
                words, options = _FLAGS[flag]
                options = options | _REPEATED if flag == repeated else options
                usual: Any = {"action": "extend" if "nargs" in options else _Once}
                add(flag, help=words, **usual | options)

    files = {"files": ("FILE", "CSV, TSV, JSON, Parquet or a workbook; - is CSV on standard input")}
    or_saved = {
        "files": ("FILE", "CSV, TSV, JSON, Parquet, a workbook or .cmcore; - is standard input")
    }
    command(
        commands.report,
        "a table of metrics for each class or group",
        or_saved,
        [
            'run.csv --pred guess --true truth --require "recall/fraud>=0.8"',
            'run.csv --score p --true y --positive fraud --pick "specificity>=0.9"',
            "answers.jsonl --pred resps.0 --truth-file key.csv --on qid=id --true label",
        ],
        {
            "input": f"--pred --score --true --group --count --id --multilabel --matrix "
            f"--background {_FILES}",
            "classes": _CLASSES,
            "threshold": "--threshold --score-type --top-label --pick --cost --pick-on",
            "output": "--metrics --average --intervals --over --gap --group-mean --require "
            "--format --plot --html --save",
        },
    )
    command(
        commands.compare,
        "whether other models are better than a first",
        or_saved,
        [
            'runs.csv --true truth --pred old --pred new --require "difference_low/accuracy>0"',
            "march.csv april.csv --true truth --pred guess --unpaired",
        ],
        {
            "input (--pred or --score once for each model, or a file for each)": "--pred --score "
            f"--true --group --count --id --unpaired --multilabel {_FILES}",
            "classes": _CLASSES,
            "threshold": "--threshold --score-type --top-label --pick --cost",
            "output": "--metrics --average --over --group-mean --require --format --html",
        },
        repeated="--pred",
    )
    command(
        commands.slices,
        "where the model is worse",
        files,
        ["run.csv --pred guess --true truth --by site sex age"],
        {
            "input": f"--pred --score --true --by --group --count {_FILES}",
            "classes": f"{_CLASSES} --threshold --score-type",
            "search": "--metrics --average --depth --min-support --over --require",
            "output": "--format --top --plot",
        },
    )
    of_matches = {
        "output": "--metrics --average --exclude --intervals --require --format --plot --html "
        "--save"
    }
    command(
        commands.boxes,
        "a detector's matrix, from COCO's files or YOLO's folders",
        {
            "truth": ("TRUTH", "COCO's annotations, or YOLO's folder of labels"),
            "detections": ("DETECTIONS", "the results, in the same form"),
        },
        ["instances.json results.json --min-score 0.5", "labels/ predictions/ --labels cat dog"],
        {"matching": "--iou --min-score --max-detections --labels --encoding --skip-invalid"}
        | of_matches,
    )
    command(
        commands.spans,
        "a tagger's matrix, from CoNLL's files",
        {"files": ("FILE", "a line for each token, which ends in its true and its predicted tag")},
        ["output.txt --scheme IOB2"],
        {"matching": "--scheme --labels --encoding --skip-invalid"} | of_matches,
    )
    return top

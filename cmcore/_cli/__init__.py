"""The `cmcore` command: runs a subcommand, prints its report, and gives the status."""

from __future__ import annotations

import json
import math
import os
import shlex
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from cmcore._cli.arguments import parser
from cmcore._cli.gate import check_unambiguous, condition, failures, spelt_out
from cmcore._core.errors import parts_of
from cmcore._display.report import Report
from cmcore._display.text import visible

_FLAGS = {"ignore_index": "ignore", "on_invalid": "skip_invalid", "by_group": "group"}
_FLAGS |= {"truth": "truth_file", "rows": "matrix"}  # others have the option's name


def main(words: Sequence[str] | None = None) -> int:
    if words is None:  # it is the program itself, and not called from one
        # As an exception, so that temporary copies of the input are removed on the way out.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return _run(words)
    except KeyboardInterrupt:
        return 130


def _run(words: Sequence[str] | None) -> int:
    arguments = parser().parse_args(words)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message, arguments)
        try:
            conditions = [condition(text, "--require") for text in arguments.require or ()]
            table, strict = arguments.run(arguments)
            figures = table.to_dict() if conditions else {}
            check_unambiguous(conditions, figures)
            conditions = spelt_out(conditions, figures, table._keys_below())
            _print(_formatted(table, arguments.format))
            with warnings.catch_warnings(action="ignore"):  # which have come once already
                defined = strict().to_dict() if conditions else {}
            failed = failures(conditions, defined | figures, defined) if conditions else []
        except (ValueError, TypeError, OSError, ImportError, OverflowError, MemoryError) as error:
            _say("error", error, arguments)
            return 1
    for line in failed:
        print(f"cmcore: failed: {visible(line)}", file=sys.stderr)
    return 3 if failed else 0


def _formatted(table: Report, form: str) -> str:
    if form == "json":  # which has no NaN or infinity
        figures = {key: x if math.isfinite(x) else None for key, x in table.to_dict().items()}
        return json.dumps(figures | table._said(), indent=1)
    return str(table) if form == "text" else str(getattr(table, f"to_{form}")())


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding).rstrip("\n"), flush=True)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(kind: str, problem: Any, arguments: Namespace) -> None:
    print(f"cmcore: {kind}: {visible(_worded(problem, arguments)).strip()}", file=sys.stderr)


def _worded(problem: BaseException, arguments: Namespace) -> str:
    """With flags in place of Python's options. A hint at a flag that it lacks is left out."""
    text = ""
    for part in parts_of(problem):
        if isinstance(part, str):
            text += part
        elif (name := _FLAGS.get(part.option, part.option)) in arguments:
            flag = "--" + name.replace("_", "-")
            text += part.clause.format(shlex.join([flag, *map(str, part.values)]))
    if arguments.piped is not None:
        text = text.replace(str(arguments.piped), "standard input")
    if arguments.image_ids and (row := getattr(problem, "row", None)) is not None:
        text = text.replace(f"image {row}", f"the image {arguments.image_ids[row]!r}", 1)
    return text

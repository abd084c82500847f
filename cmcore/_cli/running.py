"""Runs a subcommand, prints its report, and gives the status."""

from __future__ import annotations

import json
import math
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from cmcore._cli.arguments import parser
from cmcore._cli.conditions import condition
from cmcore._cli.gate import check_unambiguous, failures
from cmcore._cli.wording import worded
from cmcore._display.reports.report import Report
from cmcore._display.text_table import visible


def run(words: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(words)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message, arguments)
        try:
            conditions = [condition(text, "--require") for text in arguments.require or ()]
            table, strict = arguments.run(arguments)
            check_unambiguous(conditions, table.to_dict() if conditions else {})
            _print(_formatted(table, arguments.format))
            with warnings.catch_warnings(action="ignore"):  # which have come once already
                defined = strict().to_dict() if conditions else {}
            failed = failures(conditions, defined | table.to_dict(), defined) if conditions else []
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
    print(f"cmcore: {kind}: {visible(worded(problem, arguments)).strip()}", file=sys.stderr)

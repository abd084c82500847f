"""The `cmcore` command."""

from __future__ import annotations

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from cmcore._cli.arguments import parser
from cmcore._cli.wording import worded
from cmcore._display.text_table import visible


def main(words: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(words)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message, arguments)
        try:
            text = arguments.run(arguments)
            encoding = sys.stdout.encoding or "utf-8"
            print(
                text.encode(encoding, "backslashreplace").decode(encoding).rstrip("\n"), flush=True
            )
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeyboardInterrupt:
            return 130
        except (ValueError, TypeError, OSError, ImportError, OverflowError, MemoryError) as error:
            _say("error", error, arguments)
            return 1
    return 0


def _say(kind: str, problem: Any, arguments: Namespace) -> None:
    print(f"cmcore: {kind}: {visible(worded(problem, arguments)).strip()}", file=sys.stderr)

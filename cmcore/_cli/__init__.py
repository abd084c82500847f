"""The `cmcore` command."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Sequence

from cmcore._cli.arguments import parser
from cmcore._display.tables import visible

# Advice names options as Python has them.
_AS_FLAGS = {
    r"ignore_index=float\('nan'\)": "--ignore ''",
    r"ignore_index=": "--ignore ",
    r'catch_all="(\w+)"': r"--catch-all \1",
    r'encoding="([\w-]+)"': r"--encoding \1",
    r'on_invalid="skip"': "--skip-invalid",
    r"min_score": "--min-score",
    r"labels=\[\.\.\.\]": "--labels",
    r"\b(labels|sheet|threshold|positive)=": r"--\1 ",
}


def main(words: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(words)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message)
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
            _say("error", error)
            return 1
    return 0


def _say(kind: str, message: object) -> None:
    text = str(message) or type(message).__name__
    for option, flag in _AS_FLAGS.items():
        text = re.sub(option, flag, text)
    print(f"cmcore: {kind}: {visible(text).strip()}", file=sys.stderr)

"""The `cmcore` command."""

import signal
import sys
from collections.abc import Sequence


def main(words: Sequence[str] | None = None) -> int:
    if words is None:  # it is the program itself, and not called from one
        # As an exception, so that temporary copies of the input are removed on the way out.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from cmcore._cli.running import run  # which takes long enough for a Ctrl-C to come

        return run(words)
    except KeyboardInterrupt:
        return 130

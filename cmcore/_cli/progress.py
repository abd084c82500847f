"""A line on the terminal that says how far a long read is."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

PATIENCE = 0.5  # seconds before each showing


@contextlib.contextmanager
def showing_progress(share_done: Callable[[], float]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    is_over = threading.Event()

    def show() -> None:
        line = ""
        while not is_over.wait(PATIENCE):
            line = f"Reading: {share_done():4.0%}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()

"""A line on the terminal that says how far long work is."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

PATIENCE, PAUSE = 2.0, 0.5  # seconds before the first showing, and before each later one


@contextlib.contextmanager
def showing_progress(work: str, share_done: Callable[[], float]) -> Iterator[None]:
    if not getattr(sys.stderr, "isatty", bool)():  # it may be None, or any object that writes
        yield
        return
    is_over = threading.Event()

    def show() -> None:
        line = ""
        while not is_over.wait(PAUSE if line else PATIENCE):
            line = f"{work}: {share_done():4.0%}"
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


@contextlib.contextmanager
def showing_steps(work: str, steps: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step, from any thread."""
    done: list[None] = []
    with showing_progress(work, lambda: len(done) / steps):
        yield lambda: done.append(None)

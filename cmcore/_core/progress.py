"""A bar on the terminal that says how far long work is."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator

from cmcore._core import limits


@contextlib.contextmanager
def showing_progress(work: str, total: float) -> Iterator[Callable[[float], object]]:
    """Gives a function that takes how much of `total` is done."""
    if not getattr(sys.stderr, "isatty", bool)():  # it may be None, or any object that writes
        yield lambda done: None
        return
    from tqdm import tqdm

    look = "{l_bar}{bar}| {remaining} left"
    with tqdm(
        desc=work, total=total, delay=limits.PROGRESS_DELAY, leave=False, bar_format=look
    ) as bar:
        yield lambda done: bar.update(done - bar.n)


@contextlib.contextmanager
def showing_steps(work: str, steps: int) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each step, from any thread."""
    done = itertools.count(1)
    with showing_progress(work, steps) as show:
        yield lambda: show(next(done))

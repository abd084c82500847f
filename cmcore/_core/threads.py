"""Threads that live only for one piece of work, and locks that are safe across a fork."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from cmcore._core.arrays import HostArray

_T = TypeVar("_T")
_ENTRIES_PER_THREAD = 2**17
_SAMPLE, _COMMON_SHARE = 2**10, 1 / 32

_LOCKS: set[weakref.ref[Any]] = set()
_FORKING = threading.local()


def thread_limit() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(wanted)) if wanted.isdecimal() and int(wanted) > 0 else cpus


def threads_for(entries: int) -> int:
    useful = entries // _ENTRIES_PER_THREAD
    return min(useful, thread_limit()) if useful > 1 else 1


def side_by_side(work: Callable[[Any], _T], parts: Sequence[Any], threads: int) -> list[_T]:
    if threads == 1:
        return list(map(work, parts))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))


def sort_in_place(x: HostArray, threads: int | None = None) -> None:
    threads = threads or threads_for(x.size)
    if threads == 1 or _repeats_its_median(x):
        return x.sort()
    x.partition(x.size // 2)
    side_by_side(lambda half: sort_in_place(half, threads // 2), np.split(x, [x.size // 2]), 2)


def _repeats_its_median(x: HostArray) -> bool:
    """By a sample. NumPy's `partition` would then take many times as long as its `sort`."""
    sample = np.sort(x[:: max(x.size // _SAMPLE, 1)])
    return bool(np.mean(sample == sample[sample.size // 2]) > _COMMON_SHARE)


def new_lock() -> Any:
    lock = threading.RLock()
    _LOCKS.add(weakref.ref(lock, _LOCKS.discard))
    return lock


@contextlib.contextmanager
def holding(locks: Iterable[Any]) -> Iterator[None]:
    """Everyone takes several locks in one order, so that nobody waits in a circle."""
    with contextlib.ExitStack() as stack:
        for lock in sorted(locks, key=id):
            stack.enter_context(lock)
        yield


def _living() -> list[Any]:
    return [lock for reference in list(_LOCKS) if (lock := reference()) is not None]


def _before_fork() -> None:
    _FORKING.held = []
    for lock in sorted(_living(), key=id):
        lock.acquire()
        _FORKING.held.append(lock)


def _release() -> None:
    while _FORKING.held:
        _FORKING.held.pop().release()


def _in_child() -> None:
    for lock in set(_living()).difference(_FORKING.held):  # made since, by a thread that is gone
        lock._at_fork_reinit()
    _release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_in_child)

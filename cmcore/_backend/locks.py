"""Locks that a fork waits for, so that the child finds them free and what they guard whole."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

_LOCKS: set[weakref.ref[Any]] = set()
_FORKING = threading.local()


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

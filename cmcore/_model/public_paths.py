"""Gives public objects their public path, which is the one that pickles and tracebacks name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_Named = TypeVar("_Named")


def exported_from(module: str) -> Callable[[_Named], _Named]:
    def rename(named: _Named) -> _Named:
        named.__module__ = module
        return named

    return rename

"""Living under the frameworks' compilers, which read or rewrite cmcore's Python."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

# Dataclasses that adapters make known to their compilers: (array fields, static fields).
CONTAINERS: dict[type, tuple[list[str], list[str]]] = {}


def runs_as_written(function: _F) -> _F:
    """Marks an entry point that TensorFlow's AutoGraph need not rewrite, which takes seconds."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def python_is_traced() -> bool:
    """Whether torch.compile is following this code, which rules out locks and caches."""
    try:
        return sys.modules["torch"].compiler.is_dynamo_compiling()  # type: ignore[no-any-return]
    except (KeyError, AttributeError):
        return False

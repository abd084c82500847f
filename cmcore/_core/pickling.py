"""Public paths for what lives in private modules, so that code can move under users' pickles."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Named = TypeVar("_Named")


def exported_from(module: str) -> Callable[[_Named], _Named]:
    """Gives an object its public path, which pickles and tracebacks then name."""

    def rename(named: _Named) -> _Named:
        named.__module__ = module
        return named

    return rename


@exported_from("cmcore")
def restore(name: str) -> Any:
    """What a pickle calls to make an object of one of cmcore's classes, which it then fills."""
    return object.__new__(getattr(sys.modules["cmcore"], name))


class PickledByName:
    """A base of the public classes. A user's subclass is pickled as usual."""

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        if cls.__module__.startswith("cmcore."):
            return restore, (cls.__name__,), self.__getstate__()
        return object.__new__, (cls,), self.__getstate__()

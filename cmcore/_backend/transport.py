"""How a framework sums counts over processes, and over the replicas of a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeAlias

from cmcore._backend.arrays import Place
from cmcore._model.state import State
from cmcore._model.tally import Tally


class Transport(Protocol):
    """Between processes. Every one of them makes the same calls."""

    takes_groups: ClassVar[bool]

    def is_active(self) -> bool: ...

    def gather_bytes(self, data: bytes, group: Any, near: Place) -> list[bytes]:
        """Every process's `data`, which must have one length, a multiple of 4.

        `near` is where this process has its counts, which is where it will sum them too.
        """

    def sum(self, counts: State | Tally, group: Any) -> State | Tally:
        """The sum of a state of this framework, or of any other's copy on the host."""


# The sum of a state over the replicas of a compiled step, which the second argument names.
SumOverReplicas: TypeAlias = Callable[[State, Any], State]

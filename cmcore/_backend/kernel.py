"""A tuned kernel: code that checks, ignores and counts a whole batch in one pass."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cmcore._backend.arrays import Layout, Place
from cmcore._backend.backend import Backend
from cmcore._backend.counters import Counted, Task
from cmcore._inputs.locate import Record
from cmcore._inputs.shapes import Arrangement
from cmcore._model.spec import Spec
from cmcore._model.state import State


@dataclass(frozen=True)
class Job:
    """A batch and the counts that it is for. Later batches of these layouts will follow it."""

    spec: Spec
    arrangement: Arrangement
    layouts: Sequence[Layout | None]  # one for each operand
    dtypes: tuple[str | None, ...]
    places: Sequence[Place | None]
    backend: Backend  # of the counts
    place: Place
    consume: bool
    must_quote: bool  # whether a skipped invalid value must be kept for a later error
    records: bool  # whether a record of the batch is wanted, and the state only says where

    @property
    def is_on_host(self) -> bool:
        return all(place is None or place.residence == "host" for place in self.places)

    @property
    def raises_at_once(self) -> bool:
        """Whether an invalid sample refuses its whole batch, rather than being counted aside."""
        is_strict = self.spec.on_invalid == "raise"
        return is_strict and self.is_on_host and self.place.residence == "host"

    def task(self) -> Task:
        is_traced = any(
            p is not None and p.residence == "traced" for p in [self.place, *self.places]
        )
        manner = self.consume, self.raises_at_once, is_traced, self.records
        return Task(self.spec, self.arrangement, self.dtypes, *manner)


class Launch(Protocol):
    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> Counted | None:
        """None if a batch on the host has invalid samples, and so is refused."""

    def shortcut(self, state: State) -> Callable[[list[Any]], Record | bool] | None:
        """A function of a batch's memory that records it, or adds it to this very state.

        It gives False if it has done nothing.
        """
        return None


class Kernel(Protocol):
    def plan(self, job: Job) -> Launch | None:
        """The kernel, set up for batches like the job's; None if it does not take them."""

    def describe(self) -> str:
        """A line for `show_config`. It imports no framework."""


class HostTools(Protocol):
    """What the C kernel does for columns. Each gives None where it cannot, or was not built."""

    def encode_text(self, source: Any, codes: Any) -> list[bytes | None] | None:
        """Fills uint16 `codes` from an Arrow stream or texts of one width, and lists the texts."""

    def look_up(self, codes: Any, table: Any) -> Any:
        """`table[codes]`."""


def kernel_choice() -> str:
    choice = os.environ.get("CMCORE_KERNEL") or "auto"
    if choice not in ("auto", "portable", "triton"):
        raise ValueError(f"CMCORE_KERNEL must be auto, portable or triton, not {choice!r}")
    return choice

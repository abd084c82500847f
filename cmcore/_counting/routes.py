"""The ways in which a batch can reach a state, and the choice among them.

A route is chosen from layouts and places, never from values, and keeps no array. So it serves
every later batch that looks the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from cmcore._backend.counters import Counted
from cmcore._backend.kernel import Job, Launch, kernel_choice
from cmcore._backend.registry import kernels
from cmcore._counting.on_host import HostCount, diagnose
from cmcore._counting.operands import admit, bring, is_text, prepare
from cmcore._inputs.ops import Reading
from cmcore._inputs.shapes import TARGETS, Arrangement
from cmcore._model.state import State

Batch: TypeAlias = Sequence[Any]  # preds, targets, mask, weights and group, as the user gave them
Recount: TypeAlias = Callable[[State, Batch, bool, bool], Counted | None]  # `Router.count`


class Route(Protocol):
    arrangement: Arrangement

    def count(
        self, state: State, batch: Batch, memory: list[Any], again: Recount
    ) -> Counted | None:
        """None if the batch has no samples."""


def choose(job: Job, operands: Sequence[Any], may_move: bool) -> Route:
    """`operands` are the job's, prepared. Traced ones have no layouts, and get no kernel."""
    if any(size == 0 for size in operands[TARGETS].shape):
        return Nothing(job)
    for kernel in kernels() if job.layouts else ():
        if (launch := kernel.plan(job)) is not None:
            return ByKernel(job, launch)

    counts = job.place
    places = [place for place in job.places if place is not None]
    is_native = all(place.framework == counts.framework for place in places)
    is_native = is_native and not any(x is not None and is_text(x) for x in operands)
    if job.is_on_host and counts.residence != "traced":
        is_sharded = any(p.spans_devices and p.framework == counts.framework for p in places)
        is_native_quick = not job.backend.keeper.stages or kernel_choice() == "portable"
        stays_native = is_sharded or (is_native and counts.residence == "host" and is_native_quick)
        if counts.framework == "numpy" or not stays_native:
            return OnHost(job)
    is_there = is_native and all(place == counts for place in places)
    return Portable(job) if is_there or not may_move else MoveFirst(job)


class Nothing(Route):
    def __init__(self, job: Job) -> None:
        self.arrangement = job.arrangement

    def count(self, state: State, batch: Batch, memory: list[Any], again: Recount) -> None:
        return None


class ByKernel(Route):
    def __init__(self, job: Job, launch: Launch) -> None:
        self.arrangement, self.launch = job.arrangement, launch

    def count(self, state: State, batch: Batch, memory: list[Any], again: Recount) -> Counted:
        new = self.launch.count(state, batch, memory)
        if new is None:
            raise diagnose(state.spec, self.arrangement, prepare(batch))
        return new


class OnHost(Route):
    """NumPy reads the batch, for counts anywhere."""

    def __init__(self, job: Job) -> None:
        self.arrangement = job.arrangement
        self._count = HostCount(job.spec, job.arrangement, job.consume, job.records)

    def count(self, state: State, batch: Batch, memory: list[Any], again: Recount) -> Counted:
        operands = prepare(batch)
        return self._count(admit(state, operands), operands)


class Portable(Route):
    """The counts' own framework reads a batch that is beside them."""

    def __init__(self, job: Job) -> None:
        self.arrangement, self._prepare = job.arrangement, job.backend.arrays.prepare
        self._count = job.backend.counters.plan(job.task())

    def count(self, state: State, batch: Batch, memory: list[Any], again: Recount) -> Counted:
        operands = [x if x is None else self._prepare(x) for x in batch]
        new = self._count(state, operands)
        if new is None:
            raise diagnose(state.spec, self.arrangement, operands)
        return new


class MoveFirst(Route):
    """Some of the batch is elsewhere. Once it is beside the counts, it is routed again."""

    def __init__(self, job: Job) -> None:
        self.arrangement, self._job = job.arrangement, job

    def count(
        self, state: State, batch: Batch, memory: list[Any], again: Recount
    ) -> Counted | None:
        operands = prepare(batch)
        state = admit(state, operands)
        moved = [
            None if placement is None else bring(state, operand, operands[operand], placement[1])
            for operand, placement in enumerate(self.arrangement.placements)
        ]
        if not any(isinstance(x, Reading) for x in moved):
            return again(state, moved, False, self._job.records)

        job = self._job
        dtypes = [None if isinstance(x, Reading) else job.dtypes[i] for i, x in enumerate(moved)]
        new = job.backend.counters.plan(replace(job.task(), dtypes=tuple(dtypes)))(state, moved)
        if new is None:
            raise diagnose(state.spec, self.arrangement, operands)
        return new

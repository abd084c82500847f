"""The ways in which a batch can reach a state, and the choice among them.

A route is chosen from layouts and places, never from values, and keeps no array. So it serves
every later batch that looks the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.tally import State
from cmcore._engine.backend import Counted, Job, Launch, Place, kernel_choice
from cmcore._engine.host_values import as_places, read_on_host
from cmcore._engine.on_host import HostCount, diagnose
from cmcore._engine.registry import (
    backend_for,
    backend_named,
    backend_of,
    holds_numbers,
    kernels,
    on_host,
    place_of,
)
from cmcore._engine.shapes import OPERAND_NAMES, PREDS, TARGETS, WEIGHTS, Arrangement, Batch
from cmcore._engine.values import Reading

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
        moved: list[Any] = [None] * len(operands)
        for operand, placement in enumerate(self.arrangement.placements):
            if placement is not None:
                moved[operand] = bring(state, operand, operands[operand], placement.class_axis)
        if not any(isinstance(x, Reading) for x in moved):
            return again(state, Batch(*moved), False, self._job.records)

        job = self._job
        dtypes = [None if isinstance(x, Reading) else job.dtypes[i] for i, x in enumerate(moved)]
        new = job.backend.counters.plan(replace(job.task(), dtypes=tuple(dtypes)))(state, moved)
        if new is None:
            raise diagnose(state.spec, self.arrangement, operands)
        return new


def prepare(operands: Batch) -> Batch:
    """Every operand as an array of a framework, of a dtype that can mean something."""
    prepared = []
    for name, x in zip(OPERAND_NAMES, operands, strict=True):
        if x is not None:
            owner = backend_for(x)
            x = owner.arrays.prepare(x)
            if not holds_numbers(x) and not is_text(x):
                dtype = owner.ops.dtype_name(x)
                raise TypeError(f"{name} has dtype {dtype}; it must hold real numbers or text")
        prepared.append(x)
    return Batch(*prepared)


def is_text(x: Array) -> bool:
    return backend_for(x).ops.dtype_name(x).lower().startswith(("str", "bytes", "object"))


def admit(state: State, operands: Sequence[Any]) -> State:
    """The state, if the batch may come to it: nothing leaves an accelerator or a trace unasked."""
    backend, has_global_operand = backend_of(state), False
    for name, x in zip(OPERAND_NAMES, operands, strict=True):
        if x is None:
            continue
        place = backend_for(x).arrays.place(x)
        is_native = place.framework == backend.name
        has_global_operand = has_global_operand or place.spans_processes
        if place.residence == "host" and not (is_native and place.spans_devices):
            continue
        accepted = backend.counters.accept(state, x) if is_native else None
        if accepted is None and place.residence != "host":
            raise _elsewhere(name, place, place_of(state))
        state = state if accepted is None else accepted
    if place_of(state).spans_processes and not has_global_operand:
        raise ValueError(
            "these counts are shared by several processes, so a batch must be a global array too"
        )
    return state


def _elsewhere(name: str, operand: Place, counts: Place) -> ValueError:
    framework, device = operand.framework, operand.device
    return ValueError(
        f"{name} is a {'traced ' if operand.residence == 'traced' else ''}{framework} array"
        f"{'' if device is None else f' on {device}'}, but the counts are in "
        f"{counts.framework} on {counts.device}; move them with "
        f"cm = cm.to({framework!r}{'' if device is None else f', {str(device)!r}'}), "
        "or create them there with framework= and device="
    )


def bring(state: State, operand: int, x: Array, class_axis: int | None) -> Array | Reading:
    """An operand on the state's device. What would not arrive whole is read on the host first."""
    backend, device = backend_of(state), place_of(state).device
    arrays = backend.arrays
    if backend_for(x) is backend and not is_text(x):
        return x if arrays.place(x).residence == "device" else arrays.move(x, device)
    x = on_host(x)
    if operand == WEIGHTS:
        backend.counters.check_weights(x)
    if type(x) is np.ndarray and arrays.holds(x.dtype, device):
        return arrays.move(x, device)
    if operand == PREDS and class_axis is not None and state.spec.most_rank is not None:
        x = as_places(x, class_axis)
    reading = read_on_host(backend_named("numpy").ops, state.spec, operand, x, class_axis)
    return Reading(*(None if part is None else arrays.move(part, device) for part in reading))

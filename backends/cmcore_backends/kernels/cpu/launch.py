"""Runs the C code on a batch, and gets what it counted into the state."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cmcore._backend.kernel import Job, Launch, kernel_choice
from cmcore._inputs.locate import Located
from cmcore._model.state import State, empty_tally
from cmcore_backends.kernels.cpu.plan import Plan

try:
    from cmcore_backends.kernels.cpu import _cpu

    IS_BUILT = True
except ImportError:
    IS_BUILT = False

_BYTES_PER_THREAD = 2**21

use_vectors = True  # tests turn this off to reach the plain C build of the loops


class CpuLaunch(Launch):
    """JAX's and TensorFlow's buffers must not be written, so they get totals or indices."""

    def __init__(self, job: Job, plan: Plan) -> None:
        self._plan, self._own_sources = plan, tuple(plan.own_sources.items())
        self._counters, self._device, self._consume = (
            job.backend.counters,
            job.place.device,
            job.consume,
        )
        self._entries = plan.samples * job.spec.streams
        self._useful_threads = plan.samples * plan.sample_bytes // _BYTES_PER_THREAD
        self._is_strict = job.spec.on_invalid == "raise"

    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> State | None:
        counters, is_strict = self._counters, self._is_strict
        table = counters.writable(state) if self._consume else None
        if table is not None:
            return None if self._run(_cpu.count, memory, table, is_strict) and is_strict else state
        spec = state.spec
        if self._entries >= 8 * spec.bins and self._entries > 2**12:
            totals = empty_tally(spec)
            if self._run(_cpu.count, memory, totals.counts, is_strict) and is_strict:
                return None
            return counters.merge(state, counters.upload(totals, self._device), self._consume)
        index = np.empty(self._entries, np.int32)
        amounts = np.empty(self._entries) if spec.weighted else None
        if self._run(_cpu.locate, memory, index, amounts) and is_strict:
            return None
        return counters.add(state, Located(index, amounts), self._consume)

    def straight_into(self, state: State) -> Callable[[list[Any]], bool] | None:
        table = self._counters.writable(state) if self._consume else None
        if table is None:
            return None
        if self._own_sources or self._useful_threads > 1:
            return lambda memory: self.count(state, (), memory) is not None
        (fields, lookup, cuts), count, is_strict = self._plan[:3], _cpu.count, self._is_strict
        return lambda memory: (
            not (
                count(fields, lookup, cuts, memory, 1, use_vectors, table, is_strict) and is_strict
            )
        )

    def _run(self, function: Any, memory: list[Any], first: Any, second: Any) -> Any:
        """The number of invalid samples."""
        for operand, source in self._own_sources:
            memory[operand] = source
        threads = min(self._useful_threads, thread_limit()) if self._useful_threads > 1 else 1
        fields, lookup, cuts = self._plan[:3]
        return function(fields, lookup, cuts, memory, threads, use_vectors, first, second)


def instruction_set() -> str:
    return "AVX2" if _cpu.has_avx2() else "plain C"


def thread_limit() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(wanted)) if wanted.isdecimal() and int(wanted) > 0 else cpus


def is_enabled() -> bool:
    return IS_BUILT and kernel_choice() != "portable"


def encode_text(source: Any, codes: Any) -> list[bytes | None] | None:
    return _cpu.encode(source, codes) if is_enabled() else None


def look_up(codes: Any, table: Any) -> Any:
    if not (is_enabled() and table.dtype == np.uint8 and codes.dtype.isnative):
        return None
    found = np.empty(codes.shape, np.uint8)
    _cpu.look_up(np.ascontiguousarray(codes), table, found)
    return found

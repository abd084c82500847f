"""Runs the C code on a batch, and gets what it counted into the state."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from cmcore._core.tally import State, empty_tally
from cmcore._core.threads import thread_limit
from cmcore._engine.backend import Counted, Job, Launch, kernel_choice
from cmcore._engine.locate import Located, Record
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
        spec, samples = job.spec, math.prod(plan.shape)
        self._job, self._tables, self._shape = job, plan[:3], plan.shape
        self._entries = samples * spec.streams
        self._useful_threads = samples * plan.sample_bytes // _BYTES_PER_THREAD
        self._is_strict = spec.on_invalid == "raise"
        has_scores = spec.thresholds is not None or job.arrangement.pred.class_axis is not None
        self._keeps_scores = has_scores and spec.keep_samples and not spec.is_multilabel

    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> Counted | None:
        job, is_strict = self._job, self._is_strict
        if job.records:
            return self._record(memory) or None
        spec, counters = job.spec, job.backend.counters
        table = counters.writable(state) if job.consume else None
        if table is not None:
            return None if self._run(_cpu.count, memory, table, is_strict) and is_strict else state
        if self._entries >= 8 * spec.counters and self._entries > 2**12:
            totals = empty_tally(spec, is_sparse=False)
            if self._run(_cpu.count, memory, totals.counts, is_strict) and is_strict:
                return None
            return counters.merge(state, counters.upload(totals, job.place.device), job.consume)
        index = np.empty(self._entries, np.int32)
        amounts = np.empty(self._entries) if spec.weighted else None
        if self._run(_cpu.locate, memory, index, amounts) and is_strict:
            return None
        return counters.add(state, Located(index, amounts), job.consume)

    def shortcut(self, state: State) -> Callable[[list[Any]], Record | bool] | None:
        if self._job.records:
            return self._record
        table = self._job.backend.counters.writable(state) if self._job.consume else None
        if table is None:
            return None
        if self._useful_threads > 1:
            return lambda memory: self.count(state, (), memory) is not None
        (fields, lookup, cuts), count, is_strict = self._tables, _cpu.count, self._is_strict

        def run(memory: list[Any]) -> bool:
            invalid = count(fields, lookup, cuts, memory, 1, use_vectors, table, is_strict)
            return not (invalid and is_strict)

        return run

    def _record(self, memory: list[Any]) -> Record | Literal[False]:
        spec, entries = self._job.spec, self._entries
        codes = np.empty(entries, np.int64)
        amounts = np.empty(entries) if spec.weighted else None
        scores = np.empty(entries, np.float32) if self._keeps_scores else None
        if self._run(_cpu.record, memory, codes, amounts, scores) and self._is_strict:
            return False
        axis = self._job.arrangement.label_axis
        if axis is not None and axis < len(self._shape) - 1 and spec.keep_samples:
            codes = np.moveaxis(codes.reshape(self._shape), axis, -1).ravel()
        return Record(codes, amounts, scores)

    def _run(self, function: Any, memory: list[Any], *outputs: Any) -> Any:
        """The number of invalid samples."""
        threads = min(self._useful_threads, thread_limit()) if self._useful_threads > 1 else 1
        return function(*self._tables, memory, threads, use_vectors, *outputs)


def instruction_set() -> str:
    return "AVX2" if _cpu.has_avx2() else "plain C"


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

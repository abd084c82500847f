"""Counts a batch with the Triton kernel if its variant is trusted, and portably if not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch

from cmcore._backend.counters import Counted
from cmcore._backend.kernel import Job, Launch
from cmcore._model.spec import BAD_TARGET, SPARE
from cmcore._model.state import State
from cmcore_backends.kernels.triton import self_check, verdict
from cmcore_backends.kernels.triton.call import OPERANDS, Call
from cmcore_backends.torch_adapter.constants import has_streams, kept_constant


class TritonLaunch(Launch):
    def __init__(self, job: Job, call: Call, is_forced: bool) -> None:
        self._job, self._call, self._is_forced = job, call, is_forced
        self._device, self._raises_at_once = job.place.device, job.raises_at_once
        self._variant = call.variant(), self._device
        self._count_portably = job.backend.counters.plan(job.task())
        self._tables = [table and kept_constant(*table, self._device) for table in call.tables]
        self._labels = None
        if job.arrangement.label_axis is not None:
            positions = tuple(range(job.spec.shape[0]))
            self._labels = kept_constant(positions, torch.int32, self._device)

    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> Counted | None:
        job = self._job
        operands = [batch[operand] for operand in OPERANDS]
        if self._labels is not None:
            operands[-1] = self._labels.get()
        with (
            torch.cuda.device(self._device)
            if has_streams(self._device)
            else contextlib.nullcontext()
        ):
            if not self._is_trusted(operands):
                prepare = job.backend.arrays.prepare
                return self._count_portably(state, [x if x is None else prepare(x) for x in batch])
            is_in_place = job.consume and not self._raises_at_once
            into = state if is_in_place else job.backend.counters.copy(state)
            tables = [table and table.get() for table in self._tables]
            self_check.run(self._call, (into.words[0], into.witness), operands, tables)
        if not self._raises_at_once:
            return into
        faults = slice(job.spec.cells + BAD_TARGET, job.spec.cells + SPARE)
        return into if torch.equal(into.words[0][faults], state.words[0][faults]) else None

    def _is_trusted(self, operands: Sequence[Any]) -> bool:
        is_aligned = tuple([x is None or x.data_ptr() % 16 == 0 for x in operands])
        variant, known = (self._variant, is_aligned), verdict.VERDICT
        if known.fault is None and variant not in known.passed:
            if has_streams(self._device) and torch.cuda.is_current_stream_capturing():
                return False
            check = functools.partial(self_check.find_fault, self._call, is_aligned, self._device)
            known.judge(variant, check, self._is_forced)
        if known.fault is not None and self._is_forced:
            raise RuntimeError(
                f"CMCORE_KERNEL=triton is set, but the kernel cannot be used: {known.fault}"
            )
        return known.fault is None

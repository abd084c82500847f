"""Counts a batch with the Triton kernel if its variant is trusted, and portably if not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch

from cmcore._core.spec import BAD_TARGET, IGNORED, SPARE
from cmcore._core.tally import State
from cmcore._engine.backend import Counted, Job, Launch
from cmcore._engine.locate import Record
from cmcore_backends import torch_constants
from cmcore_backends.kernels.triton import self_check, verdict
from cmcore_backends.kernels.triton.call import Call, describe
from cmcore_backends.kernels.triton.form import VECTOR_BYTES
from cmcore_backends.kernels.triton.self_check import addresses_of, empty_record
from cmcore_backends.torch_constants import has_streams, is_capturing, kept_constant


def launch_for(job: Job, is_forced: bool) -> Launch | None:
    call = describe(job.spec, job.arrangement, job.layouts, job.records)
    return None if call is None or torch.version.hip else TritonLaunch(job, call, is_forced)


class TritonLaunch(Launch):
    def __init__(self, job: Job, call: Call, is_forced: bool) -> None:
        self._job, self._call, self._is_forced = job, call, is_forced
        self._device, self._raises_at_once = job.place.device, job.raises_at_once
        self._tables = [table and kept_constant(*table, self._device) for table in call.tables]
        self._starts: dict[bool, Any] = {}  # by whether all operands are aligned
        # Atomics add weights in any order, and the last bits depend on it.
        self._adds_floats = job.spec.weighted and not job.records

    @functools.cached_property
    def _count_portably(self) -> Any:
        return self._job.backend.counters.plan(self._job.task())

    def count(self, state: State, batch: Sequence[Any], memory: list[Any]) -> Counted | None:
        job, device = self._job, self._device
        addresses = tuple([address or 0 for address in memory])
        with torch.cuda.device(device) if has_streams(device) else contextlib.nullcontext():
            start = self._start(all(address % VECTOR_BYTES == 0 for address in addresses))
            if start is None or (self._adds_floats and _must_repeat()):
                prepare = job.backend.arrays.prepare
                operands = [x if x is None else prepare(x) for x in batch]
                return cast(Counted | None, self._count_portably(state, operands))
            for table in filter(None, self._tables):
                table.get()
            is_in_place = (job.consume or job.records) and not self._raises_at_once
            into = state if is_in_place else job.backend.counters.copy(state)
            outputs: Any = (
                empty_record(self._call, device) if job.records else (*into.words, None, None)
            )
            stream = torch_constants.current_stream(device)
            start(stream, addresses, addresses_of(outputs), into.witness.data_ptr())
        new = Record(*outputs)._replace(witness=into.witness) if job.records else into
        return None if self._raises_at_once and self._has_invalid(state, new) else new

    def _has_invalid(self, old: State, new: Counted) -> bool:
        cells = self._job.spec.cells
        if isinstance(new, Record):
            return bool(((new.codes > cells + IGNORED) & (new.codes < cells + SPARE)).any())
        faults = slice(cells + BAD_TARGET, cells + SPARE)
        return not torch.equal(new.words[0][faults], old.words[0][faults])

    def shortcut(self, state: State) -> Callable[[list[Any]], Record | bool] | None:
        job, call, device, starts = self._job, self._call, self._device, self._starts
        is_ready = all(table is None or table.is_ready for table in self._tables)
        if not starts or self._raises_at_once or not (job.consume and is_ready):
            return None
        adds_floats, records = self._adds_floats, job.records
        counts, witness = (state.words[0].data_ptr(), 0, 0), state.witness.data_ptr()
        index, (current_device, current_stream) = device.index, torch_constants.raw_getters(device)

        def run(memory: list[Any]) -> Record | bool:
            preds, targets, mask, weights, group = memory
            mask, weights, group = mask or 0, weights or 0, group or 0
            start = starts.get((preds | targets | mask | weights | group) % VECTOR_BYTES == 0)
            if start is None:
                return False
            if current_device() != index or (adds_floats and _must_repeat()):
                return False
            addresses = preds, targets, mask, weights, group
            if not records:
                start(current_stream(index), addresses, counts, witness)
                return True
            if is_capturing(device):
                return False
            outputs = empty_record(call, device)
            start(current_stream(index), addresses, addresses_of(outputs), witness)
            return Record(*outputs, state.witness)

        return run

    def _start(self, is_aligned: bool) -> Any:
        """None if the variant cannot be trusted, or cannot be checked now."""
        known, job, device = verdict.VERDICT, self._job, self._device
        if is_aligned not in self._starts:
            call = cast(
                Call, describe(job.spec, job.arrangement, job.layouts, job.records, is_aligned)
            )
            key = call.form, device
            if key not in known.passed and is_capturing(device):
                return None
            check = functools.partial(self_check.checked_variant, call, device)
            variant = known.judge(key, check, self._is_forced)
            tables = addresses_of([table and table.get() for table in self._tables])
            self._starts[is_aligned] = variant and variant.bind(call, tables)
        return self._starts[is_aligned]


_must_repeat = torch.are_deterministic_algorithms_enabled

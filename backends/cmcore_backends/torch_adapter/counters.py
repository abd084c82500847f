"""Counters in PyTorch. Nothing here waits for a device, so a CUDA graph can capture an update."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.compiler import is_compiling

from cmcore._core.arrays import Array, Device
from cmcore._core.spec import BAD_TARGET, INVALID_SIDES, Spec
from cmcore._core.tally import WITNESS_NAN, State, Tally
from cmcore._engine.backend import Count, Counted, Counters, Keeper, Task
from cmcore._engine.locate import Located, quotable, witness_of
from cmcore_backends.torch_adapter import kernel_op, ops
from cmcore_backends.torch_adapter.ops import EagerOps, widest_float

# On an accelerator, samples are spread over copies of the counters, so that few of them
# contend for one address when most fall into a few cells.
_MAX_COPIES = 256
_MAX_SPREAD_COUNTERS = 2**24
_FEWEST_TO_SPREAD = 4096


class TorchState(State):
    framework = "torch"


class TorchCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        if not is_compiling() and isinstance(spec.thresholds or (), tuple):
            _ = spec.text  # for `kernel_op`: the compiler can read it, but cannot work it out
        return TorchState(spec, words, witness)

    def empty(self, spec: Spec, device: Device) -> State:
        counts = torch.zeros(spec.counters, dtype=_counter_dtype(spec, device), device=device)
        witness = counts.new_full(
            (len(INVALID_SIDES),), -math.inf, dtype=self.ops.float_dtype(counts)
        )
        return self.wrap(spec, (counts,), witness)

    def upload(self, tally: Tally, device: Device) -> State:
        counts = torch.as_tensor(tally.counts, dtype=_counter_dtype(tally.spec, device))
        witness = torch.as_tensor(tally.witness, dtype=widest_float(device))
        return self.wrap(
            tally.spec, (self.arrays.move(counts, device),), self.arrays.move(witness, device)
        )

    def copy(self, state: State) -> State:
        return self.wrap(state.spec, (state.words[0].clone(),), state.witness.clone())

    def plan(self, task: Task) -> Count:
        if task.is_traced:
            return self._traced(task)
        count = Counters.plan(self._eager, replace(task, consume=True))
        return count if task.consume else lambda state, operands: count(self.copy(state), operands)

    def _traced(self, task: Task) -> Count:
        portably = Counters.plan(self, task)

        def count(state: State, operands: Sequence[Any]) -> Counted | None:
            if not kernel_op.suits(task, state.words[0], operands):
                return portably(state, operands)
            counts, witness = kernel_op.totals(
                task.spec.text, task.arrangement.known_axis, operands
            )
            return self.merge(state, self.wrap(state.spec, (counts,), witness), consume=False)

        return count

    @functools.cached_property
    def _eager(self) -> TorchCounters:
        return TorchCounters(EagerOps(self.ops.xp), self.arrays)

    def add(self, state: State, located: Located, consume: bool) -> State:
        # Not a slice: in PyTorch 2.6 and 2.8, the compiler cannot slice a named tuple.
        counts, index, amounts = state.words[0], located.index, located.amounts
        if not isinstance(index, torch.Tensor):
            index = self.arrays.move(index, counts.device).long()
            amounts = None if amounts is None else self.arrays.move(amounts, counts.device)
        if index.ndim != 1:
            index, amounts = index.reshape(-1), None if amounts is None else amounts.reshape(-1)
        if not consume or is_compiling():
            witness = state.witness
            if located.suspects:
                witness = torch.maximum(witness, witness_of(self.ops, state.spec, located))
            return self.wrap(state.spec, (scattered(counts, index, amounts),), witness)
        if counts.is_inference() and not torch.is_inference_mode_enabled():
            with torch.inference_mode():
                return self.add(state, located, consume)
        if located.suspects:
            self._record_witness(state, located)
        scatter_in_place(counts, index, amounts)
        return state

    def _record_witness(self, state: State, located: Located) -> None:
        """Any invalid value will do, so the last one found stands in for those that are valid."""
        for side, where, raw in located.suspects:
            slot = state.witness[side - BAD_TARGET]
            if raw is None:
                slot.clamp_min_(WITNESS_NAN)
            else:
                where = located.fate == state.spec.cells + side if where is None else where
                torch.amax(torch.where(where, quotable(self.ops, raw), slot), out=slot)

    def merge(self, state: State, other: State, consume: bool) -> State:
        if not consume:
            return super().merge(state, other, consume)
        with _allowing_writes(state.witness):
            state.words[0].add_(other.words[0])
            state.witness.clamp_min_(other.witness)
        return state

    def writable(self, state: State) -> Any:
        counts = state.words[0]
        return counts.data_ptr() if counts.is_cpu and counts.is_contiguous() else None


class TorchKeeper(Keeper):
    def assign(self, held: State, new: State) -> State:
        with _allowing_writes(held.witness):  # in place, for CUDA graphs that hold the address
            held.words[0].copy_(new.words[0])
            held.witness.copy_(new.witness)
        return held


def _counter_dtype(spec: Spec, device: Device) -> Any:
    if spec.weighted and widest_float(device) != torch.float64:
        raise ValueError(f"weighted counts need float64, which {device} lacks; count on the CPU")
    return torch.float64 if spec.weighted else torch.int64


def _allowing_writes(x: Array) -> Any:
    return torch.inference_mode() if x.is_inference() else contextlib.nullcontext()


def scatter_in_place(counts: Array, index: Array, amounts: Array | None) -> None:
    if copies := _copies(counts, index):
        counts.add_(_totals(counts, index, amounts, copies, _add_at))
    else:
        _add_at(counts, index, amounts)


def scattered(counts: Array, index: Array, amounts: Array | None) -> Array:
    if copies := _copies(counts, index):
        return counts + _totals(counts, index, amounts, copies, _added_at)
    return _added_at(counts, index, amounts)


def _add_at(table: Array, index: Array, amounts: Array | None) -> Array:
    if amounts is None:
        return table.scatter_(0, index, 1, reduce="add")
    return table.scatter_add_(0, index, amounts)


def _added_at(table: Array, index: Array, amounts: Array | None) -> Array:
    amounts = table.new_ones(()).expand(index.shape) if amounts is None else amounts
    return table.scatter_add(0, index, amounts)


def _copies(counts: Array, index: Array) -> int:
    """How many scratch copies of the counters to add to; 0 to add to the counters themselves."""
    is_mps = ops.is_mps(counts.device)
    if not is_mps and (counts.is_cpu or index.shape[0] < _FEWEST_TO_SPREAD):
        return 0
    samples, bins = index.shape[0], counts.shape[0]
    copies: int = min(_MAX_COPIES, _MAX_SPREAD_COUNTERS // bins, samples // bins)
    if is_mps:
        if samples >= 2**31:
            raise ValueError("on MPS, one batch may add to fewer than 2^31 counters")
        return max(copies, 1)
    return copies if copies > 1 else 0


def _totals(
    counts: Array, index: Array, amounts: Array | None, copies: int, add: Callable[..., Array]
) -> Array:
    # MPS may scatter through int32, which would cut the counts so far, but holds one batch's.
    dtype = torch.int32 if ops.is_mps(counts.device) else counts.dtype
    table = counts.new_zeros((counts.shape[0], copies), dtype=dtype)
    whole = index.shape[0] // copies * copies

    def part(x: Array | None, start: int, end: int, width: int) -> Array | None:
        return None if x is None else x[start:end].reshape(-1, width)

    table = add(table, part(index, 0, whole, copies), part(amounts, 0, whole, copies))
    if whole < (end := index.shape[0]):
        table = add(table, part(index, whole, end, 1), part(amounts, whole, end, 1))
    return table.sum(1)

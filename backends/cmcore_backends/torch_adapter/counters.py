"""Counters in PyTorch. Nothing here waits for a device, so a CUDA graph can capture an update."""

from __future__ import annotations

import contextlib
import functools
import math
from dataclasses import replace
from typing import Any

import torch
from torch.compiler import is_compiling

from cmcore._backend.counters import Count, Counters, Keeper, Task
from cmcore._inputs.locate import Located
from cmcore._inputs.witness import quotable, witness_of
from cmcore._model.arrays import Array, Device
from cmcore._model.spec import BAD_TARGET, INVALID_BINS, Spec
from cmcore._model.state import WITNESS_NAN, State
from cmcore._model.tally import Tally
from cmcore_backends.torch_adapter.ops import EagerOps, widest_float
from cmcore_backends.torch_adapter.scatter import scatter_in_place, scattered


class TorchState(State):
    framework = "torch"


class TorchCounters(Counters):
    def wrap(self, spec: Spec, words: tuple[Array, ...], witness: Array) -> State:
        return TorchState(spec, words, witness)

    def empty(self, spec: Spec, device: Device) -> State:
        counts = torch.zeros(spec.bins, dtype=_counter_dtype(spec, device), device=device)
        witness = counts.new_full(
            (len(INVALID_BINS),), -math.inf, dtype=self.ops.float_dtype(counts)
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
            return super().plan(task)
        count = Counters.plan(self._eager, replace(task, consume=True))
        return count if task.consume else lambda state, operands: count(self.copy(state), operands)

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

"""Counters in PyTorch. Nothing here waits for a device, so a CUDA graph can capture an update."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch
from torch.compiler import is_compiling

from cmcore._backend.counters import Counters, Keeper
from cmcore._inputs.locate import Located
from cmcore._model.arrays import Array, Device
from cmcore._model.spec import INVALID_BINS, Spec
from cmcore._model.state import State, Tally
from cmcore_backends.torch_adapter.ops import widest_float

# On an accelerator, samples are spread over copies of the counters, so that few of them
# contend for one address when most fall into a few cells.
_MAX_COPIES = 256
_MAX_SPREAD_COUNTERS = 2**24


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

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts, witness = state.words[0], state.witness
        index = self.arrays.move(located.index, counts.device).reshape(-1).long()
        if located.amounts is None:
            amounts = counts.new_ones(()).expand(index.shape)
        else:
            amounts = self.arrays.move(located.amounts, counts.device).reshape(-1)

        in_place = consume and not is_compiling()
        with _allowing_writes(counts) if in_place else contextlib.nullcontext():
            if (copies := _copies(counts, index)) > 1:
                totals = _spread_totals(counts, index, amounts, copies)
                counts = counts.add_(totals) if in_place else counts + totals
            else:
                scatter = counts.scatter_add_ if in_place else counts.scatter_add
                counts = scatter(0, index, amounts)
            if located.witness is not None:
                witness = (
                    witness.clamp_min_(located.witness)
                    if in_place
                    else torch.maximum(witness, located.witness)
                )
        return self.wrap(state.spec, (counts,), witness)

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


def _copies(counts: Array, index: Array) -> int:
    if counts.is_cpu:
        return 1
    copies: int = min(_MAX_COPIES, _MAX_SPREAD_COUNTERS // counts.shape[0])
    return min(copies, index.shape[0] // counts.shape[0])


def _spread_totals(counts: Array, index: Array, amounts: Array, copies: int) -> Array:
    bins = counts.shape[0]
    starts = torch.arange(copies, device=index.device) * bins
    whole = index.shape[0] // copies * copies
    spread = (index[:whole].reshape(-1, copies) + starts).reshape(-1)
    totals = counts.new_zeros(copies * bins).scatter_add(0, spread, amounts[:whole])
    return totals.reshape(copies, bins).sum(0).scatter_add(0, index[whole:], amounts[whole:])

"""Sums over the ranks of torch.distributed."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from cmcore._backend.transport import Transport
from cmcore._model.arrays import Device
from cmcore._model.state import State, Tally
from cmcore_backends.torch_adapter.counters import TorchCounters


class TorchTransport(Transport):
    takes_groups = True

    def __init__(self, counters: TorchCounters) -> None:
        self._counters = counters

    def is_active(self) -> bool:
        return bool(dist.is_available() and dist.is_initialized())

    def gather_bytes(self, data: bytes, group: Any) -> list[bytes]:
        mine = torch.tensor(list(data), dtype=torch.uint8, device=_wire_device(group, None))
        gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
        dist.all_gather(gathered, mine, group=group)
        return [bytes(tensor.tolist()) for tensor in gathered]

    def sum(self, counts: State | Tally, group: Any) -> State:
        state = (
            self._counters.upload(counts, torch.device("cpu"))
            if isinstance(counts, Tally)
            else counts
        )
        wire = _wire_device(group, state.witness.device)
        summed, witness = (x.to(wire, copy=True) for x in (state.words[0], state.witness))
        dist.all_reduce(summed, dist.ReduceOp.SUM, group=group)
        dist.all_reduce(witness, dist.ReduceOp.MAX, group=group)
        return self._counters.wrap(state.spec, (summed,), witness)


def _wire_device(group: Any, preferred: Device) -> Device:
    """NCCL sums only CUDA tensors; other backends are given the CPU's."""
    backend = str(dist.get_backend(group))
    is_on_cuda = preferred is not None and preferred.type == "cuda"
    if backend == "nccl":
        return preferred if is_on_cuda else torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")

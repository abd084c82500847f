"""Sums over the ranks of torch.distributed."""

from __future__ import annotations

import os
from typing import Any

import torch
import torch.distributed as dist

from cmcore._core.arrays import Device
from cmcore._core.tally import State, Tally
from cmcore._engine.backend import Place, Transport
from cmcore_backends.torch_adapter.counters import TorchCounters


class TorchTransport(Transport):
    takes_groups = True

    def __init__(self, counters: TorchCounters) -> None:
        self._counters = counters

    def is_active(self) -> bool:
        return bool(dist.is_available() and dist.is_initialized())

    def gather_bytes(self, data: bytes, group: Any, near: Place) -> list[bytes]:
        wire = wire_device(group, near.device if near.framework == "torch" else None)
        mine = torch.frombuffer(bytearray(data), dtype=torch.uint8).to(wire)
        gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
        dist.all_gather(gathered, mine, group=group)
        return [tensor.cpu().numpy().tobytes() for tensor in gathered]

    def sum(self, counts: State | Tally, group: Any) -> State:
        cpu = torch.device("cpu")
        state = self._counters.upload(counts, cpu) if isinstance(counts, Tally) else counts
        wire = wire_device(group, state.witness.device)
        summed, witness = (x.to(wire, copy=True) for x in (state.words[0], state.witness))
        dist.all_reduce(summed, dist.ReduceOp.SUM, group=group)
        dist.all_reduce(witness, dist.ReduceOp.MAX, group=group)
        return self._counters.wrap(state.spec, (summed,), witness)


def wire_device(group: Any, own: Device) -> Device:
    """Where to exchange tensors. Its type is the same on every rank, wherever their counts are."""
    # As in "cpu:gloo,cuda:nccl". After a plain init_process_group(), get_backend does not say.
    served = [entry.partition(":")[0] for entry in dist.get_backend_config(group).split(",")]
    if "cpu" in served:
        return torch.device("cpu")
    if own is not None and own.type == served[0]:
        return own
    bound = getattr(dist.group.WORLD if group is None else group, "bound_device_id", None)
    if bound is not None:
        return bound
    return torch.device("cuda", _own_gpu()) if served[0] == "cuda" else torch.device(served[0])


def _own_gpu() -> int:
    """For a rank whose counts are on none. NCCL refuses two ranks on one GPU."""
    current: int = torch.cuda.current_device()
    if current:  # without set_device it is 0 on every rank, so 0 says nothing
        return current
    gpus = range(torch.cuda.device_count())
    in_use = [gpu for gpu in gpus if torch.cuda.memory_allocated(gpu)]
    if len(in_use) == 1:
        return in_use[0]
    return int(os.environ.get("LOCAL_RANK", dist.get_rank())) % len(gpus)

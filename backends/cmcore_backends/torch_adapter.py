"""PyTorch. Nothing here waits for a device, so an update can be captured in a CUDA graph."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
import torch.distributed as dist
import torch.utils._pytree as pytree

from cmcore._adapter import Adapter, HostView, Residence
from cmcore._arrays import Array, Device
from cmcore._locate import Located
from cmcore._shapes import Arrangement
from cmcore._spec import INVALID_BINS, Spec
from cmcore._state import State, Tally
from cmcore_backends import kernel_choice

# On an accelerator, samples are spread over copies of the counters, so that few of them
# contend for one address when most fall into a few cells.
_MAX_COPIES = 256
_MAX_SPREAD_COUNTERS = 2**24

_is_compiling = torch.compiler.is_compiling


class TorchState(State):
    pass


class TorchAdapter(Adapter):
    name = "torch"
    state_type = TorchState

    def float_dtype(self, like: Array) -> Any:
        return _float_dtype(like.device)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        if like.is_cuda and not _is_compiling():
            return _kept_constant(tuple(values), dtype, like.device)
        return torch.tensor(values, dtype=dtype, device=like.device)

    def running_sums(self, x: Array) -> Array:
        return x.cumsum(-1)  # array-api-compat's makes torch.compile warn

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def residence(self, x: Array) -> Residence:
        if _is_compiling() or torch._C._functorch.is_functorch_wrapped_tensor(x):
            return "traced"
        if isinstance(x, torch._subclasses.FakeTensor):
            return "traced"
        return "host" if x.is_cpu else "device"

    def is_readable(self, x: Array) -> bool:
        if self.residence(x) == "traced" or x.is_meta:
            return False
        return not (x.is_cuda and torch.cuda.is_current_stream_capturing())

    def device_of(self, x: Array) -> Device:
        return x.device

    def find_device(self, device: Any) -> Device:
        return torch.empty(0, device=device).device

    def to_numpy(self, x: Array) -> Array:
        x = self.prepare(x).cpu().resolve_neg()
        if x.is_floating_point() and x.dtype not in (torch.float16, torch.float32, torch.float64):
            x = x.float()
        return np.from_dlpack(x)  # Tensor.numpy would forbid resizing the user's tensor for good

    def move(self, x: Array, device: Device) -> Array:
        if _is_compiling():
            return torch.as_tensor(x, device=device)
        if not isinstance(x, torch.Tensor):
            x = torch.from_numpy(np.array(x, x.dtype.newbyteorder("="), order="C"))
        elif x.is_cpu and device is not None and device.type == "cuda" and x.is_pinned():
            x = torch.empty_like(x, pin_memory=False).copy_(x)  # the caller may reuse its buffer
        return x.to(device, non_blocking=x.is_cpu and device is not None and device.type == "cuda")

    def holds(self, dtype: np.dtype[Any], device: Device) -> bool:
        is_too_wide = dtype == np.float64 and _float_dtype(device) != torch.float64
        return super().holds(dtype, device) and not is_too_wide

    def host_view(self, x: Array) -> HostView | None:
        if type(x) is not torch.Tensor:
            if type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
                return None
            x = x.as_subclass(torch.Tensor)
        if not x.is_cpu or x.is_neg():
            return None
        try:
            return (x.dtype, x.shape, x.stride(), x.itemsize), x.data_ptr()
        except RuntimeError:  # it has no plain memory: sparse, nested, or under torch.func
            return None

    def prepare(self, x: Array) -> Array:
        if x.layout != torch.strided or x.is_nested:
            raise TypeError("sparse and nested tensors are not supported; pass a dense one")
        if type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and not _is_compiling():
            x = x.as_subclass(torch.Tensor)
        return x.detach()

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        top, position = torch.max(scores, dim=axis)  # NaN wins, so one pass tells both
        return position, ~top.isnan() if scores.is_floating_point() else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        return torch.bucketize(x.contiguous(), ascending, right=True)

    def gather(self, table: Array, index: Array) -> Array:
        return torch.take(table, index)

    def empty(self, spec: Spec, device: Device) -> State:
        counts = torch.zeros(spec.bins, dtype=_counter_dtype(spec, device), device=device)
        witness = counts.new_full((len(INVALID_BINS),), -math.inf, dtype=self.float_dtype(counts))
        return self.wrap(spec, (counts,), witness)

    def upload(self, tally: Tally, device: Device) -> State:
        counts = torch.as_tensor(tally.counts, dtype=_counter_dtype(tally.spec, device))
        witness = torch.as_tensor(tally.witness, dtype=_float_dtype(device))
        return self.wrap(tally.spec, (self.move(counts, device),), self.move(witness, device))

    def add(self, state: State, located: Located, consume: bool) -> State:
        counts, witness = state.words[0], state.witness
        index = self.move(located.index, counts.device).reshape(-1).long()
        if located.amounts is None:
            amounts = counts.new_ones(()).expand(index.shape)
        else:
            amounts = self.move(located.amounts, counts.device).reshape(-1)

        in_place = consume and not _is_compiling()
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

    def copy(self, state: State) -> State:
        return self.wrap(state.spec, (state.words[0].clone(),), state.witness.clone())

    def assign(self, held: State, new: State) -> State:
        with _allowing_writes(held.witness):  # in place, for CUDA graphs that hold the address
            held.words[0].copy_(new.words[0])
            held.witness.copy_(new.witness)
        return held

    def writable(self, state: State) -> Any:
        counts = state.words[0]
        return counts.data_ptr() if counts.is_cpu and counts.is_contiguous() else None

    def fused_kernel(
        self, state: State, arrangement: Arrangement, operands: Sequence[Any]
    ) -> Callable[[State], State] | None:
        if _is_compiling() or kernel_choice() != "triton":
            return None
        from cmcore_backends import triton_launch

        return triton_launch.plan(state, arrangement, operands)

    def is_distributed(self) -> bool:
        return bool(dist.is_available() and dist.is_initialized())

    def all_gather_bytes(self, data: bytes, group: Any) -> list[bytes]:
        mine = torch.tensor(list(data), dtype=torch.uint8, device=_wire_device(group, None))
        gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
        dist.all_gather(gathered, mine, group=group)
        return [bytes(tensor.tolist()) for tensor in gathered]

    def all_reduce(self, state: State, group: Any) -> State:
        if state.adapter is not self:
            state = self.upload(state.adapter.download(state), torch.device("cpu"))
        wire = _wire_device(group, state.witness.device)
        counts = state.words[0].to(wire, copy=True)
        witness = state.witness.to(wire, copy=True)
        dist.all_reduce(counts, dist.ReduceOp.SUM, group=group)
        dist.all_reduce(witness, dist.ReduceOp.MAX, group=group)
        return self.wrap(state.spec, (counts,), witness)

    def all_reduce_in_step(self, state: State, over: Any) -> State:
        return self.all_reduce(state, over)


def _float_dtype(device: Device) -> Any:
    return torch.float32 if device is not None and device.type == "mps" else torch.float64


def _counter_dtype(spec: Spec, device: Device) -> Any:
    if spec.weighted and _float_dtype(device) != torch.float64:
        raise ValueError(f"weighted counts need float64, which {device} lacks; count on the CPU")
    return torch.float64 if spec.weighted else torch.int64


@functools.cache
def _kept_constant(values: tuple[Any, ...], dtype: Any, device: Device) -> Array:
    """Copied once and never freed: a CUDA graph cannot record the copy, and keeps the address."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=True)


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


def _wire_device(group: Any, preferred: Device) -> Device:
    """NCCL sums only CUDA tensors; other backends are given the CPU's."""
    backend = str(dist.get_backend(group))
    is_on_cuda = preferred is not None and preferred.type == "cuda"
    if backend == "nccl":
        return preferred if is_on_cuda else torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


ADAPTER = TorchAdapter(array_api_compat.torch)

pytree.register_pytree_node(
    TorchState,
    lambda state: ([state.words[0], state.witness], state.spec),
    lambda leaves, spec: (lambda counts, witness: ADAPTER.wrap(spec, (counts,), witness))(*leaves),
)

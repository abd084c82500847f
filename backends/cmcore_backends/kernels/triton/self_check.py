"""Runs a variant of the kernel on its known batch, on the user's device but not their stream."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from cmcore._model.arrays import Array, Device
from cmcore._model.state import no_witness
from cmcore_backends.kernels.triton.call import Call
from cmcore_backends.kernels.triton.known_batch import known_batch
from cmcore_backends.torch_adapter.constants import has_streams, send

OLDEST_TRITON = (3, 6)  # before it, tl.histogram miscounts some layouts


def run(call: Call, state: Sequence[Array], operands: Sequence[Any], tables: Sequence[Any]) -> None:
    """One launch, on the current device and stream."""
    from cmcore_backends.kernels.triton import program

    arguments = call.arguments(state, operands, tables)
    # There is nothing to fuse, but Triton warns unless it is told.
    program.count_kernel[call.grid](*arguments, **call.constants, enable_fp_fusion=False)


def find_fault(real: Call, is_aligned: Sequence[bool], device: Device) -> str | None:
    """Why this variant cannot be trusted; None if it can."""
    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < OLDEST_TRITON:
            return f"Triton {triton.__version__} is older than 3.6"
        with _own_stream(device) as wait:
            is_wrong = _count_known_batch(real, is_aligned, device).to("cpu", non_blocking=True)
            wait()
    except torch.cuda.OutOfMemoryError:
        raise  # it says nothing about the kernel
    except Exception as error:  # a compiler can fail in any way
        last_line = str(error).strip().rpartition("\n")[2]
        return f"it could not be compiled or run ({type(error).__name__}: {last_line})"
    return f"it miscounted a known batch on {device}" if is_wrong.item() else None


@contextlib.contextmanager
def _own_stream(device: Device) -> Iterator[Callable[[], None]]:
    """Gives a function that waits for the work of this block, and for no other."""
    if not has_streams(device):
        yield lambda: None
        return
    stream = _stream_for_checks(device)
    with torch.cuda.stream(stream):
        yield lambda: stream.record_event().synchronize()


@functools.cache
def _stream_for_checks(device: Device) -> Any:
    """One for all checks, since memory that a stream has freed serves only that stream."""
    return torch.cuda.Stream(device, priority=-1)


def _count_known_batch(real: Call, is_aligned: Sequence[bool], device: Device) -> Array:
    """Whether any counter is wrong, as a tensor on the device."""
    call, buffers, offsets, index = known_batch(real, is_aligned)

    def on_device(values: Sequence[float], dtype: Any) -> Array:
        return send(torch.tensor(values, dtype=dtype, device="cpu"), device)

    operands = [
        None if x is None else send(x, device)[start:]
        for x, start in zip(buffers, offsets, strict=True)
    ]
    tables = [None if table is None else on_device(*table) for table in call.tables]
    counts = torch.zeros(call.spec.bins, dtype=torch.int64, device=device)
    run(call, (counts, on_device(no_witness().tolist(), torch.float64)), operands, tables)
    return counts.scatter_(0, on_device(index, torch.int64), -1, reduce="add").any()

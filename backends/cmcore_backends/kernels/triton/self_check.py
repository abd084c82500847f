"""Runs a variant of the kernel on its known batch, on the user's device but not their stream."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from cmcore._core.arrays import Array, Device, HostArray
from cmcore._core.spec import INVALID_SIDES, SPARE
from cmcore._core.tally import no_witness
from cmcore._engine.locate import Record
from cmcore_backends.kernels.triton.call import Call
from cmcore_backends.kernels.triton.known_batch import KnownBatch, known_batch
from cmcore_backends.kernels.triton.verdict import KernelError, check_can_run
from cmcore_backends.torch_constants import current_stream, has_streams, send

if TYPE_CHECKING:
    from cmcore_backends.kernels.triton.variant import Variant

_FOLD = 2**16 - 1
_PROGRAMS = 2  # fewer than the tiles, so that each takes several


def checked_variant(real: Call, device: Device) -> Variant:
    """The compiled variant, or a `KernelError` that says why it cannot be trusted."""
    try:
        check_can_run(device)
        from cmcore_backends.kernels.triton.variant import Variant

        variant, known = Variant(real.form, device), known_batch(real)
        with _own_stream(device) as wait:
            found = [
                x if x is None else x.to("cpu", non_blocking=True)
                for x in _run(variant, known, device)
            ]
            wait()
    except (KernelError, torch.cuda.OutOfMemoryError):  # the second says nothing about the kernel
        raise
    except Exception as error:  # a compiler can fail in any way
        root: BaseException = error
        while root.__cause__ is not None:
            root = root.__cause__
        last_line = str(root).strip().rpartition("\n")[2]
        cause = f"it could not be compiled or run ({type(root).__name__}: {last_line})"
        raise KernelError(cause) from error
    if not _is_right(known, *(x if x is None else np.from_dlpack(x) for x in found)):
        raise KernelError(f"it miscounted a known batch on {device}")
    return variant


def empty_record(call: Call, device: Device) -> tuple[Array, Array | None, Array | None]:
    """Room for its codes, weights and scores."""
    form, codes = call.form, torch.empty(call.entries, dtype=torch.int64, device=device)
    amounts = torch.empty_like(codes, dtype=torch.float64) if form.is_weighted else None
    return (
        codes,
        amounts,
        torch.empty_like(codes, dtype=torch.float32) if form.keeps_scores else None,
    )


def addresses_of(tensors: Any) -> tuple[int, ...]:
    return tuple([0 if x is None else x.data_ptr() for x in tensors])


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


def _run(variant: Variant, known: KnownBatch, device: Device) -> list[Array | None]:
    """The kernel's three outputs and its witness."""
    call = known.call
    operands = [x if x is None else send(x, device) for x in known.buffers]
    tables = [
        x and send(torch.tensor(x.values, dtype=x.dtype, device="cpu"), device) for x in call.tables
    ]
    witness = send(torch.from_numpy(no_witness()), device)
    if call.form.record is None:
        dtype = torch.float64 if call.form.is_weighted else torch.int64
        outputs: Any = torch.zeros(_FOLD + 1, dtype=dtype, device=device), None, None
    else:
        outputs = empty_record(call, device)
    start = variant.bind(call, addresses_of(tables), _PROGRAMS, _FOLD)
    start(current_stream(device), addresses_of(operands), addresses_of(outputs), witness.data_ptr())
    return [*outputs, witness]


def _is_right(known: KnownBatch, *outputs: Any) -> bool:
    form, answer, found = known.call.form, known.answer, Record(*outputs)
    cells = known.call.spec.cells
    is_used = np.isin(cells + np.array(INVALID_SIDES), answer.codes)
    if not np.array_equal(found.witness, np.where(is_used, answer.witness, -np.inf)):  # type: ignore[arg-type]
        return False
    if form.record is None:
        is_kept = answer.codes != cells + SPARE
        amounts = None if answer.amounts is None else answer.amounts[is_kept]
        expected = np.bincount(answer.codes[is_kept] & _FOLD, amounts, _FOLD + 1)
        return np.array_equal(found.codes, expected)

    def agree(mine: HostArray | None, right: Any) -> bool:
        is_counted = (answer.codes < cells) & ~np.isnan(0 if right is None else right)
        return mine is None or np.array_equal(
            mine[is_counted], right[is_counted].astype(mine.dtype)
        )

    return np.array_equal(found.codes, answer.codes) and all(map(agree, found[1:3], answer[1:3]))

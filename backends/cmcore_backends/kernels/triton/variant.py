"""A compiled form of the kernel, and launches that pass Triton's own dispatch by."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
import triton

from cmcore._core.arrays import Device
from cmcore_backends.kernels.triton import program, shared_memory
from cmcore_backends.kernels.triton.call import Call
from cmcore_backends.kernels.triton.form import Form

# Of a stream, and the kernel's addresses, outputs and witness.
Start: TypeAlias = Callable[[int, tuple[int, ...], tuple[int, ...], int], None]

_WHOLE = 2**31 - 1
_SIGNATURE = {
    "outputs": ("i64",) * 3,
    "witness": "i64",
    "tables": ("i64",) * 5,
    "strides": (("i64",) * 4,) * 6,
    "sizes": ("i64",) * 6,
    "fold": "i32",
    "FORM": "constexpr",
}


@dataclasses.dataclass(frozen=True)
class _Marked:
    """Triton 3.6 takes an attribute for a constant only if it is marked as one."""

    plain: Any

    def __getattr__(self, name: str) -> Any:
        part = getattr(object.__getattribute__(self, "plain"), name)
        return triton.language.constexpr(_Marked(part) if dataclasses.is_dataclass(part) else part)


def compiled(form: Form, target: Any = None) -> Any:
    """For the current device, or for a `target` that need not be there."""
    pointers = tuple(f"*{x.element.mangle() if x else 'u8'}" for x in form.operands)
    aligned = {
        (0, operand): [["tt.divisibility", access.vector * access.item_size]]
        for operand, access in enumerate(form.operands)
        if access
    }
    source = triton.compiler.ASTSource(
        program.count_kernel,
        {"addresses": pointers, **_SIGNATURE},
        {"FORM": _Marked(form)},
        aligned,
    )
    options = {
        "num_warps": form.tiles.warps,
        "num_stages": 1,
        "maxnreg": form.tiles.registers,
        "sanitize_overflow": False,
        "enable_fp_fusion": False,
    }
    kernel = triton.compile(source, target=target, options=options)
    if kernel.metadata.shared + form.shared_bytes > shared_memory.MOST_BYTES:
        # Triton asks the driver for more only if its own part is too much. Launches are as before.
        kernel.metadata = kernel.metadata._replace(shared=shared_memory.MOST_BYTES + 1)
    return kernel


class Variant:
    def __init__(self, form: Form, device: Device) -> None:
        self._kernel, self._processors = None, 1
        if device.type == "cuda":
            self._kernel = compiled(form)
            self._processors = torch.cuda.get_device_properties(device).multi_processor_count

    def bind(
        self, call: Call, tables: Sequence[int], programs: int | None = None, fold: int = _WHOLE
    ) -> Start:
        """The function launches on the current device, which must be the variant's."""
        programs = programs or call.programs(self._processors)
        rest = tuple(tables), call.strides, call.extents(), fold, call.form
        if self._kernel is None:
            return lambda stream, *first: _interpret(programs, *first, *rest)
        run = self._kernel.run  # which loads the function
        function, metadata = self._kernel.function, self._kernel.packed_metadata

        def start(stream: int, addresses: Any, outputs: Any, witness: int) -> None:
            run(
                *(programs, 1, 1, stream, function, metadata, None, None, None),
                *(addresses, outputs, witness, *rest),
            )

        return start


def _interpret(programs: int, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        program.count_kernel[(programs,)](*arguments)

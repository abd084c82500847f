"""An estimate of the CUDA kernel's time on an H100, from its machine code. It needs no GPU.

It is the longer of the time to read a batch, and to issue the instructions of the loop over tiles.
Latency and contention are not in it, so it is a lower bound and no measurement.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, cast

import triton
from prettytable import PrettyTable
from triton.backends.compiler import GPUTarget

from benchmarks.gpu_batches import HEADLINE, Batch, Maker
from cmcore._engine.backend import Layout
from cmcore._engine.shapes import arrange
from cmcore_backends.kernels.triton.call import Call, describe
from cmcore_backends.kernels.triton.variant import compiled

H100 = GPUTarget("cuda", 90, 32)
_BYTES_A_SECOND = 3e12
_PROCESSORS, _WARP_INSTRUCTIONS_A_SECOND = 132, 4 * 1.755e9  # of one processor


def call_for(batch: Batch) -> Call:
    spec = batch.kind(**batch.options)._spec
    operands = [batch.preds, batch.targets, *map(batch.others.get, ("mask", "weights", "group"))]
    layouts = [
        None if x is None else Layout(x.dtype, x.shape, x.stride(), 1, None) for x in operands
    ]
    shapes = [x and tuple(x.shape) for x in layouts]
    arrangement = arrange(spec, shapes, str(batch.preds.dtype), lambda: None)
    return cast(Call, describe(spec, arrangement, layouts, spec.growing_option is not None))


def instructions(kernel: Any) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(kernel.asm["cubin"])
        text = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-sass", path], text=True
        )
    return re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?) ?;", text)


def instructions_for_a_tile(code: list[str], call: Call) -> int:
    """Those of the first loop that loads and counts. Its inner loops that load are scans."""
    jumps = [(re.search(r"BRA.* 0x(\w+)", line), end) for end, line in enumerate(code)]
    loops = [range(int(jump[1], 16) // 16, end + 1) for jump, end in jumps if jump]
    loading = [loop for loop in loops if any("LDG" in code[i] for i in loop)]
    counting = [loop for loop in loading if any("ATOMS" in code[i] for i in loop)]
    hot = max((x for x in counting if x.start < counting[0].stop), key=len)
    tiles = call.form.tiles
    turns = call.form.preds.classes // tiles.width // tiles.unroll
    scans = [len(loop) for loop in loading if hot.start < loop.start and loop.stop < hot.stop]
    return len(hot) + max(scans, default=0) * max(turns - 1, 0)


def main() -> None:
    table = PrettyTable(
        ["batch", "memory limit, µs", "instructions, µs", "estimate / limit"], align="r"
    )
    for name, make in HEADLINE.items():
        call = call_for(batch := make(Maker("meta")))
        each = instructions_for_a_tile(instructions(compiled(call.form, H100)), call)
        tiles = call.extents()[3]
        issued = each * call.form.tiles.warps * tiles / min(tiles, _PROCESSORS)
        limit, issuing = batch.input_bytes / _BYTES_A_SECOND, issued / _WARP_INSTRUCTIONS_A_SECOND
        table.add_row(
            [name, f"{limit * 1e6:.0f}", f"{issuing * 1e6:.0f}", f"{max(issuing / limit, 1):.2f}"]
        )
    print(f"Estimates for an H100 with Triton {triton.__version__}; nothing was run.\n{table}")


if __name__ == "__main__":
    main()

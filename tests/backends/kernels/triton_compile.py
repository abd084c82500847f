"""Compiles the Triton kernel for sm_90, which needs no GPU, and reads its machine code."""

import sys

from benchmarks.gpu_batches import HEADLINE, Batch, Maker
from benchmarks.sass import H100, call_for, instructions
from cmcore_backends.kernels.triton.variant import compiled
from tests.backends.kernels import triton_cases

LEAST_SHARED_MEMORY = 64 * 1024  # of any GPU that Triton supports


def code_of(batch):
    form = call_for(batch).form
    kernel = compiled(form, H100)
    assert kernel.packed_metadata[2] + form.shared_bytes <= LEAST_SHARED_MEMORY, form
    assert kernel.asm["ptx"].count(" own[") == (form.private is not None), form
    return "\n".join(instructions(kernel))


def cases():
    for family in triton_cases.FAMILIES:
        for batch in triton_cases.batches(family, "cpu"):
            assert "EXIT" in code_of(Batch(*batch))


def headline():
    for name, make in HEADLINE.items():
        code = code_of(make(Maker("meta")))
        assert "ATOMS.POPC.INC" in code, name
        has_odd_rows = "channels last" in name or "(2^22, 10)" in name
        assert has_odd_rows or "LDG.E.128" in code, f"{name} has no wide loads"


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")

"""Compiles each form of the Triton kernel for sm_90, which needs no GPU."""

import re

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

from cmcore._backend.arrays import Layout
from cmcore._inputs.shapes import arrange
from cmcore._model.presets import matrix_spec
from cmcore_backends.kernels.triton import launch as triton_launch
from cmcore_backends.kernels.triton.program import count_kernel


def compiled(classes, preds, targets, mask=None):
    spec, operands = matrix_spec(classes, ignore_index=255), [preds, targets, mask, None, None]
    shapes = [None if x is None else tuple(x.shape) for x in operands]
    arrangement = arrange(spec, shapes, str(preds.dtype), lambda: None)
    layouts = [
        None if x is None else Layout(x.dtype, x.shape, x.stride(), 1, None) for x in operands
    ]
    _, named = triton_launch.arguments(spec, arrangement, layouts)
    named |= {"preds": preds, "targets": targets, "mask": targets if mask is None else mask.byte()}
    named |= {"counts": torch.zeros(1, dtype=torch.int64), "witness": torch.zeros(1).double()}
    # As at a launch, an integer that is 1 becomes a constant.
    fixed = {n: x for n, x in named.items() if n.isupper() or (type(x) is int and x == 1)}
    signature = {
        n: "constexpr" if n in fixed else mangle_type(named[n]) for n in count_kernel.arg_names
    }
    source = triton.compiler.ASTSource(count_kernel, signature, fixed)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def main():
    def empty(*shape, dtype=torch.int64):
        return torch.empty(shape, dtype=dtype, device="meta")

    labels, pixels = empty(2**33), empty(8, 64, 64, dtype=torch.uint8)
    kernels = {
        "few classes": compiled(10, labels, labels),
        "many classes": compiled(1000, labels, labels),
        "channels first": compiled(
            19, empty(8, 19, 64, 64, dtype=torch.bfloat16), pixels, pixels > 0
        ),
        "channels last": compiled(1000, empty(512, 1000, dtype=torch.float32), empty(512)),
        "one sample": compiled(3, empty(1, 3, dtype=torch.float64), empty(1)),
    }
    for name, kernel in kernels.items():
        ptx = kernel.asm["ptx"]
        assert ".target sm_90" in ptx
        assert kernel.asm["cubin"]
        is_private = re.search(r"(atom|red)[.\w]*\.shared", ptx) is not None
        assert is_private == (name not in ("many classes", "channels last")), name
    print("done")


if __name__ == "__main__":
    main()

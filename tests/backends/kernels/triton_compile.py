"""Compiles forms of the Triton kernel for sm_90 as a launch would, which needs no GPU."""

import re

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix
from cmcore._backend.arrays import Layout
from cmcore._inputs.shapes import arrange
from cmcore_backends.kernels.triton.call import describe
from cmcore_backends.kernels.triton.known_batch import known_batch
from cmcore_backends.kernels.triton.program import count_kernel
from tests.backends.kernels import triton_cases

TARGET = GPUTarget("cuda", 90, 32)
BACKEND = make_backend(TARGET)
bind = create_function_from_signature(count_kernel.signature, count_kernel.params, BACKEND)


def bound(call, operands):
    """The arguments, and what Triton would compile a kernel for."""
    state = torch.zeros(1, dtype=torch.int64), torch.zeros(4, dtype=torch.float64)
    tables = [table and torch.zeros(1, dtype=table.dtype) for table in call.tables]
    return bind(*call.arguments(state, operands, tables), **call.constants)


def checked_call(kind, options, preds, targets, others):
    """Holds the known batch to the very variant that this batch needs."""
    spec, batch = (
        kind(**options)._spec,
        [preds, targets, others.get("mask"), None, others.get("group")],
    )
    layouts = [
        None if x is None else Layout(x.dtype, tuple(x.shape), x.stride(), 1, None) for x in batch
    ]
    arrangement = arrange(spec, [x and x.shape for x in layouts], str(preds.dtype), lambda: None)
    call = describe(spec, arrangement, layouts)
    labels = torch.zeros(1, dtype=torch.int32)
    operands = [*batch[:3], labels if kind is MultilabelConfusionMatrix else batch[4]]
    known = known_batch(call, [x is None or x.data_ptr() % 16 == 0 for x in operands])
    stand_ins = [
        x if x is None else x[start:] for x, start in zip(known.buffers, known.offsets, strict=True)
    ]
    assert bound(known.call, stand_ins)[1] == bound(call, operands)[1], (options, preds.shape)
    assert known.call.variant() == call.variant()
    return call, operands


def compiled(*batch):
    arguments, specialisation, options = bound(*checked_call(*batch))
    options, signature, constants, attributes = count_kernel._pack_args(
        BACKEND, {}, arguments, specialisation, options
    )
    source = ASTSource(count_kernel, signature, constants, attributes)
    return triton.compile(source, target=TARGET, options=options.__dict__)


def main():
    for batches in (triton_cases.label_batches, triton_cases.score_batches):
        for batch in batches(triton_cases.on("cpu"), np.random.default_rng(0)):
            checked_call(*batch)

    def empty(*shape, dtype=torch.int64):
        return torch.empty(shape, dtype=dtype, device="meta")

    def matrix(classes, preds, targets, **others):
        return (
            ConfusionMatrix,
            {"num_classes": classes, "ignore_index": 255},
            preds,
            targets,
            others,
        )

    labels, pixels, tags = (
        empty(2**33),
        empty(8, 64, 64, dtype=torch.uint8),
        empty(512, 80, dtype=torch.float32),
    )
    values = {"labels": [2**62, -(2**63), 5], "groups": [3, 1], "ignore_index": np.nan}
    forms = {
        "few classes": matrix(10, labels, labels),
        "many classes": matrix(1000, labels, labels),
        "channels first": matrix(
            19, empty(8, 19, 64, 64, dtype=torch.bfloat16), pixels, mask=pixels > 0
        ),
        "channels last": matrix(1000, empty(512, 1000, dtype=torch.float32), empty(512)),
        "one sample": matrix(3, empty(1, 3, dtype=torch.float64), empty(1)),
        "multilabel": (
            MultilabelConfusionMatrix,
            {"num_labels": 80, "threshold": np.arange(80) / 80},
            tags,
            tags,
            {},
        ),
        "values": (
            ConfusionMatrix,
            values,
            empty(4, 600),
            empty(4, 600, dtype=torch.float16),
            {"group": empty(4)},
        ),
        "threshold": (
            ConfusionMatrix,
            {"num_classes": 2, "threshold": 0.5},
            tags.half(),
            tags.bool(),
            {},
        ),
    }
    for name, form in forms.items():
        kernel = compiled(*form)
        ptx = kernel.asm["ptx"]
        assert ".target sm_90" in ptx
        assert kernel.asm["cubin"]
        is_private = re.search(r"(atom|red)[.\w]*\.shared", ptx) is not None
        assert is_private == (name not in ("many classes", "channels last")), name
        if name in ("few classes", "many classes", "multilabel"):
            assert re.search(r"ld\.global[.\w]*\.v[24]", ptx), f"{name} has no wide loads"
    print("done")


if __name__ == "__main__":
    main()

"""The Triton kernel against the portable path. `python -m` runs it under the interpreter."""

import itertools
import math
import os
from unittest import mock

import numpy as np
import pytest
import torch

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from cmcore_backends.kernels.triton import launch as triton_launch
from cmcore_backends.torch_adapter import BACKEND
from tests import oracle


def batches(device):
    """(classes, preds, targets, mask), with invalid and ignored samples among them."""
    rng = np.random.default_rng(0)

    def tensor(x, dtype=None):
        return torch.as_tensor(x, dtype=dtype, device=device)

    integers = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
    for classes, dtype in itertools.product((3, 19, 200), integers):
        preds, targets = oracle.labels((3, 1700), classes)
        preds[0, ::70], targets[1, ::90], targets[2, ::5] = 2**32 + 1, -1, -100
        yield classes, tensor(preds).to(dtype), tensor(targets).to(dtype), None
    yield 200, tensor(preds)[:, 1::2], tensor(targets)[:, ::2], tensor([[True], [False], [True]])
    yield 2, tensor(preds > 50), tensor(targets > 90), tensor(preds % 3 > 0)

    floats = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
    for (classes, dtype), is_last in itertools.product(
        [*((19, dtype) for dtype in floats), (300, torch.float32)], (False, True)
    ):
        scores = rng.normal(size=(2, classes, 45)).round(1)
        scores[0, -1, ::9], scores[1, :, 0], scores[1, 2, 1] = math.nan, -math.inf, math.inf
        scores = tensor(scores, dtype)
        scores = scores.transpose(1, 2).contiguous() if is_last else scores
        yield classes, scores, tensor(rng.integers(classes, size=(2, 45))), None


def compare_with_portable_path(device):
    for classes, preds, targets, mask in batches(device):
        results = []
        for kernel in ("portable", "triton"):
            cm = ConfusionMatrix(classes, ignore_index=[-100, 1], on_invalid="skip")
            with (
                mock.patch.dict(os.environ, CMCORE_KERNEL=kernel),
                mock.patch.object(BACKEND.counters, "add", wraps=BACKEND.counters.add) as add,
            ):
                cm.update(preds, targets, mask=mask)
                state = F.update(cm.to_state(), preds, targets, mask=mask)
            assert add.called == (kernel == "portable")
            twice = ConfusionMatrix.from_state(state)
            assert twice == cm + cm
            results.append((cm.to_numpy().tolist(), cm.ignored, cm.invalid))
        assert results[0] == results[1], (classes, preds.dtype, preds.shape)


def check_errors_quote_a_value(device):
    def count(preds, targets):
        cm = ConfusionMatrix(3, on_invalid="skip")
        cm.update(torch.tensor(preds, device=device), torch.tensor(targets, device=device))
        cm.copy(on_invalid="raise").check()

    with mock.patch.dict(os.environ, CMCORE_KERNEL="triton"):
        with pytest.raises(InvalidLabelError, match=r"target, such as 255.*prediction, such as -7"):
            count([0, -7, 1], [255, 1, 1])
        with pytest.raises(InvalidLabelError, match="prediction, such as nan"):
            count([[0, math.nan, 1]], [1])


def check_programs_that_take_several_blocks(device):
    preds, targets = oracle.labels(20_000, 5)
    with (
        mock.patch.dict(os.environ, CMCORE_KERNEL="triton"),
        mock.patch.object(triton_launch, "_PROGRAMS", 3),
    ):
        cm = ConfusionMatrix(5)
        cm.update(torch.as_tensor(preds, device=device), torch.as_tensor(targets, device=device))
    assert cm.to_numpy().tolist() == oracle.count(preds, targets, 5)[0]


CHECKS = (
    compare_with_portable_path,
    check_errors_quote_a_value,
    check_programs_that_take_several_blocks,
)

if __name__ == "__main__":
    for check in CHECKS:
        check("cpu")
    print("done")

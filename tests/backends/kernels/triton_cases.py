"""The Triton kernel against the portable path. `python -m` runs a check under the interpreter."""

import math
import os
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix, ThresholdSweep
from cmcore import functional as F
from cmcore_backends.kernels.triton import self_check
from tests import oracle
from tests.backends.kernels.kernel_cases import spoilt

IGNORE = {"ignore_index": [-100, 1]}


def on(device):
    return lambda x, dtype=None: torch.as_tensor(np.array(x), device=device).to(dtype)


def label_batches(tensor, rng):
    """(kind, options, preds, targets, others), with invalid and ignored samples among them."""
    dtypes = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.float32)
    for classes, dtype in [
        *((19, dtype) for dtype in dtypes),
        (3, torch.int64),
        (200, torch.int64),
    ]:
        preds, targets = oracle.labels((3, 900), classes)
        preds[0, ::70], targets[1, ::90], targets[2, ::5] = 2**32 + 1, -1, -100
        yield (
            ConfusionMatrix,
            {"num_classes": classes} | IGNORE,
            tensor(preds, dtype),
            tensor(targets, dtype),
            {},
        )
    many, mask = {"num_classes": 200} | IGNORE, {"mask": tensor([[True], [False], [True]])}
    yield ConfusionMatrix, many, tensor(preds)[:, 1::2], tensor(targets)[:, ::2], mask
    yield (
        ConfusionMatrix,
        {"num_classes": 2},
        tensor(preds > 50),
        tensor(targets > 90),
        {"mask": tensor(preds % 3, torch.float16)},
    )
    floats = spoilt(rng, targets * 1.0, [0.5, math.nan, math.inf, 2.0**63, -(2.0**63)], 0.1)
    for dtype in (torch.float64, torch.bfloat16):
        yield (
            ConfusionMatrix,
            many | {"ignore_index": [math.nan, 3]},
            tensor(floats[::-1], dtype),
            tensor(floats, dtype),
            {},
        )
    for values in ([9, -3, 255, 0], [2**62, -(2**63), 5, 2**31 + 1]):
        sides = (
            spoilt(rng, np.array(values)[x % 4], [4, -4, 2**63 - 1], 0.1) for x in (preds, targets)
        )
        yield (
            ConfusionMatrix,
            {"labels": values, "ignore_index": values[2]},
            *map(tensor, sides),
            {},
        )


def score_batches(tensor, rng):
    floats = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
    for number, (classes, dtype) in enumerate(
        [*((5, dtype) for dtype in floats), (300, torch.float32)]
    ):
        scores = rng.normal(size=(2, classes, 45)).round(1)
        scores[0, -1, ::9], scores[1, :, 0], scores[1, 2, 1] = math.nan, -math.inf, math.inf
        scores = tensor(scores, dtype)
        scores = scores if number % 2 else scores.transpose(1, 2).contiguous()
        yield (
            ConfusionMatrix,
            {"num_classes": classes} | IGNORE,
            scores,
            tensor(rng.integers(classes, size=(2, 45))),
            {},
        )

    near = [0.1, 0.7, 0.3, math.nan, math.inf, -math.inf]
    scores, tags = (
        spoilt(rng, rng.random((30, 5, 7)), near, 0.3),
        spoilt(rng, rng.integers(2, size=(30, 5, 7)), [2, -100]),
    )
    for dtype in (torch.float32, torch.float64, torch.float16):
        yield (
            ConfusionMatrix,
            {"num_classes": 2, "threshold": 0.7},
            tensor(scores, dtype),
            tensor(tags, dtype),
            {},
        )
    yield ThresholdSweep, {"thresholds": 11}, tensor(scores, torch.float32), tensor(tags), {}
    yield ThresholdSweep, {"thresholds": 600, "labels": [2, 0]}, tensor(scores), tensor(tags), {}
    each = {"num_labels": 5, "threshold": [0.1, 0.7, 0.3, 0.5, 0.0], "ignore_index": -100}
    yield (
        MultilabelConfusionMatrix,
        each,
        tensor(scores, torch.float32),
        tensor(tags, torch.float32),
        {},
    )
    yield (
        MultilabelConfusionMatrix,
        each,
        tensor(scores[..., 0]),
        tensor(tags[..., 0]),
        {"mask": tensor(tags[:, 0, 0] > 0)},
    )
    yield (
        MultilabelConfusionMatrix,
        {"num_labels": 7, "threshold": 0.3},
        tensor(scores),
        tensor(tags),
        {},
    )
    yield MultilabelConfusionMatrix, {"num_labels": 7}, tensor(tags[::-1]), tensor(tags), {}

    images, pixels = (
        tensor(rng.random((4, 3, 50)), torch.float32),
        tensor(rng.integers(4, size=(4, 50))),
    )
    for groups, ids in (
        (3, [2, 0, 3, 1]),
        ([7, 9, 2**40], rng.choice([7, 9, 8, 2**40], (4, 50))),
        (200, 150),
    ):
        yield (
            ConfusionMatrix,
            {"num_classes": 3, "groups": groups},
            images,
            pixels,
            {"group": tensor(ids)},
        )


def compare(kind, options, preds, targets, others):
    results, case = [], (kind.__name__, options, preds.dtype, preds.shape)
    for kernel in ("portable", "triton"):
        with mock.patch.dict(os.environ, CMCORE_KERNEL=kernel):
            cm = kind(**options, on_invalid="skip")
            cm.update(preds, targets, **others)
            with mock.patch.object(self_check, "run", wraps=self_check.run) as launches:
                state = F.update(cm.to_state(), preds, targets, **others)
        assert launches.call_count == (kernel == "triton"), case
        assert kind.from_state(state) == cm + cm, case
        results.append({key: cm.state_dict()[key] for key in ("indices", "counts")})
    assert results[0] == results[1], case


def check_labels(device):
    for batch in label_batches(on(device), np.random.default_rng(0)):
        compare(*batch)


def check_scores(device):
    for batch in score_batches(on(device), np.random.default_rng(0)):
        compare(*batch)


def check_errors_quote_a_value(device):
    def count(preds, targets, **group):
        cm = ConfusionMatrix(3, on_invalid="skip", groups=2 if group else None)
        cm.update(on(device)(preds), on(device)(targets), **group)
        cm.copy(on_invalid="raise").check()

    with mock.patch.dict(os.environ, CMCORE_KERNEL="triton"):
        with pytest.raises(InvalidLabelError, match=r"target, such as 255.*prediction, such as -7"):
            count([0, -7, 1], [255, 1, 1])
        with pytest.raises(
            InvalidLabelError, match=r"target, such as -inf.*prediction, such as nan"
        ):
            count([[0, math.nan, 1], [0, 0, 1]], [1, -math.inf])
        with pytest.raises(InvalidLabelError, match="group, such as 5"):
            count([0, 1], [0, 1], group=on(device)([1, 5]))
        for largest, others in [(9, 4), (9, -4), (-4, -9), (0.9, 0.1)]:
            for place in (0, 2500, -1):  # whichever tile holds it
                preds = np.full(5000, others)
                preds[place] = largest
                with pytest.raises(InvalidLabelError, match=f"predictions, such as {largest}:"):
                    count(preds, np.zeros(5000, int))


CHECKS = (check_labels, check_scores, check_errors_quote_a_value)

if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]("cpu")
    print("done")

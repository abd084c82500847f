"""The Triton kernel against the portable path. `python -m` runs some under the interpreter."""

import functools
import math
import os
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cmcore import ConfusionMatrix as Matrix
from cmcore import InvalidLabelError, TopK
from cmcore import MultilabelConfusionMatrix as Multilabel
from cmcore import ThresholdSweep as Sweep
from cmcore import functional as F
from tests import oracle
from tests.backends.kernels.kernel_cases import spoilt

IGNORE = {"ignore_index": [-100, 1]}
WEIGHTED, KEPT = {"weighted": True}, {"keep_samples": True}
NEAR_CUTS = [0.1, 0.7, 0.3, math.nan, math.inf, -math.inf]


def on(device):
    def tensor(x, dtype=None):
        return torch.as_tensor(np.array(x)).to(getattr(torch, dtype or "", None)).to(device)

    return tensor


def faulty_labels(shape, classes):
    preds, targets = oracle.labels(shape, classes)
    preds[0, ::70], targets[1, ::90], targets[2, ::5] = 2**32 + 1, -1, -100
    return preds, targets


def faulty_scores(rng, classes, length=45):
    scores = rng.normal(size=(2, classes, length)).round(1)
    scores[0, -1, ::9], scores[1, :, 0], scores[1, 2, 1] = math.nan, -math.inf, math.inf
    return scores, spoilt(rng, rng.integers(classes, size=(2, length)), [-100, classes], 0.1)


def faulty_weights(rng, shape):
    return spoilt(rng, rng.integers(9, size=shape) / 4, [-1, math.nan, math.inf], 0.05)


def last(x):
    return x.movedim(1, -1).contiguous()


def labels(tensor, rng):
    """(kind, options, preds, targets, others), with invalid and ignored samples among them."""
    dtypes = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64", "float32")
    for classes, dtype in [
        *((19, x) for x in dtypes),
        (3, "int64"),
        (100, "uint8"),
        (200, "int64"),
    ]:
        preds, targets = (tensor(x, dtype) for x in faulty_labels((3, 6001), classes))
        yield Matrix, {"num_classes": classes} | IGNORE, preds, targets, {}
    many, mask = {"num_classes": 200} | IGNORE, {"mask": tensor([[True], [False], [True]])}
    yield Matrix, many, preds[:, 1::2], targets[:, :-1:2], mask
    yield Matrix, many, preds.flatten()[1:], targets.flatten()[:-1], {}  # not aligned
    yield Matrix, {"num_classes": 2}, preds > 50, targets > 90, {"mask": (preds % 3).half()}
    preds, targets = faulty_labels((3, 900), 200)
    floats = spoilt(rng, targets * 1.0, [0.5, math.nan, math.inf, 2.0**63, -(2.0**63)], 0.1)
    for dtype in ("float64", "bfloat16"):
        options = many | {"ignore_index": [math.nan, 3]}
        yield Matrix, options, tensor(floats[::-1], dtype), tensor(floats, dtype), {}
    for values, dtype in (
        ([9, -3, 255, 0], "int64"),
        ([9, -3, 255, 300], "uint8"),
        ([-2, -1, 0, 1], "uint8"),
        ([300, 301, 302, 303], "int8"),
        ([2**62, -(2**63), 5, 2**31 + 1], "int64"),
    ):
        sides = (
            spoilt(rng, np.array(values)[x % 4], [4, -4, 2**63 - 1], 0.1) for x in (preds, targets)
        )
        options = {"labels": values, "ignore_index": values[2]}
        yield Matrix, options, *(tensor(x, dtype) for x in sides), {}


def options_of_labels(tensor, rng):
    weights = {"weights": tensor(faulty_weights(rng, (3, 900)), "float32")}
    for classes, options, others in (
        (5, WEIGHTED, weights),
        (5, WEIGHTED, {}),
        (300, WEIGHTED, weights),
        (5, {"catch_all": "other"}, {}),
        (5, {"store": "classwise", "groups": 2}, {"group": tensor([1, 0, 2])}),
        (50_000, {"store": "classwise"} | WEIGHTED, weights),
        (10**6, {"store": "sparse"} | WEIGHTED, weights),
        (5, KEPT | {"groups": [4, 2]}, {"group": tensor([2, 4, 4])}),
    ):
        preds, targets = map(tensor, faulty_labels((3, 900), classes))
        yield Matrix, {"num_classes": classes} | IGNORE | options, preds, targets, others
    yield Matrix, {"num_classes": 5} | KEPT, preds.T, targets.T, {}
    long = [tensor(x) for x in faulty_labels((3, 2**14 + 5), 4)]
    yield Matrix, {"num_classes": 4, "groups": 3}, *long, {"group": tensor([2, 0, 1])}


def scores(tensor, rng):
    for classes, dtype, is_last in (
        (5, "float32", False),
        (5, "float64", True),
        (10, "float32", True),
        (19, "bfloat16", True),
        (19, "float16", False),
        (300, "float32", True),
        (301, "float16", True),
        (300, "float32", False),
    ):
        rows, targets = faulty_scores(rng, classes, 48)
        rows = last(tensor(rows, dtype)) if is_last else tensor(rows, dtype)
        yield Matrix, {"num_classes": classes} | IGNORE, rows, tensor(targets), {}
    rows, targets = map(tensor, faulty_scores(rng, 304))
    yield Matrix, {"num_classes": 301}, last(rows).float()[:, :-1, :301], targets[:, 1:], {}
    whole = rows[:, :5].nan_to_num(0, 9, -9).to(torch.int8)
    yield Matrix, {"num_classes": 5, "class_axis": 1}, whole, targets % 6, {}
    yield Matrix, {"num_classes": 304, "catch_all": "other"} | KEPT, last(rows), targets, {}
    weights = {"weights": tensor(faulty_weights(rng, (2, 45)))}
    yield (
        Matrix,
        {"num_classes": 304, "store": "classwise"} | WEIGHTED,
        last(rows),
        targets,
        weights,
    )
    rows, targets = map(tensor, faulty_scores(rng, 20_000, 3))
    yield Matrix, {"num_classes": 20_000, "store": "classwise"}, last(rows).bfloat16(), targets, {}

    images, pixels = (
        tensor(rng.random((4, 3, 50)), "float32"),
        tensor(rng.integers(4, size=(4, 50))),
    )
    for groups, ids in (
        (3, [2, 0, 3, 1]),
        ([7, 9, 2**40], rng.choice([7, 9, 8, 2**40], (4, 50))),
        (2000, 150),
    ):
        yield Matrix, {"num_classes": 3, "groups": groups}, images, pixels, {"group": tensor(ids)}


def one_hot_and_ranks(tensor, rng):
    for classes, dtype, layout in (
        (5, "bool", last),
        (5, "float32", torch.clone),
        (40, "int64", last),
    ):
        rows, targets = faulty_scores(rng, classes)
        hot = spoilt(rng, np.eye(classes)[targets % classes], [0, 1], 0.02).swapaxes(1, 2)
        hot = tensor(spoilt(rng, hot, [math.nan], 0.02 * ("float" in dtype)), dtype).contiguous()
        options = {"num_classes": classes, "one_hot": True, "ignore_index": [1, math.nan]}
        yield Matrix, options, layout(tensor(rows, "float32")), layout(hot), {}
    yield Matrix, options, tensor(targets), last(hot), {}
    group = {"group": tensor([1, 0])}
    for classes, options, layout in ((7, {}, torch.clone), (7, KEPT, last), (3000, {}, last)):
        rows, targets = faulty_scores(rng, classes)
        options = {"num_classes": classes, "k": 3, "groups": 2} | IGNORE | options
        yield TopK, options, layout(tensor(rows, "float16")), tensor(targets), group


def thresholds(tensor, rng):
    rows = spoilt(rng, rng.random((30, 5, 7)), NEAR_CUTS, 0.3)
    tags = spoilt(rng, rng.integers(2, size=(30, 5, 7)), [2, -100])
    for dtype, positive in (("float32", 1), ("float64", 0), ("float16", 0)):
        options = {"num_classes": 2, "threshold": 0.7, "positive": positive}
        yield Matrix, options, tensor(rows, dtype), tensor(tags, dtype), {}
    wide = tensor(3 * rows - 1, "float32")
    for options in ({"score_type": "logit"}, {"catch_all": "?"}):
        yield Matrix, {"num_classes": 2, "threshold": 0.7} | options, wide, tensor(tags), {}
    narrow, rows, tags = tensor(rows, "float32"), tensor(rows), tensor(tags)
    yield Sweep, {"thresholds": 11} | KEPT, narrow, tags, {}
    yield Sweep, {"thresholds": 6000, "labels": [2, 0]}, rows, tags, {}
    yield Sweep, {"thresholds": [-3, 0.1, 0.3, 0.7, 0.71]}, narrow, tags, {}
    each = {"num_labels": 5, "threshold": [0.1, 0.7, 0.3, 0.5, 0.0], "ignore_index": -100}
    yield Multilabel, each, narrow, tags.float(), {}
    yield Multilabel, each | KEPT, narrow, tags, {}
    yield Multilabel, each, rows[..., 0], tags[..., 0], {"mask": tags[:, 0, 0] > 0}
    yield (
        Multilabel,
        each,
        *(x.transpose(0, 1).contiguous().transpose(0, 1)[..., 1:] for x in (rows, tags)),
        {},
    )
    yield Multilabel, {"num_labels": 7, "threshold": 0.3}, rows, tags, {}
    yield Multilabel, {"num_labels": 7}, tags.flip(0), tags, {}
    group = {"group": tensor(rng.integers(3, size=30))}
    yield (
        Sweep,
        {"thresholds": 9, "num_classes": 5, "multilabel": True, "groups": 2},
        narrow,
        tags,
        group,
    )

    weighted = {"weights": tensor(faulty_weights(rng, (2, 45))), "group": tensor([1, 0])}
    for classes, options, layout, others in (
        (5, {}, torch.clone, {}),
        (5, {"score_type": "raw"}, last, {}),
        (5, {"score_type": "logit"}, last, {}),
        (5, KEPT, last, {}),
        (10, WEIGHTED | {"groups": 2}, last, weighted),
        (300, {}, last, {}),
    ):
        rows, targets = faulty_scores(rng, classes)
        if "score_type" not in options:
            # Probabilities, but for the faults and one that is too high.
            rows = np.where(np.isfinite(rows), 1 / (1 + np.exp(-rows)), rows)
            rows[0, 0, 0] = 1.5
        options = {"thresholds": 21, "num_classes": classes} | IGNORE | options
        yield Sweep, options, layout(tensor(rows, "float32")), tensor(targets), others


FAMILIES = (labels, options_of_labels, scores, one_hot_and_ranks, thresholds)


@functools.cache
def batches(family, device):
    return list(family(on(device), np.random.default_rng(0)))


class Operations(TorchDispatchMode):
    """Those that PyTorch runs, apart from setting memory aside."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if "empty" not in function.__name__:
            self.names.append(function.__name__)
        return function(*arguments, **options or {})


def compare(kind, options, preds, targets, others):
    results, case = [], (kind.__name__, options, preds.dtype, preds.shape)
    for kernel in ("portable", "triton"):
        with mock.patch.dict(os.environ, CMCORE_KERNEL=kernel):
            cm = kind(**options, on_invalid="skip")
            cm.update(preds, targets, **others)
            with Operations() as operations:
                cm.update(preds, targets, **others)
            names = operations.names
            if kind is Sweep and "num_classes" in options and options.get("score_type") == "logit":
                # Their softmax comes before either kernel.
                names = [x for x in names if x.startswith(("scatter", "index_add", "bincount"))]
            assert bool(names) == (kernel == "portable"), (case, operations.names)
            if not (options.get("keep_samples") or options.get("store") == "sparse"):
                state = F.update(cm.to_state(), preds, targets, **others)
                cm.update(preds, targets, **others)
                assert kind.from_state(state) == cm, case
        assert cm.total > 0 or options.get("labels") == [300, 301, 302, 303], case
        results.append(cm.state_dict())
    assert results[0] == results[1], case


def errors_quote_a_value(device):
    def count(preds, targets, options=None, **others):
        cm = Matrix(3, on_invalid="skip", **options or {})
        cm.update(tensor(preds), tensor(targets), **{k: tensor(x) for k, x in others.items()})
        cm.copy(on_invalid="raise").check()

    tensor = on(device)
    with mock.patch.dict(os.environ, CMCORE_KERNEL="triton"):
        for words, *batch, others in (
            (r"target, such as 255.*prediction, such as -7", [0, -7, 1], [255, 1, 1], {}),
            (
                r"target, such as -inf.*such as nan",
                [[0, math.nan, 1], [0, 0, 1]],
                [1, -math.inf],
                {},
            ),
            ("group, such as 5", [0, 1], [0, 1], {"groups": 2}, {"group": [1, 5]}),
            ("weight, such as -2", [0, 1], [0, 1], WEIGHTED, {"weights": [1, -2]}),
            ("target, such as 7", [0, 1], [0, 7], {"store": "sparse"}, {}),
        ):
            with pytest.raises(InvalidLabelError, match=words):
                count(*batch, **others)
        for largest, others in [(9, 4), (-4, -9), (0.9, 0.1)]:
            for place in (0, 2500, -1):  # whichever tile holds it
                preds = np.full(5000, others)
                preds[place] = largest
                with pytest.raises(InvalidLabelError, match=f"predictions, such as {largest}:"):
                    count(preds, np.zeros(5000, int))
        cm = Matrix(3, on_invalid="skip", store="sparse")
        for target in (9, 7):  # what a reset has dropped is not quoted
            cm.reset()
            cm.update(tensor([0]), tensor([target]))
        with pytest.raises(InvalidLabelError, match="such as 7"):
            cm.copy(on_invalid="raise").check()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if globals()[name] in FAMILIES:
            for batch in batches(globals()[name], "cpu"):
                compare(*batch)
        else:
            globals()[name]("cpu")
    print("done")

"""Batches that reach every route through the C kernel, each held to the portable path.

It needs only NumPy, so that `python -m` can run it on a build with sanitizers.
"""

import contextlib
import itertools
import os
import sys
from unittest import mock

import numpy as np

from cmcore import (
    ConfusionMatrix,
    InvalidLabelError,
    MultilabelConfusionMatrix,
    ThresholdSweep,
    TopK,
)
from cmcore import functional as F
from cmcore_backends.kernels.cpu import launch as cpu_kernel
from tests import oracle

INTEGERS = [f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)]
FLOATS = ["f2", "f4", "f8"]
SIZES = [1, 7, 1025, 5000, 40_000]


def unaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def layouts(x):
    swapped = x.astype(x.dtype.newbyteorder())
    return [x, unaligned(x), swapped, x[::-1].copy()[::-1], np.asfortranarray(x)]


def spoilt(rng, x, values, share=0.02):
    return np.where(rng.random(x.shape) < share, rng.choice(values, x.shape), x)


def label_cases(rng):
    for dtype, size, classes in itertools.product([*INTEGERS, "f4", "?"], SIZES, (3, 130)):
        odd = [-1, -100, -128, 255, classes, 2**31, 2**32, 2**63 - 1]
        preds, targets = (spoilt(rng, x, odd).astype(dtype) for x in oracle.labels(size, classes))
        for p, t in zip(layouts(preds), layouts(targets), strict=True):
            yield ConfusionMatrix, {"num_classes": classes, "ignore_index": [255, -100]}, p, t, {}
        # Without faults, since a block that has none takes a shorter way.
        clean = [x.astype(dtype) for x in oracle.labels(size, min(classes, 100))]
        yield ConfusionMatrix, {"num_classes": classes}, *clean, {}
        for value, side in itertools.product(odd, (0, 1)) if size == SIZES[-1] else ():
            one_fault = [x.copy() for x in clean]
            one_fault[side][size // 2] = np.array(value).astype(dtype)
            yield ConfusionMatrix, {"num_classes": classes, "ignore_index": -100}, *one_fault, {}
        for values in ([255, 1, -1, 0], [1, 2, 3], [-1, 0, 1], [300, 301], [2, 10**9, -(10**6), 0]):
            yield ConfusionMatrix, {"labels": values, "ignore_index": 2}, preds, targets, {}


def float_label_cases(rng):
    odd = [0.5, -0.0, -1, np.nan, np.inf, -np.inf, 2**31, -(2**31), 2**24 + 2, 1e-7, 255, 2**40]
    for dtype, ignore in itertools.product(FLOATS, (None, [np.nan, 255, 2**40, 2**24 + 1])):
        with np.errstate(over="ignore"):
            preds, targets = (
                spoilt(rng, x, odd, 0.2).astype(dtype) for x in oracle.labels(3000, 3)
            )
        for values in ([0, 1, 2], [2**24 + 2, -1, 1], [2**24 + 1, 2**24 + 2]):
            yield ConfusionMatrix, {"labels": values, "ignore_index": ignore}, preds, targets, {}


def text_cases(rng):
    for width, kind in itertools.product((1, 3, 4, 12, 13, 16, 17, 40), "SU"):
        names = ["a" * (width - 1) + letter for letter in "abc"] + [""] * (width > 1)
        preds, targets = (np.array(names, kind)[x] for x in oracle.labels(50, len(names)))
        yield ConfusionMatrix, {"labels": names[::-1]}, preds, targets, {}


def arrow_cases(rng):
    import pyarrow as pa  # the GPU tests import this module, and do without it

    def tightly_held(texts, kind):
        """In buffers without padding, so that the sanitizer sees a read past their end."""
        held = [x and pa.py_buffer(np.array(x, np.uint8)) for x in pa.array(texts, kind).buffers()]
        return pa.Array.from_buffers(kind, len(texts), held)

    by_length = ["x" * length for length in range(20)] + ["x\0", "\0"]
    crowded = [f"class {number}" for number in range(1500)]  # some share a slot
    kinds = pa.string(), pa.large_string(), pa.string_view()
    for kind, names, last in itertools.product(kinds, (by_length, crowded), (0, 1, 12, 16, 17)):
        sides = rng.integers(len(names), size=(2, 3000))
        sides[:, -3:] = last
        preds, targets = (tightly_held([names[i] for i in side], kind)[5:] for side in sides)
        yield ConfusionMatrix, {"labels": names}, preds, targets, {}


def direct_cases(rng):
    """Long stretches without a fault, in each form that has a loop of its own."""
    widths = [("i8", "u1"), ("u8", "i1"), ("i8", "?"), ("i8", "i8"), ("i1", "u1"), ("i4", "u4")]
    forms = itertools.product(widths, (2, 90), (0, 1, -1), ("all", "mask", "ignore"))
    for dtypes, classes, lowest, leaving in forms:
        sides = [x + lowest for x in oracle.labels(40_000, classes)]
        sides[1][::9] = 127 if leaving == "ignore" else lowest
        for side, place in itertools.product((0, 1), range(5)):
            fault = (classes + lowest, lowest - 1, 2**32, 256, -(2**63))[place]
            sides[side][7000 * place + 3001 * side + 500] = fault
        ignore = 127 if leaving == "ignore" else None
        options = {"labels": range(lowest, lowest + classes), "ignore_index": ignore}
        extras = {"mask": rng.random(40_000) < 0.9} if leaving == "mask" else {}
        yield ConfusionMatrix, options, *map(np.ndarray.astype, sides, dtypes), extras


def weighted_cases(rng):
    """Faults are rare, so that most chunks take the direct way. Eighths add up exactly."""
    for dtype, floats, classes in itertools.product(("u1", "i2", "i4", "i8"), FLOATS, (2, 10, 120)):
        preds, targets = (x.astype(dtype) for x in oracle.labels(5000, classes))
        weights = (rng.integers(24, size=5000) / 8).astype(floats)
        faulty = spoilt(rng, weights, [-1, np.nan, np.inf], 0.002).astype(floats)
        holed = spoilt(rng, targets, [125]).astype(dtype)
        plain = {"num_classes": classes, "weighted": True}
        gapped = {"labels": [0, *range(2, classes + 1)], "weighted": True}
        for given in (faulty, *layouts(weights)[:4], weights[:1]):
            extras = {"weights": given}
            yield ConfusionMatrix, plain, preds, targets, extras
            yield ConfusionMatrix, plain | {"ignore_index": 125}, preds, holed, extras
            yield ConfusionMatrix, plain, preds, holed, extras | {"mask": holed != 125}
            yield ConfusionMatrix, gapped, preds, targets, extras


def gapped_cases(rng):
    widths = [("i8", "u1"), ("i8", "i8"), ("u1", "u1"), ("i1", "i1"), ("i2", "u2"), ("i4", "i4")]
    tables = [[0, 255], [1, 0], [-1, 1], [33, 7, 8, 12], [-128, 0, 127], list(range(0, 200, 2))]
    for dtypes, values, leaving in itertools.product(widths, tables, ("all", "mask", "ignore")):
        sides = [np.array(values)[x] for x in oracle.labels(40_000, len(values))]
        preds, targets = (spoilt(rng, x, [9, 11, -1, 256, values[0]], 0.001) for x in sides)
        preds[100:110] = targets[100:110] = 9  # in a gap on both sides
        options = {"labels": values, "ignore_index": 11 if leaving == "ignore" else None}
        extras = {"mask": rng.random(40_000) < 0.9} if leaving == "mask" else {}
        batch = preds.astype(dtypes[0]), targets.astype(dtypes[1])
        yield ConfusionMatrix, options, *batch, extras
        if leaving == "all":
            yield ConfusionMatrix, options | {"catch_all": "other"}, *batch, {}
            yield ConfusionMatrix, options, batch[0][:300], batch[1][:300], {}


def two_class_cases(rng):
    for dtype, ignore, fault in itertools.product(["?", "u1", "i1", "f4"], (None, 1, 9), (0, 2)):
        preds, targets = oracle.labels(9000, 2)
        targets = spoilt(rng, targets, [ignore or 0]).astype(dtype)
        preds = preds.astype(dtype)
        (preds.view("u1") if dtype == "?" else preds)[7000] = fault  # a true bool need not be 1
        options = {"num_classes": 2, "ignore_index": ignore}
        yield ConfusionMatrix, options, preds, targets, {}
        yield ConfusionMatrix, options, np.ones_like(preds), np.ones_like(targets), {}
        scores = spoilt(rng, rng.random(9000), [np.nan], fault / 9000).astype("f4")
        yield ConfusionMatrix, options | {"threshold": 0.3}, scores, targets, {"mask": preds}


def summed_cases(rng):
    """Batches so long that a sum in a byte would wrap, with faults rare enough to be reached."""
    size = 70_001
    for value in (0, 1):
        same = np.full(size, value, "u1")
        yield ConfusionMatrix, {"num_classes": 2}, same, same, {}
        yield ConfusionMatrix, {"num_classes": 2, "threshold": 0.5}, same.astype("f4"), same, {}

    def batch(dtype, ignore, faults):
        odd = [2, 1 - 2**8, 2**32 + 1] + [0.5, np.nan] * (dtype == "f4")
        targets = spoilt(rng, rng.integers(2, size=size), [ignore or 0]).astype("f8")
        targets = spoilt(rng, targets, odd, faults / size)
        scores = spoilt(rng, rng.integers(9, size=size) / 8, [np.nan], faults / size)
        return scores.astype("f4"), (targets if dtype == "f4" else np.int64(targets)).astype(dtype)

    dtypes = ["?", "u1", "i1", "i2", "i4", "i8", "f4"]
    for dtype, ignore, faults in itertools.product(dtypes, (None, 1, -100, [7, -1]), (0, 9)):
        options = {"num_classes": 2, "threshold": 0.5, "ignore_index": ignore}
        yield ConfusionMatrix, options, *batch(dtype, np.max(ignore), faults), {}
    for labels, positive in (([0, 1], 0), ([1, 0], 0), ([1, 0], 1), ([1, 2], 2), ([-1, 0], 0)):
        options = {"labels": labels, "positive": positive, "threshold": 0.5}
        yield ConfusionMatrix, options, *batch("i8", None, 3), {}
    for labels, dtype in itertools.product((1, 3, 80, 129, 1000, 1025), ("u1", "f4")):
        rows = [x[: size // labels * labels].reshape(-1, labels) for x in batch(dtype, 9, 3)]
        for threshold in (0.5, rng.random(labels)):
            options = {"num_labels": labels, "threshold": threshold, "ignore_index": 9}
            yield MultilabelConfusionMatrix, options, *rows, {}
    every_half = np.arange(2**16, dtype="u2").view("f2")
    for threshold, dtype, positive in itertools.product(
        (0.3, 0, -1e-9, 65504, 1e39, -1e39), ("u1", "f2"), (0, 1)
    ):
        scores = np.tile(every_half[~np.isnan(every_half)], 2)
        scores[-5000] = np.nan
        options = {"num_classes": 2, "threshold": threshold, "positive": positive}
        yield ConfusionMatrix, options, scores, rng.integers(2, size=scores.size).astype(dtype), {}
    for score_type, catch_all in itertools.product(("probability", "logit", "raw"), (None, "?")):
        options = {"num_classes": 2, "threshold": 0.3, "score_type": score_type}
        for scores in (every_half, np.tile(every_half[: 0x3C01 + 1], 2)):  # all; up to just past 1
            for dtype, kind in itertools.product(("f2", "f4", "f8"), ("u1", "i8")):
                targets = rng.integers(2, size=scores.size).astype(kind)
                with np.errstate(invalid="ignore"):
                    wide = scores.astype(dtype)
                yield ConfusionMatrix, options | {"catch_all": catch_all}, wide, targets, {}
    for score_type, dtype, faults in itertools.product(("f2", "f4"), ("u1", "i8", "f4"), (0, 3)):
        scores, tags = (x[:-1].reshape(2, 5, -1) for x in batch(dtype, 9, faults))
        for threshold in (0.5, rng.random(5)):
            options = {"num_labels": 5, "threshold": threshold, "ignore_index": 9}
            yield MultilabelConfusionMatrix, options, scores.astype(score_type), tags, {}
    scores = rng.random((9000, 77), np.float32)  # a thread's share begins within a row
    options = {"num_labels": 77, "threshold": rng.random(77)}
    yield MultilabelConfusionMatrix, options, scores, scores[::-1].round(), {}


def threshold_cases(rng):
    grids = [200, 2, 3000, np.linspace(-7, 9, 33), 1e6 + np.arange(9) / 16, [-1e300, 0, 1e300]]
    crowded = [
        -1e300,
        -1e-50,
        0,
        1e-50,
        1e300,
        *(1 + rng.random(300) / 1000),
        *(1 - 0.5 ** np.arange(1, 50)),
    ]
    uneven = [
        np.geomspace(1e-9, 1, 50),
        np.geomspace(1, 9, 9),
        "auto",
        crowded,
        2.0 ** np.arange(30).repeat(2) * ([1, 1 + 2**-22, 1, 1 + 2**-23] * 15),
    ]
    for dtype, thresholds in itertools.product(FLOATS, [*grids, *uneven]):
        cuts = ThresholdSweep(thresholds).thresholds
        with np.errstate(over="ignore"):
            on = np.concatenate([cuts, [np.inf, -np.inf, np.nan, -3, 77]]).astype(dtype)
            scores = np.concatenate(
                [on, *(np.nextafter(on, on.dtype.type(x)) for x in (-np.inf, np.inf))]
            )
        targets = rng.integers(2, size=scores.size)
        for score_type in ("raw", "probability", "logit"):
            if score_type == "logit" and not 0 <= cuts[0] <= cuts[-1] <= 1:
                continue
            options = {"thresholds": thresholds, "score_type": score_type}
            yield ThresholdSweep, options, scores, targets, {}
    for classes, dtype in itertools.product((3, 700), FLOATS):
        rows = spoilt(rng, rng.random((90, classes)), [np.nan, -0.01, 1.01], 0.2 / classes)
        targets = rng.integers(classes, size=90)
        for score_type, x in itertools.product((None, "raw", "logit"), (rows, rows.T.copy().T)):
            options = {"thresholds": 9, "num_classes": classes, "score_type": score_type}
            yield ThresholdSweep, options, x.astype(dtype), targets, {}
    for labels in (1, 3, 80, 1100):
        scores = rng.random((4000 // labels, labels), np.float32)
        options = {"num_labels": labels, "threshold": rng.random(labels)}
        for x in (scores, np.asfortranarray(scores), np.tile(scores, 2)[:, :labels]):
            yield MultilabelConfusionMatrix, options, x, scores[::-1].round(), {}
            yield MultilabelConfusionMatrix, options, x, scores > 0.3, {"mask": scores[:, 0] > 0.2}


def one_hot_cases(rng):
    dtypes = [*FLOATS, *INTEGERS[:-1], "?"]
    for dtype, classes in itertools.product(dtypes, (1, 3, 10, 60, 300)):
        size = 1100 if classes < 40 else 40
        odd = [0, 1, 2, -1, 127, -128] + [np.nan, -0.0, np.inf] * (dtype in FLOATS)
        rows = np.eye(classes, dtype=int)[rng.integers(classes, size=size)]
        rows = spoilt(rng, rows, odd, 0.3 / classes).astype(dtype)
        options = {"num_classes": classes, "class_axis": 1, "one_hot": True}
        for x in layouts(rows)[1:]:
            yield ConfusionMatrix, options, x[::-1], x, {}
        yield ConfusionMatrix, options | {"ignore_index": [0, np.nan]}, rows[::-1], rows, {}


def run_cases(rng):
    for dtype, length in itertools.product(["u1", "i2", "i4", "i8", "f4"], (1, 6, 30, 700)):
        preds, targets = (
            np.repeat(spoilt(rng, x, [255, 19], 0.1), rng.integers(1, 2 * length + 1, 400))
            for x in oracle.labels(400, 19)
        )
        size = min(len(preds), len(targets))
        preds, targets = preds[:size].astype(dtype), targets[:size].astype(dtype)
        options = {"num_classes": 19, "ignore_index": 255}
        yield ConfusionMatrix, options, preds, targets, {}
        yield ConfusionMatrix, options, preds, targets.astype("i8"), {"mask": preds != 3}
        yield ConfusionMatrix, options | {"store": "classwise"}, preds, targets, {}


def score_cases(rng):
    for dtype, classes in itertools.product(FLOATS, (1, 2, 5, 8, 19, 47, 48, 127, 129, 1000)):
        size = 1100 if classes < 40 else 30
        odd = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0]
        scores = rng.normal(size=(size, classes)).round(1) - rng.choice([0, 9], (size, 1))
        scores = spoilt(rng, scores, odd, 0.3 / classes).astype(dtype)
        options = {"num_classes": classes, "class_axis": 1}
        for x in layouts(scores):
            yield ConfusionMatrix, options, x, rng.integers(classes, size=size), {}


def rank_cases(rng):
    for dtype, classes in itertools.product(
        [*FLOATS, *INTEGERS[:-1], "?"], (1, 2, 19, 48, 257, 700)
    ):
        size = 1100 if classes < 40 else 60
        if dtype in FLOATS:
            tiny = np.finfo(dtype).smallest_subnormal
            scores = rng.choice(
                [np.inf, -np.inf, -0.0, 0.0, tiny, -tiny, 1, -1, -2], (size, classes)
            )
            scores = spoilt(rng, scores, [np.nan, -np.nan], 0.2 / classes)
        else:
            ends = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            scores = rng.choice([*ends, 0, 1], (size, classes))
        options = {"num_classes": classes, "k": classes, "class_axis": 1, "ignore_index": -100}
        targets = spoilt(rng, rng.integers(classes, size=size), [-100, classes, 2**40], 0.1)
        for x in layouts(scores.astype(dtype))[1:]:
            yield TopK, options, x, targets, {}
    scores, targets = rng.random((30_000, 2), np.float32), rng.integers(2, size=30_000)
    yield TopK, {"num_classes": 2, "k": 1}, scores, targets, {}
    yield (
        TopK,
        {"num_classes": 2, "k": 2, "groups": 3000},
        scores,
        targets,
        {"group": targets * 2999},
    )


def option_cases(rng):
    for shape, dtype in itertools.product([(3, 4), (700, 4), (5, 4, 300)], [*FLOATS, "i2"]):
        scores = spoilt(rng, rng.random(shape) * 1.2 - 0.1, [np.inf, -np.inf, 0, 1, 0.5])
        scores = scores.clip(-9, 9) if dtype == "i2" else spoilt(rng, scores, [np.nan])
        scores, tags = scores.astype(dtype), spoilt(rng, rng.integers(2, size=shape), [2])
        weights = spoilt(rng, rng.integers(9, size=shape) / 4, [-1, np.nan]).astype("f4")
        extras = {"mask": rng.integers(5, size=shape).astype(dtype), "weights": weights}
        weighted = {"weighted": True}
        multilabel = {"num_labels": 4, "threshold": [0.1, 0.5, 0.3, 0.9]}
        yield MultilabelConfusionMatrix, multilabel | weighted, scores, tags, extras
        yield MultilabelConfusionMatrix, multilabel, scores, tags, {}
        yield MultilabelConfusionMatrix, {"num_labels": 4}, tags[::-1], tags, {}
        yield ThresholdSweep, {"thresholds": 200}, scores, tags, {}
        for cuts in (200, [0.5], [0.1, 0.5, 0.3, 0.9]):
            options = {"thresholds": cuts, "num_classes": 4, "multilabel": True}
            yield ThresholdSweep, options, scores, tags, {}
        yield ThresholdSweep, {"thresholds": [0.5, 0.01, 0.02]} | weighted, scores, tags, extras
        yield ThresholdSweep, {"num_classes": 4, "class_axis": 1}, scores, tags[:, 0], {}
        by_row = {"group": rng.integers(-1, 3, shape[0])}
        yield MultilabelConfusionMatrix, multilabel | {"groups": 3}, scores, tags, by_row
        yield ThresholdSweep, options | {"groups": 3}, scores, tags, by_row
        options = {"num_classes": 4, "class_axis": 1, "groups": 3}
        yield ThresholdSweep, options, scores, tags[:, 0], by_row
        groups = {"group": rng.integers(-1, 3, shape)}
        for store in ("dense", "classwise"):
            options = {"num_classes": 2, "threshold": 0.5, "groups": 3, "store": store}
            yield ConfusionMatrix, options | weighted, scores, tags, extras | groups


def recorded_cases(rng):
    """Some of each family, with their samples kept or their cells sparse."""
    for family in (label_cases, threshold_cases, score_cases, rank_cases, option_cases):
        for kind, options, *batch in itertools.islice(family(rng), 0, None, 7):
            is_weighted = options.get("weighted")
            growing = {"store": "sparse"} if is_weighted else {"keep_samples": True}
            yield kind, options | growing, *batch


def threaded_cases(rng):
    for classes, size in ((10, 600_000), (250, 600_000), (1000, 2_200_000)):
        preds, targets = oracle.labels(size, classes)
        yield ConfusionMatrix, {"num_classes": classes}, preds, targets, {}
        yield ConfusionMatrix, {"num_classes": classes}, preds, spoilt(rng, targets, [-1]), {}
    for options in ({}, {"store": "classwise"}):  # added in place, and taken back if refused
        runs = [np.repeat(x[:300], 20) for x in (preds, spoilt(rng, targets, [-1]))]
        yield ConfusionMatrix, {"num_classes": 2500} | options, *runs, {}
    for dtype in ("u1", "i2", "i4", "i8"):  # narrow counters wrap, on and off the diagonal
        few_preds, few_targets = (
            x.astype(dtype) % 3 * 40 for x in (preds[:99_999], targets[:99_999])
        )
        for ignore in (None, 40):
            yield (
                ConfusionMatrix,
                {"num_classes": 100, "ignore_index": ignore},
                few_preds,
                few_targets,
                {},
            )
        yield ConfusionMatrix, {"num_classes": 100}, np.sort(few_preds), np.sort(few_targets), {}
        yield ConfusionMatrix, {"num_classes": 80}, few_preds, few_targets, {}
    weights = {"weights": rng.integers(9, size=size) / 4}
    yield ConfusionMatrix, {"num_classes": 1000, "weighted": True}, preds, targets, weights
    yield ConfusionMatrix, {"num_classes": 5, "weighted": True}, preds % 5, targets % 5, weights
    yield ConfusionMatrix, {"num_classes": 10**5, "store": "classwise"}, preds, targets, {}
    scores = rng.random((3000, 1000), np.float32)
    yield ConfusionMatrix, {"num_classes": 1000}, scores, targets[:3000], {}


def only_kernels():
    """Fails any batch that takes another route."""
    others = {
        route: mock.Mock(side_effect=AssertionError)
        for route in ("OnHost", "Portable", "MoveFirst")
    }
    return mock.patch.multiple("cmcore._engine.routes", **others)


def counters(accumulator):
    tally = accumulator._holder.tally()
    kept = [] if tally.samples is None else [np.nan_to_num(x).ravel() for x in tally.samples[:4]]
    return np.concatenate([tally.cells.dense().ravel(), tally.sides, *kept])


def compare(kind, options, preds, targets, extras):
    with mock.patch.dict(os.environ, CMCORE_KERNEL="portable"):
        expected = kind(**options, on_invalid="skip")
        expected.update(preds, targets, **extras)
    form = [getattr(preds, name, None) for name in ("dtype", "shape", "strides", "type")]
    case = (kind.__name__, options, form)
    for vectors in (True, False):
        with mock.patch.object(cpu_kernel, "use_vectors", vectors):
            with only_kernels():
                lenient = kind(**options, on_invalid="skip")
                if lenient._spec.growing_option is None:
                    state = F.update(lenient.to_state(), preds, targets, **extras)
                    assert np.array_equal(counters(kind.from_state(state)), counters(expected)), (
                        case
                    )
                lenient.update(preds, targets, **extras)
            assert np.array_equal(counters(lenient), counters(expected)), case
            strict = kind(**options)
            with contextlib.suppress(InvalidLabelError):
                strict.update(preds, targets, **extras)
            wanted = kind(**options) if expected.invalid else expected
            assert np.array_equal(counters(strict), counters(wanted)), case


FAMILIES = (label_cases, float_label_cases, two_class_cases, threshold_cases, one_hot_cases)
FAMILIES += (
    text_cases,
    arrow_cases,
    direct_cases,
    weighted_cases,
    summed_cases,
    gapped_cases,
    run_cases,
    score_cases,
    rank_cases,
    option_cases,
    recorded_cases,
    threaded_cases,
)


def compare_family(family):
    with (
        mock.patch.object(cpu_kernel, "thread_limit", return_value=3),
        mock.patch("cmcore._core.limits.ALWAYS_DENSE", 0),  # so that sparse stays sparse
    ):
        for case in family(np.random.default_rng(0)):
            compare(*case)


if __name__ == "__main__":
    compare_family(globals()[sys.argv[1]])
    print(cpu_kernel._cpu.__file__)

"""Small inputs on which other libraries have gone wrong, on every framework and kernel."""

import math
import warnings

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from tests import oracle
from tests.frameworks import IS_ACCELERATED

PETS = [[10, 1, 2], [3, 15, 4], [5, 6, 20]]


def test_worked_example(backend):
    cm = backend.update(ConfusionMatrix(labels=["cat", "dog", "pig"]), *oracle.samples_of(PETS))
    assert backend.owns(cm.matrix)
    assert np.asarray(cm.matrix).tolist() == PETS
    assert [int(x[0]) for x in (cm.tp, cm.fp, cm.fn, cm.tn, cm.support)] == [10, 3, 8, 45, 18]
    backend.close(cm.precision(), [10 / 13, 15 / 22, 20 / 31])
    backend.close(cm.recall(), [10 / 18, 15 / 22, 20 / 26])
    backend.close(cm.specificity(), [45 / 48, 37 / 44, 29 / 40])
    backend.close(cm.accuracy(), 45 / 66)


def test_narrow_index(backend):
    cm = backend.update(ConfusionMatrix(19), np.uint8([18]), np.uint8([18]))
    assert (cm.to_numpy()[18, 18], cm.total) == (1, 1)


def test_narrow_count(backend):
    ones = np.ones(300, np.uint8)
    assert backend.update(ConfusionMatrix(2), ones, ones).to_numpy().tolist() == [[0, 0], [0, 300]]


@pytest.mark.parametrize("start", [2**24, 2**31 - 1, 2**32 - 1, 2**53, 2**63 - 6])
@pytest.mark.parametrize("classes", [2, 40])
def test_saturation(backend, start, classes):
    counts = np.zeros((classes, classes), np.int64)
    counts[1, 0] = start
    cm = ConfusionMatrix.from_matrix(counts, rows="pred", **backend.place)
    backend.update(cm, [1] * 5, [0] * 5)
    assert (cm.to_numpy()[1, 0], cm.total) == (start + 5, start + 5)


@pytest.mark.parametrize(("pred", "target"), [(4, 0), (-1, 1)])
@pytest.mark.host_only
def test_label_out_of_range(backend, pred, target):
    cm = backend.update(ConfusionMatrix(3), [2], [1])
    with pytest.raises(InvalidLabelError, match=f"1 invalid prediction, such as {pred}:"):
        backend.update(cm, [0, pred], [0, target])
    assert cm.to_numpy().tolist() == [[0, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert cm.invalid == 0


def test_ignore_value_that_the_dtype_cannot_hold(backend):
    cm = backend.update(ConfusionMatrix(200, ignore_index=-100), np.uint8([3]), np.uint8([156]))
    assert (cm.to_numpy()[3, 156], cm.ignored) == (1, 0)


def test_ignored_class_leaves_the_mean(backend):
    cm = backend.update(ConfusionMatrix(2, ignore_index=0), [0, 0, 0, 1], [0, 0, 1, 1])
    backend.close(cm.recall(average="macro"), 0.5)
    assert cm.ignored == 2


def test_void_pixels(backend):
    preds, targets = np.uint8([0, 1, 2, 1, 1]), np.uint8([0, 1, 2, 0, 255])
    assert backend.update(ConfusionMatrix(3, ignore_index=255), preds, targets).total == 4
    with pytest.raises(InvalidLabelError, match="give ignore_index=255"):
        backend.update(ConfusionMatrix(3), preds, targets)


@pytest.mark.parametrize("batches", [[[0.2, 3.0]], [[0.2], [3.0]]])
def test_values_never_decide_what_an_input_is(backend, batches):
    cm = ConfusionMatrix(2, threshold=0)
    for logits in batches:
        backend.update(cm, logits, [1] * len(logits))
    assert cm.to_numpy().tolist() == [[0, 0], [0, 2]]


def test_nan_score_is_invalid_and_minus_infinity_is_not(backend):
    cm = ConfusionMatrix(3)
    with pytest.raises(InvalidLabelError, match="NaN"):
        backend.update(cm, [[0.1, math.nan, 0.9]], [2])
    assert cm.invalid == IS_ACCELERATED  # where it is counted aside, not refused
    cm = backend.update(
        cm.copy(on_invalid="skip"), [[0.1, -math.inf, 0.9], [-math.inf] * 3], [2, 1]
    )
    assert cm.to_numpy().tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1]]


def test_probabilities_as_labels(backend):
    with pytest.raises(InvalidLabelError, match=r"such as 0\.9:.*threshold"):
        backend.update(ConfusionMatrix(2), [0.9, 0.1], [0, 1])


def test_padded_one_hot_row(backend):
    preds, targets = [1, 0], [[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]]
    with pytest.raises(InvalidLabelError, match="single positive maximum"):
        backend.update(ConfusionMatrix(3, one_hot=True), preds, targets)
    cm = backend.update(ConfusionMatrix(3, one_hot=True, on_invalid="skip"), preds, targets)
    assert (cm.total, cm.invalid, cm.to_numpy()[1, 1]) == (1, 1, 1)


def test_no_overflow_in_the_algebra(framework):
    def mcc(counts):
        return ConfusionMatrix.from_matrix(counts, rows="pred", **framework.place).mcc()

    framework.close(mcc([[10**9, 10], [10, 90]]), (90 * 10**9 - 100) / (100 * (10**9 + 10)))
    framework.close(mcc(np.array([[9, 1], [1, 9]]) * 10**9), 0.8)


def test_absent_class(backend):
    cm = backend.update(ConfusionMatrix(3), [0, 1, 0, 1], [0, 1, 0, 0])
    assert tuple(cm.matrix.shape) == (3, 3)
    backend.close(cm.recall(average="macro"), 5 / 6)


def test_fractional_weights(backend):
    cm = backend.update(ConfusionMatrix(3, weighted=True), [0, 1, 2], [0, 1, 2], weights=[0.5] * 3)
    backend.close(cm.iou(average="macro"), 1)
    assert cm.total == 1.5


def test_empty_batch(backend):
    cm = backend.update(ConfusionMatrix(3, ignore_index=9), [0], [1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        backend.update(cm, [], [])
        backend.update(cm, np.zeros((0, 3), np.float32), np.zeros(0, np.int32))
        backend.update(cm, [0, 7], [9, 9])
        backend.close(ConfusionMatrix(3, **backend.place).f1(average="macro"), 0)
    assert (cm.total, cm.ignored, cm.invalid) == (1, 2, 0)

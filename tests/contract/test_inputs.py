"""The input rules, on every framework and kernel."""

import math
import weakref

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from tests import oracle

PREDS, TARGETS = oracle.labels((2, 4, 5), 3)
EXPECTED = oracle.count(PREDS, TARGETS, 3)[0]
SCORES = np.eye(3, dtype=np.float32)[PREDS]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def cells(cm):
    return cm.to_numpy().tolist()


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_label_dtypes(backend, dtype):
    cm = ConfusionMatrix(3)
    cm.update(backend(PREDS, dtype), backend(TARGETS, dtype))
    assert cells(cm) == EXPECTED


def test_bool_labels(backend):
    cm = backend.update(ConfusionMatrix(2), [True, True, False], [True, False, False])
    assert cells(cm) == [[1, 0], [1, 1]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [1, -1])
def test_score_dtypes_and_axes(backend, dtype, axis):
    cm = ConfusionMatrix(3)
    cm.update(backend(np.moveaxis(SCORES, -1, axis) * 3 - 5, dtype), backend(TARGETS))
    assert cells(cm) == EXPECTED


def test_ties_go_to_the_first_class(backend):
    scores = [[1.0, 1.0, 1.0], [0.0, 2.0, 2.0], [-0.0, 0.0, -1.0], [0.0, math.inf, math.inf]]
    assert cells(backend.update(ConfusionMatrix(3), scores, [2] * 4)) == [
        [0, 0, 2],
        [0, 0, 2],
        [0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("preds", "targets"),
    [
        (PREDS.reshape(-1, 1), TARGETS.ravel()),
        (PREDS.ravel(), TARGETS.reshape(-1, 1)),
        (PREDS[:, None], TARGETS),
        (np.moveaxis(SCORES, -1, 1), TARGETS[:, None]),
        (SCORES.reshape(-1, 3), TARGETS.reshape(-1, 1)),
    ],
)
def test_spare_axis(backend, preds, targets):
    assert cells(backend.update(ConfusionMatrix(3), preds, targets)) == EXPECTED


def test_single_sample(backend):
    cm = backend.update(ConfusionMatrix(3), 2, 1)
    backend.update(cm, [0.1, 0.2, 0.7], 1)
    assert (cm.to_numpy()[2, 1], cm.total) == (2, 2)


@pytest.mark.parametrize(
    ("preds", "targets", "message"),
    [
        (np.zeros(4, int), np.zeros(5, int), "do not fit"),
        (np.zeros((4, 1), int), np.zeros((4, 4), int), "do not fit"),
        (np.zeros(1, int), np.zeros(4, int), "do not fit"),
        (np.zeros((4, 2)), np.zeros(4, int), "length 3"),
        (np.zeros(4, int), np.zeros((4, 3)), r"update\(preds, targets\)"),
        (np.zeros((4, 3), int), np.zeros(4, int), "integer scores"),
    ],
)
def test_shapes_that_do_not_fit(backend, preds, targets, message):
    with pytest.raises(ValueError, match=message):
        backend.update(ConfusionMatrix(3), preds, targets)


def test_class_axis_is_asked_for_or_remembered(backend):
    preds, targets = oracle.labels((2, 3), 3)
    scores = np.eye(3)[preds].swapaxes(1, 2)
    with pytest.raises(ValueError, match="give class_axis"):
        backend.update(ConfusionMatrix(3), scores, targets)
    told = backend.update(ConfusionMatrix(3, class_axis=1), scores, targets)
    assert cells(told) == oracle.count(preds, targets, 3)[0]

    taught = backend.update(ConfusionMatrix(3), scores[..., :2], targets[..., :2])
    taught.reset()
    assert backend.update(taught, scores, targets) == told


def test_integer_scores_with_a_class_axis(backend):
    votes = SCORES.astype(np.int32)
    assert cells(backend.update(ConfusionMatrix(3, class_axis=-1), votes, TARGETS)) == EXPECTED


@pytest.mark.parametrize("values", [[-1, 1, 0], [0, 255, 7], [10**9, -(10**9), 5]])
def test_label_values(backend, values):
    table = np.array(values)
    assert cells(backend.update(ConfusionMatrix(labels=values), table[PREDS], table[TARGETS])) == (
        EXPECTED
    )
    assert cells(backend.update(ConfusionMatrix(labels=values), SCORES, table[TARGETS])) == EXPECTED
    with pytest.raises(InvalidLabelError, match="such as 2"):
        backend.update(ConfusionMatrix(labels=values), [2], [values[0]])


def test_mapping_is_sorted_by_value(backend):
    cm = backend.update(ConfusionMatrix(labels={255: "road", 0: "void"}), [255], [0])
    assert (cm.labels, cells(cm)) == (["void", "road"], [[0, 0], [1, 0]])


def test_rows_turn_every_output(backend):
    cm = backend.update(ConfusionMatrix(3, rows="true"), PREDS, TARGETS)
    by_true = np.transpose(EXPECTED)
    assert cells(cm) == np.asarray(cm.matrix).tolist() == by_true.tolist()
    assert cm.to_numpy("pred").tolist() == EXPECTED
    backend.close(cm.normalized("true"), by_true / by_true.sum(1, keepdims=True))
    backend.close(cm.normalized("pred"), by_true / by_true.sum(0))
    backend.close(cm.normalized("all"), by_true / by_true.sum())
    backend.close(cm.recall(), by_true.diagonal() / by_true.sum(1))


def test_several_ignored_values_and_nan(backend):
    cm = ConfusionMatrix(2, ignore_index=[-100, 255, math.nan])
    backend.update(cm, [0, 9, 9, 9], [1, -100, 255, math.nan])
    assert (cells(cm), cm.ignored) == ([[0, 1], [0, 0]], 3)


@pytest.mark.parametrize("shape", [(2, 4, 5), (2, 1, 1), (1, 4, 1), (1, 1, 5)])
def test_mask_and_weights(backend, shape):
    rng = np.random.default_rng(1)
    mask = (np.arange(math.prod(shape)) % 2 == 0).reshape(shape)
    weights = rng.integers(1, 9, shape) / 4
    cm = backend.update(
        ConfusionMatrix(3, weighted=True), PREDS, TARGETS, mask=mask, weights=weights
    )
    assert (cells(cm), cm.ignored, 0) == oracle.count(PREDS, TARGETS, 3, (), mask, weights)


def test_mask_hides_invalid_samples(backend):
    cm = ConfusionMatrix(2, weighted=True)
    scores = [[0.0, 1.0], [math.nan, 0.0], [1.0, 0.0]]
    backend.update(cm, scores, [0, 0, 7], mask=[1, 0, 0], weights=[2.0, -1.0, math.nan])
    assert (cells(cm), cm.ignored) == ([[0, 0], [2, 0]], 2)


def test_mask_of_another_rank_is_refused(backend):
    square = np.zeros((4, 4), int)
    with pytest.raises(ValueError, match="mask of shape"):
        backend.update(ConfusionMatrix(3), square, square, mask=np.ones(4, bool))


@pytest.mark.parametrize("weight", [-1.5, math.inf, math.nan])
def test_bad_weight(backend, weight):
    with pytest.raises(InvalidLabelError, match=f"1 invalid weight, such as {weight}"):
        backend.update(ConfusionMatrix(2, weighted=True), [0, 1], [0, 1], weights=[1.0, weight])


def test_weights_need_weighted(backend):
    with pytest.raises(ValueError, match="weighted=True"):
        backend.update(ConfusionMatrix(2), [0], [0], weights=[1.0])


def test_long_weighted_stream_stays_accurate(backend):
    cm = ConfusionMatrix(2, weighted=True)
    for size in (10**6, *[3] * 200):
        zeros = np.zeros(size, np.int8)
        backend.update(cm, zeros, zeros, weights=np.full(size, 0.1, np.float32))
    assert cm.total == pytest.approx(1_000_600 * float(np.float32(0.1)), rel=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("threshold", [0.1, 0.7, 0.5])
def test_threshold_compares_the_stored_score(backend, dtype, threshold):
    scores = backend([threshold], dtype)
    cm = ConfusionMatrix(2, threshold=threshold)
    cm.update(scores, backend([1]))
    assert cm.to_numpy()[1, 1] == (float(scores[0]) >= threshold)


def test_threshold_refuses_two_columns(backend):
    with pytest.raises(ValueError, match=r"preds\[:, 1\]"):
        backend.update(ConfusionMatrix(2, threshold=0.5), np.zeros((4, 2)), np.zeros(4, int))


def test_one_hot_and_soft_targets(backend):
    soft = np.eye(3)[TARGETS] * 0.7 + 0.1
    for preds in (PREDS, SCORES):
        for targets in (soft, np.eye(3, dtype=bool)[TARGETS]):
            assert (
                cells(backend.update(ConfusionMatrix(3, one_hot=True), preds, targets)) == EXPECTED
            )
    with pytest.raises(InvalidLabelError, match="1 invalid target"):
        backend.update(ConfusionMatrix(3, one_hot=True), [0], [[0.5, 0.5, 0]])


def test_error_counts_each_side(backend):
    with pytest.raises(InvalidLabelError, match=r"2 invalid targets, such as 5.* 1 invalid pred"):
        backend.update(ConfusionMatrix(3), [0, 0, 8, 1], [5, 4, 1, 1])


def test_skip_counts_the_rest(backend):
    cm = ConfusionMatrix(3, on_invalid="skip")
    backend.update(cm, [0, 1.5, math.nan, 3, 2], [1, 0, 0, 0, -1])
    assert (cm.total, cm.invalid, cm.to_numpy()[0, 1]) == (1, 4, 1)


@pytest.mark.parametrize("value", [2**32 + 1, -(2**32) + 1, 2**63 - 1, -(2**63)])
@pytest.mark.host_only
def test_wide_host_labels_are_not_narrowed(backend, value):
    cm = ConfusionMatrix(3, **backend.place)
    with pytest.raises(InvalidLabelError, match=str(value)):
        cm.update(backend([1]), np.array([value]))


@pytest.mark.host_only
def test_large_bad_batch_changes_nothing(backend):
    preds, targets = oracle.labels(600_000, 3)
    preds[-1] = 3
    cm = backend.update(ConfusionMatrix(3), PREDS, TARGETS)
    with pytest.raises(InvalidLabelError, match="1 invalid prediction, such as 3"):
        backend.update(cm, preds, targets)
    assert (cells(cm), cm.invalid) == (EXPECTED, 0)


def test_inputs_are_neither_changed_nor_kept(backend):
    preds, targets = backend(SCORES), np.array(TARGETS)
    cm = ConfusionMatrix(3)
    cm.update(preds, targets)
    assert np.array_equal(preds, SCORES)
    assert np.array_equal(targets, TARGETS)
    targets[...] = 0
    reference = weakref.ref(targets)
    del targets
    assert cells(cm) == EXPECTED
    assert reference() is None


def test_text_beside_native_scores(backend):
    names = np.array(["cat", "dog", "pig"])
    cm = ConfusionMatrix(labels=names, ignore_index="n/a")
    cm.update(backend(SCORES), names[TARGETS])
    cm.update(backend([0]), ["n/a"])
    assert (cells(cm), cm.ignored) == (EXPECTED, 1)
    assert backend.owns(cm.matrix)


@pytest.mark.host_only
def test_unknown_text_is_quoted(backend):
    cm = ConfusionMatrix(labels=["cat", "dog"])
    with pytest.raises(InvalidLabelError, match="such as 'cow'"):
        cm.update(backend([0]), ["cow"])


def test_unknown_text_is_never_counted(backend):
    cm = ConfusionMatrix(labels=["cat", "dog"], on_invalid="skip")
    cm.update(backend([0, 1]), ["cow", "dog"])
    assert (cm.total, cm.invalid) == (1, 1)


def test_complex_numbers_are_refused(backend):
    with pytest.raises(TypeError, match="complex"):
        backend.update(ConfusionMatrix(2), np.complex64([1]), [1])

"""Snapshots, sums, copies, moves and threads."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from tests import oracle
from tests.frameworks import FRAMEWORKS, Backend

PREDS, TARGETS = oracle.labels(50, 4)
EXPECTED = np.array(oracle.count(PREDS, TARGETS, 4)[0])


def counted(backend, **options):
    return backend.update(ConfusionMatrix(4, **options), PREDS, TARGETS)


def test_reads_are_snapshots(backend):
    cm = counted(backend)
    matrix, host, tp, outcomes, state = (
        cm.matrix,
        cm.to_numpy(),
        cm.tp,
        cm.outcomes(),
        cm.to_state(),
    )
    backend.update(cm, PREDS, TARGETS)
    cm.reset()
    for snapshot in (matrix, host, outcomes.matrix, ConfusionMatrix.from_state(state).matrix):
        assert np.array_equal(snapshot, EXPECTED)
    assert np.array_equal(tp, EXPECTED.diagonal())
    assert (cm.total, host.dtype) == (0, np.int64)


def test_writing_to_a_read_leaves_the_counts(framework):
    cm = counted(framework)
    cm.to_numpy()[...] = 0
    if framework.name in ("numpy", "torch"):
        cm.matrix[...] = 0
        cm.tp[...] = 0
    assert np.array_equal(cm.to_numpy(), EXPECTED)


def test_from_matrix_copies(framework):
    source = framework(EXPECTED)
    cm = framework.update(ConfusionMatrix.from_matrix(source, rows="pred"), PREDS, TARGETS)
    assert np.array_equal(source, EXPECTED)
    assert np.array_equal(cm.to_numpy(), 2 * EXPECTED)
    assert framework.owns(cm.matrix)


@pytest.mark.parametrize("other", FRAMEWORKS)
def test_sum_and_equality_go_by_meaning(framework, other):
    a, b = counted(framework), counted(Backend(other), rows="true")
    assert a == b
    assert framework.owns((a + b).matrix)
    assert np.array_equal(sum([a, b, a]).to_numpy(), 3 * EXPECTED)
    assert np.array_equal((b + a).to_numpy(), 2 * EXPECTED.T)
    assert (a.total, b.total) == (50, 50)
    assert a != a + b


@pytest.mark.parametrize("other", FRAMEWORKS)
@pytest.mark.host_only
def test_batches_of_another_framework(backend, other):
    cm = Backend(other).update(counted(backend), PREDS, TARGETS)
    cm.update(backend(PREDS), Backend(other)(TARGETS))
    assert backend.owns(cm.matrix)
    assert np.array_equal(cm.to_numpy(), 3 * EXPECTED)


@pytest.mark.parametrize("other", FRAMEWORKS)
def test_to_is_exact(framework, other):
    counts = EXPECTED * 10**15 + 1
    cm = ConfusionMatrix.from_matrix(counts, rows="pred", **framework.place)
    moved = cm.to(other)
    moved.update([0], [0])
    assert Backend(other).owns(moved.accuracy())
    assert np.array_equal(cm.to_numpy(), counts)
    assert moved.total == counts.sum() + 1


def test_sum_with_weighted_counts_is_weighted(framework):
    half = framework.update(ConfusionMatrix(4, weighted=True), [0], [1], weights=[0.5])
    assert (counted(framework) + half).total == 50.5


def test_sum_past_the_limit_is_refused(framework):
    cm = ConfusionMatrix.from_matrix([[2**62]], rows="pred", **framework.place)
    assert (cm + ConfusionMatrix.from_matrix([[2**62 - 1]], rows="pred")).total == 2**63 - 1
    with pytest.raises(OverflowError, match="limit"):
        cm + cm


def test_other_classes_do_not_add(framework):
    with pytest.raises(ValueError, match="different classes"):
        counted(framework) + ConfusionMatrix(labels=list("abcd"))
    assert counted(framework) != ConfusionMatrix(5)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda cm: pickle.loads(pickle.dumps(cm))]
)
def test_copies_are_independent(framework, duplicate):
    cm = counted(framework, ignore_index=9)
    twin = framework.update(duplicate(cm), [1, 1], [0, 9])
    assert (cm.total, cm.ignored, twin.total, twin.ignored) == (50, 0, 51, 1)
    assert framework.owns(twin.matrix)


def test_failed_first_batch_does_not_place_the_counts(framework):
    cm = ConfusionMatrix(4)
    with pytest.raises(InvalidLabelError):
        cm.update([9], [0])
    cm.update([], [])
    assert framework.owns(framework.update(cm, PREDS, TARGETS).matrix)


@pytest.mark.parametrize("size", [50, 40_000])
def test_threads_lose_no_counts(backend, size):
    preds, targets = oracle.labels(size, 4)
    cm, batch = ConfusionMatrix(4), (backend(preds), backend(targets))

    def work(_):
        cm.update(*batch)
        return cm.total % size

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(40))) == {0}
    assert np.array_equal(cm.to_numpy(), 40 * np.array(oracle.count(preds, targets, 4)[0]))


@pytest.mark.parametrize("size", [50, 20_000])
def test_functions_leave_their_arguments_alone(backend, size):
    preds, targets = oracle.labels(size, 4)
    empty = F.empty(4, **backend.place)
    once = F.update(empty, backend(preds), backend(targets))
    thrice = F.merge(once, F.update(once, backend(preds), backend(targets)))
    expected = np.array(oracle.count(preds, targets, 4)[0])
    for state, times in ((empty, 0), (once, 1), (thrice, 3)):
        assert np.array_equal(ConfusionMatrix.from_state(state).to_numpy(), times * expected)
    assert np.array_equal(F.outcomes(once).fp, expected.sum(1) - expected.diagonal())


def test_merge_refuses_other_classes(framework):
    with pytest.raises(ValueError, match="different classes"):
        F.merge(F.empty(3, **framework.place), F.empty(4, **framework.place))


def test_all_reduce_in_one_process_is_a_copy(framework):
    cm = counted(framework)
    summed = cm.all_reduce()
    assert summed == cm
    framework.update(summed, [0], [0])
    assert cm.total == 50

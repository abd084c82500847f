import numpy as np
import pytest
import tensorflow as tf

from cmcore import ConfusionMatrix
from cmcore import functional as F
from tests import oracle, processes

PREDS, TARGETS = oracle.labels(100, 5)
EXPECTED = oracle.count(PREDS, TARGETS, 5)[0]
SCORES = np.eye(5, dtype=np.float32)[PREDS]
SIGNATURE = [tf.TensorSpec([None, 5], tf.float32), tf.TensorSpec([None], tf.int64)]


@pytest.mark.parametrize("jit_compile", [False, True])
def test_unknown_batch_size(jit_compile):
    cm = ConfusionMatrix(5)
    step = tf.function(lambda p, t: cm.update(p, t), SIGNATURE, jit_compile=jit_compile)
    for part in (slice(0, 1), slice(1, 1), slice(1, 30), slice(30, 100)):
        step(SCORES[part], TARGETS[part])
    assert step.experimental_get_tracing_count() <= 2  # making variables costs one more
    for scores, targets in ((SCORES[:1], TARGETS), (SCORES, TARGETS[:1])):
        with pytest.raises(tf.errors.OpError):
            step(scores, targets)
    assert cm.to_numpy().tolist() == EXPECTED


@pytest.mark.parametrize("jit_compile", [False, True])
def test_functional_state_with_unknown_batch_size(jit_compile):
    state = F.empty(5, framework="tensorflow")
    signature = [tf.type_spec_from_value(state), *SIGNATURE]
    step = tf.function(lambda s, p, t: F.update(s, p, t), signature, jit_compile=jit_compile)
    state = step(step(state, SCORES[:30], TARGETS[:30]), SCORES[30:], TARGETS[30:])
    assert step.experimental_get_tracing_count() == 1
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == EXPECTED


def test_state_goes_through_a_dataset_loop():
    batches = tf.data.Dataset.from_tensor_slices((SCORES, TARGETS)).batch(32)

    @tf.function
    def evaluate():
        state = F.empty(5, framework="tensorflow")
        for scores, targets in iter(batches):
            state = F.update(state, scores, targets)
        return state

    assert ConfusionMatrix.from_state(evaluate()).to_numpy().tolist() == EXPECTED


def test_accumulators_as_arguments_are_told_apart():
    step = tf.function(lambda cm, p, t: cm.update(p, t))
    a, b = (ConfusionMatrix(5, framework="tensorflow") for _ in range(2))
    step(a, PREDS, TARGETS)
    a.reset()
    for _ in range(2):
        step(b, PREDS, TARGETS)
    tf.function(b.update)(PREDS, TARGETS)
    assert (a.total, b.total, step.experimental_get_tracing_count()) == (0, 300, 2)


def test_variables_and_strings():
    names = np.array(["a", "b", "c", "d", "é"])
    cm = ConfusionMatrix(labels=names)
    cm.update(tf.Variable(SCORES), tf.constant(names[TARGETS].tolist()))
    assert cm.to_numpy().tolist() == EXPECTED


@pytest.mark.slow
def test_mirrored_strategy():
    assert processes.run("-m", "tests.backends.mirrored").split() == ["done"]


@pytest.mark.parametrize("size", [8, 1024, None])
def test_no_operation_that_a_gpu_lacks_for_int64(size, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    cm, labels = ConfusionMatrix(10, framework="tensorflow"), tf.TensorSpec([size], tf.int64)
    graph = tf.function(lambda p, t: cm.update(p, t)).get_concrete_function(labels, labels).graph
    kinds = {operation.type for operation in graph.get_operations()}
    assert kinds & {"ScatterNd", "ResourceScatterNdAdd"}
    assert "UnsortedSegmentSum" not in kinds
    tf.function(cm.update)(*[tf.ones(size or 5, tf.int64)] * 2)
    assert cm.to_numpy()[1, 1] == cm.total == (size or 5)

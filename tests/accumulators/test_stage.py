"""NumPy counts eager JAX and TensorFlow batches on the CPU. Nobody may notice but by the clock."""

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from tests import oracle
from tests.frameworks import FRAMEWORKS, Backend

PREDS, TARGETS = oracle.labels(40, 4)
EXPECTED = np.array(oracle.count(PREDS, TARGETS, 4)[0])


def test_every_read_sees_every_update(framework):
    cm, batch = ConfusionMatrix(4), (framework(PREDS), framework(TARGETS))
    reads = [
        lambda: cm.matrix,
        cm.to_numpy,
        lambda: cm.outcomes().matrix,
        lambda: cm.copy().matrix,
        lambda: (cm + ConfusionMatrix(4)).matrix,
        lambda: F.outcomes(cm.to_state()).matrix,
    ]
    for done, read in enumerate(reads * 2, 1):
        for _ in range(3):
            cm.update(*batch)
        with pytest.raises(InvalidLabelError):
            cm.update(batch[0] + 1, batch[1])
        assert np.array_equal(read(), 3 * done * EXPECTED)
    assert framework.owns(cm.matrix)


def test_reset_and_loading_replace_counts_that_were_never_read(framework):
    cm = framework.update(ConfusionMatrix(4), PREDS, TARGETS)
    stored = cm.state_dict()
    for replace, times in ((cm.reset, 1), (lambda: cm.load_state_dict(stored), 2)):
        framework.update(cm, PREDS, TARGETS)
        replace()
        framework.update(cm, PREDS, TARGETS)
        assert np.array_equal(cm.matrix, times * EXPECTED)


@pytest.mark.jax
def test_eager_jax_does_not_compile_for_each_size(caplog):
    jax, cm = (
        Backend("jax").module,
        ConfusionMatrix(labels=range(0, 4 * 10**8, 10**8), one_hot=True),
    )
    batches = [
        [jax.device_put(np.eye(4, dtype="f4")[x[:size]]) for x in (PREDS, TARGETS)]
        for size in range(1, 41)
    ]
    cm.update(*batches[0])
    state = F.update(cm.to_state(), *batches[0])
    with jax.log_compiles():
        for batch in batches:
            cm.update(*batch)
            state = F.update(state, *batch)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text
    assert cm.total + 1 == ConfusionMatrix.from_state(state).total == 822


@pytest.mark.jax
def test_jax_traces_see_the_counts_and_cannot_change_them():
    native = Backend("jax")
    cm, batch = ConfusionMatrix(4), (native(PREDS), native(TARGETS))
    for _ in range(2):
        cm.update(*batch)
    with pytest.raises(TypeError, match="cannot change under"):
        native.module.jit(lambda: cm.update(*batch))()
    cm.update(*batch)
    tp = native.module.jit(lambda: cm.outcomes().tp)()
    assert np.array_equal(tp, 3 * EXPECTED.diagonal())
    assert np.array_equal(cm.matrix, 3 * EXPECTED)


if "tensorflow" in FRAMEWORKS:

    @pytest.mark.parametrize("first", ["read", "update", "reset"])
    def test_tensorflow_graphs_and_eager_updates_share_their_counts(first):
        import tensorflow as tf

        cm = ConfusionMatrix(4, framework="tensorflow")
        steps = {
            "read": tf.function(lambda: cm.outcomes().tp),
            "update": tf.function(lambda: cm.update(PREDS, TARGETS)),
            "reset": tf.function(lambda: cm.reset()),
        }
        times = 0
        for step in (first, first, "update", "read", "reset", "read"):
            for _ in range(2):
                cm.update(PREDS, TARGETS)
            result = steps[step]()
            times = {"read": times + 2, "update": times + 3, "reset": 0}[step]
            assert step != "read" or np.array_equal(result, times * EXPECTED.diagonal())
        assert np.array_equal(cm.to_numpy(), times * EXPECTED)

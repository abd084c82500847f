"""Triton's own cases, JAX and TensorFlow. Frameworks are imported by the tests that need them."""

import numpy as np
import pytest

from cmcore import ConfusionMatrix
from cmcore import functional as F
from tests.backends.set_ups import SET_UPS
from tests.frameworks import Backend

pytestmark = pytest.mark.gpu


def test_triton_equals_the_portable_path():
    from tests.backends.kernels.triton_cases import CHECKS

    for check in CHECKS:
        check("cuda")


@pytest.mark.parametrize("name", SET_UPS)
def test_jax_under_its_transfer_guard(name):
    import jax

    make, preds, targets, others = SET_UPS[name]
    expected, gpu = Backend("numpy").update(make(), preds, targets, **others), jax.devices("gpu")[0]
    batch = [jax.device_put(np.array(x), gpu) for x in (preds, targets)]
    named, cm = {key: jax.device_put(np.array(x), gpu) for key, x in others.items()}, make()
    with jax.transfer_guard("disallow"), jax.transfer_guard_device_to_host("disallow_explicit"):
        cm.update(*batch, **named)
        state = jax.jit(F.update)(cm.to_state(), *batch, **named)
    assert cm.tp.devices() == {gpu}
    assert type(cm).from_state(state) == expected + expected


@pytest.mark.parametrize("name", ["labels", "scores", "many classes", "weights"])
def test_tensorflow_placement(name):
    tf = pytest.importorskip("tensorflow")
    make, preds, targets, others = SET_UPS[name]
    expected, cm = Backend("numpy").update(make(), preds, targets, **others), make()
    with tf.device("GPU:0"):
        batch = [tf.identity(x) for x in (preds, targets)]
    cm.update(*batch, **others)
    tf.function(lambda: cm.update(*batch, **others))()
    assert "GPU" in ConfusionMatrix.from_state(cm.to_state()).matrix.device
    assert cm == expected + expected

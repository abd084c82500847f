"""JAX and TensorFlow, each if it sees a GPU. They are imported by the tests that need them."""

import numpy as np
import pytest

from benchmarks.devices import assert_on
from cmcore import ConfusionMatrix
from cmcore import functional as F
from tests import oracle
from tests.backends.set_ups import SET_UPS
from tests.frameworks import DEVICE, FRAMEWORKS, Backend

pytestmark = pytest.mark.gpu


def needs(framework):
    return pytest.mark.skipif(framework not in FRAMEWORKS, reason=f"{framework} sees no GPU")


@needs("jax")
@pytest.mark.parametrize("name", SET_UPS)
def test_jax_under_its_transfer_guard(name):
    import jax

    make, preds, targets, others = SET_UPS[name]
    expected, native = Backend("numpy").update(make(), preds, targets, **others), Backend("jax")
    batch, named = [native(preds), native(targets)], {key: native(x) for key, x in others.items()}
    cm = make()
    with jax.transfer_guard("disallow"), jax.transfer_guard_device_to_host("disallow_explicit"):
        cm.update(*batch, **named)
        state = jax.jit(F.update)(cm.to_state(), *batch, **named)
    assert_on("jax", cm.support, DEVICE)
    assert type(cm).from_state(state) == expected + expected


# So many samples beside so few cells are summed in a scratch table first.
MANY_SAMPLES = (lambda: ConfusionMatrix(10), *oracle.labels(1024, 10), {})
TENSORFLOW = {name: SET_UPS[name] for name in ("labels", "scores", "many classes", "weights")}
TENSORFLOW["many samples"] = MANY_SAMPLES


@needs("tensorflow")
@pytest.mark.parametrize("name", TENSORFLOW)
def test_tensorflow_placement(name):
    import tensorflow as tf

    make, preds, targets, others = TENSORFLOW[name]
    expected, native = (
        Backend("numpy").update(make(), preds, targets, **others),
        Backend("tensorflow"),
    )
    batch, named = [native(preds), native(targets)], {key: native(x) for key, x in others.items()}
    cm, was_soft = make(), tf.config.get_soft_device_placement()
    tf.config.set_soft_device_placement(False)  # an operation without a GPU kernel then raises
    try:
        with tf.device(native.place["device"]):
            cm.update(*batch, **named)
    finally:
        tf.config.set_soft_device_placement(was_soft)
    tf.function(lambda: cm.update(*batch, **named))()
    assert_on("tensorflow", cm.to_state().words[0], DEVICE)
    assert np.array_equal(cm.to_numpy(), 2 * expected.to_numpy())

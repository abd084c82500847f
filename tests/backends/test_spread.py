"""What JAX and TensorFlow do on a GPU, with the CPU in its place."""

import re

import numpy as np
import pytest

from cmcore import ConfusionMatrix
from cmcore import functional as F
from tests import oracle
from tests.frameworks import Backend

SIZE = 2**17


def skewed(classes):
    preds, targets = (np.where(np.arange(SIZE) % 4, 1, x) for x in oracle.labels(SIZE, classes))
    targets[::50], preds[::70] = 9999, -1
    return preds, targets


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 19, 300])
@pytest.mark.parametrize("name", ["jax", "tensorflow"])
def test_copies_add_up(name, classes, weighted, monkeypatch):
    native = Backend(name)
    if name == "jax":

        def as_on_cuda(*arguments, default, cuda=None, **others):
            return (cuda or default)(*arguments)

        monkeypatch.setattr(native.module.lax, "platform_dependent", as_on_cuda)
        step = native.module.jit(lambda *batch, **named: F.update(*batch, **named))
    else:
        monkeypatch.setattr("cmcore_backends.tensorflow_adapter.counters._sees_gpu", lambda: True)
        step = native.module.function(F.update)
    options = {"ignore_index": 9999, "on_invalid": "skip", "weighted": weighted}
    others = {"weights": np.arange(SIZE, dtype=np.float32) % 5 / 4} if weighted else {}
    expected = Backend("numpy").update(
        ConfusionMatrix(classes, **options), *skewed(classes), **others
    )
    empty, named = (
        F.empty(classes, framework=name, **options),
        {k: native(x) for k, x in others.items()},
    )
    cm = ConfusionMatrix.from_state(step(empty, *map(native, skewed(classes)), **named))
    assert np.array_equal(cm.to_numpy(), expected.to_numpy())
    assert (cm.ignored, cm.invalid) == (expected.ignored, expected.invalid)


@pytest.mark.parametrize("classes", [2, 19, 1000])
def test_jax_scatters_into_copies_on_cuda_alone(classes):
    import jax

    labels = jax.ShapeDtypeStruct((2**22,), np.int32)
    traced = jax.jit(F.update).trace(F.empty(classes, framework="jax"), labels, labels)

    def counters(platform):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        [length] = re.findall(r"(?s)stablehlo\.scatter.*?\}\) : .*?-> tensor<(\d+)xui32>", program)
        return int(length)

    assert counters("tpu") == classes**2 + 6
    assert counters("cuda") >= counters("tpu") + 1000 * classes

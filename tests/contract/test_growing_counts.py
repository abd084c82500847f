"""A sparse store, and counts that keep their samples, give all that a dense matrix does."""

import pickle

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from cmcore._core import limits
from tests import oracle
from tests.backends.set_ups import SET_UPS
from tests.definitions import OF_COUNTS
from tests.frameworks import Backend

KINDS = [{"store": "sparse"}, {"keep_samples": True}]
PREDS, TARGETS = oracle.labels(300, 6)
GROUP = np.arange(300) % 3


@pytest.fixture(autouse=True)
def never_dense(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_DENSE", 0)


@pytest.mark.parametrize("name", SET_UPS)
def test_every_way_of_counting(backend, name, monkeypatch):
    monkeypatch.setattr(limits, "STAGED_SAMPLES", 100)
    make, preds, targets, others = SET_UPS[name]
    expected = Backend("numpy").update(make(), preds, targets, **others)
    for kind in KINDS[: 1 if "weights" in name else 2]:
        options = expected._spec.public_arguments
        cm = type(expected)(**options | kind)
        for _ in range(3):
            backend.update(cm, preds, targets, **others)
        assert cm == sum([expected] * 3)
        assert (cm.ignored, backend.owns(cm.support)) == (3 * expected.ignored, True)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_metric(framework, kind):
    dense = Backend("numpy").update(
        ConfusionMatrix(7, groups=4, rows="true"), PREDS, TARGETS, group=GROUP
    )
    cm = framework.update(
        ConfusionMatrix(7, groups=4, rows="true", **kind), PREDS, TARGETS, group=GROUP
    )
    parameters = {
        "fbeta": [[2]],
        "kappa": [[], ["linear"], ["quadratic"]],
        "expected_cost": [[np.arange(49).reshape(7, 7)]],
    }
    for name in OF_COUNTS:
        for given in parameters.get(name, [[]]):
            for by_group in (False, True):
                expected = getattr(dense, name)(*given, by_group=by_group)
                framework.close(getattr(cm, name)(*given, by_group=by_group), expected)
    framework.close(cmcore.metrics.cramers_v(cm.outcomes()), dense.cramers_v())
    framework.close(cm.normalized("true"), dense.normalized("true"))
    assert np.array_equal(cm.matrix, dense.matrix)
    assert np.array_equal(cm.to_scipy().toarray(), dense.matrix)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_operation(framework, kind):
    dense = Backend("numpy").update(ConfusionMatrix(6, groups=3), PREDS, TARGETS, group=GROUP)
    cm = framework.update(ConfusionMatrix(6, groups=3, **kind), PREDS, TARGETS, group=GROUP)
    loaded = ConfusionMatrix(6, groups=3, **kind)
    loaded.load_state_dict(cm.state_dict())
    operations = [
        lambda x: x.most_confused(5),
        lambda x: x.group(1),
        lambda x: x.collapse({"low": [0, 2]}),
        lambda x: x.one_vs_rest(3),
        lambda x: x + x.to("numpy"),
        lambda x: x.all_reduce(),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: repr(x).partition("\n")[2],
        lambda x: str(x.report(["f1", "kappa"], intervals=True, by_group=True)),
    ]
    for operation in operations:
        assert operation(cm) == operation(dense) == operation(loaded)
    copy = cm.copy()
    cm.reset()
    assert (cm.total, copy.total) == (0, 300)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_invalid_samples(framework, kind):
    with pytest.raises(InvalidLabelError, match="1 invalid target, such as 7"):
        framework.update(ConfusionMatrix(3, **kind), [0, 1], [0, 7])
    cm = framework.update(ConfusionMatrix(3, on_invalid="skip", **kind), [0, 9], [0, 1])
    assert (cm.total, cm.invalid) == (1, 1)
    with pytest.raises(TypeError, match="eager only"):
        F.empty(3, **kind)


@pytest.mark.host_only
def test_a_batch_may_be_reused(framework):
    preds, ids, cm = (
        np.zeros(4, np.int32),
        np.arange(4),
        ConfusionMatrix(2, keep_samples=True, **framework.place),
    )
    for _ in range(2):
        cm.update(preds, preds, ids=ids)
        preds += 1
        ids += 4
    assert cm.tp.shape == (2,)
    assert cmcore.compare(cm, cm, ["accuracy"]).to_dict()["a/accuracy"] == 1
    assert np.array_equal(cm.tp, [4, 4])


def test_a_million_classes_in_many_groups(framework):
    cm = ConfusionMatrix(10**6, groups=10**5, store="sparse")
    framework.update(cm, [5, 999_999, 999_999], [5, 7, 7], group=[0, 99_999, 3])
    assert cm.most_confused() == [(7, 999_999, 2)]
    assert cm.group(99_999).total == 1
    with pytest.raises(ValueError, match=r"limit is.*to_scipy"):
        cm.to_numpy()

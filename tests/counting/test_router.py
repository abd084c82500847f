import gc
import weakref
from unittest import mock

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from cmcore._engine import router
from tests.backends.kernels.kernel_cases import only_kernels


@pytest.fixture
def choices():
    with mock.patch.object(router, "choose", side_effect=router.choose) as choose:
        yield choose


def test_a_route_is_chosen_once_for_each_layout(backend, choices):
    cm, state = ConfusionMatrix(3), F.empty(3, framework=backend.name)
    state.spec.routes.clear()  # some frameworks share equal specs
    for size in (4, 4, 5, 4, 5):
        batch = backend([0] * size), backend([1] * size)
        cm.update(*batch)
        state = F.update(state, *batch)
    assert choices.call_count == 4
    assert cm.total == ConfusionMatrix.from_state(state).total == 22


def test_a_route_keeps_no_batch(backend):
    cm, labels = ConfusionMatrix(3), backend([0, 1])
    cm.update(labels, labels)
    reference = weakref.ref(labels)
    del labels
    gc.collect()
    assert reference() is None


def test_copies_share_routes_but_not_what_they_have_seen():
    taught = ConfusionMatrix(3)
    untaught, cube = taught.copy(), (np.eye(3)[None].repeat(3, 0), np.zeros((3, 3), int))
    taught.update(np.ones((1, 3, 2)), np.zeros((1, 2), int))
    taught.update(*cube)
    with pytest.raises(ValueError, match="give class_axis"):
        untaught.update(*cube)


def test_routes_do_not_pile_up():
    cm = ConfusionMatrix(2)
    for size in range(1, 600):
        cm.update(np.zeros(size, int), np.zeros(size, int))
    assert cm.total == 599 * 300
    assert len(cm._spec.routes) <= 256


def test_a_route_of_one_kernel_choice_does_not_serve_another(framework, monkeypatch):
    state, labels = F.empty(3, framework=framework.name), framework([0, 1])
    state.spec.routes.clear()
    with only_kernels():
        F.update(state, labels, labels)
        monkeypatch.setenv("CMCORE_KERNEL", "portable")
        with pytest.raises(AssertionError):
            F.update(state, labels, labels)


def test_a_batch_that_only_resembles_the_last_one(backend):
    cm, zeros, ones = ConfusionMatrix(3), backend([0, 0]), backend([1, 1])
    others = [
        {},
        {},
        {"mask": backend([1, 0])},
        {"mask": backend([0, 0])},
        {"mask": backend([1])},
        {},
    ]
    for named in others:
        cm.update(zeros, ones, **named)
    cm.update(backend([2, 2], "uint8"), ones)
    cm.update(backend([2, 2, 2], "uint8"), backend([1, 1, 1]))
    with pytest.raises(InvalidLabelError):
        cm.update(backend([2, 2, 3], "uint8"), backend([1, 1, 1]))
    assert (cm.to_numpy()[:, 1].tolist(), cm.ignored) == ([9, 0, 5], 3)


def test_the_same_batch_after_the_counts_were_replaced(backend):
    cm, labels = ConfusionMatrix(2), backend([0, 1])
    for replace in (cm.reset, lambda: cm.load_state_dict(ConfusionMatrix(2).state_dict())):
        cm.update(labels, labels)
        replace()
        cm.update(labels, labels)
        assert cm.total == 2

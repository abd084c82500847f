import gc
import weakref
from unittest import mock

import numpy as np
import pytest

from cmcore import ConfusionMatrix
from cmcore import functional as F
from cmcore._counting import router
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

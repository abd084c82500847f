"""Interrupts, failed allocations and forks leave whole batches."""

import itertools
import sys

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore._core import limits
from tests import oracle, processes

pytestmark = pytest.mark.host_only


def stopped_at(point, error, call):
    """Raises before the `point`th line of cmcore that the call runs. Says whether it got there."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("cmcore"):
            return None
        if event in ("line", "return") and next(lines) == point:
            raise error
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except (error, ValueError) as raised:  # JAX wraps what is raised while it compares arguments
        assert error.__name__ in repr(raised)  # noqa: PT017
        return True, None
    finally:
        sys.settrace(previous)
    return False, next(lines)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize(
    "options", [{}, {"num_classes": 40}, {"store": "sparse", "keep_samples": True}], ids=str
)
def test_an_interrupt_leaves_whole_batches(backend, options, error, monkeypatch):
    monkeypatch.setattr(limits, "ENTRIES_AT_ONCE", 64)
    preds, targets = oracle.labels(200, 4)
    one = np.array(oracle.count(preds, targets, 4)[0])
    cm, batch = ConfusionMatrix(**{"num_classes": 4, **options}), (backend(preds), backend(targets))

    def work():
        cm.update(*batch)
        cm.update(*batch)
        return cm.tp

    work()
    lines, batches = stopped_at(-1, error, work)[1], 4
    for point in np.random.default_rng(int(error is MemoryError)).permutation(lines)[:60]:
        stopped_at(point, error, work)
        before, batches = batches, cm.total // 200
        assert before <= batches <= before + 2
        assert np.array_equal(cm.to_numpy()[:4, :4], batches * one)
        assert np.array_equal(cm.matrix, cm.to_numpy())
    assert 4 < batches < 4 + 2 * 60


@pytest.mark.needs("posix")
def test_a_fork_waits_for_an_update_in_another_thread():
    code = """if True:
        import os, signal, threading, cmcore
        cm, is_inside, may_go_on = cmcore.ConfusionMatrix(2), threading.Event(), threading.Event()
        class Slow:
            def __array__(self, *_, **__):
                is_inside.set()
                may_go_on.wait()
                return __import__("numpy").zeros(3, int)
        thread = threading.Thread(target=cm.update, args=(Slow(), [0, 0, 0]))
        thread.start()
        is_inside.wait()
        os.register_at_fork(before=may_go_on.set)
        if os.fork() == 0:
            signal.alarm(100)
            cm.update([1], [1])
            print(cm.total, flush=True)
            os._exit(0)
        os.wait()
        thread.join()
        print(cm.total)
    """
    assert processes.run("-c", code).split() == ["4", "3"]


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is only a double here")
def test_long_doubles_are_not_rounded(backend):
    big, tiny = np.longdouble(2**53) + 1, np.longdouble(2) ** -60
    cm = ConfusionMatrix(labels=[2**53, 2**53 + 1], **backend.place)
    cm.update(np.array([big, big]), np.array([big, big - 1]))
    cm.update(np.array([[1, 1 + tiny]]), np.array([big]))
    assert cm.to_numpy().tolist() == [[0, 0], [1, 2]]
    with pytest.raises(InvalidLabelError):
        ConfusionMatrix(2, **backend.place).update(np.array([1 + tiny]), [1])
    cut = ConfusionMatrix(2, threshold=0.5, **backend.place)
    cut.update(np.array([0.5 - tiny]), [0])
    assert cut.accuracy() == 1


@pytest.mark.parametrize("weight", [1e-50, 1e39])
def test_extreme_weights_are_right_or_refused(backend, weight):
    cm = ConfusionMatrix(2, weighted=True, **backend.place)
    try:
        cm.update(backend([0, 1]), backend([0, 0]), weights=np.array([weight, 3 * weight]))
        assert (cm.total, float(cm.accuracy())) == (4 * weight, 0.25)
        assert float(cm.tp[0]) == weight
    except OverflowError as error:
        assert backend.name == "jax", error  # noqa: PT017

import contextlib

import numpy as np
import pytest
import torch
import torch.distributed as dist

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from tests import oracle
from tests.backends.set_ups import PREDS, SCORES, SET_UPS, TARGETS
from tests.frameworks import Backend

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["portable", "triton"], autouse=True)
def kernel(request, monkeypatch):
    monkeypatch.setenv("CMCORE_KERNEL", request.param)


def cuda(x):
    return torch.as_tensor(np.array(x)).to("cuda")


@contextlib.contextmanager
def no_synchronisation():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def prepared(name):
    """(an empty accumulator, its update with a batch on the GPU, the result of one update)"""
    make, preds, targets, others = SET_UPS[name]
    cm, batch, named = make(), (cuda(preds), cuda(targets)), {k: cuda(x) for k, x in others.items()}
    expected = Backend("numpy").update(make(), preds, targets, **others)
    return cm, lambda: cm.update(*batch, **named), expected


@pytest.mark.parametrize("name", SET_UPS)
def test_updates_never_synchronise(name):
    cm, update, expected = prepared(name)
    with no_synchronisation():
        update()
        cm.reset()
        update()
        update()
    assert cm.tp.is_cuda
    assert cm == expected + expected


def test_host_targets_are_moved_without_synchronising():
    cm, preds = ConfusionMatrix(4), cuda(PREDS)
    with no_synchronisation():
        for targets in (TARGETS, torch.as_tensor(TARGETS), TARGETS.tolist()):
            cm.update(preds, targets)
    assert np.array_equal(cm.to_numpy(), 3 * np.array(oracle.count(PREDS, TARGETS, 4)[0]))


@pytest.mark.parametrize("name", SET_UPS)
def test_graph_capture_after_a_side_stream(name):
    cm, update, expected = prepared(name)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        update()
    torch.cuda.current_stream().wait_stream(side)
    assert cm == expected

    with torch.cuda.graph(graph):
        update()
    cm.reset()
    for _ in range(3):
        graph.replay()
    assert cm == sum([expected] * 3)


def test_invalid_samples_are_reported_at_the_next_read():
    cm, batch = ConfusionMatrix(3), (cuda([0, 1]), cuda([0, 255]))
    with no_synchronisation():
        cm.update(*batch)
    with pytest.raises(InvalidLabelError, match="such as 255"):
        cm.accuracy()
    assert cm.copy(on_invalid="skip").total == 1


def test_nothing_leaves_the_gpu_unasked():
    with pytest.raises(ValueError, match=r"cuda:0.*cpu.*cm\.to"):
        ConfusionMatrix(4, framework="torch").update(cuda(PREDS), cuda(TARGETS))


@pytest.mark.parametrize("classes", [10, 1000])
def test_hot_cells_under_deterministic_algorithms(classes):
    preds, targets = (np.where(np.arange(10**6) % 20, 0, x) for x in oracle.labels(10**6, classes))
    cm = ConfusionMatrix(classes)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.inference_mode(), torch.autocast("cuda"):
            cm.update(cuda(preds), cuda(targets))
    finally:
        torch.use_deterministic_algorithms(False)
    assert cm.to_numpy().tolist() == oracle.count(preds, targets, classes)[0]


def test_offsets_past_32_bits():
    scores = torch.zeros((2**22 + 1, 1024), dtype=torch.float16, device="cuda")
    scores[-1, -1] = 1
    cm = ConfusionMatrix(1024)
    cm.update(scores, torch.zeros(len(scores), dtype=torch.int64, device="cuda"))
    assert cm.to_numpy()[[0, -1], 0].tolist() == [2**22, 1]


def test_compiled_step():
    step = torch.compile(F.update, fullgraph=True)
    state = step(F.empty(4, framework="torch", device="cuda"), cuda(SCORES), cuda(TARGETS))
    expected = oracle.count(SCORES.argmax(1), TARGETS, 4)[0]
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == expected


def test_all_reduce_over_nccl(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    cm, update, expected = prepared("labels")
    update()
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        summed = cm.all_reduce()
    finally:
        dist.destroy_process_group()
    assert summed.matrix.is_cuda
    assert summed == expected

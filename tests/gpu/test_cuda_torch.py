import contextlib

import numpy as np
import pytest

from benchmarks.devices import assert_on
from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from cmcore_backends.kernels.triton import verdict
from tests import oracle
from tests.backends.set_ups import PREDS, SCORES, SET_UPS, TARGETS
from tests.frameworks import DEVICE, FRAMEWORKS, Backend

if "torch" not in FRAMEWORKS:
    pytest.skip("torch sees no GPU", allow_module_level=True)

import torch
import torch.distributed as dist

pytestmark = pytest.mark.gpu
cuda = Backend("torch")
real_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="the CPU cannot play this part")


@pytest.fixture(params=["portable", "auto"], autouse=True)
def kernel(request, monkeypatch):
    monkeypatch.setenv("CMCORE_KERNEL", request.param)
    return request.param


@contextlib.contextmanager
def no_synchronisation():
    set_mode = torch.cuda.set_sync_debug_mode if DEVICE == "cuda" else str
    set_mode("error")
    try:
        yield
    finally:
        set_mode("default")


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
    assert_on("torch", cm.support, DEVICE)
    assert cm == expected + expected


def test_host_targets_are_moved_without_synchronising():
    cm, preds = ConfusionMatrix(4), cuda(PREDS)
    with no_synchronisation():
        for targets in (TARGETS, torch.as_tensor(TARGETS), TARGETS.tolist()):
            cm.update(preds, targets)
    assert np.array_equal(cm.to_numpy(), 3 * np.array(oracle.count(PREDS, TARGETS, 4)[0]))


@real_gpu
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


@real_gpu
@pytest.mark.parametrize("name", SET_UPS)
def test_a_capture_without_an_update_before_it_is_right_or_refused(name, monkeypatch):
    monkeypatch.setattr(verdict, "VERDICT", verdict.Verdict())
    make, preds, targets, others = SET_UPS[name]
    expected = Backend("numpy").update(make(), preds, targets, **others)
    batch, named = (cuda(preds), cuda(targets)), {k: cuda(x) for k, x in others.items()}
    for cm in (make(), make().to("torch", "cuda")):
        cm._spec.routes.clear()
        graph, refusal = torch.cuda.CUDAGraph(), ""
        with torch.cuda.graph(graph):
            batch[0].clone()  # an empty graph gives a warning
            try:
                cm.update(*batch, **named)
            except RuntimeError as error:
                refusal = str(error)
        cm.update(*batch, **named)
        graph.replay()
        graph.replay()
        assert not refusal or "before the capture" in refusal
        assert cm == sum([expected] * (1 if refusal else 3))


def test_invalid_samples_are_reported_at_the_next_read():
    cm, batch = ConfusionMatrix(3), (cuda([0, 1]), cuda([0, 255]))
    with no_synchronisation():
        cm.update(*batch)
    with pytest.raises(InvalidLabelError, match="such as 255"):
        cm.accuracy()
    assert cm.copy(on_invalid="skip").total == 1


@real_gpu
def test_nothing_leaves_the_gpu_unasked():
    with pytest.raises(ValueError, match=r"cuda:0.*cpu.*cm\.to"):
        ConfusionMatrix(4, framework="torch").update(cuda(PREDS), cuda(TARGETS))


@pytest.mark.parametrize("classes", [10, 1000])
def test_hot_cells_under_deterministic_algorithms(classes):
    size = 10**6 if DEVICE == "cuda" else 10**4
    preds, targets = (np.where(np.arange(size) % 20, 0, x) for x in oracle.labels(size, classes))
    cm = ConfusionMatrix(classes)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.inference_mode(), torch.autocast(DEVICE):
            cm.update(cuda(preds), cuda(targets))
    finally:
        torch.use_deterministic_algorithms(False)
    assert cm.to_numpy().tolist() == oracle.count(preds, targets, classes)[0]


@real_gpu
def test_offsets_past_32_bits():
    scores = torch.zeros((2**22 + 1, 1024), dtype=torch.float16, device="cuda")
    scores[-1, -1] = 1
    cm = ConfusionMatrix(1024)
    cm.update(scores, torch.zeros(len(scores), dtype=torch.int64, device="cuda"))
    assert cm.to_numpy()[[0, -1], 0].tolist() == [2**22, 1]


@real_gpu
def test_compiled_step():
    step = torch.compile(F.update, fullgraph=True)
    state = step(F.empty(4, framework="torch", device="cuda"), cuda(SCORES), cuda(TARGETS))
    expected = oracle.count(SCORES.argmax(1), TARGETS, 4)[0]
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == expected


@pytest.mark.parametrize("name", ["nccl", "cuda:nccl", None] if DEVICE == "cuda" else [None])
def test_all_reduce(monkeypatch, name):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    cm, update, expected = prepared("labels")
    update()
    dist.init_process_group(name, store=dist.HashStore(), rank=0, world_size=1)
    try:
        summed = cm.all_reduce()
        assert ConfusionMatrix(4).all_reduce().total == 0
    finally:
        dist.destroy_process_group()
    assert_on("torch", summed.matrix, DEVICE)
    assert summed == expected


@real_gpu
def test_a_table_that_one_stream_sent_is_whole_on_another():
    values = list(range(7, 3007, 3))
    first, second = ConfusionMatrix(labels=values), ConfusionMatrix(labels=values)
    labels, side = cuda(values), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**9)
        first.update(labels, labels)
    second.update(labels, labels)
    torch.cuda.synchronize()
    assert first.tp.sum() == second.tp.sum() == len(values)

"""What an update asks of an accelerator, seen on the meta device and through mocks."""

import weakref
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cmcore import ConfusionMatrix, InvalidLabelError, ThresholdSweep
from cmcore import functional as F
from cmcore_backends import torch_constants
from cmcore_backends.torch_adapter import ops, transport
from tests.backends.set_ups import SET_UPS
from tests.frameworks import Backend
from tests.gpu.stand_in import play_accelerator


class Meter(TorchDispatchMode):
    """The operations that are not views, and the most memory that their results held at once."""

    def __init__(self):
        super().__init__()
        self.calls, self.held, self.peak = [], 0, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            self.calls.append((str(function), getattr(args[0], "shape", None)))
            given = [x.untyped_storage() for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
            for storage in [x.untyped_storage() for x in tree_leaves(result) if torch.is_tensor(x)]:
                if not any(storage is old for old in given):
                    self.change(storage.nbytes())
                    weakref.finalize(storage, self.change, -storage.nbytes())
        return result

    def change(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


def meta(*shape, dtype=torch.int64):
    return torch.empty(shape, dtype=dtype, device="meta")


def metered(accumulator, *batch):
    accumulator = accumulator.to("torch", "meta")
    with Meter() as meter:
        accumulator.update(*batch)
    return meter


def test_the_meter_sees_temporaries_come_and_go():
    x = meta(1000)
    with Meter() as meter:
        (x + 1).view(10, 100).add_(1).sum()
        x * 2
    assert (len(meter.calls), meter.peak, meter.held) == (4, 8008, 0)


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize("has_scores", [False, True])
def test_budget_of_a_small_batch(classes, has_scores):
    preds = meta(256, classes, dtype=torch.float32) if has_scores else meta(256)
    meter = metered(ConfusionMatrix(classes), preds, meta(256))
    assert len(meter.calls) <= 12, [name for name, _ in meter.calls]
    assert meter.peak <= 32 * 256


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8])
@pytest.mark.parametrize("shape", [(8, 512, 1024), (8, 511, 1023)])
def test_budget_of_segmentation_scores(dtype, shape):
    scores = meta(shape[0], 19, *shape[1:], dtype=torch.float32)
    meter = metered(ConfusionMatrix(19, ignore_index=255), scores, meta(*shape, dtype=dtype))
    assert len(meter.calls) <= 18, [name for name, _ in meter.calls]
    assert meter.peak <= 125e6


def test_hot_cells_are_spread_and_temporaries_follow_the_batch():
    labels = meta(10**6)
    few = metered(ConfusionMatrix(10), labels, labels)
    assert max(shape.numel() for name, shape in few.calls if "scatter" in name) > 100 * 10**2
    many = metered(ConfusionMatrix(1000), labels, labels)
    sweep = metered(ThresholdSweep(200), labels.float(), labels)
    assert max(few.peak, many.peak, sweep.peak) < 32 * 10**6


def test_float_targets_and_weights_need_no_clip_of_array_api_compat(monkeypatch):
    monkeypatch.delattr("array_api_compat.torch.clip")  # up to 1.13 it waits for the device
    cm, floats = ConfusionMatrix(3, weighted=True), meta(9, dtype=torch.float32)
    cm.update(floats, floats, weights=floats)
    assert cm.tp.is_meta


@pytest.fixture
def accelerator(monkeypatch):
    play_accelerator("torch", monkeypatch)


@pytest.mark.usefixtures("accelerator")
@pytest.mark.parametrize("name", SET_UPS)
def test_working_in_place_leaves_the_batch_and_a_functional_state_alone(name):
    make, preds, targets, others = SET_UPS[name]
    expected, native = Backend("numpy").update(make(), preds, targets, **others), Backend("torch")
    given = {"preds": preds, "targets": targets, **others}
    batch, cm = {key: native(x) for key, x in given.items()}, make()
    cm.update(**batch)
    before = cm.to_state()
    after = F.update(before, **batch)
    assert all(np.array_equal(batch[key], x) for key, x in given.items())
    assert type(cm).from_state(before) == cm == expected
    assert type(cm).from_state(after) == expected + expected


@pytest.mark.usefixtures("accelerator")
def test_a_late_error_quotes_values_that_were_counted_as_invalid():
    cm, tensor = ConfusionMatrix(3, ignore_index=255), torch.tensor
    cm.update(tensor([0, 99, -4, 88]), tensor([-7, 255, 1, 77]), mask=tensor([1, 1, 1, 0]))
    cm.update(tensor([2, 2]), tensor([2, 255]))
    cm.update(torch.eye(3), tensor([0, 1, 2]))
    with pytest.raises(InvalidLabelError, match=r"target, such as -7.*prediction, such as -4"):
        cm.check()


class OlderMps(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        assert "take" not in str(function)
        assert "scatter" not in str(function) or args[0].dtype == torch.int32
        assert all(x.dtype != torch.float64 for x in tree_leaves(result) if torch.is_tensor(x))
        return result


@pytest.fixture
def mps(monkeypatch, accelerator):
    monkeypatch.setattr(ops, "is_mps", lambda device: True)


@pytest.mark.usefixtures("mps")
@pytest.mark.parametrize("name", [name for name in SET_UPS if "weights" not in name])
def test_only_what_mps_has(name):
    make, preds, targets, others = SET_UPS[name]
    expected = Backend("numpy").update(make(), preds, targets, **others)
    with OlderMps():
        cm = Backend("torch").update(make(), preds, targets, **others)
    assert cm == expected


@pytest.mark.usefixtures("mps")
def test_mps_keeps_counts_past_int32():
    cm = ConfusionMatrix.from_matrix([[2**40, 0], [0, 1]], rows="pred", framework="torch")
    with OlderMps():
        cm.update(torch.tensor([0, 1]), torch.tensor([0, 1]))
    assert cm.tp.tolist() == [2**40 + 1, 2]


def test_a_constant_makes_other_streams_wait_until_it_has_arrived(monkeypatch):
    stream, is_capturing = mock.Mock(), mock.Mock(return_value=False)
    monkeypatch.setattr(torch_constants, "has_streams", lambda device: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", is_capturing)
    constant = torch_constants.Constant([1, 2], torch.int64, torch.device("cpu"))
    event = stream.record_event.return_value
    event.query.side_effect = [False, True]
    assert constant.get().tolist() == [1, 2]
    stream.wait_event.assert_called_once_with(event)
    is_capturing.return_value = True
    constant.get()
    assert event.query.call_count == 1, "a capture forbids it"
    is_capturing.return_value = False
    for _ in range(2):
        constant.get()
    assert (stream.wait_event.call_count, event.query.call_count) == (1, 2)


@pytest.mark.parametrize(
    ("served", "own", "current", "in_use", "expected"),
    [
        ("cpu:gloo,cuda:nccl", "cuda:2", 0, [], "cpu"),
        ("cuda:nccl", "cuda:2", 0, [2], "cuda:2"),
        ("cuda:nccl", "cpu", 1, [], "cuda:1"),
        ("cuda:nccl", None, 0, [2], "cuda:2"),
        ("cuda:nccl", None, 0, [], "cuda:3"),
    ],
)
def test_the_device_that_a_rank_sums_on(monkeypatch, served, own, current, in_use, expected):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(dist, "get_backend_config", lambda group: served)
    monkeypatch.setattr(dist, "get_rank", lambda: 7)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda gpu: gpu in in_use)
    assert str(transport.wire_device(None, own and torch.device(own))) == expected


def test_every_exchange_is_on_the_device_of_the_counts(monkeypatch):
    """The meta device stands for a GPU, in a group that serves no CPU."""

    class Exchanged(Exception):
        pass

    def all_gather(gathered, mine, group):
        assert mine.is_meta
        gathered[:] = [torch.zeros(len(mine), dtype=torch.uint8)]

    def all_reduce(x, operation, group):
        assert x.is_meta
        if operation == dist.ReduceOp.MAX:
            raise Exchanged

    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_backend_config", lambda group: "meta:nccl")
    monkeypatch.setattr(dist, "get_world_size", lambda group: 1)
    monkeypatch.setattr(dist, "all_gather", all_gather)
    monkeypatch.setattr(dist, "all_reduce", all_reduce)
    for place in ({"framework": "torch", "device": "meta"}, {}):
        with pytest.raises(Exchanged):
            ConfusionMatrix(3, **place).all_reduce()


@pytest.mark.parametrize(
    "options", [{"keep_samples": True}, {"keep_samples": True, "store": "sparse"}]
)
def test_samples_are_kept_without_waiting_in_24_bytes(options):
    cm = ConfusionMatrix(10, groups=3, framework="torch", device="meta", **options)
    batch = meta(1000, 10, dtype=torch.float32), meta(1000)
    others = {"group": meta(1000), "ids": meta(1000)}
    with Meter() as meter:
        cm.update(*batch, **others)
    assert 20_000 < meter.held <= 24 * 1000 + 32
    with pytest.raises(Exception, match="eager only"):
        torch.compile(lambda: cm.update(*batch), fullgraph=True, backend="eager")()


@pytest.mark.parametrize("classes", [2, 1000])
def test_budget_of_a_read(classes):
    cm = ConfusionMatrix(classes, framework="torch", device="meta")
    for read, budget in ((cm.accuracy, 12), (lambda: cm.f1(average="macro"), 24)):
        with Meter() as meter:
            read()
        assert len(meter.calls) <= budget, [name for name, _ in meter.calls]


@pytest.fixture
def capture(monkeypatch):
    """Starts what looks like the capture of a CUDA graph."""
    play_accelerator("torch", monkeypatch)
    return lambda: monkeypatch.setattr(torch_constants, "is_capturing", lambda device: True)


def test_a_capture_cannot_make_counts_or_tables(capture):
    labels = torch.tensor([70, 30, 30])
    fresh = ConfusionMatrix(labels=[70, 30, 51])
    placed = ConfusionMatrix(labels=[70, 30, 52], framework="torch")
    growing = ConfusionMatrix(99, keep_samples=True, framework="torch")
    with mock.patch.dict("os.environ", CMCORE_KERNEL="portable"):
        capture()
        for cm in (fresh, placed):
            with pytest.raises(RuntimeError, match="before the capture, and then reset"):
                cm.update(labels, labels)
        with pytest.raises(TypeError, match="CUDA graphs"):
            growing.update(labels, labels)


def test_a_captured_read_is_nan_after_an_invalid_sample(capture):
    good, bad = ConfusionMatrix(3), ConfusionMatrix(3)
    good.update(torch.tensor([0, 1]), torch.tensor([0, 0]))
    bad.update(torch.tensor([0, 1]), torch.tensor([0, 7]))
    capture()
    assert good.accuracy() == 0.5
    for figure in (bad.accuracy(), bad.f1(), bad.f1(average="macro"), bad.normalized("all")):
        assert figure.isnan().all()

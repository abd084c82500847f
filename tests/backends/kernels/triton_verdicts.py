"""Each outcome of the self-check. test_triton.py runs this file under the interpreter."""

import importlib.util
import inspect
import warnings
from unittest import mock

import pytest
import torch
import triton

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore_backends.kernels.triton import launch, program, self_check, verdict
from tests import oracle

PREDS, TARGETS = map(torch.from_numpy, oracle.labels(50, 4))
SCORES = torch.eye(4)[PREDS]
ONCE = torch.tensor(oracle.count(PREDS, TARGETS, 4)[0])


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    monkeypatch.setattr(verdict, "VERDICT", verdict.Verdict())
    with mock.patch.object(self_check, "run", wraps=self_check.run) as run:
        yield run


def count(*batches):
    cm = ConfusionMatrix(4, ignore_index=255)
    for preds in batches:
        cm.update(preds, TARGETS)
    assert torch.equal(cm.matrix, len(batches) * ONCE)
    return cm


def config(capsys):
    cmcore.show_config()
    return capsys.readouterr().out


def assert_falls_back(reason, capsys):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        count(SCORES, SCORES, PREDS)
        count(SCORES)
    [message] = [
        str(warning.message) for warning in caught if issubclass(warning.category, RuntimeWarning)
    ]
    assert reason in message
    assert reason in config(capsys).partition("CUDA: portable path")[2]


def test_each_variant_is_checked_once_before_it_counts(launches, capsys):
    assert "none has run yet" in config(capsys)
    count(PREDS, PREDS)
    count(PREDS)
    sizes = [call.args[0].sizes for call in launches.call_args_list]
    assert sizes[0] != sizes[1] == sizes[2] == sizes[3] == (1, 1, 50)
    count(SCORES, torch.cat([PREDS[:1], PREDS])[1:])  # the second is not aligned
    assert "passed the self-check: 3" in config(capsys)


def test_a_batch_on_the_host_is_still_refused_whole():
    cm = count(PREDS)
    with pytest.raises(InvalidLabelError, match="Nothing from this batch"):
        cm.update(PREDS + 1, TARGETS)
    assert torch.equal(cm.matrix, ONCE)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("tl.where(top > best, earliest", "tl.where(top > best, earliest * 0"),
        (
            "tl.min(tl.where(scores == top[:, None], classes[None, :], CLASSES)",
            "tl.max(tl.where(scores == top[:, None], classes[None, :], 0)",
        ),
        ("nans > 0", "nans < 0"),
        ("target < 0, cells + _BAD_TARGET", "target < 0, cells + _BAD_PRED"),
        ("number == IGNORED_VALUES[i]", "number == IGNORED_VALUES[i] + 1"),
        ("= column < columns", "= column < columns - columns % TILE_COLUMNS"),
        ("tile += tl.num_programs(0)", "tile += tiles"),
    ],
    ids=["argmax", "ties", "nan", "invalid", "ignored", "ragged", "later tiles"],
)
def test_a_wrong_kernel_counts_nothing(right, wrong, launches, tmp_path, monkeypatch, capsys):
    source = inspect.getsource(program)
    assert source.count(right) == 1
    (tmp_path / "wrong.py").write_text(source.replace(right, wrong))
    found = importlib.util.spec_from_file_location("wrong", tmp_path / "wrong.py")
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    monkeypatch.setattr(program, "count_kernel", module.count_kernel)
    assert_falls_back("miscounted a known batch", capsys)
    assert launches.call_count == 1


def test_a_kernel_that_does_not_compile(launches, capsys):
    launches.side_effect = triton.CompilationError(None, None, "no such instruction")
    assert_falls_back("CompilationError: no such instruction", capsys)


def test_an_old_triton(launches, monkeypatch, capsys):
    monkeypatch.setattr(triton, "__version__", "3.5.1")
    assert_falls_back("Triton 3.5.1 is older than 3.6", capsys)
    assert not launches.called


def test_a_late_fault_keeps_the_earlier_counts(launches):
    cm = count(PREDS)
    launches.side_effect = RuntimeError("ptxas failed")
    with pytest.warns(RuntimeWarning, match="ptxas failed"):
        cm.update(SCORES, TARGETS)
    cm.update(PREDS, TARGETS)
    assert torch.equal(cm.matrix, 3 * ONCE)


def test_forcing_either_path(launches, monkeypatch, capsys):
    monkeypatch.setenv("CMCORE_KERNEL", "portable")
    count(PREDS)
    assert not launches.called
    assert "CUDA: portable path (CMCORE_KERNEL=portable)" in config(capsys)
    monkeypatch.setenv("CMCORE_KERNEL", "triton")
    cm = count(PREDS)
    assert launches.call_count == 2
    launches.side_effect = RuntimeError("ptxas failed")
    with pytest.raises(RuntimeError, match=r"CMCORE_KERNEL=triton is set.*ptxas failed"):
        cm.update(SCORES, TARGETS)
    assert torch.equal(cm.matrix, ONCE)


@pytest.fixture
def cuda(monkeypatch):
    """A record of the calls that streams would get."""
    cuda = mock.MagicMock(OutOfMemoryError=torch.cuda.OutOfMemoryError)
    cuda.is_current_stream_capturing.return_value = False
    for name in (
        "device",
        "stream",
        "Stream",
        "current_stream",
        "synchronize",
        "is_current_stream_capturing",
    ):
        monkeypatch.setattr(torch.cuda, name, getattr(cuda, name))
    for module in (launch, self_check):
        monkeypatch.setattr(module, "has_streams", lambda device: True)
    self_check._stream_for_checks.cache_clear()
    return cuda


def test_no_check_runs_during_a_capture(cuda, launches):
    cuda.is_current_stream_capturing.return_value = True
    cm = count(PREDS)
    assert not launches.called
    cuda.is_current_stream_capturing.return_value = False
    cm.update(PREDS, TARGETS)
    cuda.is_current_stream_capturing.return_value = True
    cm.update(PREDS, TARGETS)
    assert launches.call_count == 3, "a variant that has passed may be captured"


def test_the_check_waits_for_its_own_stream_only(cuda, launches):
    cuda.attach_mock(launches, "launch")
    count(PREDS)
    steps = [
        name for name, _, _ in cuda.mock_calls if "device" not in name and "capturing" not in name
    ]
    assert steps == [
        *("Stream", "stream", "stream().__enter__", "launch"),
        *("Stream().record_event", "Stream().record_event().synchronize", "stream().__exit__"),
        "launch",
    ]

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
from cmcore._engine.backend import Job
from cmcore_backends.kernels.triton import (
    counters,
    launch,
    locate,
    program,
    scans,
    self_check,
    tiles,
    values,
    variant,
    verdict,
)
from tests import oracle

PREDS, TARGETS = map(torch.from_numpy, oracle.labels(50, 4))
SCORES = torch.eye(4)[PREDS].T.contiguous().T  # so that it takes a class at a time
ONCE = torch.tensor(oracle.count(PREDS, TARGETS, 4)[0])


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    monkeypatch.setattr(verdict, "VERDICT", verdict.Verdict())
    ConfusionMatrix(4, ignore_index=255)._spec.routes.clear()
    with mock.patch.object(variant, "_interpret", wraps=variant._interpret) as run:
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


def assert_falls_back(reason, capsys, batches=(SCORES, SCORES, PREDS)):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        count(*batches)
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
    samples = [call.args[6][0] for call in launches.call_args_list]
    assert samples[0] != samples[1] == samples[2] == samples[3] == 50
    count(SCORES, torch.cat([PREDS[:1], PREDS])[1:])  # the second is not aligned
    assert "passed the self-check: 3" in config(capsys)


def test_a_batch_on_the_host_is_still_refused_whole():
    cm = count(PREDS)
    with pytest.raises(InvalidLabelError, match="Nothing from this batch"):
        cm.update(PREDS + 1, TARGETS)
    assert torch.equal(cm.matrix, ONCE)


FAULTS = {
    "argmax": (scans, "tl.where(chunk > best, first, found_in)", "found_in"),
    "ties": (scans, "tl.where(chunk > best, first", "tl.where(chunk >= best, first"),
    "nan": (scans, "is_nan, position = best != best", "is_nan, position = best < best"),
    "invalid": (locate, "fate, FORM.cells + _BAD_TARGET", "fate, FORM.cells + _BAD_PRED"),
    "witness": (
        locate,
        "_quote(witness, fate, _BAD_TARGET, raw_target",
        "_quote(witness, fate, _BAD_TARGET, row",
    ),
    "ignored": (values, "number == LABELS.ignored[i]", "number == LABELS.ignored[i] + 1"),
    "ragged": (
        tiles,
        "tl.arange(0, FORM.tiles.samples) < tile[2]",
        "tl.arange(0, FORM.tiles.samples) <= tile[2]",
    ),
    "a lost cell": (counters, "(lanes == slot) &", "(lanes == slot) & (slot != 5) &"),
    "later tiles": (program, "tl.num_programs(0)", "2**20"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_counts_nothing(fault, launches, tmp_path, monkeypatch, capsys):
    module, right, wrong = FAULTS[fault]
    source = inspect.getsource(module)
    assert source.count(right) == 1
    (tmp_path / "wrong.py").write_text(source.replace(right, wrong))
    found = importlib.util.spec_from_file_location("wrong", tmp_path / "wrong.py")
    found.loader.exec_module(changed := importlib.util.module_from_spec(found))
    for name, function in vars(changed).items():
        if isinstance(function, type(program.count_kernel)):
            monkeypatch.setattr(module, name, function)
    monkeypatch.setattr(program, "locate", locate.locate)
    assert_falls_back("miscounted a known batch", capsys, [SCORES, SCORES])
    assert launches.call_count == 1


def test_a_kernel_that_does_not_compile(launches, capsys):
    launches.side_effect = triton.CompilationError(None, None, "no such instruction")
    assert_falls_back("CompilationError: no such instruction", capsys)


def test_an_old_triton(launches, monkeypatch, capsys):
    monkeypatch.setattr(triton, "__version__", "3.5.1")
    assert_falls_back("Triton 3.5.1 is older than 3.6", capsys)
    assert not launches.called


def test_a_late_fault_leaves_the_other_variants_and_keeps_its_cause(launches, capsys):
    cm = count(PREDS)
    launches.side_effect = RuntimeError("in line 7\nptxas failed")
    with pytest.warns(RuntimeWarning, match="ptxas failed"):
        cm.update(SCORES, TARGETS)
    launches.reset_mock(side_effect=True)
    for preds in (PREDS, SCORES):
        cm.update(preds, TARGETS)
    assert torch.equal(cm.matrix, 4 * ONCE)
    assert launches.call_count == 1
    assert "RuntimeError: in line 7" in config(capsys)


@pytest.mark.parametrize("options", [{}, {"keep_samples": True}], ids=str)
def test_growing_groups_share_a_variant(options, capsys):
    for groups in range(5, 9):
        cm = ConfusionMatrix(4, groups=groups, on_invalid="skip", **options)
        group = torch.arange(50) % (groups + 1)
        cm.update(PREDS, TARGETS, group=group)
        expected = ConfusionMatrix(4, groups=groups, on_invalid="skip")
        expected.update(PREDS.numpy(), TARGETS.numpy(), group=group.numpy())
        assert (cm, cm.invalid) == (expected, 50 // (groups + 1))
    assert "passed the self-check: 1)" in config(capsys)


def test_what_the_machine_lacks_is_named(monkeypatch, capsys):
    gpu = torch.device("cuda", 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    with pytest.raises(RuntimeError, match=r"capability 7\.5"):
        verdict.check_can_run(gpu)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(RuntimeError, match="C compiler"):
        verdict.check_can_run(gpu)
    monkeypatch.setattr(torch.version, "hip", "6.2")
    assert "portable path (the Triton kernel is not for ROCm)" in config(capsys)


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
    monkeypatch.setattr(launch, "is_capturing", lambda device: cuda.is_current_stream_capturing())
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


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"keep_samples": True}], ids=str)
def test_a_repeated_batch_takes_the_cached_launch(options, monkeypatch):
    monkeypatch.setattr(Job, "raises_at_once", False)  # as on a device
    cm = ConfusionMatrix(4, **options)
    others = {"weights": torch.ones(50)} if "weighted" in options else {}
    unaligned = torch.cat([PREDS[:1], PREDS])[1:]
    in_full = launch.TritonLaunch.count
    with mock.patch.object(launch.TritonLaunch, "count", autospec=True, side_effect=in_full) as spy:
        for preds in (PREDS, PREDS.clone(), PREDS.clone(), unaligned, unaligned, PREDS):
            cm.update(preds, TARGETS, **others)
    assert spy.call_count == 2
    assert cm.to_numpy().tolist() == (6 * ONCE).tolist()
    cm.reset()
    for _ in range(3):
        cm.update(PREDS, TARGETS, **others)
        before = cm.copy()
    cm.update(PREDS, TARGETS, **others)
    assert cm.to_numpy().tolist() == (4 * ONCE).tolist()
    assert before.to_numpy().tolist() == (3 * ONCE).tolist()

"""What the entry point does when its steps fail. `make gpu-rehearsal` runs them for real."""

import subprocess
import sys

import pytest

from tests.gpu import __main__ as entry_point


@pytest.fixture
def run(monkeypatch):
    def run(*failing, flags=()):
        started = []

        def call(words, cwd, env):
            started.append((words, env))
            return int(any(word in words for word in failing))

        monkeypatch.setattr(subprocess, "call", call)
        monkeypatch.setattr(sys, "argv", ["tests.gpu", *flags])
        return entry_point.main(), started

    return run


def test_the_benchmark_runs_after_failed_tests(run):
    message, started = run("pytest")
    assert message == "failed: tests"
    assert "benchmarks" in started[-1][0]


def test_frameworks_without_a_gpu_are_left_out(run):
    message, [*_, (tests, environment), (benchmark, _)] = run("jax", "tensorflow")
    assert message is None
    assert "tests/gpu" in tests
    assert environment["CMCORE_TEST_FRAMEWORKS"] == "torch"
    assert benchmark[-2:] == ["--framework", "torch"]
    assert run("torch", "jax", "tensorflow")[0] == "no framework sees a GPU"


def test_the_short_form_leaves_the_contract_and_most_races_out(run):
    for flags in ([], ["--full"]):
        *_, (tests, _), (benchmark, _) = run(flags=flags)[1]
        assert ("tests/contract" in tests) == ("--only" not in benchmark) == bool(flags)


def test_what_is_missing_is_said_before_anything_starts(run, monkeypatch, capsys):
    def without(*names):
        monkeypatch.setattr(
            entry_point, "missing", lambda wanted: [x for x in wanted if x in names]
        )

    without("wcwidth", "tqdm")
    assert run() == ("install wcwidth, tqdm first", [])
    without("torchmetrics")
    assert run()[0] is None
    assert "Without torchmetrics, the benchmark has no peer" in capsys.readouterr().out

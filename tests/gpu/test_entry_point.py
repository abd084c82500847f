"""What the entry point does when its steps fail. `make gpu-rehearsal` runs them for real."""

import subprocess
import sys

import pytest

from tests.gpu import __main__ as entry_point


@pytest.fixture
def run(monkeypatch):
    def run(*failing):
        started = []

        def call(words, cwd, env):
            started.append((words, env))
            return int(any(word in words for word in failing))

        monkeypatch.setattr(subprocess, "call", call)
        monkeypatch.setattr(sys, "argv", ["tests.gpu"])
        return entry_point.main(), started

    return run


def test_the_benchmark_runs_after_failed_tests(run):
    message, started = run("pytest")
    assert message == "failed: tests"
    assert "benchmarks" in started[-1][0]


def test_frameworks_without_a_gpu_are_left_out(run):
    message, [*_, (tests, environment), (benchmark, _)] = run("jax", "tensorflow")
    assert message is None
    assert "tests/contract" in tests
    assert environment["CMCORE_TEST_FRAMEWORKS"] == "torch"
    assert benchmark[-2:] == ["--framework", "torch"]
    assert run("torch", "jax", "tensorflow")[0] == "no framework sees a GPU"

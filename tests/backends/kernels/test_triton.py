"""Each in a process of its own, since Triton reads its mode when it is imported."""

import pytest

from tests import processes

pytestmark = pytest.mark.needs("triton")


@pytest.mark.parametrize(
    "checks", [["check_labels", "check_errors_quote_a_value"], ["check_scores"]]
)
def test_kernel_equals_the_portable_path_under_the_interpreter(checks):
    module = "tests.backends.kernels.triton_cases"
    assert processes.run("-m", module, *checks, TRITON_INTERPRET="1") == "done\n"


def test_each_verdict_of_the_self_check():
    words = (
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/backends/kernels/triton_verdicts.py",
    )
    assert " passed" in processes.run(*words, TRITON_INTERPRET="1")


def test_kernel_compiles_for_sm_90_as_its_known_batch_does(tmp_path):
    output = processes.run(
        "-m", "tests.backends.kernels.triton_compile", TRITON_CACHE_DIR=str(tmp_path)
    )
    assert output == "done\n"

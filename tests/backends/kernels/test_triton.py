"""Each in a process of its own, since Triton reads its mode when it is imported."""

from tests import processes


def test_kernel_equals_the_portable_path_under_the_interpreter():
    assert (
        processes.run("-m", "tests.backends.kernels.triton_cases", TRITON_INTERPRET="1") == "done\n"
    )


def test_kernel_compiles_for_sm_90(tmp_path):
    output = processes.run(
        "-m", "tests.backends.kernels.triton_compile", TRITON_CACHE_DIR=str(tmp_path)
    )
    assert output == "done\n"

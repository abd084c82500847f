"""The kernel's own cases. Without a GPU, tests/backends/kernels/test_triton.py runs them."""

import pytest

from tests.frameworks import DEVICE, FRAMEWORKS

if "torch" not in FRAMEWORKS or DEVICE != "cuda":
    pytest.skip("torch sees no GPU", allow_module_level=True)

from tests.backends.kernels import triton_cases

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("check", triton_cases.CHECKS)
def test_triton_equals_the_portable_path(check):
    check(DEVICE)

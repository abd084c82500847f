"""The kernel's own cases. Without a GPU, tests/backends/kernels/test_triton.py runs them."""

import pytest

from tests.frameworks import DEVICE, FRAMEWORKS

if "torch" not in FRAMEWORKS or DEVICE != "cuda":
    pytest.skip("torch sees no GPU", allow_module_level=True)

from benchmarks.gpu_batches import BATCHES, Maker
from tests.backends.kernels import triton_cases

pytestmark = pytest.mark.gpu


CASES = {
    f"{family.__name__} {number}": (family, number)
    for family in triton_cases.FAMILIES
    for number in range(len(triton_cases.batches(family, "cpu")))
}


@pytest.mark.parametrize("name", CASES)
def test_triton_equals_the_portable_path(name):
    family, number = CASES[name]
    triton_cases.compare(*triton_cases.batches(family, DEVICE)[number])


def test_errors_quote_a_value():
    triton_cases.errors_quote_a_value(DEVICE)


@pytest.mark.parametrize("name", BATCHES)
def test_large_batches_equal_the_portable_path(name):
    batch = BATCHES[name](Maker(DEVICE, shrink=4))
    triton_cases.compare(batch.kind, batch.options, batch.preds, batch.targets, batch.others)

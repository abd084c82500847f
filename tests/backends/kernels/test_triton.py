"""What runs the kernel has a process of its own, since Triton reads its mode when imported."""

import numpy as np
import pytest

from cmcore import ConfusionMatrix, TopK
from cmcore_backends.kernels.triton.lookups import private_counters
from tests import processes
from tests.backends.kernels.triton_cases import FAMILIES
from tests.marks import exhaustive_but_for

pytestmark = pytest.mark.needs("triton")


QUICKER = ["labels", "options_of_labels", "one_hot_and_ranks"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*exhaustive_but_for(QUICKER, FAMILIES), "errors_quote_a_value"])
def test_kernel_equals_the_portable_path_under_the_interpreter(name):
    module = "tests.backends.kernels.triton_cases"
    assert processes.run("-m", module, name, TRITON_INTERPRET="1") == "done\n"


@pytest.mark.slow
def test_each_verdict_of_the_self_check():
    words = "-m pytest -q -p no:cacheprovider tests/backends/kernels/triton_verdicts.py"
    assert " passed" in processes.run(*words.split(), TRITON_INTERPRET="1")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["headline", pytest.param("cases", marks=pytest.mark.exhaustive)])
def test_kernel_compiles_for_sm_90(name, tmp_path):
    module = "tests.backends.kernels.triton_compile"
    assert processes.run("-m", module, name, TRITON_CACHE_DIR=str(tmp_path)) == "done\n"


@pytest.mark.parametrize("weighted", [False, True])
def test_up_to_1000_classes_a_right_prediction_needs_no_global_atomic(weighted):
    for size in [*range(2, 1000, 7), 1000]:
        for cm, hits in (
            (ConfusionMatrix(size, weighted=weighted), np.arange(size) * (size + 1)),
            (TopK(size + 20, 20, weighted=weighted), np.arange(size)),
        ):
            private, tags = private_counters(cm._spec, False)
            bins = np.append(hits, np.arange(cm._spec.cells, cm._spec.counters))
            held = np.array(tags.values)[bins % private.slots] if tags else bins % private.slots
            assert np.array_equal(held, bins), (cm, private)

import os
import sys

import pytest

from tests import needs
from tests.frameworks import FRAMEWORKS, IS_ACCELERATED, ROUTES, SETTING, Backend
from tests.gpu.stand_in import play_accelerator

# Set before any framework starts. Child processes inherit them.
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=4")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Idle threads that spin take the cores from the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
os.environ["MPLBACKEND"] = "agg"
os.environ.pop("CMCORE_KERNEL", None)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        needs.require(*marker.args)


@pytest.fixture(autouse=IS_ACCELERATED)
def accelerator(monkeypatch):
    for name in FRAMEWORKS if SETTING == "rehearsal" else ():
        play_accelerator(name, monkeypatch)
    if "torch" in FRAMEWORKS:  # so that NumPy can compare results that are on the GPU
        import torch

        as_array = torch.Tensor.__array__
        monkeypatch.setattr(
            torch.Tensor, "__array__", lambda x, dtype=None, copy=None: as_array(x.cpu(), dtype)
        )


# Eager JAX compiles each operation for each shape, which takes minutes in all.
_ROUTES = [
    pytest.param(x, id="-".join(x), marks=[pytest.mark.slow] * (x == ("jax", "portable")))
    for x in ROUTES
]


@pytest.fixture(params=_ROUTES)
def backend(request, monkeypatch):
    """Each framework on each kernel."""
    from cmcore_backends.kernels.cpu import launch as cpu_kernel

    framework, kernel = request.param
    assert cpu_kernel.IS_BUILT or IS_ACCELERATED, "the C kernel is not built"
    monkeypatch.setenv("CMCORE_KERNEL", "portable" if kernel == "portable" else "auto")
    monkeypatch.setattr(cpu_kernel, "use_vectors", kernel != "plain")
    return Backend(framework)


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    """Each framework, for what no kernel has a part in."""
    return Backend(request.param)


@pytest.fixture
def pets():
    """The worked example: rows are predictions."""
    import cmcore

    counts = [[10, 1, 2], [3, 15, 4], [5, 6, 20]]
    return cmcore.ConfusionMatrix.from_matrix(counts, rows="pred", labels=["cat", "dog", "pig"])

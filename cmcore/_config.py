"""Says which frameworks and kernels are in use."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform

from cmcore_backends import FRAMEWORKS, cpu_kernel, imported_frameworks, kernel_choice

__version__ = "0.1.0"


def show_config() -> None:
    """Prints the versions and kernels in use. It imports no framework."""
    distributions = importlib.metadata.packages_distributions()
    print(f"cmcore {__version__}, Python {platform.python_version()}, {platform.machine()}")
    print(f"CPU: {cpu_kernel.describe()}")
    if kernel_choice() != "triton":
        print("CUDA: portable path (CMCORE_KERNEL=triton turns on the Triton kernel for PyTorch)")
    elif importlib.util.find_spec("triton") is None:
        print("CUDA: CMCORE_KERNEL=triton is set, but Triton is not installed")
    else:
        print("CUDA: Triton kernel for PyTorch; portable path for the others")
    for framework in FRAMEWORKS:
        if framework in distributions:
            version = importlib.metadata.version(distributions[framework][0])
            print(f"{framework}: {version}{', imported' * (framework in imported_frameworks())}")
        else:
            print(f"{framework}: not installed")

"""Says which frameworks and kernels are in use."""

from __future__ import annotations

import platform

from cmcore._core.pickling import exported_from
from cmcore._engine.registry import FRAMEWORKS, imported_frameworks, kernels

__version__ = "0.1.0"


@exported_from("cmcore")
def show_config() -> None:
    """Prints the versions and kernels in use. It imports no framework."""
    import importlib.metadata

    distributions = importlib.metadata.packages_distributions()
    print(f"cmcore {__version__}, Python {platform.python_version()}, {platform.machine()}")
    print("\n".join(sorted(kernel.describe() for kernel in kernels())))
    for framework in FRAMEWORKS:
        if framework in distributions:
            version = importlib.metadata.version(distributions[framework][0])
            note = ", imported" if framework in imported_frameworks() else ""
            print(f"{framework}: {version}{note}")
        else:
            print(f"{framework}: not installed")

"""cmcore's adapters and tuned kernels, and the dispatch to them. Private: import `cmcore`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cmcore._adapter import Adapter
    from cmcore._arrays import ArrayOps

__all__: list[str] = []

# Each framework's array types, as attributes of its top-level module.
_ARRAY_TYPES = {
    "torch": ("Tensor",),
    "jax": ("Array",),
    "tensorflow": ("Tensor", "Variable"),
}
FRAMEWORKS = ("numpy", *_ARRAY_TYPES)
_by_type: dict[type, Adapter] = {}


def adapter_named(framework: str) -> Adapter:
    # Import statements, because torch.compile cannot follow importlib.
    if framework == "numpy":
        from cmcore_backends import numpy_adapter

        return numpy_adapter.ADAPTER
    if framework == "torch":
        from cmcore_backends import torch_adapter

        return torch_adapter.ADAPTER
    if framework == "jax":
        from cmcore_backends import jax_adapter

        return jax_adapter.ADAPTER
    if framework == "tensorflow":
        from cmcore_backends import tensorflow_adapter

        return tensorflow_adapter.ADAPTER
    raise ValueError(f"framework must be one of {', '.join(FRAMEWORKS)}, not {framework!r}")


def adapter_for(x: Any) -> Adapter:
    """The adapter of a framework's array; NumPy's for anything else."""
    if python_is_traced():  # a cache that grew would make the caller compile again
        return adapter_named("torch" if isinstance(x, sys.modules["torch"].Tensor) else "numpy")
    return eager_adapter_for(x)


def eager_adapter_for(x: Any) -> Adapter:
    try:
        return _by_type[type(x)]
    except KeyError:
        adapter = _by_type[type(x)] = adapter_named(_framework_of(x))
        return adapter


def ops_for(x: Any) -> ArrayOps:
    """What the algebra computes with: an adapter, or any other array API library."""
    adapter = adapter_for(x)
    if adapter.name != "numpy" or isinstance(x, np.ndarray | np.generic):
        return adapter
    from array_api_compat import array_namespace

    from cmcore._arrays import ArrayOps

    return ArrayOps(array_namespace(x))


def _framework_of(x: Any) -> str:
    for framework, type_names in _ARRAY_TYPES.items():
        module = sys.modules.get(framework)
        if any(isinstance(x, getattr(module, name, ())) for name in type_names):
            return framework
    return "numpy"


def imported_frameworks() -> list[str]:
    return [framework for framework in FRAMEWORKS if sys.modules.get(framework) is not None]


def python_is_traced() -> bool:
    """Whether torch.compile is following this code, which rules out locks and caches."""
    try:
        return sys.modules["torch"].compiler.is_dynamo_compiling()  # type: ignore[no-any-return]
    except (KeyError, AttributeError):
        return False


def kernel_choice() -> str:
    choice = os.environ.get("CMCORE_KERNEL") or "auto"
    if choice not in ("auto", "portable", "triton"):
        raise ValueError(f"CMCORE_KERNEL must be auto, portable or triton, not {choice!r}")
    return choice

"""cmcore's adapters and tuned kernels. Private: import `cmcore`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmcore._engine.backend import Backend

__all__: list[str] = []


def adapter_named(framework: str) -> Backend:
    # Import statements, because torch.compile cannot follow importlib.
    if framework == "torch":
        from cmcore_backends import torch_adapter

        return torch_adapter.BACKEND
    if framework == "jax":
        from cmcore_backends import jax_adapter

        return jax_adapter.BACKEND
    if framework == "tensorflow":
        from cmcore_backends import tensorflow_adapter

        return tensorflow_adapter.BACKEND
    from cmcore_backends import numpy_adapter

    return numpy_adapter.BACKEND

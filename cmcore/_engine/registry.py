"""Finds backends, by array or by name, and kernels. The only door into `cmcore_backends`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import cmcore_backends
from cmcore._core.arrays import HOST_OPS, Array, ArrayOps
from cmcore._core.options import Framework
from cmcore._core.tally import State
from cmcore._core.tracing import python_is_traced
from cmcore._engine.backend import Backend, HostTools, Kernel, Place

# Each framework's array types, as attributes of its top-level module.
_ARRAY_TYPES: dict[Framework, tuple[str, ...]] = {
    "torch": ("Tensor",),
    "jax": ("Array",),
    "tensorflow": ("Tensor", "Variable"),
}
FRAMEWORKS: tuple[Framework, ...] = ("numpy", *_ARRAY_TYPES)
_by_type: dict[type, Backend] = {}


class _ByName(dict[str, Backend]):
    def __missing__(self, framework: str) -> Backend:
        return self.setdefault(framework, _load(framework))


# Only for eager code: under torch.compile, a cache that grew would compile the caller again.
EAGER_BACKENDS = _ByName()


def _load(framework: str) -> Backend:
    if framework not in FRAMEWORKS:
        raise ValueError(f"framework must be one of {', '.join(FRAMEWORKS)}, not {framework!r}")
    return cmcore_backends.adapter_named(framework)


def backend_named(framework: str) -> Backend:
    return _load(framework) if python_is_traced() else EAGER_BACKENDS[framework]


def backend_of(state: State) -> Backend:
    return backend_named(state.framework)


def place_of(state: State) -> Place:
    return backend_of(state).arrays.place(state.witness)


def backend_for(x: Any) -> Backend:
    """The backend of a framework's array; NumPy's for anything else."""
    if python_is_traced():
        return _load("torch" if isinstance(x, sys.modules["torch"].Tensor) else "numpy")
    return eager_backend_for(x)


def eager_backend_for(x: Any) -> Backend:
    try:
        return _by_type[type(x)]
    except KeyError:
        return _by_type.setdefault(type(x), EAGER_BACKENDS[_framework_of(x)])


def ops_for(x: Any) -> ArrayOps:
    """What the algebra computes with: a backend's operations, or any array API library's."""
    if type(x) is np.ndarray:
        return HOST_OPS
    backend = backend_for(x)
    if backend.name != "numpy" or isinstance(x, (np.ndarray, np.generic)):
        return backend.ops
    from array_api_compat import array_namespace

    return ArrayOps(array_namespace(x))


def on_host(x: Any) -> Array:
    """Any framework's array as NumPy's. Anything else stays as it is."""
    return backend_for(x).arrays.to_numpy(x)


def holds_numbers(x: Any) -> bool:
    return backend_for(x).ops.dtype_name(x).startswith(("bool", "int", "uint", "float", "bfloat"))


def is_on_host(x: Any) -> bool:
    """Whether NumPy can read it where it is."""
    place = backend_for(x).arrays.place(x)
    return place.residence == "host" and not place.spans_devices


def _framework_of(x: Any) -> Framework:
    for framework, type_names in _ARRAY_TYPES.items():
        module = sys.modules.get(framework)
        if any(isinstance(x, getattr(module, name, ())) for name in type_names):
            return framework
    return "numpy"


def imported_frameworks() -> list[Framework]:
    return [framework for framework in FRAMEWORKS if sys.modules.get(framework) is not None]


def kernels() -> list[Kernel]:
    """In the order in which they are offered a batch."""
    from cmcore_backends.kernels import cpu, triton

    return [triton.KERNEL, cpu.KERNEL]


def host_tools() -> HostTools:
    from cmcore_backends.kernels.cpu import launch

    return launch


def tensorflow_trace_type(holder: object) -> object:
    from cmcore_backends.tensorflow_adapter import ByIdentity

    return ByIdentity(holder)

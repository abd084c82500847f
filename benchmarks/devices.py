"""Which frameworks see a GPU, and where an array really is."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def sees_gpu(framework: str) -> bool:
    if framework == "numpy" or not is_installed(framework):
        return False
    module = importlib.import_module(framework)
    if framework == "torch":
        return bool(module.cuda.is_available())
    if framework == "jax":
        return bool(module.default_backend() == "gpu")
    return bool(module.config.list_physical_devices("GPU"))


def device_name(framework: str, device: str) -> str:
    """What a framework calls "cpu" or "cuda"."""
    if framework == "tensorflow":
        return "/CPU:0" if device == "cpu" else "/GPU:0"
    return "gpu" if framework == "jax" and device == "cuda" else device


def put(framework: str, array: Any, device: str) -> Any:
    """A NumPy array as the framework's, on that device for certain: `tf.device` may fall back."""
    if framework == "numpy":
        return array
    module, name = importlib.import_module(framework), device_name(framework, device)
    if framework == "torch":
        native = module.from_numpy(array).to(name)
    elif framework == "jax":
        native = module.device_put(array, module.devices(name)[0]).block_until_ready()
    else:
        with module.device(name):
            native = module.identity(array)
    assert_on(framework, native, device)
    return native


def assert_on(framework: str, x: Any, device: str) -> None:
    if framework == "torch":
        is_on_cpu = x.is_cpu
    elif framework == "jax":
        is_on_cpu = all(one.platform == "cpu" for one in x.devices())
    else:
        is_on_cpu = framework == "numpy" or ":CPU:" in x.device
    if is_on_cpu != (device == "cpu"):
        raise AssertionError(f"a {framework} array that should be on {device} is on {x.device}")

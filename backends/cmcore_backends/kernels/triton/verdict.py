"""Whether the kernel can run here at all, and what its variants' self-checks have shown."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Hashable
from typing import Any

from cmcore._core.arrays import Device
from cmcore._core.errors import CmcoreWarning, warn
from cmcore._core.threads import new_lock

_OLDEST_TRITON, _OLDEST_GPU = (3, 6), (8, 0)


class KernelWarning(CmcoreWarning, RuntimeWarning):
    pass


class KernelError(RuntimeError):
    """Why a variant is not used."""


def absence() -> str | None:
    """Why there is no kernel for this installation, which is no fault. It imports nothing."""
    if importlib.util.find_spec("torch") is None:
        return "PyTorch is not installed"
    if "torch" in sys.modules:
        is_rocm = sys.modules["torch"].version.hip is not None
    else:
        is_rocm = "rocm" in importlib.metadata.version("torch")
    if is_rocm:
        return "the Triton kernel is not for ROCm"
    return "Triton is not installed" if importlib.util.find_spec("triton") is None else None


def check_can_run(device: Device) -> None:
    import torch
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        raise KernelError(f"Triton {triton.__version__} is older than 3.6")
    if device.type != "cuda":  # and so it is interpreted
        return
    if (found := torch.cuda.get_device_capability(device)) < _OLDEST_GPU:
        raise KernelError(f"{device} has compute capability {found[0]}.{found[1]}, below 8.0")
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        raise KernelError(f"Triton needs a C compiler, and {' or '.join(compilers)} was not found")


class Verdict:
    """Each variant is judged alone, so one that fails leaves the others in use."""

    def __init__(self) -> None:
        self.passed: dict[Hashable, Any] = {}  # the compiled variants
        self.failed: dict[Hashable, KernelError] = {}
        self._lock = new_lock()

    def judge(self, key: Hashable, check: Callable[[], Any], is_forced: bool) -> Any:
        """The variant that `check` gives, or None if that raises a `KernelError`."""
        with self._lock:
            if key not in self.passed and key not in self.failed:
                try:
                    self.passed[key] = check()
                except KernelError as fault:
                    is_new = str(fault) not in map(str, self.failed.values())
                    self.failed[key] = fault
                    if is_new and not is_forced:
                        warn(
                            f"some batches take the portable path, and not the Triton kernel, "
                            f"since {fault}. The counts are the same; cmcore.show_config() says "
                            "more, and CMCORE_KERNEL=portable chooses that path at once.",
                            category=KernelWarning,
                        )
        if key in self.failed and is_forced:
            raise RuntimeError(
                f"CMCORE_KERNEL=triton is set, but the kernel cannot be used: {self.failed[key]}"
            ) from self.failed[key]
        return self.passed.get(key)

    def describe(self) -> str:
        if not (self.passed or self.failed):
            return "Triton kernel for PyTorch, once it passes its self-check; none has run yet"
        lines = ["portable path"]
        if self.passed:
            passed = len(self.passed)
            lines = [f"Triton kernel for PyTorch (variants that passed the self-check: {passed})"]
        for cause, fault in {str(x): x for x in self.failed.values()}.items():
            lines.append(f"A variant is not used, since {cause}")
            if fault.__cause__ is not None:
                lines.append("".join(traceback.format_exception(fault.__cause__)).rstrip())
        return "\n".join(lines)


VERDICT = Verdict()

"""What the self-checks of this process have shown."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from cmcore._core.errors import CmcoreWarning, warn
from cmcore._core.threads import new_lock


class KernelWarning(CmcoreWarning, RuntimeWarning):
    pass


class Verdict:
    """One fault ends all trust: it may depend on the data in ways that no known batch shows."""

    def __init__(self) -> None:
        self.passed: dict[Hashable, Any] = {}  # the compiled variants
        self.fault: str | None = None
        self._lock = new_lock()

    def judge(self, key: Hashable, check: Callable[[], Any], is_forced: bool) -> None:
        """`check` gives the variant, or its fault in words."""
        with self._lock:
            if self.fault is None and key not in self.passed:
                found = check()
                if not isinstance(found, str):
                    self.passed[key] = found
                    return
                self.fault = found
                if not is_forced:
                    warn(
                        f"cmcore does not use its Triton kernel, since {self.fault}. The portable "
                        "path gives the same counts; CMCORE_KERNEL=portable chooses it at once.",
                        category=KernelWarning,
                    )

    def describe(self) -> str:
        if self.fault is not None:
            return f"portable path (the Triton kernel is not used, since {self.fault})"
        if not self.passed:
            return "Triton kernel for PyTorch, once it passes its self-check; none has run yet"
        return (
            f"Triton kernel for PyTorch (variants that passed the self-check: {len(self.passed)})"
        )


VERDICT = Verdict()

"""What the self-checks of this process have shown."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from cmcore._backend.locks import new_lock
from cmcore._model.errors import CmcoreWarning, warn


class KernelWarning(CmcoreWarning, RuntimeWarning):
    pass


class Verdict:
    """One fault ends all trust: it may depend on the data in ways that no known batch shows."""

    def __init__(self) -> None:
        self.passed: set[Hashable] = set()
        self.fault: str | None = None
        self._lock = new_lock()

    def judge(
        self, variant: Hashable, find_fault: Callable[[], str | None], is_forced: bool
    ) -> None:
        with self._lock:
            if self.fault is None and variant not in self.passed:
                self.fault = find_fault()
                if self.fault is None:
                    self.passed.add(variant)
                elif not is_forced:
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

"""The C kernel, for eager data on the host."""

from __future__ import annotations

from typing import Any

from cmcore._backend.kernel import Job, Kernel, Launch, kernel_choice
from cmcore_backends.kernels.cpu import launch
from cmcore_backends.kernels.cpu.plan import make_plan


class CpuKernel(Kernel):
    def plan(self, job: Job) -> Launch | None:
        if not (_is_enabled() and job.is_on_host) or job.place.spans_processes or job.must_quote:
            return None
        found = make_plan(job.spec, job.arrangement, job.layouts)
        return None if found is None else launch.CpuLaunch(job, found)

    def describe(self) -> str:
        if not launch.IS_BUILT:
            return "CPU: portable path (the C kernel was not built; reinstall with a C compiler)"
        if not _is_enabled():
            return f"CPU: portable path (CMCORE_KERNEL={kernel_choice()})"
        return f"CPU: C kernel ({launch.instruction_set()}, up to {launch.thread_limit()} threads)"


def encode_text(source: Any, codes: Any) -> list[bytes | None] | None:
    return launch._cpu.encode(source, codes) if _is_enabled() else None  # type: ignore[attr-defined]


def threads() -> int:
    return launch.thread_limit()


def _is_enabled() -> bool:
    return launch.IS_BUILT and kernel_choice() != "portable"


KERNEL = CpuKernel()

"""The C kernel, for eager data on the host."""

from __future__ import annotations

from cmcore._core.threads import thread_limit
from cmcore._engine.backend import Job, Kernel, Launch, kernel_choice
from cmcore_backends.kernels.cpu import launch
from cmcore_backends.kernels.cpu.plan import make_plan


class CpuKernel(Kernel):
    def plan(self, job: Job) -> Launch | None:
        is_ours = job.is_on_host and not (job.place.spans_processes or job.must_quote)
        if not (is_ours and launch.is_enabled()):
            return None
        found = make_plan(job.spec, job.arrangement, job.layouts, job.records)
        return None if found is None else launch.CpuLaunch(job, found)

    def describe(self) -> str:
        if not launch.IS_BUILT:
            return "CPU: portable path (the C kernel was not built; reinstall with a C compiler)"
        if not launch.is_enabled():
            return f"CPU: portable path (CMCORE_KERNEL={kernel_choice()})"
        return f"CPU: C kernel ({launch.instruction_set()}, up to {thread_limit()} threads)"


KERNEL = CpuKernel()

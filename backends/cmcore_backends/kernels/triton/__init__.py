"""The Triton kernel, for PyTorch on CUDA. Neither is imported until a batch could use them."""

from __future__ import annotations

import os

from cmcore._engine.backend import Job, Kernel, Launch, kernel_choice
from cmcore_backends.kernels.triton import verdict


class TritonKernel(Kernel):
    def plan(self, job: Job) -> Launch | None:
        choice, place = kernel_choice(), job.place
        if choice == "portable" or place.framework != "torch" or place.residence == "traced":
            return None
        is_interpreted = place.device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
        is_beside = all(other is None or other == place for other in job.places)
        if not (is_beside and (place.device.type == "cuda" or is_interpreted)):
            return None
        if choice == "auto" and verdict.absence():
            return None
        from cmcore_backends.kernels.triton.launch import launch_for

        return launch_for(job, is_forced=choice == "triton")

    def describe(self) -> str:
        if kernel_choice() == "portable":
            return "CUDA: portable path (CMCORE_KERNEL=portable)"
        if absence := verdict.absence():
            return f"CUDA: portable path ({absence})"
        return f"CUDA: {verdict.VERDICT.describe()}"


KERNEL = TritonKernel()

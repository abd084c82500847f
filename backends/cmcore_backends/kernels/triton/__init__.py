"""The Triton kernel, for PyTorch on CUDA. Neither is imported until a batch could use them."""

from __future__ import annotations

import importlib.util

from cmcore._backend.kernel import Job, Kernel, Launch, kernel_choice


class TritonKernel(Kernel):
    def plan(self, job: Job) -> Launch | None:
        if kernel_choice() != "triton" or job.place.framework != "torch":
            return None
        from cmcore_backends.kernels.triton import launch

        return launch.plan(job)

    def describe(self) -> str:
        if kernel_choice() != "triton":
            return (
                "CUDA: portable path (CMCORE_KERNEL=triton turns on the Triton kernel for PyTorch)"
            )
        if importlib.util.find_spec("triton") is None:
            return "CUDA: CMCORE_KERNEL=triton is set, but Triton is not installed"
        return "CUDA: Triton kernel for PyTorch; portable path for the others"


KERNEL = TritonKernel()

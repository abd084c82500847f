"""Tuned kernels, each behind `cmcore._backend.kernel.Kernel`."""

"""Tuned kernels, each behind `cmcore._engine.backend.Kernel`."""

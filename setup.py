"""Builds the CPU kernel. It is optional: without a compiler, cmcore uses its portable path."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("backends/cmcore_backends/kernels/cpu/csrc")
# Nothing traps on a float, and saying so lets the compiler vectorise comparisons.
FLAGS = "-O3 -g0 -std=gnu11 -pthread -fvisibility=hidden -fno-trapping-math"


class BuildIfChanged(build_ext):
    """Editable installs share one kernel in the checkout, which takes a minute to compile."""

    def run(self) -> None:
        built = SOURCES.parent / "_cpu.abi3.so"
        changed = max(path.stat().st_mtime for path in [Path("setup.py"), *SOURCES.iterdir()])
        if not (self.editable_mode and built.exists() and built.stat().st_mtime > changed):
            super().run()


setup(
    cmdclass={"build_ext": BuildIfChanged},
    ext_modules=[
        Extension(
            "cmcore_backends.kernels.cpu._cpu",
            sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
            depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
            extra_compile_args=FLAGS.split(),
            extra_link_args=["-pthread"],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

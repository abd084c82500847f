"""The GPU tests and then the GPU benchmark, from a checkout. Their results go to --out at once.

It installs nothing. Other arguments go to the benchmark.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from tests.processes import ROOT

NEEDED = (
    "numpy",
    "array_api_compat",
    "prettytable",
    "wcwidth",
    "matplotlib",
    "pytest",
    "scipy",
    "tqdm",
)
NEEDED_IN_FULL = ("hypothesis", "sklearn")
OPTIONAL = {
    "triton": "the kernel is not tested or timed",
    "torchmetrics": "the benchmark has no peer",
    "xdist": "the tests run one at a time (pytest-xdist)",
}
PROBE = "import sys; from benchmarks.devices import {0}; sys.exit(not {0}(sys.argv[1]))"
SHORT_BENCHMARK = "--device cuda --rounds 5 --only gpu small compiled"
# The interpreter takes about a second for each variant, and 20 ms for each 2,048 samples.
REHEARSED_CONTRACT = "tests/contract/test_known_answers.py"
REHEARSED_BENCHMARK = "--only gpu gpu-reads small --quick --shrink 65536 --rounds 1"
MOST_WORKERS = 8  # each takes its own share of the GPU's memory


def missing(packages):
    return [name for name in packages if importlib.util.find_spec(name) is None]


def main():
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="lets the CPU play the GPU")
    parser.add_argument("--full", action="store_true", help="adds the contract and more races")
    parser.add_argument("--out", type=Path, default=Path("out"))
    arguments, for_benchmark = parser.parse_known_args()
    if lacking := missing(NEEDED + NEEDED_IN_FULL * arguments.full):
        return f"install {', '.join(lacking)} first"
    for name in (lacking := missing(OPTIONAL)):
        print(f"Without {name}, {OPTIONAL[name]}.")
    paths = filter(None, [str(ROOT), str(ROOT / "backends"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}

    def succeeds(*words, **settings):
        return not subprocess.call([sys.executable, *words], cwd=ROOT, env=environment | settings)

    # Each in a process of its own, so that one that cannot start stops no other.
    probe = PROBE.format("is_installed" if arguments.rehearse else "sees_gpu")
    frameworks = [name for name in ("torch", "jax", "tensorflow") if succeeds("-c", probe, name)]
    if not frameworks:
        return "no framework sees a GPU"
    print("Frameworks:", ", ".join(frameworks), flush=True)

    device, parts, benchmark = "cuda", ["tests/gpu"], SHORT_BENCHMARK
    if arguments.rehearse:
        device, parts, benchmark = "rehearsal", [*parts, REHEARSED_CONTRACT], REHEARSED_BENCHMARK
        environment["TRITON_INTERPRET"] = "1"
    elif arguments.full:
        parts, benchmark = [*parts, "tests/contract"], benchmark.partition(" --only")[0]
    out = arguments.out.resolve()
    tests = ["-m", "pytest", "-q", "-m", "not host_only", f"--junitxml={out / 'tests.xml'}", *parts]
    if "xdist" not in lacking and (workers := min((os.cpu_count() or 1) // 2, MOST_WORKERS)) > 1:
        tests += ["-n", str(workers)]
    benchmark = [*benchmark.split(), "--out", str(out), *for_benchmark, "--framework", *frameworks]
    outcomes = {
        "tests": succeeds(
            *tests, CMCORE_TEST_DEVICE=device, CMCORE_TEST_FRAMEWORKS=",".join(frameworks)
        ),
        "benchmark": succeeds("-m", "benchmarks", *benchmark),
    }
    failed = [step for step, went_well in outcomes.items() if not went_well]
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())

"""The GPU tests, the contract on the GPU, and the GPU benchmark, from a checkout.

It installs nothing. Other arguments go to the benchmark.
"""

import argparse
import os
import subprocess
import sys

from tests.processes import ROOT

PROBE = "import sys; from benchmarks.devices import {0}; sys.exit(not {0}(sys.argv[1]))"
# The interpreter takes about a second for each variant, and 20 ms for each 2,048 samples.
REHEARSED_CONTRACT = "tests/contract/test_known_answers.py"
REHEARSED_BENCHMARK = "--only gpu scores small --quick --shrink 65536 --rounds 1"


def main():
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="lets the CPU play the GPU")
    parser.add_argument("--contract", help="the part of tests/contract to run")
    arguments, for_benchmark = parser.parse_known_args()
    paths = filter(None, [str(ROOT), str(ROOT / "backends"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    def succeeds(*words, **settings):
        return not subprocess.call([sys.executable, *words], cwd=ROOT, env=environment | settings)

    # Each in a process of its own, so that one that cannot start stops no other.
    probe = PROBE.format("is_installed" if arguments.rehearse else "sees_gpu")
    frameworks = [name for name in ("torch", "jax", "tensorflow") if succeeds("-c", probe, name)]
    if not frameworks:
        return "no framework sees a GPU"
    print("Frameworks:", ", ".join(frameworks), flush=True)

    device, contract, benchmark = "cuda", "tests/contract", "--device cuda --rounds 5"
    if arguments.rehearse:
        device, contract, benchmark = "rehearsal", REHEARSED_CONTRACT, REHEARSED_BENCHMARK
        environment["TRITON_INTERPRET"] = "1"
    tests = [
        "-m",
        "pytest",
        "-q",
        "-m",
        "not host_only",
        "tests/gpu",
        arguments.contract or contract,
    ]
    outcomes = {
        "tests": succeeds(
            *tests, CMCORE_TEST_DEVICE=device, CMCORE_TEST_FRAMEWORKS=",".join(frameworks)
        ),
        "benchmark": succeeds(
            "-m", "benchmarks", *benchmark.split(), *for_benchmark, "--framework", *frameworks
        ),
    }
    failed = [step for step, went_well in outcomes.items() if not went_well]
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())

"""The GPU tests and then the GPU benchmark, from a checkout, with nothing to install."""

import os
import subprocess
import sys

from tests.processes import ROOT

STEPS = (
    ("-c", "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch finds no GPU')"),
    ("-m", "pytest", "-q", "-m", "gpu", "tests/gpu"),
    ("-m", "benchmarks", "--device", "cuda", "--rounds", "5", *sys.argv[1:]),
)

if __name__ == "__main__":
    paths = filter(None, [str(ROOT), str(ROOT / "backends"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    for step in STEPS:
        if status := subprocess.call([sys.executable, *step], cwd=ROOT, env=environment):
            sys.exit(status)

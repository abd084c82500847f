"""Times cmcore beside its peers. --size, --classes, --dtype or --distribution pick one batch."""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import json
import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from benchmarks import (
    cluster_coverage,
    columns,
    compiled,
    counting,
    coverage,
    decisions,
    false_alarms,
    gpu,
    many_scores,
    memory,
    neighbours,
    other_jobs,
    output,
    pages,
    score_coverage,
    sizes,
    slices,
    stores,
    tasks,
    whole_jobs,
)
from benchmarks.browser import find_chromium
from benchmarks.data import DISTRIBUTIONS, FRAMEWORKS, Settings
from benchmarks.devices import is_installed, sees_gpu
from benchmarks.harness import Race, run_race
from cmcore_backends.kernels import cpu, triton

SUITES: dict[str, Callable[[Settings], Iterator[Race]]] = {
    "labels": counting.large_batches,
    "masks": counting.masks,
    "small": counting.small_batches,
    "scores": counting.scores,
    "binary": neighbours.two_classes,
    "sweeps": neighbours.sweeps,
    "steps": whole_jobs.steps,
    "logged-steps": whole_jobs.logged_steps,
    "exact-areas": whole_jobs.exact_areas,
    "many-tables": many_scores.many_tables,
    "merging": many_scores.merging,
    "compare-scores": decisions.two_models,
    "slices": slices.slicing,
    "score-files": decisions.score_files,
    "import": whole_jobs.importing,
    "other-labels": neighbours.other_labels,
    "other-scores": neighbours.other_scores,
    "frameworks": counting.other_frameworks,
    "compiled": compiled.compiled_steps,
    "everyone": counting.everyone,
    "multilabel": other_jobs.multilabel,
    "sweep": other_jobs.sweep,
    "groups": other_jobs.groups,
    "boxes": tasks.boxes,
    "box-areas": tasks.box_areas,
    "coco": tasks.coco_figures,
    "spans": tasks.spans,
    "top-k": tasks.top_k,
    "multilabel-sweep": tasks.multilabel_sweep,
    "classwise": other_jobs.classwise,
    "sparse": sizes.sparse,
    "stores": stores.stores,
    "compare": other_jobs.comparison,
    "sklearn": other_jobs.scikit_learn,
    "columns": columns.columns,
    "files": columns.files,
    "refusals": columns.refusals,
    "drop-ins": columns.drop_ins,
    "plot": other_jobs.plot,
    "scaling": counting.scaling,
    "gpu": gpu.headline,
    "gpu-neighbours": gpu.neighbours,
    "gpu-reads": gpu.reads,
    "gpu-skewed": counting.skewed,
}
_SIMULATIONS = {  # which run only when they are named
    "coverage": (coverage.coverage, coverage.coverage_text),
    "score-coverage": (score_coverage.score_coverage, coverage.coverage_text),
    "cluster-coverage": (cluster_coverage.cluster_coverage, coverage.coverage_text),
    "slice-search": (slices.searches, slices.searches_text),
    "false-alarms": (false_alarms.false_alarms, false_alarms.false_alarms_text),
}
_ON_GPU = ("gpu", "small", "compiled", "gpu-reads", "gpu-neighbours", "gpu-skewed")
_BATCH_OPTIONS = ("size", "classes", "dtype", "distribution")
_DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_VERSIONED = {*FRAMEWORKS, "triton", "torchmetrics", "torcheval", "sklearn", "keras", "matplotlib"}
_VERSIONED |= {
    "pandas",
    "polars",
    "pyarrow",
    "duckdb",
    "scipy",
    "pycocotools",
    "seqeval",
    "supervision",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="sizes / 64 and 3 rounds; the targets do not apply")
    add("--shrink", type=_positive, default=64, help="what --quick divides sizes by")
    add(
        "--only",
        nargs="+",
        choices=[*SUITES, "memory", "sizes", "explorer", *_SIMULATIONS],
        help="the suites to run",
    )
    add("--framework", nargs="+", choices=FRAMEWORKS, help="default: all that can use the device")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--size", type=_positive, help="samples in the batch")
    add("--classes", "-K", type=_positive)
    add("--dtype", choices=_DTYPES, help="integers are labels, and floats are scores")
    add("--distribution", choices=DISTRIBUTIONS)
    add("--rounds", type=_positive, help="timed runs of each contender (default 7)")
    add("--out", type=Path, default=Path("out"), help="folder for the JSON and the chart")
    arguments = parser.parse_args()
    for framework in arguments.framework or ():
        if not is_installed(framework):
            parser.error(f"{framework} is not installed")
    if (
        "int" in (arguments.dtype or "")
        and (arguments.classes or 0) > np.iinfo(arguments.dtype).max + 1
    ):
        parser.error(f"{arguments.dtype} cannot hold {arguments.classes} classes")
    return arguments


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def describe_machine(settings: Settings) -> dict[str, Any]:
    packages = importlib.metadata.packages_distributions()
    machine = {
        "processor": platform.machine(),
        "kernel": cpu.KERNEL.describe().removeprefix("CPU: "),
    }
    if (info := Path("/proc/cpuinfo")).exists() and "model name" in info.read_text():
        machine["processor"] = info.read_text().split("model name")[1].split("\n")[0].strip("\t: ")
    if settings.device != "cpu" and settings.has("torch"):
        machine["gpu"] = importlib.import_module("torch").cuda.get_device_name()
    versions = {
        p: importlib.metadata.version(packages[p][0]) for p in sorted(_VERSIONED & {*packages})
    }
    return machine | {"python": platform.python_version()} | versions


def save(results: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "benchmarks.json").write_text(json.dumps(results, indent=1))


def main() -> None:
    arguments = parse_arguments()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    logging.disable(logging.WARNING)
    is_cpu = arguments.device == "cpu"
    can_run = is_installed if is_cpu else sees_gpu
    wanted = arguments.framework or FRAMEWORKS
    frameworks = tuple(filter(can_run, wanted))
    if not frameworks or (arguments.framework and len(frameworks) < len(wanted)):
        sys.exit(f"no GPU is seen by {' or '.join(x for x in wanted if x not in frameworks)}")
    settings = Settings(frameworks, arguments.device, arguments.shrink if arguments.quick else 1)

    suites = dict(SUITES)
    names = arguments.only or (
        [*(n for n in SUITES if "gpu" not in n), "memory", "sizes"] if is_cpu else _ON_GPU
    )
    if is_cpu and not arguments.only and is_installed("playwright") and find_chromium():
        names = [*names, "explorer"]
    if batch := {name: x for name in _BATCH_OPTIONS if (x := getattr(arguments, name))}:
        names, suites["everyone"] = ["everyone"], functools.partial(counting.everyone, **batch)
    rounds = arguments.rounds or (3 if arguments.quick else 7)
    pause = 0 if arguments.quick else 0.02

    read_speed = memory.read_speed(settings)
    results: dict[str, Any] = {"machine": describe_machine(settings), "read_speed": read_speed}
    results |= {"quick": arguments.quick, "rounds": rounds, "races": [], "memory": []}
    print(", ".join(f"{key} {value}" for key, value in results["machine"].items()))
    print(f"Memory read speed: {read_speed / 1e9:.1f} GB/s. Times are medians of {rounds} runs.")
    with tqdm(names, unit="suite", disable=None) as progress:
        for name in progress:
            progress.set_description(name)
            if name in _SIMULATIONS:
                simulate, as_text = _SIMULATIONS[name]
                results[name] = simulate(settings.shrink)
                progress.write(as_text(results[name]))
                continue
            if name == "explorer":
                results["explorer"] = pages.explorer_pages(settings.shrink, rounds)
                progress.write("\n".join(["", *map(pages.page_text, results["explorer"])]))
                progress.write(pages.sweep_page_text(settings.shrink))
                continue
            if name == "sizes":
                results["sizes"] = sizes.footprints(settings)
                progress.write("\n".join(["", *map(sizes.footprint_text, results["sizes"])]))
                continue
            if name == "memory":
                results["memory"] = memory.footprints(settings)
                progress.write("\n".join(["", *map(output.footprint_text, results["memory"])]))
                continue
            for race in suites[name](settings):
                result = run_race(race, rounds, pause, progress.set_postfix_str)
                for ratio in result["ratios"] if arguments.quick else ():
                    ratio["target"] = None
                results["races"].append(result)
                progress.write(output.race_text(result, read_speed))
                save(results, arguments.out)  # so that a run that is cut short leaves them

    if settings.has_triton:
        results["machine"]["triton kernel"] = triton.KERNEL.describe()
        print(results["machine"]["triton kernel"])
    save(results, arguments.out)
    if results["races"]:
        output.save_chart(results["races"], arguments.out / "benchmarks.png")
    print(f"\nThe results are in {arguments.out}")
    if any(race["failures"] for race in results["races"]):
        sys.exit("the Triton kernel failed in some races")


if __name__ == "__main__":
    main()

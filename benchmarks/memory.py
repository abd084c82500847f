"""The machine's memory read speed, and cmcore's use of memory, each use in a fresh process."""

from __future__ import annotations

import importlib
import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings, labels
from benchmarks.harness import Contender
from cmcore._core.threads import thread_limit

READING = "only reading its bytes"


def read_speed(settings: Settings) -> float:
    """Bytes each second: the best of a few maxima over an array far larger than any cache."""
    is_cpu = settings.device == "cpu"
    values = np.ones(2**26 if is_cpu else 2**31, np.int64 if is_cpu else np.float32)
    if is_cpu:
        parts = np.array_split(values, thread_limit())
    else:
        parts = [settings.native(settings.frameworks[0], values)]
    best = float("inf")
    with ThreadPoolExecutor(len(parts)) as pool:
        for _ in range(7):
            start = time.perf_counter()
            assert set(pool.map(_largest, parts)) == {1}
            best = min(best, time.perf_counter() - start)
    return values.nbytes / best


def reading(arrays: Sequence[Any]) -> Contender:
    """Only reads the arrays' bytes, on as many threads as cmcore may use."""
    threads = thread_limit()
    parts = [np.array_split(x.reshape(-1).view(np.uint8), threads) for x in arrays]

    def share(thread: int) -> int:
        return max(int(split[thread].max(initial=0)) for split in parts)

    def start() -> ThreadPoolExecutor:
        pool, barrier = ThreadPoolExecutor(threads), threading.Barrier(threads)
        list(pool.map(lambda _: barrier.wait(), range(threads)))
        return pool

    def run(pool: ThreadPoolExecutor) -> int:
        return max(pool.map(share, range(threads)))

    return Contender(READING, run, max(map(share, range(threads))), set_up=start)


def _largest(x: Any) -> int:
    return int(
        x.max() if hasattr(x, "max") else importlib.import_module("tensorflow").reduce_max(x)
    )


def footprints(settings: Settings) -> list[dict[str, Any]]:
    size, stream = 10**8 // settings.shrink, 5 * 10**9 // settings.shrink
    jobs = [(kernel, classes, size, 1) for kernel in ("auto", "portable") for classes in (10, 1000)]
    found = []
    for kernel, *numbers in [*jobs, ("auto", 2, size // 10, stream // (size // 10))]:
        output = subprocess.check_output(
            [sys.executable, "-m", __name__, *map(str, numbers)],
            env=os.environ | {"CMCORE_KERNEL": kernel},
        )
        found.append(json.loads(output) | {"kernel": kernel})
    return found


def peak_bytes() -> int:
    if sys.platform == "linux":  # there, ru_maxrss starts from the parent's peak
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _footprint(classes: int, size: int, batches: int) -> dict[str, Any]:
    """A stream of several batches puts most labels in one cell, so that it passes 2^32."""
    piece = labels(2**14, classes, "hot" if batches > 1 else "correct")
    preds, targets = (np.resize(x, size) for x in piece)
    cm, before, start = cmcore.ConfusionMatrix(classes), peak_bytes(), time.perf_counter()
    for _ in range(batches):
        cm.update(preds, targets)
    seconds, extra = time.perf_counter() - start, peak_bytes() - before
    assert cm.total == size * batches
    assert cm.tp[0] == batches * np.count_nonzero((preds == 0) & (targets == 0))
    return {
        "labels": cm.total,
        "batches": batches,
        "classes": classes,
        "seconds": seconds,
        "extra_bytes": extra,
    }


if __name__ == "__main__":
    print(json.dumps(_footprint(*map(int, sys.argv[1:]))))

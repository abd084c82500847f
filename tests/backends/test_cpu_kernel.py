import os
import shutil
import subprocess
import sys
import sysconfig
import threading

import numpy as np
import pytest

from cmcore import ConfusionMatrix
from cmcore_backends import cpu_kernel
from tests import oracle, processes
from tests.backends import kernel_cases


@pytest.mark.parametrize("family", kernel_cases.FAMILIES)
def test_kernel_equals_the_portable_path(family):
    kernel_cases.compare_family(family)


def test_kernel_is_clean_under_sanitizers(tmp_path):
    package = tmp_path / "cmcore_backends"
    source = processes.ROOT / "backends/cmcore_backends"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    flags = "-O1 -Wall -Wextra -Werror -fsanitize=address,undefined,float-cast-overflow"
    flags += " -fno-sanitize-recover=all -std=gnu11 -pthread -shared -fPIC"
    include, built = sysconfig.get_path("include"), package / "_cpu.abi3.so"
    sources = sorted(package.glob("csrc/*.c"))
    subprocess.run(["gcc", *flags.split(), "-isystem", include, *sources, "-o", built], check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    output = processes.run(
        *("-m", "tests.backends.kernel_cases"),
        PYTHONPATH=f"{tmp_path}{os.pathsep}{processes.ROOT}",
        PYTHONMALLOC="malloc",
        LD_PRELOAD=runtime,
        ASAN_OPTIONS="detect_leaks=0",
    )
    assert output.strip() == str(built)


def test_eager_tensors_of_every_framework_reach_the_kernel(framework, monkeypatch):
    monkeypatch.delattr("cmcore._counting.Router.count_portably")
    cm = ConfusionMatrix(3)
    cm.update(framework([0, 2]), framework([1, 1]))
    cm.update(framework([[0, 0, 1]], "bfloat16"), framework([1]))
    assert cm.to_numpy()[:, 1].tolist() == [1, 0, 2]


def test_threads_respect_affinity_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 5})
    for setting, limit in (("", 4), ("2", 2), ("3,1", 3), ("64", 4), ("many", 4)):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert cpu_kernel.thread_limit() == limit


def test_threads_survive_a_fork():
    code = """if True:
        import os, numpy as np, cmcore
        labels, cm = np.zeros(2**22, np.int64), cmcore.ConfusionMatrix(2)
        cm.update(labels, labels)
        if os.fork() == 0:
            cm.update(labels, labels)
            print(cm.total, flush=True)
            os._exit(0)
        os.wait()
        print(cm.total)
    """
    assert processes.run("-c", code).split() == [str(2**23), str(2**22)]


def test_other_threads_run_during_a_count():
    labels = np.broadcast_to(np.arange(64, dtype=np.uint8) % 2, (2**20, 64))
    cm, progress = ConfusionMatrix(2), []
    cm.update(labels, labels)
    worker = threading.Thread(target=lambda: progress.append(cm.update(labels, labels)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that only a release of the GIL lets this thread go on
    try:
        worker.start()
        progress.append("meanwhile")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert progress == ["meanwhile", None]


@pytest.mark.parametrize("kernel", ["auto", "portable"])
def test_memory_does_not_grow_with_the_batch(kernel):
    code = """if True:
        import numpy as np, cmcore
        def peak():
            status = dict(line.split(":") for line in open("/proc/self/status"))
            return int(status["VmHWM"].split()[0]) * 1024
        labels, scores = np.ones(10**8, np.int16), np.ones((2**21, 19), np.float16)
        labels[::3] = 0
        before = peak()
        for classes in (10, 1000):
            cmcore.ConfusionMatrix(classes).update(labels, labels)
        cmcore.ConfusionMatrix(19).update(scores, labels[: 2**21])
        print(peak() - before)
    """
    assert int(processes.run("-c", code, CMCORE_KERNEL=kernel)) < 64e6


def test_weighted_sums_repeat_exactly():
    preds, targets = oracle.labels(10**6, 5)
    weights, results = np.random.default_rng(0).random(10**6), set()
    for _ in range(5):
        cm = ConfusionMatrix(5, weighted=True)
        cm.update(preds, targets, weights=weights)
        results.add(cm.to_numpy().tobytes())
    assert len(results) == 1

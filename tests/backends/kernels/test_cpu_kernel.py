import os
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest

from cmcore import ConfusionMatrix
from cmcore_backends.kernels.cpu import launch as cpu_kernel
from tests import needs, oracle, processes
from tests.backends.kernels import kernel_cases
from tests.marks import exhaustive_but_for


@pytest.mark.parametrize("family", kernel_cases.FAMILIES)
def test_kernel_equals_the_portable_path(family):
    kernel_cases.compare_family(family)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The kernel, built with the sanitizers in a copy of its package."""
    package = tmp_path_factory.mktemp("sanitized") / "cmcore_backends"
    source = processes.ROOT / "backends/cmcore_backends"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    flags = "-O1 -Wall -Wextra -Werror -fsanitize=address,undefined,float-cast-overflow"
    flags += " -fno-sanitize-recover=all -std=gnu11 -pthread -shared -fPIC"
    include, built = sysconfig.get_path("include"), package / "kernels/cpu/_cpu.abi3.so"
    sources = sorted(package.glob("kernels/cpu/csrc/*.c"))
    subprocess.run(["gcc", *flags.split(), "-isystem", include, *sources, "-o", built], check=True)
    return built


QUICKER = "float_label two_class threshold text run threaded"


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", exhaustive_but_for([f"{x}_cases" for x in QUICKER.split()], kernel_cases.FAMILIES)
)
@pytest.mark.needs("sanitizers")
def test_kernel_is_clean_under_sanitizers(sanitized, family):
    output = processes.run(
        *("-m", "tests.backends.kernels.kernel_cases", family),
        PYTHONPATH=f"{sanitized.parents[3]}{os.pathsep}{processes.ROOT}",
        PYTHONMALLOC="malloc",
        LD_PRELOAD=needs.sanitizer_runtime(),
        ASAN_OPTIONS="detect_leaks=0",
    )
    assert output.strip() == str(sanitized)


def test_eager_tensors_of_every_framework_reach_the_kernel(framework):
    cm = ConfusionMatrix(3)
    with kernel_cases.only_kernels():
        cm.update(framework([0, 2]), framework([1, 1]))
        cm.update(framework([[0, 0, 1]], "bfloat16"), framework([1]))
    assert cm.to_numpy()[:, 1].tolist() == [1, 0, 2]


@pytest.mark.needs("linux")
def test_threads_respect_affinity_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 5})
    for setting, limit in (("", 4), ("2", 2), ("3,1", 3), ("64", 4), ("many", 4)):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert cpu_kernel.thread_limit() == limit


@pytest.mark.needs("posix")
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


WATCH_THE_GIL = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *with) {
    int (*holds_gil)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    dprintf(1, "%s\\n", holds_gil() ? "held" : "released");
    return ((typeof(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(thread, how, run, with);
}
"""


@pytest.mark.needs("linux")
def test_the_gil_is_released_during_a_count(tmp_path):
    """Asks from inside the count, at the moment when it starts a thread of its own."""
    library = tmp_path / "watch.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, "-ldl"]
    subprocess.run(command, input=WATCH_THE_GIL, text=True, check=True)
    code = """if True:
        import threading, numpy as np, cmcore
        from cmcore_backends.kernels.cpu import launch
        launch.thread_limit = lambda: 2
        labels = np.zeros(2**22, np.int64)
        print("start", flush=True)
        cmcore.ConfusionMatrix(2).update(labels, labels)
        threading.Thread(target=int).start()  # shows that the watch can say both
    """
    output = processes.run("-c", code, LD_PRELOAD=str(library))
    assert output.partition("start")[2].split() == ["released", "held"]


@pytest.mark.parametrize("kernel", ["auto", "portable"])
@pytest.mark.needs("linux")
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

"""Wheels built from the source distribution, used from outside the checkout."""

import os
import pickle
import shutil
import sysconfig
import tarfile
import tomllib
import zipfile

import pytest

from cmcore import ConfusionMatrix
from tests import processes

USE = """if True:
    import sys, cmcore, cmcore_backends
    assert all(package.__file__.startswith(sys.argv[1]) for package in (cmcore, cmcore_backends))
    cm = cmcore.load(sys.argv[2])
    cm.update([5], [5])
    cm.summary()
    cmcore.show_config()
    heavy = {"torch", "jax", "tensorflow", "triton", "keras", "matplotlib", "pandas", "scipy"}
    assert not heavy & set(sys.modules), heavy & set(sys.modules)
    assert "<canvas" in cm.to_html()
    from cmcore_backends.kernels.cpu import launch as cpu_kernel
    print(cpu_kernel.IS_BUILT and cpu_kernel._cpu.__file__.startswith(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaging")
    litter = shutil.ignore_patterns(".*", "*.so", "*.egg-info", "__pycache__", "build", "out")
    shutil.copytree(processes.ROOT, folder / "checkout", ignore=litter)
    processes.run("-m", "build", "--sdist", "--no-isolation", "-o", folder, folder / "checkout")
    [archive] = folder.glob("*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / archive.name.removesuffix(".tar.gz")


def install_and_use(source, folder, **environment):
    source = shutil.copytree(source, folder / "source")
    processes.run("-m", "build", "--wheel", "--no-isolation", "-o", folder, source, **environment)
    [wheel], site = folder.glob("*.whl"), folder / "site"
    processes.run("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    # -S keeps out the checkout's own editable install; the dependencies come through the path.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = ("-S", "-c", USE, site, processes.ROOT / "tests/data/v1-matrix.cmcore")
    [output] = processes.run_together([command], cwd=folder, PYTHONPATH=path)
    assert "Accuracy: 0.500" in output
    return wheel, output


@pytest.mark.slow
def test_wheel_holds_the_kernel(source, tmp_path):
    wheel, output = install_and_use(source, tmp_path)
    assert "CPU: C kernel" in output
    assert output.endswith("True\n")
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        files = archive.namelist()
    assert {name.split("/")[0] for name in files if "-info/" not in name} == {
        "cmcore",
        "cmcore_backends",
        "cmcore_command.py",
    }
    assert "cmcore/py.typed" in files

    (tmp_path / "a.csv").write_text("p,t\na,a\nb,a\n")
    words = ["report", "a.csv", "--pred", "p", "--true", "t"]
    watched = "import atexit, runpy, sys; atexit.register(lambda: print(*sys.modules)); "
    script = watched + "runpy.run_path('site/bin/cmcore', run_name='__main__')"
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    commands = [("-S", "-c", script, *words), ("-S", "-m", "cmcore", *words)]
    by_script, by_module = processes.run_together(commands, cwd=tmp_path, PYTHONPATH=path)
    assert by_module.startswith("Accuracy: 0.500")
    assert by_script.startswith(by_module)
    assert not {"torch", "jax", "tensorflow", "matplotlib"} & set(by_script.split())


def test_install_without_a_compiler(source, tmp_path):
    _, output = install_and_use(source, tmp_path, CC="false")
    assert "portable path (the C kernel was not built" in output


def test_a_framework_is_not_needed_to_unpickle():
    code = """if True:
        import pickle, sys
        cm = pickle.loads(bytes.fromhex(sys.argv[1]))
        print(cm.total, "torch" in sys.modules)
    """
    cm = ConfusionMatrix.from_matrix([[3]], rows="pred", framework="torch")
    assert processes.run("-c", code, pickle.dumps(cm).hex()) == "3 False\n"


def test_the_oldest_versions_that_are_tested_are_the_floors():
    project = tomllib.loads((processes.ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    floors = project["dependencies"] + [x for e in ("jax", "pandas", "sklearn") for x in extras[e]]
    tested = (processes.ROOT / "tests/requirements-oldest.txt").read_text().splitlines()
    assert {floor.replace(">=", "==") for floor in floors} <= set(tested)

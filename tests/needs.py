"""What some tests need beyond Python and a C compiler, as in `@pytest.mark.needs("linux")`.

Without it they are skipped, or with CMCORE_TEST_STRICT=1, as in CI, they fail.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.browser import find_chromium
from benchmarks.devices import is_installed


def has_cjk_font():
    from matplotlib import font_manager

    return any("NotoSansCJK" in path for path in font_manager.findSystemFonts())


def sanitizer_runtime():
    if sys.platform != "linux" or not shutil.which("gcc"):
        return None
    path = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return path if Path(path).is_file() else None


NEEDS = {
    "browser": (find_chromium, "Chromium; on Debian, `make test-tools` fetches it"),
    "fonts": (has_cjk_font, "Noto Sans CJK; on Debian, `make test-tools` fetches it"),
    "sanitizers": (sanitizer_runtime, "Linux and GCC's sanitizers"),
    "linux": (lambda: sys.platform == "linux", "Linux"),
    "posix": (lambda: os.name == "posix", "forks, pipes and file modes, as on Linux or macOS"),
    "triton": (lambda: is_installed("triton"), "Triton, which is built for Linux only"),
}


@functools.cache
def is_there(name):
    return bool(NEEDS[name][0]())


def require(name):
    if not is_there(name):
        stop = pytest.fail if os.environ.get("CMCORE_TEST_STRICT") == "1" else pytest.skip
        stop(f"it needs {NEEDS[name][1]}")

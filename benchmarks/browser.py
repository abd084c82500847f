"""A Chromium for the explorer: the one on the PATH, or the one that `make` put beside Python."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str | None:
    folders = os.pathsep.join([*os.get_exec_path(), str(Path(sys.prefix, "share", "chromium"))])
    return next(filter(None, (shutil.which(name, path=folders) for name in _NAMES)), None)


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    if (path := find_chromium()) is None:
        raise FileNotFoundError(
            "the explorer needs chromium on the PATH; `make test-tools` fetches one"
        )
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=path, args=options) as browser:
            yield browser

"""How large the explorer's file is, and how soon a browser has drawn it."""

from __future__ import annotations

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.browser import chromium
from benchmarks.data import labels

_MOST_BYTES, _MOST_SECONDS = 2e6, 1.0
# From the start of the navigation to the frame after the page's first drawing.
_WHEN_DRAWN = """() => new Promise((done) => requestAnimationFrame(() => setTimeout(() =>
    done(performance.getEntriesByName("drawn").length && performance.now()))))"""


def explorer_pages(shrink: int, rounds: int) -> list[dict[str, Any]]:
    results = []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for classes, samples in ((1000, 50_000 // shrink), (20_000, 1_000_000 // shrink)):
            preds, targets = labels(samples, classes)
            names = [f"class number {number}" for number in range(classes)]
            cm = cmcore.ConfusionMatrix(labels=names, store="sparse", keep_samples=True)
            cm.update(preds, targets, ids=np.char.mod("val/%08d.jpg", np.arange(samples)))
            path, start = Path(folder, "explorer.html"), time.perf_counter()
            cm.to_html(path)
            written, times = time.perf_counter() - start, []
            for _ in range(rounds):
                with browser.new_page() as page:
                    page.goto(path.as_uri())
                    times.append(page.evaluate(_WHEN_DRAWN) / 1000)
            if not all(times):
                raise AssertionError("the explorer did not draw")
            found = {
                "bytes": path.stat().st_size,
                "written": written,
                "drawn": statistics.median(times),
            }
            results.append({"classes": classes, "samples": samples, **found})
    return results


def page_text(page: dict[str, Any]) -> str:
    text = (
        f"explorer of {page['classes']:,} classes and {page['samples']:,} samples: "
        f"{page['bytes'] / 1e6:.2f} MB, written in {page['written']:.2f} s, drawn in "
        f"{page['drawn']:.2f} s"
    )
    if (page["classes"], page["samples"]) != (1000, 50_000):
        return text
    is_met = page["bytes"] < _MOST_BYTES and page["drawn"] < _MOST_SECONDS
    return f"{text} (target 2 MB and 1 s: {'met' if is_met else 'MISSED'})"

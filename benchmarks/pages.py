"""How large the explorer's file is, and how soon a browser has drawn it."""

from __future__ import annotations

import statistics
import tempfile
import time
import tracemalloc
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


# The longest of 20 moves of the pointer, each up to the end of the next frame.
_POINTING = """async () => {
    const canvas = document.querySelector("canvas");
    const box = canvas.getBoundingClientRect();
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    let longest = 0;
    for (let step = -2; step < 20; step++) {
        const [clientX, clientY] = [box.right - 30 - 17 * step, box.bottom - 30 - 11 * step];
        const start = performance.now();
        canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
        await frame();
        longest = step < 0 ? 0 : Math.max(longest, performance.now() - start);
    }
    return longest;
}"""


def explorer_pages(shrink: int, rounds: int) -> list[dict[str, Any]]:
    results = []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for classes, whole in ((1000, 50_000), (20_000, 1_000_000), (20_000, 1_990_000)):
            preds, targets = labels(samples := whole // shrink, classes)
            if whole > 10**6:  # so that nearly each sample has a cell of its own
                preds = np.random.default_rng(0).permutation(preds)
            names = [f"class number {number}" for number in range(classes)]
            cm = cmcore.ConfusionMatrix(labels=names, store="sparse", keep_samples=True)
            cm.update(preds, targets, ids=np.char.mod("val/%08d.jpg", np.arange(samples)))
            path, start = Path(folder, "explorer.html"), time.perf_counter()
            cm.to_html(path)
            written, times, pointing = time.perf_counter() - start, [], []
            for _ in range(rounds):
                with browser.new_page() as page:
                    page.goto(path.as_uri())
                    times.append(page.evaluate(_WHEN_DRAWN) / 1000)
                    pointing.append(page.evaluate(_POINTING) / 1000)
            if not all(times):
                raise AssertionError("the explorer did not draw")
            found = {
                "bytes": path.stat().st_size,
                "written": written,
                "drawn": statistics.median(times),
                "pointing": statistics.median(pointing),
                "cells": cm.to_scipy().nnz,
            }
            results.append({"classes": classes, "samples": samples, **found})
    return results


def page_text(page: dict[str, Any]) -> str:
    text = (
        f"explorer of {page['classes']:,} classes and {page['samples']:,} samples: "
        f"{page['bytes'] / 1e6:.2f} MB, written in {page['written']:.2f} s, drawn in "
        f"{page['drawn']:.2f} s; pointing at its {page['cells']:,} cells takes up to "
        f"{1000 * page['pointing']:.0f} ms (target 50)"
    )
    if (page["classes"], page["samples"]) != (1000, 50_000):
        return text
    is_met = page["bytes"] < _MOST_BYTES and page["drawn"] < _MOST_SECONDS
    return f"{text} (target 2 MB and 1 s: {'met' if is_met else 'MISSED'})"


def sweep_page_text(shrink: int) -> str:
    rng, samples = np.random.default_rng(0), 30_000 // shrink
    targets = rng.random((samples, 80)) < 0.1
    scores, group = 1 / (1 + np.exp(2 - rng.normal(3 * targets))), rng.integers(30, size=samples)
    sweep = cmcore.ThresholdSweep.from_data(
        scores=scores, targets=targets, multilabel=True, group=group
    )
    start = time.perf_counter()
    size, seconds = len(sweep.to_html()), time.perf_counter() - start
    tracemalloc.start()
    sweep.to_html()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        f"explorer of {samples:,} samples of 80 labels in 30 groups: {size / 1e6:.1f} MB, written "
        f"in {seconds:.1f} s with {peak / 1e6:.0f} MB of memory (target 3 s and 300 MB)"
    )

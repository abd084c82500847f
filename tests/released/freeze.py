"""Stores a release's objects and its manual's programs: `python -m tests.released.freeze NAME`.

Run it at the commit that is released. What it wrote then is never written again.
"""

import json
import pickle
import re
import sys
from pathlib import Path

from tests import manual, processes
from tests.released import specimens

SAVE_MODELS = """
import sys, tests.released.specimens as s
s.keras_model().save(sys.argv[1] + ".keras")
s.keras_model_of_each_kind().save(sys.argv[1] + "-kinds.keras")
"""
KERAS_BACKENDS = ("tensorflow", "jax", "torch")


def write_lines(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(x)}" for name, x in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def freeze_objects(folder):
    for name, make in specimens.PICKLES.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(make()))
    reports = {name: x for name, x in specimens.PICKLES["host"]().items() if hasattr(x, "to_csv")}
    shown = {name: specimens.shown(report) for name, report in reports.items()}
    (folder / "reports.json").write_text(json.dumps(shown, indent=1))
    stored = {make.__name__: make("numpy") for make in specimens.ACCUMULATORS}
    stored |= {name.replace(" ", "_"): x for name, x in specimens.once_accepted().items()}
    for name, accumulator in stored.items():
        accumulator.save(folder / f"{name}.cmcore")
    said = {n: [x.state_dict(), specimens.answers(x)] for n, x in stored.items()}
    write_lines(folder / "state_dicts.json", said)
    write_lines(folder / "figures.json", {n: specimens.figures(x) for n, x in stored.items()})
    (folder / "flat_states.pickle").write_bytes(pickle.dumps(specimens.flat_states()))


def freeze_checkpoints(folder):
    import flax.serialization
    import torch

    torch.save(specimens.metric_modules().state_dict(), folder / "checkpoint.pt")
    torch.save(specimens.metric_modules(), folder / "metric_modules.pt")
    states = {make.__name__: make("jax").to_state() for make in specimens.OF_FIXED_SIZE}
    (folder / "flax.msgpack").write_bytes(flax.serialization.to_bytes(states))
    for backend in KERAS_BACKENDS:
        processes.run("-c", SAVE_MODELS, folder / backend, KERAS_BACKEND=backend)


def freeze_programs(folder):
    """Each page's headings and code, without its prose."""
    folder.mkdir()
    for page in manual.PAGES:
        text = manual.page_path(page).read_text("utf-8")
        parts = re.findall(r"^## [^\n]*\n|^```(?:python|sh)\n.*?^```\n", text, re.M | re.S)
        if any(part.startswith("```") for part in parts) and page not in manual.FOR_DEVELOPERS:
            (folder / f"{page}.txt").write_text("".join(parts), "utf-8")


if __name__ == "__main__":
    release = Path(__file__).parent / sys.argv[1]
    release.mkdir()
    freeze_objects(release)
    freeze_checkpoints(release)
    freeze_programs(release / "programs")

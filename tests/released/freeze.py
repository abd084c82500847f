"""Stores a release's interface and objects: `python -m tests.released.freeze NAME`.

Run it at the commit that is released. What it wrote then is never written again.
"""

import json
import pickle
import sys
from pathlib import Path

from tests import processes
from tests.released import interface, specimens

SAVE_MODEL = "import sys, tests.released.specimens as s; s.keras_model().save(sys.argv[1])"
KERAS_BACKENDS = ("tensorflow", "jax", "torch")


def freeze(folder):
    folder.mkdir()
    for name, make in specimens.PICKLES.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(make()))
    reports = {name: x for name, x in specimens.PICKLES["host"]().items() if hasattr(x, "to_csv")}
    shown = {name: specimens.shown(report) for name, report in reports.items()}
    (folder / "reports.json").write_text(json.dumps(shown, indent=1))
    lines = [f"{json.dumps(name)}: {json.dumps(x)}" for name, x in interface.describe().items()]
    (folder / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (folder / "flags.json").write_text(json.dumps(interface.flags(), indent=1))
    stored = {make.__name__: make("numpy") for make in specimens.ACCUMULATORS}
    for name, accumulator in stored.items():
        accumulator.save(folder / f"{name}.cmcore")
    lines = [
        f"{json.dumps(name)}: {json.dumps([x.state_dict(), specimens.answers(x)])}"
        for name, x in stored.items()
    ]
    (folder / "state_dicts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (folder / "flat_states.pickle").write_bytes(pickle.dumps(specimens.flat_states()))
    for backend in KERAS_BACKENDS:
        processes.run("-c", SAVE_MODEL, folder / f"{backend}.keras", KERAS_BACKEND=backend)


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])

"""What each release stored still opens, whole. A release is a folder here."""

import dataclasses
import functools
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import cmcore
from cmcore import functional as F
from tests import processes
from tests.frameworks import FRAMEWORKS
from tests.public_names import public_objects
from tests.released import specimens

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/host.pickle"))
WITH_FILES = [folder for folder in RELEASES if (folder / "state_dicts.json").exists()]
WITH_CHECKPOINTS = [folder for folder in RELEASES if (folder / "checkpoint.pt").exists()]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def said_by(release, file):
    found = json.loads((release / file).read_text())
    for _, said in found.values() if file == "state_dicts.json" else ():
        if said["class"].startswith(("Box", "Span")):  # whose background once had errors too
            said |= {name: without_background(said[name]).tolist() for name in ("fp", "fn")}
    return found


def without_background(errors):
    errors = np.array(errors)
    errors[..., -1] = 0
    return errors


@pytest.mark.parametrize("release", WITH_FILES, ids=lambda folder: folder.name)
def test_released_files_and_state_dicts_open(release, tmp_path):
    for name, (state_dict, said) in said_by(release, "state_dicts.json").items():
        opened = cmcore.load(release / f"{name}.cmcore")
        opened.save(tmp_path / "again.cmcore")
        emptied = getattr(specimens, name, lambda _, x=opened: x.copy())("numpy")
        emptied.reset()
        emptied.load_state_dict(state_dict)
        for counts in (opened, emptied, cmcore.load(tmp_path / "again.cmcore")):
            assert specimens.answers(counts) == said, name
            assert counts == opened, name
            assert (counts + opened).total == 2 * said["total"], name
            whole = counts.state_dict()
            for key in state_dict.keys() - {"version", "options", "by_alphabet"}:
                assert whole[key] == state_dict[key], (name, key)
            if release in WITH_CHECKPOINTS:
                assert specimens.figures(counts) == said_by(release, "figures.json")[name], name


@pytest.mark.parametrize("release", WITH_CHECKPOINTS, ids=lambda folder: folder.name)
def test_released_checkpoints_load_into_todays_program(release):
    import torch

    resumed = specimens.metric_modules()
    resumed.load_state_dict(torch.load(release / "checkpoint.pt"))
    whole = torch.load(release / "metric_modules.pt", weights_only=False)
    said, figures = said_by(release, "state_dicts.json"), said_by(release, "figures.json")
    for name, module in [*resumed.items(), *whole.items()]:
        assert specimens.answers(module.cm) == said[name][1], name
        assert specimens.figures(module.cm) == figures[name], name
        assert module.compute() == whole[name].compute(), name
    module = resumed["default_sweep"]
    module(*map(torch.tensor, specimens.SCORES.values()))
    assert module.cm.total == 12


@pytest.mark.parametrize("release", WITH_CHECKPOINTS, ids=lambda folder: folder.name)
def test_released_flax_checkpoints_load_into_todays_program(release):
    import flax.serialization

    fresh = {make.__name__: make("jax") for make in specimens.OF_FIXED_SIZE}
    like = {name: counts.to_state() for name, counts in fresh.items()}
    restored = flax.serialization.from_bytes(like, (release / "flax.msgpack").read_bytes())
    for name, state in restored.items():
        assert type(fresh[name]).from_state(state) == cmcore.load(release / f"{name}.cmcore"), name


@pytest.mark.parametrize("release", WITH_FILES, ids=lambda folder: folder.name)
def test_released_tree_structures_open(release):
    import jax

    stored = pickle.loads((release / "flat_states.pickle").read_bytes())
    for name, (leaves, structure) in pickle.loads(pickle.dumps(stored)).items():
        fresh = getattr(specimens, name)("jax")
        opened = type(fresh).from_state(structure.unflatten(leaves))
        assert opened == cmcore.load(release / f"{name}.cmcore"), name
        assert structure == jax.tree.structure(opened.to_state()), name


def as_stored(shown):
    """How a table shows NaN is not stored, nor then its columns' widths. NaN itself is text."""
    texts = [re.sub(r"undefined|nan, nan", "-", text) for text in shown[:2]]
    return [re.sub(r"([ -])\1+", r"\1", text) for text in texts] + shown[2:]


def meaning(name, x):
    """All that a user can learn from an object, as values that compare."""
    if isinstance(x, list):
        return [meaning(name, entry) for entry in x]
    if name == "state dict" and "cm" in x:  # a module's, which has since gained the saver's rank
        module = specimens.modules()["module"]
        module.reset()
        module.load_state_dict(x, strict=True)
        return meaning("", module)
    if name.endswith(" state"):
        make = getattr(specimens, name.removesuffix(" state"), specimens.matrix)
        kind = type(make("numpy"))
        return meaning("", kind.from_state(F.merge(x, x)))
    if isinstance(x, cmcore.Outcomes):
        fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
        if x.origin == "matches":
            fields |= {name: without_background(fields[name]) for name in ("fp", "fn")}
        fields["positive"] = fields["positive"] == 0  # the second may be said or not
        if "sparse" in name or "texts" in name:  # whose matrix is opaque
            fields["matrix"] = None if x.origin else round(float(cmcore.metrics.cramers_v(x)), 6)
        values = [
            (type(v), str(np.asarray(v).tolist())) if hasattr(v, "shape") else v
            for v in fields.values()
        ]
        return values, np.asarray(cmcore.metrics.recall(x)).tolist()
    if isinstance(x, cmcore.Report):
        return as_stored(json.loads(json.dumps(specimens.shown(x)), parse_constant=str))
    if isinstance(x, cmcore.BoxSweep):
        return x.thresholds.tolist(), x.outcomes().tp.tolist(), x.outcomes().fp.tolist()
    if isinstance(x, Exception):
        return type(x), x.args
    if isinstance(x, functools.partial):
        return x.func, x.keywords
    if hasattr(x, "cm"):
        return type(x), x.persistent, meaning("", x.cm)
    if hasattr(x, "state_dict"):
        later = ("by_alphabet", "nested")  # which earlier releases did not store
        counted = {key: value for key, value in x.state_dict().items() if key not in later}
        return type(x), type(x.support), counted
    return type(x), x


def assert_same_meaning(stored, fresh, release=None):
    """A stored report says what it said at its release, whatever a new one would."""
    assert stored.keys() <= fresh.keys()
    text = (release / "reports.json").read_text() if release else "{}"
    reports = {name: as_stored(x) for name, x in json.loads(text, parse_constant=str).items()}
    for name, x in stored.items():
        assert meaning(name, x) == reports.get(name, meaning(name, fresh[name])), name


def made_today(name, release):
    return (
        specimens.in_framework(name, release) if name in FRAMEWORKS else specimens.PICKLES[name]()
    )


@pytest.mark.parametrize("name", specimens.PICKLES)
def test_released_pickles_open(release, name):
    fresh = made_today(name, release)
    assert_same_meaning(pickle.loads((release / f"{name}.pickle").read_bytes()), fresh, release)


def test_released_objects_go_on_counting(release, framework):
    stored = pickle.loads((release / f"{framework.name}.pickle").read_bytes())
    batch = {name: framework(x) for name, x in specimens.MATRIX_BATCH.items()}
    stored["matrix"].update(**batch)
    state = F.update(stored["matrix state"], **batch)
    twice = [[2, 4, 0], [0, 0, 2], [0, 0, 2]]
    assert stored["matrix"].to_numpy().tolist() == twice
    assert cmcore.ConfusionMatrix.from_state(state).to_numpy().tolist() == twice


@pytest.mark.parametrize("name", ["numpy", "host"])
def test_released_pickles_open_before_cmcore_is_imported(release, name):
    code = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    assert int(processes.run("-c", code, release / f"{name}.pickle")) >= 7


class Witness(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.named = set()

    def find_class(self, module, name):
        self.named.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("name", specimens.PICKLES)
def test_new_pickles_name_public_paths_only(release, name):
    public, fresh = dict(public_objects()), made_today(name, release)
    for objects in (fresh, pickle.loads((release / f"{name}.pickle").read_bytes())):
        witness = Witness(pickle.dumps(objects))
        assert_same_meaning(witness.load(), fresh, None if objects is fresh else release)
        ours = {path for path in witness.named if path.startswith("cmcore")}
        assert ours
        assert ours <= public.keys()

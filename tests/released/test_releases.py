"""Programs and stored objects of each release keep working. A release is a folder here."""

import dataclasses
import functools
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import cmcore
from cmcore import functional as F
from tests import processes
from tests.released import interface, specimens

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))
WITH_FILES = [folder for folder in RELEASES if (folder / "state_dicts.json").exists()]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def unlisted(released):
    """Metrics that boxes and spans once listed, which still raise as they did."""
    found = {}
    for make in (specimens.boxes, specimens.spans):
        counts = make("numpy")
        for path, parameters in released.items():
            owner, _, name = path.rpartition(".")
            if owner == f"cmcore.{type(counts).__name__}" and name not in dir(counts):
                with pytest.raises(ValueError, match=f"^{name} needs true negatives"):
                    getattr(counts, name)()
                found[path] = parameters
    return found


def test_released_calls_are_still_valid(release):
    released = json.loads((release / "interface.json").read_text())
    assert list(interface.breaks(released, interface.describe() | unlisted(released))) == []


@pytest.mark.parametrize("release", WITH_FILES, ids=lambda folder: folder.name)
def test_released_flags_are_still_valid(release):
    flags = interface.flags()
    for name, (values, default, choices) in json.loads(
        (release / "flags.json").read_text()
    ).items():
        assert flags[name][:2] == [values, default], name
        assert flags[name][2] is None or set(choices) <= set(flags[name][2]), name


@pytest.mark.parametrize("release", WITH_FILES, ids=lambda folder: folder.name)
def test_released_files_and_state_dicts_open(release):
    for name, (state_dict, said) in json.loads((release / "state_dicts.json").read_text()).items():
        fresh, emptied = (getattr(specimens, name)("numpy") for _ in range(2))
        emptied.reset()
        emptied.load_state_dict(state_dict)
        for opened in (cmcore.load(release / f"{name}.cmcore"), emptied):
            assert specimens.answers(opened) == said, name
            assert opened == fresh, name
            assert opened.state_dict() == state_dict, name  # so that release still opens it too
            assert (opened + fresh).total == 2 * said["total"], name


@pytest.mark.parametrize("release", WITH_FILES, ids=lambda folder: folder.name)
def test_released_tree_structures_open(release):
    import jax

    stored = pickle.loads((release / "flat_states.pickle").read_bytes())
    for name, (leaves, structure) in pickle.loads(pickle.dumps(stored)).items():
        fresh = getattr(specimens, name)("jax")
        assert structure == jax.tree.structure(fresh.to_state())
        assert type(fresh).from_state(structure.unflatten(leaves)) == fresh


def signature(function):
    return {"f": interface._parameters(function)}


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda a, *, c=2: None, "b is gone"),
        (lambda b, a, *, c=2: None, "a moved"),
        (lambda a, *, b=1, c=2: None, "b moved"),
        (lambda a, /, b=1, *, c=2: None, "a cannot be named"),
        (lambda a, b=1, *, c=3: None, "the default of c changed"),
        (lambda a, b=1, *, c=2, d: None, "d is new and required"),
    ],
)
def test_breaks_are_found(changed, fault):
    released = signature(lambda a, b=1, *, c=2: None)
    assert f"f: {fault}" in interface.breaks(released, signature(changed))
    assert not list(interface.breaks(released, signature(lambda a, b=1, c=2, *, d=0: None)))
    assert list(interface.breaks(released, {})) == ["f is gone"]


def meaning(name, x):
    """All that a user can learn from an object, as values that compare."""
    if isinstance(x, list):
        return [meaning(name, entry) for entry in x]
    if name == "state dict" and "cm" in x:  # a module's, which has since gained the saver's rank
        module = specimens.modules()["module"]
        module.reset()
        module.load_state_dict(x, strict=True)
        return x["cm"], meaning("", module)
    if name.endswith(" state"):
        make = getattr(specimens, name.removesuffix(" state"), specimens.matrix)
        kind = type(make("numpy"))
        return meaning("", kind.from_state(F.merge(x, x)))
    if isinstance(x, cmcore.Outcomes):
        fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
        if "sparse" in name or "texts" in name:  # whose matrix is opaque
            fields["matrix"] = None if x.origin else round(float(cmcore.metrics.cramers_v(x)), 6)
        values = [
            (type(v), str(np.asarray(v).tolist())) if hasattr(v, "shape") else v
            for v in fields.values()
        ]
        return values, np.asarray(cmcore.metrics.recall(x)).tolist()
    if isinstance(x, cmcore.Report):
        return json.loads(json.dumps(specimens.shown(x)), parse_constant=str)  # NaN equals nothing
    if isinstance(x, Exception):
        return type(x), x.args
    if isinstance(x, functools.partial):
        return x.func, x.keywords
    if hasattr(x, "cm"):
        return type(x), x.persistent, meaning("", x.cm)
    if hasattr(x, "state_dict"):
        return type(x), type(x.support), x.state_dict()
    return type(x), x


def assert_same_meaning(stored, fresh, release=None):
    """A stored report says what it said at its release, whatever a new one would."""
    assert stored.keys() <= fresh.keys()
    text = (release / "reports.json").read_text() if release else "{}"
    reports = json.loads(text, parse_constant=str)
    for name, x in stored.items():
        assert meaning(name, x) == reports.get(name, meaning(name, fresh[name])), name


@pytest.mark.parametrize("name", specimens.PICKLES)
def test_released_pickles_open(release, name):
    fresh = specimens.PICKLES[name]()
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
    public, fresh = dict(interface.public_objects()), specimens.PICKLES[name]()
    for objects in (fresh, pickle.loads((release / f"{name}.pickle").read_bytes())):
        witness = Witness(pickle.dumps(objects))
        assert_same_meaning(witness.load(), fresh, None if objects is fresh else release)
        ours = {path for path in witness.named if path.startswith("cmcore")}
        assert ours
        assert ours <= public.keys()

import io
import json
import math
import pickle
import zipfile

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, FormatError, MultilabelConfusionMatrix, ThresholdSweep
from cmcore import functional as F
from tests import processes

DATA = processes.ROOT / "tests/data"
# name: (how to make it, a batch). tests/data holds each after one update, in format version 1.
KINDS = {
    "matrix": (
        lambda: ConfusionMatrix(
            labels={-1: "猫", 5: "=1+1"}, rows="true", ignore_index=[9, math.nan], on_invalid="skip"
        ),
        {"preds": [-1, 5, 5, 5, 0], "targets": [-1, -1, -1, 9, 5]},
    ),
    "groups": (
        lambda: ConfusionMatrix(2, groups=["n", "s"], threshold=0.5, weighted=True),
        {"preds": [0.1, 0.7], "targets": [1, 1], "group": [0, 1], "weights": [0.5, 2.0]},
    ),
    "classwise": (
        lambda: ConfusionMatrix(3, store="classwise", one_hot=True, class_axis=-1),
        {"preds": [0, 2], "targets": [[1, 0, 0], [0, 1, 0]]},
    ),
    "multilabel": (
        lambda: MultilabelConfusionMatrix(labels=["a", "b"], threshold=[0.3, 0.6]),
        {"preds": [[0.5, 0.5]], "targets": [[1, 1]]},
    ),
    "sweep": (lambda: ThresholdSweep(5), {"preds": [0.1, 0.6], "targets": [0, 1]}),
    "sweep-classes": (
        lambda: ThresholdSweep([0.3], 3),
        {"preds": [[0.1, 0.6, 0.3]], "targets": [2]},
    ),
}


def counted(name):
    make, batch = KINDS[name]
    accumulator = make()
    accumulator.update(**batch)
    return accumulator


def assert_same(a, b):
    assert (type(a), a._spec, a.ignored, a.invalid) == (type(b), b._spec, b.ignored, b.invalid)
    assert a == b


@pytest.mark.parametrize("name", KINDS)
def test_version_1_files_open(name):
    assert_same(cmcore.load(DATA / f"v1-{name}.cmcore"), counted(name))


def test_version_1_pickles_and_state_dicts_open():
    stored = pickle.loads((DATA / "v1.pickle").read_bytes())
    for name, (make, _) in KINDS.items():
        accumulator, state_dict = stored[name]
        (restored := make()).load_state_dict(state_dict)
        assert_same(accumulator, counted(name))
        assert_same(restored, counted(name))


@pytest.mark.parametrize("name", KINDS)
def test_save_in_one_framework_and_go_on_in_another(tmp_path, framework, name):
    counted(name).to("jax").save(tmp_path / "counts")
    loaded = cmcore.load(str(tmp_path / "counts"))
    assert_same(loaded, counted(name))
    framework.update(loaded, **KINDS[name][1])
    assert_same(loaded, counted(name) + counted(name))
    assert framework.owns(loaded.tp)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.torch
def test_pickle_and_state_dict(framework, name):
    import torch

    original = counted(name).to(framework.name)
    assert_same(pickle.loads(pickle.dumps(original)), original)
    checkpoint = io.BytesIO()
    torch.save(json.loads(json.dumps(original.state_dict(), allow_nan=False)), checkpoint)
    checkpoint.seek(0)
    restored = (original + original).to(framework.name)
    restored.load_state_dict(torch.load(checkpoint, weights_only=True))
    assert_same(restored, original)


def test_state_dict_of_other_classes_is_refused(pets):
    with pytest.raises(ValueError, match="different classes"):
        pets.load_state_dict(ConfusionMatrix(3).state_dict())
    with pytest.raises(FormatError, match="damaged"):
        pets.load_state_dict(pets.state_dict() | {"counts": [1]})
    assert pets.total == 66


def test_pending_invalid_samples_are_stored(tmp_path):
    import jax

    state = jax.jit(F.update)(F.empty(3, framework="jax"), np.int32([0]), np.int32([255]))
    ConfusionMatrix.from_state(state).save(tmp_path / "counts")
    with pytest.raises(cmcore.InvalidLabelError, match="such as 255"):
        cmcore.load(tmp_path / "counts").accuracy()


def test_the_documented_format_reads_with_the_standard_library(tmp_path):
    ConfusionMatrix.from_matrix([[1, 2**62], [3, 4]], rows="true").save(tmp_path / "counts")
    with zipfile.ZipFile(tmp_path / "counts") as archive:
        header, counts = json.loads(archive.read("header.json")), archive.read("counts.bin")
    assert (header["format"], header["version"], header["options"]["rows"]) == ("cmcore", 4, "true")
    assert np.frombuffer(counts, "<i8").tolist() == [1, 3, 2**62, 4, 0, 0, 0, 0, 0, 0]


def test_failed_save_keeps_the_old_file(tmp_path, pets, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    pets.save(tmp_path / "counts")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        (pets + pets).save(tmp_path / "counts")
    assert [path.name for path in tmp_path.iterdir()] == ["counts"]
    assert cmcore.load(tmp_path / "counts") == pets


def rewritten(header=None, options=None, counts=None):
    with zipfile.ZipFile(DATA / "v1-classwise.cmcore") as archive:
        old = json.loads(archive.read("header.json"))
        counts = archive.read("counts.bin") if counts is None else counts
    old["options"] |= options or {}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(old | (header or {})))
        archive.writestr("counts.bin", counts)
    return buffer.getvalue()


def foreign_archive():
    np.savez(buffer := io.BytesIO(), counts=np.eye(2))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "empty"),
        (lambda: pickle.dumps([1, 2, 3]), "not a cmcore file"),
        (foreign_archive, "not a cmcore file"),
        (lambda: rewritten()[:-30], "cut off"),
        (lambda: rewritten({"version": 5}), "version 5.*upgrade"),
        (lambda: rewritten({"format": "other"}), "not counts that cmcore stored"),
        (lambda: rewritten(options={"num_classes": 10**12}), "limit"),
        (lambda: rewritten(options={"num_classes": 10**8}), "options call for"),
        (lambda: rewritten(options={"kind": "tree"}), "cannot be used"),
        (lambda: rewritten(counts=bytes(10**7)), "10,000,000 bytes"),
        (lambda: rewritten(counts=b"\x7f" * 120), "add up to more"),
        (lambda: rewritten(counts=b"\xff" * 120), "negative"),
    ],
)
def test_bad_files(tmp_path, make, message):
    (tmp_path / "counts").write_bytes(make())
    with pytest.raises(FormatError, match=message):
        cmcore.load(tmp_path / "counts")


def test_no_cut_or_changed_byte_gives_other_counts(tmp_path):
    whole, path = (DATA / "v1-matrix.cmcore").read_bytes(), tmp_path / "counts"
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(FormatError):
            cmcore.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x8D]) + whole[place + 1 :])
        try:
            loaded = cmcore.load(path)
        except FormatError:
            continue
        assert_same(loaded, counted("matrix"))


def test_a_class_loads_only_its_own_kind(tmp_path):
    counted("sweep").save(tmp_path / "counts")
    assert ThresholdSweep.load(tmp_path / "counts") == counted("sweep")
    with pytest.raises(TypeError, match="holds sweep counts, not a ConfusionMatrix"):
        ConfusionMatrix.load(tmp_path / "counts")

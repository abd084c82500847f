"""Sparse cells and samples in files. The fixtures in tests/data are never written again."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, FormatError
from tests.processes import ROOT


def sparse():
    cm = ConfusionMatrix(10**6, groups=["x", "y"], store="sparse", weighted=True, ignore_index=-1)
    cm.update([5, 999_999, 0], [5, 7, -1], weights=[0.5, 2, 1], group=["x", "y", "y"])
    return cm


def with_samples():
    cm = ConfusionMatrix(labels=["a", "b"], keep_samples=True, catch_all="?", positive="a")
    cm.update([[0.25, 0.75], [np.inf, 0.0]], ["b", "b"], ids=["é", ""])
    cm.update(["c"], ["a"], ids=["third"])
    return cm


@pytest.mark.parametrize("make", [sparse, with_samples])
def test_fixtures_open_whole(make):
    loaded = cmcore.load(ROOT / f"tests/data/v2-{make.__name__}.cmcore")
    state = json.loads(json.dumps(make().state_dict(), allow_nan=False))
    assert loaded.state_dict() == state | {"nested": 2}  # unknown, since it was not stored then
    loaded.reset()
    loaded.load_state_dict(state)
    assert loaded.state_dict() == state


@pytest.mark.parametrize(
    ("make", "changes"),
    [
        (sparse, {"cell_codes": [9, 3]}),
        (sparse, {"cell_codes": [0, 2 * 10**12]}),
        (sparse, {"cell_codes": [0.5, 3]}),
        (sparse, {"cell_counts": [1, -1]}),
        (sparse, {"cells": 2**40}),
        (sparse, {"version": 1}),
        (with_samples, {"sample_codes": [0, 0, 9]}),
        (with_samples, {"sample_ids": [1, 2, 7]}),
        (with_samples, {"seen": 1}),
        (with_samples, {"sample_scores": None}),
        (with_samples, {"version": 10**5000}),
    ],
    ids=lambda x: str(list(x)) if isinstance(x, dict) else None,
)
def test_damage_is_refused(make, changes):
    with pytest.raises(FormatError):
        make().load_state_dict(make().state_dict() | changes)


@pytest.mark.parametrize("make", [sparse, with_samples, lambda: ConfusionMatrix(3)])
def test_any_damaged_byte_of_a_pickle_is_a_format_error_or_harmless(make):
    cm = make()
    good, refused = cm.__getstate__()["file"], 0
    whole = pickle.dumps(cm)
    for place in range(0, len(good), 3):
        damaged = good[:place] + bytes([good[place] ^ 0xFF]) + good[place + 1 :]
        try:
            assert pickle.loads(whole.replace(good, damaged)).state_dict() == cm.state_dict()
        except FormatError:
            refused += 1
    assert refused > len(good) // 6


def test_a_number_of_5000_digits(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", f'{{"format": "cmcore", "version": {"9" * 5000}}}')
    (tmp_path / "a.cmcore").write_bytes(buffer.getvalue())
    with pytest.raises(FormatError):
        cmcore.load(tmp_path / "a.cmcore")

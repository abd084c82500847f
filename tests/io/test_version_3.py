"""Groups, sparse cells and samples of every kind. The fixtures are never written again."""

import json

import pytest

import cmcore
from cmcore import FormatError, MultilabelConfusionMatrix, ThresholdSweep
from tests.processes import ROOT


def tags():
    cm = MultilabelConfusionMatrix(labels=["a", "b"], groups="auto", keep_samples=True)
    cm.update([[1, 0], [1, 1]], [[1, 1], [0, 1]], group=["y", "x"], ids=["é", ""])
    return cm


def sweep():
    cm = ThresholdSweep([0.25, 0.5], 3, groups=2, store="sparse", keep_samples=True)
    cm.update([[0.125, 0.5, 0.375]], [2], group=1, ids=[7])
    return cm


def boxes():
    truth = {"boxes": [[0, 0, 9, 8]], "labels": ["cat"]}
    found = {"boxes": [[20, 0, 29, 9]], "labels": ["cat"], "scores": [0.5]}
    return cmcore.BoxConfusionMatrix.from_data(preds=[found], targets=[truth], ids=["a.jpg"])


@pytest.mark.parametrize("make", [tags, sweep, boxes])
def test_fixtures_open_whole(make):
    loaded = cmcore.load(ROOT / f"tests/data/v3-{make.__name__}.cmcore")
    state = json.loads(json.dumps(make().state_dict(), allow_nan=False))
    whole = loaded.state_dict()
    assert whole | {"options": None} == state | {"options": None, "nested": 2}  # unknown
    assert loaded == make()
    loaded.reset()
    loaded.load_state_dict(json.loads(json.dumps(whole)))
    assert loaded.state_dict() == whole


@pytest.mark.parametrize(
    "changes", [{"sample_groups": [0, 2]}, {"sample_cells": [3, 1, 2, 4]}, {"sample_cells": [3]}]
)
def test_damage_is_refused(changes):
    with pytest.raises(FormatError):
        tags().load_state_dict(tags().state_dict() | changes)

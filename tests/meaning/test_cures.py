"""Each cure that an error names gives the right figure."""

import math

import numpy as np
import pandas as pd
import pytest

import cmcore
from cmcore import ConfusionMatrix as CM

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FD, EYE, TRUTH = CM.from_data, np.eye(2), np.array([0, 1, 1])
CHANCES = np.array([0.2, 0.7, 0.9])
MANY = np.arange(3000)
SQUARE = np.eye(2)[np.ones((2, 2), int)]


def right(preds, targets, make=CM, batch=(), **options):
    """How many samples are right, if the classes are given."""
    cm = make(**({} if "labels" in options else {"num_classes": 2}) | options)
    cm.update(preds, targets, **dict(batch))
    return cm.tp.sum()


def found(preds, targets, **options):
    return FD(preds=preds, targets=targets, **options).tp.sum()


def boxes(preds, targets, **options):
    sides = (
        [{"boxes": [box], "labels": [label], "scores": [1]}] for box, label in (preds, targets)
    )
    return right(*sides, cmcore.BoxConfusionMatrix, **options)


def spans(preds, targets, **options):
    return right([preds], [targets], cmcore.SpanConfusionMatrix, labels=["PER"], **options)


# (the cure's words, how to count, preds, targets, options, what the cure changes, right samples)
CURES = [
    ("ignore_index=255", right, [0, 1, 0], [0, 1, 255], {}, {"ignore_index": 255}, 2),
    ('on_invalid="skip"', right, [0, 1, 0], [0, 1, 7], {}, {"on_invalid": "skip"}, 2),
    ("add it to num_classes", right, [0, 1, 0], [0, 1, 2], {}, {"num_classes": 3}, 2),
    ("ignore_index=float('nan')", right, [0, 1], [0, None], {}, {"ignore_index": math.nan}, 1),
    ("labels=[0, 255]", right, TRUTH * 255, TRUTH * 255, {}, {"labels": [0, 255]}, 3),
    ("labels=[-1, 1]", right, EYE[TRUTH], TRUTH * 2 - 1, {}, {"labels": [-1, 1]}, 3),
    ("targets == 255", right, TRUTH, TRUTH * 255, {}, {"targets": TRUTH * 255 == 255}, 3),
    ("labels=[1, 2]", right, TRUTH + 1, TRUTH + 1, {}, {"labels": [1, 2]}, 3),
    ("add 1", right, TRUTH, TRUTH + 1, {"labels": [1, 2, 3]}, {"preds": TRUTH + 1}, 3),
    ("pass the scores", right, TRUTH, TRUTH + 1, {"labels": [1, 2]}, {"preds": EYE[TRUTH]}, 3),
    (
        "num_classes=2",
        right,
        CHANCES - 0.5,
        TRUTH,
        {"num_classes": 1, "threshold": 0},
        {"num_classes": 2},
        3,
    ),
    ("threshold=0.5", right, CHANCES, TRUTH, {}, {"threshold": 0.5}, 3),
    ("preds[:, 1]", right, EYE[TRUTH], TRUTH, {"threshold": 0.5}, {"preds": EYE[TRUTH][:, 1]}, 3),
    ("one_hot=True", right, EYE[TRUTH] * 0.9, EYE[TRUTH], {}, {"one_hot": True}, 3),
    ("labels=[...]", right, ["a"], ["a"], {}, {"labels": ["a", "b"]}, 1),
    ('catch_all="other"', right, [0, 5], [0, 1], {}, {"catch_all": "other"}, 1),
    ("class_axis", right, EYE[TRUTH].astype(int), TRUTH, {}, {"class_axis": 1}, 3),
    ("class_axis=-1", right, SQUARE, np.ones((2, 2)), {}, {"class_axis": -1}, 4),
    ("weighted=True", right, [1], [1], {"batch": {"weights": [2]}}, {"weighted": True}, 2),
    ("groups=", right, [1], [1], {"batch": {"group": [0]}}, {"groups": 1}, 1),
    ("keep_samples=True", right, [1], [1], {"batch": {"ids": [7]}}, {"keep_samples": True}, 1),
    ('store="sparse"', right, [1], [1], {"num_classes": 10**5}, {"store": "sparse"}, 1),
    ("threshold=0.5", found, CHANCES, TRUTH, {}, {"threshold": 0.5}, 3),
    ("threshold=0.5", found, MANY / 3000, MANY >= 1500, {}, {"threshold": 0.5}, 3000),
    ("labels=[...]", found, MANY, MANY, {}, {"labels": MANY}, 3000),
    (
        'catch_all="other"',
        found,
        np.where(MANY % 2, MANY, 0).astype(str),
        ["0"] * 3000,
        {},
        {"catch_all": "other"},
        1500,
    ),
    ("which name each number", found, [0, 1], ["b", "a"], {}, {"labels": ["b", "a"]}, 2),
    ("order of the columns", found, np.eye(3)[:2], ["a", "b"], {}, {"labels": list("abc")}, 2),
    ("name both", found, [0.9], ["ill"], {"threshold": 0.5}, {"labels": ["well", "ill"]}, 1),
    (
        'box_format="xywh"',
        boxes,
        ([9, 9, 2, 2], 0),
        ([9, 9, 2, 2], 0),
        {},
        {"box_format": "xywh"},
        1,
    ),
    (
        "labels={value: name",
        boxes,
        ([0, 0, 2, 2], 7),
        ([0, 0, 2, 2], 7),
        {},
        {"labels": {7: "a"}},
        1,
    ),
    (
        "add 1",
        boxes,
        ([0, 0, 2, 2], 0),
        ([0, 0, 2, 2], 1),
        {"labels": [1]},
        {"preds": ([0, 0, 2, 2], 1)},
        1,
    ),
    ("tags=id2label", spans, [1], [1], {}, {"tags": ["O", "B-PER"]}, 1),
    (
        "ignore_index='[PAD]'",
        spans,
        ["B-PER", "O"],
        ["B-PER", "[PAD]"],
        {},
        {"ignore_index": "[PAD]"},
        1,
    ),
]


@pytest.mark.parametrize("case", CURES, ids=lambda case: case[0])
def test_cure(case):
    words, count, preds, targets, options, cure, expected = case
    given = {"preds": preds, "targets": targets} | options
    with pytest.raises((ValueError, TypeError)) as caught:
        count(**given)
    assert words in str(caught.value)
    assert count(**given | cure) == expected


@pytest.mark.parametrize("targets", [[0, 255], [-1, 1]])
def test_no_advice_drops_a_class(targets):
    with pytest.raises(cmcore.InvalidLabelError, match="those are the classes") as caught:
        right([0, 1], targets)
    assert not any(word in str(caught.value) for word in ("ignore_index", "skip"))


def test_cures_for_figures():
    table = pd.crosstab(pd.Series(TRUTH, name="truth"), pd.Series([0, 0, 1], name="guess"))
    with pytest.raises(ValueError, match="give rows='true'"):
        CM.from_matrix(table, rows="pred")
    assert CM.from_matrix(table, rows="true").recall().tolist() == [1, 0.5]
    three = FD(preds=[0, 1, 2, 2], targets=[0, 1, 2, 1])
    with pytest.raises(ValueError, match="one_vs_rest"):
        three.diagnostic_report()
    assert three.one_vs_rest(1).diagnostic_report().to_dict()["sensitivity"] == 0.5
    with pytest.raises(ValueError, match='method="bootstrap"'):
        three.interval("f1", method="wilson")
    low, high = three.interval("f1", method="bootstrap")
    assert (low < three.f1()).all()
    assert (three.f1() <= high).all()

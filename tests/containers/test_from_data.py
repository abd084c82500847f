"""Finding classes and groups, and lining counts up by label."""

import decimal
import enum
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix
from tests import oracle

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def found(preds, targets, **options):
    return ConfusionMatrix.from_data(preds=preds, targets=targets, **options)


@pytest.mark.parametrize("size", [300, 9000])
@pytest.mark.parametrize(
    "values", [["b", "a", "C"], [7, -1, 3], [2**40, 0, 1], [0.5, 3.0, 1.0], [2.0, 0.0, 1.0]]
)
@pytest.mark.parametrize("column", [np.array, pl.Series, pd.Categorical])
def test_classes_and_groups_are_the_sorted_union(column, values, size):
    preds, targets = (np.array(values)[x] for x in oracle.labels(size, 3))
    sites = np.array(["y", "x"])[np.arange(size) % 2]
    cm = found(column(preds), column(targets), group=column(sites))
    assert (cm.labels, cm.groups) == (sorted(values), ["x", "y"])
    expected = oracle.count(preds, targets, sorted(values), mask=sites == "x")[0]
    assert cm.group("x").to_numpy().tolist() == expected


@pytest.mark.parametrize("size", [2, 9000])
def test_counts_live_where_the_tensors_do(framework, size):
    labels = framework(np.arange(size) % 2 * 5)
    cm = found(labels, labels)
    assert (cm.labels, cm.total, framework.owns(cm.matrix)) == ([0, 5], size, True)


class Level(enum.Enum):
    low, mid, high = "l", "m", "h"


@pytest.mark.parametrize(
    "column",
    [
        lambda x: pd.Categorical(x, ["low", "mid", "high"], ordered=True),
        lambda x: pl.Series(x, dtype=pl.Enum(["low", "mid", "high"])),
        lambda x: [Level[name] for name in x],
    ],
)
def test_an_order_is_kept(column):
    cm = found(column(["high", "low"]), column(["low", "low"]))
    assert (cm.labels, cm.to_numpy()[2, 0]) == (["low", "mid", "high"], 1)


def test_digits_and_numbers_are_one_class():
    assert found(["1", "2"], [1, 2]).labels == [1, 2]
    cm = found(["1", "2", "unsure"], [1, 2, 2])
    assert (cm.labels, cm.tp.tolist()) == (["1", "2", "unsure"], [1, 1, 0])
    with pytest.raises(ValueError, match="numbers and the other names"):
        found([0, 1], ["cat", "dog"])


def test_scores_declare_their_classes():
    scores = np.eye(3)[[2, 0]]
    assert found(scores, [2, 0]).labels == [0, 1, 2]
    assert found(pd.DataFrame(scores, columns=["p_z", "p_y", "p_x"]), ["x", "z"]).tp.tolist() == [
        1,
        0,
        1,
    ]
    assert found(np.eye(2), ["b", "a"]).accuracy() == 0
    assert found(scores, scores, one_hot=True).tp.tolist() == [1, 0, 1]
    assert found([0.9, 0.2], ["ham", "spam"], threshold=0.5, positive="ham").accuracy() == 1
    assert found([0.9], [1], threshold=0.5).labels == [0, 1]
    assert found([np.eye(3)[:2], np.eye(3)[2:]], [[0, 1], [2]]).accuracy() == 1
    with pytest.raises(ValueError, match="3 columns and targets has 2"):
        found(scores, ["a", "b"])


@pytest.mark.parametrize("times", [1, 3000])
def test_what_is_left_out_makes_no_class(times):
    cm = found([0, -100, 1] * times, [0, -100, 1] * times, ignore_index=-100)
    assert (cm.labels, cm.ignored) == ([0, 1], times)
    assert found(["a", "?"] * times, ["a", None] * times, ignore_index=math.nan).labels == ["a"]
    assert found([0, 9] * times, [0, 8] * times, mask=[True, False] * times).labels == [0]
    stray = found(["a", "I think b", None] * times, ["a", "b", "b"] * times, catch_all="other")
    assert (stray.labels, stray.coverage()) == (["a", "b", "other"], pytest.approx(1 / 3))
    with pytest.raises(InvalidLabelError, match=f"{times:,} invalid target"):
        found(["a", "a"] * times, ["a", None] * times)


@pytest.mark.parametrize("store", ["dense", "classwise"])
def test_rows_with_counts(store):
    counts = [decimal.Decimal(2**53 + 1), 3, 0, 7]
    cm = found(
        ["a", "b", "c", "a"], ["a", "a", "a", "-"], counts=counts, ignore_index="-", store=store
    )
    assert (cm.labels, cm.tp[0], cm.fn[0], cm.ignored) == (["a", "b", "c"], 2**53 + 1, 3, 7)
    assert cm.interval("accuracy")[0] < 1
    for bad, message in (
        ([1.5], "whole numbers"),
        ([-1], "whole"),
        ([None], "whole"),
        ([1, 1], "do not fit"),
    ):
        with pytest.raises(ValueError, match=message):
            found([0], [0], counts=bad)
    with pytest.raises(OverflowError):
        found([0, 0], [0, 0], counts=[2**62] * 2)


def test_two_spellings_are_not_merged():
    sides = ["Positive ", "no"], ["positive", "no"]
    with pytest.raises(ValueError, match="'Positive ' and 'positive'"):
        found(*sides)
    assert found(*sides, labels=["Positive ", "positive", "no"]).num_classes == 3


@pytest.mark.parametrize(
    ("preds", "message"),
    [
        (np.linspace(0, 1, 5000), "probabilities"),
        (np.arange(5000), "ids"),
        ([f"id {i}" for i in range(5000)], "ids"),
        (np.tile([0.1, 0.9], 2500), "probabilities"),
    ],
)
def test_ids_and_probabilities_are_not_classes(preds, message):
    with pytest.raises(ValueError, match=message):
        found(preds, np.arange(5000) % 2)


@pytest.mark.parametrize(
    "options", [{}, {"store": "classwise"}, {"catch_all": "?"}, {"ignore_index": "b"}]
)
def test_merging_parts_equals_counting_the_whole(options):
    preds, targets = (np.array(list("abcde"))[x] for x in oracle.labels(60, 5))
    sites = np.array(list("xyz"))[np.arange(60) // 20]
    whole = found(preds, targets, group=sites, **options)
    parts = []
    for part, order in zip(np.split(np.arange(60), [3, 30]), (1, 1, -1), strict=True):
        labels = sorted({*preds[part], *targets[part]})[::order]
        parts.append(found(preds[part], targets[part], group=sites[part], labels=labels, **options))
    merged = cmcore.merge(parts)
    assert (merged.groups, merged.ignored) == (list("xyz"), whole.ignored)
    assert merged.report(by_group=True).to_dict() == pytest.approx(
        whole.report(by_group=True).to_dict()
    )
    assert merged.report().to_dict() == pytest.approx(whole.report().to_dict())
    with pytest.raises(ValueError, match="different classes"):
        parts[0] + parts[2]


def test_merge_keeps_what_it_can(framework):
    a = framework.update(ConfusionMatrix(labels={0: "sky", 255: "road"}), [255], [0])
    b = ConfusionMatrix.from_matrix([[0.5]], rows="pred", labels={7: "car"})
    merged = cmcore.merge([a, b])
    assert (merged.labels, merged.total, framework.owns(merged.matrix)) == (
        ["sky", "car", "road"],
        1.5,
        True,
    )
    assert cmcore.merge([found([1], [1]), found(["x", "1"], ["1", "1"])]).tp.tolist() == [2, 0]
    tags = [MultilabelConfusionMatrix(labels=list(names)) for names in ("ab", "cb")]
    for part in tags:
        part.update([[0, 1]], [[0, 1]])
    assert cmcore.merge(tags).tp.tolist() == [0, 2, 0]
    assert cmcore.merge([a]) is not a
    with pytest.raises(ValueError, match="only some of them have names"):
        cmcore.merge([a, ConfusionMatrix(2)])
    with pytest.raises(ValueError, match="only some of them have groups"):
        cmcore.merge([ConfusionMatrix(2), ConfusionMatrix(2, groups=2)])

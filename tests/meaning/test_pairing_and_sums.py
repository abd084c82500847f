"""What has a key pairs by it, and nothing is lost or counted twice."""

import functools
import math

import numpy as np
import pandas as pd
import pytest

import cmcore
from cmcore import BoxConfusionMatrix, ConfusionMatrix, MultilabelConfusionMatrix
from cmcore import functional as F

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FD = ConfusionMatrix.from_data
A, B = [0, 0, 9, 9], [20, 0, 29, 9]


@pytest.mark.parametrize("name", ["preds", "group", "weights", "ids", "mask"])
@pytest.mark.parametrize(
    ("own", "theirs"), [([7, 8, 9], [9, 8, 7]), (None, [2, 1, 0]), ([1, 2, 4], [2, 4, 8])]
)
def test_indexes_that_differ_are_refused(name, own, theirs):
    batch = {"preds": [2, 1, 0], "targets": pd.Series([2, 1, 0], theirs)}
    batch[name] = pd.Series([0, 1, 2], own)
    options = {"group": {"groups": 3}, "weights": {"weighted": True}, "ids": {"keep_samples": True}}
    for count in (FD, ConfusionMatrix(3, **options.get(name, {})).update):
        with pytest.raises(ValueError, match=r"different indexes.*reindex.*to_numpy"):
            count(**batch)


def test_both_ways_of_pairing_work():
    preds, targets = pd.Series([0, 1, 2], [7, 8, 9]), pd.Series([2, 1, 0], [9, 8, 7])
    assert FD(preds=preds.reindex(targets.index), targets=targets).accuracy() == 1
    assert FD(preds=preds.to_numpy(), targets=targets).accuracy() == 1 / 3
    with pytest.raises(ValueError, match="different indexes"):
        FD(preds=targets, targets=targets, group={"site": preds, "sex": targets})
    with pytest.raises(ValueError, match="different indexes"):
        cmcore.slices({"p": targets, "t": targets[:], "site": preds}, "p", "t", "site")
    tags = pd.Series([["O"], ["B-X"]], ["s", "t"])
    with pytest.raises(ValueError, match="different indexes"):
        cmcore.SpanConfusionMatrix(["X"]).update(tags[::-1], tags)


@pytest.mark.parametrize("key", ["image_id", "file_name"])
def test_images_pair_by_their_key(key):
    truths = [{key: n, "boxes": [box], "labels": [0]} for n, box in enumerate((A, B))]
    found = [truth | {"scores": [0.9]} for truth in truths]
    assert BoxConfusionMatrix.from_data(preds=found[::-1], targets=truths).tp[0] == 2
    with pytest.raises(ValueError, match=f"has the {key} 1, and preds does not"):
        BoxConfusionMatrix.from_data(preds=[found[0], found[1] | {key: 5}], targets=truths)


def detected(boxes, scores, **options):
    found = {"boxes": boxes, "labels": [0] * len(boxes), "scores": scores}
    truth = {"boxes": [A], "labels": [0]}
    return BoxConfusionMatrix.from_data(preds=[found], targets=[truth], ids=["a"], **options)


def test_the_matrix_has_sure_detections_and_average_precision_all(tmp_path):
    cm = detected([A, B, B], [0.9, 0.01, 0.002])
    assert (cm.precision()[0], cm.fn.sum(), cm.fp.sum(), cm.ignored) == (1, 0, 0, 0)
    assert cm.sweep().thresholds.tolist() == [0.002, 0.01, 0.9]
    faint = detected([A], [-0.5], group=["north"])
    faint.save(tmp_path / "a.cmcore")
    for same in (faint, cmcore.load(tmp_path / "a.cmcore"), faint.group("north"), faint + faint):
        assert (same.tp[0], same.average_precision()[0]) == (0, 1)
    crowded = [B] * 100 + [A], [0.9] * 100 + [0.5]
    assert detected(*crowded).average_precision()[0] == 0
    assert detected(*crowded, max_detections=None).average_precision()[0] == pytest.approx(1 / 101)
    with pytest.raises(ValueError, match=r"different min_score \(0\.25 and 0\.0\)"):
        cm + detected([A], [0.9], min_score=0)


def test_undefined_error_rates_never_flatter(framework):
    always_wrong = FD(preds=framework([1, 2, 3, 4]), targets=framework([0] * 4))
    assert always_wrong.fnr(average="macro") == 1
    assert np.isnan(always_wrong.fnr()).tolist() == [False, *[True] * 4]
    assert always_wrong.recall(average="macro") == always_wrong.precision(average="macro") == 0
    assert FD(preds=[0] * 4, targets=[0, 1, 2, 3]).fdr(average="macro") == 0.75
    assert math.isnan(ConfusionMatrix(2, **framework.place).error_rate())
    assert float(always_wrong.fnr(average="macro", zero_division=0)) == pytest.approx(0.2)


@pytest.mark.parametrize("keep_samples", [False, True])
def test_a_tag_that_a_part_never_saw_is_negative_there(keep_samples):
    count = functools.partial(MultilabelConfusionMatrix.from_data, keep_samples=keep_samples)
    preds, targets = [{"x"}, {"x"}, {"y"}, set()], [{"x"}, set(), {"y"}, {"y"}]
    parts = [count(preds=preds[x], targets=targets[x]) for x in (slice(2), slice(2, 4))]
    merged, whole = cmcore.merge(parts), count(preds=preds, targets=targets)
    assert merged.tn.tolist() == [2, 2]
    assert merged.state_dict() == whole.state_dict()


@pytest.mark.parametrize("padding", ["pad", None])
@pytest.mark.parametrize("how", [{"mask": [True, True, False]}, {"targets": [0, 1, -100]}])
def test_a_sample_that_is_left_out_brings_no_group(padding, how):
    batch = {"preds": [0, 1, 1], "targets": [0, 1, 1], "group": [7, 10, padding]} | how
    cm = ConfusionMatrix(2, groups="auto", ignore_index=-100)
    cm.update(**batch)
    for counts in (cm, FD(**batch, ignore_index=-100)):
        assert (counts.groups, counts.ignored) == ([7, 10], 1)
    cm.update([0], [0], group=["pad"])
    assert cm.groups == ["10", "7", "pad"]
    with pytest.raises(cmcore.InvalidLabelError, match="needs a group"):
        cm.update([0], [0], group=[None])


@pytest.mark.parametrize("cell", [0, 1])
def test_an_update_past_the_limit_is_an_error_when_read(framework, cell, tmp_path):
    cm = ConfusionMatrix.from_matrix([[2**63 - 2, 0], [0, 0]], rows="pred", **framework.place)
    assert cm.total == 2**63 - 2
    state = F.update(cm.to_state(), *[framework([cell] * 2)] * 2)
    framework.update(cm, [cell] * 2, [cell] * 2)
    reads = cm.accuracy, cm.to_numpy, cm.outcomes, lambda: cm.tp, lambda: F.outcomes(state)
    for read in (*reads, lambda: cm.save(tmp_path / "a"), lambda: cm + cm):
        with pytest.raises(OverflowError, match="limit"):
            read()


def test_a_module_sees_costs_that_change_in_place():
    import torch

    from cmcore.integrations.torch import MetricModule

    costs = np.array([[0.0, 1], [1, 0]])
    cost = functools.partial(cmcore.metrics.expected_cost, costs=costs)
    module, batch = MetricModule(ConfusionMatrix(2), {"cost": cost}), torch.tensor([[0, 1], [1, 1]])
    for factor in (1, 1, 1, 4):
        costs *= factor
        assert module(*batch)["cost"] == factor / 2

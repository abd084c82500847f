"""Average precision, the sweep over `min_score`, and piles of boxes."""

import math
import pickle

import numpy as np
import pytest

import cmcore
from benchmarks.tasks import coco_areas, coco_evaluator, scenes
from cmcore import BoxConfusionMatrix
from cmcore._core import limits
from tests.matching.test_boxes import crowded

PREDS, TARGETS = scenes(20, 20, 5, 3)


def kept(preds=PREDS, targets=TARGETS, ids=None, **options):
    options = {"num_classes": 4, "box_format": "xywh", "keep_samples": True} | options
    return BoxConfusionMatrix.from_data(preds=preds, targets=targets, ids=ids, **options)


@pytest.mark.parametrize("iou", [0.25, 0.5, 0.75])
def test_average_precision_is_cocos_with_ties_and_crowds_in_any_order(iou, tmp_path):
    for seed in range(8):
        preds, targets = crowded(seed)
        expected = coco_areas(coco_evaluator(preds, targets, 4, iou))
        halves = [
            kept(preds[x], targets[x], range(12)[x], iou=iou) for x in (slice(11, 5, -1), slice(6))
        ]
        cmcore.merge(halves).save(tmp_path / "a.cmcore")
        for cm in (kept(preds, targets, iou=iou), cmcore.load(tmp_path / "a.cmcore")):
            assert cm.average_precision() == pytest.approx([*expected, math.nan], nan_ok=True)
            assert cm.average_precision(average="macro") == pytest.approx(np.nanmean(expected))
    assert cm.report(["average_precision"]).to_dict()["average_precision/macro"] == pytest.approx(
        np.nanmean(expected)
    )


def test_what_average_precision_needs():
    with pytest.raises(ValueError, match="keep_samples=True"):
        kept(keep_samples=False).average_precision()
    assert kept(min_score=0.5).average_precision()[0] == kept(min_score=0).average_precision()[0]
    assert kept([{}] * 20).average_precision(average="macro") == 0


@pytest.mark.parametrize("most_cells", [2**23, 400])
def test_the_sweep_equals_counting_anew(most_cells, monkeypatch):
    monkeypatch.setattr(limits, "BOX_SWEEP_CELLS", most_cells)
    sweep = pickle.loads(pickle.dumps(kept().sweep()))
    assert (sweep.thresholds.size == 400) == (most_cells > 400)
    for place in range(0, sweep.thresholds.size, 23):
        anew = kept(min_score=sweep.thresholds[place])
        assert sweep.recall()[place].tolist() == anew.recall()[:-1].tolist()
        for average in ("micro", "macro"):
            assert sweep.f1(average=average)[place] == pytest.approx(anew.f1(average=average))
    best = kept(min_score=sweep.best_threshold("f1", average="micro"))
    assert best.f1(average="micro") == sweep.f1(average="micro").max()
    assert np.isnan(sweep.best_threshold()).tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="true negatives"):
        sweep.best_threshold("specificity")


def test_the_curves_end_at_the_recall_that_was_reached(tmp_path):
    cm = kept(min_score=0)
    ax = cm.sweep().plot_precision_recall(path=tmp_path / "a.png", threshold=0.5)
    assert ax.lines[0].get_xydata()[-1].tolist() == [cm.recall()[0], cm.precision()[0]]
    assert ax.lines[3].get_xydata().tolist() == [
        [getattr(kept(min_score=0.5), x)()[0] for x in ("recall", "precision")]
    ]
    assert ax.get_legend().get_texts()[0].get_text() == f"0 (AP {cm.average_precision()[0]:.3f})"
    line = cm.sweep().plot_thresholds("f1", path=tmp_path / "a.png", label=1).lines[0]
    assert line.get_ydata()[0] == cm.f1()[1]


@pytest.mark.parametrize("by_overlaps", [False, True])
def test_a_pile_is_matched_alike(by_overlaps, monkeypatch):
    for seed in range(12):
        preds, targets = crowded(seed)
        for found, real in zip(preds, targets, strict=True) if by_overlaps else ():
            shape = found["labels"].size, real["labels"].size
            found["overlaps"] = np.random.default_rng(seed).integers(5, size=shape) / 4
        usual = kept(preds, targets, iou=0.25)
        with monkeypatch.context() as patch:
            for name, value in (
                ("BOX_PAIRS_OF_AN_IMAGE", seed % 3),
                ("BOX_PAIRS_OF_A_DETECTION", 0),
                ("BOX_PAIRS_AT_ONCE", 20),
            ):
                patch.setattr(limits, name, value)
            assert kept(preds, targets, iou=0.25).state_dict() == usual.state_dict()


def test_reports_show_counts_without_the_background():
    cm = kept(group=np.arange(20) % 2)
    found = cm.report(["f1", "tp", "fp", "fn"]).to_dict()
    assert [found[f"{x}/micro"] for x in ("tp", "fp", "fn")] == [
        x[:-1].sum() for x in (cm.tp, cm.fp, cm.fn)
    ]
    assert (found["fp/1"], "fp/macro" in found) == (cm.fp[1], False)
    assert cm.report(["f1", "fn"], by_group=True).to_dict()["fn/1"] == cm.group(1).fn[:-1].sum()
    with pytest.raises(ValueError, match="true negatives"):
        cm.report(["tn"])


def test_macro_recall_of_a_class_that_is_only_predicted():
    box = [0, 0, 9, 9]
    cm = kept(
        [{"boxes": [box] * 2, "labels": [0, 1], "scores": [1, 1]}],
        [{"boxes": [box], "labels": [0]}],
    )
    assert (cm.recall(average="macro"), cm.recall(average="macro", zero_division=math.nan)) == (
        0.5,
        1,
    )

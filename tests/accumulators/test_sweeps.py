"""A sweep's counts at one threshold, and sums of sweeps that differ."""

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(2, size=200)
SCORES = (RNG.random(200) + TRUTH * 0.4).round(2)
SITE = RNG.integers(3, size=200)


@pytest.mark.parametrize("threshold", [-1, 0.3, 0.305, SCORES.max(), 2])
def test_at_equals_counting_anew(threshold):
    data = {"targets": TRUTH, "group": SITE, "ids": np.arange(200), "score_type": "raw"}
    found = ThresholdSweep.from_data(scores=SCORES, **data).at(threshold)
    anew = ConfusionMatrix.from_data(preds=SCORES, threshold=threshold, **data)
    assert found == anew
    assert found.examples(true=0, predicted=1) == anew.examples(true=0, predicted=1)


def test_at_for_each_label():
    scores, truth = SCORES.reshape(-1, 2), TRUTH.reshape(-1, 2)
    sweep = ThresholdSweep([0.25, 0.5], 2, multilabel=True, score_type="raw")
    anew = MultilabelConfusionMatrix(2, threshold=[0.5, 0.25], score_type="raw")
    for counts in (sweep, anew):
        counts.update(scores, truth)
    assert sweep.at([0.5, 0.25]) == anew
    with pytest.raises(ValueError, match=r"not be exact; the nearest is 0\.25"):
        sweep.at(0.3)
    with pytest.raises(ValueError, match="one for each of the 2 labels"):
        sweep.at([0.5] * 3)


def test_exact_sweeps_merge_exactly():
    parts = [
        ThresholdSweep.from_data(scores=SCORES[part], targets=TRUTH[part])
        for part in (slice(50), slice(50, None))
    ]
    apart = SCORES[TRUTH == 1, None] - SCORES[TRUTH == 0]
    assert cmcore.merge(parts).roc_auc() == pytest.approx((np.sign(apart).mean() + 1) / 2)
    with pytest.raises(ValueError, match="different thresholds"):
        cmcore.merge([parts[0], ThresholdSweep(5)])


def test_a_class_without_scores_is_never_flagged():
    a, b = (ThresholdSweep([0.5], labels=list(names)) for names in ("abc", "abd"))
    a.update([[0.1, 0.2, 0.7]], ["c"])
    b.update([[0.1, 0.6, 0.3]], ["d"])
    total = cmcore.merge([a, b])
    assert total.labels == list("abcd")
    assert [x[0].tolist() for x in (total.tp, total.fp, total.fn, total.tn)] == [
        [0, 0, 1, 0],
        [0, 1, 0, 0],
        [0, 0, 0, 1],
        [2, 1, 1, 1],
    ]

"""Probabilities, logits and raw scores."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.special
import sklearn.metrics

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SD = ThresholdSweep.from_data
LOGITS, TRUTH = [-2, 0.2, 0.4, 3], [0, 1, 1, 1]
OF_CLASSES = {"scores": [[1.0, -1], [7, 5], [0, 2], [-3, -2]], "targets": [0, 0, 1, 1]}


@pytest.mark.parametrize("catch_all", [None, "?"])
@pytest.mark.parametrize("scores", [LOGITS, [5, 20, 70, 90]])
def test_scores_at_a_threshold_for_probabilities(backend, scores, catch_all):
    with pytest.raises(InvalidLabelError, match=r'score_type="logit".*score_type="raw"'):
        backend.update(ConfusionMatrix(2, threshold=0.5, catch_all=catch_all), scores, TRUTH)


def test_the_threshold_is_converted_and_not_the_scores(backend):
    def accuracy(**options):
        return backend.update(ConfusionMatrix(2, **options), LOGITS, TRUTH).accuracy()

    assert accuracy(threshold=0.5, score_type="logit") == accuracy(threshold=0) == 1
    assert accuracy(threshold=0.5, score_type="raw") == 0.5
    assert accuracy(threshold=0.55, score_type="logit") == 0.75
    tags = MultilabelConfusionMatrix(2, threshold=[0.5, 0.9], score_type="logit")
    assert np.asarray(backend.update(tags, [[0.1, 2.1]], [[1, 1]]).tp).tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"0\.5 stands for a logit of 0"):
        ConfusionMatrix(2, threshold=0, score_type="logit")


def test_exclusive_classes_take_a_softmax(backend):
    with pytest.raises(InvalidLabelError, match=r'such as -1.*score_type="logit"'):
        backend.update(ThresholdSweep(num_classes=2), *OF_CLASSES.values())
    sweep = ThresholdSweep(num_classes=2, score_type="logit")
    for _ in range(3):
        backend.update(sweep, *OF_CLASSES.values())
    backend.close(sweep.roc_auc(), [1, 1])
    assert np.asarray(sweep.at(0.8).tp).tolist() == [6, 3]


def test_exact_sweeps_of_logits():
    with pytest.raises(InvalidLabelError, match='score_type="logit"'):
        SD(**OF_CLASSES)
    assert SD(**OF_CLASSES, score_type="logit").roc_auc().tolist() == [1, 1]
    assert SD(**OF_CLASSES, score_type="raw").roc_auc().tolist() == [1, 0.25]
    far = pickle.loads(pickle.dumps(SD(scores=[40, 41, 50, 60], targets=TRUTH, score_type="logit")))
    assert cmcore.merge([far, far]).roc_auc() == 1
    rng = np.random.default_rng(0)
    logits, targets = 5 * rng.normal(size=(200, 4)), rng.integers(4, size=200)
    logits[np.arange(200), targets] += 5
    sweep, chances = (
        SD(scores=logits, targets=targets, score_type="logit"),
        scipy.special.softmax(logits, 1),
    )
    expected = sklearn.metrics.roc_auc_score(targets, chances, multi_class="ovr")
    assert sweep.roc_auc(average="macro") == pytest.approx(expected)
    assert sweep.brier() == pytest.approx(((chances - np.eye(4)[targets]) ** 2).mean(0))
    assert sweep.at(sweep.best_threshold()).f1() == pytest.approx(sweep.f1().max(0))


@pytest.mark.parametrize("is_exact", [False, True])
def test_a_sweep_of_logits_at_a_threshold(is_exact):
    def swept(**options):
        sweep = ThresholdSweep(**options)
        sweep.update(LOGITS, TRUTH)
        return SD(scores=LOGITS, targets=TRUTH, **options) if is_exact else sweep

    sweep = swept()
    with pytest.raises(ValueError, match='score_type="logit"'):
        sweep.at(0.5)
    assert sweep.at(0).accuracy() == sweep.at(sweep.threshold_at(recall=1)).accuracy() == 1
    assert swept(score_type="logit").at(0.5).accuracy() == 1
    assert swept(score_type="raw").at(0.5).accuracy() == 0.5


def test_the_default_holds_every_thousandth():
    for sweep in (ThresholdSweep(), ThresholdSweep(num_classes=3)):
        assert set(np.arange(1001) / 1000) <= set(sweep.thresholds)


@pytest.mark.parametrize(("labels", "positive"), [(["a", "b"], "a"), (["a", "b"], "b"), (None, 0)])
def test_two_columns_with_a_positive_class(backend, labels, positive):
    chances = np.array([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3], [0.2, 0.8]])
    targets, place = np.array([0, 0, 1, 1]), int(positive == "b")
    expected = sklearn.metrics.average_precision_score(targets == place, chances[:, place])
    given = {"labels": labels, "positive": positive}
    for options, scores, truth in [
        ({}, chances, targets),
        ({"num_classes": 2}, chances, targets),
        ({"one_hot": True}, chances, np.eye(2)[targets]),
        ({"score_type": "logit"}, np.log(chances) + np.array([[9], [0], [5], [-4]]), targets),
    ]:
        sweep = ThresholdSweep(**given, **options)
        for _ in range(2):
            backend.update(sweep, scores, truth)
        exact = SD(scores=backend(scores), targets=backend(truth), **given, **options)
        for found in (sweep, exact):
            backend.close(found.average_precision(), expected)
    with pytest.raises(InvalidLabelError, match='score_type="logit"'):
        backend.update(ThresholdSweep(**given), np.log(chances), targets)


def test_columns_that_are_no_single_models():
    frame = pd.DataFrame({"old": [0.9, 0.2, 0.3], "new": [0.8, 0.1, 0.4]})
    with pytest.raises(ValueError, match="use compare"):
        SD(scores=frame, targets=[1, 0, 0])
    named = frame.set_axis(["p_b", "p_a"], axis=1).assign(p_a=lambda x: 1 - x["p_b"])
    assert SD(scores=named, targets=[*"baa"], positive="b").roc_auc() == 1


def test_an_area_clearly_below_chance_is_told_once():
    sweep = SD(scores=[0.3, 0.7, 1.1, 1.4] * 20, targets=[1, 1, 0, 0] * 20)
    with pytest.warns(cmcore.CmcoreWarning, match="below chance") as caught:
        assert sweep.roc_auc() == sweep.report().to_dict()["roc_auc"] == 0
    assert [x.filename for x in caught] == [__file__]
    rng = np.random.default_rng(0)
    targets = rng.integers(2, size=200_000)
    slightly = SD(scores=rng.normal(-0.07 * targets), targets=targets)
    assert slightly.roc_auc() == pytest.approx(0.48, abs=0.005)


def test_a_sum_of_exact_sweeps_is_exact():
    a, b = (SD(scores=[0.1, 0.9], targets=[0, 1]) for _ in range(2))
    assert (a + b).brier() == sum([a, b, a]).brier() == pytest.approx(0.01)
    assert not math.isnan((a + b).at(0.5).accuracy())

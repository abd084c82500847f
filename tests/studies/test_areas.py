import math
import pickle
import warnings

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn.metrics

from cmcore import ThresholdSweep


@pytest.fixture(autouse=True)
def unexpected_warnings_fail(request):
    if not request.node.get_closest_marker("filterwarnings"):
        warnings.simplefilter("error", UserWarning)


RNG = np.random.default_rng(0)
TARGETS = RNG.integers(2, size=5000)
SIGNAL = RNG.normal(size=5000) + TARGETS
SCALES = {
    "logits": 4 * SIGNAL - 2,
    "large logits": 30 * SIGNAL - 60,
    "probabilities": scipy.special.expit(SIGNAL),
    "near 0": scipy.special.expit(3 * SIGNAL - 25),
    "near 1": scipy.special.expit(SIGNAL + 11),
    "near a half": 0.5 + SIGNAL / 20,
    "log probabilities": scipy.special.log_expit(SIGNAL + 5),
    "temperatures": 37 + SIGNAL / 2,
    "glucose": 100 + 15 * SIGNAL,
    "incomes": np.exp(10 + SIGNAL),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", SCALES)
def test_auto_suits_any_scale_and_from_data_is_exact(scale, dtype):
    scores, sweep = SCALES[scale].astype(dtype), ThresholdSweep("auto")
    sweep.update(scores, TARGETS)
    expected = sklearn.metrics.roc_auc_score(TARGETS, scores)
    assert sweep.roc_auc() == pytest.approx(expected, abs=1e-3)
    exact = ThresholdSweep.from_data(scores=scores, targets=TARGETS)
    assert exact.roc_auc() == pytest.approx(expected, abs=1e-12)
    assert exact.average_precision() == pytest.approx(
        sklearn.metrics.average_precision_score(TARGETS, scores)
    )


def test_the_auto_grid_never_changes():
    """Sweeps that were saved with it must go on merging."""
    cuts = ThresholdSweep("auto").thresholds
    assert cuts.size == 8159 <= 8192
    assert math.fsum(np.arcsinh(cuts)) == pytest.approx(24345.831231223525, rel=1e-12)


@pytest.mark.parametrize("scores", [[0.001, 0.002, 0.003, 0.004], [10.0, 10.0, 20.0, 20.0]])
def test_scores_between_the_same_thresholds(framework, scores):
    assert framework.update(ThresholdSweep(), scores, [0, 0, 1, 1]).roc_auc() == 1
    coarse = framework.update(ThresholdSweep(200, score_type="raw"), scores, [0, 0, 1, 1])
    assert coarse.roc_auc() == 0.5
    assert "by up to 0.500" in str(coarse.report())


@pytest.mark.parametrize("scores", [1000.1 + np.arange(4) / 10, 0.5 + np.arange(-2, 6, 2) / 5000])
def test_scores_that_auto_cannot_tell_apart_are_refused(scores):
    sweep = ThresholdSweep()
    sweep.update(scores, [0, 0, 1, 1])
    for read in (sweep.roc_auc, sweep.average_precision, sweep.report, sweep.best_threshold):
        with pytest.raises(ValueError, match=r"closer together.*from_data"):
            read()


def test_the_default_suits_a_wide_softmax_and_its_logits():
    targets = np.arange(600) % 300
    logits = np.random.default_rng(0).normal(size=(600, 300)) + np.eye(300)[targets]
    scores = scipy.special.softmax(logits, axis=1)
    expected = sklearn.metrics.roc_auc_score(targets, scores, multi_class="ovr")
    for score_type, given in ((None, scores), ("logit", logits)):
        sweep = ThresholdSweep(num_classes=300, score_type=score_type)
        sweep.update(given, targets)
        assert sweep.roc_auc(average="macro") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("thresholds", [3, 10, 50])
def test_a_report_says_how_far_ties_could_move_the_area(thresholds):
    scores, sweep = SCALES["probabilities"], ThresholdSweep(thresholds)
    sweep.update(scores, TARGETS)
    bins = np.searchsorted(sweep.thresholds, scores, side="right")
    best = sklearn.metrics.roc_auc_score(TARGETS, bins + TARGETS / 4)
    assert f"by up to {best - sweep.roc_auc():.3f}" in str(sweep.report())


def test_from_data_takes_ties_names_and_classes(framework):
    scores = [1.0, 1.0, -math.inf, math.inf, 3.0]
    sweep = ThresholdSweep.from_data(scores=framework(scores), targets=list("abbab"), positive="a")
    assert float(pickle.loads(pickle.dumps(sweep)).roc_auc()) == 0.75
    assert framework.owns(sweep.tp)
    wide = scipy.special.softmax(np.random.default_rng(0).integers(4, size=(50, 3)), axis=1)
    expected = sklearn.metrics.roc_auc_score(np.arange(50) % 3, wide, multi_class="ovr")
    found = ThresholdSweep.from_data(scores=wide, targets=np.arange(50) % 3)
    assert found.roc_auc(average="macro") == pytest.approx(expected)


def test_delongs_interval_against_all_pairs():
    scores, targets = SIGNAL[:200].round(1), TARGETS[:200]
    wins = (np.sign(scores[targets == 1][:, None] - scores[targets == 0]) + 1) / 2
    error = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)) ** 0.5
    found = ThresholdSweep.from_data(scores=scores, targets=targets).interval(
        "roc_auc", 0.9, "normal"
    )
    assert found == pytest.approx((wins.mean() - 1.644854 * error, wins.mean() + 1.644854 * error))
    low, high = ThresholdSweep.from_data(scores=targets, targets=targets).interval("roc_auc")
    assert 0.9 < low < high == 1


def test_the_default_auc_interval_takes_the_outer_ends_of_two():
    scores, targets = SIGNAL[:40], TARGETS[:40]
    wins = scores[targets == 1][:, None] > scores[targets == 0]
    (m, n), area = wins.shape, wins.mean()
    parts = np.array([wins.mean(1).var(ddof=1) / m, wins.mean(0).var(ddof=1) / n])
    t = scipy.stats.t.isf(0.025, parts.sum() ** 2 / (parts**2 / [m - 1, n - 1]).sum())
    reach = t * parts.sum() ** 0.5 / (area * (1 - area))
    by_logit = scipy.special.expit(scipy.special.logit(area) + np.array([-reach, reach]))
    x = np.linspace(0, 1, 10**6)
    variance = x * (1 - x) * (1 + ((m + n) / 2 - 1) * ((1 - x) / (2 - x) + x / (1 + x))) / (m * n)
    ends = [*by_logit, *x[(area - x) ** 2 <= 1.959964**2 * variance][[0, -1]]]
    found = ThresholdSweep.from_data(scores=scores, targets=targets).interval("roc_auc")
    assert found == pytest.approx((min(ends), max(ends)), abs=1e-5)


def test_threshold_at():
    sweep = ThresholdSweep.from_data(scores=[1, 2, 3, 4, 5, 6], targets=[0, 1, 0, 1, 1, 0])
    found = [
        sweep.threshold_at(recall=0.6),
        sweep.threshold_at(specificity=0.6),
        sweep.threshold_at(precision=0.6),
    ]
    assert found == [4, 4, 2]
    assert math.isnan(sweep.threshold_at(precision=0.9))
    with pytest.raises(ValueError, match="one of recall"):
        sweep.threshold_at(recall=0.5, precision=0.5)

import numpy as np
import pytest
import sklearn.metrics as sk

import cmcore
from cmcore import ThresholdSweep

RNG = np.random.default_rng(0)
SCORES = RNG.integers(-2, 3, (60, 7)).astype(np.float32)
TAGS = RNG.random((60, 7)) < (SCORES + 3) / 6


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_multilabel_sweep(backend, average):
    sweep = backend.update(ThresholdSweep(range(-2, 5), 7, multilabel=True), SCORES, TAGS)
    backend.close(sweep.roc_auc(average=average), sk.roc_auc_score(TAGS, SCORES, average=average))
    expected = sk.average_precision_score(TAGS, SCORES, average=average)
    backend.close(sweep.average_precision(average=average), expected)
    f1 = np.array([sk.f1_score(TAGS, cut <= SCORES, average=average) for cut in range(-2, 5)])
    backend.close(sweep.f1(average=average), f1)
    assert np.array_equal(sweep.best_threshold(average=average), f1.argmax(0) - 2)


def test_exact_multilabel_areas(tmp_path):
    scores, tags = np.random.default_rng(1).normal(size=(60, 7)) + TAGS, TAGS & (np.arange(7) > 0)
    sweep = ThresholdSweep.from_data(scores=scores, targets=tags, multilabel=True)
    assert sweep.roc_auc(average="micro") == pytest.approx(
        sk.roc_auc_score(tags, scores, average="micro")
    )
    expected = sk.average_precision_score(tags[:, 1:], scores[:, 1:])
    assert sweep.average_precision(average="macro") == pytest.approx(expected)
    sweep.save(tmp_path / "sweep.cmcore")
    assert (cmcore.load(tmp_path / "sweep.cmcore"), sweep.total) == (sweep, 420)
    named = ThresholdSweep([0.5], labels=["sea", "sky"], multilabel=True)
    named.update([[0.9, 0.6], [0.1, 0.2]], [{"sea"}, {"sea", "sky"}])
    assert named.recall().tolist() == [[0.5, 0]]

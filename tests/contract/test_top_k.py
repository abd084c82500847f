import pickle

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError, TopK, metrics
from cmcore import functional as F

RNG = np.random.default_rng(0)
SCORES = RNG.integers(-2, 3, (60, 7)).astype(np.float32)  # with many ties
TARGETS = RNG.integers(7, size=60)
RANKS = (np.argsort(-SCORES, axis=1, kind="stable") == TARGETS[:, None]).argmax(1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_k_from_one_pass(backend, dtype):
    top = TopK(7, 4)
    top.update(backend(SCORES, dtype), backend(TARGETS))
    for k in (1, 3, None):
        is_hit = (k or 4) > RANKS
        backend.close(top.accuracy(k), is_hit.mean())
        backend.close(top.recall(k), [is_hit[c == TARGETS].mean() for c in range(7)])
    cm = backend.update(ConfusionMatrix(7), SCORES, TARGETS)
    assert float(top.accuracy(1)) == float(cm.accuracy())
    backend.close(top.support, np.bincount(TARGETS))
    backend.close(metrics.accuracy(top.outcomes()), [(k > RANKS).mean() for k in (1, 2, 3, 4)])


def test_masks_groups_weights_and_values(backend):
    mask, group, weights = RANKS != 1, np.arange(60) % 2, np.arange(60) % 4 / 2
    top = TopK(labels=range(10, 17), k=3, groups=2, weighted=True, ignore_index=10)
    planes = SCORES.reshape(2, 30, 7).swapaxes(1, 2)
    others = {"mask": mask, "group": group, "weights": weights}
    backend.update(
        top, planes, TARGETS.reshape(2, 30) + 10, **{n: x.reshape(2, 30) for n, x in others.items()}
    )
    kept = weights * mask * (TARGETS > 0)
    backend.close(
        top.accuracy(by_group=True),
        [np.average(RANKS < 3, weights=kept * (group == g)) for g in (0, 1)],
    )
    assert top.ignored == (~mask | (TARGETS == 0)).sum()


def test_nan_and_unknown_targets_are_caught(backend):
    scores, targets = SCORES.copy(), TARGETS.copy()
    scores[0, (TARGETS[0] + 1) % 7], targets[1], targets[2] = np.nan, 7, -1
    with pytest.raises(InvalidLabelError, match=r"2 invalid targets.*1 invalid prediction"):
        backend.update(TopK(7), scores, targets)
    top = backend.update(TopK(7, on_invalid="skip"), scores, targets)
    backend.close(top.accuracy(), (RANKS[3:] < 5).mean())


def test_scores_that_narrowing_would_tie(framework):
    for dtype in (np.float64, np.longdouble):
        scores = 1 + np.finfo(dtype).eps * np.array([[0, 2, 1], [1, 1, 0]], dtype)
        top = TopK(3, 3, **framework.place)
        top.update(scores, framework([2, 1]))
        assert [float(top.accuracy(k)) for k in (1, 2)] == [0, 1]


def test_sums_files_and_states(tmp_path):
    whole, half = TopK(7), TopK(7)
    whole.update(SCORES, TARGETS)
    half.update(SCORES[:30].tolist(), TARGETS[:30].tolist())
    assert TopK.from_state(F.update(half.to_state(), SCORES[30:], TARGETS[30:])) == whole != half
    whole.save(tmp_path / "top.cmcore")
    assert cmcore.load(tmp_path / "top.cmcore") == pickle.loads(pickle.dumps(whole)) == whole
    assert (cmcore.merge([whole, half]).total, whole.state_dict()["version"]) == (90, 4)
    with pytest.raises(ValueError, match="different ranks"):
        whole + TopK(7, 4)


def test_intervals_are_those_of_the_hits():
    top, hits = TopK(7, groups=30), ConfusionMatrix(7, groups=30)
    top.update(SCORES, TARGETS, group=np.arange(60) // 2)
    hits.update(np.where(RANKS < 2, TARGETS, (TARGETS + 1) % 7), TARGETS, group=np.arange(60) // 2)
    assert top.interval(k=2, over="samples") == hits.interval("accuracy", over="samples")
    assert top.interval(k=2, over="groups") == pytest.approx(
        hits.interval("accuracy", over="groups")
    )
    assert np.array_equal(
        top.interval("recall", k=2, over="samples"), hits.interval("recall", over="samples")
    )


def test_refusals():
    for call, words in (
        (lambda: TopK(3, 5), "only 3 classes"),
        (lambda: TopK(7).accuracy(6), "reach k=5"),
        (lambda: TopK(7).recall(0), "at least 1"),
        (lambda: TopK(7).update(TARGETS, TARGETS), "must be scores"),
        (lambda: metrics.precision(TopK(7).outcomes()), "top-k does not have"),
    ):
        with pytest.raises(ValueError, match=words):
            call()

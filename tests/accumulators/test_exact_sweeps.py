"""Exact sweeps of binary scores are counted by sorting, and may have very many thresholds."""

import pickle

import numpy as np
import pytest

import cmcore
from cmcore import FormatError, InvalidLabelError, ThresholdSweep
from cmcore._core import limits
from cmcore._core.threads import sort_in_place
from tests.backends.kernels.kernel_cases import spoilt

SIZE = 40_000


def sample(dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.integers(2, size=SIZE)
    return (100 * (rng.standard_normal(SIZE) + targets)).astype(dtype), targets


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "i8"])
@pytest.mark.parametrize("options", [{}, {"positive": 0}, {"store": "sparse"}, {"ignore_index": 9}])
@pytest.mark.parametrize("piece", [100, SIZE])
def test_sorting_equals_counting(dtype, options, piece, monkeypatch):
    monkeypatch.setattr(limits, "SCORES_AT_ONCE", piece)
    rng, (scores, targets) = np.random.default_rng(1), sample(dtype)
    if "f" in dtype:
        scores = spoilt(rng, scores, [np.nan, np.inf, -np.inf, 0.0, -0.0]).astype(dtype)
    scores, targets = (x.reshape(200, -1).T for x in (scores, spoilt(rng, targets, [9])))
    options, mask = options | {"on_invalid": "skip", "labels": [0, 1]}, rng.random((200, 1)) < 0.9
    found = ThresholdSweep.from_data(scores=scores, targets=targets, mask=mask, **options)
    counted = ThresholdSweep(found.thresholds, **options)
    counted.update(scores, targets, mask=mask)
    assert (found, found.ignored, found.invalid) == (counted, counted.ignored, counted.invalid)
    finite = np.unique(scores[np.isfinite(scores)])
    assert np.array_equal(found.thresholds[: finite.size], finite)


@pytest.mark.filterwarnings("error::UserWarning")
def test_areas_of_many_thresholds(framework):
    scores, targets = sample("f4")
    sweep = ThresholdSweep.from_data(scores=framework(scores), targets=framework(targets))
    assert framework.owns(sweep.roc_auc())
    positives, negatives = (np.sort(scores[targets == x]) for x in (1, 0))
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    wins = (below + not_above).mean() / 2 / negatives.size
    assert float(sweep.roc_auc()) == pytest.approx(wins)
    hits = positives.size - np.searchsorted(positives, positives)
    precisions = hits / (hits + negatives.size - below)
    assert float(sweep.average_precision()) == pytest.approx(precisions.mean())
    cells = np.bincount(2 * targets + (scores >= 0)).reshape(2, 2)
    assert sweep.at(0).to_numpy("true").tolist() == cells.tolist()


@pytest.mark.parametrize("average", [None, "micro", "macro"])
@pytest.mark.parametrize("area", ["roc_auc", "average_precision"])
def test_areas_do_not_depend_on_their_pieces(area, average, monkeypatch):
    rng = np.random.default_rng(0)
    sweep = ThresholdSweep.from_data(
        scores=rng.random((50, 3)), targets=np.arange(50) % 3, group=np.arange(50) % 2
    )
    whole = getattr(sweep.copy(), area)(average=average, by_group=True)
    monkeypatch.setattr(limits, "SCORES_AT_ONCE", 7)
    assert getattr(sweep, area)(average=average, by_group=True) == pytest.approx(whole)


@pytest.mark.parametrize("share", [0, 0.9])
def test_threads_do_not_partition_at_a_common_value(share):
    class Watched(np.ndarray):
        def partition(self, *arguments):
            partitioned.append(self.size)
            super().partition(*arguments)

    partitioned, scores = [], np.random.default_rng(0).random(SIZE)
    scores[scores < share] = 0
    sort_in_place(found := scores.copy().view(Watched), threads=2)
    assert found.tolist() == sorted(scores)
    assert partitioned == ([] if share else [SIZE])


def test_scores_that_reach_nothing_and_invalid_ones():
    assert ThresholdSweep.from_data(scores=[-np.inf] * 2, targets=[0, 1]).roc_auc() == 0.5
    with pytest.raises(InvalidLabelError, match="NaN"):
        ThresholdSweep.from_data(scores=[0.5, np.nan], targets=[0, 1])


@pytest.mark.parametrize("most_listed", [100, 2**22])
def test_many_thresholds_are_stored_and_merged(most_listed, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "THRESHOLDS_IN_A_HEADER", most_listed)
    parts = [sample(seed=seed) for seed in (0, 1)]
    a, b = (ThresholdSweep.from_data(scores=x, targets=y) for x, y in parts)
    a.save(tmp_path / "a.cmcore")
    (restored := a.copy()).load_state_dict(stored := a.state_dict())
    assert cmcore.load(tmp_path / "a.cmcore") == pickle.loads(pickle.dumps(a)) == restored == a != b
    scores, targets = np.concatenate(parts, axis=1)
    merged = cmcore.merge([cmcore.load(tmp_path / "a.cmcore"), b])
    assert merged == ThresholdSweep.from_data(scores=scores, targets=targets)
    assert ("threshold_values" in stored) == (most_listed == 100)
    if most_listed == 100:
        stored["threshold_values"][1] = stored["threshold_values"][0]
        with pytest.raises(FormatError, match="more than once"):
            a.load_state_dict(stored)

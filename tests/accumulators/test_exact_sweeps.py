"""Exact sweeps of many classes or groups, whose cells are sparse."""

import tracemalloc

import numpy as np
import pytest
import sklearn.metrics as sk

import cmcore
from cmcore import ConfusionMatrix, ThresholdSweep


def tagged(rows, labels, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.random((rows, labels)) < 0.3
    return (rng.normal(targets) * 3).astype(dtype), targets


def of(scores, targets, **options):
    return ThresholdSweep.from_data(scores=scores, targets=targets, multilabel=True, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_areas_are_scikit_learns(dtype, average):
    scores, targets = tagged(300, 200, dtype)
    sweep = of(scores, targets, store="sparse")
    assert sweep.roc_auc(average=average) == pytest.approx(
        sk.roc_auc_score(targets, scores, average=average)
    )
    assert sweep.average_precision(average=average) == pytest.approx(
        sk.average_precision_score(targets, scores, average=average)
    )


def test_sparse_counts_give_what_dense_ones_do():
    scores, targets = tagged(200, 30)
    scores[0, :4], group = [np.inf, -np.inf, 0.0, -0.0], np.arange(200) % 3
    scores[5, 5], mask = scores[6, 6], np.arange(scores.size).reshape(scores.shape) != 155
    given = {"group": group, "mask": mask, "score_type": "logit"}
    sparse = of(scores, targets, **given, store="sparse")
    dense = of(scores, targets, **given, store="dense", weights=np.ones(200))
    assert sparse == dense
    for read in (
        lambda x: x.roc_auc(by_group=True),
        lambda x: x.brier(by_group=True, average="micro"),
        lambda x: x.calibration_error(),
        lambda x: x.calibration_curve(5),
        lambda x: x.best_threshold("f1"),
        lambda x: x.best_threshold("expected_cost", costs={"fp": 1, "fn": 3}),
        lambda x: x.best_threshold("f1", average="macro"),
        lambda x: x.threshold_at(recall=0.8),
        lambda x: x.threshold_at(specificity=0.8),
        lambda x: x.at(0.4).tp,
        lambda x: x.plot_thresholds(label=2).lines[0].get_ydata()[-1],
    ):
        np.testing.assert_allclose(read(sparse), read(dense))


def test_memory_follows_the_scores():
    scores, targets = tagged(2000, 500)
    tracemalloc.start()
    sweep = of(scores, targets)
    sweep.report()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * scores.size
    with pytest.raises(ValueError, match="past the limit"):
        sweep.recall()


def test_auc_of_many_groups():
    (scores, targets), group = tagged(20_000, 1), np.arange(20_000) % 200
    sweep = ThresholdSweep.from_data(scores=scores[:, 0], targets=targets[:, 0], group=group)
    expected = [sk.roc_auc_score(targets[x::200, 0], scores[x::200, 0]) for x in range(0, 200, 40)]
    assert sweep.roc_auc(by_group=True)[::40] == pytest.approx(expected)


def test_exactness_survives_sums_and_is_of_every_label():
    scores, targets = tagged(60, 3)
    a, b = (of(scores[x], targets[x], score_type="raw") for x in (slice(30), slice(30, None)))
    expected = (targets & (scores >= 0.123456)).sum(0).tolist()
    for total in (a + b, cmcore.merge([a, b])):
        assert total.at(0.123456).tp.tolist() == expected
        total.update([[0, 0.123457, 0]], [[0, 1, 0]], mask=[[False, True, False]])
        with pytest.raises(ValueError, match="would not be exact"):
            total.at(0.123456)


def test_a_merge_of_many_parts_is_that_of_the_whole():
    rng = np.random.default_rng(0)
    data = {"targets": rng.integers(40, size=700)}
    data["preds"] = rng.permuted(data["targets"].reshape(-1, 10), axis=1).ravel()
    data |= {"group": np.arange(700) // 7, "ids": np.arange(700)}
    parts = [
        ConfusionMatrix.from_data(**{name: x[at : at + 10] for name, x in data.items()})
        for at in range(0, 700, 10)
    ]
    merged, whole = cmcore.merge(parts), ConfusionMatrix.from_data(**data)
    assert (merged, merged.examples(n=None)) == (whole, whole.examples(n=None))

"""Groups, the classwise store, multilabel data and threshold sweeps."""

import math

import numpy as np
import pytest
import sklearn.metrics as sk

from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix, ThresholdSweep
from tests import oracle
from tests.definitions import OF_COUNTS

RNG = np.random.default_rng(0)
PREDS, TARGETS = oracle.labels((6, 20), 4)
MASK, WEIGHTS = RNG.random((6, 20)) < 0.8, RNG.integers(1, 9, (6, 20)) / 4


@pytest.mark.parametrize("store", ["dense", "classwise"])
def test_groups(backend, store):
    ids = np.random.default_rng(1).integers(2, size=TARGETS.shape)
    cm = ConfusionMatrix(4, groups=["north", "south"], weighted=True, store=store)
    backend.update(cm, PREDS, TARGETS, group=ids, mask=MASK, weights=WEIGHTS)
    for part, kept in ((cm.group("north"), ids == 0), (cm.group(1), ids == 1), (cm, True)):
        matrix = np.array(oracle.count(PREDS, TARGETS, 4, (), MASK & kept, WEIGHTS)[0])
        backend.close(part.tp, matrix.diagonal())
        backend.close(part.fp, matrix.sum(1) - matrix.diagonal())
        backend.close(part.support, matrix.sum(0))
        assert part.total == matrix.sum()
    assert cm.ignored == (~MASK).sum()
    assert (cm + cm).group("south").total == 2 * cm.group("south").total


def test_one_group_for_each_image(backend):
    cm = backend.update(ConfusionMatrix(4, groups=6), PREDS, TARGETS, group=np.arange(6))
    expected = [
        sk.jaccard_score(t, p, average="macro") for p, t in zip(PREDS, TARGETS, strict=True)
    ]
    backend.close(cm.iou(average="macro", by_group=True), expected)


def test_groups_by_name(backend):
    cm = ConfusionMatrix(2, groups=["north", "south"])
    cm.update(backend([0, 1]), backend([1, 1]), group="south")
    cm.update(backend([0, 1]), backend([0, 0]), group=["north", "south"])
    assert cm.group("south").to_numpy().tolist() == [[0, 1], [1, 1]]


@pytest.mark.host_only
def test_bad_groups(backend):
    cm = ConfusionMatrix(2, groups=["north", "south"])
    cm.update(backend([0] * 4), backend([1] * 4), group="south")
    for bad in (backend([2]), ["east"]):
        with pytest.raises(InvalidLabelError, match=r"1 invalid group.*'north', 'south'"):
            cm.update(backend([0]), backend([0]), group=bad)
    with pytest.raises(ValueError, match="needs group="):
        backend.update(cm, [0], [0])
    assert cm.total == 4


def test_classwise_side_counts(backend):
    cm = ConfusionMatrix(3, store="classwise", ignore_index=9, on_invalid="skip")
    backend.update(cm, [0, 1, 5, 0, 2], [0, 2, 1, 9, -1])
    assert (cm.total, cm.ignored, cm.invalid) == (2, 1, 2)
    assert [np.asarray(x).tolist() for x in (cm.tp, cm.fp, cm.fn)] == [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
    ]
    with pytest.raises(InvalidLabelError, match="1 invalid prediction, such as 5"):
        backend.update(ConfusionMatrix(3, store="classwise"), [0, 5], [1, 1])


def test_classwise_gives_every_metric_of_the_margins(framework):
    dense = ConfusionMatrix(4)
    dense.update(PREDS, TARGETS)
    cm = framework.update(ConfusionMatrix(4, store="classwise"), PREDS, TARGETS)
    for name, definition in OF_COUNTS.items():
        parameters = {"fbeta": [2], "expected_cost": [np.ones((4, 4))]}.get(name, [])
        if definition.needs_matrix:
            with pytest.raises(ValueError, match="only the diagonal and the margins"):
                getattr(cm, name)(*parameters)
        else:
            framework.close(getattr(cm, name)(*parameters), getattr(dense, name)(*parameters))
    for read in (lambda: cm.matrix, cm.to_numpy, cm.plot, lambda: cm.kappa(weights="linear")):
        with pytest.raises(ValueError, match='store="dense"'):
            read()


def test_a_million_classes(backend):
    preds, targets = oracle.labels(5000, 10**6)
    cm = backend.update(ConfusionMatrix(10**6, store="classwise"), preds, targets)
    assert sum(np.asarray(word).nbytes for word in cm.to_state().words) < 100e6
    backend.close(cm.accuracy(), np.mean(preds == targets))
    backend.close(cm.f1(average="macro"), sk.f1_score(targets, preds, average="macro"))


TAGS = RNG.random((40, 3)) < [0.2, 0.5, 0.7]
TAG_SCORES = np.clip(RNG.normal(0.3 + 0.3 * TAGS, 0.25), 0, 1).astype(np.float32)


@pytest.mark.parametrize("threshold", [None, 0.5, [0.3, 0.5, 0.6]])
@pytest.mark.parametrize("weights", [None, WEIGHTS.ravel()[:40]], ids=["plain", "weighted"])
def test_multilabel(backend, threshold, weights):
    decided = TAG_SCORES.astype(np.float64) >= np.array(threshold or 0.4)
    cm = MultilabelConfusionMatrix(
        3, threshold=threshold, rows="true", weighted=weights is not None
    )
    backend.update(cm, TAG_SCORES if threshold else decided, TAGS, weights=weights)
    expected = sk.multilabel_confusion_matrix(TAGS, decided, sample_weight=weights)
    assert np.array_equal(cm.matrix, expected)
    assert np.array_equal((cm + cm).to_numpy("pred"), 2 * expected.swapaxes(1, 2))
    for average in (None, "micro", "macro", "weighted"):
        f1 = sk.f1_score(TAGS, decided, average=average, sample_weight=weights)
        backend.close(cm.f1(average=average), f1)
    hamming = sk.hamming_loss(TAGS, decided, sample_weight=weights)
    backend.close(cm.error_rate(average="micro"), hamming)
    pairs = zip(TAGS.T, decided.T, strict=True)
    backend.close(cm.mcc(), [sk.matthews_corrcoef(t, p, sample_weight=weights) for t, p in pairs])


def test_multilabel_channels_first_and_entries_left_out(backend):
    cm = MultilabelConfusionMatrix(3, threshold=[0.3, 0.5, 0.6])
    backend.update(cm, *(x.reshape(4, 10, 3).swapaxes(1, 2) for x in (TAG_SCORES, TAGS)))
    flat = MultilabelConfusionMatrix(3, threshold=[0.3, 0.5, 0.6])
    assert cm == backend.update(flat, TAG_SCORES, TAGS)

    cm = MultilabelConfusionMatrix(2, threshold=0.5, ignore_index=-1, on_invalid="skip")
    scores, tags = [[0.9, 0.9], [math.nan, 0.1], [0.9, 0.9]], [[1, -1], [1, 2], [1, 1]]
    backend.update(cm, scores, tags, mask=[True, True, False])
    assert (cm.total, cm.ignored, cm.invalid) == (1, 3, 2)
    with pytest.raises(InvalidLabelError, match="threshold"):
        backend.update(MultilabelConfusionMatrix(2), [[0.9, 0.1]], [[1, 0]])


# On a grid of thresholds, so that binning loses nothing and scikit-learn is exact.
TRUTH = RNG.random(300) < 0.4
GRID_SCORES = np.clip(RNG.normal(6 + 4 * TRUTH, 4).round(), 0, 16) / 16


@pytest.mark.parametrize("weights", [None, RNG.integers(1, 9, 300) / 4], ids=["plain", "weighted"])
def test_binary_sweep(backend, weights):
    sweep = ThresholdSweep(17, weighted=weights is not None)
    backend.update(sweep, GRID_SCORES, TRUTH, weights=weights)
    options = {"sample_weight": weights}
    decided = [cut <= GRID_SCORES for cut in sweep.thresholds]
    f1 = [sk.f1_score(TRUTH, x, **options) for x in decided]
    backend.close(sweep.f1(), f1)
    backend.close(sweep.accuracy(), [sk.accuracy_score(TRUTH, x, **options) for x in decided])
    backend.close(sweep.fp, [sk.confusion_matrix(TRUTH, x, **options)[0, 1] for x in decided])
    backend.close(sweep.roc_auc(), sk.roc_auc_score(TRUTH, GRID_SCORES, **options))
    precision = sk.average_precision_score(TRUTH, GRID_SCORES, **options)
    backend.close((sweep + sweep).average_precision(), precision)
    assert sweep.best_threshold("f1") == np.argmax(f1) / 16
    assert sweep.best_threshold("error_rate") == sweep.best_threshold("accuracy")


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_one_against_rest_sweep(backend, average):
    targets, hot = TARGETS.ravel(), np.eye(4)[TARGETS.ravel()]
    scores = np.clip(np.random.default_rng(2).normal(6 + 4 * hot, 4).round(), 0, 16) / 16
    kept = MASK.ravel()
    sweep = backend.update(ThresholdSweep(17, 4), scores, targets, mask=kept)
    hot, scores = hot[kept], scores[kept]
    backend.close(sweep.roc_auc(average=average), sk.roc_auc_score(hot, scores, average=average))
    precision = sk.average_precision_score(hot, scores, average=average)
    backend.close(sweep.average_precision(average=average), precision)
    recall = [sk.recall_score(hot, scores >= cut, average=average) for cut in sweep.thresholds]
    backend.close(sweep.recall(average=average), recall)
    assert (sweep.total, sweep.ignored) == (kept.sum(), (~kept).sum())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("thresholds", [200, 2, 11, [0.7, -2.0, 0.1, 0.1000001, 30.0]])
def test_sweep_is_exact_beside_each_threshold(backend, dtype, thresholds):
    sweep = ThresholdSweep(thresholds, score_type="raw")
    cuts = sweep.thresholds.astype(dtype)
    near = [cuts, np.nextafter(cuts, cuts + 1), np.nextafter(cuts, cuts - 1)]
    scores = np.concatenate([*near, np.array([np.inf, -np.inf, 9, -9], dtype)])
    scores = backend(scores[(scores == 0) | (np.abs(scores) > 1e-6)])  # XLA flushes subnormals
    sweep.update(scores, backend(np.ones(len(scores), bool)))
    stored = np.asarray(scores).astype(np.float64)
    assert np.asarray(sweep.tp).tolist() == [(stored >= cut).sum() for cut in sweep.thresholds]


def test_sweep_refuses_nan_and_notices_logits(backend):
    with pytest.raises(InvalidLabelError, match="NaN"):
        backend.update(ThresholdSweep(), [0.5, math.nan], [0, 1])
    with pytest.raises(InvalidLabelError, match="1 invalid prediction"):
        backend.update(ThresholdSweep(5, 3), [[0.5, math.nan, 0.1]], [0])
    with pytest.raises(InvalidLabelError, match=r'2 invalid predictions.*score_type="logit"'):
        backend.update(ThresholdSweep(200), [-2.0, 3.0], [0, 1])
    assert math.isnan(backend.update(ThresholdSweep(), [0.5], [1]).roc_auc())

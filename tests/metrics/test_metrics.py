import inspect
import math

import array_api_strict
import numpy as np
import pycm
import pytest
import sklearn.metrics as sk

from cmcore import ConfusionMatrix, Outcomes, metrics
from tests import oracle
from tests.definitions import OF_COUNTS
from tests.metrics import exact

COSTS = [[0, 1, 5], [2, 0, 1], [9, 3, 0]]
MATRICES = {
    "small": [[10, 1, 2], [3, 15, 4], [5, 6, 20]],
    "one huge class": [[10**12, 10, 3], [7, 10, 20], [12, 5, 90]],
    "two huge classes": [[10**12, 10, 3], [7, 3 * 10**12, 20], [12, 5, 90]],
    "a huge error": [[10, 10**12, 3], [7, 10, 20], [12, 5, 90]],
    "near the limit": [[2**61, 2**59, 1], [2**58, 2**60, 2**57], [3, 2**56, 2**61]],
}


def measure(name, call):
    name, _, weights = name.partition(" ")
    parameters = {"fbeta": [2], "expected_cost": [COSTS], "kappa": [weights or None]}
    return call(
        name, *parameters.get(name, []), **{"rows": "pred"} if name == "expected_cost" else {}
    )


def expectations(matrix):
    rows = [exact.by_class(matrix, position) for position in range(3)]
    by_class = {name: [float(row[name]) for row in rows] for name in rows[0]}
    return by_class | {name: float(x) for name, x in exact.overall(matrix, COSTS).items()}


def test_every_metric_is_public_and_checked():
    assert set(metrics.__all__) == {*OF_COUNTS, "Outcomes"}
    assert {name.split()[0] for name in expectations(MATRICES["small"])} == set(OF_COUNTS)
    assert list(inspect.signature(metrics.fbeta).parameters)[:3] == ["outcomes", "beta", "average"]


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
@pytest.mark.parametrize("weighted", [False, True])
def test_against_exact_fractions(framework, matrix, weighted):
    cm = ConfusionMatrix.from_matrix(
        matrix, rows="pred", framework=framework.name, weighted=weighted
    )
    for name, expected in expectations(matrix).items():
        print(name)
        framework.close(
            measure(name, lambda name, *more, **named: getattr(cm, name)(*more, **named)), expected
        )


def test_algebra_on_array_api_strict():
    matrices = [MATRICES["small"], MATRICES["one huge class"]]
    outcomes = Outcomes.from_matrix(array_api_strict.asarray(matrices), rows="pred")
    first, second = map(expectations, matrices)
    for name in first:
        value = measure(
            name, lambda name, *more, **named: getattr(metrics, name)(outcomes, *more, **named)
        )
        assert type(value) is type(outcomes.tp)
        np.testing.assert_allclose(np.from_dlpack(value), [first[name], second[name]], 1e-12, 1e-12)
    for average, expected in (("macro", (10 / 18 + 15 / 22) / 2), ("micro", 25 / 40)):
        value = metrics.recall(outcomes, average=average, exclude=[2])
        assert float(value[0]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_against_scikit_learn_with_absent_classes(seed):
    preds, targets = oracle.labels(12, 6, seed)
    cm = ConfusionMatrix(6)
    cm.update(preds, targets)
    scores = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}
    for average in ("micro", "macro", "weighted"):
        assert cm.iou(average=average) == pytest.approx(
            sk.jaccard_score(targets, preds, average=average)
        )
        for name, score in scores.items():
            for undefined in (0.0, 1.0, math.nan):
                options = {"average": average, "zero_division": undefined}
                assert getattr(cm, name)(**options) == pytest.approx(
                    score(targets, preds, **options)
                )
            kept = sorted({*preds, *targets} - {1})
            expected = score(targets, preds, average=average, labels=kept)
            assert getattr(cm, name)(average=average, exclude=[1]) == pytest.approx(expected)
    for value, score in (
        (cm.balanced_accuracy(), sk.balanced_accuracy_score),
        (cm.mcc(), sk.matthews_corrcoef),
        (cm.mutual_information(), sk.mutual_info_score),
        (cm.adjusted_rand(), sk.adjusted_rand_score),
    ):
        assert value == pytest.approx(score(targets, preds))
    for weights in (None, "linear", "quadratic"):
        expected = sk.cohen_kappa_score(targets, preds, labels=range(6), weights=weights)
        assert cm.kappa(weights) == pytest.approx(expected)


def test_against_pycm():
    preds, targets = oracle.labels(400, 5)
    cm, theirs = ConfusionMatrix(5, rows="true"), pycm.ConfusionMatrix(targets, preds)
    cm.update(preds, targets)
    by_class = (
        "npv=NPV fpr=FPR fnr=FNR fdr=FDR false_omission_rate=FOR prevalence=PRE informedness=BM "
        "markedness=MK g_mean=GM fowlkes_mallows=G positive_likelihood_ratio=PLR specificity=TNR "
        "negative_likelihood_ratio=NLR diagnostic_odds_ratio=DOR one_vs_rest_mcc=MCC dice=F1 iou=J"
    )
    for name, other in (pair.split("=") for pair in by_class.split()):
        assert getattr(cm, name)() == pytest.approx(list(getattr(theirs, other).values()))
    overall = (
        "scott_pi=PI gwet_ac1=AC1 krippendorff_alpha=Alpha cramers_v=V no_information_rate=NIR"
    )
    for name, other in (pair.split("=") for pair in overall.split()):
        assert getattr(cm, name)() == pytest.approx(getattr(theirs, other))
    assert cm.mutual_information() / math.log(2) == pytest.approx(theirs.MutualInformation)


@pytest.mark.parametrize("matrix", [np.zeros((3, 3), int), np.diag([0, 4, 0])])
def test_degenerate_counts_give_numbers_without_warnings(framework, matrix):
    cm = ConfusionMatrix.from_matrix(matrix, rows="pred", framework=framework.name)
    for name in OF_COUNTS:
        value = measure(name, lambda name, *more, **named: getattr(cm, name)(*more, **named))
        assert not np.isinf(np.asarray(value)).any(), name
        assert OF_COUNTS[name].lower_is_better or not np.isnan(np.asarray(value)).any(), name
    assert math.isnan(cm.mcc(zero_division=math.nan))


def test_binary_average_and_infinite_ratios():
    cm = ConfusionMatrix.from_matrix([[5, 2], [0, 3]], rows="pred")
    assert cm.recall(average="binary") == 0.6
    assert cm.positive_likelihood_ratio(average="binary") == math.inf


def test_exclude_by_name(pets):
    assert pets.recall(average="macro", exclude="pig") == pytest.approx((10 / 18 + 15 / 22) / 2)


def test_costs_follow_the_layout(pets):
    cost = pets.expected_cost(COSTS, rows="pred")
    assert pets.copy(rows="true").expected_cost(np.transpose(COSTS)) == cost
    assert pets.expected_cost(np.transpose(COSTS), rows="true") == cost
    assert pets.expected_cost(1 - np.eye(3)) == pytest.approx(pets.error_rate())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cm: cm.recall(average="mean"), "average must be one of"),
        (lambda cm: cm.recall("macro"), "average="),
        (lambda cm: cm.recall(average="binary"), "needs 2 classes"),
        (lambda cm: cm.recall(average="macro", exclude=["cow"]), "no class 'cow'"),
        (lambda cm: cm.recall(zero_division="warn"), "number or NaN"),
        (lambda cm: cm.accuracy(average="macro"), "one number for all classes"),
        (lambda cm: cm.fbeta(-1), "beta must be"),
        (lambda cm: cm.kappa("cubic"), "weights must be"),
        (lambda cm: cm.expected_cost([1, 2, 3]), r"shape \(3, 3\)"),
        (lambda cm: cm.expected_cost(np.full((3, 3), np.inf)), "finite"),
        (lambda cm: metrics.recall(cm), r"cm\.outcomes\(\)"),
    ],
)
def test_bad_options(pets, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(pets)

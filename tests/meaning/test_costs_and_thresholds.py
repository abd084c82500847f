import math

import numpy as np
import pandas as pd
import pytest

from cmcore import ConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BY_TRUTH = pd.DataFrame([[0, 1], [5, 0]]).rename_axis("true")
NAMED = pd.DataFrame([[0, 5], [1, 0]], ["yes", "no"], ["yes", "no"]).rename_axis(
    columns="predicted"
)


def swept(scores, targets, *thresholds, **options):
    sweep = ThresholdSweep(*thresholds, **options)
    sweep.update(scores, targets)
    return sweep


@pytest.mark.parametrize("rows", ["pred", "true"])
@pytest.mark.parametrize("costs", [BY_TRUTH, BY_TRUTH.T, NAMED, {"fp": 1, "FN": 5}], ids=range(4))
def test_costs_by_name_cannot_be_transposed(costs, rows):
    scores, targets = [0.1, 0.3, 0.3, 0.6, 0.6, 0.9, 0.3, 0.9], [0] * 4 + [1] * 4
    sweep = swept(scores, targets, [0.2, 0.5, 0.8], labels=["no", "yes"], rows=rows)
    assert sweep.expected_cost(costs).tolist() == [0.375, 0.75, 1.25]
    assert sweep.best_threshold("expected_cost", costs=costs) == 0.2
    assert sweep.at(0.8).expected_cost(costs) == 1.25


def test_costs_follow_the_positive_class_and_refuse_other_labels():
    cm = ConfusionMatrix.from_matrix(
        [[5, 3], [1, 1]], rows="true", labels=["yes", "no"], positive="yes"
    )
    assert cm.expected_cost({"fp": 1, "fn": 5}) == cm.expected_cost(NAMED) == 1.6
    with pytest.raises(ValueError, match="rename them"):
        cm.expected_cost(NAMED.rename({"yes": "maybe"}).iloc[::-1])


def test_flagging_nothing_or_everything_may_be_best():
    exact = ThresholdSweep.from_data(scores=[0.1, 0.4, 0.9], targets=[1, 0, 0])
    assert exact.best_threshold("expected_cost", costs={"fp": 10, "fn": 1}) == math.inf
    assert exact.best_threshold("expected_cost", costs={"fp": 1, "fn": 10}) == 0.1
    listed = swept([0.1, 0.4, 0.9], [1, 0, 0], [0.5])
    assert listed.best_threshold("expected_cost", costs={"fp": 1, "fn": 10}) == -math.inf
    assert listed.at(-math.inf).recall(average="binary") == 1


def test_a_label_without_positives_has_no_best_threshold():
    sweep = swept(
        [[0.9, 0.2], [0.1, 0.3]], [[1, 0], [0, 0]], "auto", labels=["a", "b"], multilabel=True
    )
    best = sweep.best_threshold("f1")
    assert 0.1 < best[0] <= 0.9
    assert np.isnan(best[1])


@pytest.mark.parametrize(
    "choose", [lambda x: x.best_threshold(), lambda x: x.threshold_at(recall=1)]
)
def test_logits_in_a_sweep_of_probabilities(choose):
    with pytest.raises(ValueError, match='score_type="logit"'):
        choose(swept([3, 5, 8, 9], [0, 0, 1, 1], 200))
    assert 5 < choose(swept([3, 5, 8, 9], [0, 0, 1, 1], "auto")) <= 8


def test_an_exact_sweep_is_exact_only_for_its_own_scores():
    sweep = ThresholdSweep.from_data(scores=[1, 2, 2, 4], targets=[0, 0, 1, 1])
    own = sweep.state_dict()
    sweep.reset()
    sweep.update([5, 6, 7, 8], [0, 0, 1, 1])
    other = sweep.state_dict()
    sweep.load_state_dict(own)
    assert sweep.roc_auc() == 0.875
    sweep.load_state_dict(other)
    with pytest.raises(ValueError, match="merge sweeps"):
        sweep.roc_auc()


@pytest.mark.parametrize("name", ["support", "all", "sum"])
def test_a_class_that_is_named_like_totals(name):
    names = ["billing", "sales", name]
    table = pd.DataFrame([[3, 1, 2], [1, 1, 3], [4, 2, 3]], names, names)
    for given in (table, table.T):
        assert ConfusionMatrix.from_matrix(given, rows="true").total == 20


COUNTS = {"TP": 40, "FP": 10, "FN": 5, "TN": 45}


@pytest.mark.parametrize("given", [COUNTS, pd.Series(COUNTS), pd.DataFrame([COUNTS])], ids=range(3))
@pytest.mark.parametrize(
    "options", [{}, {"rows": "true"}, {"labels": ["ill", "well"], "positive": "ill"}]
)
def test_four_counts_by_name(given, options):
    cm = ConfusionMatrix.from_matrix(given, **options)
    assert (cm.accuracy(), cm.precision(average="binary")) == (0.85, 0.8)

"""Errors name the cure that fits, and misleading uses get a warning."""

import pickle

import numpy as np
import pytest

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, metrics

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CITYSCAPES = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]


@pytest.mark.parametrize(
    ("options", "preds", "targets", "cure"),
    [
        ({"num_classes": 3}, [1, 2, 3], [1, 2, 3], r"labels=\[1, 2, 3\]"),
        ({"num_classes": 3}, [1, 2, 3], [1, 2, 2], r"labels=\[1, 2, 3\]"),
        ({"num_classes": 3}, [0, 1, 2], [0, 1, 3], "add it to num_classes"),
        ({"num_classes": 2}, [-1, 1], [1, -1], r"labels=\[-1, 1\]"),
        ({"num_classes": 19}, list(range(19)), CITYSCAPES[::-1], "many distinct values.*labels={"),
        ({"labels": ["a", "b"]}, ["a"], ["c"], "add it to num_classes or labels"),
        ({"num_classes": 2}, [-1, 0, 1], [0, 0, 1], "catch_all="),
        ({"labels": ["a", "b"]}, ["unsure"], ["a"], "catch_all="),
        ({"num_classes": 2}, [[0.2, 0.8], [0.6, 0.4]], [[0, 1], [1, 0]], "give one_hot=True"),
        ({"num_classes": 3}, np.zeros((2, 3, 4, 4)), np.zeros((2, 8, 8)), "Upsample the scores"),
    ],
)
def test_the_cure_drops_no_class_and_flatters_no_model(options, preds, targets, cure):
    with pytest.raises(ValueError, match=cure) as error:
        ConfusionMatrix(**options).update(preds, targets)
    assert "ignore_index=" not in str(error.value)
    assert "threshold=" not in str(error.value)
    assert "invalid prediction" not in str(error.value) or "skip" not in str(error.value)


def test_a_metric_given_labels_points_to_from_data():
    with pytest.raises(TypeError, match=r"takes Outcomes.*from_data"):
        metrics.accuracy([0, 1], [0, 1])


def test_one_hot_rows_without_the_option(framework):
    rows = np.eye(3, dtype=int)[[0, 1, 2, 2]]
    with pytest.raises(ValueError, match=r"one_hot=True.*one_hot=False"):
        framework.update(ConfusionMatrix(3), rows, rows)
    assert framework.update(ConfusionMatrix(3, one_hot=True), rows, rows).total == 4
    as_labels = pickle.loads(pickle.dumps(ConfusionMatrix(3, one_hot=False)))
    assert framework.update(as_labels, rows, rows).total == 12


def test_logits_at_a_threshold_for_probabilities(framework):
    with pytest.raises(ValueError, match="taken as probabilities"):
        framework.update(MultilabelConfusionMatrix(2, threshold=0.5), [[-2.0, 3.0]], [[0, 1]])
    framework.update(MultilabelConfusionMatrix(2, threshold=0), [[-2.0, 3.0]], [[0, 1]])


@pytest.mark.parametrize("labels", [[1, 0], [True, False], [1, -1]])
def test_a_positive_class_that_comes_first(labels):
    with pytest.raises(ValueError, match="positive="):
        ConfusionMatrix(labels=labels, threshold=0.5)
    with pytest.raises(ValueError, match="by the order of the labels"):
        ThresholdSweep(labels=labels)
    cm = ConfusionMatrix.from_matrix([[3, 1], [2, 2]], rows="true", labels=labels)
    assert cm.recall(average="binary") == 0.75
    assert cm.copy(positive=labels[1]).recall(average="binary") == 0.5

"""One accumulator and batch for each way of counting: name -> (make, preds, targets, others)."""

import numpy as np

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, TopK
from tests import oracle

PREDS, TARGETS = oracle.labels((2, 30), 4)
SCORES = np.random.default_rng(0).random((2, 4, 30), np.float32)
MASK = np.arange(60).reshape(2, 30) % 7 > 0

SET_UPS = {
    "labels": (lambda: ConfusionMatrix(4, ignore_index=[1, -100]), PREDS, TARGETS, {}),
    "scores": (lambda: ConfusionMatrix(4), SCORES, TARGETS, {"mask": MASK}),
    "values": (lambda: ConfusionMatrix(labels=[9, 3, 6, 0]), PREDS * 3, TARGETS * 3, {}),
    "catch-all": (lambda: ConfusionMatrix(4, catch_all="other"), PREDS + 1, TARGETS, {}),
    "many classes": (lambda: ConfusionMatrix(90), PREDS, TARGETS, {}),
    "weights": (lambda: ConfusionMatrix(4, weighted=True), PREDS, TARGETS, {"weights": MASK / 4}),
    "few weights": (
        lambda: ConfusionMatrix(90, weighted=True),
        PREDS,
        TARGETS,
        {"weights": MASK / 4},
    ),
    "one-hot": (lambda: ConfusionMatrix(4, one_hot=True), PREDS, SCORES, {}),
    "threshold": (lambda: ConfusionMatrix(2, threshold=0.3), SCORES[:, 0], TARGETS % 2, {}),
    "groups": (lambda: ConfusionMatrix(4, groups=2), PREDS, TARGETS, {"group": [1, 0]}),
    "classwise": (lambda: ConfusionMatrix(4, store="classwise"), PREDS, TARGETS, {}),
    "multilabel": (
        lambda: MultilabelConfusionMatrix(4, threshold=[0.2, 0.4, 0.6, 0.8]),
        SCORES,
        SCORES[::-1] > 0.5,
        {},
    ),
    "sweep": (lambda: ThresholdSweep(9, 4), SCORES, TARGETS, {}),
    "logits": (
        lambda: ConfusionMatrix(2, threshold=0.3, score_type="logit"),
        4 * SCORES[:, 0] - 2,
        TARGETS % 2,
        {},
    ),
    "softmax": (lambda: ThresholdSweep(9, 4, score_type="logit"), 9 * SCORES - 4, TARGETS, {}),
    "two columns": (lambda: ThresholdSweep(9, positive=0), SCORES[:, :2], TARGETS % 2, {}),
    "multilabel sweep": (
        lambda: ThresholdSweep(9, 4, multilabel=True, groups=2),
        SCORES,
        SCORES[::-1] > 0.5,
        {"group": [1, 0]},
    ),
    "top-k": (
        lambda: TopK(4, 2, groups=2),
        SCORES.round(1),
        TARGETS,
        {"mask": MASK, "group": [1, 0]},
    ),
}

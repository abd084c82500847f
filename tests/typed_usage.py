"""Programs for strict mypy, which test_typing.py runs on this file. Nothing here is executed.

An ignore that is not needed is an error, so each one says that its line is rejected, and why.
"""

import functools
from typing import Any, Literal, assert_type

import numpy as np
from numpy.typing import NDArray

import cmcore
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, metrics
from cmcore import functional as F


def rejected(cm: ConfusionMatrix) -> None:
    cm.f1(avrage="macro")  # type: ignore[call-arg]
    cm.f1(average="mean")  # type: ignore[arg-type]
    cm.fbeta()  # type: ignore[call-arg]
    cm.kappa(weights="cubic")  # type: ignore[arg-type]
    cm.accuracy(average="macro")  # type: ignore[arg-type]
    cm.recall(exlude=[1])  # type: ignore[call-arg]
    cm + 1  # type: ignore[operator]
    metrics.f1(cm)  # type: ignore[arg-type]
    metrics.fbeta(cm.outcomes())  # type: ignore[call-arg]
    F.empty(3, ignore_idx=3)  # type: ignore[call-arg]
    F.empty(3, rows="truth")  # type: ignore[arg-type]
    ConfusionMatrix.from_matrix([[1]], rows="true", weigted=True)  # type: ignore[call-arg]
    cmcore.load("counts").acuracy()  # type: ignore[union-attr]


def accepted(cm: ConfusionMatrix, tags: MultilabelConfusionMatrix, sweep: ThresholdSweep) -> None:
    cm.f1(average="macro", exclude=["cat", 3], zero_division=1, by_group=True)
    cm.fbeta(2)
    cm.kappa(weights="linear")
    tags.accuracy(average="micro", exclude=[1])
    cm.interval(functools.partial(metrics.recall, average="binary"))
    F.update(F.empty(3, ignore_index=3, rows="true"), [0], [1])
    ConfusionMatrix(labels=cm.labels)
    assert_type(sum([cm, cm]), ConfusionMatrix | Literal[0])
    assert_type(sum([cm, cm], start=cm), ConfusionMatrix)
    assert_type(cm.to_numpy(), NDArray[Any])
    assert_type(cm.total, float)
    assert_type(cm.labels, list[int | float | str])
    assert_type(cm.most_confused()[0].count, float)
    assert_type(cm.report().to_dict(), dict[str, float])
    assert_type(cm.interval("f1")[0], float | NDArray[np.float64])
    assert_type(sweep.thresholds, NDArray[np.float64])
    assert_type(sweep.best_threshold(), float | NDArray[np.float64])
    assert_type(cmcore.load("counts").total, float)
    assert_type(ConfusionMatrix.load("counts"), ConfusionMatrix)

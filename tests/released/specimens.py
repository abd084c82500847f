"""One of each public object that can be stored, made through the public interface alone."""

import functools
import math

import numpy as np

import cmcore
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep
from cmcore import functional as F
from tests.frameworks import FRAMEWORKS

MATRIX_BATCH = {"preds": [-1, 5, 5, 5, 7, 7], "targets": [-1, -1, -1, 9, 5, 7]}
WEIGHTED_BATCH = {"preds": [0.1, 0.7], "targets": [1, 1], "group": [0, 1], "weights": [0.5, 2.0]}
MULTILABEL_BATCH = {"preds": [[0.5, 0.5]], "targets": [[1, 1]]}
SWEEP_BATCH = {"preds": [[0.1, 0.6, 0.3]], "targets": [2]}


def _counted(accumulator, batch):
    accumulator.update(**batch)
    return accumulator


def matrix(framework):
    labels = {-1: "猫", 5: "=1+1", 7: "pig"}
    options = {"rows": "true", "ignore_index": [9, math.nan], "framework": framework}
    return _counted(ConfusionMatrix(labels=labels, **options), MATRIX_BATCH)


def weighted(framework):
    options = {"groups": ["n", "s"], "threshold": 0.5, "weighted": True, "framework": framework}
    return _counted(ConfusionMatrix(2, **options), WEIGHTED_BATCH)


def classwise(framework):
    cm = ConfusionMatrix(3, store="classwise", one_hot=True, class_axis=-1, framework=framework)
    return _counted(cm, {"preds": [0, 2], "targets": [[1, 0, 0], [0, 1, 0]]})


def multilabel(framework):
    tags = MultilabelConfusionMatrix(labels=["a", "b"], threshold=[0.3, 0.6], framework=framework)
    return _counted(tags, MULTILABEL_BATCH)


def sweep(framework):
    return _counted(ThresholdSweep([0.2, 0.3], 3, framework=framework), SWEEP_BATCH)


def binary_sweep(framework):
    return _counted(ThresholdSweep(5, framework=framework), {"preds": [0.6], "targets": [1]})


ACCUMULATORS = (matrix, weighted, classwise, multilabel, sweep, binary_sweep)


def in_framework(framework):
    found = {}
    for make in ACCUMULATORS:
        found[make.__name__] = make(framework)
        found[f"{make.__name__} state"] = make(framework).to_state()
        found[f"{make.__name__} outcomes"] = make(framework).outcomes()
    found["empty state"] = F.empty(3, framework=framework)
    return found


def on_host():
    cm = matrix("numpy")
    return {
        "report": cm.report(["recall", "kappa"], sort_by="recall", intervals=True),
        "report by group": weighted("numpy").report(by_group=True),
        "confusions": cm.most_confused(),
        "plain outcomes": cmcore.Outcomes.from_matrix(np.array([[5, 1], [2, 3]]), rows="true"),
        "errors": [cmcore.InvalidLabelError("label"), cmcore.FormatError("format")],
        "functions": [cmcore.metrics.f1, F.update, cmcore.load, cmcore.plot_difference],
        "partial": functools.partial(cmcore.metrics.fbeta, beta=2),
    }


def modules():
    from cmcore.integrations.torch import ConfusionMatrixModule

    module = ConfusionMatrixModule(labels=["a", "b"], persistent=True)
    module.update([0, 1, 1], [0, 0, 1])
    return {"module": module, "state dict": dict(module.state_dict())}


PICKLES = {
    "host": on_host,  # first, since importing some frameworks changes how exceptions are pickled
    **{framework: functools.partial(in_framework, framework) for framework in FRAMEWORKS},
    "modules": modules,
}

KERAS_X, KERAS_Y = np.eye(3, dtype=np.float32)[[0, 1, 1, 2]], np.array([0, 0, 1, 2])


def keras_model():
    """A model that predicts its input, evaluated once, so that its metric holds counts."""
    import keras

    from cmcore.integrations.keras import Metric

    layer = keras.layers.Dense(3, "softmax", kernel_initializer="identity")
    model = keras.Sequential([keras.Input((3,)), layer])
    metric = Metric(labels=["a", "b", "c"], metrics=["accuracy", "f1"], ignore_index=9)
    model.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy", metrics=[metric])
    model.fit(KERAS_X, KERAS_Y, verbose=0)
    return model


def shown(report):
    return [str(report), repr(report), report.to_dict(), report.to_csv()]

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


def catch_all(framework):
    options = {"catch_all": "other", "positive": 0.5, "on_invalid": "skip", "framework": framework}
    cm = ConfusionMatrix(labels=[0.5, 1.5], **options)
    return _counted(cm, {"preds": [0.5, 9, 1.5, 0.5], "targets": [0.5, 0.5, 0.5, 7]})


def multilabel_sweep(framework):
    tags = ThresholdSweep([0.2, 0.6], labels=["a", "b"], multilabel=True, framework=framework)
    return _counted(tags, MULTILABEL_BATCH)


def exact_sweep(framework):
    batch = {"scores": [0.5, 0.25, 0.75, 0.25], "targets": ["no", "yes", "no", "no"]}
    return ThresholdSweep.from_data(**batch, positive="no", framework=framework)


def top_k(framework):
    top = cmcore.TopK(labels=["a", "b", "c"], k=2, groups=["n", "s"], framework=framework)
    return _counted(top, {"preds": [[0.1, 0.6, 0.3]] * 3, "targets": [2, 1, 0], "group": [0, 1, 1]})


def boxes(framework, store="dense"):
    cm = cmcore.BoxConfusionMatrix(labels={3: "cat", 8: "dog"}, iou=0.6, groups=2, store=store)
    found = {"boxes": [[0, 0, 9, 9], [20, 0, 29, 9]], "labels": [3, 8], "scores": [0.9, 0.8]}
    batch = {"preds": [found], "targets": [{"boxes": [[0, 0, 9, 8]], "labels": [3]}], "group": 1}
    return _counted(cm, batch).to(framework)


def spans(framework):
    cm = cmcore.SpanConfusionMatrix(tags={0: "O", 1: "B-PER", 2: "B-LOC"}, scheme="IOB2")
    return _counted(cm, {"preds": [[1, 2, 0, 1]], "targets": [[1, 1, 2, -100]]}).to(framework)


def sparse(framework):
    cm = ConfusionMatrix(5, groups=2, store="sparse", weighted=True, framework=framework)
    return _counted(cm, {"preds": [4, 0], "targets": [1, 0], "group": [1, 0], "weights": [0.5, 2]})


def sparse_boxes(framework):
    return boxes(framework, "sparse")


def kept(framework, ids=None, store="dense"):
    cm = ConfusionMatrix(2, groups=2, keep_samples=True, store=store, framework=framework)
    scores = [[0.25, 0.75], [0.5, 0.25], [0.125, 0.875], [1, 0]]
    batch = {"preds": scores, "targets": [0, 0, 0, 1], "group": [0, 1, 1, 0], "ids": ids}
    return _counted(cm, batch | {"mask": [True, False, True, True]})


def kept_texts(framework):
    return kept(framework, ["猫", "", "=1+1", "d"], "sparse")


def kept_integers(framework):
    return kept(framework, [2**40, -1, 7, 0], "classwise")


OF_FIXED_SIZE = (matrix, weighted, classwise, multilabel, sweep, binary_sweep, catch_all)
OF_FIXED_SIZE += (multilabel_sweep, exact_sweep, top_k, boxes, spans)
ACCUMULATORS = (*OF_FIXED_SIZE, sparse, sparse_boxes, kept, kept_texts, kept_integers)


def answers(accumulator):
    """What it tells a user, as JSON has it."""
    outcomes = accumulator.outcomes(by_group=getattr(accumulator, "groups", None) is not None)
    found = {name: np.asarray(getattr(outcomes, name)).tolist() for name in ("tp", "fp", "fn")}
    found |= {
        name: getattr(accumulator, name) for name in ("labels", "total", "ignored", "invalid")
    }
    found["class"] = type(accumulator).__name__
    if type(accumulator) is ConfusionMatrix and "samples" in accumulator.state_dict():
        found["examples"] = [accumulator.examples(true=label) for label in accumulator.labels]
    return found


def in_framework(framework):
    found = {}
    for make in ACCUMULATORS:
        found[make.__name__] = make(framework)
        found[f"{make.__name__} outcomes"] = make(framework).outcomes()
    found |= {f"{make.__name__} state": make(framework).to_state() for make in OF_FIXED_SIZE}
    found["empty state"] = F.empty(3, framework=framework)
    return found


def on_host():
    cm = matrix("numpy")
    return {
        "report": cm.report(["recall", "kappa"], sort_by="recall", intervals=True),
        "report by group": weighted("numpy").report(by_group=True),
        "comparison": cmcore.compare(kept("numpy"), kept("numpy"), ["accuracy"]),
        "diagnostic report": kept("numpy").diagnostic_report(),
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


def flat_states():
    """As checkpoints of JAX's trees hold them: the leaves, and a structure with the options."""
    import jax

    return {make.__name__: jax.tree.flatten(make("jax").to_state()) for make in OF_FIXED_SIZE}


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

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


SCORES = {"preds": [0.001, 0.004, 0.3, 0.6, 0.5, 0.9], "targets": [0, 1, 0, 1, 0, 1]}
LOGITS = {"preds": [[1.0, -1], [7, 5], [0, 2], [-3, -2]], "targets": [0, 0, 1, 1]}
FRAUD = {"preds": [0.9, 0.8, 0.6, 0.1], "targets": ["fraud", "fraud", "legit", "legit"]}


def default_sweep(framework):
    return _counted(ThresholdSweep(framework=framework), SCORES)


def auto_sweep(framework):
    batch = {"preds": [-3.0, 0.25, 0.5, 8], "targets": [0, 1, 0, 1]}
    return _counted(ThresholdSweep("auto", framework=framework), batch)


def default_sweep_of_classes(framework):
    batch = {"preds": [[0.1, 0.6, 0.3], [0.5, 0.25, 0.25], [0.25, 0.5, 0.25]], "targets": [2, 0, 1]}
    return _counted(ThresholdSweep(num_classes=3, framework=framework), batch)


def first_class_positive(framework):
    sweep = ThresholdSweep([0.5], labels=["fraud", "legit"], positive="fraud", framework=framework)
    return _counted(sweep, FRAUD)


def found_groups(framework):
    cm = ConfusionMatrix(2, groups="auto", framework=framework)
    return _counted(cm, {"preds": [0, 1, 1], "targets": [0, 0, 1], "group": ["s", "n", "s"]})


def found_classes(framework):
    return ConfusionMatrix.from_data(preds=["b", "a"], targets=["a", "a"], framework=framework)


def kept_sweep(framework):
    options = {"groups": 2, "keep_samples": True, "store": "sparse", "framework": framework}
    return _counted(ThresholdSweep(**options), SCORES | {"group": [0, 0, 0, 1, 1, 1]})


def kept_multilabel(framework):
    batch = {"preds": [{"x"}, {"x", "y"}], "targets": [{"x"}, set()], "ids": ["a", "b"]}
    return MultilabelConfusionMatrix.from_data(**batch, framework=framework)


def kept_boxes(framework, **options):
    found = {"boxes": [[0, 0, 9, 9], [40, 0, 49, 9], [20, 0, 29, 9]], "labels": [0] * 3}
    batch = {
        "preds": [found | {"scores": [0.9, 0.5, 0.1]}],
        "targets": [{"boxes": [[0, 0, 9, 8], [20, 0, 29, 9]], "labels": [0, 0]}],
    }
    return _counted(cmcore.BoxConfusionMatrix(2, keep_samples=True, **options), batch).to(framework)


def kept_sure_boxes(framework):
    return kept_boxes(framework, min_score=0.3)


def kept_spans(framework):
    batch = {"preds": [["B-PER", "O"]], "targets": [["B-PER", "B-LOC"]], "ids": ["s1"]}
    return cmcore.SpanConfusionMatrix.from_data(**batch).to(framework)


def once_accepted():
    """Counts whose programs now raise. Only their release can make them."""
    return {
        "logits of classes": _counted(ThresholdSweep("auto", 2), LOGITS),
        "guessed positive": ThresholdSweep.from_data(
            scores=FRAUD["preds"], targets=["legit", "fraud", "legit", "fraud"]
        ),
        "yes first": _counted(ConfusionMatrix(labels=["yes", "no"], threshold=0.55), SCORES),
    }


OF_FIXED_SIZE = (matrix, weighted, classwise, multilabel, sweep, binary_sweep, catch_all)
OF_FIXED_SIZE += (multilabel_sweep, exact_sweep, top_k, boxes, spans)
OF_FIXED_SIZE += (default_sweep, auto_sweep, default_sweep_of_classes, first_class_positive)
ACCUMULATORS = (*OF_FIXED_SIZE, sparse, sparse_boxes, kept, kept_texts, kept_integers)
ACCUMULATORS += (found_groups, found_classes, kept_sweep, kept_multilabel)
ACCUMULATORS += (kept_boxes, kept_sure_boxes, kept_spans)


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


def figures(accumulator):
    """More answers: those that rest on its thresholds, its scores or its samples."""
    found = {"groups": accumulator.groups}
    if isinstance(accumulator, ThresholdSweep):
        cuts = accumulator.thresholds
        found["thresholds"] = [cuts.size, cuts[0], cuts[-1]]
        found["roc_auc"] = np.nan_to_num(accumulator.roc_auc(), nan=-1).round(6).tolist()
    if "samples" in accumulator.state_dict() and hasattr(accumulator, "sweep"):
        found["average_precision"] = round(accumulator.average_precision(average="macro"), 9)
        found["thresholds"] = accumulator.sweep().thresholds.tolist()
    return found


def in_framework(framework, release=None):
    """Of a `release` that has files, they are made from those, since defaults have changed."""
    found = {}
    for make in ACCUMULATORS:
        name = make.__name__
        is_stored = release is not None and (release / f"{name}.cmcore").exists()
        counts = (
            cmcore.load(release / f"{name}.cmcore", framework=framework)
            if is_stored
            else make(framework)
        )
        found |= {name: counts, f"{name} outcomes": counts.outcomes()}
        if make in OF_FIXED_SIZE:
            found[f"{name} state"] = counts.to_state()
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
        "slices": cmcore.slices(
            {"p": [0, 1] * 40, "t": [1] * 80, "by": [0, 1] * 40}, "p", "t", "by"
        ),
        "stratified": cmcore.stratified(kept("numpy"), [10, 20]),
        "box sweep": kept_boxes("numpy").sweep(),
        "input error": cmcore.InputError("input"),
        "warning": cmcore.CmcoreWarning("warning"),
        "partial": functools.partial(cmcore.metrics.fbeta, beta=2),
    }


def modules():
    from cmcore.integrations import torch

    if "ConfusionMatrixModule" in vars(torch):  # up to version 3
        module = torch.ConfusionMatrixModule(labels=["a", "b"], persistent=True)
    else:
        module = torch.MetricModule(ConfusionMatrix(labels=["a", "b"]), (), persistent=True)
    module.update([0, 1, 1], [0, 0, 1])
    return {"module": module, "state dict": dict(module.state_dict())}


def metric_modules():
    """A model's metrics, as a training script makes them."""
    import torch

    from cmcore.integrations.torch import MetricModule

    return torch.nn.ModuleDict(
        {
            make.__name__: MetricModule(make("numpy"), persistent=persistent)
            for make, persistent in [
                (matrix, True),
                (default_sweep, "sum"),
                (auto_sweep, True),
                (default_sweep_of_classes, True),
                (top_k, "sum"),
                (kept_boxes, True),
            ]
        }
    )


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
KERAS_PAIRS = [np.eye(2, dtype=np.float32)[x] for x in ([0, 1, 1, 1], [0, 0, 0, 1])]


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


def keras_model_of_each_kind():
    """Two classes, with a metric of each kind that Keras can have."""
    import keras

    from cmcore.integrations.keras import Metric

    layer = keras.layers.Dense(2, "softmax", kernel_initializer="identity")
    model = keras.Sequential([keras.Input((2,)), layer])
    metrics = [
        Metric(2, metrics=["recall"], name="matrix"),
        Metric(2, metrics=["precision"], multilabel=True, threshold=0.5, name="tags"),
        Metric(2, k=1, name="top"),
    ]
    model.compile(keras.optimizers.SGD(0.0), "categorical_crossentropy", metrics=metrics)
    model.fit(*KERAS_PAIRS, verbose=0)
    return model


def shown(report):
    return [str(report), repr(report), report.to_dict(), report.to_csv()]

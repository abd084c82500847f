"""The Keras metric on the backend that KERAS_BACKEND names, which is fixed at import."""

import math
import tempfile
from unittest import mock

import keras
import numpy as np
import pytest
import sklearn.metrics as sk

from cmcore import InvalidLabelError
from cmcore.integrations.keras import Metric
from tests import manual, oracle, processes
from tests.released.specimens import KERAS_PAIRS, KERAS_X, KERAS_Y

PREDS, TARGETS = oracle.labels(100, 10)
X, WEIGHTS = np.eye(10, dtype=np.float32)[PREDS], np.arange(100, dtype=np.float32) % 7 / 4
QUIET = {"verbose": 0, "batch_size": 32}


def copying_model(shape=(10,), **compile_options):
    """Predicts its input, and learns nothing."""
    layer = keras.layers.Dense(
        shape[-1], "softmax" if shape[-1] > 1 else None, kernel_initializer="identity"
    )
    model = keras.Sequential([keras.Input(shape), layer])
    model.compile(keras.optimizers.SGD(0.0), **compile_options)
    return model


def check_fit_and_evaluate():
    sparse, one_hot = "sparse_categorical_crossentropy", "categorical_crossentropy"
    for loss, y in ((sparse, TARGETS), (one_hot, np.eye(10)[TARGETS])):
        plain = Metric(10, metrics=["accuracy", "mcc"])
        weighted = Metric(10, metrics="f1", weighted=True, name="weighted")
        model = copying_model(loss=loss, metrics=[plain], weighted_metrics=[weighted])
        validation = (X[:32], y[:32])
        logs = model.fit(X, y, sample_weight=WEIGHTS, epochs=2, validation_data=validation, **QUIET)
        assert logs.history["accuracy"] == pytest.approx([np.mean(PREDS == TARGETS)] * 2)
        assert plain.confusion_matrix().total == 32

        logs = model.evaluate(X, y, sample_weight=WEIGHTS, return_dict=True, **QUIET)
        f1 = sk.f1_score(TARGETS, PREDS, average="macro", sample_weight=WEIGHTS)
        assert (logs["mcc"], logs["f1"]) == pytest.approx(
            (sk.matthews_corrcoef(TARGETS, PREDS), f1)
        )
        for metric, weights in ((plain, None), (weighted, WEIGHTS)):
            expected = oracle.count(PREDS, TARGETS, 10, weights=weights)[0]
            assert metric.confusion_matrix().to_numpy().tolist() == expected

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        loaded = keras.saving.load_model(f"{folder}/model.keras")
    assert loaded.evaluate(X, y, sample_weight=WEIGHTS, return_dict=True, **QUIET) == logs


def check_invalid_samples_and_thresholds():
    metric = Metric(2, threshold=0.5)
    model, scores = copying_model((1,), loss="mse", metrics=[metric]), np.float32([[0.2], [0.7]])
    assert math.isnan(
        model.evaluate(scores, np.array([0, 5]), return_dict=True, **QUIET)["accuracy"]
    )
    with pytest.raises(InvalidLabelError, match="such as 5"):
        metric.confusion_matrix()
    assert model.evaluate(scores, np.array([1, 1]), return_dict=True, **QUIET)["accuracy"] == 0.5

    metric = Metric(2, threshold=0.5, score_type="logit", metrics=["recall"])
    model, logits = (
        copying_model((1,), loss="mse", metrics=[metric]),
        np.float32([[0.2], [-3], [-1]]),
    )
    assert model.evaluate(logits, np.array([1, 1, 0]), return_dict=True, **QUIET)["recall"] == 0.5


def check_padding():
    embedding = keras.layers.Embedding(4, 4, embeddings_initializer="identity", mask_zero=True)
    model = keras.Sequential(
        [
            keras.Input((3,), dtype="int32"),
            embedding,
            keras.layers.Dense(4, "softmax", kernel_initializer="identity"),
        ]
    )
    model.compile(loss="sparse_categorical_crossentropy", metrics=[metric := Metric(4)])
    tokens = np.array([[1, 2, 0], [3, 0, 0]])
    logs = model.evaluate(tokens, np.where(tokens, tokens, 1), return_dict=True, **QUIET)
    assert (logs["accuracy"], metric.confusion_matrix().ignored) == (1, 3)


def check_multilabel_and_top_k():
    scores, tags = np.random.default_rng(0).random((2, 100, 10), np.float32)
    tags, multilabel = (tags > 0.5).astype(np.float32), {"multilabel": True, "threshold": 0.1}
    for metric, y, loss in (
        (Metric(10, metrics=["f1"], average="micro", **multilabel), tags, "binary_crossentropy"),
        (Metric(10, k=3), TARGETS, "sparse_categorical_crossentropy"),
        (Metric(10, k=3), np.eye(10)[TARGETS], "categorical_crossentropy"),
    ):
        model = copying_model(loss=loss, metrics=[metric])
        logs, predicted = (
            model.evaluate(scores, y, return_dict=True, **QUIET),
            model.predict(scores, **QUIET),
        )
        if y is tags:
            expected = {"f1": sk.f1_score(y, predicted >= 0.1, average="micro")}
        else:
            expected = {"top_3_accuracy": sk.top_k_accuracy_score(TARGETS, predicted, k=3)}
        assert logs == pytest.approx(expected | {"loss": logs["loss"]})
        again = Metric.from_config(metric.get_config())
        again.update_state(y, predicted)
        assert again.confusion_matrix() == metric.confusion_matrix()


def check_areas_and_each_class():
    rng = np.random.default_rng(0)
    scores, tags = rng.random((100, 10), np.float32), rng.random((100, 10)) < 0.4
    for size, width, y, options in (
        (2, 1, tags[:, 0] * 1, {}),
        (2, 2, tags[:, 0] * 1, {}),
        (2, 2, np.eye(2)[tags[:, 0] * 1], {}),
        (10, 10, np.eye(10)[TARGETS], {}),
        (10, 10, tags * 1.0, {"multilabel": True}),
    ):
        metric = Metric(size, metrics=["recall", "roc_auc", "average_precision"], **options)
        x = scores[:, :width] / (1 if options or width == 1 else scores[:, :width].sum(1)[:, None])
        metric = Metric.from_config(metric.get_config())
        metric.update_state(y, x)
        decided = x >= 0.5 if options or width == 1 else np.eye(width)[x.argmax(1)]
        if size == 2:
            y, x, decided = tags[:, 0], x[:, -1], decided[:, -1]
        expected = {
            "recall": sk.recall_score(y, decided, average="binary" if size == 2 else "macro"),
            "roc_auc": sk.roc_auc_score(y, x),
            "average_precision": sk.average_precision_score(y, x),
        }
        found = {key: float(value) for key, value in metric.result().items()}
        assert found == pytest.approx(expected, abs=3e-3), (size, width)
        assert float(np.mean(metric.sweep().to("numpy").roc_auc())) == pytest.approx(
            found["roc_auc"]
        )

    metric = Metric(10, metrics=["roc_auc", "recall"], average=None)
    model = copying_model(loss="sparse_categorical_crossentropy", metrics=[metric])
    logs = model.evaluate(X, TARGETS, return_dict=True, **QUIET)
    for name, expected in {
        "recall": sk.recall_score(TARGETS, PREDS, average=None),
        "roc_auc": sk.roc_auc_score(np.eye(10)[TARGETS], X, average=None),
    }.items():
        assert [logs[f"{name}/{x}"] for x in range(10)] == pytest.approx(expected)


def check_callbacks_go_the_right_way():
    metrics = [Metric(10, metrics=["f1", "mcc"]), Metric(10, metrics=["fnr"]), Metric(10, k=3)]
    model = copying_model(loss="sparse_categorical_crossentropy", metrics=metrics)
    model.evaluate(X[:32], TARGETS[:32], **QUIET)

    def best(key):
        with tempfile.TemporaryDirectory() as folder:
            only = {"save_best_only": True, "save_weights_only": True}
            saving = keras.callbacks.ModelCheckpoint(f"{folder}/a.weights.h5", key, **only)
            callbacks = [saving, keras.callbacks.EarlyStopping(key, patience=9)]
            run = keras.callbacks.CallbackList(callbacks, model=model)
            run.on_train_begin()
            for epoch, value in enumerate([0.5, 0.9, 0.1]):
                run.on_epoch_end(epoch, {key: value})
        [value] = {float(callback.best) for callback in callbacks}
        return value

    assert [best(x) for x in ("val_f1", "fnr", "val_top_3_accuracy")] == [0.9, 0.1, 0.9]
    with pytest.raises(ValueError, match="mode='max'"):
        best("val_mcc")


def check_direct_calls():
    metric = Metric(10, weighted=True)
    metric.update_state(TARGETS.reshape(4, 5, 5), X.reshape(4, 5, 5, 10), [1.0, 0.0, 0.0, 0.5])
    assert metric.confusion_matrix().total == 37.5
    metric = Metric(2)
    for _ in range(2):
        metric.update_state(np.zeros(2**23 + 1, np.int8), np.zeros(2**23 + 1, np.int8))
    metric.update_state([0], [0])
    assert metric.confusion_matrix().total == 2**24 + 3
    with pytest.raises(ValueError, match="weighted=True"):
        metric.update_state([0], [0], [1.0])
    with pytest.raises(ValueError, match="no metric 'auc'"):
        Metric(2, metrics=["auc"])


def check_a_device_without_float64():
    """The meta device stands for MPS, which Keras's torch backend picks by default."""
    from cmcore_backends.torch_adapter import ops

    with (
        mock.patch.object(ops, "is_mps", lambda device: str(device) == "meta"),
        keras.device("meta"),
    ):
        assert [variable.dtype for variable in Metric(3).variables] == ["int64", "float32"]


def check_released_models():
    paths = list(processes.ROOT.glob(f"tests/released/*/{keras.backend.backend()}.keras"))
    assert paths
    for path in paths:
        model = keras.saving.load_model(path)
        logs = model.evaluate(KERAS_X, KERAS_Y, return_dict=True, **QUIET)
        assert (logs["accuracy"], logs["f1"]) == pytest.approx((3 / 4, 7 / 9))
        [metric] = model.metrics[-1].metrics
        cm = metric.confusion_matrix()
        assert (cm.labels, cm.total) == (["a", "b", "c"], 4)
    paths = list(processes.ROOT.glob(f"tests/released/*/{keras.backend.backend()}-kinds.keras"))
    assert paths
    for path in paths:
        logs = keras.saving.load_model(path).evaluate(*KERAS_PAIRS, return_dict=True, **QUIET)
        figures = logs["recall"], logs["precision"], logs["top_1_accuracy"]
        assert figures == pytest.approx((2 / 3, 2 / 3, 1 / 2))


if __name__ == "__main__":
    check_fit_and_evaluate()
    check_invalid_samples_and_thresholds()
    check_padding()
    check_multilabel_and_top_k()
    check_areas_and_each_class()
    check_callbacks_go_the_right_way()
    check_direct_calls()
    check_released_models()
    if keras.backend.backend() == "torch":
        check_a_device_without_float64()
    names = manual.run_section("recipes", "Keras", {"model": copying_model(), "x": X, "y": TARGETS})
    assert names["cm"].to_numpy().tolist() == oracle.count(PREDS, TARGETS, 10)[0]
    print(keras.backend.backend())

"""A catch-all, the positive class, and fractions as classes, on every framework and kernel."""

import json
import math
import pickle

import numpy as np
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from tests import oracle


@pytest.mark.parametrize("store", ["dense", "classwise"])
@pytest.mark.parametrize(("classes", "dtype"), [(1, "uint8"), (3, "int32"), (3, "float32")])
def test_catch_all_takes_every_stray_prediction(backend, classes, dtype, store):
    preds, targets = oracle.labels(3000, classes)
    preds[::7], preds[1::50] = classes, 200
    expected = np.array(oracle.count(np.minimum(preds, classes), targets, classes + 1)[0])
    cm = ConfusionMatrix(classes, catch_all="unsure", store=store)
    backend.update(cm, preds.astype(dtype), targets.astype(dtype))
    assert cm.labels == [*range(classes), "unsure"]
    assert np.array_equal(cm.fp, expected.sum(1) - expected.diagonal())
    backend.close(cm.accuracy(), (preds == targets).mean())
    backend.close(cm.coverage(), (preds < classes).mean())
    backend.close(
        cm.recall(average="macro"), (expected.diagonal()[:-1] / expected.sum(0)[:-1]).mean()
    )
    with pytest.raises(InvalidLabelError, match="invalid target"):
        backend.update(cm, np.zeros(3000, dtype), np.full(3000, classes, dtype))


def test_catch_all_takes_missing_scores(backend):
    cm = backend.update(ConfusionMatrix(2, catch_all="?"), [[0.0, 1.0], [math.nan, 0.0]], [1, 1])
    cut = backend.update(ConfusionMatrix(2, catch_all="?", threshold=0.5), [0.9, math.nan], [1, 1])
    assert cm == cut
    backend.close(cm.recall(average="binary"), 0.5)
    assert cm.most_confused() == [(1, "?", 1)]
    assert cm.collapse({"both": [0, 1]}).to_numpy().tolist() == [[1, 0], [1, 0]]
    figures = cm.report().to_dict()
    assert (figures["coverage"], "recall/?" in figures) == (0.5, False)


def test_positive(backend):
    cm = ConfusionMatrix(labels=["spam", "ham"], threshold=0.5, positive="spam", on_invalid="skip")
    backend.update(cm, [0.9, 0.5, 0.1, 0.2, math.nan], [0, 1, 0, 0, 0])
    assert (cm.to_numpy().tolist(), cm.invalid) == ([[1, 1], [2, 0]], 1)
    backend.close(cm.recall(average="binary"), 1 / 3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_half_stars_and_a_float_for_no_data(backend, dtype):
    cm = ConfusionMatrix(labels=[4.5, 0.1, 2], ignore_index=[-3.4e38, math.nan], on_invalid="skip")
    cm.update(backend([0.1, 4.5, 2, 2, 3], dtype), backend([2, 4.5, -3.4e38, math.nan, 2], dtype))
    assert (cm.to_numpy().tolist(), cm.ignored, cm.invalid) == (
        [[1, 0, 0], [0, 0, 1], [0] * 3],
        2,
        1,
    )
    whole = ConfusionMatrix(2, ignore_index=[-3.4e38, 0.5])
    whole.update(backend([0, 0, 1], dtype), backend([-3.4e38, 0.5, 1], dtype))
    assert (whole.total, whole.ignored) == (1, 2)


def test_one_vector_of_scores_with_one_target(backend):
    assert backend.update(ConfusionMatrix(3), [0.1, 0.2, 0.7], [1]).to_numpy()[2, 1] == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"positive": 0}, {"catch_all": "?"}, {"labels": [0, 0.5]}, {"ignore_index": 1e30}],
)
def test_they_are_stored(options):
    cm = ConfusionMatrix(2, **options)
    cm.update([0], [0])
    assert options.keys() <= json.loads(json.dumps(cm.state_dict()))["options"].keys()
    assert pickle.loads(pickle.dumps(cm)).state_dict() == cm.state_dict()

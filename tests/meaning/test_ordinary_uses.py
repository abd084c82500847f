"""Ordinary uses raise nothing and warn of nothing, and give what the usual tools give."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from sklearn import datasets
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import cmcore
from cmcore import BoxConfusionMatrix, ConfusionMatrix, SpanConfusionMatrix, ThresholdSweep
from cmcore._cli import main

pytestmark = pytest.mark.filterwarnings("error::cmcore.CmcoreWarning")

FD, SD = ConfusionMatrix.from_data, ThresholdSweep.from_data
MODELS = {
    "linear": lambda: LogisticRegression(max_iter=500),
    "tree": lambda: DecisionTreeClassifier(max_depth=3, random_state=0),
    "neighbours": KNeighborsClassifier,
    "constant": DummyClassifier,
}


def updated(counts, *batch, **more):
    counts.update(*batch, **more)
    return counts


@pytest.fixture(scope="module", params=["iris", "wine", "breast_cancer", "digits"])
def data(request):
    """Split as usual, so that the targets have a shuffled part of an index."""
    found = getattr(datasets, f"load_{request.param}")(as_frame=True)
    x = (found.data - found.data.mean()) / (found.data.std() + 1)
    return *train_test_split(x, found.target, random_state=0), np.array(found.target_names, str)


@pytest.mark.parametrize("model", MODELS)
def test_labels_of_bundled_data(data, model):
    train_x, x, train_y, y, names = data
    preds = MODELS[model]().fit(train_x, train_y).predict(x)
    for cm in (
        FD(preds=pd.Series(preds), targets=y),
        FD(preds=names[preds], targets=names[y]),
        updated(ConfusionMatrix(labels=names), preds, y),
    ):
        figures = cm.report(["f1", "kappa", "fnr"]).to_dict()
        assert figures["f1/macro"] == pytest.approx(sk.f1_score(y, preds, average="macro"))
    by_group = FD(preds=preds, targets=y, group=x.iloc[:, -1] > 0).report(by_group=True)
    assert by_group.to_dict()["accuracy"] == sk.accuracy_score(y, preds)


@pytest.mark.parametrize("model", MODELS)
def test_scores_of_bundled_data(data, model):
    train_x, x, train_y, y, names = data
    chances = MODELS[model]().fit(train_x, train_y).predict_proba(x)
    scores = chances[:, 1] if len(names) == 2 else chances
    expected = sk.roc_auc_score(y, scores, multi_class="ovr")
    for sweep in (
        SD(scores=scores, targets=y),
        updated(ThresholdSweep(labels=range(len(names))), scores, y),
    ):
        assert sweep.roc_auc(average="macro") == pytest.approx(expected, abs=2e-3)
        assert sweep.at(0.5).total == sweep.at(sweep.best_threshold()).total
        assert 0 <= sweep.brier(average="macro") < 1
    frame = pd.DataFrame(chances, columns=[f"p_{name}" for name in names])
    assert FD(preds=frame, targets=names[y]).accuracy() == sk.accuracy_score(y, chances.argmax(1))


def test_margins_of_a_linear_model(data):
    train_x, x, train_y, y, names = data
    model = MODELS["linear"]().fit(train_x, train_y)
    logits, chances = model.decision_function(x), model.predict_proba(x)
    expected = sk.roc_auc_score(y, chances[:, 1] if len(names) == 2 else chances, multi_class="ovr")
    sweep = SD(scores=logits, targets=y, score_type=None if len(names) == 2 else "logit")
    assert sweep.roc_auc(average="macro") == pytest.approx(expected)
    assert np.all(sweep.at(sweep.best_threshold()).f1() > 0.8)


RNG = np.random.default_rng(0)
STREET = np.where(RNG.random((4, 16, 16)) < 0.1, 255, RNG.integers(19, size=(4, 16, 16)))
TOKENS, PETS = RNG.integers(5, size=(8, 5)), ["cat", "dog", "dog", "cat"]
BLOB = (RNG.random((100, 80)) < 0.3).astype(np.uint8)
TRUTHS = [{"boxes": [[20 * x, 0, 20 * x + 9, 9] for x in range(10)], "labels": [0] * 10}]
POOR = [
    {"boxes": [[20 * x + 7 * (x > 0), 0, 20 * x + 9, 9] for x in range(10)], "labels": [0] * 10}
]
TAGS = [["B-PER", "I-PER", "O", "B-LOC"], ["O", "I-ORG"]] * 3

# name: (a call, what it gives)
USES = {
    "accuracy of any two names": (lambda: FD(preds=PETS, targets=sorted(PETS)).accuracy(), 0.5),
    "their figures by class": (
        lambda: FD(preds=PETS, targets=PETS).report().to_dict()["recall/cat"],
        1,
    ),
    "their explorer": (lambda: "Macro F1" in FD(preds=PETS, targets=PETS).to_html(), True),
    "their slices": (
        lambda: cmcore.slices(
            {"p": PETS * 20, "t": PETS[::-1] * 20, "by": [0, 1] * 40}, "p", "t", "by"
        ).to_dict()["accuracy"],
        1,
    ),
    "two declared names": (
        lambda: FD(preds=PETS, targets=PETS, labels=PETS[:2]).f1(average="binary"),
        1,
    ),
    "masks with 255 ignored": (
        lambda: FD(preds=STREET % 255, targets=STREET, ignore_index=255).accuracy(),
        1,
    ),
    "a mask of one class and 255": (
        lambda: updated(ConfusionMatrix(2, ignore_index=255), 0 * BLOB, 255 * BLOB).accuracy(),
        1,
    ),
    "one binary mask": (lambda: FD(preds=BLOB, targets=BLOB).total, 8000),
    "masks as floats": (lambda: FD(preds=STREET * 1.0, targets=STREET * 1.0).accuracy(), 1),
    "2 of 19 classes": (lambda: updated(ConfusionMatrix(19), [3, 4, 4], [4, 3, 3]).accuracy(), 0),
    "as many tokens as classes": (lambda: updated(ConfusionMatrix(5), TOKENS, TOKENS).total, 40),
    "the same as floats": (lambda: updated(ConfusionMatrix(5), TOKENS * 1.0, TOKENS).total, 40),
    "free-form answers": (
        lambda: FD(
            preds=["cat", "no idea", "a fox?", "hmm"], targets=PETS, catch_all="?"
        ).coverage(),
        0.25,
    ),
    "no usable answer": (lambda: FD(preds=["hmm"] * 4, targets=PETS, catch_all="?").accuracy(), 0),
    "always one answer": (lambda: FD(preds=[0] * 99, targets=np.arange(99) % 9).accuracy(), 1 / 9),
    "always wrong": (lambda: FD(preds=[1] * 9, targets=[0] * 9).accuracy(), 0),
    "NA as a region": (lambda: FD(preds=["NA", "EU"], targets=["NA", "EU"]).num_classes, 2),
    "groups that differ in case": (
        lambda: len(FD(preds=[0, 1], targets=[0, 1], group=["aB", "Ab"]).groups),
        2,
    ),
    "symmetric costs": (
        lambda: FD(preds=[0, 1], targets=[0, 0]).expected_cost([[0, 2], [2, 0]]),
        1,
    ),
    "costs by name": (
        lambda: FD(preds=[0, 1], targets=[0, 0]).expected_cost({"fp": 4, "fn": 1}),
        2,
    ),
    "a background that is a class": (
        lambda: ConfusionMatrix.from_matrix(
            [[9, 1], [1, 9]], rows="true", labels=["background", "lesion"]
        ).accuracy(),
        0.9,
    ),
    "shares of all samples": (
        lambda: ConfusionMatrix.from_matrix([[0.5, 0.1], [0.1, 0.3]], rows="true").accuracy(),
        0.8,
    ),
    "measurements at a threshold": (
        lambda: FD(preds=[3.5, 9.1], targets=[0, 1], threshold=7).accuracy(),
        1,
    ),
    "labels as scores": (
        lambda: updated(ThresholdSweep(), [0, 1, 1, 0], [0, 1, 0, 0]).roc_auc(),
        5 / 6,
    ),
    "missing targets": (
        lambda: FD(preds=[0, 1], targets=[0, math.nan], ignore_index=math.nan).total,
        1,
    ),
    "a poor detector": (
        lambda: BoxConfusionMatrix.from_data(
            preds=[POOR[0] | {"scores": [0.5] * 10}], targets=TRUTHS
        ).tp[0],
        1,
    ),
    "a detector that finds nothing": (
        lambda: BoxConfusionMatrix.from_data(preds=[{}], targets=TRUTHS).fn[0],
        10,
    ),
    "tags as in CoNLL": (
        lambda: SpanConfusionMatrix.from_data(preds=TAGS, targets=TAGS).f1(average="micro"),
        1,
    ),
    "a strict scheme": (
        lambda: SpanConfusionMatrix.from_data(preds=TAGS, targets=TAGS, scheme="IOB2").total,
        6,
    ),
}


@pytest.mark.parametrize("name", USES)
def test_use(name):
    call, expected = USES[name]
    assert call() == pytest.approx(expected)


def test_the_files_of_coco_and_conll(tmp_path, capsys):
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [20 * x, 0, 90, 90]} for x in range(60)]
    truth = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "cat"}], "annotations": boxes}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "found.json").write_text(json.dumps([x | {"score": 0.9} for x in boxes]))
    (tmp_path / "tags.txt").write_text("Rome B-LOC B-LOC\nis O O\n\nHe I-PER I-PER\n")
    for command, *files in (("boxes", "truth.json", "found.json"), ("spans", "tags.txt")):
        assert main([command, *(str(tmp_path / x) for x in files), "--require", "f1/micro==1"]) == 0
        assert capsys.readouterr().err == ""

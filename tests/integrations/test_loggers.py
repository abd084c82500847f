"""Keys and pictures, given to the real tools, which write to local files."""

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix
from cmcore.integrations.torch import MetricModule
from tests import manual

NAMES = [
    "a/b",
    "a_b",
    "A b",
    "a,b",
    "..",
    "",
    "all",
    "macro",
    "猫 (cat)",
    "x" * 300,
    "x" * 301,
    "dataloader_idx_0",
]


def report(**options):
    counts = np.diag(np.arange(1, len(NAMES) + 1)) + 1
    return ConfusionMatrix.from_matrix(counts, rows="pred", labels=NAMES).report(**options)


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    import mlflow

    return mlflow


def test_keys():
    safe, plain = report().to_dict("val/", safe=True), report().to_dict()
    assert list(safe.values()) == list(plain.values())
    assert len({key.casefold() for key in safe}) == len(plain)
    assert (safe["val/recall/a_b"], safe["val/recall/macro"]) == (
        plain["recall/a_b"],
        plain["recall/macro"],
    )
    assert report(sort_by="support").to_dict("val/", safe=True) == safe
    assert list(report(metrics=["f1"]).to_dict("v_", per_class=False))[:3] == [
        "v_accuracy",
        "v_f1/macro",
        "v_support/macro",
    ]


def test_mlflow_and_tensorboard_keep_every_key(mlflow, tmp_path):
    figures = report().to_dict("val/", safe=True)
    figures |= (
        MultilabelConfusionMatrix(2)
        .report({"accuracy": "accuracy", "F (1)": "f1"})
        .to_dict("tags/", safe=True)
    )
    with mlflow.start_run() as run, SummaryWriter(tmp_path / "events") as writer:
        mlflow.log_metrics(figures)
        for key, value in figures.items():
            writer.add_scalar(key, value)
    assert mlflow.get_run(run.info.run_id).data.metrics == figures
    assert EventAccumulator(str(tmp_path / "events")).Reload().Tags()["scalars"] == list(figures)


def test_the_recipe_for_a_picture(mlflow, pets, tmp_path):
    with mlflow.start_run() as run, SummaryWriter(tmp_path / "events") as writer:
        manual.run_section(
            "recipes", "Logging figures and a picture", {"cm": pets, "writer": writer, "step": 3}
        )
    [image] = EventAccumulator(str(tmp_path / "events")).Reload().Images("val/matrix")
    assert (image.step, image.height, image.width) == (
        3,
        *pets.to_image(normalize="true").shape[:2],
    )
    assert mlflow.get_run(run.info.run_id).data.metrics["val/accuracy"] == 45 / 66
    assert {path.name for path in tmp_path.rglob("artifacts/*")} == {"matrix.png", "explorer.html"}


def test_compute_leaves_the_counts():
    module = MetricModule(ConfusionMatrix(labels=["a/b", "c"]))
    module.update(torch.tensor([0, 1]), torch.tensor([0, 0]))
    assert module.compute(prefix="val/")["val/accuracy"] == module.compute()["accuracy"] == 0.5


def test_the_trainer_recipe(tmp_path, monkeypatch):
    from transformers import BertConfig, BertForSequenceClassification

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 10}
    config = BertConfig(**sizes, id2label={0: "no", 1: "yes", 2: "n/a"}, initializer_range=1.0)
    model, tokens, labels = (
        BertForSequenceClassification(config).eval(),
        torch.randint(10, (21, 4)),
        torch.arange(21) % 3,
    )
    dataset = [{"input_ids": x, "labels": y} for x, y in zip(tokens, labels, strict=True)]
    names = manual.run_section(
        "recipes", "Transformers' Trainer", {"model": model, "dataset": dataset}
    )
    expected = (model(tokens).logits.argmax(-1) == labels).double().mean().item()
    for figures in (names["figures"], names["trainer"].evaluate()):
        assert (figures["eval_accuracy"], figures["eval_total"], figures["eval_support/n_a"]) == (
            expected,
            21,
            7,
        )

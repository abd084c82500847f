"""The manual's examples run, and print what it says. Recipes that need several processes, Keras or
Dask run in tests/integrations."""

import re
import runpy
import shutil
import sqlite3
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot

import cmcore
from cmcore import ConfusionMatrix
from tests import manual, oracle, processes
from tests.definitions import OF_COUNTS

PREDS, TARGETS = oracle.labels((3, 8), 10)
EXPECTED = oracle.count(PREDS, TARGETS, 10)[0]


pytestmark = pytest.mark.filterwarnings("error::cmcore.CmcoreWarning")


@pytest.mark.parametrize("page", [page for page in manual.PAGES if page != "recipes"])
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names = manual.page_path(page).read_text("utf-8"), {}
    for heading in manual.sections(page):
        manual.run_section(page, heading, names)
    pyplot.close("all")
    printed = capsys.readouterr().out
    blocks = re.findall(r"^```text\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    for block in blocks:
        assert f"\n{block}" in f"\n{printed}"
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (manual.page_path(page).parent / link).exists(), link


def test_a_claim_is_about_its_own_line(monkeypatch):
    monkeypatch.setattr(manual, "sections", lambda _: {"": "print(2)\nprint(12)  # prints 2"})
    with pytest.raises(AssertionError, match="prints 2"):
        manual.run_section("", "", {})


def test_every_metric_is_in_the_table():
    text = manual.page_path("metrics").read_text("utf-8")
    assert [name for name in OF_COUNTS if not re.search(rf"`{name}[`(]", text)] == []


def test_the_reference_has_each_member_of_a_matrix_once():
    text = manual.page_path("api").read_text("utf-8")
    listed = " ".join(re.findall(r"members-of-a-matrix::([^`]*)", text)).split()
    assert sorted(listed) == [name for name in dir(ConfusionMatrix) if name[0] != "_"]


def test_the_table_of_kinds_is_true():
    text = manual.page_path("tutorial").read_text("utf-8").partition("## Which class")[2]
    head, *rows = (line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|"))
    kinds = [getattr(cmcore, cell.strip(" `")) for cell in head[1:]]
    claims = {name: cells for first, *cells in rows for name in re.findall(r"`(\w+)`", first)}
    assert len(claims) > 20
    for name, cells in claims.items():
        assert [hasattr(kind, name) for kind in kinds] == [cell == " yes " for cell in cells], name


def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(processes.ROOT / "examples/digits.py"), run_name="__main__")
    assert re.match(r"Accuracy: 0\.9\d\d\n(.*\n)+.*weighted avg .* 899 \|", capsys.readouterr().out)
    assert (tmp_path / "out/digits.png").exists()


def test_the_threshold_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(processes.ROOT / "examples/threshold.py"), run_name="__main__")
    assert re.search(
        r"ROC AUC .* 0\.9\d\d \((.*\n)+.*malignant .* 0\.953 ", capsys.readouterr().out
    )
    assert len(list(tmp_path.glob("out/*.png"))) == 3


def test_gallery_draws_the_manuals_pictures(tmp_path):
    runpy.run_path(str(processes.ROOT / "examples/gallery.py"))["main"](tmp_path)
    shown = re.findall(r"images/([\w-]+\.png)", manual.page_path("reports").read_text("utf-8"))
    assert {path.name for path in tmp_path.iterdir()} == set(shown)


@pytest.fixture(params=["recipes", *manual.released("recipes")], ids=lambda x: str(x)[-28:])
def recipe(request):
    """Runs today's recipe, or a released one."""
    return lambda heading, **given: manual.run_section(request.param, heading, given)


def test_pytorch_recipe(recipe):
    loader = zip(torch.eye(10)[PREDS], torch.as_tensor(TARGETS), strict=True)
    names = recipe("A PyTorch loop", model=torch.nn.Identity(), loader=loader, device="cpu")
    assert names["cm"].to_numpy().tolist() == EXPECTED


def test_hugging_face_recipe(recipe):
    import seqeval.metrics
    import sklearn.metrics
    from transformers import BertConfig, BertForTokenClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 10}
    config = BertConfig(**sizes, id2label={0: "O", 1: "B-PER", 2: "I-PER"}, initializer_range=1.0)
    model, labels = (
        BertForTokenClassification(config).eval(),
        np.where(TARGETS > 7, -100, TARGETS % 3),
    )
    labels[0] = model(torch.as_tensor(PREDS)).logits.argmax(-1)[0]  # so that some spans are found
    batch = {"input_ids": torch.as_tensor(PREDS), "labels": torch.as_tensor(labels)}
    names = recipe("Named entities", model=model, loader=[batch])
    preds, kept = model(**batch).logits.argmax(-1).numpy(), labels != -100
    f1 = sklearn.metrics.f1_score(labels[kept], preds[kept], labels=[1, 2], average="micro")
    assert (names["token_f1"].item(), names["tokens"].ignored) == (pytest.approx(f1), (~kept).sum())
    tags = [
        [[config.id2label[i] for i in row[k]] for row, k in zip(x, kept, strict=True)]
        for x in (labels, preds)
    ]
    assert 0 < names["span_f1"] == pytest.approx(seqeval.metrics.f1_score(*tags))


def test_top_k_and_map_recipe(recipe):
    import sklearn.metrics as sk

    logits = torch.randn(300, 10, generator=torch.manual_seed(0))
    tags, y = logits.roll(1, 0) + logits > 0, (logits.roll(1, 0) + logits).argmax(1)
    names = recipe(
        "Top-5 accuracy and multilabel mAP", model=torch.nn.Identity(), loader=[(logits, y, tags)]
    )
    assert names["top_5"].item() == sk.top_k_accuracy_score(y, logits, k=5)
    assert names["mean_ap"].item() == pytest.approx(
        sk.average_precision_score(tags, logits), abs=0.001
    )


def test_detection_recipe(recipe):
    from PIL import Image
    from transformers import DetrImageProcessorPil

    logits, boxes = torch.tensor([[[0.0, 9, 0], [0, 0, 9]]]), torch.full((1, 2, 4), 0.5)
    model = mock.Mock(return_value=mock.Mock(logits=logits, pred_boxes=boxes))
    model.config.id2label = {0: "cat", 1: "dog"}
    loader = [([Image.new("RGB", (80, 40))], [{"boxes": [[20, 10, 60, 30]], "labels": [0]}])]
    names = recipe(
        "Object detection", model=model, processor=DetrImageProcessorPil(), loader=loader
    )
    assert names["cm"].most_confused() == [("cat", "dog", 1)]


def test_flax_recipe(recipe):
    mask = np.arange(24).reshape(3, 8) < 21
    batches = [
        {"image": np.eye(10)[p], "label": np.where(m, t, -1), "mask": m}
        for p, t, m in zip(PREDS, TARGETS, mask, strict=True)
    ]
    given = {"apply": lambda params, x: x @ params, "params": np.eye(10), "batches": batches}
    cm = recipe("A Flax-style padded step", **given)["cm"]
    assert cm.to_numpy().tolist() == oracle.count(PREDS, TARGETS, 10, mask=mask)[0]


def test_segmentation_recipe(recipe):
    masks = torch.tensor([[[0, 1], [1, 255]], [[2, 2], [2, 2]]], dtype=torch.uint8)
    images = torch.eye(19)[torch.tensor([[[0, 0], [1, 5]], [[2, 2], [2, 2]]])].permute(0, 3, 1, 2)
    void = (images[:1], torch.full_like(masks[:1], 255), torch.tensor([2]))
    loader = [(images, masks, torch.tensor([1, 0])), void]
    names = recipe("Segmentation", model=torch.nn.Identity(), loader=loader)
    assert names["mean_iou"].item() == 2 / 3
    assert names["dice_as_in_monai"].item() == pytest.approx((2 / 3 + 1) / 2)


def test_pandas_recipe(recipe):
    rows = [("cat", "cat", "north"), ("pig", "dog", "south"), ("dog", None, "south")]
    names = recipe("pandas", frame=pd.DataFrame(rows, columns=["predicted", "true", "site"]))
    assert names["by_site"]["accuracy"].to_dict() == {"north": 1, "south": 0, "pooled": 0.5}


def test_sql_and_spark_recipes(recipe):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE predictions (guess, truth)")
    pairs = zip(PREDS.ravel().tolist(), TARGETS.ravel().tolist(), strict=True)
    connection.executemany("INSERT INTO predictions VALUES (?, ?)", pairs)
    names = recipe("SQL", connection=connection)
    assert names["cm"] == ConfusionMatrix.from_data(preds=PREDS, targets=TARGETS)

    spark = mock.Mock()  # its rows are tuples, and its models' labels are floats
    spark.groupBy().count().collect.return_value = [(0.0, 0.0, 5), (1.0, 0.0, 2)]
    assert recipe("Spark", predictions=spark)["cm"].to_numpy().tolist() == [[5, 0], [2, 0]]


def test_cross_validation_recipe(recipe):
    from sklearn.datasets import load_iris
    from sklearn.model_selection import cross_val_score
    from sklearn.naive_bayes import GaussianNB

    x, y = load_iris(return_X_y=True)
    names = recipe("Cross-validation in scikit-learn", model=GaussianNB(), x=x, y=y)
    assert names["by_fold"] == pytest.approx(cross_val_score(GaussianNB(), x, y))


@pytest.mark.parametrize("link", ["[gone](gone.md)", "[gone](metrics.md#gone)"])
def test_a_broken_link_fails_the_build(link, tmp_path):
    shutil.copy(processes.ROOT / "docs/conf.py", tmp_path)
    (tmp_path / "metrics.md").write_text("# Metrics\n")
    (tmp_path / "index.md").write_text(f"# Start\n\n{link}\n\n```{{toctree}}\nmetrics\n```\n")
    with pytest.raises(AssertionError, match=r"gone.*xref_missing"):
        processes.run("-m", "sphinx", "--quiet", "--fail-on-warning", tmp_path, tmp_path / "out")

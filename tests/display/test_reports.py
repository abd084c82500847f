import csv
import functools
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
import sklearn.metrics as sk
import wcwidth
from markdown_it import MarkdownIt
from pylatexenc.latex2text import LatexNodes2Text

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, metrics
from tests import oracle

AWKWARD = ["<b>", "a|b", "50%_x", "=1+1", "$5-$10", "*a* [b](c)", "a\\&amp;", "猫"]


@pytest.fixture
def awkward():
    return ConfusionMatrix.from_matrix(np.eye(len(AWKWARD)), rows="pred", labels=AWKWARD)


def test_summary(pets, framework, capsys):
    pets.to(framework.name).summary()
    assert capsys.readouterr().out == (
        "Accuracy: 0.682\n"
        "+--------------+-----------+--------+-------------+---------+\n"
        "| Class        | Precision | Recall | Specificity | Support |\n"
        "+--------------+-----------+--------+-------------+---------+\n"
        "| cat          |     0.769 |  0.556 |       0.938 |      18 |\n"
        "| dog          |     0.682 |  0.682 |       0.841 |      22 |\n"
        "| pig          |     0.645 |  0.769 |       0.725 |      26 |\n"
        "+--------------+-----------+--------+-------------+---------+\n"
        "| macro avg    |     0.699 |  0.669 |       0.834 |      66 |\n"
        "| weighted avg |     0.691 |  0.682 |       0.822 |      66 |\n"
        "+--------------+-----------+--------+-------------+---------+\n"
    )


def test_to_dict_agrees_with_scikit_learn(pets):
    preds, targets = oracle.samples_of(pets.to_numpy())
    theirs = sk.classification_report(targets, preds, target_names=pets.labels, output_dict=True)
    flat = pets.report(["precision", "recall", "f1", "mcc"]).to_dict()
    assert {type(value) for value in flat.values()} == {int, float}
    assert json.loads(json.dumps(flat)) == flat
    assert flat["accuracy"] == theirs.pop("accuracy")
    assert flat["mcc"] == pytest.approx(sk.matthews_corrcoef(targets, preds))
    for row, figures in theirs.items():
        for name, value in figures.items():
            key = f"{name.removesuffix('-score')}/{row.removesuffix(' avg')}"
            assert flat[key] == pytest.approx(value)


def test_options(pets):
    report = pets.report({"F2": functools.partial(metrics.fbeta, beta=2), "hits": lambda o: o.tp})
    assert report.to_dict()["F2/cat"] == pytest.approx(50 / 85)
    assert report.to_dict()["hits/macro"] == 15
    assert list(pets.report(sort_by="precision").to_pandas().index[:3]) == ["pig", "dog", "cat"]
    assert "| 0.55556 |" in str(pets.report("recall", digits=5))
    with_intervals = pets.report(intervals=True)
    assert with_intervals.to_dict()["recall_low/cat"] == pets.interval("recall")[0][0]
    assert "0.556 (0.337, 0.754)" in str(with_intervals)
    with pytest.raises(ValueError, match="sort_by must be one of"):
        pets.report(sort_by="f1")


def test_left_out_samples_and_empty_classes():
    cm = ConfusionMatrix(3, ignore_index=9, on_invalid="skip")
    cm.update([0, 0, 0, 7], [0, 9, 9, 0])
    assert str(cm.report()).endswith("Samples not counted: 2 ignored, 1 skipped as invalid.")
    assert cm.report().to_dict()["precision/2"] == 0


def test_multilabel_grouped_and_classwise_reports():
    tags = MultilabelConfusionMatrix(labels=["sea", "sky"])
    tags.update([[1, 1], [0, 1]], [[1, 0], [1, 1]])
    flat = tags.report(intervals=True).to_dict()
    assert (flat["recall/sea"], flat["precision/sky"], flat["accuracy"]) == (0.5, 0.5, 0.5)
    assert "| sea " in repr(tags)
    for store in ("dense", "classwise"):
        cm = ConfusionMatrix(2, groups=["north", "south"], store=store)
        cm.update([0, 1, 1], [0, 0, 1], group=[0, 1, 1])
        flat = cm.report("iou", intervals=True, by_group=True).to_dict()
        assert (flat["accuracy/south"], flat["iou/south"], flat["iou/pooled"]) == (0.5, 0.5, 0.5)
        assert "2 groups pooled" in repr(cm)


def test_a_thousand_classes(capsys):
    counts = np.eye(1000, dtype=int) * 9
    counts[3, 777] = 500
    cm = ConfusionMatrix.from_matrix(counts, rows="pred")
    cm.summary()
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) < 35
    assert "| 777 " in shown
    assert "print(cm.report())" in shown
    assert len(str(cm.report()).splitlines()) > 1000
    assert len(repr(cm)) < 2000


def test_matrix_views_name_their_axes(pets):
    frame = pets.to_pandas()
    assert (frame.index.name, frame.columns.name, frame.loc["pig", "cat"]) == (
        "predicted",
        "true",
        5,
    )
    assert pets.copy(rows="true").to_pandas().equals(frame.T)
    assert "| predicted \\ true | cat | dog | pig |" in repr(pets)
    assert "| cat              |  10 |   3 |   5 |" in repr(pets.copy(rows="true"))


def test_wide_characters_align(awkward):
    for text in (str(awkward.report()), repr(awkward)):
        assert len({wcwidth.wcswidth(line) for line in text.splitlines()[1:]}) == 1


class FirstCells(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.rows, self.tags = [], set()
        self.feed(markup)
        self.names = [row[0] for row in self.rows[1 : 1 + len(AWKWARD)]]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        if self.rows and text.strip():
            self.rows[-1].append(text)


def test_names_stay_text_in_html_and_markdown(awkward):
    markdown = MarkdownIt().enable("table").render(awkward.report().to_markdown())
    for markup in (awkward.report().to_html(), awkward._repr_html_(), markdown):
        parsed = FirstCells(markup)
        assert parsed.names == AWKWARD
        assert not parsed.tags & {"b", "em", "a"}


def test_names_stay_text_in_latex(awkward):
    lines = awkward.report().to_latex().splitlines()[4 : 4 + len(AWKWARD)]
    cells = [line.partition(" & ")[0] for line in lines]
    assert cells[:2] == [r"\textless{}b\textgreater{}", r"a\textbar{}b"]
    assert [LatexNodes2Text().latex_to_text(cell) for cell in cells[2:]] == AWKWARD[2:]


def test_names_stay_text_in_a_spreadsheet(awkward, tmp_path):
    text = awkward.report().to_csv(tmp_path / "report.csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["class"] for row in rows[:-2]] == [f"'{n}" if n == "=1+1" else n for n in AWKWARD]
    assert float(rows[0]["recall"]) == 1
    assert (tmp_path / "report.csv").read_text("utf-8-sig") == text


def test_control_characters_and_reserved_names():
    cm = ConfusionMatrix(labels=["a\nb\x1b[2J", "macro"])
    cm.update([0, 1], [0, 0])
    assert r"a\nb\x1b[2J" in str(cm.report())
    flat = cm.report().to_dict()
    assert (flat["recall/macro"], flat["recall/macro (1)"]) == (0.25, 0)


def test_direction_overrides_are_spelt_out():
    cm = ConfusionMatrix(labels=["a\u202eb", "\u05e9\u05dc\u200d"])
    for text in (repr(cm), str(cm.report()), cm.report().to_markdown(), cm.report().to_csv()):
        assert "\u202e" not in text
        assert "u202eb" in text
        assert "\u05e9\u05dc\u200d" in text

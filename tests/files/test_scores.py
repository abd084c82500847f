"""The command on columns of scores."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.special
import sklearn.metrics

import cmcore
from cmcore._core import limits

RNG = np.random.default_rng(0)
IS_FRAUD, PET = RNG.random(400) < 0.3, RNG.integers(3, size=400)
WIDE = scipy.special.softmax(RNG.normal(size=(400, 3)) + np.eye(3)[PET], axis=1)
FRAME = pd.DataFrame(
    {
        "y": np.where(IS_FRAUD, "fraud", "legit"),
        "p": scipy.special.expit(RNG.normal(IS_FRAUD)),
        "q": scipy.special.expit(RNG.normal(2 * IS_FRAUD)).round(2),
        "site": RNG.choice(["north", "south"], 400),
        "patient": np.arange(400) % 40,
        "id": np.arange(400),
        "n": RNG.integers(4, size=400),
        "pet": np.array(["cat", "dog", "pig"])[PET],
    }
    | dict(zip(["p_cat", "p_dog", "p_pig"], WIDE.T, strict=True))
)
FRAUD = ["--true", "y", "--positive", "fraud"]
PETS = ["--true", "pet", "--score", "p_dog", "p_pig", "p_cat"]


@pytest.fixture
def figures(run):
    FRAME.to_csv("run.csv", index=False)
    return lambda *words: json.loads(run(*words, "--format", "json"))


@pytest.mark.parametrize("file", ["run.csv", "run.parquet", "run.jsonl"])
@pytest.mark.parametrize("more", [[], ["--id", "id"], ["--count", "n"], ["--group", "site"]])
def test_areas_and_the_matrix_at_a_constraint(figures, file, more):
    FRAME.to_parquet("run.parquet")
    FRAME.to_json("run.jsonl", orient="records", lines=True)
    choice = ["--pick", "specificity>=0.9", "--pick-on", shutil.copy("run.csv", "other.csv")]
    found = figures("report", file, "--score", "q", *FRAUD, *choice, *more)
    given, weights = (IS_FRAUD, FRAME["q"]), {"sample_weight": FRAME["n"] if "n" in more else None}
    assert found["roc_auc"] == pytest.approx(sklearn.metrics.roc_auc_score(*given, **weights))
    assert found["average_precision"] == pytest.approx(
        sklearn.metrics.average_precision_score(*given, **weights)
    )
    fpr, tpr, _ = sklearn.metrics.roc_curve(*given, **weights, drop_intermediate=False)
    assert found["recall/pooled" if "site" in more else "recall/fraud"] == pytest.approx(
        tpr[1 - fpr >= 0.9][-1]
    )
    hits = (FRAME["q"] >= found["threshold"]) == IS_FRAUD
    assert found["accuracy"] == pytest.approx(np.average(hits, weights=weights["sample_weight"]))


@pytest.mark.parametrize("column", ["p", "q"])
def test_a_large_file_is_read_by_whether_its_scores_repeat(figures, monkeypatch, column):
    shutil.copy("run.csv", "again.csv")
    words = ["report", "run.csv", "again.csv", "--score", column, *FRAUD, "--pick", "f1"]
    small = figures(*words)
    monkeypatch.setattr(limits, "LARGE_FILE", 0)
    assert figures(*words) == small
    assert small["total"] == 800


def test_costs_a_saved_sweep_and_its_outputs(run, figures, tmp_path):
    run("report", "run.csv", "--score", "p", *FRAUD, "--save", "s.cmcore", "--plot", "roc.png")
    found = figures("report", "s.cmcore", "--cost", "fn=5", "fp=1", "--html", "at.html")
    costs = [(((FRAME["p"] >= x) != IS_FRAUD) * (1 + 4 * IS_FRAUD)).mean() for x in FRAME["p"]]
    assert found["threshold"] in FRAME["p"][np.isclose(costs, min(costs))].tolist()
    assert min(costs) < found["expected_cost"] < 1.2 * min(costs)  # since it is cross-fitted
    assert {"roc.png", "at.html"} <= {path.name for path in tmp_path.iterdir()}
    text = run(
        "report", "s.cmcore", "--pick", "fpr<=0.1", "--intervals", "--metrics", "brier", "f1"
    )
    for words in ("Recall at specificity 0.9: ", "Brier score: ", "cross-fitted", "class: fraud"):
        assert words in text
    anew = figures("report", "run.csv", "--pred", "p", *FRAUD, "--threshold", "0.6")
    assert figures("report", "s.cmcore", "--threshold", "0.6").items() >= anew.items()


def test_several_columns_are_several_classes(figures, monkeypatch):
    found = figures("report", "run.csv", *PETS, "--pick", "f1", "--intervals")
    area = sklearn.metrics.roc_auc_score(PET, WIDE, multi_class="ovr")
    assert found["roc_auc_low/macro"] < found["roc_auc/macro"] == pytest.approx(area)
    best = cmcore.ThresholdSweep.from_data(scores=WIDE[:, 1], targets=PET == 1).best_threshold()
    assert found["threshold/dog"] == best
    fixed = figures("report", "run.csv", *PETS, "--threshold", "0.31234")
    assert fixed["recall/dog"] == (WIDE[PET == 1, 1] >= 0.31234).mean()


@pytest.mark.parametrize("more", [[], ["--group", "patient"], ["--count", "n"]])
def test_compare(figures, more):
    found = figures("compare", "run.csv", "--score", "p", "--score", "q", *FRAUD, *more)
    frame = FRAME.loc[FRAME.index.repeat(FRAME["n"])] if "n" in more else FRAME
    given = {"targets": frame["y"] == "fraud", "group": frame["patient"], "keep_samples": True}
    a, b = (cmcore.ThresholdSweep.from_data(scores=frame[x], **given) for x in "pq")
    expected = cmcore.compare(a, b, over="groups" if "patient" in more else "samples").to_dict()
    for key in ("difference/average_precision", "difference_low/roc_auc", "p/roc_auc"):
        assert found[key] == pytest.approx(expected[key])


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("0.1,0\n,1\n0.7,1", [], "data row 2: "),
        ("0.1,0\n0.7,1\nhigh,1", [], "data row 3: the score 'high' is not a number"),
        ("0.1,0\n0.7,1\n0.5,2", [], "one of 2 classes"),
        ("", [], "no samples"),
        ("0.1,0\n0.7,0", ["--pick", "f1"], "both positive and negative"),
        ("0.9,0\n0.7,1", ["--pick", "precision>=0.9"], "the highest precision is 0.500"),
        ("0.1,0\n0.7,1", ["--pick", "recall<=0.9"], "--pick can hold"),
        ("0.1,0\n0.7,1", ["--pick", "recall>=90%"], "takes a condition"),
        ("0.1,0\n0.7,1", ["--cost", "1", "5"], "as in fp=1 fn=5"),
        ("0.1,0\n0.7,1", ["--pick", "f1", "--threshold", "0.5"], "give one of them"),
        ("0.1,0\n0.7,1", ["--metrics", "f1"], "f1 needs a threshold"),
        ("0.1,0\n0.7,1", ["--pred", "p"], "not both"),
        ("0.1,0\n0.7,1", ["--pick", "f1", "--pick-on", "./s.csv"], "would flatter"),
    ],
)
def test_errors(run, tmp_path, text, more, message):
    (tmp_path / "s.csv").write_text(f"p,y\n{text}\n")
    assert message in run("report", "s.csv", "--score", "p", "--true", "y", *more, status=1)


def test_missing_scores_can_be_skipped_and_flagging_nothing_may_be_best(figures, tmp_path):
    (tmp_path / "s.csv").write_text("p;y\n0,1;1\nNA;1\n0,4;0\n0,9;0\n")
    words = ["report", "s.csv", "--score", "p", "--true", "y", "--skip-invalid"]
    for choice in (["--cost", "fp=10", "fn=1"], ["--pick", "specificity>=1"]):
        found = figures(*words, *choice, "--pick-on", shutil.copy("s.csv", "other.csv"))
        assert [found[x] for x in ("invalid", "threshold", "specificity/1")] == [1, None, 1]


def test_probabilities_given_as_predictions_point_to_score(run, figures):
    assert "--score" in run("report", "run.csv", "--pred", "p", *FRAUD, status=1)


def test_each_model_gets_its_own_cross_fitted_threshold(figures, run):
    words = ["compare", "run.csv", "--score", "p", "q", *FRAUD, "--pick", "f1"]
    found = figures(*words)
    for side, column in zip("ab", "pq", strict=True):
        alone = figures(
            "report", "run.csv", "--score", column, *FRAUD, "--pick", "f1", "--metrics", "f1"
        )
        assert found[f"{side}/f1"] == pytest.approx(alone["f1/fraud"], abs=0.03)
    assert found["difference_low/f1"] > 0
    assert "cross-fitted" in run(*words)


def test_slices_resample_the_groups(run, figures):
    words = ["slices", "run.csv", "--pred", "p", "--threshold", "0.6", *FRAUD, "--by", "site"]
    assert "whole groups" in run(*words, "--group", "patient")
    assert "samples as independent" in run(*words)


def test_each_use_of_score_is_a_model(figures):
    FRAME.assign(a_cat=FRAME["p_dog"], a_dog=FRAME["p_cat"], a_pig=FRAME["p_pig"]).to_csv("two.csv")
    found = figures("compare", "two.csv", *PETS, "--score", "a_cat", "a_dog", "a_pig")
    assert (
        found["b/roc_auc"]
        < found["a/roc_auc"]
        == figures("report", "run.csv", *PETS)["roc_auc/macro"]
    )
    assert (
        figures("compare", "run.csv", "two.csv", *PETS, "--id", "id")["b/roc_auc"]
        == found["a/roc_auc"]
    )
    once, twice = (
        figures("compare", "run.csv", *FRAUD, "--score", "p", *x) for x in (["q"], ["--score", "q"])
    )
    assert once == twice

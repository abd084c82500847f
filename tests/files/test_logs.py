"""Logs of language models and the like: lists, filters, free answers and other files' ids."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import cmcore

FORMS = ["a.csv", "a.jsonl", "a.parquet"]
COLUMNS = ["--pred", "p", "--true", "y"]


def saved(name, **columns):
    frame = pd.DataFrame(columns)
    if name.endswith("csv"):
        frame.to_csv(name, index=False)
    elif name.endswith("jsonl"):
        frame.to_json(name, orient="records", lines=True, double_precision=15)
    else:
        frame.to_parquet(name)
    return name


@pytest.fixture
def figures(run):
    return lambda *words: json.loads(run(*words, "--format", "json"))


@pytest.mark.parametrize("name", FORMS)
def test_paths_reach_into_lists(figures, run, name):
    saved(name, y=["yes", "no", "no"], resps=[["yes", "no"], ["no", "no"], ["yes", "yes"]])
    words = ["report", name, "--true", "y", "--pred"]
    assert figures(*words, "resps.0")["accuracy"] == pytest.approx(2 / 3)
    assert figures(*words, "resps.1")["accuracy"] == pytest.approx(1 / 3)
    assert "no column 'resp.0'" in run(*words, "resp.0", status=1)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("kind", [list, np.array])
def test_a_cell_may_hold_all_scores(figures, run, name, kind):
    rng = np.random.default_rng(0)
    scores, truth = rng.dirichlet([1, 1, 1], 40).round(6), rng.integers(3, size=40)
    saved(
        name,
        y=truth,
        p=[kind(x) for x in scores.tolist()],
        q=[{"values": [1 - x, x]} for x in scores[:, 0].tolist()],
        z=truth == 0,
    )
    assert cmcore.read(name, score="p", true="y") == cmcore.ThresholdSweep.from_data(
        scores=scores, targets=truth
    )
    top = cmcore.ThresholdSweep.from_data(scores=scores, targets=truth, top_label=True)
    words = ["report", name, "--score", "p", "--true", "y"]
    assert figures(*words, "--top-label")["calibration_error"] == pytest.approx(
        top.calibration_error()
    )
    if name != "a.csv":
        found = figures("report", name, "--score", "q.values.1", "--true", "z")
        assert found["roc_auc"] == pytest.approx(
            sklearn.metrics.roc_auc_score(truth == 0, scores[:, 0])
        )
    saved(name, y=[0, 1], p=[[0.5, 0.5], [0.2, 0.3, 0.5]])
    assert "longer than the first" in run(*words, status=1)


@pytest.mark.parametrize("name", FORMS)
def test_answers_are_filtered_extracted_and_mapped(figures, run, name):
    answers = ["The answer is B.", "A", "b"]
    saved(
        name,
        y=list("BAB") * 2,
        p=answers + ["C"] * 3,
        filter=["strict"] * 3 + ["it's"] * 3,
        shots=5.0,
        ok=True,
    )
    words = ["report", name, *COLUMNS, "--where", "filter=strict"]
    assert "spelling" in run(*words, status=1)
    cure = ["--extract", r"answer is (\w)", "--map", "a=A", "b=B"]
    found = figures(*words, "shots=5", "ok=true", *cure)
    assert [found[x] for x in ("accuracy", "total", "ignored")] == [1, 3, 3]
    assert figures(*words, "filter=it's", *cure)["accuracy"] == 0.5
    cm = cmcore.read(
        name,
        pred="p",
        true="y",
        where={"filter": "strict", "ok": True},
        extract=cure[1],
        map={"b": "B"},
    )
    assert (cm.accuracy(), cm.ignored) == (1, 3)
    assert "has filter=strict and shots=0" in run(*words, "shots=0", status=1)
    assert "regular expression" in run(*words, "--extract", "(", status=1)
    assert "pairs such as" in run(*words, "shots>=1", status=1)


def test_a_filter_hides_no_broken_line(run):
    Path("a.jsonl").write_text('{"y": 1, "p": 1, "s": "a"}\n' * 1500 + "{oops\n")
    assert "line 1,501" in run("report", "a.jsonl", *COLUMNS, "--where", "s=a", status=1)


def test_files_of_ids_and_labels(figures, run):
    Path("p.json").write_text('{"11": "yes", "12": "no", "13": "yes"}')
    Path("y.json").write_text('{"13": "no", "12": "no", "11": "yes"}')
    assert figures("report", "p.json", "--truth-file", "y.json")["accuracy"] == pytest.approx(2 / 3)
    assert (
        cmcore.read(
            "p.json", truth=saved("y.csv", id=[13, 12, 11], label=["no", "no", "yes"])
        ).total
        == 3
    )
    Path("p.json").write_text('{"11": "yes", "12": "no", "13": "yes", "12": "yes"}')
    assert "'12' is repeated" in run("report", "p.json", "--truth-file", "y.json", status=1)


def test_keys_of_other_names_and_several_keys(figures, run):
    saved("p.csv", task=list("aabb"), qid=[1, 2, 1, 2], p=[0, 1, 1, 1])
    saved("y.parquet", task=list("bbaa"), id=[2, 1, 2, 1], y=[0, 1, 1, 0])
    words = ["report", "p.csv", *COLUMNS, "--truth-file", "y.parquet", "--on", "qid=id"]
    assert "repeated" in run(*words, status=1)
    assert figures(*words, "task")["accuracy"] == 0.75
    for keys in ([], ["task"]):
        found = figures(*words, *keys, "--where", "task=b")
        assert [found[x] for x in ("accuracy", "total", "ignored")] == [0.5, 2, 2]


def test_rows_without_a_partner_need_a_flag(figures, run):
    saved("y.csv", id=[1, 2, 3], y=[0, 1, 1], split=["test", "test", "dev"])
    words = ["report", "p.csv", *COLUMNS, "--truth-file", "y.csv"]
    for ids, side, left in (
        ([1, 2, 3, 4], "answers", 1),
        ([1, 2], "truth", 1),
        ([1, 2, 4], "both", 2),
    ):
        saved("p.csv", id=ids, p=[0, 1, 1, 1][: len(ids)])
        assert f"--skip-unpaired {side}" in run(*words, status=1)
        found = figures(*words, "--skip-unpaired", side)
        assert (found["accuracy"], found["ignored"]) == (1, left)
    saved("p.csv", id=[1, 2, 3], p=[0, 1, 0])
    assert "1 ignored" in run(*words, "--where", "split=test")
    saved("p.csv", id=["a"], p=[0])
    assert "written alike" in run(*words, "--skip-unpaired", "both", status=1)


@pytest.mark.parametrize("name", FORMS)
def test_one_hot_truth(figures, run, name):
    saved(name, A=[1.0, 0, 0], B=[0, 1, 0], C=[False, False, True], p=list("ABB"), id=range(3))
    assert figures("report", name, "--pred", "p", "--true", "A", "B", "C")[
        "accuracy"
    ] == pytest.approx(2 / 3)
    assert "row 3" in run("report", name, "--pred", "p", "--true", "A", "B", status=1)
    saved("p.csv", id=[2, 1, 0], guess=list("CBB"))
    assert cmcore.read("p.csv", pred="guess", truth=name, true=list("ABC")).recall().tolist() == [
        0,
        1,
        1,
    ]


def test_exclude_leaves_a_class_out_of_every_average(figures, run):
    saved(
        "a.csv",
        y=["none", "none", "none", "spouse", "born"],
        p=["none", "none", "spouse", "spouse", "born"],
        q="none",
        s="x",
    )
    options = ["--exclude", "none", "--average", "micro"]
    assert figures("report", "a.csv", *COLUMNS, *options, "--metrics", "f1")["f1/micro"] == 0.8
    assert figures("compare", "a.csv", *COLUMNS, "--pred", "q", *options)["a/f1"] == 0.8
    assert (
        figures("slices", "a.csv", *COLUMNS, "--by", "s", *options, "--metric", "f1")["f1"] == 0.8
    )
    cm = cmcore.read("a.csv", pred="p", true="y", exclude="none")
    assert cm.f1(average="micro") == 0.8
    assert "leave out: none" in str(cm.report())
    assert "no class 'nil'" in run("report", "a.csv", *COLUMNS, "--exclude", "nil", status=1)


@pytest.mark.parametrize("form", ["text", "markdown", "latex"])
def test_a_long_answer_leaves_tables_narrow(run, form):
    saved("a.csv", y=list("ABAB"), p=["A", "B", "A", "I think " * 900])
    assert max(map(len, run("report", "a.csv", *COLUMNS, "--format", form).splitlines())) < 150


@pytest.mark.parametrize("truth", [["tags"], ["cat", "dog", "pig"]])
def test_multilabel_scores(figures, truth):
    rng, names = np.random.default_rng(0), np.array(["cat", "dog", "pig"])
    scores, answers = rng.random((60, 3)), rng.random((60, 3)) < [0.5, 0.3, 0]
    columns = {f"p_{x}": column for x, column in zip(names, scores.T, strict=True)}
    saved(
        "a.csv",
        tags=[json.dumps(names[x].tolist()) for x in answers],
        **columns,
        **dict(zip(names, answers.T * 1, strict=True)),
    )
    found = figures(
        "report",
        "a.csv",
        "--multilabel",
        "--score",
        *list(columns)[::-1],
        "--true",
        *truth,
        "--threshold",
        "0.5",
    )
    assert found["average_precision/dog"] == pytest.approx(
        sklearn.metrics.average_precision_score(answers[:, 1], scores[:, 1])
    )
    assert found["recall/cat"] == pytest.approx((scores[:, 0] >= 0.5)[answers[:, 0]].mean())


def test_metrics_take_options_and_gates_take_wildcards(figures, run):
    rng = np.random.default_rng(0)
    truth, site = rng.integers(2, size=300), rng.choice(["a", "b/c"], 300)
    scores = (0.3 * truth + 0.7 * rng.random(300)).round(4)
    saved("a.csv", y=truth, s=scores, p=(scores > 0.5) * 1, site=site, case=np.arange(300) // 20)
    metrics = [
        "roc_auc(max_fpr=0.1)",
        "log_loss",
        "equal_error_rate",
        "calibration_error(bins=5, strategy=quantile)",
    ]
    found = figures(
        "report",
        "a.csv",
        "--score",
        "s",
        "--true",
        "y",
        "--metrics",
        *metrics,
        "--require",
        "log_loss<1",
    )
    sweep = cmcore.ThresholdSweep.from_data(scores=scores, targets=truth)
    assert found["partial_auc"] == sweep.roc_auc(max_fpr=0.1)
    assert found["calibration_error"] == sweep.calibration_error(5, strategy="quantile")
    words = ["report", "a.csv", *COLUMNS]
    run(*words, "--require", "recall/*>=0.6")
    run(*words, "--group", "site", "--gap", "--require", "recall/*>=0.6", "--require", "*/gap<0.2")
    failed = run(*words, "--group", "site", "--require", "recall/*>=0.99", status=3)
    assert [line.split()[2] for line in failed.splitlines()] == ["recall/a", "recall/b/c"]
    assert "no such figure" in run(*words, "--require", "f1/*>=0", status=3)
    means = figures(*words, "--group", "case", "--group-mean", "--metrics", "dice", "--intervals")
    cm = cmcore.read("a.csv", pred="p", true="y", group="case")
    assert means["dice_low/1"] < means["dice/1"] == cm.group_mean("dice")[1]

"""Two files to join, nested fields, lists of tags, and stored matrices."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmcore
from cmcore._core import limits

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KEY = "id,label,site\n1,cat,x\n2,dog,x\n3,dog,y\n"
JOIN = {"pred": "label", "true": "label", "truth": "key.csv", "on": "id"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("key.csv").write_text(KEY)


def written(name, text):
    text = text if isinstance(text, str) else "".join(json.dumps(x) + "\n" for x in text)
    Path(name).write_text(text, "utf-8")
    return name


def test_answers_are_joined_with_their_truth(run):
    answers = [(3, "dog", "a", 0.9), ("1", "cat", "a", 0.1), (2.0, "cat", "b", 0.4)]
    written(
        "a.jsonl", [{"id": i, "output": {"label": x, "p": p}, "run": r} for i, x, r, p in answers]
    )
    cm = cmcore.read("a.jsonl", **JOIN | {"pred": "output.label"}, group=["site", "run"], id="id")
    assert cm.groups == ["site=x & run=a", "site=x & run=b", "site=y & run=a"]
    assert (cm.accuracy(by_group=True).tolist(), cm.examples(true="dog")) == ([1, 0, 1], [2, 3])
    flags = ["a.jsonl", "--truth-file", "key.csv", "--on", "id", "--true", "label"]
    assert "Accuracy: 0.667" in run("report", *flags, "--pred", "output.label")
    assert "Threshold: 0.4\n" in run(
        "report", *flags, "--score", "output.p", "--pick", "f1", "--positive", "dog"
    )
    assert "Accuracy: 1.000" in run(
        "report", *flags, "--pred", "output.p", "--threshold", "0.4", "--positive", "dog"
    )
    assert "overwrite" in run("report", *flags, "--pred", "run", "--save", "key.csv", status=1)
    assert "--truth-file" in run(
        "report", written("a.csv", KEY), "key.csv", "--pred", "label", "--true", "label", status=1
    )


@pytest.mark.parametrize(
    ("rows", "message", "with_catch_all"),
    [
        ("1,cat\n2,dog\n2,dog\n3,cat\n3,a", "2 ids are repeated in a.csv, such as '2'", None),
        ("1,cat\n2,dog", "1 id is only in key.csv, such as '3'; with catch_all", 2 / 3),
        ("1,cat\n2,dog\n3,dog\n4,cat", "1 id is only in a.csv, such as '4'", None),
        ("1,cat\n2,dog\n003,dog", "such as '003', and 1 id is only in key.csv, such as '3'", None),
        ("1,cat\n,dog", "a.csv, data row 2: the id is missing", None),
        ("1,cat\n2,\n3,dog", "a.csv, with key.csv, the id '2': ", 2 / 3),
    ],
)
def test_ids_that_do_not_pair(rows, message, with_catch_all):
    written("a.csv", f"id,label\n{rows}\n")
    with pytest.raises(cmcore.InputError, match=message):
        cmcore.read("a.csv", **JOIN)
    if with_catch_all is None:
        with pytest.raises(cmcore.InputError, match=message):
            cmcore.read("a.csv", **JOIN, catch_all="other")
    else:
        assert cmcore.read("a.csv", **JOIN, catch_all="other").accuracy() == with_catch_all


def test_a_join_of_several_files_with_odd_names():
    odd = "i'd\"; DROP TABLE truth; $v0"
    pd.DataFrame({odd: [1, 2, 3], "label": ["cat", "dog", "dog"]}).to_parquet("key.parquet")
    pd.DataFrame({odd: [3, 1], "p": ["0.9", "0.2"]}).to_csv("a1.csv.gz")
    pd.DataFrame({odd: [2], "p": ["high"]}).to_csv("a2.csv.gz")
    with pytest.raises(cmcore.InputError, match="the id '2': the score 'high' is not a number"):
        cmcore.read("a?.csv.gz", score="p", true="label", truth="key.parquet", on=odd)
    with pytest.raises(cmcore.InputError, match="no column 'id'"):
        cmcore.read("a1.csv.gz", pred="p", true="label", truth="key.parquet")


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_dotted_paths(suffix):
    frame = pd.DataFrame(
        [{"a": {"b": "x", "c/d": {"e.f": y}}, "a.b": y, "all": [{"t": y}]} for y in "yz"]
    )
    if suffix == "parquet":
        frame.to_parquet("a.parquet")
    else:
        frame.to_json(f"a.{suffix}", orient="records", lines=suffix == "jsonl")
    for pred in ("a.b", "a.c/d.e.f"):
        assert cmcore.read(f"a.{suffix}", pred=pred, true="all.0.t").accuracy() == 1
    with pytest.raises(cmcore.InputError, match=r"did you mean 'all\.0\.t'"):
        cmcore.read(f"a.{suffix}", pred="a.b", true="all.0.tt")


GUESS, TRUTH = (
    [["sea", "sky"], [], ["it's"], ["sky"]],
    [["sky", "sea"], ["sea"], ["it's", "sky"], ["sky"]],
)
TAGS = cmcore.MultilabelConfusionMatrix.from_data(preds=GUESS, targets=TRUTH)


@pytest.mark.parametrize(
    "form", [json.dumps, str, tuple, set, np.array, "|".join, ", ".join, "jsonl", "parquet"]
)
def test_lists_of_tags(form, monkeypatch):
    frame = pd.DataFrame({"guess": GUESS, "truth": TRUTH, "site": [1, 1, 2, 2]})
    if form == "parquet":
        frame.to_parquet(path := "a.parquet")
    elif form == "jsonl":
        frame.to_json(path := "a.jsonl", orient="records", lines=True)
    else:
        frame.map(lambda x: str(form(x)) if isinstance(x, list) else x).to_csv(path := "a.csv")
    assert cmcore.read(path, pred="guess", true="truth", multilabel=True) == TAGS
    monkeypatch.setattr(limits, "TAGS_AT_ONCE", 3)
    found = cmcore.read(
        path, pred="guess", true="truth", multilabel=True, group="site", count="site"
    )
    assert (found.groups, found.group(2).tp.tolist()) == ([1, 2], [2, 0, 2])


def test_tags_in_the_command(run):
    written(
        "a.jsonl",
        [
            {"g": g, "t": t, "id": f"s{i}"}
            for i, (g, t) in enumerate(zip(GUESS, TRUTH, strict=True))
        ],
    )
    words = ["report", "a.jsonl", "--pred", "g", "--true", "t"]
    assert "--multilabel" in run(*words, status=1)
    run(*words, "--multilabel", "--id", "id", "--save", "a.cmcore")
    assert cmcore.load("a.cmcore").examples("sea", true=True, predicted=False) == ["s1"]
    assert 'row 3: the tag "it\'s" is not' in run(
        *words, "--multilabel", "--labels", "sea", "sky", status=1
    )


def test_tags_as_numbers_and_as_rows_of_0_and_1():
    def read(*rows, **options):
        written("a.jsonl", [{"g": g, "t": t} for g, t in rows])
        return cmcore.read("a.jsonl", pred="g", true="t", multilabel=True, **options)

    assert read(([7, 2], [2]), ([], [7])).labels == [2, 7]
    assert read(([0, 1, 1], [0, 1, 0]), labels=["a", "b", "c"]).fp.tolist() == [0, 0, 1]
    assert read((None, ["a"]), (["a"], ["a"]), on_invalid="skip").invalid == 1
    for cell, message in (
        (None, "tags are missing"),
        ([0.3, 0.8], "not a list of names"),
        ("a,b;c", "could each"),
    ):
        with pytest.raises(cmcore.InputError, match=f"row 1: .*{message}"):
            read((cell, ["a"]))
    written("b.csv", "g,t\n,a\n,b\n")
    with pytest.raises(ValueError, match=r"'g' is empty in every row.*labels="):
        cmcore.read("b.csv", pred="g", true="t", multilabel=True)
    assert cmcore.read(
        "b.csv", pred="g", true="t", multilabel=True, labels=["a", "b"]
    ).fn.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (",cat,dog\ncat,8,2\ndog,1,4\n", ["cat", "dog"]),
        (
            "\ufeffRun 7\r\n\r\ntrue;dog;cat;Total\r\ncat;2;8;10\r\ndog;4;1;5\r\nTotal;6;9;15\r\n",
            ["cat", "dog"],
        ),
        (",,Predicted,\n,,cat,dog\nActual,cat,8,2\n,dog,1,4\n", ["cat", "dog"]),
        ('"cat" "dog"\n"cat" 8 2\n"dog" 1 4\n', ["cat", "dog"]),
        ("cat\tdog\n8\t2\n1\t4\n", ["cat", "dog"]),
        ("cat,8,2\ndog,1,4\n", ["cat", "dog"]),
        ("8,2\n1,4\n", [0, 1]),
        ("8.0e+00 2.0e+00\n1.0e+00 4.0e+00\n", [0, 1]),
        (",0,1\n0,8,2\n1,1,4\n", [0, 1]),
        ("truth,3,5\n3,8,2\n5,1,4\n", [3, 5]),
        ("0,1\n8,2\n1,4\n", [0, 1]),
        ("TP,FP,FN,TN\n4,2,1,8\n", [0, 1]),
        ("TP,4\nFP,2\nFN,1\nTN,8\n", [0, 1]),
    ],
)
def test_stored_matrices(run, text, labels):
    run("report", written("m.csv", text), "--matrix", "true", "--save", "m.cmcore")
    cm = cmcore.load("m.cmcore")
    assert (cm.labels, cm.to_numpy("true").tolist()) == (labels, [[8, 2], [1, 4]])


def test_a_matrix_in_a_workbook(run):
    pd.crosstab(
        pd.Series(list("aab"), name="true"), pd.Series(list("abb"), name="guess"), margins=True
    ).to_excel("m.xlsx", startrow=2, startcol=1)
    found = json.loads(run("report", "m.xlsx", "--matrix", "true", "--format", "json"))
    assert (found["total"], found["recall/a"]) == (3, 0.5)
    assert "give --matrix true" in run("report", "m.xlsx", "--matrix", "pred", status=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (',a,b\na,"1,250",2\nb,1,4\n', "'1,250' is not a count"),
        (";a;b\na;1.250;2\nb;1;4\n", "'1.250' is not a count"),
        (",a,b\na,80%,20%\nb,1,4\n", "'80%' is not a count"),
        (",a,b\na,8\nb,1,4\n", "differ in length"),
        ("1,2,3\n4,5,6\n", "is square"),
        ("", "holds no matrix"),
        (KEY, "is not a count"),
    ],
)
def test_what_is_no_matrix(run, text, message):
    assert message in run("report", written("m.csv", text), "--matrix", "true", status=1)

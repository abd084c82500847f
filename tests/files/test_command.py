import io
import json
import os
import signal
import sys
import threading

import numpy as np
import pytest

import cmcore
from cmcore._cli import main
from cmcore._core import limits, progress

COLUMNS = ["--pred", "guess", "--true", "truth"]
TEXT = "guess,truth,site,n\ncat,cat,x,3\ndog,cat,x,1\ndog,dog,y,2\nhmm,dog,y,2\n"


@pytest.fixture(autouse=True)
def predictions(tmp_path):
    (tmp_path / "a.csv").write_text(TEXT)


def test_report(run, tmp_path):
    options = [*COLUMNS, "--count", "n", "--catch-all", "other", "--metrics", "f1", "recall", "mcc"]
    more = ["--intervals", "--format", "json", "--plot", "a.png", "--save", "a.cmcore"]
    figures = json.loads(run("report", "a.csv", *options, *more))
    assert (figures["accuracy"], figures["coverage"], figures["recall/cat"]) == (5 / 8, 0.75, 0.75)
    assert figures["mcc_low"] < figures["mcc"] < figures["mcc_high"]
    assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG"
    assert cmcore.load("a.cmcore").total == 8
    assert (
        json.loads(run("report", "a.cmcore", "a.cmcore", "a.csv", *options, "--format", "json"))[
            "total"
        ]
        == 16  # a file that is named twice counts once
    )


@pytest.mark.parametrize(
    ("form", "line"),
    [("text", "| x "), ("csv", "x,0.5,"), ("markdown", "| x | 0.500 |"), ("latex", "x & 0.500 &")],
)
def test_groups_in_each_format_from_standard_input(run, monkeypatch, form, line):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert line in run("report", "-", *COLUMNS, "--group", "site", "--format", form)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["b.csv", *COLUMNS], "no file b.csv"),
        (["a.csv"], "--pred and --true"),
        (["a.csv", *COLUMNS, "--group", "town"], "its columns are 'guess', 'truth', 'site', 'n'"),
        (["a.csv", *COLUMNS, "--labels", "cat", "dog"], "--catch-all other"),
        (["a.csv", *COLUMNS, "--metrics", "f2"], "no metric 'f2'"),
        (["a.csv", *COLUMNS, "--save", "none/a.cmcore"], "no folder"),
    ],
)
def test_errors_are_one_line(run, words, message):
    error = run("report", *words, status=1)
    assert message in error
    assert error.count("\n") == 1


def test_wrong_flags_are_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["report"])
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_only_for_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(limits, "PROGRESS_DELAY", 0)
    with progress.showing_progress("Reading", 4) as show:
        show(1)
    assert ("Reading:" in stream.getvalue()) == is_terminal


def test_compare(run, tmp_path):
    (tmp_path / "b.csv").write_text(
        "y,old,new,n,site\na,a,a,9,x\nb,a,b,7,x\nb,b,a,1,y\n-,a,b,5,y\n"
    )
    words = [
        "compare",
        "b.csv",
        "--true",
        "y",
        "--pred",
        "old",
        "--pred",
        "new",
        "--count",
        "n",
        "--ignore",
        "-",
        "--positive",
        "b",
    ]
    figures = json.loads(run(*words, "--format", "json"))
    assert (figures["fixed"], figures["broken"], figures["b/accuracy"]) == (7, 1, 16 / 17)
    assert figures["mcnemar_p"] == pytest.approx(0.0703125)
    assert (figures["total"], figures["ignored"], figures["invalid"]) == (17, 5, 0)
    assert "samples as independent" in run(*words, "--group", "site")
    assert "whole groups" in run(*words, "--group", "site", "--over", "groups")
    assert "--pred twice" in run(*words[:6], status=1)


def test_ids_from_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        "n,name,p,t,score,q",
        "10,007,b,a,0.7,a",
        "9,7,b,a,0.9,a",
        "8,8,b,a,0.8,a",
        "3,x,a,b,0.1,b",
    ]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert cmcore.read("a.csv", pred="p", true="t", id="n").examples(true="a") == [8, 9, 10]
    assert cmcore.read("a.csv", pred="p", true="t", id="name").examples() == ["007", "7", "8", "x"]
    by_score = cmcore.read("a.csv", pred="score", true="t", id="name", threshold=0.5, positive="b")
    assert by_score.examples(true="a") == ["7", "8", "007"]
    flags = ["--true", "t", "--pred", "p", "--html", "a.html"]
    assert main(["report", "a.csv", *flags, "--id", "name"]) == 0
    assert '"007"' in (tmp_path / "a.html").read_text()
    assert main(["compare", "a.csv", *flags, "--pred", "q", "--positive", "b"]) == 0
    assert "<h1>q against p</h1>" in (tmp_path / "a.html").read_text()
    (tmp_path / "a.csv").write_text("\n".join([*rows, ",y,a,a,0,a"]))
    with pytest.raises(ValueError, match="row 5: the id is missing"):
        cmcore.read("a.csv", pred="p", true="t", id="n")
    with pytest.raises(ValueError, match="no ids"):
        cmcore.read("a.csv", pred="p", true="t", id="name", count="n")


def test_an_error_has_fields_and_the_command_words_them(run, tmp_path):
    path = tmp_path / "labels=[x].csv"  # which looks like advice, and must stay as it is
    path.write_text("guess,truth\n1,1\n1,255\n")
    with pytest.raises(cmcore.InputError, match="give ignore_index=255") as caught:
        cmcore.read(path, pred="guess", true="truth", labels=[0, 1])
    assert (caught.value.option, caught.value.file) == ("ignore_index", path)
    assert caught.value.row == 2
    said = run("report", path.name, *COLUMNS, "--labels", "0", "1", status=1)
    assert "labels=[x].csv" in said
    assert "give --ignore 255" in said
    assert "--skip-invalid would" in said


@pytest.mark.parametrize("flag", ["--html", "--save", "--plot"])
def test_an_output_never_overwrites_an_input(run, tmp_path, flag):
    (tmp_path / "link.csv").symlink_to("a.csv")
    for words in (
        ["report", "a.csv", *COLUMNS],
        ["report", ".", *COLUMNS],
        ["boxes", "b.json", "a.csv"],
    ):
        for path in ("a.csv", "link.csv"):
            assert "would overwrite" in run(*words, flag, path, status=1)
    assert "would overwrite" in run(
        "report", "a.csv", *COLUMNS, "--save", "x.png", "--plot", "x", status=1
    )
    assert (tmp_path / "a.csv").read_text() == TEXT


def test_counts_that_are_saved_among_the_files_are_not_added_in_silence(run):
    run("report", ".", *COLUMNS, "--save", "all.cmcore")
    assert "would overwrite" in run("report", ".", *COLUMNS, "--save", "all.cmcore", status=1)
    assert "lies among the predictions" in run("report", ".", *COLUMNS, status=1)


def test_flags_apply_to_saved_counts_or_are_refused(run):
    run("report", "a.csv", *COLUMNS, "--catch-all", "other", "--save", "a.cmcore")
    for flag in (
        ["--ignore", "cat"],
        ["--labels", "dog", "cat"],
        ["--group", "site"],
        ["--threshold", "1"],
    ):
        assert f"{flag[0]} cannot apply to a.cmcore" in run("report", "a.cmcore", *flag, status=1)
    words = "--labels", "cat", "dog", "--positive", "cat", "--average", "binary", "--format", "json"
    assert json.loads(run("report", "a.cmcore", *words))["recall/binary"] == 0.5


def test_a_flag_twice(run, capsys):
    with pytest.raises(SystemExit):
        run("report", "a.csv", *COLUMNS, "--group", "site", "--pred", "n")
    assert "--pred is given twice" in capsys.readouterr().err
    assert "use compare" in run(
        "report", "a.csv", "--true", "truth", "--score", "n", "--score", "n", status=1
    )
    assert "MCC" in run("report", "a.csv", *COLUMNS, "--metrics", "mcc", "--metrics", "f1")


def test_advice_in_flags(run, tmp_path):
    assert "its columns are 'guess', 'truth', 'site', 'n'" in run("report", "a.csv", status=1)
    assert "cannot be both" in run(
        "report", "a.csv", "--pred", "TRUTH", "--true", "truth", status=1
    )
    (tmp_path / "b.csv").write_bytes("guess,truth,x\n0.2,0,\u201c\n0.7,1,\n".encode("cp1252"))
    assert "--encoding cp1252" in run("report", "b.csv", *COLUMNS, status=1)
    words = "report", "b.csv", *COLUMNS, "--encoding", "cp1252"
    assert "--threshold 0.5" in run(*words, status=1)
    assert "Accuracy: 1.000" in run(*words, "--threshold", "0.5")


def test_json_says_which_average_it_holds(run):
    words = "report", "a.csv", *COLUMNS, "--group", "site", "--format", "json"
    assert [json.loads(run(*words, *more))["average"] for more in ([], ["--average", "micro"])] == [
        "macro",
        "micro",
    ]


@pytest.mark.needs("posix")
def test_an_interrupt_during_a_read_is_quiet(run, monkeypatch):
    def endless(tables):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        tables.engine.rows("SELECT sum(hash(range)) FROM range(1000000000000000)")

    monkeypatch.setattr("cmcore._files.tables.Tables.load", endless)
    # A process that was started in the background inherits the order to ignore interrupts.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run("report", "a.csv", *COLUMNS, status=130) == ""
    finally:
        signal.signal(signal.SIGINT, inherited)


def test_compare_does_not_depend_on_the_order_of_rows(tmp_path, capsys):
    rng, printed = np.random.default_rng(0), set()
    rows = [",".join(row) for row in rng.choice(["a", "b", "c"], (200, 3))]
    for _ in range(3):
        (path := tmp_path / "a.csv").write_text("\n".join(["t,p,q", *rng.permutation(rows)]))
        assert main(["compare", str(path), "--true", "t", "--pred", "p", "--pred", "q"]) == 0
        printed.add(capsys.readouterr().out)
    assert len(printed) == 1

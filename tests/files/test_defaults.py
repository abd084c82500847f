"""With default flags the command gives the right figure or an error, and leaks or loses nothing."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cmcore
from tests import processes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
COLUMNS = ["--pred", "p", "--true", "t"]


def table(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return name


@pytest.fixture
def figures(run):
    return lambda *words: json.loads(run(*words, "--format", "json"))


def test_a_score_column_names_its_class(figures):
    table("a.csv", t=["no", "no", "yes", "yes"], **{".pred_no": [0.9, 0.8, 0.3, 0.1]})
    assert figures("report", "a.csv", "--score", ".pred_no", "--true", "t")["roc_auc"] == 1
    at_half = figures("report", "a.csv", "--pred", ".pred_no", "--true", "t", "--threshold", "0.5")
    assert at_half["accuracy"] == 1


def test_the_gap_of_two_classes_is_the_positive_ones(run):
    table("a.csv", t=[1, 1, 0, 0] * 2, p=[1, 1, 1, 0, 1, 0, 0, 0], g="aaaabbbb")
    gate = ["--group", "g", "--gap", "--require", "recall/gap<=0.1"]
    assert "it is 0.5" in run("report", "a.csv", *COLUMNS, *gate, status=3)


def test_undefined_error_rates(run, figures):
    words = ["report", table("a.csv", p=[0] * 4, t=range(4)), *COLUMNS, "--metrics", "fdr"]
    assert "it is 0.75" in run(*words, "--require", "fdr/macro<=0.2", status=3)
    assert "undefined" in run(*words, "--require", "fdr/1<=0.2", status=3)
    assert figures(*words)["fdr/1"] is None
    assert "|     - |" in run(*words)


@pytest.mark.parametrize("more", [["--pred", "p"], ["--score", "p"], ["--pred", "p", "--id", "n"]])
def test_logits(run, figures, more):
    table("a.csv", p=[-2, 0.2, 0.4, 3], t=[0, 1, 1, 1], n=range(4))
    words = ["report", "a.csv", "--true", "t", *more, "--threshold", "0.5"]
    assert "--score-type logit" in run(*words, status=1)
    assert figures(*words, "--score-type", "logit")["accuracy"] == 1
    assert figures(*words, "--score-type", "raw")["accuracy"] == 0.5


def test_two_models_are_not_two_classes(run):
    table("a.csv", old=[0.9, 0.2], new=[0.8, 0.1], t=[1, 0])
    assert "compare" in run("report", "a.csv", "--score", "old", "new", "--true", "t", status=1)


@pytest.mark.parametrize("missing", ["NA", "#N/A"])
def test_a_missing_label_among_numbers(run, figures, missing):
    words = ["report", table("a.csv", p=[1, 2, 1], t=[1, 2, missing]), *COLUMNS]
    assert "row 3" in run(*words, status=1)
    for cure in ("", missing):
        found = figures(*words, "--ignore", cure)
        assert (found["accuracy"], found["ignored"], found["recall/2"]) == (1, 1, 1)


def test_a_file_counts_once(figures):
    assert (
        figures("report", table("b.csv", p="ab", t="ab"), "b*.csv", "./b.csv", *COLUMNS)["total"]
        == 2
    )


def test_ids_that_repeat(run, figures):
    table("a.csv", p="abab", t="abab", n=[1, 2, 1, 2], filter="xxyy")
    words = ["report", "a.csv", *COLUMNS, "--id", "n", "--average", "macro"]
    assert "--group" in run(*words, status=1)
    assert figures(*words, "--group", "filter")["support/x"] == 2


def test_a_detectors_stored_matrix(run, figures):
    Path("m.csv").write_text(",a,b,background\na,8,1,1\nb,0,8,2\nbackground,2,1,0\n")
    words = ["report", "m.csv", "--matrix", "true", "--metrics", "f1"]
    assert "--background yes" in run(*words, status=1)
    assert figures(*words, "--background", "yes")["f1/macro"] == pytest.approx(0.8)
    assert figures(*words, "--background", "no")["f1/macro"] == pytest.approx(1.6 / 3)


def test_yolo_folders_that_do_not_fit(run):
    for folder, line in (("truth", "0 .5 .5 .2 .2"), ("found", "0 .9 .5 .5 .2 .2")):
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text(line)
    assert "score before its box" in run("boxes", "truth", "found", status=1)
    Path("truth/classes.txt").write_text("cat\ndog")
    Path("found/classes.txt").write_text("dog\ncat")
    assert "in another order" in run("boxes", "truth", "found", status=1)
    Path("found/a.txt").rename("found/b.txt")
    assert "no file of the same name" in run("boxes", "truth", "found", status=1)


def test_thousands_are_not_sliced_as_decimals(run):
    table("a.csv", p="ab" * 20, t="ab" * 20, income=[f'"{x},500"' for x in range(10, 50)])
    assert "thousands" in run("slices", "a.csv", *COLUMNS, "--by", "income", status=1)


def test_a_class_that_is_named_like_an_average(run):
    table("a.csv", p=["a", "b", "macro", "a"], t=["a", "b", "macro", "macro"])
    words = ["report", "a.csv", *COLUMNS, "--require"]
    assert "ambiguous" in run(*words, "recall/macro>=0.7", status=1)
    assert "it is 0.5" in run(*words, "recall/macro (2)>=0.7", status=3)
    assert "macro avg" in run(*words, "recall/macro avg>=0.7")


@pytest.mark.parametrize("flag", ["--html", "--save", "--plot"])
def test_an_output_replaces_only_its_own_type(run, flag):
    table("a.csv", p="abc", t="abc")
    kept = Path(table("other.csv", x=[1])).read_text()
    run("report", "a.csv", *COLUMNS, flag, "other.csv", status=1)
    assert Path("other.csv").read_text() == kept
    for _ in range(2):
        run("report", "a.csv", *COLUMNS, flag, "out")


def test_calls_replace_only_their_own_type(pets, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    for number, write in enumerate((pets.save, pets.to_html, pets.report().to_csv)):
        with pytest.raises(FileExistsError, match="give another path"):
            write(notes)
        for _ in range(2):
            write(tmp_path / f"{number}.txt")
    assert notes.read_text() == "mine"
    assert cmcore.load(tmp_path / "0.txt") == pets


def test_a_comparisons_page_holds_no_ids_or_folders(run, tmp_path):
    patients = [f"patient{x}" for x in range(40)]
    files = [
        table(str(tmp_path / "secret" / name), p="abc" * 13 + "a", t="abc" * 13 + "b", who=patients)
        for name in ("old.csv", "new.csv")
    ]
    for pairing in (["--id", "who"], ["--id", "who", "--group", "who"]):
        run("compare", *files, *COLUMNS, *pairing, "--html", "a.html")
        page = Path("a.html").read_text()
        assert "new.csv against old.csv" in page
        assert '"examples":null' in page
        assert "patient" not in page
        assert "secret" not in page


@pytest.mark.needs("posix")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_no_copy_of_standard_input(stop, tmp_path):
    words = [sys.executable, "-m", "cmcore", "report", "-", *COLUMNS]
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(processes.ROOT)}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job may ignore it
    command = subprocess.Popen(words, env=environment, **pipes)
    signal.signal(signal.SIGINT, inherited)
    with command:
        command.stdin.write(b"p,t\n" + b"a,a\n" * 2**19)  # which returns once most of it is read
        assert list(tmp_path.iterdir())
        command.send_signal(stop)
        assert command.communicate(timeout=60)[1] == b""
    assert command.returncode == 128 + stop
    assert not list(tmp_path.iterdir())


def test_ctrl_c_during_start_up_is_quiet():
    code = """
import sys

class Interrupt:
    def find_spec(self, name, *_):
        if name == "numpy":
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupt())
from cmcore_command import main
print(main())
"""
    assert processes.run("-c", code) == "130\n"

"""--require, and the subcommands that it is for."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.slices import PLANTED, Search
from cmcore._cli import main
from cmcore._cli.arguments import parser

REPORT = ["report", "a.csv", "--pred", "guess", "--true", "truth"]
RUNS = pd.DataFrame(Search(1500, planted=0.5).frame(np.random.default_rng(0)))
RUNS = RUNS.assign(
    new=np.where(RUNS["c0"], RUNS["true"], RUNS["pred"]), same=RUNS["pred"], id=range(1500)
)


@pytest.fixture(autouse=True)
def files(run):
    Path("a.csv").write_text("guess,truth\n" + ">50K,>50K\n" * 4 + "low,>50K\nlow,low\nlow,rare\n")
    RUNS.to_csv("runs.csv")


def requiring(*conditions):
    return [word for x in conditions for word in ("--require", x)]


def test_each_failure_is_a_line_and_the_report_is_still_printed(run, capsys):
    assert "Accuracy" in run(*REPORT, *requiring("recall/>50K>=0.8", "total == 7", "accuracy<1"))
    assert main([*REPORT, *requiring("recall/>50K>0.8", "total>1", "accuracy>=0.7142858")]) == 3
    out, err = capsys.readouterr()
    assert "Accuracy" in out
    assert err.splitlines() == [
        "cmcore: failed: recall/>50K > 0.8: it is 0.8",
        "cmcore: failed: accuracy >= 0.7142858: it is 0.7142857142857143",
    ]
    assert "such as" in run(*REPORT, *requiring("accuracy"), status=1)


@pytest.mark.parametrize(
    ("key", "more", "message"),
    [
        ("recal/low", [], "did you mean 'recall/low'"),
        ("f1/low", [], "name f1 among the metrics"),
        ("recall_low/low", [], "--intervals"),
        ("precision/rare", [], "it is undefined"),
        ("precision_high/rare", ["--intervals"], "it is undefined"),
        ("positive_likelihood_ratio/>50K", ["--metrics", "positive_likelihood_ratio"], "infinite"),
    ],
)
def test_an_unknown_or_undefined_figure_never_passes(run, key, more, message):
    for bound in (">=-1", "<=2"):
        assert message in run(*REPORT, *more, *requiring(key + bound), status=3)


def test_every_key_of_the_json_can_be_required(run):
    for words in (
        "report runs.csv --pred pred --true true --group c0 --group c1 --gap "
        "--metrics fpr --average binary",
        "report runs.csv --score new --true true --pick f1 --intervals",
        "compare runs.csv --true true --pred pred --pred new --pred same",
        "slices runs.csv --pred pred --true true --by c1 c3 id --top 1 --count c5",
    ):
        figures = json.loads(run(*words.split(), "--format", "json"))
        run(
            *words.split(), *requiring(*(f"{k}=={x}" for k, x in figures.items() if k != "average"))
        )
        assert figures.keys() & {"fpr_high/gap", "threshold", "p/accuracy/same", f"p/{PLANTED}"}


def test_a_gate_on_models_in_columns_and_in_files(run):
    gate = requiring("difference_low/accuracy>0")
    run("compare", "runs.csv", "--true", "true", "--pred", "pred", "--pred", "new", *gate)
    run(
        "compare", "runs.csv", "--true", "true", "--pred", "pred", "--pred", "same", *gate, status=3
    )
    RUNS.assign(pred=RUNS["new"])[::-1].to_csv("new.csv")
    words = ["compare", "runs.csv", "new.csv", "--true", "true", "--pred", "pred", *gate]
    assert "McNemar" in run(*words, "--id", "id")
    assert "not paired" in run(*words, "--unpaired", "--average", "none")
    assert "--unpaired" in run(*words, status=1)


def test_slices(run):
    words = "slices runs.csv --pred pred --true true --by c1 c3 --top 3 --plot s.png"
    text = run(*words.split())
    assert text.splitlines()[4].startswith(f"| {PLANTED} ")
    assert "The first 3 of " in text
    assert Path("s.png").exists()


@pytest.mark.parametrize("command", ["report", "compare", "slices", "boxes", "spans"])
def test_help_is_short_and_its_examples_parse(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 60
    examples = [shlex.split(x)[1:] for x in lines if x.startswith(f"  cmcore {command} ")]
    assert {parser().parse_args(x).run.__name__ for x in examples} == {command}

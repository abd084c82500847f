"""The programs and commands in each release's manual still work. For recipes, see test_manual."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import cmcore
from cmcore._cli import main
from tests import manual

PAGES = [page for page in manual.released("*") if page.stem != "recipes"]
COMMANDS = {
    line
    for page in [*PAGES, *map(manual.page_path, manual.PAGES)]
    for line in re.findall(
        r"^cmcore (?:report|compare|slices|boxes|spans) .*", page.read_text(), re.M
    )
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parts[-3]}-{page.stem}")
def test_program(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for heading in manual.sections(page):
        manual.run_section(page, heading, names)
    pyplot.close("all")


def a_run(size=1200):
    """A table with every column that the manual's commands name."""
    rng = np.random.default_rng(0)
    is_fraud, pets = rng.random(size) < 0.3, rng.dirichlet([1, 1, 1], size)
    truth = np.where(is_fraud, "fraud", "not fraud")
    table = pd.DataFrame(pets, columns=["p_cat", "p_dog", "p_pig"])
    table["pet"] = np.array(["cat", "dog", "pig"])[pets.argmax(1)]
    table["truth"] = table["y"] = truth
    table["guess"] = np.where(rng.random(size) < 0.95, truth, "fraud")
    for name in ("p", "old", "new"):
        table[name] = (rng.random(size) + is_fraud / 2) / 1.5
    table["site"], table["sex"] = rng.choice(["n", "s"], size), rng.choice(["f", "m"], size)
    table["age"], table["patient"] = rng.integers(18, 90, size), np.arange(size) // 20
    return table


def write_boxes():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    truth = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "cat"}], "annotations": [box]}
    Path("instances_val.json").write_text(json.dumps(truth))
    Path("detections.json").write_text(json.dumps([box | {"score": 0.9}]))
    for folder, line in (("labels", "0 .5 .5 .2 .2"), ("predictions", "0 .5 .5 .2 .2 .9")):
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text(line)


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_command(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = a_run()
    for name in ("run", "predictions", "march", "april"):
        table.to_csv(f"{name}.csv", index=False)
    table.assign(old=table["guess"], new=table["truth"], large=table["truth"]).to_csv("runs.csv")
    for name in ("monday", "tuesday"):
        cmcore.read("run.csv", pred="guess", true="truth").save(f"{name}.cmcore")
    write_boxes()
    assert main(shlex.split(command)[1:]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out

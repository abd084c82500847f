"""YOLO's folders and CoNLL's files."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from seqeval.metrics import f1_score

import cmcore
from benchmarks.tasks import TAGS, scenes, tag_ids

BOXES = ["boxes", "labels", "found"]


def write(files, encoding="utf-8"):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))


def test_yolo_folders_equal_the_boxes_in_pixels(run):
    preds, targets = scenes(8, 10, 3, 2)
    preds[0], targets[1] = {}, {}  # which have no file
    for folder, images in (("found", preds), ("labels", targets)):
        for number, image in ((n, x) for n, x in enumerate(images) if x):
            corner, size = np.split(image["boxes"] / [700, 900, 700, 900], 2, axis=1)
            rows = np.c_[
                image["labels"],
                corner + size / 2,
                size,
                *[image.get("scores")] * ("scores" in image),
            ]
            write(
                {
                    f"{folder}/im.{number}.txt": "\ufeff"
                    + "".join(" ".join(map(str, x)) + " \r\n" for x in rows)
                }
            )
    write({"labels/classes.txt": "tabby cat\ndog\n", "labels/im.0.jpg": "\0"})
    cm = cmcore.BoxConfusionMatrix(
        labels=["tabby cat", "dog"], box_format="xywh", keep_samples=True
    )
    cm.update(preds, targets)
    figures = json.loads(run(*BOXES, "--format", "json", "--save", "a.cmcore"))
    assert cmcore.load("a.cmcore") == cm
    assert (figures["average_precision/dog"], figures["fp/micro"]) == (
        cm.average_precision()[1],
        cm.fp[:-1].sum(),
    )
    assert "| pig " in run(*BOXES, "--labels", "cow", "pig", "--intervals", "--require", "tp/pig>0")
    assert "overwrite" in run(*BOXES, "--html", "found/im.2.txt", status=1)
    assert "folder comes first" in run("boxes", "found", "labels", status=1)
    assert "does not exist" in run("boxes", "labels", "fond", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1 0.1", "it has 5 fields"),
        ("0 0,5 0,5 0,1 0,1 0,9", "decimal points"),
        ("2 0.5 0.5 0.1 0.1 0.9", "the class 2 is not one of 0 to 1"),
        ("0 320 240 50 50 0.9", "shares of the image"),
        ("0 0.5 0.5 -0.1 0.1 0.9", "shares of the image"),
        ("0 0.5 0.5 0.1 0.1 nan", "shares of the image"),
    ],
)
def test_a_bad_line_of_yolo(run, line, message):
    write({"labels/a.txt": "0 .5 .5 .1 .1", "found/a.txt": f"0 .5 .5 .1 .1 .9\n\n{line}\n"})
    said = run(*BOXES, "--labels", "cat", "dog", status=1)
    assert f"{Path('found/a.txt')}, line 3: " in said
    assert message in said
    figures = json.loads(
        run(*BOXES, "--labels", "cat", "dog", "--skip-invalid", "--format", "json")
    )
    assert (figures["invalid"], figures["f1/micro"]) == (1, 1)


PREDS, TARGETS = (np.array(TAGS)[side].tolist() for side in tag_ids(40, 8))


@pytest.mark.parametrize(
    ("line", "head", "encoding"),
    [
        ("{} {}\n", "", "utf-8"),
        ("#\tNN\t{}\t{}\r\n", "\ufeff-DOCSTART- -X- O O\r\n\r\n# sent_id = 1\r\n", "utf-8"),
        ("New\xa0York  {}  {} \n", "\n\n", "cp1252"),
    ],
)
def test_conll_files(run, line, head, encoding):
    sentences = ("".join(map(line.format, *pair)) for pair in zip(TARGETS, PREDS, strict=True))
    Path("a.txt.gz").write_bytes(gzip.compress((head + " \n".join(sentences)).encode(encoding)))
    figures = json.loads(
        run("spans", "a.txt.gz", "--encoding", encoding, "--format", "json", "--intervals")
    )
    assert figures["f1_low/micro"] < figures["f1/micro"] == pytest.approx(f1_score(TARGETS, PREDS))
    assert figures["tp/micro"] + figures["fn/micro"] == figures["support/micro"]


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("York I-LOC", []),
        ("York", []),
        ("York I-LOC LOC", []),
        ("York E-LOC O", ["--scheme", "IOB2"]),
        ("York B-PER O", ["--labels", "LOC"]),
    ],
)
def test_a_bad_line_of_conll(run, line, more):
    write({"a.txt": f"Rome B-LOC B-LOC\n\nNew B-LOC O\n{line}\n"})
    assert "a.txt, line 4: it ends in " in run("spans", "a.txt", *more, status=1)
    assert (
        json.loads(run("spans", "a.txt", *more, "--skip-invalid", "--format", "json"))["f1/LOC"]
        == 1
    )

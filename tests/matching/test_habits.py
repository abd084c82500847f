"""Boxes and spans as detectors and taggers really give them."""

import json
import warnings

import numpy as np
import pytest

from cmcore import BoxConfusionMatrix, SpanConfusionMatrix
from cmcore._cli import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

A, B, C, NONE = [0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [0] * 4


def counted(preds, targets, *classes, **options):
    cm = BoxConfusionMatrix(*classes or [4], **options)
    cm.update(preds, targets)
    return [int(x[:-1].sum()) for x in (cm.tp, cm.fp, cm.fn)]


@pytest.mark.parametrize("form", [list, np.array])
def test_a_dict_with_three_axes_is_several_images(form):
    found = {"boxes": [[B], [A]], "labels": [[0], [0]], "scores": [[0.9], [0.9]]}
    truth = {"boxes": [[A], [B]], "labels": [[0], [0]]}
    assert counted(*({k: form(x) for k, x in side.items()} for side in (found, truth))) == [0, 2, 2]


def test_padding(framework):
    side = {"boxes": [[A, NONE], [A, B]], "labels": [[0, 0], [0, 1]], "scores": [[1, 0], [1, 1]]}
    side = {key: framework(x) for key, x in side.items()}
    with pytest.raises(ValueError, match='"mask"'):
        counted(side, side)
    side["mask"] = framework([[True, False], [True, True]])
    assert counted(side, side) == [3, 0, 0]


def test_a_faint_hit_that_hides_a_confusion():
    found = {"boxes": [A, A], "labels": [1, 0], "scores": [0.95, 0.002]}
    truth = {"boxes": [A], "labels": [0]}
    assert counted(found, truth) == [0, 1, 1]
    assert counted(found, truth, min_score=0) == [1, 1, 0]


def test_a_bad_detector_is_quiet():
    rng = np.random.default_rng(0)
    sides = [
        [
            {"boxes": [A, B], "labels": rng.integers(9, size=2), "scores": rng.random(2)}
            for _ in range(50)
        ]
        for _ in range(2)
    ]
    assert counted(*sides, 9)[0] < 20


def test_a_class_called_background():
    side = {"boxes": [A, B], "labels": [0, 1], "scores": [1, 1]}
    cm = BoxConfusionMatrix(labels=["background", "cat"])
    cm.update(side, side | {"boxes": [A, C]})
    assert (cm.labels, cm.recall(average="macro")) == (["background", "cat", "unmatched"], 0.5)


def test_coco_results_with_other_ids(tmp_path, capsys):
    def entries(ids):
        boxes = [[x, 0, 9, 9] for x in range(0, 120, 20)]
        return [
            {"image_id": 1, "bbox": box, "category_id": x, "score": 1}
            for box, x in zip(boxes, ids * 3, strict=True)
        ]

    def run(results):
        (tmp_path / "found.json").write_text(json.dumps(results))
        assert (
            main(
                [
                    "boxes",
                    *(str(tmp_path / f"{x}.json") for x in ("truth", "found")),
                    "--format",
                    "json",
                ]
            )
            == 0
        )
        out, err = capsys.readouterr()
        return json.loads(out)["recall/micro"], err

    def categories(start):
        return [{"id": i, "name": x} for i, x in enumerate("abc", start)]

    truth = {"images": [{"id": 1}], "categories": categories(1), "annotations": entries([2, 3])}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    assert run({"annotations": entries([1, 2]), "categories": categories(0)}) == (1, "")
    with warnings.catch_warnings(action="default"):
        recall, said = run(entries([1, 2]))
    assert recall == 0
    assert "none of 6 predicted boxes matches" in said


def test_a_scheme_drops_ill_formed_truths():
    tags = [["I-PER", "O", "B-PER", "O", "I-PER"]]
    assert SpanConfusionMatrix.from_data(preds=tags, targets=tags, scheme="IOB2").total == 1
    assert SpanConfusionMatrix.from_data(preds=tags, targets=tags).total == 3


@pytest.mark.parametrize("scheme", [None, "BMES"])
@pytest.mark.parametrize("kind", ["-LOC", ""])
def test_bmes_and_special_tokens(scheme, kind):
    truth = [x + kind for x in "BMESS"] + ["O"]
    cm = SpanConfusionMatrix.from_data(
        preds=[[*truth[:4], "[SEP]", "[PAD]"]], targets=[truth], scheme=scheme
    )
    assert (cm.tp[0], cm.fp[0], cm.fn[0]) == (2, 0, 1)
